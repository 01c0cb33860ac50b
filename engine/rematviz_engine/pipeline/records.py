"""The record of a function that was analysed, is allocated already, or could not be read."""

from dataclasses import replace

from rematviz_engine.analysis.program import Program
from rematviz_engine.assess.listings import assembly_listing, mir_listing
from rematviz_engine.assess.result import FunctionResult, Origin
from rematviz_engine.assess.uncounted import named_registers
from rematviz_engine.errors import InputError
from rematviz_engine.explain.outline import build_outline
from rematviz_engine.explain.summary import Identity, summarize, summarize_allocated, summarize_failure
from rematviz_engine.mir.debug_info import DebugInfo
from rematviz_engine.mir.machine_function import Function, Layout
from rematviz_engine.mir.source import FunctionSource
from rematviz_engine.pipeline.compiling import CompilersWork
from rematviz_engine.record.flatten import flatten
from rematviz_engine.record.function_record import FunctionRecord
from rematviz_engine.record.schema import FunctionSummary
from rematviz_engine.remat.policies.policy import Policy
from rematviz_engine.toolchain.assembly import Assembled
from rematviz_engine.toolchain.scheduling import CompilerRun


def analysed_record(
    identity: Identity, source: FunctionSource, result: FunctionResult, debug: DebugInfo
) -> FunctionRecord:
    stage = result.decision.shown
    summary = summarize(identity, result, has_later_dump=source.after is not None)
    outline = build_outline(result.figures, stage.events)
    record = flatten(stage, summary, outline, debug, numbered_by_llvm=source.numbered_by_llvm)
    sources = result.sources
    return replace(record, source_maps=[sources.map], files=sources.files) if sources.files else record


def with_listings(
    record: FunctionRecord, result: FunctionResult, origin: Origin, work: CompilersWork, output: Program | None
) -> FunctionRecord:
    """`output` is what the compiler's scheduler left."""
    if record.summary.phases and result.order.is_final:
        record = replace(record, rescheduled=mir_listing(result.decision.shown.given.uploaded, origin.debug))
    elif record.summary.phases:
        record = replace(record, given=mir_listing(result.decision.shown.given.uploaded, origin.debug))
    if output and isinstance(work.attempt, CompilerRun):
        debug = DebugInfo(work.attempt.output_ir.text + output.function.layout.head)
        record = replace(record, rescheduled=mir_listing(output, debug))
    if isinstance(build := work.await_build(), Assembled):
        record = replace(record, allocated=list(assembly_listing(build.code, result.sources.map.files)))
    return record


def allocated_record(identity: Identity, source: FunctionSource, function: Function, policy: Policy) -> FunctionRecord:
    return _verbatim(source, summarize_allocated(identity, policy, named_registers(function)))


def built_record(source: FunctionSource, summary: FunctionSummary, build: Assembled) -> FunctionRecord:
    return replace(_verbatim(source, summary), allocated=list(assembly_listing(build.code, files=())))


def failed_record(identity: Identity, source: FunctionSource, error: InputError, policy: Policy) -> FunctionRecord:
    return _verbatim(source, summarize_failure(identity, policy, error))


def _verbatim(source: FunctionSource, summary: FunctionSummary) -> FunctionRecord:
    """It is printed back as it came."""
    return FunctionRecord(summary=summary, layout=[Layout(source.text(), [], "")])
