"""Each region's estimated pressure against the budget (LLVM's `GCNRPTarget`)."""

from collections.abc import Sequence
from typing import NamedTuple

from rematviz_engine.analysis.region_set import RegionSet, region_range
from rematviz_engine.analysis.regions import Region
from rematviz_engine.remat.objective import Objective
from rematviz_engine.remat.pressure_table import PressureTable
from rematviz_engine.target.banks import Bank
from rematviz_engine.target.pressure import Budget, Pressure, round_up

_BANK_SIZE_IN_UNIFIED_FILE = 256


class Excess(NamedTuple):
    sgpr: int
    arch_vgpr: int
    agpr: int
    vector_file: int

    @property
    def spills_to_memory(self) -> bool:
        """`GCNRPTarget::hasVectorRegisterExcess`. SGPRs alone spill into lanes of VGPRs."""
        return bool(self.arch_vgpr or self.agpr or self.vector_file)


def excess_over(budget: Budget, pressure: Pressure, wave_size: int) -> Excess:
    sgprs = budget.sgpr_excess(pressure)
    vgprs_for_sgprs = round_up(sgprs, wave_size) // wave_size
    is_unified = budget.unified is not None
    bank_size = _BANK_SIZE_IN_UNIFIED_FILE if is_unified else budget.vgpr
    file_size = budget.unified or budget.vgpr
    return Excess(
        sgpr=sgprs,
        arch_vgpr=max(pressure.arch_vgpr + vgprs_for_sgprs - bank_size, 0),
        agpr=max(pressure.agpr - bank_size, 0),
        vector_file=max(pressure.vector_count(is_unified) + vgprs_for_sgprs - file_size, 0),
    )


class Estimates:
    """Regions go by place."""

    def __init__(self, pressures: Sequence[Pressure], objective: Objective, wave_size: int) -> None:
        self.target_regions = objective.target_regions  # those that are still over the budget
        self._budget = objective.budget
        self._wave_size = wave_size
        self._pressures = PressureTable(pressures)

    def at(self, place: int) -> Pressure:
        return self._pressures[place]

    def to_go(self, region: Region) -> int:
        return self._budget.excess(self.at(region.place))

    def useful_saving(self, place: int) -> Pressure:
        """The most that freeing registers of each bank is worth (`GCNRPTarget::getNumRegsBenefit`)."""
        excess = excess_over(self._budget, self.at(place), self._wave_size)
        shared = 0 if self._budget.unified is None else excess.vector_file
        return Pressure(excess.sgpr, excess.arch_vgpr + shared, excess.agpr + shared)

    def credit(self, regions: RegionSet, bank: Bank, saved: int) -> None:
        """Take a move's saving for granted (`PreRARematStage::updateRPTargets`)."""
        self._pressures.lower(regions, bank, saved)
        allowed = self._budget.vgpr if bank.is_vector else self._budget.sgpr
        for place in self._pressures.places_within(regions & self.target_regions, bank, allowed):
            if self._budget.allows(self.at(place)):
                self.target_regions &= ~region_range(place, place + 1)

    def correct(self, region: Region, counted: Pressure) -> None:
        self._pressures[region.place] = counted
        if not self._budget.allows(counted):
            self.target_regions |= region.bit
