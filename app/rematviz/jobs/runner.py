"""The server's queue of jobs, and what the database knows of them."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from cachetools import LRUCache

from rematviz.jobs.job import Finished, Job, JobLimits, Output
from rematviz.jobs.pool import Pool
from rematviz.problems import INTERRUPTED, Problem, ProblemError, problem
from rematviz.settings import Settings
from rematviz.store.database import cause_of
from rematviz.store.repository import JobState, Store

_HEARTBEAT_SECONDS = 1
_PING_SECONDS = 30
_REMEMBERED_FAILURES = 256
_QUEUED = "waiting for a worker"
_DELETED = problem(404, "not-found", "This analysis was deleted while it was being computed.")

_log = logging.getLogger(__name__)


@dataclass(eq=False)
class Running:
    job: Job
    phase: str = _QUEUED
    done: asyncio.Event = field(default_factory=asyncio.Event)
    problem: Problem | None = None
    is_published: bool = False
    submitted: float = field(default_factory=time.monotonic)
    writing: asyncio.Lock = field(default_factory=asyncio.Lock)
    has_an_address: bool = False  # Someone may come back for it.
    waiting: int = 0  # requests
    abandon: Callable[[], None] = lambda: None

    def report(self, phase: str) -> None:
        self.phase = phase

    async def wait(self, seconds: float | None) -> bool:
        """Whether it ended in that time. If it failed, this raises its problem."""
        self.waiting += 1
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.done.wait(), seconds)
        except asyncio.CancelledError:
            if self.waiting == 1 and not self.has_an_address:
                self.abandon()
            raise
        finally:
            self.waiting -= 1
        if self.problem:
            raise ProblemError(self.problem)
        return self.done.is_set()


class Runner:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings = settings
        self._store = store
        limits = JobLimits(
            settings.job_memory_mib,
            settings.max_text_bytes,
            settings.max_unpacked_bytes,
            settings.max_instructions,
        )
        self._jobs: dict[str, Running] = {}
        self._failures = LRUCache[str, Problem](
            _REMEMBERED_FAILURES
        )  # those that the database could not take
        self._tasks: set[asyncio.Task[None]] = set()
        self._pool = Pool(settings.workers, limits)

    async def ping(self) -> bool:
        """Busy workers count as answering; their jobs have a time limit of their own."""
        if self._jobs:
            return True
        return isinstance(await self._pool.run(None, _PING_SECONDS), Output)

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await asyncio.to_thread(self._pool.close)

    def submit(self, job: Job) -> Running:
        """Joins the equal job in flight, if there is one."""
        if job.id not in self._jobs:
            if len(self._jobs) >= self._settings.workers + self._settings.queue_length:
                detail = f"{len(self._jobs)} analyses are running or waiting, which is the limit. Try again shortly."
                raise ProblemError(problem(429, "queue-full", detail))
            self._failures.pop(job.id, None)
            running = self._jobs[job.id] = Running(job)
            task = asyncio.create_task(self._run(running))
            running.abandon = partial(self._abandon, running, task)
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        return self._jobs[job.id]

    def _abandon(self, running: Running, task: "asyncio.Task[None]") -> None:
        """One that is being stored is as good as done."""
        if not (running.writing.locked() or running.done.is_set()):
            del self._jobs[running.job.id]
            task.cancel()

    async def publish(self, running: Running) -> None:
        """Call before handing out its address, so that every server can answer for it."""
        running.has_an_address = True
        async with running.writing:
            if not running.is_published and not running.done.is_set():
                await asyncio.to_thread(self._store_job, running)
                running.is_published = True
        if running.problem:
            raise ProblemError(running.problem)

    def _store_job(self, running: Running) -> None:
        self._store.publish_job(running.job.id, running.phase, running.job.upload_to_keep())

    def running(self, job_id: str) -> Running | None:
        return self._jobs.get(job_id)

    def seconds_so_far(self, job_id: str) -> int | None:
        running = self._jobs.get(job_id)
        return int(time.monotonic() - running.submitted) if running else None

    def state(self, job_id: str) -> JobState | None:
        if running := self._jobs.get(job_id):
            return JobState(running.phase, None)
        if failure := self._failures.get(job_id):
            return JobState("", failure)
        return self._store.job(job_id)

    async def _run(self, running: Running) -> None:
        finished: Finished = INTERRUPTED
        try:
            finished = await self._compute(running)
        finally:
            async with running.writing:
                running.problem = await asyncio.to_thread(self._record, running, finished)
                if self._jobs.get(running.job.id) is running:
                    del self._jobs[running.job.id]
                running.done.set()

    async def _compute(self, running: Running) -> Finished:
        work = asyncio.create_task(
            self._pool.run(running.job, self._settings.job_seconds, running.report)
        )
        try:
            while not (await asyncio.wait([work], timeout=_HEARTBEAT_SECONDS))[0]:
                if running.is_published and await asyncio.to_thread(
                    self._beat_finds_it_deleted, running
                ):
                    return _DELETED
        finally:
            work.cancel()
        return work.result()

    def _beat_finds_it_deleted(self, running: Running) -> bool:
        """Its row is also gone once another server has stored the same result."""
        with suppress(ProblemError):
            return not (
                self._store.update_job(running.job.id, running.phase)
                or self._store.stamp(running.job.analysis_id)
            )
        return False

    def _record(self, running: Running, finished: Finished) -> Problem | None:
        failure = finished if isinstance(finished, Problem) else None
        job = running.job
        try:
            if isinstance(finished, Output):
                parts, more = finished.parts, finished.analyses
                self._store.save(
                    job.id, job.analysis_id, parts, more, needs_its_job=running.is_published
                )
                failure = None if self._store.stamp(job.analysis_id) else _DELETED
        except ProblemError as error:
            _log.error("%s: %s", error.problem.code, cause_of(error.__cause__ or error))
            failure = error.problem
        if failure and running.is_published:
            try:
                self._store.update_job(job.id, "failed", failure)
            except ProblemError:
                self._failures[job.id] = failure
        return failure
