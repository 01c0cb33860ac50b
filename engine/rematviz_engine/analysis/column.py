"""A number for each region, where a change to a long run of regions costs little more than one to a short run."""

from collections.abc import Iterator, Sequence
from itertools import chain, repeat
from operator import add

_CHUNK = 64


class Column:
    """A value is its entry in its chunk plus that chunk's shift. Copies share their chunks, so none is ever edited."""

    __slots__ = ("_chunks", "_maxima", "_shifts")

    def __init__(self, values: Sequence[int] = ()) -> None:
        self._chunks = [list(values[start : start + _CHUNK]) for start in range(0, len(values), _CHUNK)]
        self._shifts = [0] * len(self._chunks)
        self._maxima = list(map(max, self._chunks))  # before the shift

    def __getitem__(self, place: int) -> int:
        number = place // _CHUNK
        return self._chunks[number][place % _CHUNK] + self._shifts[number]

    def __iter__(self) -> Iterator[int]:
        shifted = (map(add, chunk, repeat(shift)) for chunk, shift in zip(self._chunks, self._shifts, strict=True))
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
        self._shifts[top + 1 : bottom] = [shift + amount for shift in self._shifts[top + 1 : bottom]]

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
            places.append(self._first_highest_within(top + 1 + maxima.index(max(maxima)), first, stop))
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
