"""The policy `best`: its rules, and the run that carries out the plan that does best."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.remat.events import KeepGround, Kept, NoPlanGains
from rematviz_engine.remat.facts import Rejection
from rematviz_engine.remat.motives import InBestPlan
from rematviz_engine.remat.planner.plan import (
    Plan,
    PlannedMove,
    Standing,
    Units,
    Yardstick,
    carry_out,
    effect_of,
    find_unsafe_moves,
)
from rematviz_engine.remat.planner.safety import Safety
from rematviz_engine.remat.planner.styles import Measured, Searches, every_subset
from rematviz_engine.remat.policies.policy import Policy
from rematviz_engine.remat.result import Obstacle, Outcome, StageResult
from rematviz_engine.remat.rewrite import Rewrite, bank_excess, fullest_bank
from rematviz_engine.remat.rules.benefit import Forbidden
from rematviz_engine.remat.rules.defs import (
    ConvergentDef,
    DefOutsideRegions,
    DefsInSeveralRegions,
    LaterDefUndef,
    ReadBetweenDefs,
)
from rematviz_engine.remat.rules.model import build_model
from rematviz_engine.remat.rules.not_pure import NotPure
from rematviz_engine.remat.rules.rule import RuleBook, RuleContext
from rematviz_engine.remat.rules.users import NoUsers, UserOutsideRegions
from rematviz_engine.remat.stage_input import (
    UNRESTRICTED,
    Belief,
    Conventions,
    Objective,
    StageInput,
    no_objective,
    regions_over,
    true_belief,
)
from rematviz_engine.target.pressure import Budget
from rematviz_engine.target.registers import count_dwords

# What stands in the way once the best plan is carried out.


def find_obstacle(result: StageResult, can_recompute: Callable[[Reg], bool]) -> Obstacle | None:
    """None where nothing spills and LDS, an attribute or the hardware is the cap."""
    budget = _next_budget(result)
    if budget is None:
        return None
    program = result.program
    region = max(program.regions, key=lambda region: budget.excess(result.pressures[region.place]))
    pressure = result.pressures[region.place]
    bank = fullest_bank(pressure, budget)
    could_go = 0
    others = Counter[str]()
    for reg, lanes in program.counted_at(program.peaks[bank].peak_position(region), bank).items():
        count = count_dwords(lanes)
        if can_recompute(result.origins.get(reg, reg)):
            could_go += count
        else:
            others[program.defs[reg][-1].shape.opcode] += count
    return Obstacle(
        region=region.index,
        bank=bank,
        allowed=max(pressure[bank] - bank_excess(budget, pressure, bank), 0),
        live=pressure[bank],
        recomputable=could_go,
        others=dict(others.most_common()),
    )


def _next_budget(result: StageResult) -> Budget | None:
    limits = result.given.limits
    if limits.spill_budget.worst_excess(result.pressures):
        return limits.spill_budget
    if result.occupancy >= limits.wave_cap:
        return None
    return limits.subtarget.exact_budget_for_waves(result.occupancy + 1)


# Gather plans, count each exactly, and choose the one that does best.
#
# Plans come from the search, from trying every subset where there are few candidates, and from
# other policies.

MOST_FOR_EXHAUSTIVE_SEARCH = 6

_RECOUNT_STEPS = 1500  # spent on finding a plan's needless moves


class Planner:
    """What it learns of one function serves every budget that it is asked for."""

    def __init__(self, given: StageInput, model: Sequence[Reg], rivals: Sequence[Policy]) -> None:
        self._given = given
        self._program = given.program
        self._limits = given.limits
        self._before = given.program.pressures()
        self._rivals = rivals
        self._units = Units(given.program, model)
        self._safety = Safety(self._units, given.subtarget)
        self._searches = Searches(self._units, self._safety)

    @property
    def is_exhausted(self) -> bool:
        """It has spent the effort that one function gets, and searches no more."""
        return self._searches.is_exhausted

    def for_most_waves(self, most_waves: int) -> Measured:
        """Climb a wave at a time, for as long as the search reaches the next."""
        yardstick = self._yardstick(most_waves, self._limits.spill_budget)
        found = [*self._for_any_budget, *self._searched(self._limits.spill_budget)]
        while (waves := max(self._waves_of(each, yardstick) for each in found) + 1) <= most_waves:
            found += self._searched(self.budget_for(waves))
            if max(self._waves_of(each, yardstick) for each in found) < waves:
                break
        return self._choose(found, yardstick)

    def for_budget(self, budget: Budget) -> Measured:
        """The cheapest that fits it, or else the nearest."""
        return self._choose(
            [*self._for_any_budget, *self._searched(budget)], self._yardstick(1, budget)
        )

    def budget_for(self, waves: int) -> Budget:
        return self._limits.spill_budget.tightened(
            self._limits.subtarget.exact_budget_for_waves(waves)
        )

    def can_recompute(self, reg: Reg) -> bool:
        leader = self._units.leader(reg)
        return leader in self._searches.probes.rank and self._safety.can_serve(leader, leader)

    def _yardstick(self, waves: int, budget: Budget) -> Yardstick:
        return Yardstick(self._limits, self._before, waves, budget)

    def _waves_of(self, measured: Measured, yardstick: Yardstick) -> int:
        standing = yardstick.standing(measured.effect)
        return 0 if standing.adds_a_spill else yardstick.waves - standing.missing_waves

    # Gathering

    @cached_property
    def _for_any_budget(self) -> list[Measured]:
        is_few = len(self._units.order) <= MOST_FOR_EXHAUSTIVE_SEARCH
        plans = [Plan(), *(every_subset(self._units, self._safety) if is_few else ())]
        return [*map(self._searches.measure, plans), *self._of_rivals()]

    def _of_rivals(self) -> Iterator[Measured]:
        unforced = replace(self._given, what_if=replace(self._given.what_if, force=()))
        for rival in self._rivals[-1:] if self._searches.is_large else self._rivals:
            result = rival.run(unforced)
            if result.outcome is Outcome.KEPT:
                moves = [PlannedMove(move.reg, move.groups) for move in result.moves]
                conventions = replace(
                    UNRESTRICTED,
                    narrows_loads=rival.conventions.narrows_loads,
                    skips_unread_defs=False,
                )
                effect = effect_of(result.program, result.moves)
                yield Measured(
                    Plan(moves, conventions=conventions),
                    effect,
                    has_passed_checker=not result.faults,
                )

    def _searched(self, budget: Budget) -> list[Measured]:
        """A large function at twice its registers has more peaks than the effort reaches. LLVM's plan has to do."""
        allowed = self._limits.spill_budget
        is_hopeless = self._searches.is_large and allowed.worst_excess(self._before) > allowed.vgpr
        return (
            self._searches.within(budget)
            if budget.worst_excess(self._before) and not is_hopeless
            else []
        )

    # Choosing

    def _choose(self, found: Iterable[Measured], yardstick: Yardstick) -> Measured:
        best = self._best_that_is_safe(list(found), yardstick)
        leaner = self._without_needless_moves(best, yardstick)
        return best if leaner is best or self._unsafe_moves(leaner) else leaner

    def _best_that_is_safe(self, found: list[Measured], yardstick: Yardstick) -> Measured:
        """A plan that fails the checker competes again without the moves at fault. The empty plan always passes."""

        def standing(measured: Measured) -> Standing:
            return yardstick.standing(measured.effect)

        while True:
            best = min(found, key=standing)
            unsafe = self._unsafe_moves(best)
            if not unsafe:
                return best
            found.remove(best)
            others = [move for move in best.plan.moves if move.reg not in unsafe]
            found.append(self._searches.measure(replace(best.plan, moves=others)))

    def _unsafe_moves(self, measured: Measured) -> set[Reg]:
        if measured.has_passed_checker:
            return set()
        return find_unsafe_moves(measured.plan, self._program, self._given.subtarget)

    def _without_needless_moves(self, best: Measured, yardstick: Yardstick) -> Measured:
        """Try the plan without each of its moves, the last first, as far as the effort allows."""
        steps = _RECOUNT_STEPS if self._searches.is_at_ease else 0
        tries = steps // max(self._searches.steps_to_measure(best), 1)
        for planned in list(reversed(best.plan.moves))[:tries]:
            others = [move for move in best.plan.moves if move is not planned]
            fewer = self._searches.measure(replace(best.plan, moves=others))
            if yardstick.standing(fewer.effect) <= yardstick.standing(best.effect):
                best = fewer
        return best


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
        model = build_model(
            book, RuleContext(given.program, policy.conventions), self._rejections.__setitem__
        )
        self.planner = Planner(given, model, policy.rivals)

    def for_most_waves(self, most_waves: int) -> StageResult:
        best = self.planner.for_most_waves(most_waves)
        achieved = min(self._given.limits.occupancy(best.effect.pressures), most_waves)
        is_spilling = self._given.limits.spill_budget.worst_excess(self._truth.pressures)
        return self.run(
            best.plan, goal=None if is_spilling else max(achieved, self._truth.occupancy + 1)
        )

    def run(self, plan: Plan, goal: int | None) -> StageResult:
        """With no goal, it is against spilling."""
        rewrite = Rewrite(
            self._given, self._truth, _objective(self._given, self._truth, goal), plan.conventions
        )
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
    if carry_out(
        plan, rewrite.program, lambda reg, placements: rewrite.move(reg, placements, InBestPlan())
    ):
        achieved = rewrite.given.limits.occupancy(rewrite.program.pressures())
        rewrite.trace.note(Kept(achieved, KeepGround.NOT_JUDGED))
    elif objective.target_regions:
        excesses = [objective.budget.excess(pressure) for pressure in rewrite.belief.pressures]
        worst = rewrite.program.regions[excesses.index(max(excesses))]
        rewrite.trace.note(NoPlanGains(worst.index, max(excesses)))
