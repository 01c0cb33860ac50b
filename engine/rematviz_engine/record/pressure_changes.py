"""By how much a run of edits changes the pressure at given positions."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate
from math import inf, nextafter
from operator import add

from rematviz_engine.mir.machine_function import Position

BankSpan = tuple[int, Position, Position, int]  # bank, start, end, change
_Profile = list[tuple[list[Position], list[int]]]  # for each bank: sorted edges, and the change below each
_BATCH = 512


class PressureChanges:
    """Spans are summed a batch at a time, so that a window of rows is cheap after thousands of edits too."""

    def __init__(self, spans: Sequence[BankSpan]) -> None:
        self._spans = spans
        self._profiles: dict[int, _Profile] = {}

    def at(self, positions: Sequence[Position], span_count: int) -> list[list[int]]:
        """For each bank, the sum of the first `span_count` spans at each of the sorted positions."""
        batches = span_count // _BATCH if len(positions) < _BATCH else 0
        steps = [[0] * (len(positions) + 1) for _ in range(3)]
        for bank, start, end, change in self._spans[batches * _BATCH : span_count]:
            steps[bank][bisect_right(positions, _upper_edge(start, end))] += change
            steps[bank][bisect_right(positions, end)] -= change
        changes = [list(accumulate(bank[:-1])) for bank in steps]
        for batch in range(batches):
            for values, (edges, sums) in zip(changes, self._profile(batch), strict=True):
                if edges:
                    values[:] = map(add, values, (sums[bisect_left(edges, at)] for at in positions))
        return changes

    def _profile(self, batch: int) -> _Profile:
        if batch not in self._profiles:
            steps: list[list[tuple[Position, int]]] = [[], [], []]
            for bank, start, end, change in self._spans[batch * _BATCH : (batch + 1) * _BATCH]:
                steps[bank] += (_upper_edge(start, end), change), (end, -change)
            self._profiles[batch] = [
                ([edge for edge, _ in ordered], [0, *accumulate(change for _, change in ordered)])
                for ordered in map(sorted, steps)
            ]
        return self._profiles[batch]

    def if_even(self, above: Position, below: Position, first: int, stop: int) -> tuple[int, int, int] | None:
        """What some spans change each bank by, if that is the same at every row between two positions."""
        changes = [0, 0, 0]
        uneven: dict[tuple[int, Position], int] = {}
        for bank, start, end, change in self._spans[first:stop]:
            if start <= above < end:
                changes[bank] += change
            for edge, step in ((start, change), (end, -change)) if start != end else ((start, change),):
                if above < edge < below:
                    uneven[bank, edge] = uneven.get((bank, edge), 0) + step
        return None if any(uneven.values()) else (changes[0], changes[1], changes[2])


def _upper_edge(start: Position, end: Position) -> Position:
    """A span counts below this. One that starts where it ends counts at that position alone."""
    return nextafter(start, -inf) if start == end else start
