"""The bulk of an analysis: rows, registers, steps and edits.

These are stored as arrays, so a new field goes last and has a default.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeVar

from rematviz_engine.analysis.live_range import LiveRange
from rematviz_engine.mir.machine_function import Layout, Position, Reg
from rematviz_engine.mir.shape import DEBUG_OPCODES
from rematviz_engine.record.schema import FunctionSummary, StepDetail

NO_REG = -1
NO_REGION = -1
_Item = TypeVar("_Item", bound=tuple[object, ...])


def maker(kind: type[_Item]) -> Callable[[Iterable[object]], _Item]:
    """Builds an item from all its fields, in a third of the time that `_make` takes."""
    return partial(tuple.__new__, kind)


class Row(NamedTuple):
    text: str
    line: int
    regs: Sequence[Reg]
    defs: Sequence[tuple[int, int]]  # slot, and lanes or -1 for all
    source_line: int = 0
    at: Sequence[int] = ()  # pressure at it, before the stage
    above: Sequence[int] = ()  # and in the gap above it

    @property
    def is_label(self) -> bool:
        return self.text.startswith("bb.")

    @property
    def is_debug(self) -> bool:
        return self.text.partition(" ")[0] in DEBUG_OPCODES

    def defines(self, slot: int) -> bool:
        return any(defined == slot for defined, _ in self.defs)


class RegisterRecord(NamedTuple):
    """As the function had it or, for a copy, as it was made."""

    name: str
    llvm_name: str
    register_class: str
    bank: int  # the field of `Pressure`
    lanes: int
    opcode: str
    segments: LiveRange
    defs: Sequence[Position]
    uses: Sequence[Position]
    fate: str
    step: int  # the one that settled its fate, or 0
    origin: Reg = NO_REG


class Step(NamedTuple):
    kind: str
    edits: int  # how many have been applied once this step is done
    reg: Reg = NO_REG
    name: str = ""
    opcode: str = ""
    region: int = NO_REGION
    reason: str = ""
    evidence: Sequence[Position] = ()
    other: Reg = NO_REG  # the input or user that the reason is about
    other_name: str = ""
    detail: StepDetail | None = None


class EditRecord(NamedTuple):
    step: int
    removed: Sequence[Position]
    added: Sequence[tuple[Position, Row]]
    ranges: Sequence[tuple[Reg, LiveRange]]
    spans: Sequence[tuple[int, Position, Position, int]]  # bank, start, end, change


class OutlineEntry(NamedTuple):
    """One step, or a run of rejections."""

    first: int
    last: int
    kind: str
    label: str
    reasons: Sequence[tuple[str, int]] = ()


class RegisterIndex(NamedTuple):
    """Columns for questions about all registers at once."""

    names: Sequence[str]
    banks: Sequence[int]
    opcodes: Sequence[str]
    segments: Sequence[LiveRange]


class Rejected(NamedTuple):
    """Enough of a rejection to list and filter it."""

    step: int
    name: str
    opcode: str
    region: int
    held_at_peak: int  # registers that it holds at an over-goal peak


class RejectionGroup(NamedTuple):
    reason: str
    members: Sequence[Rejected]  # those that hold most at a peak first


@dataclass(slots=True)
class FunctionRecord:
    """A store may fill each table lazily. The last two hold one item each."""

    summary: FunctionSummary
    rows: Sequence[Row]
    registers: Sequence[RegisterRecord | None]
    steps: Sequence[Step]
    edits: Sequence[EditRecord]
    outline: Sequence[OutlineEntry]
    rejections: Sequence[RejectionGroup]
    aliases: Sequence[tuple[Reg, str]]  # names that differ from their spelling in the text
    layout: Sequence[Layout]
    index: Sequence[RegisterIndex]
