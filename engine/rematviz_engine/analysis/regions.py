"""Scheduling regions: the runs of instructions between boundaries (`getSchedRegions`)."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil

from rematviz_engine.analysis.live_range import LiveRange
from rematviz_engine.analysis.region_set import NO_REGIONS, RegionSet, region_range, set_bits
from rematviz_engine.mir.machine_function import Block, Function, Instruction, Position


@dataclass(slots=True, eq=False)
class Region:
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
        return region_range(bisect_left(self.aboves, block.start), bisect_left(self.aboves, block.end))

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
