"""A worker process: its set-up, its caps, and failures turned into data. It touches no database."""

import gc
import logging
import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing import parent_process
from multiprocessing.connection import wait
from pathlib import Path

from rematviz.caps import cap_memory
from rematviz.jobs.request import Request, TargetsRequest, WavesRequest
from rematviz.jobs.waves import waves_output
from rematviz.jobs.work import JobLimits, Output, analysis_parts, target_table_parts
from rematviz.problems import DISK_FULL, Problem, input_problem, is_disk_full, problem
from rematviz_engine import InputError
from rematviz_engine.facade.running import warm_up

_NICENESS = 10  # Pages must stay quick beside a large analysis.
_PROGRESS_SECONDS = 0.2
_HANDOVER_SECONDS = 0.2

_helper = ThreadPoolExecutor(1)
_is_busy = threading.Event()


@dataclass(frozen=True, slots=True)
class Finished:
    output: Output | None = None
    problem: Problem | None = None


def start_worker(memory_mib: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the server, which stops us.
    if os.name == "posix":
        os.nice(_NICENESS)
    threading.Thread(target=_exit_with_server, daemon=True).start()
    _helper.submit(warm_up).result()  # Its thread must exist before memory is short.
    gc.freeze()
    gc.disable()  # A job builds millions of objects, and is collected as a whole afterwards.
    cap_memory(memory_mib)


def _exit_with_server() -> None:
    if server := parent_process():
        wait([server.sentinel])
        os._exit(1)


def run_job(request: Request, limits: JobLimits, progress_file: Path) -> Finished:
    _is_busy.set()
    gc.collect()
    try:
        return _attempt(request, limits, _reporter(progress_file))
    finally:
        _is_busy.clear()
        _helper.submit(_collect_when_idle)


def _collect_when_idle() -> None:
    """Neither this result nor the next job should wait for the collection, nor an idle worker hold the memory."""
    if not _is_busy.wait(_HANDOVER_SECONDS):
        gc.collect()


def _attempt(request: Request, limits: JobLimits, progress: Callable[[str], None]) -> Finished:
    try:
        if isinstance(request, TargetsRequest):
            return Finished(Output(target_table_parts(request, progress)))
        if isinstance(request, WavesRequest):
            return Finished(waves_output(request, limits, progress))
        return Finished(Output(analysis_parts(request, limits, progress, _helper)))
    except InputError as error:
        return Finished(problem=input_problem(error))
    except MemoryError:
        pass  # Leave the handler first: its traceback holds the memory.
    except Exception as error:
        if is_disk_full(error):
            return Finished(problem=DISK_FULL)
        logging.getLogger(__name__).exception("analysis %s failed", request.id)
        detail = "The analysis hit a fault in rematviz. Please report it, with the input and the server's log."
        return Finished(problem=problem(500, "internal-error", detail))
    gc.collect()
    detail = f"The analysis needed more than {limits.memory_mib:,} MiB, which is the memory limit. Try a smaller input."
    return Finished(problem=problem(413, "memory-limit", detail))


def _reporter(progress_file: Path) -> Callable[[str], None]:
    last_kind = ""
    last_time = 0.0

    def report(phase: str) -> None:
        nonlocal last_kind, last_time
        kind = phase.partition(",")[0]
        if kind != last_kind or time.monotonic() - last_time > _PROGRESS_SECONDS:
            last_kind = kind
            last_time = time.monotonic()
            with suppress(OSError):
                progress_file.write_text(phase, encoding="utf-8")

    return report
