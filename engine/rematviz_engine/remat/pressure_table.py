"""A pressure for each region, as a policy believes it. A move lowers a whole run of regions at once."""

from collections.abc import Sequence

from rematviz_engine.analysis.column import Column
from rematviz_engine.analysis.region_set import RegionSet, runs_of
from rematviz_engine.target.banks import Bank
from rematviz_engine.target.pressure import Pressure


class PressureTable:
    """Regions go by place."""

    def __init__(self, pressures: Sequence[Pressure]) -> None:
        # A column finds its highest values, and here the lowest are wanted.
        self._negated = [Column([-pressure[bank] for pressure in pressures]) for bank in Bank]

    def __getitem__(self, place: int) -> Pressure:
        sgprs, arch_vgprs, agprs = self._negated
        return Pressure(-sgprs[place], -arch_vgprs[place], -agprs[place])

    def __setitem__(self, place: int, pressure: Pressure) -> None:
        for column, count in zip(self._negated, pressure, strict=True):
            if saved := -column[place] - count:
                column.add(place, place + 1, saved)

    def lower(self, regions: RegionSet, bank: Bank, saved: int) -> None:
        for first, stop in runs_of(regions):
            self._negated[bank].add(first, stop, saved)

    def lowest(self, bank: Bank) -> int:
        return -self._negated[bank].highest()

    def places_within(self, regions: RegionSet, bank: Bank, limit: int) -> list[int]:
        """Those of the regions where one bank's pressure is at most `limit`."""
        column = self._negated[bank]
        return [place for first, stop in runs_of(regions) for place in column.places_reaching(first, stop, -limit)]
