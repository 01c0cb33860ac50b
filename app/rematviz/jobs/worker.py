"""A worker process: its set-up, its caps, and failures turned into data. It touches no database."""

import gc
import logging
import os
import re
import shutil
import signal
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing import parent_process
from multiprocessing.connection import Connection, wait
from pathlib import Path

import rematviz.jobs.analyze  # noqa: F401  The first job should not wait for it.
from rematviz.compilers.process import cap_memory, stop_compilers
from rematviz.jobs.job import Finished, Job, JobLimits, Output, Workplace
from rematviz.problems import DISK_FULL, input_problem, is_disk_full, problem
from rematviz_engine import InputError
from rematviz_engine.pipeline.analyze import warm_up
from rematviz_engine.pipeline.upload import Progress

_NICENESS = 10  # Pages must stay quick beside a large analysis.
_PROGRESS_SECONDS = 0.2
_HANDOVER_SECONDS = 0.2

_helper = ThreadPoolExecutor(1)
_is_busy = threading.Event()


def serve_jobs(
    pipe: "Connection[str | Finished, Job | None]", limits: JobLimits, scratch: Path
) -> None:
    """Each job is answered with its phases, as text, and then its result."""
    for number in (signal.SIGINT, signal.SIGHUP):  # They are for the server, which stops us.
        signal.signal(number, signal.SIG_IGN)
    os.nice(_NICENESS)
    os.environ["TMPDIR"] = tempfile.tempdir = str(scratch)
    threading.Thread(target=_exit_with_server, args=[scratch], daemon=True).start()
    _helper.submit(warm_up).result()  # Its thread must exist before memory is short.
    gc.freeze()
    gc.disable()  # A job builds millions of objects, and is collected as a whole afterwards.
    cap_memory(limits.memory_mib)
    with suppress(EOFError, OSError):
        while True:
            pipe.send(_run_job(pipe.recv(), Workplace(limits, _reporter(pipe.send), _helper)))
    _vanish(scratch)


def _exit_with_server(scratch: Path) -> None:
    if server := parent_process():
        wait([server.sentinel])
        _vanish(scratch)


def _vanish(scratch: Path) -> None:
    """The server is gone, so nobody else would remove the upload that a compiler was given."""
    stop_compilers()
    shutil.rmtree(scratch.parent, ignore_errors=True)
    os._exit(1)


def _run_job(job: Job | None, workplace: Workplace) -> Finished:
    """None only asks for an answer."""
    _is_busy.set()
    gc.collect()
    try:
        return _attempt(job, workplace) if job else Output({})
    finally:
        _is_busy.clear()
        _helper.submit(_collect_when_idle)


def _collect_when_idle() -> None:
    """No job should wait for the collection, and no idle worker should hold the memory."""
    if not _is_busy.wait(_HANDOVER_SECONDS):
        gc.collect()


def _attempt(job: Job, workplace: Workplace) -> Finished:
    try:
        return job.run(workplace)
    except InputError as error:
        return input_problem(error)
    except MemoryError:
        pass  # Leave the handler first: its traceback holds the memory.
    except Exception as error:
        if is_disk_full(error):
            return DISK_FULL
        logging.getLogger(__name__).exception("job %s failed", job.id)
        detail = "The analysis hit a fault in rematviz. Please report it, with the input and the server's log."
        return problem(500, "internal-error", detail)
    gc.collect()
    detail = (
        f"The analysis needed more than {workplace.limits.memory_mib:,} MiB, which is the "
        "memory limit. Try a smaller input."
    )
    return problem(413, "memory-limit", detail)


def _reporter(send: Progress) -> Progress:
    last_kind = ""
    last_time = 0.0
    sending = threading.Lock()

    def report(phase: str) -> None:
        nonlocal last_kind, last_time
        kind = re.sub(r",.*", "", phase)  # Each line ends in its count.
        if kind != last_kind or time.monotonic() - last_time > _PROGRESS_SECONDS:
            last_kind = kind
            last_time = time.monotonic()
            with sending:
                send(phase)

    return report
