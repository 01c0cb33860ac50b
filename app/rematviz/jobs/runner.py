"""The queue of jobs, and what the database knows of them. A job that is killed, crashes or overruns fails alone."""

import asyncio
import logging
import time
from contextlib import suppress
from dataclasses import dataclass, field

from rematviz.diffs.analysing import FileRequest
from rematviz.diffs.request import DiffRequest, progress_phrase
from rematviz.jobs.pool import Pool
from rematviz.jobs.request import AnalysisRequest, ReductionRequest, TargetsRequest, WavesRequest
from rematviz.jobs.work import Finished, JobLimits
from rematviz.jobs.worker import Work
from rematviz.problems import INTERRUPTED, Problem, ProblemError, problem
from rematviz.settings import Settings
from rematviz.store.database import cause_of
from rematviz.store.repository import JobState, Store
from rematviz_engine.facade.running import Progress

_HEARTBEAT_SECONDS = 1
_PING_SECONDS = 30
_REMEMBERED_FAILURES = 256
_QUEUED = "waiting for a worker"
_DELETED = problem(404, "not-found", "This analysis was deleted while it was being computed.")

Request = AnalysisRequest | TargetsRequest | WavesRequest | ReductionRequest | DiffRequest

_log = logging.getLogger(__name__)


@dataclass(eq=False)
class Job:
    request: Request
    phase: str = _QUEUED
    done: asyncio.Event = field(default_factory=asyncio.Event)
    problem: Problem | None = None
    is_published: bool = False
    submitted: float = field(default_factory=time.monotonic)
    writing: asyncio.Lock = field(default_factory=asyncio.Lock)

    def report(self, phase: str) -> None:
        self.phase = phase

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
        limits = JobLimits(
            settings.job_memory_mib,
            settings.max_text_bytes,
            settings.max_unpacked_bytes,
            settings.max_instructions,
        )
        self._jobs: dict[str, Job] = {}
        self._failures: dict[str, Problem] = {}  # those that the database could not take
        self._tasks: set[asyncio.Task[None]] = set()
        self._pool = Pool(settings.workers, limits)

    async def ping(self) -> bool:
        """Busy workers count as answering; their jobs have a time limit of their own."""
        if self._jobs:
            return True
        finished = await asyncio.wrap_future(self._pool.submit(None, _PING_SECONDS).future)
        return finished.problem is None

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await asyncio.to_thread(self._pool.close)

    def submit(self, request: Request) -> Job:
        """Joins the equal job in flight, if there is one."""
        if request.id not in self._jobs:
            if len(self._jobs) >= self._settings.workers + self._settings.queue_length:
                detail = f"{len(self._jobs)} analyses are running or waiting, which is the limit. Try again shortly."
                raise ProblemError(problem(429, "queue-full", detail))
            self._failures.pop(request.id, None)
            job = self._jobs[request.id] = Job(request)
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
                job.done.set()

    async def _compute(self, job: Job) -> Finished:
        request = job.request
        if isinstance(request, DiffRequest):
            work = asyncio.create_task(self._diff(request, job.report))
        else:
            work = asyncio.create_task(self._in_worker(request, job.report))
        try:
            while not (await asyncio.wait([work], timeout=_HEARTBEAT_SECONDS))[0]:
                if job.is_published and await asyncio.to_thread(self._beat_finds_it_deleted, job):
                    return Finished(problem=_DELETED)
        finally:
            work.cancel()
        return work.result()

    def _beat_finds_it_deleted(self, job: Job) -> bool:
        """Its row is also gone once another server has stored the same result."""
        with suppress(ProblemError):
            return not (self._store.update_job(job.request.id, job.phase) or self._store.stamp(job.request.analysis_id))
        return False

    async def _in_worker(self, work: Work, progress: Progress) -> Finished:
        ticket = self._pool.submit(work, self._settings.job_seconds, progress)
        try:
            return await asyncio.shield(asyncio.wrap_future(ticket.future))
        except asyncio.CancelledError:
            ticket.stop(Finished(problem=INTERRUPTED))
            raise

    async def _diff(self, request: DiffRequest, progress: Progress) -> Finished:
        """No more of its files wait than there are workers, so other jobs get their turn between them."""
        seconds = self._settings.job_seconds
        deadline = time.monotonic() + seconds
        places = asyncio.Semaphore(self._settings.workers)
        done = 0

        async def compare(file: FileRequest) -> Finished:
            nonlocal done
            async with places:
                if time.monotonic() > deadline:
                    detail = f"It was not reached in {seconds:g} seconds, which is the limit. Give fewer files."
                    return Finished(problem=problem(413, "time-limit", detail))
                finished = await self._in_worker(file, lambda phase: None)
            done += 1
            progress(progress_phrase(done, len(request.files)))
            return finished

        progress(progress_phrase(0, len(request.files)))
        finished = await asyncio.gather(*map(compare, request.of_files(keeps_analyses=True)))
        _, output = await asyncio.to_thread(request.conclude, finished)
        return Finished(output)

    def _record(self, job: Job, finished: Finished) -> Problem | None:
        failure = finished.problem
        request = job.request
        try:
            if output := finished.output:
                parts, more = output.parts, output.analyses
                self._store.save(request.id, request.analysis_id, parts, more, needs_its_job=job.is_published)
                failure = None if self._store.stamp(request.analysis_id) else _DELETED
        except ProblemError as error:
            _log.error("%s: %s", error.problem["code"], cause_of(error.__cause__ or error))
            failure = error.problem
        if failure and job.is_published:
            try:
                self._store.update_job(request.id, "failed", failure)
            except ProblemError:
                failures = [*self._failures.items(), (request.id, failure)]
                self._failures = dict(failures[-_REMEMBERED_FAILURES:])
        return failure
