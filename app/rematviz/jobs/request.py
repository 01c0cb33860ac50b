"""What a job is asked to do. Equal requests have equal ids."""

import struct
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import msgspec
import orjson

from rematviz.compilers.source import SourceOptions
from rematviz.compilers.toolchain import Toolchain
from rematviz.ids import make_id
from rematviz.store.format import OUTPUTS_PART
from rematviz_engine import Options
from rematviz_engine.facade.catalog import PROCESSORS
from rematviz_engine.facade.optimizing import Identity
from rematviz_engine.facade.running import MODEL_VERSION

_LENGTHS = struct.Struct("<QQ")

UNSEEN_BY_COMPILERS = (
    "policy",
    "goal",
    "already_scheduled",
    "enable",
    "disable",
    "force",
    "forbid",
    "versions",
    "follow_compiler",
)


def options_from_json(stored: dict[str, Any]) -> Options:
    lists: dict[str, Any] = {name: tuple(value) for name, value in stored.items() if isinstance(value, list)}
    return Options(**stored | lists)


def without_replays(options: Options) -> Options:
    return replace(options, replay=False, after_checks=None, follow_compiler=False)


def source_options_from_json(stored: dict[str, Any]) -> SourceOptions:
    return msgspec.convert(stored, SourceOptions)


@dataclass(frozen=True)
class AnalysisRequest:
    source: bytes  # as uploaded
    after: bytes | None
    filename: str
    options: Options
    order: str
    toolchain: Toolchain = field(default_factory=Toolchain)
    source_options: SourceOptions = field(default_factory=SourceOptions)
    compiler: str | None = None  # the one chosen among the server's
    includes_digest: str = ""  # stands for the files that the source includes, where those are known
    set_aside: dict[str, Any] = field(default_factory=dict)  # settings that wait for another target or policy
    attempt: int = 0  # sets it apart from an equal request in which a compiler was stopped
    kept_outputs: bytes | None = field(default=None, compare=False)  # of an analysis with the same `outputs_marker`

    @cached_property
    def id(self) -> str:
        # Options at their defaults are left out, so that adding one changes no id.
        chosen = {
            name: value
            for name, value in (asdict(self.options) | asdict(self.source_options)).items()
            if value not in (None, ()) and value is not False
        }
        settings = [
            MODEL_VERSION,
            chosen,
            self.order == "as-is" and bool(self.toolchain.identity),
            self.toolchain.identity,
            self.compiler,
            self.after is not None,
            self.filename,
            self.attempt,
            self.includes_digest,
            self.set_aside,
            self.toolchain.salt,
        ]
        return make_id(self.source, self.after or b"", orjson.dumps(settings, option=orjson.OPT_SORT_KEYS))

    @property
    def analysis_id(self) -> str:
        return self.id

    @property
    def seen_by_compilers(self) -> list[object]:
        options = {name: value for name, value in asdict(self.options).items() if name not in UNSEEN_BY_COMPILERS}
        return [options, self.order == "as-is", self.toolchain.identity, asdict(self.source_options)]

    def outputs_marker(self, source_digest: str) -> str:
        """The name of an empty part, which all analyses have that ask much the same of the same compilers."""
        return f"{OUTPUTS_PART}/{make_id(source_digest.encode(), orjson.dumps(self.seen_by_compilers))}"

    def to_bytes(self) -> bytes:
        """Kept while the job runs, so that a failure loses nothing. The toolchain is chosen again on a retry."""
        more = {"source_options": self.source_options, "compiler": self.compiler}
        fields = orjson.dumps([self.filename, self.options, self.order, self.after is not None, more])
        lengths = _LENGTHS.pack(len(fields), len(self.source))
        return lengths + fields + self.source + (self.after or b"")

    @staticmethod
    def from_bytes(data: bytes) -> "AnalysisRequest":
        fields_length, source_length = _LENGTHS.unpack_from(data)
        start = _LENGTHS.size + fields_length
        filename, options, order, has_after, *rest = orjson.loads(data[_LENGTHS.size : start])
        more = rest[0] if rest else {}
        return AnalysisRequest(
            source=data[start : start + source_length],
            after=data[start + source_length :] if has_after else None,
            filename=filename,
            options=options_from_json(options),
            order=order,
            source_options=source_options_from_json(more.get("source_options", {})),
            compiler=more.get("compiler"),
        )


def targets_job_id(analysis_id: str, function_number: int) -> str:
    return make_id(analysis_id.encode(), b"targets", str(function_number).encode())


@dataclass(frozen=True)
class TargetsRequest:
    """One function of a stored analysis, on every processor."""

    analysis_id: str
    function_number: int
    mir: str
    options: Options

    @property
    def id(self) -> str:
        return targets_job_id(self.analysis_id, self.function_number)

    def options_on(self, target: str) -> Options:
        is_goal_possible = (self.options.goal or 0) <= PROCESSORS[target].max_waves
        return replace(self.options, target=target, goal=self.options.goal if is_goal_possible else None)

    def to_bytes(self) -> None:
        """The analysis holds all that a retry needs."""


def reduction_part(function_number: int, keep: str) -> str:
    return f"{function_number}/reductions/{make_id(keep.encode(errors='replace'))}"


def reduction_job_id(analysis_id: str, function_number: int, keep: str) -> str:
    return make_id(analysis_id.encode(), reduction_part(function_number, keep).encode())


@dataclass(frozen=True, kw_only=True)
class ReductionRequest:
    """A small test that keeps one decision of a stored analysis."""

    analysis_id: str
    function_number: int
    keep: str
    upload: AnalysisRequest

    @property
    def id(self) -> str:
        return reduction_job_id(self.analysis_id, self.function_number, self.keep)

    def to_bytes(self) -> None:
        """The analysis holds all that a retry needs."""


def waves_job_id(analysis_id: str, function_number: int) -> str:
    return make_id(analysis_id.encode(), b"waves", str(function_number).encode())


@dataclass(frozen=True, kw_only=True)
class WavesRequest:
    """The plans for one function of a stored analysis."""

    analysis_id: str
    function_number: int
    identity: Identity
    form: str
    upload: AnalysisRequest

    @property
    def id(self) -> str:
        return waves_job_id(self.analysis_id, self.function_number)

    def to_bytes(self) -> None:
        """The analysis holds all that a retry needs."""
