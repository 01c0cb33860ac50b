"""The function at any step: its rows with the edits so far laid over them.

A *state* is a number of edits applied. The cost of a question follows the rows asked about, hardly
the number of edits, and never the size of the function.
"""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from math import ceil, floor, inf, nextafter
from operator import add, itemgetter
from typing import NamedTuple, TypeVar

from rematviz_engine.analysis.live_range import (
    Counted,
    LiveRange,
    fuller,
    lanes_after,
    lanes_before,
)
from rematviz_engine.mir.machine_function import Position, Reg
from rematviz_engine.mir.printer import print_function
from rematviz_engine.record.function_record import (
    BankSpan,
    EditRecord,
    FunctionRecord,
    PressureChanges,
    RegisterRecord,
    Row,
)
from rematviz_engine.remat.events import Event
from rematviz_engine.target.pressure import Pressure
from rematviz_engine.target.registers import NO_LANES, Bank, LaneMask

_Value = TypeVar("_Value")
_Versions = list[tuple[int, _Value]]  # each with the state from which it holds


class Mentions(NamedTuple):
    defs: list[Position]
    uses: list[Position]


class _Lengths(NamedTuple):
    filled: int
    emptied: int
    spans: int


def _as_of(versions: Sequence[tuple[int, _Value]], state: int) -> tuple[int, _Value] | None:
    at = bisect_right(versions, state, key=itemgetter(0))
    return versions[at - 1] if at else None


def _count_between(ordered: list[Position], above: Position, below: Position) -> int:
    return bisect_left(ordered, below) - bisect_right(ordered, above)


class Timeline:
    def __init__(self, record: FunctionRecord) -> None:
        self.record = record
        self.final = len(record.edits)
        self.changing_steps: list[int] = []  # the step of each edit
        self._rows: dict[Position, _Versions[Row | None]] = {}
        self._ranges: dict[Reg, _Versions[LiveRange]] = {}
        self._added_mentions: dict[Reg, set[Position]] = {}
        # These three grow with each edit, and `_lengths` has their lengths in each state.
        self._filled: list[Position] = []
        self._emptied: list[Position] = []
        spans: list[BankSpan] = []
        self._lengths = [_Lengths(0, 0, 0)]
        for state, edit in enumerate(record.edits, 1):
            self._index(state, edit)
            spans += edit.spans
            self._lengths.append(_Lengths(len(self._filled), len(self._emptied), len(spans)))
        self._changes = PressureChanges(spans)
        self._inserted = sorted(position for position in self._rows if position != int(position))

    def _index(self, state: int, edit: EditRecord) -> None:
        added = dict(edit.added)
        removed = set(edit.removed)
        self.changing_steps.append(edit.step)
        self._filled += added.keys() - removed
        self._emptied += removed - added.keys()
        for position in removed.union(added):
            self._rows.setdefault(position, []).append((state, added.get(position)))
        for position, row in added.items():
            for reg in row.regs:
                self._added_mentions.setdefault(reg, set()).add(position)
        for reg, live in edit.ranges:
            self._ranges.setdefault(reg, []).append((state, live))

    def event(self, step: int) -> Event:
        return self.record.steps[step - 1]

    def state_before(self, step: int) -> int:
        return bisect_left(self.changing_steps, step)

    def state_after(self, step: int) -> int:
        """Step 0 stands for the stage's entry."""
        return bisect_right(self.changing_steps, step)

    def row(self, position: Position, state: int) -> Row | None:
        if version := _as_of(self._rows.get(position, ()), state):
            return version[1]
        return self.record.rows[int(position)] if position == int(position) else None

    def positions(self, first: Position, last: Position, states: Sequence[int]) -> list[Position]:
        """Those from `first` to `last` that hold a row in any of the states."""

        def is_filled(position: Position) -> bool:
            return position not in self._rows or any(self.row(position, state) for state in states)

        inserted = self._inserted[
            bisect_left(self._inserted, first) : bisect_right(self._inserted, last)
        ]
        original = range(max(ceil(first), 0), min(int(last) + 1, len(self.record.rows)))
        return sorted(filter(is_filled, (*original, *inserted)))

    def counter(self, before: int, after: int) -> Callable[[Position, Position], int]:
        """Counts the `positions` of two states strictly between two positions, without reading any row."""
        first = self._lengths[before]
        last = self._lengths[after]
        filled_between = Counter(self._filled[first.filled : last.filled])
        emptied_between = Counter(self._emptied[first.emptied : last.emptied])
        filled = sorted([*self._filled[: first.filled], *(filled_between - emptied_between)])
        emptied = sorted(self._emptied[: first.emptied])

        def count(above: Position, below: Position) -> int:
            original = max(ceil(below) - floor(above) - 1, 0)
            return (
                original
                + _count_between(filled, above, below)
                - _count_between(emptied, above, below)
            )

        return count

    def pressures(self, positions: Sequence[Position], state: int) -> list[Pressure]:
        """At sorted positions. Where the state has no row, it is the pressure in the gap."""
        coming_out = self._counts(positions, state)
        if not self._reuses_inputs:
            return coming_out
        going_in = self._counts([nextafter(position, -inf) for position in positions], state)
        return [Pressure(*map(max, *pair)) for pair in zip(going_in, coming_out, strict=True)]

    @cached_property
    def _reuses_inputs(self) -> bool:
        return self.record.summary.reuses_inputs

    def _counts(self, positions: Sequence[Position], state: int) -> list[Pressure]:
        changes = zip(*self._changes.at(positions, self._lengths[state].spans), strict=True)
        at_entry = map(self._pressure_at_entry, positions)
        return [
            Pressure(*map(add, base, change))
            for base, change in zip(at_entry, changes, strict=True)
        ]

    def _pressure_at_entry(self, position: Position) -> Sequence[int]:
        rows = self.record.rows
        below = ceil(position)
        if below == position:
            return rows[below].at
        return rows[below].above if below < len(rows) else Pressure(0, 0, 0)

    def even_change(
        self, above: Position, below: Position, before: int, after: int
    ) -> Pressure | None:
        """Each bank's change between two states, if that is the same at every row between two positions."""
        return self._changes.if_even(
            above, below, self._lengths[before].spans, self._lengths[after].spans
        )

    def register(self, reg: Reg) -> RegisterRecord:
        record = self.record.registers[reg]
        if record is None:
            raise KeyError(reg)
        return record

    def live_range(self, reg: Reg, state: int) -> LiveRange:
        version = _as_of(self._ranges.get(reg, ()), state)
        return version[1] if version else self.register(reg).segments

    def mentions(self, reg: Reg, state: int) -> Mentions:
        record = self.register(reg)
        defs = {position for position in record.defs if position not in self._rows}
        uses = {position for position in record.uses if position not in self._rows}
        for position in {*record.defs, *record.uses, *self._added_mentions.get(reg, ())}:
            row = self.row(position, state) if position in self._rows else None
            if row is None:
                continue
            are_defs = [row.defines(slot) for slot, named in enumerate(row.regs) if named == reg]
            if any(are_defs):
                defs.add(position)
            if not all(are_defs):
                uses.add(position)
        return Mentions(sorted(defs), sorted(uses))

    def counted_at(self, position: Position, state: int, bank: Bank) -> Counted:
        """The lanes that add up to one bank's pressure at a row."""
        banks = self.record.index[0].banks
        going_in = {
            reg: lanes
            for reg, lanes in self._live_before(position, state).items()
            if banks[reg] == bank
        }
        coming_out = dict(going_in)
        row = self.row(position, state)
        for reg in going_in.keys() & row.regs if row and row.reuses_inputs else ():
            coming_out[reg] = lanes_after(self.live_range(reg, state), position)
        for reg, defined in self.defined_at(position, state).items():
            if banks[reg] == bank:
                coming_out[reg] = coming_out.get(reg, NO_LANES) | defined
        return fuller(going_in, coming_out)

    def _live_before(self, position: Position, state: int) -> Counted:
        lanes = {
            Reg(reg): live
            for reg, segments in enumerate(self.record.index[0].segments)
            if segments and segments[0][0] < position
            for start, end, live in segments
            if start < position <= end
        }
        for reg in self._ranges:
            lanes[reg] = lanes_before(self.live_range(reg, state), position)
        return lanes

    def defined_at(self, position: Position, state: int) -> dict[Reg, LaneMask]:
        lanes: dict[Reg, LaneMask] = {}
        if row := self.row(position, state):
            for slot, defined in row.defs:
                reg = row.regs[slot]
                lanes[reg] = lanes.get(reg, NO_LANES) | (defined & self.register(reg).lanes)
        return lanes

    def instruction_pressures(self) -> list[Pressure]:
        """Before the stage, at each instruction but the debug ones. A bundle counts as one."""
        code = (row for row in self.record.rows if not row.is_label and not row.is_debug)
        return [Pressure(*map(max, row.at, row.above)) for row in code]

    def mir(self, state: int) -> str:
        changes: dict[Position, str | None] = {}
        for position, versions in self._rows.items():
            if version := _as_of(versions, state):
                _, row = version
                changes[position] = row.text if row else None
        return print_function(
            self.record.layout[0], [row.text for row in self.record.rows], changes
        )
