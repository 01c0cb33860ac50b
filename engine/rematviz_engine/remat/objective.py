"""What a run aims at (LLVM's `PreRARematStage::setObjective`)."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from rematviz_engine.analysis.region_set import NO_REGIONS, RegionSet
from rematviz_engine.remat.belief import Belief
from rematviz_engine.remat.stage_input import StageInput
from rematviz_engine.target.pressure import Budget, Pressure


class ObjectiveKind(StrEnum):
    RAISE_OCCUPANCY = "raise-occupancy"
    REDUCE_SPILLING = "reduce-spilling"
    NONE = "none"


@dataclass(frozen=True, slots=True)
class Objective:
    goal: int | None  # in waves; None against spilling
    budget: Budget
    target_regions: RegionSet

    @property
    def kind(self) -> ObjectiveKind:
        if not self.target_regions:
            return ObjectiveKind.NONE
        return ObjectiveKind.RAISE_OCCUPANCY if self.goal else ObjectiveKind.REDUCE_SPILLING


def no_objective(given: StageInput) -> Objective:
    return Objective(None, given.limits.spill_budget, NO_REGIONS)


def regions_over(budget: Budget, pressures: Sequence[Pressure]) -> RegionSet:
    over = (place for place, pressure in enumerate(pressures) if not budget.allows(pressure))
    return RegionSet(sum(1 << place for place in over))


def choose_objective(given: StageInput, belief: Belief, *, is_spilling: bool) -> Objective:
    """Spill less if the function spills or cannot have more waves. Otherwise gain exactly one."""
    if given.what_if.goal:
        goal = given.what_if.goal
    elif is_spilling or belief.occupancy >= given.limits.max_waves:
        goal = None
    else:
        goal = belief.occupancy + 1
    budget = given.subtarget.budget_for_waves(goal) if goal else given.limits.spill_budget
    return Objective(goal, budget, regions_over(budget, belief.pressures))
