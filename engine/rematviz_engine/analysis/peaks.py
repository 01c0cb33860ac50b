"""The peak pressure of each region, kept exact as live ranges change.

A change that spans a region shifts its peak. One that ends inside it touches one short run of rows
at each end.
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
    """Consecutive rows, as columns."""

    positions: list[Position]
    before: list[int]
    defined: list[int]

    def peak(self) -> int:
        peak: int = max(map(add, self.before, self.defined))
        return max(peak, *self.before)

    def peak_position(self) -> Position:
        pressures = _pressures(self.before, self.defined)
        return self.positions[_first_maximum(pressures)]

    def part(self, rows: slice) -> "_Run":
        return _Run(self.positions[rows], self.before[rows], self.defined[rows])

    def insert(self, position: Position) -> None:
        at = bisect_left(self.positions, position)
        if self.positions[at] != position:
            self.positions.insert(at, position)
            self.before.insert(at, self.before[at])
            self.defined.insert(at, 0)

    def add(self, span: Span) -> None:
        start, end, dwords = span
        first = bisect_right(self.positions, start)
        if start == end:
            self.defined[first - 1] += dwords
        else:
            _raise(self.before, first, bisect_right(self.positions, end), dwords)


def _pressures(before: list[int], defined: list[int]) -> list[int]:
    """At each row, the larger of the counts going in and coming out."""
    return [live + added if added > 0 else live for live, added in zip(before, defined, strict=True)]


def _raise(values: list[int], first: int, stop: int, amount: int) -> None:
    if first < stop:
        values[first:stop] = map(add, values[first:stop], repeat(amount))


def _first_maximum(values: list[int]) -> int:
    return values.index(max(values))


class _Interior:
    """The rows of one region, and a last entry for its bottom."""

    def __init__(self, region: Region, before: list[int], defined: list[int]) -> None:
        self.runs = []
        for start in range(region.above + 1, region.below + 1, _RUN_LENGTH):
            stop = min(start + _RUN_LENGTH, region.below + 1)
            positions: list[Position] = list(range(start, stop))
            self.runs.append(_Run(positions, before[start:stop], defined[start:stop]))
        self.runs[-1].defined[-1] = 0  # What the boundary defines is outside the region.
        # For each run: what was added to all of its rows at once, its last position, and its peak.
        self.shifts = [0] * len(self.runs)
        self.lasts = [run.positions[-1] for run in self.runs]
        self.peaks = [run.peak() for run in self.runs]

    def insert(self, position: Position) -> None:
        place = bisect_left(self.lasts, position)
        self.runs[place].insert(position)
        if len(self.runs[place].positions) > 2 * _RUN_LENGTH:
            self._split(place)

    def _split(self, place: int) -> None:
        upper = self.runs[place].part(slice(_RUN_LENGTH))
        lower = self.runs[place].part(slice(_RUN_LENGTH, None))
        shift = self.shifts[place]
        self.runs[place : place + 1] = [upper, lower]
        self.peaks[place : place + 1] = [upper.peak() + shift, lower.peak() + shift]
        self.shifts.insert(place, shift)
        self.lasts.insert(place, upper.positions[-1])

    def add(self, span: Span) -> None:
        start, end, dwords = span
        first = bisect_left(self.lasts, start)
        last = min(bisect_left(self.lasts, end), len(self.runs) - 1)
        _raise(self.shifts, first + 1, last, dwords)
        _raise(self.peaks, first + 1, last, dwords)
        for place in {first, last}:
            run = self.runs[place]
            run.add(span)
            self.peaks[place] = run.peak() + self.shifts[place]


class Peaks:
    """For one counter. Only `of_region` follows edits; the lists by row stay as parsed."""

    def __init__(self, regions: Regions, before: list[int], defined: list[int]) -> None:
        self.before = before  # what is live before each row
        self.defined = defined  # what the row adds to that, or releases
        self.at = _pressures(before, defined)
        self.of_region = [max(self.at[region.above + 1 : region.below]) for region in regions]
        self._regions = regions
        self._interiors: dict[int, _Interior] = {}  # of the regions that an edit has touched

    def _interior(self, region: Region) -> _Interior:
        if region.place not in self._interiors:
            self._interiors[region.place] = _Interior(region, self.before, self.defined)
        return self._interiors[region.place]

    def insert(self, position: Position) -> None:
        """Make room for a new instruction. Call this before the spans that go with it."""
        if region := self._regions.holding(position):
            self._interior(region).insert(position)

    def add(self, span: Span) -> None:
        start, end, dwords = span
        regions = self._regions
        first = bisect_left(regions.aboves, start)
        stop = bisect_right(regions.belows, end)
        _raise(self.of_region, first, stop, dwords)
        for region in {regions.holding(start), regions.holding(end)}:
            if region:
                interior = self._interior(region)
                old = max(interior.peaks)
                interior.add(span)
                self.of_region[region.place] += max(interior.peaks) - old

    def peak_position(self, region: Region) -> Position:
        """The first instruction at the region's peak."""
        if interior := self._interiors.get(region.place):
            return interior.runs[_first_maximum(interior.peaks)].peak_position()
        first = region.above + 1
        return first + _first_maximum(self.at[first : region.below])

    def copy(self) -> "Peaks":
        """Nothing may have been added to this one that was not taken back."""
        peaks = copy(self)
        peaks.of_region = self.of_region.copy()
        peaks._interiors = {}
        return peaks
