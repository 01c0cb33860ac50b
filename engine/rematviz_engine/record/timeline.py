"""The function at any step: its rows with the edits so far laid over them.

A *state* is a number of edits applied. The cost of a question follows the rows asked about and the number of edits,
never the size of the function.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate
from math import ceil
from operator import itemgetter
from typing import TypeVar

from rematviz_engine.analysis.live_range import LiveRange, lanes_before
from rematviz_engine.mir.model import Position, Reg
from rematviz_engine.mir.printer import print_function
from rematviz_engine.record.tables import FunctionRecord, RegisterRecord, Row
from rematviz_engine.target.pressure import Pressure

_Value = TypeVar("_Value")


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
        self._spans: list[tuple[int, Position, Position, int]] = []
        self._span_counts = [0]
        for state, edit in enumerate(record.edits, 1):
            added = {position: Row(*row) for position, row in edit.added}
            for position in {*edit.removed, *added}:
                self._rows.setdefault(position, []).append((state, added.get(position)))
            for position, row in added.items():
                for reg in row.regs:
                    self._added_mentions.setdefault(reg, set()).add(position)
            for reg, live in edit.ranges:
                self._ranges.setdefault(reg, []).append((state, live))
            self._spans += edit.spans
            self._span_counts.append(len(self._spans))
        self._changed = sorted(self._rows)
        self._inserted = sorted(position for position in self._changed if position != int(position))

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

    def counter(self, states: Sequence[int]) -> Callable[[Position, Position], int]:
        """Counts the `positions` strictly between two, without reading any row."""

        def surplus(at: Position) -> int:
            versions, is_original = self._rows[at], at == int(at)
            shown = ((found[1] is not None) if (found := _as_of(versions, state)) else is_original for state in states)
            return any(shown) - is_original

        totals = [0, *accumulate(map(surplus, self._changed))]

        def count(above: Position, below: Position) -> int:
            changed = totals[bisect_left(self._changed, below)] - totals[bisect_right(self._changed, above)]
            return max(ceil(below) - int(above // 1) - 1, 0) + changed

        return count

    def pressures(self, positions: Sequence[Position], state: int) -> list[Pressure]:
        """At sorted positions. Where the state has no row, it is the pressure in the gap."""
        rows = self.record.rows
        steps = [[0] * (len(positions) + 1) for _ in range(3)]
        for bank, start, end, change in self._spans[: self._span_counts[state]]:
            first = bisect_left(positions, start) if start == end else bisect_right(positions, start)
            steps[bank][first] += change
            steps[bank][bisect_right(positions, end)] -= change
        base = (
            rows[int(at)].at if at == int(at) else rows[ceil(at)].above if ceil(at) < len(rows) else (0, 0, 0)
            for at in positions
        )
        changes = zip(*map(accumulate, steps), strict=True)
        return [Pressure(s + ds, v + dv, a + da) for (s, v, a), (ds, dv, da) in zip(base, changes, strict=False)]

    def steady_change(self, above: Position, below: Position, before: int, after: int) -> list[int] | None:
        """By how much each bank changes between two states, if that is the same at every row between two positions."""
        changes = [0, 0, 0]
        uneven: dict[tuple[int, Position], int] = {}
        for bank, start, end, change in self._spans[self._span_counts[before] : self._span_counts[after]]:
            if start <= above < end:
                changes[bank] += change
            for edge, step in ((start, change), (end, -change)) if start != end else ((start, change),):
                if above < edge < below:
                    uneven[bank, edge] = uneven.get((bank, edge), 0) + step
        return None if any(uneven.values()) else changes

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
        if row := self.row(position, state):
            for slot, defined in row.defs:
                reg = row.regs[slot]
                lanes[reg] = lanes.get(reg, 0) | (defined & self.register(reg).lanes)
        return {reg: live for reg, live in lanes.items() if live}

    def instruction_pressures(self) -> list[Pressure]:
        """Before the stage, at each instruction but the debug ones. A bundle counts as one."""
        return [Pressure(*row.at) for row in self.record.rows if not row.is_label and not row.is_debug]

    def mir(self, state: int) -> str:
        versions = {position: _as_of(versions, state) for position, versions in self._rows.items()}
        changes = {
            position: version[1].text if version[1] else None for position, version in versions.items() if version
        }
        return print_function(self.record.layout[0], [row.text for row in self.record.rows], changes)
