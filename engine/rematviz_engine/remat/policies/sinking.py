"""LLVM 20's stage, from before PR 125885: sink constants out of the marked regions, for exactly one wave."""

from rematviz_engine.analysis.regions import Region
from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.remat.def_use import Placement
from rematviz_engine.remat.events import (
    GaveUp,
    KeepGround,
    Kept,
    NoCandidateHelps,
    PlanDropped,
    RegionList,
    SgprsHoldRegion,
    SkipCause,
    Skipped,
)
from rematviz_engine.remat.facts import Fate
from rematviz_engine.remat.motives import NextByNumber
from rematviz_engine.remat.policies.policy import Bug, Policy, why_llvm_skips
from rematviz_engine.remat.rematerializer import Rematerializer
from rematviz_engine.remat.result import StageResult
from rematviz_engine.remat.rewrite import Rewrite
from rematviz_engine.remat.rules.benefit import Forbidden, NotLiveIntoTarget
from rematviz_engine.remat.rules.defs import MultipleDefs, NotAVgpr, SubRegisterDef
from rematviz_engine.remat.rules.inputs import ReadsVirtualRegister
from rematviz_engine.remat.rules.not_rematerializable import NotRematerializable
from rematviz_engine.remat.rules.physical import ReadsPhysicalRegister
from rematviz_engine.remat.rules.rule import Reason, RuleBook, RuleContext, first_failure
from rematviz_engine.remat.rules.users import NoUsers, SeveralUses, UserInSameBlock
from rematviz_engine.remat.scheduler import Scheduler, marked_regions
from rematviz_engine.remat.stage_input import (
    Conventions,
    Objective,
    StageInput,
    no_objective,
    regions_over,
)
from rematviz_engine.target.registers import Bank, count_dwords


class SinkingPolicy(Policy):
    takes = frozenset()

    @property
    def rules(self) -> RuleBook:
        return RuleBook(
            model=(
                NotAVgpr(),
                MultipleDefs(),
                NoUsers(),
                SeveralUses(),
                SubRegisterDef(),
                NotRematerializable(
                    release=self.release, flags_sop2=False, allows_partial_defs=False
                ),
                ReadsVirtualRegister(),
                ReadsPhysicalRegister(exec_pins_scalar_results=False),
                UserInSameBlock(),
            ),
            benefit=(NotLiveIntoTarget(),),
        )

    @property
    def conventions(self) -> Conventions:
        return Conventions(
            boundary_is_in_region=False,
            has_several_defs=False,
            copy_keeps_number=True,
            narrows_loads=False,
            rolls_back_to_region_end=False,
        )

    def where_llvm_asks(self, reason: type[Reason]) -> str | None:
        if reason.mirrors == "Rematerializer::analyze":
            return "PreRARematStage::collectRematerializableInstructions"
        return reason.mirrors

    def run(self, given: StageInput) -> StageResult:
        if why := why_llvm_skips(given):
            return self.skip(given, why)
        scheduler = self.scheduler(given)
        objective = self._objective(given, scheduler)
        if objective.goal and not objective.target_regions:
            return self.skip(given, Skipped(SkipCause.NO_MARKED_REGION))
        return _SinkingRun(self, given, scheduler, objective).run()

    def _objective(self, given: StageInput, scheduler: Scheduler) -> Objective:
        """Spilling is none. Only LDS and the work-group size cap the waves here, and no attribute does."""
        belief = scheduler.at_entry
        if belief.occupancy >= given.limits.work_group_waves and not given.what_if.goal:
            return no_objective(given)
        goal = given.what_if.goal or belief.occupancy + 1
        budget = given.subtarget.exact_budget_for_waves(goal)
        targets = regions_over(budget, belief.pressures)
        if given.what_if.goal:
            return Objective(goal if targets else None, budget, targets)
        return Objective(
            goal, budget, marked_regions(given, belief) if self.copies(Bug.LOSES_MARKS) else targets
        )


class _Trial:
    """LLVM makes its copies at once, and erases them if it gives up. So they are tried on a fork."""

    def __init__(self, given: StageInput, scheduler: Scheduler, conventions: Conventions) -> None:
        self.program = given.program.fork()
        self.on_file = list(scheduler.at_entry.pressures)
        self.sunk: dict[Reg, Region] = {}  # each for the sake of that region
        self._tracker = scheduler.tracker
        self._rematerializer = Rematerializer(self.program, conventions)

    def live_in(self, reg: Reg, region: Region) -> int:
        return count_dwords(self.program.lanes_after(reg, region.above))

    def sink(self, reg: Reg, target: Region) -> None:
        """The region that had the def is never counted again."""
        program = self.program
        user = program.users[reg][0]
        crossed = program.regions.members(program.regions.live_in(program.ranges[reg]))
        saved = {region: self.live_in(reg, region) for region in crossed}
        self._rematerializer.rematerialize(reg, [Placement([user])])
        for region, count in saved.items():
            if region.block == user.block:
                self.on_file[region.place] = self._tracker.recount(program, region)
            else:
                self.on_file[region.place] = self.on_file[region.place].less(Bank.ARCH_VGPR, count)
        self.sunk[reg] = target


class _SinkingRun:
    def __init__(
        self, policy: Policy, given: StageInput, scheduler: Scheduler, objective: Objective
    ) -> None:
        self.policy = policy
        self.given = given
        self.scheduler = scheduler
        self.objective = objective
        self.rewrite = Rewrite(given, scheduler.at_entry, objective, policy.conventions)
        self.trace = self.rewrite.trace
        self.trial = _Trial(given, scheduler, policy.conventions)
        self.targets = sorted(
            given.program.regions.members(objective.target_regions), key=lambda each: each.index
        )
        self.helped: list[Region] = []

    def run(self) -> StageResult:
        self.rewrite.announce_objective()
        if goal := self.objective.goal:
            candidates = self._find_candidates()
            if failure := self._walk(candidates, goal):
                self._give_up(failure, candidates)
            else:
                self._carry_out(candidates, goal)
        self.rewrite.force_moves()
        return self.rewrite.finish(self.scheduler.recorded_occupancy)

    def _find_candidates(self) -> list[Reg]:
        """`PreRARematStage::collectRematerializableInstructions`."""
        context = RuleContext(self.given.program, self.policy.conventions)
        rules = (*self.policy.rules.model, NotLiveIntoTarget(targets=self.objective.target_regions))
        rules = Forbidden(regs=self.given.what_if.forbid).before(rules)
        candidates = []
        for reg in (Reg(reg) for reg, defs in enumerate(context.defs) if defs):
            if rejection := first_failure(rules, reg, context):
                self.trace.reject(reg, rejection)
            else:
                candidates.append(reg)
        return candidates

    def _walk(self, candidates: list[Reg], goal: int) -> GaveUp | None:
        """`PreRARematStage::sinkTriviallyRematInsts`. One region that cannot be lifted ends it."""
        program = self.given.program
        for region in self.targets:
            crossing = [reg for reg in candidates if program.lanes_after(reg, region.above)]
            if not crossing:
                continue
            if failure := self._lift(
                region, [reg for reg in crossing if reg not in self.trial.sunk], goal
            ):
                return failure
            self.helped.append(region)
        if self.helped:
            return None
        worst = max(self.targets, key=self._to_go)
        return NoCandidateHelps(worst.index, self._to_go(worst), RegionList.of(self.targets))

    def _lift(self, region: Region, candidates: list[Reg], goal: int) -> GaveUp | None:
        subtarget = self.given.subtarget
        trial = self.trial
        pressure = trial.on_file[region.place]
        if subtarget.occupancy_with_sgprs(pressure.sgpr) < goal:
            return SgprsHoldRegion(region.index, self._to_go(region))
        for reg in candidates:
            if subtarget.occupancy(trial.on_file[region.place]) < goal:
                trial.sink(reg, region)
        hoped_for = pressure.vector_count(subtarget.processor.unified)
        hoped_for -= sum(
            count_dwords(self.given.program.lanes_after(reg, region.above)) for reg in candidates
        )
        if (
            min(
                subtarget.occupancy(trial.on_file[region.place]),
                subtarget.occupancy_with_vgprs(hoped_for),
            )
            < goal
        ):
            return PlanDropped(
                region.index, max(self._to_go(region), 1), RegionList.of([region]), len(trial.sunk)
            )
        return None

    def _to_go(self, region: Region) -> int:
        return self.objective.budget.excess(self.trial.on_file[region.place])

    def _give_up(self, failure: GaveUp, candidates: list[Reg]) -> None:
        self.trace.note(failure)
        for reg in candidates:
            self.trace.settle(reg, Fate.PLAN_DROPPED)

    def _carry_out(self, candidates: list[Reg], goal: int) -> None:
        """The wave is taken for granted, and nothing is ever rolled back."""
        program = self.rewrite.program
        for reg, region in self.trial.sunk.items():
            self.rewrite.move(reg, [Placement(program.users[reg][:1])], NextByNumber(region.index))
        self.scheduler.set_occupancy(goal)
        for region in self.helped:
            self.scheduler.reschedule(program, region, self.trial.on_file[region.place])
        achieved = self.given.limits.occupancy(program.pressures())
        self.trace.note(
            Kept(
                achieved,
                KeepGround.GOAL_MET if achieved >= goal else KeepGround.MISS_NOT_RESCHEDULED,
            )
        )
        for reg in candidates:
            if reg not in self.trial.sunk:
                self.trace.settle(reg, Fate.NOT_NEEDED)
