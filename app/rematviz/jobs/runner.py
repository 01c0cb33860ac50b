"""The queue and the pool of workers. A job that is killed, crashes or overruns fails alone."""

import asyncio
import logging
import multiprocessing
import os
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pebble import ProcessExpired, ProcessPool

from rematviz.jobs.request import Request
from rematviz.jobs.work import JobLimits
from rematviz.jobs.worker import Finished, run_job, start_worker
from rematviz.problems import INTERRUPTED, Problem, ProblemError, problem
from rematviz.settings import Settings
from rematviz.store.database import cause_of
from rematviz.store.repository import JobState, Store

_HEARTBEAT_SECONDS = 1
_PING_SECONDS = 30
_REMEMBERED_FAILURES = 256
_QUEUED = "waiting for a worker"

_log = logging.getLogger(__name__)


@dataclass(eq=False)
class Job:
    request: Request
    progress_file: Path
    done: asyncio.Event = field(default_factory=asyncio.Event)
    problem: Problem | None = None
    is_published: bool = False
    submitted: float = field(default_factory=time.monotonic)
    writing: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def phase(self) -> str:
        try:
            return self.progress_file.read_text(encoding="utf-8") or "working"
        except OSError:
            return _QUEUED

    async def wait(self, seconds: float | None) -> bool:
        """Whether it ended in that time. If it failed, this raises its problem."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self.done.wait(), seconds)
        if self.problem:
            raise ProblemError(self.problem)
        return self.done.is_set()


class Runner:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings = settings
        self._store = store
        self._limits = JobLimits(
            settings.job_memory_mib,
            settings.max_text_bytes,
            settings.max_unpacked_bytes,
            settings.max_instructions,
        )
        self._scratch = tempfile.TemporaryDirectory(prefix="rematviz-", ignore_cleanup_errors=True)
        self._jobs: dict[str, Job] = {}
        self._failures: dict[str, Problem] = {}  # those that the database could not take
        self._tasks: set[asyncio.Task[None]] = set()
        self._pool = self._new_pool()

    def _new_pool(self) -> ProcessPool:
        context: Any = multiprocessing.get_context("forkserver" if os.name == "posix" else "spawn")
        if os.name == "posix":
            context.set_forkserver_preload(["rematviz.jobs.worker"])
        initargs = [self._settings.job_memory_mib]
        return ProcessPool(
            self._settings.workers,
            initializer=start_worker,
            initargs=initargs,
            context=context,
        )

    def _working_pool(self) -> ProcessPool:
        if not self._pool.active:
            self._pool = self._new_pool()
        return self._pool

    async def ping(self) -> bool:
        """Busy workers count as answering; their jobs have a time limit of their own."""
        if self._jobs:
            return bool(self._working_pool().active)
        try:
            answer = asyncio.wrap_future(self._working_pool().schedule(os.getpid))
            await asyncio.wait_for(answer, _PING_SECONDS)
        except (TimeoutError, OSError, RuntimeError):
            return False
        return True

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._pool.stop()  # type: ignore[no-untyped-call]
        await asyncio.to_thread(self._pool.join)
        self._scratch.cleanup()

    def submit(self, request: Request) -> Job:
        """Joins the equal job in flight, if there is one."""
        if request.id not in self._jobs:
            if len(self._jobs) >= self._settings.workers + self._settings.queue_length:
                detail = f"{len(self._jobs)} analyses are running or waiting, which is the limit. Try again shortly."
                raise ProblemError(problem(429, "queue-full", detail))
            self._failures.pop(request.id, None)
            job = self._jobs[request.id] = Job(request, Path(self._scratch.name, request.id))
            task = asyncio.create_task(self._run(job))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        return self._jobs[request.id]

    async def publish(self, job: Job) -> None:
        """Call before handing out the address of an unfinished job, so that every server can answer for it."""
        async with job.writing:
            if not job.is_published and not job.done.is_set():
                await asyncio.to_thread(self._store_job, job)
                job.is_published = True
        if job.problem:
            raise ProblemError(job.problem)

    def _store_job(self, job: Job) -> None:
        self._store.publish_job(job.request.id, job.phase, job.request.to_bytes())

    def seconds_so_far(self, job_id: str) -> int | None:
        job = self._jobs.get(job_id)
        return int(time.monotonic() - job.submitted) if job else None

    def state(self, job_id: str) -> JobState | None:
        if job := self._jobs.get(job_id):
            return JobState(job.phase, None)
        if failure := self._failures.get(job_id):
            return JobState("", failure)
        return self._store.job(job_id)

    async def _run(self, job: Job) -> None:
        finished = Finished(problem=INTERRUPTED)
        try:
            finished = await self._compute(job)
        finally:
            async with job.writing:
                job.problem = await asyncio.to_thread(self._record, job, finished)
                del self._jobs[job.request.id]
                job.progress_file.unlink(missing_ok=True)
                job.done.set()

    async def _compute(self, job: Job) -> Finished:
        seconds = self._settings.job_seconds
        try:
            arguments = [job.request, self._limits, job.progress_file]
            scheduled = self._working_pool().schedule(run_job, arguments, timeout=seconds)
            future = asyncio.wrap_future(scheduled)
            while not (await asyncio.wait([future], timeout=_HEARTBEAT_SECONDS))[0]:
                if job.is_published:
                    with suppress(ProblemError):
                        await asyncio.to_thread(self._store.update_job, job.request.id, job.phase)
            finished: Finished = future.result()
        except TimeoutError:
            detail = f"The analysis was stopped after {seconds:g} seconds, which is the limit. Try a smaller input."
            return Finished(problem=problem(413, "time-limit", detail))
        except (ProcessExpired, MemoryError, OSError, RuntimeError) as error:
            _log.warning("the worker of %s ended: %r", job.request.id, error)
            detail = "The worker that ran this analysis was killed or crashed, perhaps for lack of memory. Try again."
            return Finished(problem=problem(503, "worker-died", detail))
        return finished

    def _record(self, job: Job, finished: Finished) -> Problem | None:
        failure = finished.problem
        try:
            if output := finished.output:
                self._store.save(job.request.id, job.request.analysis_id, output.parts, output.analyses)
        except ProblemError as error:
            _log.error("%s: %s", error.problem["code"], cause_of(error.__cause__ or error))
            failure = error.problem
        if failure and job.is_published:
            try:
                self._store.update_job(job.request.id, "failed", failure)
            except ProblemError:
                failures = [*self._failures.items(), (job.request.id, failure)]
                self._failures = dict(failures[-_REMEMBERED_FAILURES:])
        return failure
