"""The policy `best`: gather plans, recount each exactly, and carry out the one that does best.

Plans come from the search, from trying every subset where there are few candidates, and from LLVM's policies, so
the result is never worse than theirs.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.planner.cut import CutSolver
from rematviz_engine.planner.estimate import Probes
from rematviz_engine.planner.obstacle import find_obstacle
from rematviz_engine.planner.plan import Plan, PlannedMove, Result, carry_out, measure, plan_of, result_of
from rematviz_engine.planner.safety import Safety
from rematviz_engine.planner.search import Effort, Search
from rematviz_engine.record.schema import Obstacle
from rematviz_engine.remat.model import build_model
from rematviz_engine.remat.rules import Rejection, Rules
from rematviz_engine.remat.run import run_stage
from rematviz_engine.remat.stage import Stage, StageInput
from rematviz_engine.setup.policies import POLICIES, Policy

MOST_FOR_EXHAUSTIVE_SEARCH = 6

_LARGE_FUNCTION = 5000  # rows
_CUT_WORK = 40_000  # nodes handed to the solver
_PROBES = 600
_TRIALS = 12_000
_RECOUNT_WORK = 6000  # instructions edited to find the needless ones


def run_best(given: StageInput, policy: Policy) -> tuple[Stage, Obstacle | None]:
    stage = Stage(given, policy)
    limits, pressures = stage.limits, given.program.pressures()
    stage.seen, stage.start_waves = pressures, limits.occupancy(pressures)
    most_waves = min(limits.wave_cap, given.what_if.goal or limits.wave_cap)
    spills = bool(limits.spill_budget.worst_excess(pressures))
    if not spills and stage.start_waves >= most_waves:
        stage.announce(0)
        stage.force_moves()
        return stage, None

    planner = _Planner(given, policy, most_waves)
    plan, result = planner.choose()
    if not spills:
        stage.goal = max(most_waves - result.missing_waves, stage.start_waves + 1)
        stage.budget = stage.subtarget.exact_budget_for_waves(stage.goal)
    stage.announce(stage.over(stage.budget))
    for reg, rejection in planner.rejections.items():
        stage.trace.reject(reg, rejection)
    stage.rematerializer.narrows_loads = plan.narrows_loads
    note = "It belongs to the cheapest set of moves found that gets this far."
    if carry_out(plan, stage.program, lambda reg, placements: stage.move(reg, placements, {"note": note})):
        stage.keep(most_waves - result.missing_waves)
    elif stage.targets:
        worst = max(stage.regions, key=lambda region: stage.budget.excess(pressures[region.place]))
        stage.trace.note("give-up", {"to_go": stage.budget.excess(pressures[worst.place])}, region=worst)
    stage.force_moves()
    return stage, find_obstacle(stage, planner.rules.entries)


class _Planner:
    def __init__(self, given: StageInput, policy: Policy, most_waves: int) -> None:
        self.given = given
        self.program = given.program
        self.limits = given.settings.limits
        self.most_waves = most_waves
        self.rules = Rules(self.program, policy)
        self.rejections: dict[Reg, Rejection] = {}
        self.order = build_model(self.rules, self.rejections.__setitem__, given.what_if.forbid)
        self.safety = Safety(self.rules)
        self.is_large = len(self.program.function.rows) > _LARGE_FUNCTION
        self._probes = _PROBES // 8 if self.is_large else _PROBES

    def _measure(self, plan: Plan) -> Result:
        return measure(plan, self.program, self.limits, self.most_waves)

    def choose(self) -> tuple[Plan, Result]:
        few = len(self.order) <= MOST_FOR_EXHAUSTIVE_SEARCH
        plans = [Plan(), *self._searched(), *(self._every_subset() if few else ())]
        measured = [*((plan, self._measure(plan)) for plan in plans), *self._of_llvm()]
        plan, result = min(measured, key=lambda pair: pair[1])
        return self._without_needless_moves(plan, result)

    def _searched(self) -> Iterator[Plan]:
        probes, subtarget = Probes(self.rules, self.order), self.limits.subtarget
        solver = CutSolver(_CUT_WORK)
        pressures = self.program.pressures()
        for cautious in (True,) if self.is_large else (True, False):
            waves, reached = self.limits.occupancy(pressures), []
            effort = Effort(solver, self._probes, _TRIALS)
            while True:
                search = Search(probes, self.safety, effort, cautious)
                if waves >= self.most_waves or self._is_hopeless(waves + 1):
                    break
                search.lower(subtarget.exact_budget_for_waves(waves + 1))
                if self.limits.occupancy(search.estimate.peaks()) <= waves:
                    break
                waves += 1
                reached.append((search, waves))
            # This one aims at no further wave, only at less spilling.
            fallback = Search(probes, self.safety, Effort(solver, self._probes, _TRIALS), cautious)
            for search, goal in [*reached[-3:], (fallback, 0)]:
                yield from self._finish(search, goal)

    def _is_hopeless(self, waves: int) -> bool:
        """A function at twice the budget is not worth a search of its own: the one against spilling covers it."""
        budget = self.limits.subtarget.exact_budget_for_waves(waves)
        return self.is_large and budget.worst_excess(self.program.pressures()) > budget.vgpr

    def _finish(self, search: Search, waves: int) -> Iterator[Plan]:
        budget = self.limits.spill_budget
        if waves:
            budget = budget.tightened(self.limits.subtarget.exact_budget_for_waves(waves))
        search.lower(budget)
        search.settle_limits()
        search.prune()
        if search.estimate.roots:
            if not self.is_large:
                yield plan_of(search, shares_copies=False)
            yield plan_of(search, shares_copies=True)

    def _of_llvm(self) -> Iterator[tuple[Plan, Result]]:
        given = replace(self.given, what_if=replace(self.given.what_if, force=()))
        for policy in POLICIES.values():
            run = run_stage(given, policy) if policy.family != "best" else None
            if run and run.outcome == "kept" and not any(each["severity"] == "error" for each in run.trace.findings):
                moves = run.rematerializer.moves
                plan = Plan([PlannedMove(move.reg, move.groups) for move in moves], narrows_loads=policy.narrows_loads)
                yield plan, result_of(run.program, moves, self.limits, self.most_waves)

    def _every_subset(self) -> Iterator[Plan]:
        movable = [reg for reg in reversed(self.order) if self.safety.can_serve(reg, reg)]
        for subset in (each for size in range(len(movable)) for each in combinations(movable, size + 1)):
            if all(self.safety.can_serve(member, root) for root in subset for member in self._chain(root, subset)):
                users = [self.rules.users_by_region(reg).values() for reg in subset]
                per_region = [[[user.position for user in group] for group in groups] for groups in users]
                per_user = [[[position] for group in groups for position in group] for groups in per_region]
                for groups in [per_region] if per_user == per_region else [per_region, per_user]:
                    yield Plan(list(map(PlannedMove, subset, groups)), frozenset(subset))

    def _chain(self, root: Reg, chained: tuple[Reg, ...]) -> list[Reg]:
        chain = [root]
        for reg in chain:
            chain += (each for each in self.rules.inputs(reg) if each in chained and each not in chain)
        return chain

    def _without_needless_moves(self, plan: Plan, result: Result) -> tuple[Plan, Result]:
        cost = result.instructions + len(self.program.function.rows) // 50
        for planned in list(reversed(plan.moves))[: _RECOUNT_WORK // max(cost, 1)]:
            fewer = replace(plan, moves=[each for each in plan.moves if each is not planned])
            if (measured := self._measure(fewer))[:2] <= result[:2]:
                plan, result = fewer, measured
        return plan, result
