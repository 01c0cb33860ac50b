"""What a running server holds, and how routes reach it."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, NamedTuple, TypeVar

from fastapi import Depends, Request, Response
from fastapi.responses import RedirectResponse

from rematviz.compilers.toolchain import Toolchain
from rematviz.jobs.analyze import AnalysisJob, digest_of
from rematviz.jobs.job import Job, first_that_holds
from rematviz.jobs.runner import Runner, Running
from rematviz.owner import Token
from rematviz.problems import (
    Problem,
    ProblemError,
    invalid,
    not_found,
    problem,
    refusals_as_problems,
)
from rematviz.settings import Settings
from rematviz.store.format import OUTPUTS_PART, Header
from rematviz.store.reader import Library, StoredAnalysis, StoredFunction
from rematviz.store.repository import Store
from rematviz.web.choices import check_fields
from rematviz.web.late_refusals import SentForm, SentForms
from rematviz_engine import InputError, Options

_PATIENCE_SECONDS = 1.5  # After this the browser is sent to the address, which shows the progress.

_Result = TypeVar("_Result")


class PendingError(Exception):
    """What was asked for is still being computed."""

    def __init__(self, job_id: str, phase: str, seconds: int | None = None) -> None:
        super().__init__(job_id, phase)
        self.job_id = job_id
        self.phase = phase
        self.seconds = seconds  # so far; only the server that runs the job knows


class FailedJobError(ProblemError):
    def __init__(self, job_id: str, found: Problem) -> None:
        super().__init__(found)
        self.job_id = job_id


class RefusedLateError(FailedJobError):
    """Of a scan or a diff."""


class Started(NamedTuple):
    id: str
    running: Running | None  # None if the analysis is there already


class FoundCompilers:
    """They may be rebuilt under a running server."""

    def __init__(self, find: Callable[[], Toolchain]) -> None:
        self._find = find
        self.toolchain = find()

    def refresh(self) -> None:
        try:
            if self.toolchain.is_rebuilt:
                self.toolchain = self._find()
        except InputError as error:
            detail = (
                f"A compiler of this server has changed, and may be half built. {error.message}"
            )
            raise ProblemError(problem(503, "no-compiler", detail)) from None


@dataclass(frozen=True, slots=True)
class Services:
    """As one request may use them."""

    settings: Settings
    store: Store
    library: Library
    runner: Runner
    compilers: FoundCompilers
    token: Token
    sent_forms: SentForms
    is_owner: bool = False

    @property
    def toolchain(self) -> Toolchain:
        found = self.compilers.toolchain
        return (
            replace(found, reads_local_files=True, salt=self.token.salt) if self.is_owner else found
        )

    def base_url(self, request: Request) -> str:
        return self.settings.public_url or f"{request.url.scheme}://{request.url.netloc}"

    def redirect(self, path: str) -> RedirectResponse:
        return RedirectResponse(self.settings.path_prefix + path, 303)

    def toolchain_for(self, options: Options) -> Toolchain:
        self.compilers.refresh()
        if options.order == "llc" and not self.toolchain.llcs:
            why = "a shared server runs one only when started with --llc"
            if self.settings.is_local:
                why = "none was found"
            detail = f"This server has no compiler: {why}. Use the order as-is."
            raise invalid(detail, "no-compiler")
        with refusals_as_problems():
            return self.toolchain.only(options.compiler)

    def toolchain_to_extend(self, header: Header) -> Toolchain:
        """For a job whose result is stored with an analysis, where its uploader can read it."""
        is_trusted = header.is_recorded or (self.is_owner and header.is_owners)
        if not is_trusted:
            check_fields({"llc_flags": header.options.llc_flags})
        toolchain = self.toolchain_for(Options(compiler=header.options.compiler))
        return replace(toolchain, reads_local_files=is_trusted)

    def result_of(self, job_id: str, find: Callable[[], _Result | None]) -> _Result | None:
        """None if there is no such job. Raises while it runs, or if it failed."""
        if (found := find()) is not None:
            return found
        state = self.runner.state(job_id)
        if (found := find()) is not None or state is None:  # It may have ended between the two.
            return found
        if state.problem:
            raise FailedJobError(job_id, state.problem)
        raise PendingError(job_id, state.phase, self.runner.seconds_so_far(job_id))

    def stored_or_refused(
        self, noun: str, job_id: str, find: Callable[[], _Result | None]
    ) -> _Result:
        """For a job whose upload is not stored unless it succeeds."""
        try:
            found = self.result_of(job_id, find)
        except FailedJobError as error:
            raise RefusedLateError(job_id, error.problem) from None
        if found is None:
            raise not_found(
                f"There is no {noun} at this address. It may have been deleted, or be on another server."
            )
        return found

    async def submit_unless_stored(self, job: Job) -> Running | None:
        is_stored = await asyncio.to_thread(self.store.stamp, job.id)
        return None if is_stored else self.runner.submit(job)

    def analysis(self, analysis_id: str) -> StoredAnalysis:
        if found := self.result_of(analysis_id, partial(self.library.find, analysis_id)):
            return found
        raise not_found(
            "There is no analysis at this address. It may have been deleted, or be on another server."
        )

    def function(self, analysis_id: str, key: str) -> StoredFunction:
        return StoredFunction(self.analysis(analysis_id), key)

    async def start(self, job: AnalysisJob) -> Started:
        job, is_stored = await asyncio.to_thread(self._as_of_now, job)
        return Started(job.id, None if is_stored else self.runner.submit(job))

    def _as_of_now(self, job: AnalysisJob) -> tuple[AnalysisJob, bool]:
        """The job that stands for this one now, and whether its result is stored."""

        def was_stopped(job: AnalysisJob) -> bool:
            stored = self.library.find(job.id)
            return bool(stored and stored.header.stopped)

        job = first_that_holds(job.with_its_includes(), was_stopped)
        if self.store.stamp(job.id):
            return job, True
        kept = self.store.part_beside(job.outputs_marker(digest_of(job.source)), OUTPUTS_PART)
        return replace(job, kept_outputs=kept) if kept else job, False

    async def finish(self, request: Request, running: Running | None) -> None:
        """Wait for it, unless the request would rather poll."""
        if running and "respond-async" in request.headers.get("prefer", "").lower():
            await self.runner.publish(running)
            raise PendingError(running.job.id, running.phase)
        if running:
            await running.wait(None)

    async def go_when_done(
        self, running: Running | None, path: str, form: SentForm | None = None
    ) -> Response:
        if running and not await running.wait(_PATIENCE_SECONDS):
            if form:
                self.sent_forms.keep(running.job.id, form)
            await self.runner.publish(running)
        return self.redirect(path)


def require_analysed(function: StoredFunction) -> None:
    summary = function.summary
    if summary.status != "analysed":
        why = summary.explanation if summary.status == "built" else summary.verdict
        raise invalid(why, "not-analysed")


def services_of(request: Request) -> Services:
    services: Services = request.app.state.services
    token = services.token
    is_owner = token.is_in_request(
        request.headers.get("authorization", ""), request.cookies.get(token.cookie_name, "")
    )
    return replace(services, is_owner=is_owner)


async def _dependency(request: Request) -> Services:
    """FastAPI would run a plain function in a thread."""
    return services_of(request)


Server = Annotated[Services, Depends(_dependency)]


def _function(services: Server, id: str, key: str) -> StoredFunction:
    return services.function(id, key)


NamedFunction = Annotated[StoredFunction, Depends(_function)]
