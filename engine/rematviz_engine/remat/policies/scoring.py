"""How a candidate is rated against the target regions (LLVM's `PreRARematStage::ScoredRemat`)."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from rematviz_engine.analysis.program import Program
from rematviz_engine.analysis.regions import NO_REGIONS, Region, RegionSet, region_range, set_bits
from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.remat.policies.policy import PressureTable
from rematviz_engine.remat.stage_input import Objective
from rematviz_engine.target.pressure import Budget, Pressure, round_up
from rematviz_engine.target.registers import Bank

# Each region's estimated pressure against the budget (LLVM's `GCNRPTarget`).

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


_SCALE_THRESHOLD = 2**20
_SCALE = 1024


class Candidate(Struct, kw_only=True):
    reg: Reg
    rank: int  # in the model; the lower wins a tie
    bank: Bank
    saved: int  # 32-bit registers
    live: RegionSet  # where it is a live-in or a live-out
    live_through: RegionSet  # where it is both, and unused, so that the saving is certain
    frequency_difference: int  # of its def, less that of its copies
    # These two change with the estimates.
    max_frequency: int = 0  # of the hottest region that it helps
    impact: int = 0

    @property
    def sort_key(self) -> tuple[int, int, int, int]:
        """The best first."""
        return -self.max_frequency, -self.frequency_difference, -self.impact, self.rank


def frequency_scale(program: Program) -> int:
    """What `ScoredRemat::FreqInfo` divides by."""
    frequencies = (program.frequencies[region.block] for region in program.regions)
    coldest = min([program.frequencies[0], *filter(None, frequencies)])
    return 1 if coldest < _SCALE_THRESHOLD else _SCALE


def region_frequencies(program: Program) -> list[int]:
    """By place."""
    scale = frequency_scale(program)
    return [program.frequencies[region.block] // scale for region in program.regions]


def group_hottest_first(frequencies: list[int]) -> dict[int, RegionSet]:
    groups: dict[int, RegionSet] = {}
    for place, frequency in enumerate(frequencies):
        groups[frequency] = groups.get(frequency, NO_REGIONS) | region_range(place, place + 1)
    return dict(sorted(groups.items(), reverse=True))


class Scorer:
    """Scores against one state of the estimates. Regions that are alike are handled as one set."""

    def __init__(self, estimates: Estimates, by_frequency: dict[int, RegionSet]) -> None:
        """`by_frequency` is empty where the hottest region plays no part."""
        self._useful = {
            place: estimates.useful_saving(place) for place in set_bits(estimates.target_regions)
        }
        self._by_frequency = by_frequency
        self._benefits: dict[tuple[Bank, int], dict[int, RegionSet]] = {}
        self._hottest = {NO_REGIONS: 0}

    def score(self, candidate: Candidate) -> None:
        """`ScoredRemat::update`. A region where the saving is uncertain counts half."""
        helped = NO_REGIONS
        candidate.impact = 0
        for benefit, regions in self._regions_by_benefit(candidate.bank, candidate.saved).items():
            live = regions & candidate.live
            certain = regions & candidate.live_through
            candidate.impact += benefit * (live.bit_count() + certain.bit_count())
            helped |= live
        hottest_certain = self._max_frequency(helped & candidate.live_through)
        hottest_uncertain = self._max_frequency(helped & ~candidate.live_through)
        candidate.max_frequency = max(hottest_certain, hottest_uncertain // 2)

    def _regions_by_benefit(self, bank: Bank, saved: int) -> dict[int, RegionSet]:
        if (bank, saved) not in self._benefits:
            groups: dict[int, RegionSet] = {}
            for place, useful in self._useful.items():
                if benefit := min(useful[bank], saved):
                    groups[benefit] = groups.get(benefit, NO_REGIONS) | RegionSet(1 << place)
            self._benefits[bank, saved] = groups
        return self._benefits[bank, saved]

    def _max_frequency(self, regions: RegionSet) -> int:
        if regions not in self._hottest:
            met = (frequency for frequency, group in self._by_frequency.items() if group & regions)
            self._hottest[regions] = next(met, 0)
        return self._hottest[regions]
