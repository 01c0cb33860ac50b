"""What a job computes: the parts that the store will hold."""

import gc
import hashlib
import io
from concurrent.futures import Executor
from dataclasses import asdict, dataclass, field, replace

from rematviz.compilers.toolchain import Transcripts
from rematviz.inputs.analysing import Run, analyze_input
from rematviz.inputs.kinds import Input, read_input, stored_form
from rematviz.inputs.reducing import reduce_input
from rematviz.inputs.text import read_upload
from rematviz.jobs.request import AnalysisRequest, ReductionRequest, TargetsRequest, reduction_part
from rematviz.problems import Problem
from rematviz.store.format import (
    OUTPUTS_PART,
    Header,
    Parts,
    PlanOrigin,
    TargetRow,
    brief_of,
    compress,
    pack,
    pack_analysis,
    targets_part,
    unpack,
)
from rematviz_engine import Analysis, InputError, analyze
from rematviz_engine.facade.catalog import PROCESSORS
from rematviz_engine.facade.records import Occupancy
from rematviz_engine.facade.running import MODEL_VERSION, Progress


@dataclass(frozen=True, slots=True)
class JobLimits:
    memory_mib: int
    text_bytes: int
    unpacked_bytes: int
    instructions: int


@dataclass(frozen=True, slots=True)
class Output:
    parts: Parts
    analyses: dict[str, Parts] = field(default_factory=dict)  # others that the job made, by id


@dataclass(frozen=True, slots=True)
class Finished:
    output: Output | None = None
    problem: Problem | None = None


@dataclass(frozen=True, slots=True)
class PackedSource:
    data: bytes
    digest: str


def unpack_request(request: AnalysisRequest, limits: JobLimits, progress: Progress) -> tuple[Input, Run]:
    progress("unpacking")
    sizes = (limits.text_bytes, limits.unpacked_bytes)
    given = read_input(io.BytesIO(request.source), request.filename, request.source_options.language, *sizes)
    run = Run(
        options=request.options,
        order=request.order,
        toolchain=request.toolchain,
        source_options=request.source_options,
        after=None if request.after is None else read_upload(io.BytesIO(request.after), *sizes),
        progress=progress,
        max_instructions=limits.instructions,
    )
    return given, run


def analysis_parts(request: AnalysisRequest, limits: JobLimits, progress: Progress, helper: Executor) -> Parts:
    given, run = unpack_request(request, limits, progress)
    # Packing and hashing let go of the GIL, so they run beside the analysis.
    packing = helper.submit(pack_source, given)
    outputs: Transcripts = unpack(request.kept_outputs) if request.kept_outputs else {}
    stops: list[str] = []
    analysis = analyze_input(given, replace(run, toolchain=run.toolchain.remembering(outputs).reporting_to(stops)))
    progress("storing")
    source = packing.result()
    packing_outputs = helper.submit(_output_parts, request, source, outputs)
    return parts_of(analysis, request, source, run.after, stopped=next(iter(stops), "")) | packing_outputs.result()


def _output_parts(request: AnalysisRequest, source: PackedSource, outputs: Transcripts) -> Parts:
    """They are parts of the analysis, and so are deleted with it. A re-run has the stored text, and not the upload."""
    if not any(outputs.values()):
        return {}
    markers = map(request.outputs_marker, (digest_of(request.source), source.digest))
    return {OUTPUTS_PART: pack(outputs), **dict.fromkeys(markers, b"")}


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def digest_of_request(stored: bytes) -> str:
    """As the header of its analysis would have it."""
    request = AnalysisRequest.from_bytes(stored)
    try:
        given = read_input(io.BytesIO(request.source), request.filename, request.source_options.language)
    except InputError:
        return digest_of(request.source)
    return digest_of(stored_form(given))


def pack_source(given: Input) -> PackedSource:
    content = stored_form(given)
    return PackedSource(compress(content), digest_of(content))


def parts_of(
    analysis: Analysis,
    request: AnalysisRequest,
    source: PackedSource,
    after: str | None,
    plan_of: PlanOrigin | None = None,
    stopped: str = "",
) -> Parts:
    compilers = (record.summary["compiler"] for record in analysis.records if record.summary["order"] == "llc")
    header: Header = {
        "filename": request.filename,
        "options": asdict(request.options),
        "order": request.order,
        "compiler": next((compiler["version"] for compiler in compilers if compiler), None),
        "model_version": MODEL_VERSION,
        "source_digest": source.digest,
        "has_after": after is not None,
        "form": analysis.form,
        "offered_targets": analysis.offered_targets,
        "functions": list(map(brief_of, analysis.records)),
        "source_options": asdict(request.source_options),
        "chosen_compiler": request.compiler,
        "includes_digest": request.includes_digest,
        "is_recorded": request.toolchain.is_recording,
        "set_aside": request.set_aside,
        "plan_of": plan_of,
        "toolchain": request.toolchain.identity,
        "run_lines": list(analysis.run_lines.items()),
        "is_owners": request.toolchain.reads_local_files,
        "stopped": stopped,
    }
    parts = {"source": source.data, "header": pack(header), **pack_analysis(analysis)}
    if after is not None:
        parts["after"] = compress(after.encode())
    return parts


def reduction_parts(request: ReductionRequest, limits: JobLimits, progress: Progress) -> Parts:
    given, run = unpack_request(request.upload, limits, progress)
    stops: list[str] = []
    reduction = reduce_input(given, replace(run, toolchain=run.toolchain.reporting_to(stops)), request.keep)
    if stops:  # A stored result would outlast the cause.
        raise InputError(stops[0], "limit")
    return {reduction_part(request.function_number, request.keep): pack(reduction)}


def target_table_parts(request: TargetsRequest, progress: Progress) -> Parts:
    rows: list[TargetRow] = []
    for number, target in enumerate(PROCESSORS, 1):
        progress(f"{target}, target {number} of {len(PROCESSORS)}")
        rows.append(_row_on(target, request))
        gc.collect()
    return {targets_part(request.function_number): pack(rows)}


def _row_on(target: str, request: TargetsRequest) -> TargetRow:
    try:
        summary = analyze(request.mir, request.options_on(target)).records[0].summary
    except InputError as error:
        unknown: Occupancy = {"before": None, "after": None, "recorded": None, "start": None, "goal": None}
        return {"target": target, "verdict": error.message, "outcome": "unchanged", "occupancy": unknown, "moved": 0}
    return {
        "target": target,
        "verdict": summary["verdict"],
        "outcome": summary["outcome"],
        "occupancy": summary["occupancy"],
        "moved": len(summary["moved"]),
    }
