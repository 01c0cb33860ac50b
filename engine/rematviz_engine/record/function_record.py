"""All that is kept of one function's analysis: its summary, and tables of rows, registers and steps."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from math import inf, nextafter
from operator import add
from typing import NamedTuple

from msgspec import Struct

from rematviz_engine.analysis.live_range import LiveRange
from rematviz_engine.mir.debug_info import SourceLine
from rematviz_engine.mir.machine_function import DEBUG_OPCODES, Layout, Position, Reg
from rematviz_engine.record.schema import FunctionSummary
from rematviz_engine.record.source_map import SourceFile, SourceMap
from rematviz_engine.remat.events import Event, StepKind
from rematviz_engine.remat.facts import Fate
from rematviz_engine.target.pressure import Pressure
from rematviz_engine.target.registers import Bank, LaneMask

# By how much a run of edits changes the pressure at given positions.

BankSpan = tuple[Bank, Position, Position, int]  # a `Span` with its bank in front
_BATCH = 512


class _Profile(NamedTuple):
    """The sum of one bank's spans in a batch."""

    edges: list[Position]  # sorted
    sums: list[int]  # above each edge, and below the last

    def at(self, position: Position) -> int:
        return self.sums[bisect_left(self.edges, position)]


class PressureChanges:
    """A shortcut sums spans a batch at a time, so that a few rows are cheap after thousands of edits."""

    def __init__(self, spans: Sequence[BankSpan]) -> None:
        self._spans = spans
        self._profiles: dict[int, list[_Profile]] = {}

    def at(self, positions: Sequence[Position], span_count: int) -> list[list[int]]:
        """For each bank, the sum of the first `span_count` spans at each of the sorted positions."""
        batches = span_count // _BATCH if len(positions) < _BATCH else 0
        steps = [[0] * (len(positions) + 1) for _ in Bank]
        for bank, start, end, change in self._spans[batches * _BATCH : span_count]:
            steps[bank][bisect_right(positions, _upper_edge(start, end))] += change
            steps[bank][bisect_right(positions, end)] -= change
        changes = [list(accumulate(of_bank[:-1])) for of_bank in steps]
        for batch in range(batches):
            for values, profile in zip(changes, self._profiles_of(batch), strict=True):
                if profile.edges:
                    values[:] = map(add, values, map(profile.at, positions))
        return changes

    def _profiles_of(self, batch: int) -> list[_Profile]:
        if batch not in self._profiles:
            steps: list[list[tuple[Position, int]]] = [[] for _ in Bank]
            for bank, start, end, change in self._spans[batch * _BATCH : (batch + 1) * _BATCH]:
                steps[bank].append((_upper_edge(start, end), change))
                steps[bank].append((end, -change))
            self._profiles[batch] = [_profile(sorted(of_bank)) for of_bank in steps]
        return self._profiles[batch]

    def if_even(self, above: Position, below: Position, first: int, stop: int) -> Pressure | None:
        """What some spans change each bank by, if that is the same at every row between two positions."""
        at_top = [0] * len(Bank)
        steps = Counter[tuple[Bank, Position]]()
        for bank, start, end, change in self._spans[first:stop]:
            if start <= above < end:
                at_top[bank] += change
            if above < start < below:
                steps[bank, start] += change
            if above < end < below and start != end:
                steps[bank, end] -= change
        return None if any(steps.values()) else Pressure(*at_top)


def _profile(steps: list[tuple[Position, int]]) -> _Profile:
    edges = [edge for edge, _ in steps]
    return _Profile(edges, list(accumulate((change for _, change in steps), initial=0)))


def _upper_edge(start: Position, end: Position) -> Position:
    """A span counts below this. One that starts where it ends counts at that position alone."""
    return nextafter(start, -inf) if start == end else start


NO_REG = Reg(-1)
NO_REGION = -1


class _Packed(Struct, frozen=True, gc=False, array_like=True, omit_defaults=True):
    """Stored as an array, so a new field goes last and has a default."""


class Row(_Packed, frozen=True):
    text: str
    line: int
    regs: Sequence[Reg]
    defs: Sequence[tuple[int, LaneMask]]  # each with its slot
    source_line: int = 0
    at: Sequence[int] = ()  # the count coming out of it, before the stage; a copy has none
    above: Sequence[int] = ()  # and in the gap above it
    source_file: str = ""
    reuses_inputs: bool = (
        False  # If so, `at` can be less than `above`, and its pressure is the larger.
    )

    @property
    def is_label(self) -> bool:
        return self.text.startswith("bb.")

    @property
    def is_debug(self) -> bool:
        return self.text.partition(" ")[0] in DEBUG_OPCODES

    def defines(self, slot: int) -> bool:
        return any(defined == slot for defined, _ in self.defs)


class RegisterRecord(_Packed, frozen=True):
    """As the function had it or, for a copy, as it was made."""

    name: str
    llvm_name: str
    register_class: str
    bank: Bank
    lanes: LaneMask
    opcode: str
    segments: LiveRange
    defs: Sequence[Position]
    uses: Sequence[Position]
    fate: Fate
    step: int  # the one that settled its fate, or 0
    origin: Reg = NO_REG


class EditRecord(_Packed, frozen=True):
    step: int
    removed: Sequence[Position]
    added: Sequence[tuple[Position, Row]]
    ranges: Sequence[tuple[Reg, LiveRange]]
    spans: Sequence[BankSpan]


class OutlineEntry(_Packed, frozen=True):
    """One step, or a run of rejections."""

    first: int
    last: int
    kind: StepKind
    label: str
    reasons: Sequence[tuple[str, int]] = ()  # each with its count


class RegisterIndex(_Packed, frozen=True):
    """Columns for questions about all registers at once."""

    names: Sequence[str] = ()
    banks: Sequence[Bank] = ()
    opcodes: Sequence[str] = ()
    segments: Sequence[LiveRange] = ()


class RejectionBrief(_Packed, frozen=True):
    """Enough of a rejection to list and filter it."""

    step: int
    name: str
    opcode: str
    region: int  # or NO_REGION
    held_at_peak: int  # registers that it holds at the peak of a target region


class RejectionGroup(_Packed, frozen=True):
    reason: str
    members: Sequence[RejectionBrief]  # those that hold most at a peak first


class Role(_Packed, frozen=True):
    """Why some lanes of a register are live at the peak. `kind` is a cause's, or empty."""

    reg: Reg
    lanes: LaneMask
    kind: str


class CodeLine(_Packed, frozen=True):
    """Of the listing of another phase than the stage's own."""

    text: str
    source: SourceLine | None = None
    pressure: Sequence[int] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class FunctionRecord:
    """The codec fills each table lazily. `layout` and `index` hold one item each, and `source_maps` one or none."""

    summary: FunctionSummary
    rows: Sequence[Row] = ()
    registers: Sequence[
        RegisterRecord | None
    ] = ()  # None for one that is listed but never mentioned
    steps: Sequence[Event] = ()
    edits: Sequence[EditRecord] = ()
    outline: Sequence[OutlineEntry] = ()
    rejections: Sequence[RejectionGroup] = ()
    aliases: Sequence[tuple[Reg, str]] = ()  # names that differ from their spelling in the text
    layout: Sequence[Layout]
    index: Sequence[RegisterIndex] = (RegisterIndex(),)
    source_maps: Sequence[SourceMap] = ()
    files: Sequence[SourceFile] = ()
    given: Sequence[CodeLine] = ()
    rescheduled: Sequence[CodeLine] = ()
    allocated: Sequence[CodeLine] = ()
    roles: Sequence[Role] = ()

    @property
    def source_map(self) -> SourceMap:
        return self.source_maps[0] if self.source_maps else SourceMap()
