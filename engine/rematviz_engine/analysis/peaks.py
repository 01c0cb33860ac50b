"""The peak pressure of each region, kept exact as live ranges change.

A change shifts the peak of each region that it enters from above. Where it starts or ends inside a
region it alters one row, and only the short run around that row is counted again.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from itertools import accumulate, chain, repeat
from operator import add, sub

from msgspec import Struct

from rematviz_engine.analysis.live_range import Span
from rematviz_engine.analysis.regions import Region, Regions
from rematviz_engine.mir.machine_function import Position

# A number for each region, where a change to a long run of regions costs little more than one to a
# short run.

_CHUNK = 64


class Column:
    """A value is its entry in its chunk plus that chunk's shift. Copies share their chunks, so none is ever edited."""

    __slots__ = ("_chunks", "_maxima", "_shifts")

    def __init__(self, values: Sequence[int] = ()) -> None:
        self._chunks = [
            list(values[start : start + _CHUNK]) for start in range(0, len(values), _CHUNK)
        ]
        self._shifts = [0] * len(self._chunks)
        self._maxima = list(map(max, self._chunks))  # before the shift

    def __getitem__(self, place: int) -> int:
        number = place // _CHUNK
        return self._chunks[number][place % _CHUNK] + self._shifts[number]

    def __iter__(self) -> Iterator[int]:
        shifted = (
            map(add, chunk, repeat(shift))
            for chunk, shift in zip(self._chunks, self._shifts, strict=True)
        )
        return chain.from_iterable(shifted)

    def copy(self) -> "Column":
        column = Column.__new__(Column)
        column._chunks = self._chunks.copy()
        column._shifts = self._shifts.copy()
        column._maxima = self._maxima.copy()
        return column

    def add(self, first: int, stop: int, amount: int) -> None:
        """To the places from `first` up to, but not including, `stop`."""
        if first >= stop:
            return
        top = first // _CHUNK
        bottom = (stop - 1) // _CHUNK
        if top == bottom:
            self._add_within(top, slice(first % _CHUNK, stop - top * _CHUNK), amount)
            return
        self._add_within(top, slice(first % _CHUNK, None), amount)
        self._add_within(bottom, slice(stop - bottom * _CHUNK), amount)
        self._shifts[top + 1 : bottom] = [
            shift + amount for shift in self._shifts[top + 1 : bottom]
        ]

    def _add_within(self, number: int, part: slice, amount: int) -> None:
        chunk = self._chunks[number] = self._chunks[number].copy()
        chunk[part] = [value + amount for value in chunk[part]]
        self._maxima[number] = max(chunk)

    def highest(self) -> int:
        """0 if there are no values."""
        highest: int = max(map(add, self._maxima, self._shifts), default=0)
        return highest

    def first_highest(self, first: int, stop: int) -> int:
        """Its place, in a run that is not empty."""
        top = first // _CHUNK
        bottom = (stop - 1) // _CHUNK
        places = [self._first_highest_within(top, first, stop)]
        if maxima := list(map(add, self._maxima[top + 1 : bottom], self._shifts[top + 1 : bottom])):
            places.append(
                self._first_highest_within(top + 1 + maxima.index(max(maxima)), first, stop)
            )
        if bottom != top:
            places.append(self._first_highest_within(bottom, first, stop))
        return max(places, key=self.__getitem__)

    def _first_highest_within(self, number: int, first: int, stop: int) -> int:
        start = number * _CHUNK
        skipped = max(first - start, 0)
        values = self._chunks[number][skipped : stop - start]
        return start + skipped + values.index(max(values))

    def places_reaching(self, first: int, stop: int, least: int) -> list[int]:
        """Those in a run whose value is `least` or more."""
        return [
            place
            for number in range(first // _CHUNK, (stop - 1) // _CHUNK + 1)
            if self._maxima[number] >= (unshifted := least - self._shifts[number])
            for place, value in enumerate(self._chunks[number], number * _CHUNK)
            if value >= unshifted and first <= place < stop
        ]


_RUN_LENGTH = 48


class _Run(Struct):
    """Consecutive rows, as columns. Its pressures count from what is live before its first row."""

    positions: list[Position]
    rises: list[int]  # from what is live before a row to what is live before the next
    defined: list[int]

    def pressures(self) -> list[int]:
        return _pressures(accumulate(self.rises, initial=0), self.defined)

    def part(self, rows: slice) -> "_Run":
        return _Run(self.positions[rows], self.rises[rows], self.defined[rows])

    def insert(self, position: Position) -> None:
        at = bisect_left(self.positions, position)
        if self.positions[at] != position:
            self.positions.insert(at, position)
            self.rises.insert(at, 0)
            self.defined.insert(at, 0)


def _pressures(before: Iterable[int], defined: list[int]) -> list[int]:
    """At each row, the larger of the counts going in and coming out."""
    return [
        live + added if added > 0 else live for live, added in zip(before, defined, strict=False)
    ]


def _first_maximum(values: list[int]) -> int:
    return values.index(max(values))


class _Interior:
    """The rows of one region, and a last entry for its bottom. Its pressures count from what is live into it."""

    def __init__(self, region: Region, before: list[int], defined: list[int]) -> None:
        self._runs = []
        for start in range(region.above + 1, region.below + 1, _RUN_LENGTH):
            stop = min(start + _RUN_LENGTH, region.below + 1)
            rises = list(map(sub, before[start + 1 : stop + 1], before[start:stop]))
            self._runs.append(_Run(list(range(start, stop)), rises, defined[start:stop]))
        self._runs[-1].defined[-1] = 0  # What the boundary defines is outside the region.
        # For each run: its last position, the sum of its rises, and its peak.
        self._lasts = [run.positions[-1] for run in self._runs]
        self._rises = [sum(run.rises) for run in self._runs]
        self._peaks = [max(run.pressures()) for run in self._runs]
        self._changed: set[int] = set()  # the runs whose peak is out of date
        self._peak = max(self._run_peaks())

    def _run_peaks(self) -> Iterable[int]:
        return map(add, accumulate(self._rises, initial=0), self._peaks)

    def insert(self, position: Position) -> None:
        """Not between a change and its `recount`."""
        place = bisect_left(self._lasts, position)
        self._runs[place].insert(position)
        if len(self._runs[place].positions) > 2 * _RUN_LENGTH:
            self._split(place)

    def _split(self, place: int) -> None:
        halves = [
            self._runs[place].part(rows) for rows in (slice(_RUN_LENGTH), slice(_RUN_LENGTH, None))
        ]
        whole = slice(place, place + 1)
        self._runs[whole] = halves
        self._lasts[whole] = [run.positions[-1] for run in halves]
        self._rises[whole] = [sum(run.rises) for run in halves]
        self._peaks[whole] = [max(run.pressures()) for run in halves]

    def change(self, position: Position, rise: int, defined: int) -> None:
        place = bisect_left(self._lasts, position)
        run = self._runs[place]
        at = bisect_left(run.positions, position)
        run.rises[at] += rise
        run.defined[at] += defined
        self._rises[place] += rise
        self._changed.add(place)

    def recount(self) -> int:
        """Returns how much the changes have raised the peak."""
        for place in self._changed:
            self._peaks[place] = max(self._runs[place].pressures())
        self._changed.clear()
        old = self._peak
        self._peak = max(self._run_peaks())
        return self._peak - old

    def peak_position(self) -> Position:
        run = self._runs[_first_maximum(list(self._run_peaks()))]
        return run.positions[_first_maximum(run.pressures())]


class Peaks:
    """For one counter. Only `of_region` follows edits; the lists by row stay as parsed."""

    def __init__(self, regions: Regions, before: list[int], defined: list[int]) -> None:
        self.before = before  # what is live before each row
        self.defined = defined  # what the row adds to that, or releases
        self.at = _pressures(before, defined)
        self.of_region = Column(
            [max(self.at[region.above + 1 : region.below]) for region in regions]
        )
        self._regions = regions
        self._interiors: dict[Region, _Interior] = {}  # of the regions that an edit has touched
        self._waiting: defaultdict[Region, list[Position]] = defaultdict(
            list
        )  # to be put into its interior

    def _interior(self, region: Region) -> _Interior:
        interior = self._interiors.get(region)
        if interior is None:
            interior = self._interiors[region] = _Interior(region, self.before, self.defined)
        for position in self._waiting.pop(region, ()):
            interior.insert(position)
        return interior

    def insert(self, region: Region, position: Position) -> None:
        """Make room for a new instruction, before the spans that go with it. Most counters never look at it."""
        self._waiting[region].append(position)

    def add(self, spans: Iterable[Span]) -> None:
        regions = self._regions
        changed: dict[Region, _Interior] = {}

        def change(position: Position, rise: int, defined: int) -> None:
            if region := regions.holding(position):
                if region not in changed:
                    changed[region] = self._interior(region)
                changed[region].change(position, rise, defined)

        for start, end, dwords in spans:
            if start == end:
                change(start, 0, dwords)
            else:
                change(start, dwords, 0)
                change(end, -dwords, 0)
                self.of_region.add(
                    bisect_left(regions.aboves, start), bisect_left(regions.aboves, end), dwords
                )
        for region, interior in changed.items():
            if growth := interior.recount():
                self.of_region.add(region.place, region.place + 1, growth)

    def peak_position(self, region: Region) -> Position:
        """The first instruction at the region's peak."""
        if region in self._interiors or region in self._waiting:
            return self._interior(region).peak_position()
        first = region.above + 1
        return first + _first_maximum(self.at[first : region.below])

    def copy(self) -> "Peaks":
        """Nothing may have been added to this one that was not taken back."""
        peaks = copy(self)
        peaks.of_region = self.of_region.copy()
        peaks._interiors = {}
        peaks._waiting = defaultdict(list)
        return peaks
