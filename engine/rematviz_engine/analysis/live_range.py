"""A live range, and what it adds to pressure.

A segment `(start, end, lanes)` says that `lanes` are live from just after `start` up to and including the reads of
`end`. A block's label stands for its top, and the next label for its bottom. Segments are sorted and disjoint.
"""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from math import inf

from rematviz_engine.mir.machine_function import Position
from rematviz_engine.target.lanes import count_dwords

Segment = tuple[Position, Position, int]
LiveRange = Sequence[Segment]
Span = tuple[Position, Position, int]  # registers counted on (start, end], or at one def where start == end


def lanes_before(live: LiveRange, position: Position) -> int:
    at = bisect_left(live, (position,))
    return live[at - 1][2] if at and position <= live[at - 1][1] else 0


def lanes_after(live: LiveRange, position: Position) -> int:
    at = bisect_left(live, (position, inf))
    return live[at - 1][2] if at and position < live[at - 1][1] else 0


def lanes_between(live: LiveRange, above: Position, below: Position) -> int:
    """Those that are live anywhere between two positions."""
    lanes = 0
    for _, end, some in live[max(bisect_left(live, (above,)) - 1, 0) : bisect_left(live, (below,))]:
        lanes |= some if end > above else 0
    return lanes


def merge_lanes(segments: list[Segment]) -> list[Segment]:
    """Combine segments, of which no two overlap in both position and lanes, into one live range."""
    toggles: dict[Position, int] = {}
    for start, end, lanes in segments:
        toggles[start] = toggles.get(start, 0) ^ lanes
        toggles[end] = toggles.get(end, 0) ^ lanes
    merged: list[Segment] = []
    live, since = 0, 0.0
    for position, toggled in sorted(toggles.items()):
        if toggled:
            if live:
                merged.append((since, position, live))
            live, since = live ^ toggled, position
    return merged


def pressure_spans(live: LiveRange, defs: Iterable[tuple[Position, int]]) -> list[Span]:
    """At an instruction a register counts its lanes live before it, and those that it defines, dead or not."""
    spans = [(start, end, count_dwords(lanes)) for start, end, lanes in live]
    for position, lanes in defs:
        before = lanes_before(live, position)
        if added := count_dwords(before | lanes) - count_dwords(before):
            spans.append((position, position, added))
    return spans
