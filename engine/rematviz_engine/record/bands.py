"""One bank's pressure as a stack of live ranges, in every state of a function.

A *slot* is a place in a region that holds an instruction in some state. All states share the slots,
so a picture's axis holds still, and an empty slot has the pressure of the gap. A slot has two
*points*: going into its instruction, and coming out. A *column* is a stretch of slots. It shows
its fullest point, so its bands add up to a pressure that the code has, and no spike is lost.
"""

from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, pairwise
from operator import add, itemgetter
from typing import NamedTuple

from rematviz_engine.analysis.live_range import lanes_after, lanes_before
from rematviz_engine.mir.machine_function import Position, Reg
from rematviz_engine.record.timeline import Timeline
from rematviz_engine.target.registers import NO_LANES, Bank, LaneMask, count_dwords

_Lanes = list[tuple[int, LaneMask]]  # those that count from each point on
Run = tuple[int, int, int]  # a first point or column, the one after the last, and a count


def find_slots(timeline: Timeline) -> list[Position]:
    record = timeline.record
    filled: set[Position] = {at for at, row in enumerate(record.rows) if not row.is_debug}
    filled.update(at for edit in record.edits for at, row in edit.added if not row.is_debug)
    ordered = sorted(filled)
    slots = []
    for above, below in sorted(region.rows for region in record.summary.regions):
        slots += ordered[bisect_right(ordered, above) : bisect_left(ordered, below)]
    return slots


class Band(NamedTuple):
    """A register's lanes that have one colour. Mostly those are all of them."""

    reg: Reg
    lanes: LaneMask
    group: int


class Ranges:
    """The lanes of each register of one bank that count at each point, in every state."""

    def __init__(self, timeline: Timeline, slots: list[Position], bank: Bank) -> None:
        self.slots = slots
        self.versions: dict[Reg, list[tuple[int, _Lanes]]] = {}  # each with its first state
        counter = _Counter(timeline, slots)
        for number, record in enumerate(counter.registers):
            if record and record.bank == bank:
                self.versions[Reg(number)] = [(0, counter.lanes(Reg(number), 0))]
        self.changed: list[list[Reg]] = []  # by each edit
        for state in range(1, timeline.final + 1):
            self.changed.append([])
            for reg in counter.touched(state) & self.versions.keys():
                lanes = counter.lanes(reg, state)
                if lanes != self.versions[reg][-1][1]:
                    self.versions[reg].append((state, lanes))
                    self.changed[-1].append(reg)

    def runs(self, band: Band, state: int) -> list[Run]:
        """Of points."""
        versions = self.versions[band.reg]
        _, edges = versions[bisect_right(versions, state, key=itemgetter(0)) - 1]
        return [
            (first, stop, count_dwords(lanes & band.lanes))
            for (first, lanes), (stop, _) in pairwise(edges)
            if lanes & band.lanes
        ]


class _Counter:
    """It holds the stored tables as lists, since it reads all of them."""

    def __init__(self, timeline: Timeline, slots: list[Position]) -> None:
        self._timeline = timeline
        self._slots = slots
        self._slot_at = {position: slot for slot, position in enumerate(slots)}
        self._added_defs = defaultdict[Reg, set[Position]](set)
        self._rows = list(timeline.record.rows)
        self.registers = list(timeline.record.registers)

    def touched(self, state: int) -> set[Reg]:
        """Those that the edit which leads to a state may change. Ask for each state in turn."""
        edit = self._timeline.record.edits[state - 1]
        touched = {reg for reg, _ in edit.ranges}
        for position in edit.removed:  # A dead def counts, and has no live range.
            if row := self._timeline.row(position, state - 1):
                touched.update(row.regs[slot] for slot, _ in row.defs)
        for position, row in edit.added:
            for slot, _ in row.defs:
                self._added_defs[row.regs[slot]].add(position)
                touched.add(row.regs[slot])
        return touched

    def lanes(self, reg: Reg, state: int) -> _Lanes:
        record = self.registers[reg]
        assert record
        live = self._timeline.live_range(reg, state) if state else record.segments
        marks = {*record.defs, *self._added_defs.get(reg, ())}
        edges: dict[int, LaneMask] = {}
        for start, end, lanes in live:
            edges[2 * bisect_right(self._slots, start)] = lanes
            edges[2 * bisect_right(self._slots, end)] = NO_LANES
            marks.add(end)
        for position in marks & self._slot_at.keys():
            row = self._timeline.row(position, state) if state else self._rows[int(position)]
            if row is None or reg not in row.regs:
                continue
            going_in = lanes_before(live, position)
            coming_out = lanes_after(live, position) if row.reuses_inputs else going_in
            for slot, defined in row.defs:
                if row.regs[slot] == reg:
                    coming_out |= defined & record.lanes
            point = 2 * self._slot_at[position] + 1
            edges.setdefault(point + 1, going_in)
            edges[point] = coming_out
        return sorted(edges.items())


class Frame(NamedTuple):
    """One state. Each sequence has an item for each column."""

    points: Sequence[int]
    groups: list[Sequence[int]]  # the count of each


class Film:
    """The frames of a window of slots. Each is made from the one before, by one edit."""

    def __init__(
        self,
        ranges: Ranges,
        bands_of: Callable[[Reg], Sequence[Band]],
        group_count: int,
        columns: Sequence[int],
        preferred: Position | None,
    ) -> None:
        """`columns` has the first slot of each, and the end of the last. `preferred` wins a tie."""
        self.ranges = ranges
        self.columns = columns
        self._first = 2 * columns[0]
        self._stop = 2 * columns[-1]
        self.bands = {reg: bands_of(reg) for reg in ranges.versions if self._is_in_window(reg)}
        slot = None if preferred is None else bisect_left(ranges.slots, preferred) - columns[0]
        edges = [2 * column - self._first for column in columns]
        canvas = _Canvas(edges, group_count, self._runs_at_entry(), slot)
        self.frames = [canvas.frame(self._first)]
        for state, regs in enumerate(ranges.changed, 1):
            for band in (band for reg in regs for band in self.bands.get(reg, ())):
                old, new = (set(self._clipped(band, each)) for each in (state - 1, state))
                for first, stop, count in old - new:
                    canvas.add(band.group, first, stop, -count)
                for first, stop, count in new - old:
                    canvas.add(band.group, first, stop, count)
            self.frames.append(canvas.frame(self._first))

    def _is_in_window(self, reg: Reg) -> bool:
        for _, edges in self.ranges.versions[reg]:
            if edges and edges[0][0] < self._stop and edges[-1][0] > self._first:
                return True
        return False

    def _clipped(self, band: Band, state: int) -> Iterator[Run]:
        """In points from the start of the window."""
        offset = self._first
        for first, stop, count in self.ranges.runs(band, state):
            if first < self._stop and stop > offset:
                yield max(first, offset) - offset, min(stop, self._stop) - offset, count

    def _runs_at_entry(self) -> Iterator[tuple[int, Run]]:
        for bands in self.bands.values():
            for band in bands:
                for run in self._clipped(band, 0):
                    yield band.group, run

    def extent(self, reg: Reg) -> int:
        """The most points that lie between its first and its last, in any state."""
        versions = self.ranges.versions[reg]
        return max(edges[-1][0] - edges[0][0] for _, edges in versions if edges)

    def segments(self, band: Band, state: int) -> list[Run]:
        """Of columns."""
        points = self.frames[state].points
        segments: list[Run] = []
        for first, stop, count in self.ranges.runs(band, state):
            start, end = bisect_left(points, first), bisect_left(points, stop)
            if start < end:
                if segments and segments[-1][1:] == (start, count):
                    start = segments.pop()[0]
                segments.append((start, end, count))
        return segments


class _Canvas:
    """Each group's count at each point. What a whole column gains is kept apart from its points,
    as it cannot change which of them is the fullest.
    """

    def __init__(
        self,
        edges: list[int],
        group_count: int,
        runs: Iterator[tuple[int, Run]],
        preferred_slot: int | None,
    ) -> None:
        steps = [[0] * (edges[-1] + 1) for _ in range(group_count)]
        for group, (first, stop, count) in runs:
            steps[group][first] += count
            steps[group][stop] -= count
        self._edges = edges
        self._preferred = -2 if preferred_slot is None else 2 * preferred_slot
        self._counts = [list(accumulate(each)) for each in steps]
        self._totals: list[int] = list(map(sum, zip(*self._counts, strict=True)))
        self._gains = [[0] * (len(edges) - 1) for _ in steps]
        self._fullest = edges[:-1]
        self._stale = set(range(len(edges) - 1))

    def add(self, group: int, first: int, stop: int, count: int) -> None:
        edges = self._edges
        whole = range(bisect_left(edges, first), bisect_right(edges, stop) - 1)
        raise_by(self._gains[group], whole.start, max(whole.start, whole.stop), count)
        ends = (
            [(first, edges[whole.start]), (edges[whole.stop], stop)] if whole else [(first, stop)]
        )
        for start, end in ends:
            if start < end:
                raise_by(self._counts[group], start, end, count)
                raise_by(self._totals, start, end, count)
                self._stale.update((bisect_right(edges, start) - 1, bisect_left(edges, end) - 1))

    def _fullest_point(self, column: int) -> int:
        """Of an instruction's two points, coming out wins a tie."""
        first, stop = self._edges[column : column + 2]
        totals = self._totals
        most = max(totals[first:stop])
        preferred = self._preferred
        if first <= preferred < stop and most in totals[preferred : preferred + 2]:
            first = preferred
        point = totals.index(most, first)
        return point | 1 if totals[point | 1] == most else point

    def frame(self, offset: int) -> Frame:
        while self._stale:
            column = self._stale.pop()
            self._fullest[column] = self._fullest_point(column)
        groups: list[Sequence[int]] = [
            array("i", map(add, gains, map(counts.__getitem__, self._fullest)))
            for gains, counts in zip(self._gains, self._counts, strict=True)
        ]
        return Frame(array("i", map(offset.__add__, self._fullest)), groups)


def raise_by(values: list[int], first: int, stop: int, count: int) -> None:
    values[first:stop] = map(count.__add__, values[first:stop])
