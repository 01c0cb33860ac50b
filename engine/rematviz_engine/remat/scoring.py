"""How LLVM 24 rates a candidate against the regions that are over their target."""

from dataclasses import dataclass

from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.target.pressure import Budget, Pressure

_BANK_SIZE_IN_UNIFIED_FILE = 256
_SCALE_THRESHOLD = 2**20
_SCALE = 1024


@dataclass(slots=True)
class Candidate:
    reg: Reg
    rank: int  # in the model; the lower wins a tie
    bank: int
    saved: int
    live: int  # regions where it is live-in or live-out
    sure: int  # regions that it lives through, unused
    frequency_difference: int
    max_frequency: int = 0
    impact: int = 0

    @property
    def sort_key(self) -> tuple[int, int, int, int]:
        return -self.max_frequency, -self.frequency_difference, -self.impact, self.rank


def excesses(pressure: Pressure, budget: Budget, wave_size: int) -> tuple[int, int, int, int]:
    """SGPRs, ArchVGPRs, AGPRs and the whole vector file. Spilled SGPRs go to lanes of VGPRs, which count too."""
    sgprs = budget.sgpr_excess(pressure)
    holders = -(-sgprs // wave_size)
    unified = budget.unified is not None
    per_bank = _BANK_SIZE_IN_UNIFIED_FILE if unified else budget.vgpr
    return (
        sgprs,
        max(pressure.arch_vgpr + holders - per_bank, 0),
        max(pressure.agpr - per_bank, 0),
        max(pressure.vector_count(unified) + holders - (budget.unified or budget.vgpr), 0),
    )


def useful_saving(pressure: Pressure, budget: Budget, wave_size: int) -> tuple[int, int, int]:
    """For each bank, the most that freeing its registers is worth in a region."""
    sgprs, arch_vgprs, agprs, whole_file = excesses(pressure, budget, wave_size)
    shared = 0 if budget.unified is None else whole_file
    return sgprs, arch_vgprs + shared, agprs + shared


def scale_frequencies(of_regions: list[int], entry: int) -> list[int]:
    scaled = min([entry, *filter(None, of_regions)]) >= _SCALE_THRESHOLD
    return [frequency // _SCALE for frequency in of_regions] if scaled else of_regions


class Scorer:
    """Scores against one state of the estimates."""

    def __init__(self, useful: dict[int, tuple[int, int, int]], by_frequency: list[tuple[int, int]]) -> None:
        self._useful = useful  # by the place of each target region
        self._by_frequency = by_frequency  # (frequency, regions), hottest first; empty when it plays no part
        self._benefits: dict[tuple[int, int], dict[int, int]] = {}
        self._hottest: dict[int, int] = {0: 0}

    def score(self, candidate: Candidate) -> None:
        candidate.impact = helped = 0
        for benefit, regions in self._regions_by_benefit(candidate.bank, candidate.saved).items():
            live = regions & candidate.live
            helped |= live
            candidate.impact += benefit * (live.bit_count() + (regions & candidate.sure).bit_count())
        sure, unsure = helped & candidate.sure, helped & ~candidate.sure
        candidate.max_frequency = max(self._max_frequency(sure), self._max_frequency(unsure) // 2)

    def _regions_by_benefit(self, bank: int, saved: int) -> dict[int, int]:
        if (bank, saved) not in self._benefits:
            regions = self._benefits[bank, saved] = {}
            for place, useful in self._useful.items():
                if benefit := min(useful[bank], saved):
                    regions[benefit] = regions.get(benefit, 0) | 1 << place
        return self._benefits[bank, saved]

    def _max_frequency(self, regions: int) -> int:
        if regions not in self._hottest:
            self._hottest[regions] = next((frequency for frequency, each in self._by_frequency if each & regions), 0)
        return self._hottest[regions]


def group_by_frequency(frequencies: list[int]) -> list[tuple[int, int]]:
    groups: dict[int, int] = {}
    for place, frequency in enumerate(frequencies):
        groups[frequency] = groups.get(frequency, 0) | 1 << place
    return sorted(groups.items(), reverse=True)
