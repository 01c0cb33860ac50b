"""The policy `best`: its rules, and the run that carries out the plan that does best."""

from dataclasses import dataclass, replace

from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.planner.choice import Planner
from rematviz_engine.planner.obstacle import find_obstacle
from rematviz_engine.planner.plan import Plan, carry_out
from rematviz_engine.remat.belief import Belief, true_belief
from rematviz_engine.remat.conventions import UNRESTRICTED, Conventions
from rematviz_engine.remat.events import KeepGround, Kept, NoPlanGains
from rematviz_engine.remat.facts import Rejection
from rematviz_engine.remat.motives import InBestPlan
from rematviz_engine.remat.objective import Objective, no_objective, regions_over
from rematviz_engine.remat.policies.policy import Policy
from rematviz_engine.remat.result import StageResult
from rematviz_engine.remat.rewrite import Rewrite
from rematviz_engine.remat.rules.convergent_def import ConvergentDef
from rematviz_engine.remat.rules.def_outside_regions import DefOutsideRegions
from rematviz_engine.remat.rules.defs_in_several_regions import DefsInSeveralRegions
from rematviz_engine.remat.rules.forbidden import Forbidden
from rematviz_engine.remat.rules.later_def_undef import LaterDefUndef
from rematviz_engine.remat.rules.model import build_model
from rematviz_engine.remat.rules.no_users import NoUsers
from rematviz_engine.remat.rules.not_pure import NotPure
from rematviz_engine.remat.rules.read_between_defs import ReadBetweenDefs
from rematviz_engine.remat.rules.rule import RuleBook, RuleContext
from rematviz_engine.remat.rules.user_outside_regions import UserOutsideRegions
from rematviz_engine.remat.stage_input import StageInput


@dataclass(frozen=True, kw_only=True)
class BestPolicy(Policy):
    takes = frozenset()
    models_llvm = False

    rivals: tuple[Policy, ...]  # Their plans compete too, so that it is never worse than they are.

    @property
    def rules(self) -> RuleBook:
        """Only those about the def itself. The search finds out where a copy is safe and useful."""
        return RuleBook(
            model=(
                DefOutsideRegions(),
                NotPure(),
                DefsInSeveralRegions(),
                LaterDefUndef(),
                UserOutsideRegions(),
                ReadBetweenDefs(spares_single_defs=False),
                NoUsers(),
                ConvergentDef(),
            )
        )

    @property
    def conventions(self) -> Conventions:
        return UNRESTRICTED

    def run(self, given: StageInput) -> StageResult:
        truth = true_belief(given)
        most_waves = min(given.limits.wave_cap, given.what_if.goal or given.limits.wave_cap)
        is_spilling = bool(given.limits.spill_budget.worst_excess(truth.pressures))
        if is_spilling or truth.occupancy < most_waves:
            return Planning(self, given).for_most_waves(most_waves)
        rewrite = Rewrite(given, truth, no_objective(given), self.conventions)
        rewrite.announce_objective()
        rewrite.force_moves()
        return rewrite.finish(recorded_occupancy=None)


class Planning:
    """`best` at work on one function, which may be asked for several plans."""

    def __init__(self, policy: BestPolicy, given: StageInput) -> None:
        self._given = given
        self._truth = true_belief(given)
        self._rejections: dict[Reg, Rejection] = {}
        book = RuleBook(model=Forbidden(regs=given.what_if.forbid).before(policy.rules.model))
        model = build_model(book, RuleContext(given.program, policy.conventions), self._rejections.__setitem__)
        self.planner = Planner(given, model, policy.rivals)

    def for_most_waves(self, most_waves: int) -> StageResult:
        best = self.planner.for_most_waves(most_waves)
        achieved = min(self._given.limits.occupancy(best.effect.pressures), most_waves)
        is_spilling = self._given.limits.spill_budget.worst_excess(self._truth.pressures)
        return self.run(best.plan, goal=None if is_spilling else max(achieved, self._truth.occupancy + 1))

    def run(self, plan: Plan, goal: int | None) -> StageResult:
        """With no goal, it is against spilling."""
        rewrite = Rewrite(self._given, self._truth, _objective(self._given, self._truth, goal), plan.conventions)
        rewrite.announce_objective()
        for reg, rejection in self._rejections.items():
            rewrite.trace.reject(reg, rejection)
        _carry_out(plan, rewrite)
        rewrite.force_moves()
        result = rewrite.finish(recorded_occupancy=None)
        return replace(result, obstacle=find_obstacle(result, self.planner.can_recompute))


def _objective(given: StageInput, truth: Belief, goal: int | None) -> Objective:
    budget = given.subtarget.exact_budget_for_waves(goal) if goal else given.limits.spill_budget
    return Objective(goal, budget, regions_over(budget, truth.pressures))


def _carry_out(plan: Plan, rewrite: Rewrite) -> None:
    objective = rewrite.objective
    if carry_out(plan, rewrite.program, lambda reg, placements: rewrite.move(reg, placements, InBestPlan())):
        achieved = rewrite.given.limits.occupancy(rewrite.program.pressures())
        rewrite.trace.note(Kept(achieved, KeepGround.NOT_JUDGED))
    elif objective.target_regions:
        excesses = [objective.budget.excess(pressure) for pressure in rewrite.belief.pressures]
        worst = rewrite.program.regions[excesses.index(max(excesses))]
        rewrite.trace.note(NoPlanGains(worst.index, max(excesses)))
