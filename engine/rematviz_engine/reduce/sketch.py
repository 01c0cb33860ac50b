"""A test in the making. It is never changed: each edit gives another."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import NamedTuple

from rematviz_engine.llvm.compiler import CompileTarget
from rematviz_engine.mir.machine_function import Position, Reg
from rematviz_engine.options.options import flag_name, is_scheduler_flag
from rematviz_engine.options.settings import SettingName, Settings
from rematviz_engine.target.limits import (
    DYNAMIC_VGPR_BLOCK,
    LDS_SIZE,
    WAVES_PER_EU,
    WORK_GROUP_SIZE,
    integers,
)
from rematviz_engine.target.pressure import Pressure
from rematviz_engine.target.registers import ALL_LANES, LaneMask, physical_register
from rematviz_engine.target.tables import known_features

# All that stands around a test's body. Each word is one of ours or a number, so none is the
# upload's text.

_TRIPLES = {
    "amdhsa": "amdgcn-amd-amdhsa",
    "amdpal": "amdgcn-amd-amdpal",
    "mesa3d": "amdgcn-mesa-mesa3d",
}
_CONVENTIONS = {
    "spir_kernel",
    *(f"amdgpu_{kind}" for kind in ("kernel", "cs", "vs", "ls", "hs", "es", "gs", "ps", "gfx")),
}
_NUMERIC_ATTRIBUTES = (
    WORK_GROUP_SIZE,
    WAVES_PER_EU,
    LDS_SIZE,
    DYNAMIC_VGPR_BLOCK,
    "amdgpu-num-vgpr",
    "amdgpu-num-sgpr",
    "amdgpu-agpr-alloc",
)
# The others in a function's `target-features` come with its processor.
_CHOSEN_FEATURES = {
    "wavefrontsize32",
    "wavefrontsize64",
    "cumode",
    "trap-handler",
    "xnack",
    "sramecc",
    "real-true16",
}
_FLAG_VALUE = re.compile(
    r"\d{0,9}|true|false|default|topdown|bottomup|bidirectional"
    r"|(?:gcn-)?(?:max-occupancy|max-ilp|max-memory-clause|iterative-(?:ilp|minreg|maxocc))",
    re.ASCII,
)
_SWITCHES = ("isEntryFunction", "memoryBound", "waveLimiter")
_RESERVED_REGISTERS = ("scratchRSrcReg", "stackPtrOffsetReg", "frameOffsetReg")
_DYNAMIC_LDS_ALIGNMENT = 16

Entries = tuple[tuple[str, str], ...]


@dataclass(frozen=True, slots=True)
class Frame:
    target: CompileTarget
    convention: str
    attributes: Entries
    info: Entries  # under `machineFunctionInfo:`

    def plainer(self) -> Iterator["Frame"]:
        """Each lacks one setting. The wave size stays, as the instructions are selected for it."""
        for entry in self.info:
            if entry[0] != "isEntryFunction":
                yield replace(self, info=tuple(each for each in self.info if each != entry))
        for entry in self.attributes:
            yield replace(self, attributes=tuple(each for each in self.attributes if each != entry))
        if self.convention and not self.attributes:
            yield replace(self, convention="")


def frame_of(settings: Settings, info: Mapping[str, str]) -> Frame:
    triple = next(
        (triple for system, triple in _TRIPLES.items() if system in settings.triple), "amdgcn"
    )
    target = CompileTarget(
        triple, settings.subtarget.processor.name, _features(settings), _flags(settings)
    )
    numbers = ((name, integers(settings.attributes.get(name))) for name in _NUMERIC_ATTRIBUTES)
    return Frame(
        target=target,
        convention=settings.convention if settings.convention in _CONVENTIONS else "",
        attributes=tuple(
            (name, ",".join(map(str, values))) for name, values in numbers if 0 < len(values) <= 2
        ),
        info=tuple(_info(settings, info)),
    )


def _features(settings: Settings) -> str:
    added = settings.sources.get(SettingName.FEATURES)
    wanted = _CHOSEN_FEATURES | {each[1:] for each in (added.value.split(",") if added else ())}
    if len(settings.subtarget.processor.wave_sizes) == 1:
        wanted -= {"wavefrontsize32", "wavefrontsize64"}
    last = {each[1:]: each for each in settings.features if each[1:] in wanted & known_features()}
    return ",".join(last.values())


def _flags(settings: Settings) -> tuple[str, ...]:
    parts = (
        (flag_name(flag), flag.partition("=")[2])
        for flag in settings.flags
        if is_scheduler_flag(flag)
    )
    return tuple(
        f"-{name}={value}" if value else f"-{name}"
        for name, value in parts
        if _FLAG_VALUE.fullmatch(value)
    )


def _info(settings: Settings, info: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    yield from ((key, "true") for key in _SWITCHES if info.get(key) == "true")
    numbers = {
        "ldsSize": settings.lds_bytes,
        "dynLDSAlign": _DYNAMIC_LDS_ALIGNMENT if settings.dynamic_lds_bytes is None else 0,
        "occupancy": settings.written_occupancy,
        "dynamicVGPRBlockSize": settings.subtarget.dynamic_vgpr_block
        if "dynamicVGPRBlockSize" in info
        else 0,
    }
    yield from ((key, str(number)) for key, number in numbers.items() if number)
    for key in _RESERVED_REGISTERS:
        name = info.get(key, "").removeprefix("$")
        if name.startswith("sgpr") and physical_register(name):
            yield key, f"'${name}'"


BALLAST_REGISTER = Reg(-1)  # for all of the ballast's registers, which the printer spells out
NO_BALLAST = Pressure(0, 0, 0)
BRANCH_TARGET = "%bb.0"  # The printer puts the block's first successor in its place.


class Mention(NamedTuple):
    """A virtual register operand. The input's registers keep their `Reg`."""

    reg: Reg
    register_class: str
    is_def: bool
    flags: tuple[str, ...]
    sub_register: str = ""  # as in `.sub0`
    lanes: LaneMask = ALL_LANES

    @property
    def needs_value(self) -> bool:
        """A def of some lanes reads the others."""
        return (
            (not self.is_def or bool(self.sub_register))
            and "undef" not in self.flags
            and "internal" not in self.flags
        )


class PhysicalRead(NamedTuple):
    name: str
    writer: Position | None  # in the input; None for a live-in


class Role(Enum):
    REAL = auto()  # an instruction of the input
    BRANCH = auto()  # likewise, a conditional one
    STAND_IN = auto()
    BALLAST = auto()


@dataclass(frozen=True, slots=True, eq=False)
class Line:
    role: Role
    pieces: tuple[str, ...]  # the text around the mentions
    mentions: tuple[Mention, ...] = ()
    origin: Position | None = None
    physical_reads: tuple[PhysicalRead, ...] = ()
    physical_writes: frozenset[int] = frozenset()  # register units
    is_terminator: bool = False
    ends_function: bool = False


@dataclass(frozen=True, slots=True)
class Block:
    key: int  # by which the others name it
    lines: tuple[Line, ...]
    successors: tuple[int, ...]  # The last is reached where no condition holds.
    weights: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True)
class Sketch:
    frame: Frame
    blocks: tuple[Block, ...]
    pinned: frozenset[Reg]  # No read of these may become `undef`.
    ballast: Pressure = NO_BALLAST

    def lines(self) -> Iterator[Line]:
        return (line for block in self.blocks for line in block.lines)

    def with_block(self, block: Block) -> "Sketch":
        return replace(
            self, blocks=tuple(block if each.key == block.key else each for each in self.blocks)
        )

    def without(self, dropped: set[Line]) -> "Sketch":
        blocks = (
            replace(block, lines=tuple(line for line in block.lines if line not in dropped))
            for block in self.blocks
        )
        return replace(self, blocks=tuple(blocks))


def stand_in(mentions: tuple[Mention, ...] = (), role: Role = Role.STAND_IN) -> Line:
    """An instruction that only defines and reads. No stage can move it, and no scheduler reorders two of them."""
    implicit = tuple(each._replace(flags=_implicit_flags(each)) for each in mentions)
    pieces = ("S_NOP 0, ", *[", "] * (len(mentions) - 1), "") if mentions else ("S_NOP 0",)
    return Line(role, pieces, implicit)


def _implicit_flags(mention: Mention) -> tuple[str, ...]:
    kind = "implicit-def" if mention.is_def else "implicit"
    return (kind, "undef") if "undef" in mention.flags else (kind,)


def boundary() -> Line:
    return Line(Role.STAND_IN, ("SCHED_BARRIER 0",))
