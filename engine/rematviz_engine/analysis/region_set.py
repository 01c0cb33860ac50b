"""A set of regions, as an integer with one bit for each region's place in text order."""

import re
from collections.abc import Iterator
from itertools import chain, starmap
from typing import TYPE_CHECKING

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
