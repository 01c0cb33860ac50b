"""What a running server holds, and how routes reach it."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Any, NamedTuple

from fastapi import Depends, Request
from fastapi.responses import RedirectResponse

from rematviz.compilers.toolchain import Toolchain
from rematviz.jobs.request import AnalysisRequest, TargetsRequest, options_from_json, targets_job_id, without_replays
from rematviz.jobs.runner import Job, Runner
from rematviz.jobs.work import digest_of
from rematviz.owner import Token
from rematviz.problems import Problem, ProblemError, input_problem, not_found, problem
from rematviz.settings import Settings
from rematviz.store.format import OUTPUTS_PART, SOURCE_FORMS, Header, TargetRow, targets_part, unpack
from rematviz.store.reader import Library, StoredAnalysis
from rematviz.store.repository import Store
from rematviz.views.function import StoredFunction
from rematviz.web.choices import check_fields
from rematviz.web.freshness import as_of_now
from rematviz_engine import InputError, Options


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


class Started(NamedTuple):
    id: str
    job: Job | None  # None if the analysis is there already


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
            detail = f"A compiler of this server has changed, and may be half built. {error.message}"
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
    is_owner: bool = False

    @property
    def toolchain(self) -> Toolchain:
        found = self.compilers.toolchain
        return replace(found, reads_local_files=True, salt=self.token.salt) if self.is_owner else found

    def base_url(self, request: Request) -> str:
        return self.settings.public_url or f"{request.url.scheme}://{request.url.netloc}"

    def redirect(self, path: str) -> RedirectResponse:
        return RedirectResponse(self.settings.path_prefix + path, 303)

    def toolchain_for(self, order: str, compiler: str | None) -> Toolchain:
        self.compilers.refresh()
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

    def toolchain_to_extend(self, header: Header) -> Toolchain:
        """For a job whose result is stored with an analysis, where whoever uploaded that can read it."""
        is_owners = header.get("is_owners", header["form"] in SOURCE_FORMS)
        is_trusted = header.get("is_recorded", False) or (self.is_owner and is_owners)
        if not is_trusted:
            check_fields({"llc_flags": header["options"].get("llc_flags")})
        return replace(self.toolchain_for("auto", header.get("chosen_compiler")), reads_local_files=is_trusted)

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

    async def start(self, request: AnalysisRequest) -> Started:
        request, is_stored = await asyncio.to_thread(as_of_now, request, self.library)
        if is_stored:
            return Started(request.id, None)
        return Started(request.id, self.runner.submit(await asyncio.to_thread(self._with_kept_outputs, request)))

    def _with_kept_outputs(self, request: AnalysisRequest) -> AnalysisRequest:
        kept = self.store.part_beside(request.outputs_marker(digest_of(request.source)), OUTPUTS_PART)
        return replace(request, kept_outputs=kept) if kept else request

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
        require_analysed(function)
        if self.store.part(analysis_id, targets_part(function.number)):
            return None
        return targets_request(function)


def require_analysed(function: StoredFunction) -> None:
    summary = function.summary
    if summary["status"] != "analysed":
        why = summary["explanation"] if summary["status"] == "built" else summary["verdict"]
        raise ProblemError(problem(422, "not-analysed", why))


def own_options(function: StoredFunction) -> Options:
    """Those of its analysis, for this function alone: with its policy and its what-ifs, and no replay."""
    summary = function.summary
    options = options_from_json(function.analysis.header["options"])

    def own(names: tuple[str, ...]) -> tuple[str, ...]:
        bare = (name.removesuffix(f"@{summary['key']}") for name in names)
        return tuple(name for name in bare if function.find_register(name) is not None)

    return replace(
        without_replays(options),
        policy=summary["policy"],
        versions=False,
        force=own(options.force),
        forbid=own(options.forbid),
        function=summary["name"],
    )


def targets_request(function: StoredFunction) -> TargetsRequest:
    """The function alone, in its present order."""
    options = own_options(function)
    options = replace(
        options,
        triple=next(setting["value"] for setting in function.summary["settings"] if setting["name"] == "triple"),
        features=None,
        wave_size=None,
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
    token = services.token
    is_owner = token.is_in_request(request.headers.get("authorization", ""), request.cookies.get(token.cookie_name, ""))
    return replace(services, is_owner=is_owner)


async def _dependency(request: Request) -> Services:
    """FastAPI would run a plain function in a thread."""
    return services_of(request)


Server = Annotated[Services, Depends(_dependency)]
