"""The function at any step: its rows with the edits so far laid over them.

A *state* is a number of edits applied. The cost of a question follows the rows asked about, hardly the number of edits,
and never the size of the function.
"""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Sequence
from math import ceil, floor
from operator import itemgetter
from typing import NamedTuple, TypeVar

from rematviz_engine.analysis.live_range import LiveRange, lanes_before
from rematviz_engine.mir.machine_function import Position, Reg
from rematviz_engine.mir.printer import print_function
from rematviz_engine.record.pressure_changes import BankSpan, PressureChanges
from rematviz_engine.record.tables import EditRecord, FunctionRecord, RegisterRecord, Row
from rematviz_engine.target.pressure import Pressure

_Value = TypeVar("_Value")


class _Lengths(NamedTuple):
    filled: int
    emptied: int
    spans: int


def _as_of(versions: Sequence[tuple[int, _Value]], state: int) -> tuple[int, _Value] | None:
    at = bisect_right(versions, state, key=itemgetter(0))
    return versions[at - 1] if at else None


class Timeline:
    def __init__(self, record: FunctionRecord) -> None:
        self.record = record
        self.final = len(record.edits)
        self._rows: dict[Position, list[tuple[int, Row | None]]] = {}
        self._ranges: dict[Reg, list[tuple[int, LiveRange]]] = {}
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
        added, removed = {position: Row(*row) for position, row in edit.added}, set(edit.removed)
        self._filled += added.keys() - removed
        self._emptied += removed - added.keys()
        for position in removed.union(added):
            self._rows.setdefault(position, []).append((state, added.get(position)))
        for position, row in added.items():
            for reg in row.regs:
                self._added_mentions.setdefault(reg, set()).add(position)
        for reg, live in edit.ranges:
            self._ranges.setdefault(reg, []).append((state, live))

    def row(self, position: Position, state: int) -> Row | None:
        if version := _as_of(self._rows.get(position, ()), state):
            return version[1]
        return self.record.rows[int(position)] if position == int(position) else None

    def positions(self, first: Position, last: Position, states: Sequence[int]) -> list[Position]:
        """Those from `first` to `last` that hold a row in any of the states."""
        inserted = self._inserted[bisect_left(self._inserted, first) : bisect_right(self._inserted, last)]
        original = range(max(ceil(first), 0), min(int(last) + 1, len(self.record.rows)))
        return sorted(
            at for at in (*original, *inserted) if at not in self._rows or any(self.row(at, each) for each in states)
        )

    def counter(self, before: int, after: int) -> Callable[[Position, Position], int]:
        """Counts the `positions` of two states strictly between two positions, without reading any row."""
        first, last = self._lengths[before], self._lengths[after]
        new = Counter(self._filled[first.filled : last.filled]) - Counter(self._emptied[first.emptied : last.emptied])
        filled, emptied = sorted([*self._filled[: first.filled], *new]), sorted(self._emptied[: first.emptied])

        def count(above: Position, below: Position) -> int:
            gained, lost = (bisect_left(each, below) - bisect_right(each, above) for each in (filled, emptied))
            return max(ceil(below) - floor(above) - 1, 0) + gained - lost

        return count

    def pressures(self, positions: Sequence[Position], state: int) -> list[Pressure]:
        """At sorted positions. Where the state has no row, it is the pressure in the gap."""
        rows = self.record.rows

        def at_entry(at: Position) -> Sequence[int]:
            if at == int(at):
                return rows[int(at)].at
            return rows[ceil(at)].above if ceil(at) < len(rows) else (0, 0, 0)

        changes = zip(*self._changes.at(positions, self._lengths[state].spans), strict=True)
        pairs = zip(map(at_entry, positions), changes, strict=True)
        return [Pressure(s + ds, v + dv, a + da) for (s, v, a), (ds, dv, da) in pairs]

    def even_change(self, above: Position, below: Position, before: int, after: int) -> tuple[int, int, int] | None:
        """By how much each bank changes between two states, if that is the same at every row between two positions."""
        return self._changes.if_even(above, below, self._lengths[before].spans, self._lengths[after].spans)

    def register(self, reg: Reg) -> RegisterRecord:
        record = self.record.registers[reg]
        if record is None:
            raise KeyError(reg)
        return record

    def live_range(self, reg: Reg, state: int) -> LiveRange:
        version = _as_of(self._ranges.get(reg, ()), state)
        return [(start, end, lanes) for start, end, lanes in (version[1] if version else self.register(reg).segments)]

    def mentions(self, reg: Reg, state: int) -> tuple[list[Position], list[Position]]:
        """Where a register is defined, and where it is used."""
        record = self.register(reg)
        defs, uses = ({at for at in found if at not in self._rows} for found in (record.defs, record.uses))
        for at in {*record.defs, *record.uses, *self._added_mentions.get(reg, ())}.intersection(self._rows):
            if row := self.row(at, state):
                for slot, named in enumerate(row.regs):
                    if named == reg:
                        (defs if row.defines(slot) else uses).add(at)
        return sorted(defs), sorted(uses)

    def counted_at(self, position: Position, state: int) -> dict[Reg, int]:
        """The lanes that add up to the pressure at an instruction: those live before it, and those it defines."""
        lanes = {
            reg: live
            for reg, segments in enumerate(self.record.index[0].segments)
            if segments and segments[0][0] < position
            for start, end, live in segments
            if start < position <= end
        }
        for reg in self._ranges:
            lanes[reg] = lanes_before(self.live_range(reg, state), position)
        for reg, defined in self.defined_at(position, state).items():
            lanes[reg] = lanes.get(reg, 0) | defined
        return {reg: live for reg, live in lanes.items() if live}

    def defined_at(self, position: Position, state: int) -> dict[Reg, int]:
        lanes: dict[Reg, int] = {}
        if row := self.row(position, state):
            for slot, defined in row.defs:
                reg = row.regs[slot]
                lanes[reg] = lanes.get(reg, 0) | (defined & self.register(reg).lanes)
        return lanes

    def instruction_pressures(self) -> list[Pressure]:
        """Before the stage, at each instruction but the debug ones. A bundle counts as one."""
        return [Pressure(*row.at) for row in self.record.rows if not row.is_label and not row.is_debug]

    def mir(self, state: int) -> str:
        versions = {position: _as_of(versions, state) for position, versions in self._rows.items()}
        changes = {
            position: version[1].text if version[1] else None for position, version in versions.items() if version
        }
        return print_function(self.record.layout[0], [row.text for row in self.record.rows], changes)
