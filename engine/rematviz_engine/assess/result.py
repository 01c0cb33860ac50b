"""One function's result, from three choices: whose order, who decides, and what a compiler did."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from msgspec import Struct

from rematviz_engine.assess import caveats
from rematviz_engine.assess.agreement import Agreement, compare_moves
from rematviz_engine.assess.built import describe_build
from rematviz_engine.assess.figures import measure_figures
from rematviz_engine.attribution.causes import (
    Cause,
    Peak,
    Sorted,
    find_causes,
    find_peak,
    sort_peak,
)
from rematviz_engine.attribution.sources import ReadLines, Sources, map_sources
from rematviz_engine.findings import Finding
from rematviz_engine.llvm.assembly import Assembled
from rematviz_engine.llvm.finish import Finished
from rematviz_engine.llvm.order import CompilerOutcome
from rematviz_engine.mir.debug_info import DebugInfo
from rematviz_engine.mir.ir import IrModule
from rematviz_engine.mir.source import Module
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


class Decision(Struct, frozen=True):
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
    read_lines: ReadLines
    is_compiled: bool  # to MIR, from what was uploaded
    is_less_detailed: bool = False  # Fuller debug information would have changed the code.
    fuller: Module | None = None  # MIR with that information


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
    at_peak: Sorted
    causes: Sequence[Cause]
    uncounted: caveats.Uncounted
    origin: Origin
    warnings: Sequence[Finding]  # of how the modelled LLVM sees the code
    is_finished_plan: bool = False  # `built` is of these moves, and not the compiler's own build.

    @property
    def stage(self) -> StageResult:
        return self.decision.shown

    @property
    def resident_waves(self) -> int:
        """By the pressure after the stage. Only a kernel has work-groups of its own."""
        settings = self.stage.given.settings
        waves = self.stage.occupancy
        return settings.residency.waves(waves) if settings.convention else waves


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
    sources = map_sources(stage, origin.debug, origin.read_lines)
    peak = find_peak(stage, figures.limiter, sources, origin.debug) if figures.limiter else None
    at_peak = sort_peak(stage.program, peak, origin.debug) if peak else {}
    return FunctionResult(
        policy=policy,
        order=order,
        decision=decision,
        agreement=compare_moves(outcome, policy, decision.own) if outcome else None,
        figures=figures,
        built=describe_build(build, stage.given.settings) if isinstance(build, Assembled) else None,
        finished=build,
        sources=sources,
        peak=peak,
        at_peak=at_peak,
        causes=find_causes(stage.program, peak, at_peak, sources) if peak else [],
        uncounted=caveats.find_uncounted(stage.program, peak),
        origin=origin,
        warnings=list(_about_the_run(policy, decision)),
    )


def _about_the_run(policy: Policy, decision: Decision) -> Iterator[Finding]:
    stage = decision.shown
    if policy.models_llvm and not decision.check_prefix:  # Which LLVM wrote those is unknown.
        yield from caveats.about_llvms_counts(stage)
    if decision.decider is Decider.POLICY:
        yield from caveats.about_overlooked_regions(stage, policy)
    if decision.decider is not Decider.DIFFERENCE:  # There the later version has the record.
        yield from caveats.about_recorded_occupancy(stage)
