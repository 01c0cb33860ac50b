"""Choose which plans to try for one kernel: one for each occupancy, aimed lower wherever the allocator needs more."""

from collections.abc import Callable, Mapping

from rematviz_engine.analysis.program import Program
from rematviz_engine.assess.built import residency_of
from rematviz_engine.optimizer.ranking import added_spills, is_no_worse
from rematviz_engine.optimizer.trials import Trials
from rematviz_engine.planner.best import Planning
from rematviz_engine.planner.searching import Measured
from rematviz_engine.record.schema import Built
from rematviz_engine.target.pressure import Budget, Excess, Pressure
from rematviz_engine.toolchain.building import Finish

_ATTEMPTS = 4  # at one occupancy
_SHARES_OF_THE_SPILLS = (0.125, 0.25, 0.5, 1, 2)  # to be freed. The cheap ones are for a low cap on work.
_NEAR_MISS = 0.1  # of a budget, which rescheduling may still make up
_SMALLEST_STEP = 2  # registers
_SCRATCH_PER_VGPR = 4  # bytes

Results = Mapping[Finish, Built]


class Exploration:
    def __init__(
        self,
        trials: Trials,
        planning: Planning,
        callees: Mapping[str, Program],
        progress: Callable[[str], None],
        needs_kept_order: bool,
    ) -> None:
        """All functions of a module are finished in one way, so with `needs_kept_order` the other is not enough."""
        self._trials = trials
        self._planning = planning
        self._callees = callees
        self._progress = progress
        self._needs_kept_order = needs_kept_order
        self._baseline = trials.own.built
        self._limits = trials.own.given.limits
        self._tried: dict[object, Results] = {}

    def explore(self, goal: int | None) -> None:
        if self._baseline.scratch_bytes and self._baseline.vgpr_spills != 0:
            self._against_spilling()
        if self._baseline.has_unknown_lds:
            return
        settings = self._trials.own.given.settings
        for waves in residency_of(settings, self._baseline.lds_bytes).steps(self._limits.llvms_wave_cap):
            so_far = self._waves_so_far()
            if (goal and so_far >= goal) or (waves > so_far and not self.aim_at(waves)):
                return

    @property
    def was_cut_short(self) -> bool:
        return self._planning.planner.is_exhausted

    def match_the_compiler(self) -> None:
        """Look for a build that is merely no worse."""
        self.aim_at(self._baseline.occupancy or 1)
        if self._baseline.scratch_bytes and not self._reached():
            self._against_spilling()

    def _reached(self) -> list[int]:
        trials = self._trials.acceptable
        counted = (each for each in trials if each.finish is Finish.KEPT or not self._needs_kept_order)
        return [each.option.occupancy or 0 for each in counted]

    def _waves_so_far(self) -> int:
        return max([self._baseline.occupancy or 0, *self._reached()])

    def aim_at(self, waves: int) -> bool:
        """Whether that occupancy was reached."""
        allowed = self._planning.planner.budget_for(waves)
        budget = allowed
        for attempt in range(1, _ATTEMPTS + 1):
            self._progress(f"aiming at {waves} waves, attempt {attempt}")
            measured = self._planning.planner.for_budget(budget)
            pressures = measured.effect.pressures
            if self._trials.is_stopped or allowed.worst_excess(pressures) > _NEAR_MISS * allowed.vgpr:
                return False
            results = self._try(measured, waves)
            if max(self._reached(), default=0) >= waves:
                return True
            if not results or budget.worst_excess(pressures):  # The planner can go no lower.
                return False
            budget = _below(
                budget, pressures, min((self._miss(each, waves) for each in self._counted(results)), key=sum)
            )
        return False

    def _counted(self, results: Results) -> list[Built]:
        is_kept_alone = self._needs_kept_order and Finish.KEPT in results
        return [results[Finish.KEPT]] if is_kept_alone else list(results.values())

    def _miss(self, built: Built, waves: int) -> Excess:
        """How many fewer registers the allocator would have had to use."""
        subtarget = self._limits.subtarget
        used = Pressure(built.sgprs, built.vgprs, built.agprs)
        fitting = (count for count in range(used.sgpr + 1) if subtarget.occupancy_with_sgprs(count) >= waves)
        spilled_sgprs, spilled_vgprs = added_spills(built, self._baseline)
        miss = Excess(
            sgprs=used.sgpr - max(fitting, default=used.sgpr) + spilled_sgprs,
            vector_registers=subtarget.exact_budget_for_waves(waves).vector_excess(used) + spilled_vgprs,
        )
        return miss if any(miss) else Excess(0, _SMALLEST_STEP)

    def _against_spilling(self) -> None:
        """Free a growing share of as many registers as the compiler spills."""
        allowed = self._limits.spill_budget
        pressures = self._trials.own.given.program.pressures()
        over = allowed.worst_excesses(pressures)
        spilled = max(over.vector_registers, self._baseline.scratch_bytes // _SCRATCH_PER_VGPR)
        as_it_is = allowed.lowered(Excess(0, -over.vector_registers))
        for attempt, share in enumerate(_SHARES_OF_THE_SPILLS, 1):
            self._progress(f"against spilling, attempt {attempt}")
            budget = _below(as_it_is, pressures, Excess(0, max(round(share * spilled), _SMALLEST_STEP)))
            measured = self._planning.planner.for_budget(budget)
            results = self._counted(self._try(measured, goal=None))
            is_done = any(not each.scratch_bytes and is_no_worse(each, self._baseline) for each in results)
            is_out_of_moves = budget.worst_excesses(measured.effect.pressures).vector_registers
            if is_done or is_out_of_moves or self._trials.is_stopped:
                return

    def _try(self, measured: Measured, goal: int | None) -> Results:
        """A plan is built once."""
        plan = measured.plan
        key = (tuple((move.reg, tuple(map(tuple, move.groups))) for move in plan.moves), plan.chained)
        if key not in self._tried:
            self._tried[key] = self._trials.run(self._planning.run(plan, goal), self._callees)
        return self._tried[key]


def _below(budget: Budget, pressures: list[Pressure], miss: Excess) -> Budget:
    """Lower by `miss` than what the code holds, which may be below the budget already."""
    sgpr_room = min(budget.sgpr - pressure.sgpr for pressure in pressures)
    vector_room = min(map(budget.vector_room, pressures))
    return budget.lowered(
        Excess(
            sgprs=miss.sgprs and miss.sgprs + max(sgpr_room, 0),
            vector_registers=miss.vector_registers and miss.vector_registers + max(vector_room, 0),
        )
    )
