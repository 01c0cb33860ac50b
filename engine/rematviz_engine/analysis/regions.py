"""Scheduling regions: the runs of instructions between boundaries (`getSchedRegions`)."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import chain, starmap
from math import ceil
from typing import TYPE_CHECKING

from msgspec import Struct

from rematviz_engine.analysis.live_range import LiveRange
from rematviz_engine.mir.machine_function import Block, Function, Instruction, Position

# A set of regions, as an integer with one bit for each region's place in text order.

if TYPE_CHECKING:

    class RegionSet(int):
        """At run time this is `int`, which costs nothing."""

        def __and__(self, other: "RegionSet") -> "RegionSet": ...  # type: ignore[override]
        def __or__(self, other: "RegionSet") -> "RegionSet": ...  # type: ignore[override]
        def __invert__(self) -> "RegionSet": ...

else:
    RegionSet = int

NO_REGIONS = RegionSet(0)

_ONES = re.compile("1+")
_FEW_EDGES = 64  # Taking these off one by one is quicker than spelling out every bit.


def region_range(first: int, stop: int) -> RegionSet:
    """The regions with places from `first` up to, but not including, `stop`."""
    return RegionSet((1 << stop) - (1 << first))


def runs_of(bits: int) -> list[tuple[int, int]]:
    """The set bits, as ranges."""
    edges = bits ^ (bits << 1)
    if edges.bit_count() > _FEW_EDGES:
        lowest_first = bin(bits)[:1:-1]
        return [run.span() for run in _ONES.finditer(lowest_first)]
    runs = []
    while edges:
        stop = edges.bit_length() - 1
        edges ^= 1 << stop
        first = edges.bit_length() - 1
        edges ^= 1 << first
        runs.append((first, stop))
    return runs[::-1]


def set_bits(bits: int) -> Iterator[int]:
    return chain.from_iterable(starmap(range, runs_of(bits)))


class Region(Struct, eq=False):
    place: int  # in text order
    block: int
    above: int  # the position of the label or boundary above it
    below: int  # and of the boundary or label below it
    index: int = 0  # LLVM's number: by block, but bottom-up within one

    @property
    def bit(self) -> RegionSet:
        return RegionSet(1 << self.place)


class Regions(list[Region]):
    """In text order."""

    def __init__(self, function: Function) -> None:
        rows = function.rows
        for place, block in enumerate(function.blocks):
            first = len(self)
            for above, below in _bounds(block, rows):
                self.append(Region(len(self), place, above, below))
            for index, region in enumerate(reversed(self[first:]), first):
                region.index = index
        self.by_index = sorted(self, key=lambda region: region.index)
        self.aboves = [region.above for region in self]
        self.belows = [region.below for region in self]
        self._of_rows: list[Region | None] = [None] * (len(rows) + 1)
        for region in self:
            size = region.below - region.above
            self._of_rows[region.above + 1 : region.below + 1] = [region] * size

    def closed_by_or_holding(self, position: Position) -> Region | None:
        """A boundary counts as part of the region above it."""
        return self._of_rows[ceil(position)]

    def holding(self, position: Position) -> Region | None:
        region = self._of_rows[ceil(position)]
        return region if region and position < region.below else None

    def live_in(self, live: LiveRange) -> RegionSet:
        regions = NO_REGIONS
        for start, end, _ in live:
            first = bisect_left(self.aboves, start)
            stop = bisect_left(self.aboves, end)
            regions |= region_range(first, stop)
        return regions

    def of_block(self, block: Block) -> RegionSet:
        return region_range(
            bisect_left(self.aboves, block.start), bisect_left(self.aboves, block.end)
        )

    def live_out(self, live: LiveRange) -> RegionSet:
        regions = NO_REGIONS
        for start, end, _ in live:
            first = bisect_right(self.belows, start)
            stop = bisect_right(self.belows, end)
            regions |= region_range(first, stop)
        return regions

    def members(self, regions: RegionSet) -> list[Region]:
        return [self[place] for place in set_bits(regions)]


def _bounds(block: Block, rows: list[Instruction]) -> Iterator[tuple[int, int]]:
    """The positions above and below each run that holds more than debug instructions."""
    above = block.start
    has_code = False
    for position in range(block.start + 1, block.end):
        shape = rows[position].shape
        if shape.is_boundary:
            if has_code:
                yield above, position
            above = position
            has_code = False
        elif not shape.is_debug:
            has_code = True
    if has_code:
        yield above, block.end
