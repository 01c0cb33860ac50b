"""Worker processes, each with a pipe and a scratch folder of its own, so that one that is killed holds up no other."""

import multiprocessing
import os
import shutil
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from queue import LifoQueue
from typing import Any

from rematviz.jobs.scratch import Scratch
from rematviz.jobs.work import Finished, JobLimits
from rematviz.jobs.worker import Work, serve_jobs
from rematviz.problems import INTERRUPTED, problem

_DIED = problem(
    503,
    "worker-died",
    "The worker that ran this analysis was killed or crashed, perhaps for lack of memory. Try again.",
)


class _Worker:
    def __init__(self, context: Any, limits: JobLimits, scratch: Path) -> None:
        self.folder = tempfile.mkdtemp(dir=scratch)
        self.pipe, its_end = context.Pipe()
        self.process = context.Process(target=serve_jobs, args=(its_end, limits, Path(self.folder)), daemon=True)
        with its_end:  # While we hold it, its death would not end our reading.
            self.process.start()

    def kill(self) -> None:
        with suppress(OSError):
            self.process.kill()

    def dispose(self) -> None:
        self.kill()
        self.process.join()
        self.pipe.close()
        shutil.rmtree(self.folder, ignore_errors=True)


@dataclass(eq=False)
class Ticket:
    """One piece of work in the pool."""

    future: Future[Finished] = field(init=False)
    verdict: Finished | None = None  # set by whatever stops it
    worker: _Worker | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)

    def stop(self, verdict: Finished) -> None:
        with self.lock:
            self.verdict = self.verdict or verdict
            if self.worker:
                self.worker.kill()

    def hold(self, worker: _Worker | None) -> None:
        with self.lock:
            self.worker = worker


class Pool:
    def __init__(self, size: int, limits: JobLimits) -> None:
        self._limits = limits
        self._context: Any = multiprocessing.get_context("forkserver" if os.name == "posix" else "spawn")
        if os.name == "posix":
            self._context.set_forkserver_preload(["rematviz.jobs.worker"])
        self._scratch = Scratch()
        self._threads = ThreadPoolExecutor(size)
        self._tickets: set[Ticket] = set()
        self._idle = LifoQueue[_Worker | None]()  # The one last used has its tables loaded.
        for _ in range(size):
            self._idle.put(self._new_worker())

    def submit(self, work: Work, seconds: float | None, progress: Callable[[str], None] = lambda phase: None) -> Ticket:
        """`seconds` count from when a worker takes it. `progress` is called in another thread."""
        ticket = Ticket()
        self._tickets.add(ticket)
        ticket.future = self._threads.submit(self._run, ticket, work, seconds, progress)
        ticket.future.add_done_callback(lambda _: self._tickets.discard(ticket))
        return ticket

    def close(self) -> None:
        for ticket in list(self._tickets):
            ticket.stop(Finished(problem=INTERRUPTED))
        self._threads.shutdown()
        while not self._idle.empty():
            if worker := self._idle.get():
                worker.dispose()
        self._scratch.remove()

    def _new_worker(self) -> _Worker:
        return _Worker(self._context, self._limits, self._scratch.ready())

    def _run(self, ticket: Ticket, work: Work, seconds: float | None, progress: Callable[[str], None]) -> Finished:
        worker = self._idle.get()
        try:
            if ticket.verdict:
                return ticket.verdict
            if worker and not (worker.process.is_alive() and os.path.isdir(worker.folder)):
                worker.dispose()
                worker = None
            worker = worker or self._new_worker()
            finished = _converse(ticket, worker, work, seconds, progress)
            if finished.problem and finished.problem["code"] == "memory-limit":
                worker.dispose()  # It stays near its cap, where starting a thread can hang.
                worker = None
            return finished
        except (EOFError, OSError):
            if worker:
                worker.dispose()
            worker = None
            return ticket.verdict or Finished(problem=_DIED)
        finally:
            self._idle.put(worker)


def _converse(
    ticket: Ticket, worker: _Worker, work: Work, seconds: float | None, progress: Callable[[str], None]
) -> Finished:
    """Raises `EOFError` or `OSError` if the worker is no more."""
    detail = f"The analysis was stopped after {seconds or 0:g} seconds, which is the limit. Try a smaller input."
    timer = threading.Timer(seconds or 0, ticket.stop, [Finished(problem=problem(413, "time-limit", detail))])
    ticket.hold(worker)
    try:
        if seconds:
            timer.start()
        if not ticket.verdict:
            worker.pipe.send(work)
            while isinstance(answer := worker.pipe.recv(), str):
                progress(answer)
    finally:
        timer.cancel()
        ticket.hold(None)
    if ticket.verdict:
        raise EOFError  # It was killed as it answered, or is about to die.
    finished: Finished = answer
    return finished
