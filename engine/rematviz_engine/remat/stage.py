"""One run of the stage: the state and the actions that every policy shares."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from rematviz_engine.analysis.program import Program
from rematviz_engine.analysis.regions import Region
from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.record.schema import Objective, Outcome, StepDetail, counts
from rematviz_engine.remat.checker import Checker
from rematviz_engine.remat.occupancy import SchedulerOccupancy, run_earlier_stages
from rematviz_engine.remat.rematerializer import Move, Placement, Rematerializer
from rematviz_engine.remat.rules import Rules
from rematviz_engine.remat.trace import MAX_LISTED, Trace
from rematviz_engine.remat.tracker import Tracker
from rematviz_engine.setup.function_settings import Settings
from rematviz_engine.setup.policies import Policy
from rematviz_engine.target.pressure import Budget


@dataclass(frozen=True, slots=True)
class WhatIf:
    goal: int | None = None
    force: Sequence[Reg] = ()
    forbid: frozenset[Reg] = frozenset()

    @property
    def is_asked(self) -> bool:
        return bool(self.goal or self.force or self.forbid)


@dataclass(frozen=True, slots=True)
class StageInput:
    program: Program  # in the order that the stage receives
    uploaded: Program  # in the order that the scheduler received
    settings: Settings
    occupancy: int | None = None  # where a compiler told us what its earlier stages left
    what_if: WhatIf = field(default_factory=WhatIf)


class Stage:
    def __init__(self, given: StageInput, policy: Policy) -> None:
        self.given = given
        self.policy = policy
        self.limits = given.settings.limits
        self.subtarget = given.settings.subtarget
        self.program = given.program.fork()
        self.regions = self.program.regions
        self.rules = Rules(self.program, policy)
        self.trace = Trace(given.program, self.program, Checker(given.program, self.program, self.subtarget.processor))
        self.rematerializer = Rematerializer(
            self.program, narrows_loads=policy.narrows_loads, keeps_numbers=policy.copy_keeps_number
        )
        self.tracker = Tracker(given.uploaded, policy.counts_stale_live_ins)
        self.occupancy = SchedulerOccupancy(given.settings)
        self.seen = run_earlier_stages(given.program, given.uploaded, self.tracker, self.occupancy)
        if given.occupancy:
            self.occupancy.waves = self.occupancy.recorded = given.occupancy
        self.stale_live_ins = self.tracker.live_ins.copy()  # as at the start
        self.stale_registers = self.tracker.stale_regions()
        self.start_waves = self.occupancy.waves
        self.objective: Objective = "none"
        self.outcome: Outcome = "unchanged"
        self.goal: int | None = None
        self.budget: Budget = self.limits.spill_budget
        self.targets = 0  # at the start
        self.skipped: str | None = None

    def why_skipped(self) -> str | None:
        attributes = self.given.settings.attributes
        strategy = attributes.get("amdgpu-sched-strategy", "max-occupancy")
        if "optnone" in attributes:
            return "the function is optnone"
        if strategy.startswith(("max-ilp", "max-memory-clause", "iterative-", "coexec")):
            return f"the function asks for the {strategy[:40]} scheduling strategy"
        return "the function has only one region" if len(self.regions) < 2 else None

    def over(self, budget: Budget) -> int:
        """The regions that LLVM counts over a budget at the start."""
        return sum(1 << place for place, pressure in enumerate(self.seen) if not budget.allows(pressure))

    def aim(self, must_reduce_spilling: bool, already_targets: int = 0) -> bool:
        """Set the objective, and say whether there is anything to do."""
        goal = self.given.what_if.goal
        if goal or not (must_reduce_spilling or self.start_waves >= self.limits.max_waves):
            self.goal = goal or self.start_waves + 1
            self.budget = self.subtarget.budget_for_waves(self.goal)
        return self.announce(self.over(self.budget) | already_targets)

    def announce(self, targets: int) -> bool:
        self.targets = targets
        if targets:
            self.objective = "raise-occupancy" if self.goal else "reduce-spilling"
        listed = self.regions.members(targets)
        worst = max(listed, key=lambda region: self.budget.excess(self.seen[region.place]), default=None)
        self.trace.note("objective", self.listing(listed), region=worst)
        return bool(targets)

    @staticmethod
    def listing(regions: Sequence[Region]) -> StepDetail:
        return {"regions": sorted(region.index for region in regions)[:MAX_LISTED], "region_count": len(regions)}

    def move(self, reg: Reg, placements: Sequence[Placement], detail: StepDetail) -> Move:
        before = self.trace.snapshot()
        move = self.rematerializer.rematerialize(reg, placements)
        self.trace.moved(move, before, self.budget, detail)
        return move

    def placements(self, reg: Reg, *, spare_home: bool) -> list[Placement]:
        """A copy for each region that has users. With `spare_home`, those beside the def keep the original."""
        home = self.rules.def_region(reg)
        groups = self.rules.users_by_region(reg)
        placements = [Placement([user]) for user in groups.pop(None, [])]
        if spare_home and home in groups and (placements or len(groups) > 1):
            del groups[home]
        return placements + [Placement(users) for users in groups.values()]

    def keep(self, achieved: int, note: str = "") -> None:
        self.outcome = "kept"
        self.trace.note("keep", {"achieved": achieved, "note": note})

    def roll_back(self, achieved: int, holdout: Region) -> None:
        self.outcome = "rolled-back"
        before = self.trace.snapshot()
        edit = self.rematerializer.roll_back(to_region_end=self.policy.rolls_back_to_region_end)
        detail: StepDetail = {"achieved": achieved, "entry": counts(self.given.program.pressure(holdout))}
        self.trace.rolled_back(edit, before, self.budget, holdout, detail)

    def force_moves(self) -> None:
        """Forced moves come last, ask no rule and are never rolled back. The checker says whether they are safe."""
        for reg in self.given.what_if.force:
            if self.program.defs[reg] and (placements := self._forced_placements(reg)):
                self.move(reg, placements, {"forced": True})
                self.outcome = "kept"

    def _forced_placements(self, reg: Reg) -> list[Placement]:
        defs = self.program.defs[reg]
        groups = [[user for user in each.users if user not in defs] for each in self.placements(reg, spare_home=True)]
        return [Placement(users) for users in groups if users]
