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


def region_range(first: int, stop: int) -> RegionSet:
    """The regions with places from `first` up to, but not including, `stop`."""
    return RegionSet((1 << stop) - (1 << first))


def runs_of(bits: int) -> list[tuple[int, int]]:
    """The set bits, as ranges."""
    lowest_first = bin(bits)[:1:-1]
    return [run.span() for run in _ONES.finditer(lowest_first)]


def set_bits(bits: int) -> Iterator[int]:
    return chain.from_iterable(starmap(range, runs_of(bits)))
