"""A function's summary: its figures with their sentences, in plain JSON types."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import structs

from rematviz_engine.assess.agreement import Agreement
from rematviz_engine.assess.result import Decider, FunctionResult, OrderSource
from rematviz_engine.attribution.causes import peak_json
from rematviz_engine.errors import InputError
from rematviz_engine.explain.built import headline
from rematviz_engine.explain.causes import describe_causes
from rematviz_engine.explain.notes import describe_settings
from rematviz_engine.explain.phases import describe_phases
from rematviz_engine.explain.text import bank_name, plural, references_of
from rematviz_engine.explain.verdict import explain_limit, verdict
from rematviz_engine.explain.warnings import about_the_build, describe_findings
from rematviz_engine.llvm.assembly import Assembled
from rematviz_engine.llvm.users_build import Lowered
from rematviz_engine.names import demangled, short_title
from rematviz_engine.options.settings import Settings
from rematviz_engine.record import schema
from rematviz_engine.record.schema import Built, CompilerInfo, FunctionSummary, Status, counts
from rematviz_engine.remat.policies.policy import Policy
from rematviz_engine.target.registers import Bank

_COMPILED_NOTE = " MIR lines are those of what the compiler made from the upload."


class Identity(NamedTuple):
    name: str
    key: str  # its name in URLs


def summarize(
    identity: Identity, result: FunctionResult, *, has_later_dump: bool
) -> FunctionSummary:
    judged = verdict(result)
    sentence = judged.text
    explanation = explain_limit(result)
    compiler = _name_of_compiler(result)
    return FunctionSummary(
        name=identity.name,
        title=demangled(identity.name),
        key=identity.key,
        status="analysed",
        verdict=str(sentence),
        explanation=str(explanation),
        order=result.order.source.value,
        order_note=_order_note(result, compiler) + _about_the_mir(result),
        decided_by=result.decision.decider.value,
        compiler=_compiler(result.agreement, compiler) if result.agreement else None,
        findings=describe_findings(result, compiler),
        **structs.asdict(result.figures),
        policy=result.policy.name,
        policy_description=result.policy.description,
        switches=sorted(map(str, result.policy.switches)),
        settings=describe_settings(result.order.given.settings),
        has_later_dump=has_later_dump,
        verdict_references=list(references_of(sentence)),
        explanation_references=list(references_of(explanation)),
        built=result.built,
        build_command=result.finished.command if isinstance(result.finished, Assembled) else "",
        resident_waves=result.resident_waves,
        headline=judged.headline,
        peak=peak_json(result.peak, result.sources) if result.peak else None,
        causes=describe_causes(result),
        phases=describe_phases(result),
        source_files=list(result.sources.map.files),
        reuses_inputs=result.policy.release.reuses_inputs,
        has_what_ifs=result.order.given.what_if.is_asked,
    )


def _name_of_compiler(result: FunctionResult) -> str:
    if result.agreement and result.agreement.outcome.version:
        return result.agreement.outcome.version
    if result.is_finished_plan and result.built:
        return result.built.compiler
    if result.decision.check_prefix:
        return f"the compiler that wrote the {result.decision.check_prefix} lines"
    return "the logged LLVM" if result.decision.decider is Decider.LOG else "the later version"


def _order_note(result: FunctionResult, compiler: str) -> str:
    if result.decision.check_prefix:
        return f"These are the moves found in the {result.decision.check_prefix} lines, shown in the order of the test."
    if (
        result.decision.decider is Decider.DIFFERENCE
        and result.order.source is OrderSource.COMPILER
    ):
        return f"These are the moves found in the output of {compiler}, shown in the order that its stage received."
    if result.decision.decider is Decider.DIFFERENCE:
        return (
            "These are the moves found between the two versions, shown in the order of the first."
        )
    if result.order.source is OrderSource.COMPILER:
        return (
            f"This uses the order in which the scheduler of {compiler} hands the code to the stage."
        )
    if result.order.source is OrderSource.LOG:
        return "This uses the order that the log shows at the stage's entry."
    if result.order.is_final and result.origin.is_compiled:
        return "This is the pressure of the order that the build's own scheduler left."
    if result.order.is_final:
        return "The input is past the scheduler, so this is the pressure of its final order."
    return (
        "This uses the uploaded instruction order. LLVM's scheduler reorders the code before this stage, "
        "so a real compile can see other pressures and decide otherwise."
    )


def _about_the_mir(result: FunctionResult) -> str:
    if not result.origin.is_less_detailed:
        return _COMPILED_NOTE if result.origin.is_compiled else ""
    lacking = "variable" if result.sources.files else "source line"
    return f"{_COMPILED_NOTE} No {lacking} is named, because the debug information for that changes this build's code."


def _compiler(agreement: Agreement, name: str) -> CompilerInfo:
    return CompilerInfo(
        version=name,
        moved=list(agreement.moved),
        recorded=agreement.outcome.recorded_occupancy,
        agrees=agreement.has_same_moves,
        only_compiler=list(agreement.only_compiler),
        only_engine=list(agreement.only_policy),
        occupancy=agreement.occupancy,
        regions=list(map(counts, agreement.outcome.pressures)),
        region_waves=list(agreement.region_waves),
    )


def summarize_allocated(
    identity: Identity, policy: Policy, highest: Mapping[Bank, int]
) -> FunctionSummary:
    """`highest` has the number of registers that the function's physical ones reach up to."""
    used = ", ".join(plural(count, bank_name(bank)) for bank, count in highest.items())
    advice = "Upload MIR from -stop-before=machine-scheduler."
    sentence = "Already allocated: the function has no virtual registers, so the stage has nothing to count or move."
    explanation = (
        f"Its instructions name physical registers up to {used}. {advice}" if used else advice
    )
    return _unanalysed(identity, policy, "allocated", sentence, explanation, findings=[])


def why_there_is_no_stage(lowered: Lowered | None) -> str:
    """Of a function that comes from its compiler with no virtual register."""
    if lowered and lowered.explaining is None:
        return lowered.why_unexplained
    if lowered and "-O0" in lowered.llc_flags:
        return "At -O0 LLVM runs no scheduler, so there is no stage to show."
    return "It has no virtual registers, so the stage has nothing to count or move."


def summarize_built(
    identity: Identity,
    policy: Policy,
    built: Built,
    settings: Settings,
    why: str,
    command: str = "",
) -> FunctionSummary:
    """Of a function that has its figures, and no account of them. `why` says what stands in the way."""
    sentence = headline(short_title(identity.name, demangled(identity.name)), built, settings)
    findings = list(about_the_build(settings, None, built, is_from_triton=False))
    peak = counts([built.sgprs, built.vgprs, built.agprs])
    return structs.replace(
        _unanalysed(identity, policy, "built", sentence, why, findings),
        target=settings.subtarget.processor.name,
        settings=describe_settings(settings),
        built=built,
        build_command=command,
        headline=sentence,
        phases=[{"name": "allocated", "peak": peak, "note": ""}],
    )


def summarize_failure(identity: Identity, policy: Policy, error: InputError) -> FunctionSummary:
    finding = schema.Finding(severity="warning", code=error.code, message=error.message)
    if error.line:
        finding = structs.replace(finding, line=error.line, column=error.column or 1)
    return _unanalysed(identity, policy, "failed", f"Not analysed: {error}", "", findings=[finding])


def _unanalysed(
    identity: Identity,
    policy: Policy,
    status: Status,
    sentence: str,
    explanation: str,
    findings: list[schema.Finding],
) -> FunctionSummary:
    return FunctionSummary(
        name=identity.name,
        title=demangled(identity.name),
        key=identity.key,
        status=status,
        verdict=sentence,
        explanation=explanation,
        findings=findings,
        policy=policy.name,
        policy_description=policy.description,
        switches=sorted(map(str, policy.switches)),
        reuses_inputs=policy.release.reuses_inputs,
        has_what_ifs=False,
    )
