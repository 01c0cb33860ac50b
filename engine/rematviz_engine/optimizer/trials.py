"""Finish one kernel's plans with the compiler, and keep those that are safe and no worse than its own build."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from msgspec import structs

from rematviz_engine.analysis.program import Program
from rematviz_engine.assess.built import describe_build
from rematviz_engine.checker.faults import Fault
from rematviz_engine.errors import InputError
from rematviz_engine.findings import Severity
from rematviz_engine.optimizer.ranking import is_no_worse
from rematviz_engine.planner.cost import executed_instructions
from rematviz_engine.record.schema import Built
from rematviz_engine.record.waves import WavesOption
from rematviz_engine.remat.policies.replay_difference import check_difference
from rematviz_engine.remat.result import StageResult
from rematviz_engine.remat.stage_input import StageInput
from rematviz_engine.setup.function_settings import Settings
from rematviz_engine.toolchain.assembly import Assembled, Assembly
from rematviz_engine.toolchain.building import Builder, Finish, LossError, Product
from rematviz_engine.toolchain.compiler import CompilerError, CompilerLimitError
from rematviz_engine.toolchain.finishing import read_build
from rematviz_engine.toolchain.matching import Difference


@dataclass(frozen=True, slots=True, kw_only=True)
class OwnBuild:
    """One function, and what the compiler makes of it by itself."""

    given: StageInput  # in the order that the compiler's stage receives
    built: Built
    work: float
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
        """If the compiler's own is broken, a safe build is worth having though it gains nothing."""
        return None if self.fault else self.built

    def read_from(self, product: Product, compiler: str) -> Assembled:
        build = read_build(Assembly(compiler, product.assembly), self.name, self.given.settings)
        if not isinstance(build, Assembled):
            raise CompilerError(f"its assembly does not state the figures of {self.name}")
        return build

    def built_in(self, product: Product, compiler: str) -> Built:
        """While the size of its LDS is unknown, so is whether another wave could be resident."""
        built = describe_build(self.read_from(product, compiler), self.given.settings)
        if built.has_unknown_lds and self.built.occupancy:
            return structs.replace(built, occupancy=min(built.occupancy or 0, self.built.occupancy))
        return built


@dataclass(frozen=True, slots=True, kw_only=True)
class Trial:
    stage: StageResult
    finish: Finish
    option: WavesOption


def find_compilers_fault(before: Program, after: Program, settings: Settings) -> Fault | None:
    """The first error in the moves between the two. What is no move is the compiler's own affair."""
    with suppress(InputError):
        faults = check_difference(Difference(before, after), settings)
        return next((fault for fault in faults if fault.severity is Severity.ERROR), None)
    return None


class Trials:
    def __init__(self, own: OwnBuild, builder: Builder, is_alone: bool) -> None:
        """`is_alone` says that the module has no other function."""
        self.own = own
        self.acceptable: list[Trial] = []
        self.builds = 0
        self.unsafe = 0  # plans with a finding
        self.was_cut_short = False  # by the limit on the planner's effort
        self.failure: LossError | CompilerError | None = None  # the latest
        self._builder = builder
        self._only = None if is_alone or own.has_calls else own.name
        self._whole_modules: dict[int, Product] = {}

    @property
    def is_stopped(self) -> bool:
        """Another plan would fail in the same way."""
        return isinstance(self.failure, LossError | CompilerLimitError)

    @property
    def gains_waves(self) -> bool:
        return any(trial.option.occupancy != self.own.built.occupancy for trial in self.acceptable)

    def whole_module(self, trial: Trial) -> Product | None:
        """If the trial built it anyway."""
        return self._whole_modules.get(id(trial))

    def run(self, stage: StageResult, callees: Mapping[str, Program]) -> dict[Finish, Built]:
        """What each way of finishing gave, acceptable or not. `callees` are in their order for `Finish.KEPT`."""
        if stage.faults:
            self.unsafe += 1
            return {}
        with ThreadPoolExecutor(len(Finish)) as pool:
            products = dict(zip(Finish, pool.map(partial(self._build, stage, callees), Finish), strict=True))
        self.builds += len(Finish)
        judged = {finish: self._judge(stage, finish, product) for finish, product in products.items() if product}
        return {finish: built for finish, built in judged.items() if built}

    def _build(self, stage: StageResult, callees: Mapping[str, Program], finish: Finish) -> Product | None:
        versions = {**(callees if finish is Finish.KEPT else {}), self.own.name: stage.program}
        try:
            return self._builder.build(versions, finish, self._only)
        except (LossError, CompilerError) as error:
            self.failure = error
            return None

    def _judge(self, stage: StageResult, finish: Finish, product: Product) -> Built | None:
        own = self.own
        try:
            built = own.built_in(product, self._builder.compiler.version)
            code = self._code_of(stage, finish) if is_no_worse(built, own.built) else None
        except CompilerError as error:
            self.failure = error
            return None
        if code:
            trial = Trial(stage=stage, finish=finish, option=self._priced(built, stage, finish, code))
            self.acceptable.append(trial)
            if self._only is None:
                self._whole_modules[id(trial)] = product
        return built

    def _code_of(self, stage: StageResult, finish: Finish) -> Program | None:
        """What the allocator receives. LLVM's stage runs in rescheduling, and its moves are checked like ours."""
        if finish is Finish.KEPT:
            return stage.program
        before, after = self._builder.reschedule(stage.program)
        if find_compilers_fault(before, after, self.own.given.settings):
            self.unsafe += 1
            return None
        return after

    def _priced(self, built: Built, stage: StageResult, finish: Finish, code: Program) -> WavesOption:
        growth = executed_instructions(code) / self.own.work - 1 if self.own.work else 0
        copies = (row for position, row in stage.program.changes.items() if row and position != int(position))
        return WavesOption(
            **structs.asdict(built),
            added_work_percent=round(max(100 * growth, 0.0), 1),
            moves=len(stage.moves) if stage.moved else 0,
            repeated_loads=sum("load" in row.shape.traits for row in copies),
            order=finish.value,
        )
