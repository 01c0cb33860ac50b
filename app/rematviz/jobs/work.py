"""What a job computes: the parts that the store will hold."""

import gc
import hashlib
import io
from concurrent.futures import Executor
from dataclasses import asdict, dataclass, replace

from rematviz.jobs.request import AnalysisRequest, TargetsRequest
from rematviz.store.format import (
    Header,
    Parts,
    TargetRow,
    brief_of,
    compress,
    pack,
    pack_analysis,
    targets_part,
)
from rematviz.uploads import read_upload
from rematviz_engine import analyze
from rematviz_engine.facade.catalog import PROCESSORS
from rematviz_engine.facade.running import MODEL_VERSION, Progress, analyze_upload


@dataclass(frozen=True, slots=True)
class JobLimits:
    memory_mib: int
    text_bytes: int
    unpacked_bytes: int
    instructions: int


@dataclass(frozen=True, slots=True)
class _PackedSource:
    data: bytes
    digest: str


def analysis_parts(
    request: AnalysisRequest,
    limits: JobLimits,
    progress: Progress,
    helper: Executor,
) -> Parts:
    def read(upload: bytes) -> str:
        return read_upload(io.BytesIO(upload), limits.text_bytes, limits.unpacked_bytes)

    progress("unpacking")
    source = read(request.source)
    after = None if request.after is None else read(request.after)
    # Packing and hashing let go of the GIL, so they run beside the analysis.
    packing = helper.submit(_packed_and_hashed, source)
    analysis = analyze_upload(
        source,
        request.options,
        after=after,
        compiler=request.compiler,
        progress=progress,
        max_instructions=limits.instructions,
    )
    progress("storing")
    packed_source = packing.result()
    header: Header = {
        "filename": request.filename,
        "options": asdict(request.options),
        "order": request.order,
        "compiler": request.compiler.version if request.compiler else None,
        "model_version": MODEL_VERSION,
        "source_digest": packed_source.digest,
        "has_after": after is not None,
        "form": analysis.form,
        "offered_targets": analysis.offered_targets,
        "functions": list(map(brief_of, analysis.records)),
    }
    parts = {"source": packed_source.data, "header": pack(header), **pack_analysis(analysis)}
    if after is not None:
        parts["after"] = compress(after.encode())
    return parts


def _packed_and_hashed(source: str) -> _PackedSource:
    encoded = source.encode()
    return _PackedSource(compress(encoded), hashlib.sha256(encoded).hexdigest())


def target_table_parts(request: TargetsRequest, progress: Progress) -> Parts:
    rows: list[TargetRow] = []
    for number, target in enumerate(PROCESSORS, 1):
        progress(f"{target}, target {number} of {len(PROCESSORS)}")
        summary = analyze(request.mir, replace(request.options, target=target)).records[0].summary
        rows.append(
            {
                "target": target,
                "verdict": summary["verdict"],
                "outcome": summary["outcome"],
                "occupancy": summary["occupancy"],
                "moved": len(summary["moved"]),
            }
        )
        gc.collect()
    return {targets_part(request.function_number): pack(rows)}
