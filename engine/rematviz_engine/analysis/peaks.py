"""The peak pressure of each region, kept exact as live ranges change.

A change that spans a region shifts its peak. One that ends inside it touches one short run of rows at each end.
"""

from bisect import bisect_left, bisect_right
from copy import copy
from dataclasses import dataclass
from itertools import repeat
from operator import add

from rematviz_engine.analysis.live_range import Span
from rematviz_engine.analysis.regions import Region, Regions
from rematviz_engine.mir.machine_function import Position

_RUN_LENGTH = 96


@dataclass(slots=True)
class _Run:
    positions: list[Position]
    before: list[int]
    defined: list[int]


class _Interior:
    """The rows of one region, and a last entry for its bottom."""

    def __init__(self, region: Region, before: list[int], defined: list[int]) -> None:
        self.runs = []
        for start in range(region.above + 1, region.below + 1, _RUN_LENGTH):
            stop = min(start + _RUN_LENGTH, region.below + 1)
            self.runs.append(_Run(list(range(start, stop)), before[start:stop], defined[start:stop]))
        self.runs[-1].defined[-1] = 0
        self.shifts = [0] * len(self.runs)
        self.lasts: list[Position] = [run.positions[-1] for run in self.runs]
        self.peaks = [max(map(add, run.before, run.defined)) for run in self.runs]

    def insert(self, position: Position) -> None:
        run = self.runs[bisect_left(self.lasts, position)]
        at = bisect_left(run.positions, position)
        if run.positions[at] != position:
            run.positions.insert(at, position)
            run.before.insert(at, run.before[at])
            run.defined.insert(at, 0)
        if len(run.positions) > 2 * _RUN_LENGTH:
            self._split(bisect_left(self.lasts, position))

    def _split(self, place: int) -> None:
        whole, shift = self.runs[place], self.shifts[place]
        halves = [
            _Run(whole.positions[half], whole.before[half], whole.defined[half])
            for half in (slice(_RUN_LENGTH), slice(_RUN_LENGTH, None))
        ]
        self.runs[place : place + 1] = halves
        self.shifts.insert(place, shift)
        self.lasts.insert(place, halves[0].positions[-1])
        self.peaks[place : place + 1] = [max(map(add, run.before, run.defined)) + shift for run in halves]

    def add(self, start: Position, end: Position, count: int) -> None:
        first, last = bisect_left(self.lasts, start), min(bisect_left(self.lasts, end), len(self.runs) - 1)
        for values in (self.shifts, self.peaks):
            values[first + 1 : last] = map(add, values[first + 1 : last], repeat(count))
        for place in {first, last}:
            run = self.runs[place]
            low, high = bisect_right(run.positions, start), bisect_right(run.positions, end)
            if start == end:
                run.defined[low - 1] += count
            else:
                run.before[low:high] = map(add, run.before[low:high], repeat(count))
            self.peaks[place] = max(map(add, run.before, run.defined)) + self.shifts[place]


class Peaks:
    """For one counter. `before` is what is live before each row, `defined` what the row's defs add to that."""

    def __init__(self, regions: Regions, before: list[int], defined: list[int]) -> None:
        self._regions = regions
        self.before = before
        self.defined = defined
        self.at = list(map(add, before, defined))
        self.of_region = [max(self.at[region.above + 1 : region.below]) for region in regions]
        self._interiors: dict[int, _Interior] = {}

    def _interior(self, region: Region) -> _Interior:
        if region.place not in self._interiors:
            self._interiors[region.place] = _Interior(region, self.before, self.defined)
        return self._interiors[region.place]

    def insert(self, position: Position) -> None:
        """Make room for a new instruction. Call this before the spans that go with it."""
        if region := self._regions.holding(position):
            self._interior(region).insert(position)

    def add(self, span: Span) -> None:
        start, end, count = span
        regions = self._regions
        first, stop = bisect_left(regions.aboves, start), bisect_right(regions.belows, end)
        if first < stop:
            self.of_region[first:stop] = map(add, self.of_region[first:stop], repeat(count))
        for region in {regions.holding(start), regions.holding(end)}:
            if region:
                interior = self._interior(region)
                old = max(interior.peaks)
                interior.add(start, end, count)
                self.of_region[region.place] += max(interior.peaks) - old

    def peak_position(self, region: Region) -> Position:
        """The first instruction at the region's peak."""
        if region.place not in self._interiors:
            rows = self.at[region.above + 1 : region.below]
            return region.above + 1 + rows.index(max(rows))
        interior = self._interiors[region.place]
        run = interior.runs[interior.peaks.index(max(interior.peaks))]
        rows = list(map(add, run.before, run.defined))
        return run.positions[rows.index(max(rows))]

    def copy(self) -> "Peaks":
        """Nothing may have been added to this one that was not taken back."""
        peaks = copy(self)
        peaks.of_region, peaks._interiors = self.of_region.copy(), {}
        return peaks
