"""Try plans for one kernel, and keep those that are safe and no worse than the compiler's own.

`Trials` has the compiler finish a plan, and judges the build. `Exploration` chooses the plans: one
for each occupancy, aimed lower wherever the allocator needs more.
"""

from collections import Counter
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from msgspec import Struct, structs

from rematviz_engine.allocation.work import Work, as_price, work_of
from rematviz_engine.analysis.program import Program
from rematviz_engine.assess.built import describe_build, residency_of
from rematviz_engine.checker.faults import Fault
from rematviz_engine.errors import InputError
from rematviz_engine.findings import Severity
from rematviz_engine.llvm.assembly import Assembled, Assembly
from rematviz_engine.llvm.compiler import CompilerError, CompilerLimitError
from rematviz_engine.llvm.difference import Difference
from rematviz_engine.llvm.finish import Builder, Finish, LossError, ModuleBuild, read_build
from rematviz_engine.mir.debug_info import DebugInfo
from rematviz_engine.optimize.plans import PlanFigures, added_spills, is_no_worse
from rematviz_engine.options.settings import Settings
from rematviz_engine.pipeline.upload import Progress
from rematviz_engine.record.schema import Built, FileLine
from rematviz_engine.remat.planner.best import Planning
from rematviz_engine.remat.planner.styles import Measured
from rematviz_engine.remat.policies.replay import check_difference
from rematviz_engine.remat.result import StageResult
from rematviz_engine.remat.stage_input import StageInput
from rematviz_engine.target.pressure import Budget, Excess, Pressure

_ATTEMPTS = 4  # at one occupancy
_SHARES_OF_THE_SPILLS = (0.125, 0.25, 0.5, 1, 2)  # to free. Cheap ones are for a low cap on work.
_NEAR_MISS = 0.1  # of a budget, which rescheduling may still make up
_LINES_NAMED = 5
_SMALLEST_STEP = 2  # registers
_SCRATCH_PER_VGPR = 4  # bytes

Results = Mapping[Finish, Built]


class OwnBuild(Struct, frozen=True, kw_only=True):
    """One function, and what the compiler makes of it by itself."""

    given: StageInput  # in the order that the compiler's stage receives
    built: Built
    work: Work
    fault: Fault | None  # in the moves of the compiler's own stage
    has_calls: bool

    @property
    def name(self) -> str:
        return self.given.program.function.name

    @property
    def is_kernel(self) -> bool:
        return self.built.occupancy is not None

    @property
    def to_beat(self) -> Built | None:
        """If the compiler's own is broken, a safe build is worth having with no gain."""
        return None if self.fault else self.built

    def read_from(self, build: ModuleBuild, compiler: str) -> Assembled:
        found = read_build(Assembly(compiler, build.assembly), self.name, self.given.settings)
        if not isinstance(found, Assembled):
            raise CompilerError(f"its assembly does not state the figures of {self.name}")
        return found

    def built_in(self, build: ModuleBuild, compiler: str) -> Built:
        """While the size of its LDS is unknown, so is whether another wave could be resident."""
        built = describe_build(self.read_from(build, compiler), self.given.settings)
        if built.has_unknown_lds and self.built.occupancy:
            return structs.replace(built, occupancy=min(built.occupancy or 0, self.built.occupancy))
        return built


class Trial(Struct, frozen=True, eq=False):
    stage: StageResult
    finish: Finish
    option: PlanFigures
    whole_module: ModuleBuild | None  # if the trial built it anyway


def find_compilers_fault(before: Program, after: Program, settings: Settings) -> Fault | None:
    """The first error in the moves between the two. Any other change is the compiler's affair."""
    with suppress(InputError):
        faults = check_difference(Difference(before, after), settings)
        return next((fault for fault in faults if fault.severity is Severity.ERROR), None)
    return None


class Trials:
    def __init__(
        self, own: OwnBuild, builder: Builder, scheduled: Mapping[str, Program], debug: DebugInfo
    ) -> None:
        """`scheduled` has each function of the module in its order for `Finish.KEPT`."""
        self.own = own
        self.acceptable: list[Trial] = []
        self.builds = 0
        self.unsafe = 0  # plans with a finding
        self.was_cut_short = False  # by the limit on the planner's effort
        self.failure: LossError | CompilerError | None = None  # the latest
        self._builder = builder
        self._scheduled = scheduled
        self._debug = debug
        self._only = None if len(scheduled) == 1 or own.has_calls else own.name

    @property
    def is_stopped(self) -> bool:
        """Another plan would fail in the same way."""
        return isinstance(self.failure, LossError | CompilerLimitError)

    @property
    def gains_waves(self) -> bool:
        return any(trial.option.occupancy != self.own.built.occupancy for trial in self.acceptable)

    def run(self, stage: StageResult) -> Results:
        """What each way of finishing gave, acceptable or not."""
        if stage.faults:
            self.unsafe += 1
            return {}
        with ThreadPoolExecutor(len(Finish)) as pool:
            builds = list(pool.map(partial(self._build, stage), Finish))
        self.builds += len(Finish)
        results = {}
        for finish, build in zip(Finish, builds, strict=True):
            if build and (built := self._judge(stage, finish, build)):
                results[finish] = built
        return results

    def _build(self, stage: StageResult, finish: Finish) -> ModuleBuild | None:
        others = self._scheduled if finish is Finish.KEPT else {}
        try:
            return self._builder.build({**others, self.own.name: stage.program}, finish, self._only)
        except (LossError, CompilerError) as error:
            self.failure = error
            return None

    def _judge(self, stage: StageResult, finish: Finish, build: ModuleBuild) -> Built | None:
        own = self.own
        try:
            built = own.built_in(build, self._builder.compiler.version)
            is_acceptable = is_no_worse(built, own.built) and self._is_safe(stage, finish)
        except CompilerError as error:
            self.failure = error
            return None
        if is_acceptable:
            work = work_of(Assembly(built.compiler, build.assembly), own.name)
            changes = stage.program.changes.items()
            copies = (row for position, row in changes if row and position != int(position))
            option = PlanFigures(
                **structs.asdict(built),
                added_work_percent=as_price(work.growth_over(own.work)),
                moves=len(stage.moves) if stage.moved else 0,
                repeated_loads=sum("load" in row.shape.traits for row in copies),
                order=finish.value,
                spills_in_loops=work.spills_in_loops,
                lines=self._recomputed_lines(stage),
            )
            self.acceptable.append(Trial(stage, finish, option, None if self._only else build))
        return built

    def _is_safe(self, stage: StageResult, finish: Finish) -> bool:
        """Rescheduling runs LLVM's stage, so its moves are checked."""
        if finish is Finish.KEPT:
            return True
        before, after = self._builder.reschedule(stage.program)
        fault = find_compilers_fault(before, after, self.own.given.settings)
        self.unsafe += bool(fault)
        return not fault

    def _recomputed_lines(self, stage: StageResult) -> list[FileLine]:
        defs = self.own.given.program.defs
        originals = (defs[reg][0] for reg in stage.moved if reg < len(defs) and defs[reg])
        locations = filter(None, (self._debug.location(row.text) for row in originals))
        counts = Counter(location.innermost for location in locations)
        return [FileLine(*line) for line, _ in counts.most_common(_LINES_NAMED)]


class Exploration:
    def __init__(
        self, trials: Trials, planning: Planning, progress: Progress, needs_kept_order: bool
    ) -> None:
        """A module is finished in one way, so with `needs_kept_order` the other is not enough."""
        self._trials = trials
        self._planning = planning
        self._progress = progress
        self._needs_kept_order = needs_kept_order
        self._baseline = trials.own.built
        self._limits = trials.own.given.limits
        self._tried: dict[object, Results] = {}

    def explore(self, goal: int | None) -> None:
        baseline = self._baseline
        if baseline.scratch_bytes and baseline.vgpr_spills != 0:
            self._against_spilling()
        if not baseline.has_unknown_lds:
            residency = residency_of(self._trials.own.given.settings, baseline.lds_bytes)
            for waves in residency.steps(self._limits.llvms_wave_cap):
                so_far = max([baseline.occupancy or 0, *self._reached()])
                if (goal and so_far >= goal) or (waves > so_far and not self._aim_at(waves)):
                    break
        self._trials.was_cut_short = self._planning.planner.is_exhausted

    def match_the_compiler(self) -> None:
        """Look for a build that is merely no worse."""
        self._aim_at(self._baseline.occupancy or 1)
        if self._baseline.scratch_bytes and not self._reached():
            self._against_spilling()

    def _reached(self) -> list[int]:
        trials = self._trials.acceptable
        if self._needs_kept_order:
            trials = [each for each in trials if each.finish is Finish.KEPT]
        return [each.option.occupancy or 0 for each in trials]

    def _aim_at(self, waves: int) -> bool:
        """Whether that occupancy was reached."""
        allowed = self._planning.planner.budget_for(waves)
        budget = allowed
        for attempt in range(1, _ATTEMPTS + 1):
            self._progress(f"aiming at {waves} waves, attempt {attempt}")
            measured = self._planning.planner.for_budget(budget)
            pressures = measured.effect.pressures
            is_out_of_reach = allowed.worst_excess(pressures) > _NEAR_MISS * allowed.vgpr
            if self._trials.is_stopped or is_out_of_reach:
                return False
            results = self._try(measured, waves)
            if max(self._reached(), default=0) >= waves:
                return True
            if not results or budget.worst_excess(pressures):  # The planner can go no lower.
                return False
            misses = (self._miss(each, waves) for each in self._counted(results))
            budget = _below(budget, pressures, min(misses, key=sum))
        return False

    def _counted(self, results: Results) -> list[Built]:
        is_kept_alone = self._needs_kept_order and Finish.KEPT in results
        return [results[Finish.KEPT]] if is_kept_alone else list(results.values())

    def _miss(self, built: Built, waves: int) -> Excess:
        """How many fewer registers the allocator would have had to use."""
        subtarget = self._limits.subtarget
        used = Pressure(built.sgprs, built.vgprs, built.agprs)
        counts = range(used.sgpr + 1)
        fitting = (count for count in counts if subtarget.occupancy_with_sgprs(count) >= waves)
        sgprs = used.sgpr - max(fitting, default=used.sgpr)
        vector_registers = subtarget.exact_budget_for_waves(waves).vector_excess(used)
        spilled_sgprs, spilled_vgprs = added_spills(built, self._baseline)
        miss = Excess(sgprs + spilled_sgprs, vector_registers + spilled_vgprs)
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
            step = max(round(share * spilled), _SMALLEST_STEP)
            budget = _below(as_it_is, pressures, Excess(0, step))
            measured = self._planning.planner.for_budget(budget)
            results = self._counted(self._try(measured, goal=None))
            is_done = any(
                not each.scratch_bytes and is_no_worse(each, self._baseline) for each in results
            )
            is_out_of_moves = budget.worst_excesses(measured.effect.pressures).vector_registers
            if is_done or is_out_of_moves or self._trials.is_stopped:
                return

    def _try(self, measured: Measured, goal: int | None) -> Results:
        """A plan is built once."""
        plan = measured.plan
        moves = tuple((move.reg, tuple(map(tuple, move.groups))) for move in plan.moves)
        key = moves, plan.chained
        if key not in self._tried:
            self._tried[key] = self._trials.run(self._planning.run(plan, goal))
        return self._tried[key]


def _below(budget: Budget, pressures: list[Pressure], miss: Excess) -> Budget:
    """Lower by `miss` than what the code holds, which may be below the budget already."""
    sgpr_room = min(budget.sgpr - pressure.sgpr for pressure in pressures)
    vector_room = min(map(budget.vector_room, pressures))
    sgprs = miss.sgprs and miss.sgprs + max(sgpr_room, 0)
    vector_registers = miss.vector_registers and miss.vector_registers + max(vector_room, 0)
    return budget.lowered(Excess(sgprs, vector_registers))
