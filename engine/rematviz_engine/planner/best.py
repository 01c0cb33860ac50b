"""The policy `best`: its rules, and the run that carries out the plan that does best."""

from dataclasses import dataclass, replace

from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.planner.choice import Planner
from rematviz_engine.planner.obstacle import find_obstacle
from rematviz_engine.planner.plan import CONVENTIONS, Plan, carry_out
from rematviz_engine.remat.belief import Belief
from rematviz_engine.remat.conventions import Conventions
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
from rematviz_engine.remat.rules.not_rematerializable import NotRematerializable
from rematviz_engine.remat.rules.read_between_defs import ReadBetweenDefs
from rematviz_engine.remat.rules.reads_physical_register import ReadsPhysicalRegister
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
                NotRematerializable(
                    release=self.release, flags_sop2=True, allows_partial_defs=True, allows_copies=True
                ),
                ReadsPhysicalRegister(exec_pins_scalar_results=True),
                DefOutsideRegions(),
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
        return CONVENTIONS

    def run(self, given: StageInput) -> StageResult:
        truth = _true_belief(given)
        most_waves = min(given.limits.wave_cap, given.what_if.goal or given.limits.wave_cap)
        is_spilling = bool(given.limits.spill_budget.worst_excess(truth.pressures))
        if is_spilling or truth.occupancy < most_waves:
            return self._improve(given, truth, most_waves, is_spilling)
        rewrite = Rewrite(given, truth, no_objective(given), self.conventions)
        rewrite.announce_objective()
        rewrite.force_moves()
        return rewrite.finish(recorded_occupancy=None)

    def _improve(self, given: StageInput, truth: Belief, most_waves: int, is_spilling: bool) -> StageResult:
        context = RuleContext(given.program, self.conventions)
        book = RuleBook(model=Forbidden(regs=given.what_if.forbid).before(self.rules.model))
        rejections: dict[Reg, Rejection] = {}
        model = build_model(book, context, rejections.__setitem__)
        planner = Planner(given, context, model, most_waves)
        plan, standing = planner.choose(self.rivals)
        achieved = most_waves - standing.missing_waves

        goal = None if is_spilling else max(achieved, truth.occupancy + 1)
        rewrite = Rewrite(given, truth, _objective(given, truth, goal), plan.conventions)
        rewrite.announce_objective()
        for reg, rejection in rejections.items():
            rewrite.trace.reject(reg, rejection)
        _carry_out(plan, rewrite, achieved)
        rewrite.force_moves()
        result = rewrite.finish(recorded_occupancy=None)
        return replace(result, obstacle=find_obstacle(result, planner.can_recompute))


def _true_belief(given: StageInput) -> Belief:
    pressures = tuple(given.program.pressures())
    return Belief(given.limits.occupancy(pressures), pressures, stale_live_ins=((),) * len(pressures))


def _objective(given: StageInput, truth: Belief, goal: int | None) -> Objective:
    budget = given.subtarget.exact_budget_for_waves(goal) if goal else given.limits.spill_budget
    return Objective(goal, budget, regions_over(budget, truth.pressures))


def _carry_out(plan: Plan, rewrite: Rewrite, achieved: int) -> None:
    objective = rewrite.objective
    if carry_out(plan, rewrite.program, lambda reg, placements: rewrite.move(reg, placements, InBestPlan())):
        rewrite.trace.note(Kept(achieved, KeepGround.NOT_JUDGED))
    elif objective.target_regions:
        excesses = [objective.budget.excess(pressure) for pressure in rewrite.belief.pressures]
        worst = rewrite.program.regions[excesses.index(max(excesses))]
        rewrite.trace.note(NoPlanGains(worst.index, max(excesses)))
