"""What runs in a worker process. It touches no database, and returns failures as data."""

import gc
import hashlib
import io
import logging
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from multiprocessing import parent_process
from multiprocessing.connection import wait
from pathlib import Path

from typing_extensions import TypedDict

from rematviz.caps import cap_memory
from rematviz.jobs.request import AnalysisRequest, Request, TargetsRequest
from rematviz.problems import Problem, input_problem, problem
from rematviz.store.format import Header, Parts, brief_of, compress, pack, pack_analysis
from rematviz.uploads import MIB, read_upload
from rematviz_engine import InputError, analyze
from rematviz_engine.pipeline.upload import MODEL_VERSION, analyze_upload
from rematviz_engine.record.schema import Occupancy, Outcome
from rematviz_engine.target.processors import PROCESSORS
from rematviz_engine.target.tables import opcodes

_NICENESS = 10  # Pages must stay quick beside a large analysis.
_PROGRESS_SECONDS = 0.2
_WARM_UP = "# RUN: llc -mcpu=gfx900\nbb.0:\n  %0:vgpr_32 = V_MOV_B32_e32 0, implicit $exec\n  S_ENDPGM 0"


@dataclass(frozen=True, slots=True)
class Limits:
    memory_mib: int
    text_bytes: int
    unpacked_bytes: int
    instructions: int


@dataclass(frozen=True, slots=True)
class Finished:
    parts: Parts | None = None
    problem: Problem | None = None


class TargetRow(TypedDict):
    target: str
    verdict: str
    outcome: Outcome
    occupancy: Occupancy
    moved: int


def start_worker(memory_mib: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the server, which stops us.
    threading.Thread(target=_exit_with_server, daemon=True).start()
    if os.name == "posix":
        os.nice(_NICENESS)
    opcodes(22)
    analyze(_WARM_UP)
    gc.freeze()
    gc.disable()  # A job builds millions of objects, and is collected as a whole afterwards.
    cap_memory(memory_mib * MIB)


def _exit_with_server() -> None:
    if server := parent_process():
        wait([server.sentinel])
        os._exit(1)


def run_job(request: Request, limits: Limits, progress_file: Path) -> Finished:
    progress = _reporter(progress_file)
    gc.collect()
    try:
        if isinstance(request, TargetsRequest):
            return Finished(_on_every_target(request, progress))
        return Finished(_analyze(request, limits, progress))
    except InputError as error:
        return Finished(problem=input_problem(error))
    except MemoryError:
        pass  # Leave the handler first: its traceback holds the memory.
    except Exception:
        logging.getLogger(__name__).exception("analysis %s failed", request.id)
        detail = (
            "The analysis hit a fault in rematviz. The server's log has the details; please report it with the input."
        )
        return Finished(problem=problem(500, "internal-error", detail))
    gc.collect()
    detail = f"The analysis needed more than {limits.memory_mib:,} MiB, which is the memory limit. Try a smaller input."
    return Finished(problem=problem(413, "memory-limit", detail))


def _reporter(progress_file: Path) -> Callable[[str], None]:
    last_kind, last_time = "", 0.0

    def report(phase: str) -> None:
        nonlocal last_kind, last_time
        kind = phase.partition(",")[0]
        if kind != last_kind or time.monotonic() - last_time > _PROGRESS_SECONDS:
            last_kind, last_time = kind, time.monotonic()
            with suppress(OSError):
                progress_file.write_text(phase, encoding="utf-8")

    return report


def _analyze(request: AnalysisRequest, limits: Limits, progress: Callable[[str], None]) -> Parts:
    progress("unpacking")
    source = read_upload(io.BytesIO(request.source), limits.text_bytes, limits.unpacked_bytes)
    after = (
        None
        if request.after is None
        else read_upload(io.BytesIO(request.after), limits.text_bytes, limits.unpacked_bytes)
    )
    encoded = source.encode()
    parts, digest = {"source": bytes(memoryview(compress(encoded)))}, hashlib.sha256(encoded).hexdigest()
    del encoded
    analysis = analyze_upload(
        source,
        request.options,
        after=after,
        compiler=request.compiler,
        progress=progress,
        max_instructions=limits.instructions,
    )
    progress("storing")
    header: Header = {
        "filename": request.filename,
        "options": asdict(request.options),
        "order": request.order,
        "compiler": request.compiler.version if request.compiler else None,
        "model_version": MODEL_VERSION,
        "source_digest": digest,
        "has_after": after is not None,
        "form": analysis.form,
        "offered_targets": analysis.offered_targets,
        "functions": list(map(brief_of, analysis.records)),
    }
    if after is not None:
        parts["after"] = compress(after.encode())
    return parts | {"header": pack(header)} | pack_analysis(analysis)


def _on_every_target(request: TargetsRequest, progress: Callable[[str], None]) -> Parts:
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
    return {f"{request.function_number}/targets": pack(rows)}
