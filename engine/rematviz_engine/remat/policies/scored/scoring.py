"""How a candidate is rated against the target regions (LLVM's `PreRARematStage::ScoredRemat`)."""

from dataclasses import dataclass

from rematviz_engine.analysis.program import Program
from rematviz_engine.analysis.region_set import NO_REGIONS, RegionSet, region_range, set_bits
from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.remat.policies.scored.estimates import Estimates
from rematviz_engine.target.banks import Bank

_SCALE_THRESHOLD = 2**20
_SCALE = 1024


@dataclass(slots=True, kw_only=True)
class Candidate:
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
        self._useful = {place: estimates.useful_saving(place) for place in set_bits(estimates.target_regions)}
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
