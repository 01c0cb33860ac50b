"""One function's result. Three choices lead to it: whose order, who decides, and what a compiler did."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from rematviz_engine.assess import agreement, caveats, warnings
from rematviz_engine.assess.agreement import Agreement
from rematviz_engine.assess.built import describe_build
from rematviz_engine.assess.caveats import Uncounted, find_uncounted, without_a_build
from rematviz_engine.assess.figures import measure_figures
from rematviz_engine.attribution.causes import Cause, Peak, find_causes, find_peak
from rematviz_engine.attribution.sources import ReadFile, Sources, map_sources
from rematviz_engine.findings import Finding
from rematviz_engine.llvm.assembly import Assembled
from rematviz_engine.llvm.finish import CalleesUndefined, Finished
from rematviz_engine.llvm.order import CompilerOutcome
from rematviz_engine.mir.debug_info import DebugInfo
from rematviz_engine.mir.ir import IrModule
from rematviz_engine.options.settings import Settings
from rematviz_engine.record.schema import Built, Figures
from rematviz_engine.remat.policies.policy import Policy
from rematviz_engine.remat.result import StageResult
from rematviz_engine.remat.stage_input import StageInput


class OrderSource(StrEnum):
    UPLOAD = "as-is"
    COMPILER = "llc"
    LOG = "log"


@dataclass(frozen=True, slots=True)
class Order:
    """The function in the order that the stage receives."""

    source: OrderSource
    given: StageInput
    warnings: Sequence[Finding] = ()
    is_final: bool = False  # The scheduler is done with it.


class Decider(StrEnum):
    POLICY = "engine"
    LOG = "log"
    DIFFERENCE = "diff"


@dataclass(frozen=True, slots=True)
class Decision:
    decider: Decider
    shown: StageResult  # the run that the steps tell
    own: StageResult  # the policy's, which in a replay is another
    warnings: Sequence[Finding] = ()
    check_prefix: str | None = None  # of the CHECK lines that are replayed


@dataclass(frozen=True, slots=True, kw_only=True)
class Origin:
    """What there is to know of the function's source."""

    ir: IrModule
    debug: DebugInfo
    read_file: ReadFile
    is_compiled: bool  # to MIR, from what was uploaded
    is_less_detailed: bool = False  # Fuller debug information would have changed the code.


@dataclass(frozen=True, slots=True, kw_only=True)
class FunctionResult:
    policy: Policy
    order: Order
    decision: Decision
    agreement: Agreement | None
    figures: Figures
    built: Built | None
    finished: Finished | None  # None where no compiler was asked
    sources: Sources
    peak: Peak | None
    causes: Sequence[Cause]
    uncounted: Uncounted
    is_from_triton: bool
    is_compiled: bool
    is_less_detailed: bool
    warnings: Sequence[Finding]  # those found in assessing it
    is_finished_plan: bool = False  # `built` is of these moves, and not the compiler's own build.

    @property
    def resident_waves(self) -> int:
        """Going by the pressure after the stage. A function that is no kernel has no work-groups of its own."""
        stage = self.decision.shown
        settings = stage.given.settings
        return settings.residency.waves(stage.occupancy) if settings.convention else stage.occupancy


def assess(
    policy: Policy,
    order: Order,
    decision: Decision,
    outcome: CompilerOutcome | None,
    build: Finished | None,
    origin: Origin,
) -> FunctionResult:
    stage = decision.shown
    figures = measure_figures(stage, policy, decision.own.obstacle)
    compared = agreement.compare_moves(outcome, policy, decision.own) if outcome else None
    sources = map_sources(stage, origin.debug, origin.read_file)
    peak = find_peak(stage, figures.limiter, sources, origin.debug) if figures.limiter else None
    uncounted = find_uncounted(stage.program, peak)
    built = describe_build(build, stage.given.settings) if isinstance(build, Assembled) else None
    return FunctionResult(
        policy=policy,
        order=order,
        decision=decision,
        agreement=compared,
        figures=figures,
        built=built,
        finished=build,
        sources=sources,
        peak=peak,
        causes=find_causes(stage.program, peak, sources) if peak else [],
        uncounted=uncounted,
        is_compiled=origin.is_compiled,
        is_less_detailed=origin.is_less_detailed,
        is_from_triton=origin.ir.is_from_triton,
        warnings=[
            *_about_the_run(policy, decision),
            *about_the_build(stage.given.settings, build, built, origin.ir),
            *([] if built else _about_the_uncounted(stage, figures, uncounted)),
            *(_about_the_compiler(policy, decision, compared) if compared else ()),
        ],
    )


def about_the_build(
    settings: Settings, build: Finished | None, built: Built | None, ir: IrModule
) -> Iterator[Finding]:
    if settings.dynamic_lds_bytes is None:
        yield warnings.UnknownDynamicLds(ir.is_from_triton)
    if built and built.occupancy == 0:
        yield warnings.CannotLaunch()
    if isinstance(build, CalleesUndefined):
        yield warnings.UndefinedCallees(build.names)
    elif build and not isinstance(build, Assembled):
        yield warnings.NotBuilt(build)


def _about_the_uncounted(
    stage: StageResult, figures: Figures, uncounted: Uncounted
) -> Iterator[Finding]:
    yield from caveats.about_physical_registers(stage, figures)
    yield from without_a_build(stage, uncounted)


def _about_the_run(policy: Policy, decision: Decision) -> Iterator[Finding]:
    stage = decision.shown
    yield from caveats.about_the_input(stage.given)
    if policy.models_llvm and not decision.check_prefix:  # Which LLVM wrote those is unknown.
        yield from caveats.about_llvms_counts(stage)
    if decision.decider is Decider.POLICY:
        yield from caveats.about_overlooked_regions(stage, policy)
    if (
        decision.decider is not Decider.DIFFERENCE
    ):  # There the later version says what was recorded.
        yield from caveats.about_recorded_occupancy(stage)


def _about_the_compiler(
    policy: Policy, decision: Decision, compared: Agreement
) -> Iterator[Finding]:
    # Two versions do not show the order that the stage received, on which the policy's moves
    # depend.
    if policy.models_llvm and decision.decider is not Decider.DIFFERENCE:
        yield from agreement.about_disagreement(compared, decision.own)
    is_replay = decision.decider is not Decider.POLICY
    if decision.check_prefix:  # Their moves are shown in an order that the stage never saw.
        return
    if is_replay or (policy.models_llvm and compared.has_same_moves):
        yield from agreement.about_rescheduling(compared, decision.shown)
