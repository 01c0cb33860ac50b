"""What the stage is handed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from msgspec import Struct

from rematviz_engine.analysis.program import Program
from rematviz_engine.analysis.regions import NO_REGIONS, RegionSet
from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.options.settings import Settings
from rematviz_engine.target.limits import Limits
from rematviz_engine.target.pressure import Budget, Pressure
from rematviz_engine.target.subtarget import Subtarget


@dataclass(frozen=True, slots=True)
class WhatIf:
    """What the user decided by hand."""

    goal: int | None = None
    force: tuple[Reg, ...] = ()
    forbid: frozenset[Reg] = frozenset()

    @property
    def is_asked(self) -> bool:
        return bool(self.goal or self.force or self.forbid)


@dataclass(frozen=True, slots=True)
class StageInput:
    """Neither program is ever edited: a run works on a fork."""

    program: Program  # in the order that the stage receives
    uploaded: Program  # in the order that the scheduler received
    settings: Settings
    occupancy: int | None = None  # where a compiler told us what its earlier stages left
    what_if: WhatIf = field(default_factory=WhatIf)

    @property
    def limits(self) -> Limits:
        return self.settings.limits

    @property
    def subtarget(self) -> Subtarget:
        return self.settings.subtarget


# What LLVM has on file when the stage starts. Its decisions follow this, and not the truth.


class Belief(Struct, frozen=True):
    occupancy: int
    pressures: tuple[Pressure, ...]  # by each region's place
    stale_live_ins: tuple[tuple[Reg, ...], ...]  # likewise


def true_belief(given: StageInput) -> Belief:
    """With nothing miscounted."""
    pressures = tuple(given.program.pressures())
    return Belief(
        given.limits.occupancy(pressures), pressures, stale_live_ins=((),) * len(pressures)
    )


# What a run aims at (LLVM's `PreRARematStage::setObjective`).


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


# Where LLVM's stages differ in how they read and edit the code, rather than in what they decide.


@dataclass(frozen=True, slots=True, kw_only=True)
class Conventions:
    boundary_is_in_region: bool  # A boundary instruction belongs to the region that it closes.
    has_several_defs: bool  # A register may be built up by several instructions.
    copy_keeps_number: bool
    narrows_loads: bool
    rolls_back_to_region_end: bool
    skips_unread_defs: bool = (
        False  # A copy leaves out the defs of lanes that its users do not read.
    )


# For moves that no LLVM's stage makes.
UNRESTRICTED = Conventions(
    boundary_is_in_region=True,
    has_several_defs=True,
    copy_keeps_number=False,
    narrows_loads=False,
    rolls_back_to_region_end=False,
    skips_unread_defs=True,
)


# The patches and what-ifs that can be turned on or off on top of a policy.


class Switch(StrEnum):
    MULTI_USER = "multi-user"
    MULTI_REGION = "multi-region"
    MULTI_DEF = "multi-def"
    SOP2 = "sop2"
    WHOLE_LOAD = "whole-load"
    DEAD_SCC = "dead-scc"
    CHAINS = "chains"


# Each of these cannot be on without the other.
IMPLIES = {Switch.MULTI_REGION: Switch.MULTI_USER, Switch.DEAD_SCC: Switch.SOP2}

# No LLVM build that this was compared with has these, so they follow the text of their patches.
UNCONFIRMED_SWITCHES = (Switch.SOP2,)


def switches_needing(switch: str) -> list[Switch]:
    """The switch, and those that cannot stay on without it."""
    return [Switch(switch), *(other for other, implied in IMPLIES.items() if implied == switch)]
