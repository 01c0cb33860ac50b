"""What a running server holds, and how routes reach it."""

import asyncio
from dataclasses import dataclass, replace
from typing import Annotated, Any

from fastapi import Depends, Request
from fastapi.responses import RedirectResponse

from rematviz.compilers.toolchain import Toolchain
from rematviz.jobs.request import AnalysisRequest, TargetsRequest, options_from_json, targets_job_id, without_replays
from rematviz.jobs.runner import Job, Runner
from rematviz.problems import Problem, ProblemError, input_problem, not_found, problem
from rematviz.settings import Settings
from rematviz.store.format import TargetRow, targets_part, unpack
from rematviz.store.reader import Library, StoredAnalysis
from rematviz.store.repository import Store
from rematviz.views.function import StoredFunction
from rematviz_engine import InputError


class PendingError(Exception):
    """What was asked for is still being computed."""

    def __init__(self, job_id: str, phase: str, seconds: int | None = None) -> None:
        super().__init__(job_id, phase)
        self.seconds = seconds  # so far; only the server that runs the job knows
        self.job_id = job_id
        self.phase = phase


class FailedJobError(ProblemError):
    def __init__(self, job_id: str, found: Problem) -> None:
        super().__init__(found)
        self.job_id = job_id


@dataclass(slots=True)
class Services:
    settings: Settings
    store: Store
    library: Library
    runner: Runner
    toolchain: Toolchain

    def base_url(self, request: Request) -> str:
        return self.settings.public_url or f"{request.url.scheme}://{request.url.netloc}"

    def redirect(self, path: str) -> RedirectResponse:
        return RedirectResponse(self.settings.path_prefix + path, 303)

    def toolchain_for(self, order: str, compiler: str | None) -> Toolchain:
        if order == "llc" and not self.toolchain.llcs:
            why = "a shared server runs one only when started with --llc"
            if self.settings.is_local:
                why = "none was found"
            detail = f"This server has no compiler: {why}. Use the order as-is."
            raise ProblemError(problem(422, "no-compiler", detail))
        try:
            return self.toolchain.only(compiler)
        except InputError as error:
            raise ProblemError(input_problem(error)) from None

    def analysis(self, analysis_id: str) -> StoredAnalysis:
        if found := self.library.find(analysis_id):
            return found
        state = self.runner.state(analysis_id)
        if found := self.library.find(analysis_id):  # It may have ended between the two questions.
            return found
        if state is None:
            raise not_found("There is no analysis at this address. It may have been deleted, or be on another server.")
        if state.problem:
            raise FailedJobError(analysis_id, state.problem)
        raise PendingError(analysis_id, state.phase, self.runner.seconds_so_far(analysis_id))

    def function(self, analysis_id: str, key: str) -> StoredFunction:
        return StoredFunction(self.analysis(analysis_id), key)

    async def start(self, request: AnalysisRequest) -> Job | None:
        """None if the analysis is there already."""
        # The id hashes the whole upload.
        stored = await asyncio.to_thread(lambda: self.library.find(request.id))
        return None if stored else self.runner.submit(request)

    def target_table(self, function: StoredFunction) -> list[TargetRow] | None:
        job_id = targets_job_id(function.analysis.id, function.number)
        rows: list[TargetRow] | None = self.computed_on_request(function, job_id, targets_part(function.number))
        return rows

    def computed_on_request(self, function: StoredFunction, job_id: str, part: str) -> Any:
        """None until it is asked for. Raises while it is being computed, or if that failed."""
        state = self.runner.state(job_id)
        if packed := self.store.part(function.analysis.id, part):
            return unpack(packed)
        if state and state.problem:
            raise ProblemError(state.problem)
        if state:
            raise PendingError(job_id, state.phase, self.runner.seconds_so_far(job_id))
        return None

    async def start_targets(self, analysis_id: str, key: str) -> Job | None:
        request = await asyncio.to_thread(self._targets_request, analysis_id, key)
        return self.runner.submit(request) if request else None

    def _targets_request(self, analysis_id: str, key: str) -> TargetsRequest | None:
        function = self.function(analysis_id, key)
        if function.summary["status"] != "analysed":
            raise ProblemError(problem(422, "not-analysed", function.summary["verdict"]))
        if self.store.part(analysis_id, targets_part(function.number)):
            return None
        return targets_request(function)


def targets_request(function: StoredFunction) -> TargetsRequest:
    """The function alone, in its present order and with its own what-ifs."""
    summary = function.summary
    options = options_from_json(function.analysis.header["options"])

    def own(names: tuple[str, ...]) -> tuple[str, ...]:
        bare = (name.removesuffix(f"@{summary['key']}") for name in names)
        return tuple(name for name in bare if function.find_register(name) is not None)

    options = replace(
        without_replays(options),
        triple=next(setting["value"] for setting in summary["settings"] if setting["name"] == "triple"),
        policy=summary["policy"],
        versions=False,
        features=None,
        wave_size=None,
        force=own(options.force),
        forbid=own(options.forbid),
        function=None,
        lds=_known_lds(function) or options.lds,
    )
    return TargetsRequest(function.analysis.id, function.number, function.mir(0), options)


def _known_lds(function: StoredFunction) -> int | None:
    """Triton's, which the function's MIR does not carry."""
    if function.analysis.header["form"] != "triton":
        return None
    return next(int(setting["value"]) for setting in function.summary["settings"] if setting["name"] == "LDS bytes")


def services_of(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


async def _dependency(request: Request) -> Services:
    """FastAPI would run a plain function in a thread."""
    return services_of(request)


Server = Annotated[Services, Depends(_dependency)]
