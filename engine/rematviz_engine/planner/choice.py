"""Gather plans, count each exactly, and choose the one that does best.

Plans come from the search, from trying every subset where there are few candidates, and from other
policies.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.planner.cut import CutSolver
from rematviz_engine.planner.estimate import Probes
from rematviz_engine.planner.plan import (
    CONVENTIONS,
    Plan,
    PlannedMove,
    Standing,
    find_unsafe_moves,
    measure,
    standing_of,
)
from rematviz_engine.planner.safety import Safety
from rematviz_engine.planner.search import Effort, Search
from rematviz_engine.planner.sharing import plan_of
from rematviz_engine.remat.policies.policy import Policy
from rematviz_engine.remat.result import Outcome
from rematviz_engine.remat.rules.rule import RuleContext
from rematviz_engine.remat.stage_input import StageInput

MOST_FOR_EXHAUSTIVE_SEARCH = 6

_LARGE_FUNCTION = 5000  # rows
_CUT_WORK = 40_000  # nodes handed to the solver
_PROBES = 600
_PROBES_WHEN_LARGE = 75
_TRIALS = 12_000
_GOALS_FINISHED = 3  # The estimate can be too hopeful about the highest.
_RECOUNT_WORK = 6000  # instructions edited to find the needless moves
_ROWS_PER_EDIT = 50  # Forking this many rows costs about as much as editing one.


class Measured(NamedTuple):
    plan: Plan
    standing: Standing


class Planner:
    def __init__(self, given: StageInput, context: RuleContext, model: list[Reg], most_waves: int) -> None:
        self._given = given
        self._program = given.program
        self._limits = given.limits
        self._context = context
        self._model = model
        self._most_waves = most_waves
        self._safety = Safety(context, given.subtarget)
        self._is_large = len(given.program.function.rows) > _LARGE_FUNCTION

    def choose(self, rivals: Sequence[Policy]) -> Measured:
        plans = [Plan(), *self._searched()]
        if len(self._model) <= MOST_FOR_EXHAUSTIVE_SEARCH:
            plans += self._every_subset()
        measured = [*map(self._measure, plans), *self._of_rivals(rivals)]
        best = self._best_that_is_safe(measured)
        leaner = self._without_needless_moves(best)
        return best if leaner is best or self._unsafe_moves(leaner) else leaner

    def can_recompute(self, reg: Reg) -> bool:
        return reg in self._context.in_model and self._safety.can_serve(reg, reg)

    def _best_that_is_safe(self, measured: list[Measured]) -> Measured:
        """A plan that fails the checker competes again without the moves at fault. The empty plan always passes."""
        while True:
            best = min(measured, key=lambda each: each.standing)
            unsafe = self._unsafe_moves(best)
            if not unsafe:
                return best
            measured.remove(best)
            others = [move for move in best.plan.moves if move.reg not in unsafe]
            measured.append(self._measure(replace(best.plan, moves=others)))

    def _unsafe_moves(self, measured: Measured) -> set[Reg]:
        return find_unsafe_moves(measured.plan, self._program, self._given.subtarget)

    def _measure(self, plan: Plan) -> Measured:
        return Measured(plan, measure(plan, self._program, self._limits, self._most_waves))

    def _searched(self) -> Iterator[Plan]:
        probes = Probes(self._context, self._model)
        solver = CutSolver(_CUT_WORK)
        for cautious in (True,) if self._is_large else (True, False):
            reached = self._climb(probes, self._effort(solver), cautious)
            for waves in list(reached)[-_GOALS_FINISHED:]:
                yield from self._finish(reached[waves], waves)
            against_spilling = Search(probes, self._safety, self._effort(solver), cautious)
            yield from self._finish(against_spilling, waves=None)

    def _effort(self, solver: CutSolver) -> Effort:
        return Effort(solver, _PROBES_WHEN_LARGE if self._is_large else _PROBES, _TRIALS)

    def _climb(self, probes: Probes, effort: Effort, cautious: bool) -> dict[int, Search]:
        """A search for each further wave, as long as the estimate says that it is reached."""
        reached = {}
        start = self._limits.occupancy(self._program.pressures())
        for waves in range(start + 1, self._most_waves + 1):
            if self._is_hopeless(waves):
                break
            search = Search(probes, self._safety, effort, cautious)
            search.lower(self._limits.subtarget.exact_budget_for_waves(waves))
            if self._limits.occupancy(search.estimate.peaks()) < waves:
                break
            reached[waves] = search
        return reached

    def _is_hopeless(self, waves: int) -> bool:
        """A large function at twice the budget gets only the search against spilling."""
        budget = self._limits.subtarget.exact_budget_for_waves(waves)
        return self._is_large and budget.worst_excess(self._program.pressures()) > budget.vgpr

    def _finish(self, search: Search, waves: int | None) -> Iterator[Plan]:
        budget = self._limits.spill_budget
        if waves:
            budget = budget.tightened(self._limits.subtarget.exact_budget_for_waves(waves))
        search.lower(budget)
        search.settle_limits()
        search.prune()
        if search.estimate.roots:
            if not self._is_large:
                yield plan_of(search, shares_copies=False)
            yield plan_of(search, shares_copies=True)

    def _of_rivals(self, rivals: Sequence[Policy]) -> Iterator[Measured]:
        unforced = replace(self._given, what_if=replace(self._given.what_if, force=()))
        for rival in rivals:
            result = rival.run(unforced)
            if result.outcome is Outcome.KEPT:
                moves = [PlannedMove(move.reg, move.groups) for move in result.moves]
                conventions = replace(CONVENTIONS, narrows_loads=rival.conventions.narrows_loads)
                standing = standing_of(result.program, result.moves, self._limits, self._most_waves)
                yield Measured(Plan(moves, conventions=conventions), standing)

    def _every_subset(self) -> Iterator[Plan]:
        movable = [reg for reg in reversed(self._model) if self._safety.can_serve(reg, reg)]
        for size in range(1, len(movable) + 1):
            for subset in filter(self._is_safe_together, combinations(movable, size)):
                per_region = [self._copy_per_region(reg) for reg in subset]
                per_user = [_copy_per_user(move) for move in per_region]
                yield Plan(per_region, frozenset(subset))
                if per_user != per_region:
                    yield Plan(per_user, frozenset(subset))

    def _is_safe_together(self, subset: tuple[Reg, ...]) -> bool:
        return all(self._safety.can_serve(member, root) for root in subset for member in self._chain(root, subset))

    def _chain(self, root: Reg, chained: tuple[Reg, ...]) -> list[Reg]:
        chain = [root]
        for reg in chain:
            chain += [read for read in self._context.inputs(reg) if read in chained and read not in chain]
        return chain

    def _copy_per_region(self, reg: Reg) -> PlannedMove:
        groups = self._context.users_by_region(reg).values()
        return PlannedMove(reg, [[user.position for user in group] for group in groups])

    def _without_needless_moves(self, best: Measured) -> Measured:
        """Try the plan without each of its moves, the last first, as far as the effort allows."""
        cost = best.standing.instructions + len(self._program.function.rows) // _ROWS_PER_EDIT
        tries = _RECOUNT_WORK // max(cost, 1)
        for planned in list(reversed(best.plan.moves))[:tries]:
            others = [move for move in best.plan.moves if move is not planned]
            fewer = self._measure(replace(best.plan, moves=others))
            if fewer.standing.shortfall <= best.standing.shortfall:
                best = fewer
        return best


def _copy_per_user(move: PlannedMove) -> PlannedMove:
    return PlannedMove(move.reg, [[position] for group in move.groups for position in group])
