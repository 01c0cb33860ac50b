"""Worker processes. Each has its own pipe and scratch folder, so one can die alone."""

import asyncio
import fcntl
import multiprocessing
import os
import shutil
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from queue import LifoQueue
from typing import Any

from rematviz.compilers.process import kill_compilers_below
from rematviz.jobs.job import Batch, Finished, Job, JobLimits, Output
from rematviz.jobs.worker import serve_jobs
from rematviz.problems import INTERRUPTED, Problem, problem
from rematviz_engine.pipeline.upload import Progress

# The folder in which a pool's workers give compilers their input. It must not outlive the pool.

_PREFIX = "rematviz-pool-"
_LOCK = "lock"


class Scratch:
    """It is locked while its pool lives, so a later pool can tell one that a killed server left."""

    def __init__(self) -> None:
        _remove_abandoned()
        self._path = Path(tempfile.mkdtemp(prefix=_PREFIX))
        self._lock = (self._path / f"{_LOCK}.new").open("wb")
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        Path(self._lock.name).rename(self._path / _LOCK)

    def ready(self) -> Path:
        """Some systems sweep old temporary folders away."""
        self._path.mkdir(mode=0o700, exist_ok=True)
        return self._path

    def remove(self) -> None:
        self._lock.close()
        shutil.rmtree(self._path, ignore_errors=True)


def _remove_abandoned() -> None:
    for lock in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/{_LOCK}"):
        with suppress(OSError):
            if lock.parent.lstat().st_uid == os.getuid():
                with lock.open("rb") as file:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(lock.parent)


_DIED = problem(
    503,
    "worker-died",
    "The worker that ran this analysis was killed or crashed, perhaps for lack of memory. Try again.",
)


class _Worker:
    def __init__(self, context: Any, limits: JobLimits, scratch: Path) -> None:
        self.folder = tempfile.mkdtemp(dir=scratch)
        self.pipe, its_end = context.Pipe()
        self.process = context.Process(
            target=serve_jobs, args=(its_end, limits, Path(self.folder)), daemon=True
        )
        with its_end:  # While we hold it, its death would not end our reading.
            self.process.start()

    def kill(self) -> None:
        with suppress(OSError):
            self.process.kill()

    def dispose(self) -> None:
        self.kill()
        self.process.join()
        kill_compilers_below(Path(self.folder))
        self.pipe.close()
        shutil.rmtree(self.folder, ignore_errors=True)


@dataclass(eq=False)
class _Ticket:
    """One piece of work in the pool."""

    verdict: Problem | None = None  # set by whatever stops it
    worker: _Worker | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)

    def stop(self, verdict: Problem) -> None:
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
        self._size = size
        # A fork server would need a socket in the temporary folder, whose path may be too long.
        self._context: Any = multiprocessing.get_context("spawn")
        self._scratch = Scratch()
        self._threads = ThreadPoolExecutor(size)
        self._tickets: set[_Ticket] = set()
        self._idle = LifoQueue[_Worker | None]()  # The one last used has its tables loaded.
        for _ in range(size):
            self._idle.put(self._new_worker())

    async def run(
        self, job: Job | None, seconds: float | None, progress: Progress = lambda phase: None
    ) -> Finished:
        """`seconds` count from when a worker takes it. `progress` is called in another thread.

        None only asks a worker for an answer.
        """
        if isinstance(job, Batch):
            return await self._run_batch(job, seconds, progress)
        ticket = _Ticket()
        self._tickets.add(ticket)
        future = self._threads.submit(self._run, ticket, job, seconds, progress)
        future.add_done_callback(lambda _: self._tickets.discard(ticket))
        try:
            finished = await asyncio.shield(asyncio.wrap_future(future))
        except asyncio.CancelledError:
            ticket.stop(INTERRUPTED)
            raise
        if isinstance(finished, Output) and finished.then:
            return await self.run(finished.then, seconds, progress)
        return finished

    async def _run_batch(self, batch: Batch, seconds: float | None, progress: Progress) -> Output:
        """No more of its jobs wait than there are workers, so that others get their turn."""
        started = time.monotonic()
        places = asyncio.Semaphore(self._size)
        done = count(1)

        async def run(job: Job) -> Finished:
            async with places:
                if seconds and time.monotonic() > started + seconds:
                    detail = f"It was not reached in {seconds:g} seconds, which is the limit. Give fewer files."
                    return problem(413, "time-limit", detail)
                finished = await self.run(job, seconds)
            progress(batch.phase(next(done)))
            return finished

        progress(batch.phase(0))
        jobs = list(enumerate(batch.jobs()))
        if not seconds:  # All will run, and none should be left to run alone at the end.
            jobs.sort(key=lambda each: -each[1].size)
        tasks = {place: asyncio.create_task(run(job)) for place, job in jobs}
        finished = await asyncio.gather(*(tasks[place] for place in sorted(tasks)))
        return await asyncio.to_thread(batch.conclude, finished)

    def close(self) -> None:
        for ticket in list(self._tickets):
            ticket.stop(INTERRUPTED)
        self._threads.shutdown()
        while not self._idle.empty():
            if worker := self._idle.get():
                worker.dispose()
        self._scratch.remove()

    def _new_worker(self) -> _Worker:
        return _Worker(self._context, self._limits, self._scratch.ready())

    def _run(
        self, ticket: _Ticket, work: Job | None, seconds: float | None, progress: Progress
    ) -> Finished:
        worker = self._idle.get()
        try:
            if ticket.verdict:
                return ticket.verdict
            if worker and not (worker.process.is_alive() and os.path.isdir(worker.folder)):
                worker.dispose()
                worker = None
            worker = worker or self._new_worker()
            finished = _converse(ticket, worker, work, seconds, progress)
            if isinstance(finished, Problem) and finished.code == "memory-limit":
                worker.dispose()  # It stays near its cap, where starting a thread can hang.
                worker = None
            return finished
        except (EOFError, OSError):
            if worker:
                worker.dispose()
            worker = None
            return ticket.verdict or _DIED
        finally:
            self._idle.put(worker)


def _converse(
    ticket: _Ticket, worker: _Worker, work: Job | None, seconds: float | None, progress: Progress
) -> Finished:
    """Raises `EOFError` or `OSError` if the worker is no more."""
    detail = f"The analysis was stopped after {seconds or 0:g} seconds, which is the limit. Try a smaller input."
    timer = threading.Timer(seconds or 0, ticket.stop, [problem(413, "time-limit", detail)])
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
