"""One function's result. Three choices lead to it: whose order, who decides, and what a compiler did."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from rematviz_engine.assess import agreement, caveats
from rematviz_engine.assess.agreement import Agreement
from rematviz_engine.assess.figures import measure_figures
from rematviz_engine.findings import Finding
from rematviz_engine.record.schema import Figures
from rematviz_engine.remat.policies.policy import Policy
from rematviz_engine.remat.result import StageResult
from rematviz_engine.remat.stage_input import StageInput
from rematviz_engine.toolchain.outcome import CompilerOutcome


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
    is_final: bool = False  # The user says that the scheduler is done with it.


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


@dataclass(frozen=True, slots=True, kw_only=True)
class FunctionResult:
    policy: Policy
    order: Order
    decision: Decision
    agreement: Agreement | None
    figures: Figures
    warnings: Sequence[Finding]  # those found in assessing it


def assess(policy: Policy, order: Order, decision: Decision, outcome: CompilerOutcome | None) -> FunctionResult:
    figures = measure_figures(decision.shown, policy, decision.own.obstacle)
    compared = agreement.compare_moves(outcome, policy, decision.own) if outcome else None
    warnings = list(_about_the_run(policy, decision, figures))
    if compared:
        warnings += _about_the_compiler(policy, decision, compared)
    return FunctionResult(
        policy=policy, order=order, decision=decision, agreement=compared, figures=figures, warnings=warnings
    )


def _about_the_run(policy: Policy, decision: Decision, figures: Figures) -> Iterator[Finding]:
    stage = decision.shown
    yield from caveats.about_the_input(stage.given)
    if policy.models_llvm:
        yield from caveats.about_llvms_counts(stage)
    if decision.decider is not Decider.DIFFERENCE:  # There the later version says what was recorded.
        yield from caveats.about_recorded_occupancy(stage)
    yield from caveats.about_physical_registers(stage, figures)


def _about_the_compiler(policy: Policy, decision: Decision, compared: Agreement) -> Iterator[Finding]:
    if policy.models_llvm:
        yield from agreement.about_disagreement(compared, decision.own)
    is_replay = decision.decider is not Decider.POLICY
    if is_replay or (policy.models_llvm and compared.has_same_moves):
        yield from agreement.about_rescheduling(compared, decision.shown)
