"""A test in the making. It is never changed: each edit gives another."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import NamedTuple

from rematviz_engine.mir.machine_function import Position, Reg
from rematviz_engine.reducer.frame import Frame
from rematviz_engine.target.lanes import ALL_LANES, LaneMask
from rematviz_engine.target.pressure import Pressure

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
            (not self.is_def or bool(self.sub_register)) and "undef" not in self.flags and "internal" not in self.flags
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
        return replace(self, blocks=tuple(block if each.key == block.key else each for each in self.blocks))

    def without(self, dropped: set[Line]) -> "Sketch":
        blocks = (
            replace(block, lines=tuple(line for line in block.lines if line not in dropped)) for block in self.blocks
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
