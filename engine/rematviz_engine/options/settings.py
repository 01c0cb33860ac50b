"""A function's target, and where each part of it came from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from typing import NamedTuple

from rematviz_engine.target.limits import Limits, Residency, WorkGroupSizes
from rematviz_engine.target.subtarget import Subtarget


class SettingName(StrEnum):
    TARGET = "target"
    TRIPLE = "triple"
    FEATURES = "features"
    WAVE_SIZE = "wave size"
    LDS = "LDS bytes"
    WORK_GROUP_SIZE = "work-group size"
    WAVES_PER_EU = "waves per EU"
    FLAGS = "llc flags"


class Source(Enum):
    CHOSEN = auto()
    ASSUMED = auto()
    IR = auto()
    TARGET_CPU = auto()
    TARGET_FEATURES = auto()
    TRIPLE = auto()
    RUN_LINE = auto()
    COMMAND_IN_TEXT = auto()
    FUNCTION_INFO = auto()
    PROCESSOR = auto()
    WORK_GROUP_ATTRIBUTE = auto()
    WAVES_ATTRIBUTE = auto()
    WORK_GROUP_SIZE = auto()
    LOG = auto()
    TRITON = auto()
    BUILD = auto()
    METADATA = auto()


class Sourced(NamedTuple):
    value: str
    source: Source
    ignored_request: str | None = None  # what was asked for instead, which LLVM does not grant


class Retargeting(NamedTuple):
    """A setting that differs from the one that the code was compiled for."""

    name: SettingName
    value: str
    replaced: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    limits: Limits
    triple: str
    features: Sequence[str]
    attributes: Mapping[str, str]  # with the overrides
    convention: str
    flags: Sequence[str]  # for llc
    lds_bytes: int  # as far as LLVM knows
    dynamic_lds_bytes: int | None  # what the launch adds; None if it does, and nobody said how much
    written_occupancy: int  # the file's `occupancy:`, or 0
    has_latency_hint: bool  # memoryBound or waveLimiter
    retargeted: Sequence[Retargeting]
    sources: Mapping[SettingName, Sourced]
    unknown_features: Sequence[str]  # of those that the user chose
    unused_run_lines: Mapping[int, str]  # their flags, by their numbers
    not_followed: Sequence[str]  # parts of its RUN line
    build_flags: Sequence[
        str
    ]  # those of `flags` that another program took, and that llc may not know
    declares_size: bool  # of its work-groups. If not, the largest is only a default.

    @property
    def subtarget(self) -> Subtarget:
        return self.limits.subtarget

    @property
    def total_lds_bytes(self) -> int:
        return self.lds_bytes + (self.dynamic_lds_bytes or 0)

    @property
    def residency(self) -> Residency:
        sizes = self.limits.work_group_size
        launched = WorkGroupSizes(sizes.largest, sizes.largest) if self.declares_size else sizes
        return Residency(self.subtarget, launched, self.total_lds_bytes)
