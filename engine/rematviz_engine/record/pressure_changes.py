"""By how much a run of edits changes the pressure at given positions."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate
from math import inf, nextafter
from operator import add
from typing import NamedTuple

from rematviz_engine.mir.machine_function import Position
from rematviz_engine.target.banks import Bank
from rematviz_engine.target.pressure import Pressure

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
