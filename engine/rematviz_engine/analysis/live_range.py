"""A live range (LLVM's `LiveInterval` with its sub-ranges merged), and what it adds to pressure.

A segment `(start, end, lanes)` says that `lanes` are live from just after `start` up to and
including the reads of `end`. A block's label stands for its top, and the next label for its bottom.
Segments are sorted and disjoint.

A span `(start, end, dwords)` counts registers over the same stretch, or at one def where `start`
equals `end`. Both are plain tuples, since there are very many and they are stored.
"""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from math import inf

from rematviz_engine.mir.machine_function import Position, Reg
from rematviz_engine.target.registers import NO_LANES, LaneMask, count_dwords

Segment = tuple[Position, Position, LaneMask]
LiveRange = Sequence[Segment]
Span = tuple[Position, Position, int]


def lanes_before(live: LiveRange, position: Position) -> LaneMask:
    started = bisect_left(live, (position,))
    if not started:
        return NO_LANES
    _, end, lanes = live[started - 1]
    return lanes if position <= end else NO_LANES


def lanes_after(live: LiveRange, position: Position) -> LaneMask:
    started = bisect_left(live, (position, inf))
    if not started:
        return NO_LANES
    _, end, lanes = live[started - 1]
    return lanes if position < end else NO_LANES


def lanes_between(live: LiveRange, above: Position, below: Position) -> LaneMask:
    """Those that are live anywhere between two positions."""
    first = max(bisect_left(live, (above,)) - 1, 0)
    stop = bisect_left(live, (below,))
    found = NO_LANES
    for _, end, lanes in live[first:stop]:
        if end > above:
            found |= lanes
    return found


def merge_lanes(segments: list[Segment]) -> list[Segment]:
    """Combine segments, of which no two overlap in both position and lanes, into one live range."""
    toggles: dict[Position, LaneMask] = {}
    for start, end, lanes in segments:
        toggles[start] = toggles.get(start, NO_LANES) ^ lanes
        toggles[end] = toggles.get(end, NO_LANES) ^ lanes
    merged: list[Segment] = []
    live = NO_LANES
    since: Position = 0
    for position in sorted(toggles):
        if toggled := toggles[position]:
            if live:
                merged.append((since, position, live))
            live ^= toggled
            since = position
    return merged


def pressure_spans(live: LiveRange, defs: Iterable[tuple[Position, LaneMask]]) -> list[Span]:
    """At an instruction a register counts its lanes live before, and those defined, dead or not."""
    spans = [(start, end, count_dwords(lanes)) for start, end, lanes in live]
    for position, lanes in defs:
        before = lanes_before(live, position)
        if added := count_dwords(before | lanes) - count_dwords(before):
            spans.append((position, position, added))
    return spans


def released_at(live: LiveRange, position: Position, defined: LaneMask) -> int:
    """How many of a register's dwords an instruction reads for the last time, and does not define."""
    kept = lanes_after(live, position) | defined
    return count_dwords(lanes_before(live, position) | kept) - count_dwords(kept)


def negated(span: Span) -> Span:
    """The span that takes this one back."""
    start, end, dwords = span
    return start, end, -dwords


# Which registers count at an instruction.
#
# Until 1cc81891, LLVM counts all that is live before it together with all that it defines. Since
# then a result *reuses* the registers of the inputs that die there, unless it is `early-clobber`.
# The pressure is then the larger of two counts: going in, and coming out with the dead defs.

Counted = dict[Reg, LaneMask]


def fuller(going_in: Mapping[Reg, LaneMask], coming_out: Mapping[Reg, LaneMask]) -> Counted:
    """Of one bank's registers. A tie goes to the side that has the results."""
    chosen = max(coming_out, going_in, key=lambda side: sum(map(count_dwords, side.values())))
    return {reg: lanes for reg, lanes in chosen.items() if lanes}
