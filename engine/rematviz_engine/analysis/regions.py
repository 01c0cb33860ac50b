"""Scheduling regions: the runs of instructions between a block's boundaries."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from math import ceil

from rematviz_engine.analysis.live_range import LiveRange
from rematviz_engine.analysis.region_set import NO_REGIONS, RegionSet, region_range, set_bits
from rematviz_engine.mir.machine_function import Function, Position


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
            first, above, has_code = len(self), block.start, False
            for position in range(block.start + 1, block.end + 1):
                if position == block.end or rows[position].shape.is_boundary:
                    if has_code:
                        self.append(Region(len(self), place, above, position))
                    above, has_code = position, False
                elif not has_code:
                    has_code = not rows[position].shape.is_debug
            for index, region in enumerate(reversed(self[first:]), first):
                region.index = index
        self.by_index = sorted(self, key=lambda region: region.index)
        self.aboves = [region.above for region in self]
        self.belows = [region.below for region in self]
        self._of_rows: list[Region | None] = [None] * (len(rows) + 1)
        for region in self:
            self._of_rows[region.above + 1 : region.below + 1] = [region] * (region.below - region.above)

    def closed_by_or_holding(self, position: Position) -> Region | None:
        return self._of_rows[ceil(position)]

    def holding(self, position: Position) -> Region | None:
        region = self._of_rows[ceil(position)]
        return region if region and position < region.below else None

    def live_in(self, live: LiveRange) -> RegionSet:
        regions = NO_REGIONS
        for start, end, _ in live:
            regions |= region_range(bisect_left(self.aboves, start), bisect_left(self.aboves, end))
        return regions

    def live_out(self, live: LiveRange) -> RegionSet:
        regions = NO_REGIONS
        for start, end, _ in live:
            regions |= region_range(bisect_right(self.belows, start), bisect_right(self.belows, end))
        return regions

    def members(self, regions: RegionSet) -> list[Region]:
        return [self[place] for place in set_bits(regions)]
