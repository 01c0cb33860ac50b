"""Gather plans, count each exactly, and choose the one that does best.

Plans come from the search, from trying every subset where there are few candidates, and from other
policies.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.planner.plan import Plan, PlannedMove, effect_of, find_unsafe_moves
from rematviz_engine.planner.safety import Safety
from rematviz_engine.planner.searching import Measured, Searches
from rematviz_engine.planner.standing import Standing, Yardstick
from rematviz_engine.planner.subsets import every_subset
from rematviz_engine.planner.units import Units
from rematviz_engine.remat.conventions import UNRESTRICTED
from rematviz_engine.remat.policies.policy import Policy
from rematviz_engine.remat.result import Outcome
from rematviz_engine.remat.stage_input import StageInput
from rematviz_engine.target.pressure import Budget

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
        return self._choose([*self._for_any_budget, *self._searched(budget)], self._yardstick(1, budget))

    def budget_for(self, waves: int) -> Budget:
        return self._limits.spill_budget.tightened(self._limits.subtarget.exact_budget_for_waves(waves))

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
                    UNRESTRICTED, narrows_loads=rival.conventions.narrows_loads, skips_unread_defs=False
                )
                effect = effect_of(result.program, result.moves)
                yield Measured(Plan(moves, conventions=conventions), effect, has_passed_checker=not result.faults)

    def _searched(self, budget: Budget) -> list[Measured]:
        """A large function at twice its registers has more peaks than the effort reaches. LLVM's plan has to do."""
        allowed = self._limits.spill_budget
        is_hopeless = self._searches.is_large and allowed.worst_excess(self._before) > allowed.vgpr
        return self._searches.within(budget) if budget.worst_excess(self._before) and not is_hopeless else []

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
