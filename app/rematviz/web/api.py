"""The REST API. Each page's view model has its twin here."""

import asyncio
from itertools import chain, islice
from typing import Annotated, Any

import orjson
from fastapi import APIRouter, Query, Request, Response
from pydantic import TypeAdapter
from typing_extensions import TypedDict

from rematviz.jobs.request import AnalysisRequest
from rematviz.jobs.runner import Job
from rematviz.problems import Problem, ProblemError, not_found, problem
from rematviz.store.format import TargetRow
from rematviz.views.code import CodeView, build_code
from rematviz.views.comparison import Comparison, build_comparison
from rematviz.views.phases import ListedPhase, PhaseView, build_phase, phase_text
from rematviz.views.region import RegionView, build_region
from rematviz.views.register import RegisterView, build_register
from rematviz.views.source import SourceView, build_source
from rematviz.views.step import StepView, build_step
from rematviz.web.choices import Choices, Submission, stored_choices
from rematviz.web.parameters import Count, InCode, InRegion, Opened, Pins
from rematviz.web.reruns import inherited_choices, rerun_request
from rematviz.web.responses import PROBLEM_TYPE, answers_with, download, json_response
from rematviz.web.services import PendingError, Server, Services
from rematviz.web.submissions import new_request, receive
from rematviz_engine.facade.catalog import DEFAULT_POLICY, POLICIES, PROCESSORS, SWITCH_MEANINGS, reasons
from rematviz_engine.facade.records import FunctionSummary, StepInfo, events
from rematviz_engine.facade.running import SCHEDULER_FLAGS
from rematviz_engine.facade.sentences import describe_step


class AnalysisBody(TypedDict):
    id: str
    permalink: str
    filename: str
    form: str
    options: dict[str, Any]
    set_aside: dict[str, Any]
    offered_targets: list[str]
    functions: list[FunctionSummary]


class Progress(TypedDict):
    """The work is not done. Ask again at the `Location` header."""

    id: str
    permalink: str
    phase: str


class StepPage(TypedDict):
    """`next` is null on the last page."""

    items: list[StepInfo]
    total: int
    next: str | None


class TargetTable(TypedDict):
    items: list[TargetRow]


class Catalog(TypedDict):
    targets: list[str]
    policies: dict[str, list[str]]
    default_policy: str
    switches: dict[str, str]
    reasons: dict[str, str]
    compiler: str | None
    compilers: list[str]
    clang: str | None
    llc_flags: list[str]


RESPONSES: dict[int | str, dict[str, Any]] = {
    202: {"model": Progress, "description": "Still being computed"},
    "default": {
        "description": "A problem (RFC 9457)",
        "content": {PROBLEM_TYPE: {"schema": TypeAdapter(Problem).json_schema()}},
    },
}
_CREATED: dict[int | str, dict[str, Any]] = {200: {"model": AnalysisBody, "description": "It was there already"}}
_DOWNLOADS = {
    "hip": (".hip", "text/plain"),
    "opencl": (".cl", "text/plain"),
    "bitcode": (".bc", "application/octet-stream"),
    "triton": (".tar", "application/x-tar"),
}
FUNCTION = "/analyses/{id}/functions/{key}"

router = APIRouter(prefix="/api/v1", responses=RESPONSES)


def _request_body(model: type[Choices], *, with_files: bool) -> dict[str, Any]:
    schema = model.model_json_schema()
    content = {"application/json": {"schema": schema}}
    if with_files:
        upload = {"type": "string", "format": "binary"}
        properties = {
            **Choices.model_json_schema()["properties"],
            "file": upload | {"description": "Repeat it for a Triton kernel's files."},
            "after": upload,
        }
        form = {"type": "object", "properties": properties, "required": ["file"]}
        content["multipart/form-data"] = {"schema": form}
    return {"requestBody": {"required": True, "content": content}}


def _analysis_body(
    request: Request,
    services: Services,
    analysis_id: str,
    status: int = 200,
) -> Response:
    analysis = services.analysis(analysis_id)
    base = services.base_url(request)
    header = analysis.header
    summaries = (analysis.raw(f"{number}/summary") for number in range(len(header["functions"])))
    body = {
        "id": analysis_id,
        "permalink": f"{base}/a/{analysis_id}",
        "filename": header["filename"],
        "form": header["form"],
        "options": stored_choices(header),
        "set_aside": header.get("set_aside", {}),
        "offered_targets": header["offered_targets"],
        "functions": [orjson.Fragment(summary) for summary in summaries],
    }
    headers = {"Location": f"{base}/api/v1/analyses/{analysis_id}"} if status == 201 else None
    return json_response(body, status, headers)


def pending_json(request: Request, services: Services, pending: PendingError) -> Response:
    base = services.base_url(request)
    path = request.url.path
    is_on_request = path.endswith(("/targets", "/waves", "/reduction"))
    pages, resources = ("diffs", "diffs") if path.startswith("/api/v1/diffs") else ("a", "analyses")
    query = f"?{request.url.query}" if request.url.query else ""
    location = base + (path + query if is_on_request else f"/api/v1/{resources}/{pending.job_id}")
    analysis_id = request.path_params["id"] if is_on_request else pending.job_id
    body: Progress = {
        "id": analysis_id,
        "permalink": f"{base}/{pages}/{analysis_id}",
        "phase": pending.phase,
    }
    return json_response(body, 202, {"Location": location, "Retry-After": "1"})


async def wait_unless_async(request: Request, services: Services, job: Job | None) -> None:
    if job and "respond-async" in request.headers.get("prefer", "").lower():
        await services.runner.publish(job)
        raise PendingError(job.request.id, job.phase)
    if job:
        await job.wait(None)


async def _answer(request: Request, services: Services, asked: AnalysisRequest) -> Response:
    analysis_id, job = await services.start(asked)
    await wait_unless_async(request, services, job)
    return await asyncio.to_thread(_analysis_body, request, services, analysis_id, 201 if job else 200)


@router.post(
    "/analyses",
    status_code=201,
    response_model=AnalysisBody,
    responses=_CREATED,
    openapi_extra=_request_body(Submission, with_files=True),
)
async def create_analysis(request: Request, services: Server) -> Response:
    """Analyse an upload, and wait for the result. With `Prefer: respond-async`, answer 202 and a `Location` to poll."""
    return await _answer(request, services, new_request(await receive(request, services), services))


@router.get("/analyses/{id}", response_model=AnalysisBody)
def get_analysis(request: Request, services: Server, id: str) -> Response:
    """An analysis, with each function's summary."""
    return _analysis_body(request, services, id)


@router.post(
    "/analyses/{id}/reruns",
    status_code=201,
    response_model=AnalysisBody,
    responses=_CREATED,
    openapi_extra=_request_body(Choices, with_files=False),
)
async def rerun_analysis(request: Request, services: Server, id: str) -> Response:
    """Analyse the same upload with some settings changed. A null resets a setting.

    One that the new target or policy cannot take is `set_aside`, and returns in a later re-run that can.
    """
    received = await receive(request, services)
    if received.files:
        raise ProblemError(problem(422, "invalid-option", "A re-run takes no file. Start a new analysis."))
    changes = received.fields
    analysis = await asyncio.to_thread(services.analysis, id)
    asked = await rerun_request(analysis, inherited_choices(analysis.header, changes) | changes, changes, services)
    return await _answer(request, services, asked)


@router.get("/analyses/{id}/upload", response_class=Response, responses=answers_with("text/plain"))
def get_upload(services: Server, id: str) -> Response:
    """The upload. Of a scheduler log, only the lines that were used; of a Triton kernel, those files as a tar."""
    analysis = services.analysis(id)
    stem = analysis.header["filename"].partition(".")[0]
    suffix, media_type = _DOWNLOADS.get(analysis.header["form"], (".txt", "text/plain"))
    return download(analysis.raw("source"), stem + suffix, media_type)


@router.get(FUNCTION, response_model=FunctionSummary)
def get_function(services: Server, id: str, key: str) -> Response:
    """One function's verdict, occupancy, regions and findings."""
    return json_response(services.function(id, key).summary)


@router.get(f"{FUNCTION}/steps", response_model=StepPage)
def list_steps(
    request: Request,
    services: Server,
    id: str,
    key: str,
    kind: events.StepKind | None = None,
    offset: Count = 0,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 100,
) -> Response:
    """The steps in order, a page at a time."""
    function = services.function(id, key)
    entries = (entry for entry in function.indexes.outline if kind in (None, entry.kind))
    runs = [range(entry.first, entry.last + 1) for entry in entries]
    total = sum(map(len, runs))
    stop = offset + limit
    following = request.url.include_query_params(offset=stop)
    next_url = f"{services.base_url(request)}{following.path}?{following.query}"
    indexes = islice(chain(*runs), offset, stop)
    page: StepPage = {
        "items": [describe_step(function.timeline, index) for index in indexes],
        "total": total,
        "next": next_url if stop < total else None,
    }
    return json_response(page)


@router.get(f"{FUNCTION}/steps/{{index}}", response_model=StepView)
def get_step(
    services: Server,
    id: str,
    key: str,
    index: int,
    pin: Pins = (),
    open: Opened = (),
) -> Response:
    """One step, with liveness and pressure before and after it."""
    return json_response(build_step(services.function(id, key), index, pin, open))


@router.get(f"{FUNCTION}/mir", response_class=Response, responses=answers_with("text/plain"))
def get_mir(
    services: Server,
    id: str,
    key: str,
    step: Annotated[int | None, Query(ge=0)] = None,
) -> Response:
    """The function's MIR after a step: 0 for the stage's entry, by default the last."""
    function = services.function(id, key)
    state = function.timeline.final if step is None else function.state_after(step)
    name = f"{key}.mir" if step is None else f"{key}.step{step}.mir"
    return download(function.mir(state), name)


@router.get(f"{FUNCTION}/regions/{{index}}", response_model=RegionView)
def get_region(services: Server, id: str, key: str, index: int, query: InRegion) -> Response:
    """A region's pressure, and who is live at one of its instructions, at the stage's entry or after `step`."""
    return json_response(build_region(services.function(id, key), index, query))


@router.get(f"{FUNCTION}/regs/{{reg}}", response_model=RegisterView)
def get_register(services: Server, id: str, key: str, reg: str, open: Opened = ()) -> Response:
    """A register's fate, and the rule that decided it. `reg` is its name without `%`."""
    return json_response(build_register(services.function(id, key), reg, open))


@router.get(f"{FUNCTION}/source", response_model=SourceView)
def get_source(services: Server, id: str, key: str, row: Count = 0, debug: bool = True) -> Response:
    """A page of the function's MIR, with pressure before and after the stage. `debug` is for debug instructions."""
    return json_response(build_source(services.function(id, key), row, with_debug=debug))


@router.get(f"{FUNCTION}/code", response_model=CodeView)
def get_code(services: Server, id: str, key: str, query: InCode) -> Response:
    """A page of the author's file, with the registers that each line holds, and the pressure stacked by line."""
    return json_response(build_code(services.function(id, key), query))


@router.get(f"{FUNCTION}/phases/{{name}}", response_model=PhaseView)
def get_phase(
    services: Server, id: str, key: str, name: ListedPhase, offset: Count | None = None, source: str | None = None
) -> Response:
    """A page of the code as given, as rescheduled or as assembly. With `source`, as FILE:LINE, only that line's."""
    return json_response(build_phase(services.function(id, key), name, offset, source))


@router.get(f"{FUNCTION}/phases/{{name}}/text", response_class=Response, responses=answers_with("text/plain"))
def get_phase_text(services: Server, id: str, key: str, name: ListedPhase) -> Response:
    """All of that listing. It is for reading: directives and debug instructions are left out."""
    return download(phase_text(services.function(id, key), name), f"{key}.{name}.txt")


@router.get(f"{FUNCTION}/targets", response_model=TargetTable)
def get_targets(services: Server, id: str, key: str) -> Response:
    """The function on every processor, once that has been asked for."""
    rows = services.target_table(services.function(id, key))
    if rows is None:
        raise not_found("This table is computed on request: POST to this address.")
    return json_response({"items": rows})


@router.post(f"{FUNCTION}/targets", response_model=TargetTable)
async def compute_targets(request: Request, services: Server, id: str, key: str) -> Response:
    """Analyse the function, in its present order, on every processor. Takes `Prefer: respond-async` too."""
    await wait_unless_async(request, services, await services.start_targets(id, key))
    return await asyncio.to_thread(get_targets, services, id, key)


@router.get("/compare/{a}/{b}", response_model=Comparison)
def compare(
    services: Server,
    a: str,
    b: str,
    function: str | None = None,
    offset: Count = 0,
) -> Response:
    """Which functions of two analyses differ and, for the one whose key is `function`, in which decisions."""
    return json_response(build_comparison(services.analysis(a), services.analysis(b), function, offset))


@router.get("/catalog", response_model=Catalog)
def get_catalog(services: Server) -> Response:
    """The targets, policies, switches and reasons that this server knows, and its compiler."""
    catalog: Catalog = {
        "targets": list(PROCESSORS),
        "policies": {name: sorted(policy.switches) for name, policy in POLICIES.items()},
        "default_policy": DEFAULT_POLICY,
        "switches": {switch.value: meaning for switch, meaning in SWITCH_MEANINGS.items()},
        "reasons": {code: reason.requires for code, reason in reasons().items()},
        "compiler": next(iter(services.toolchain.names), None),
        "compilers": services.toolchain.names,
        "clang": clang.version if (clang := services.toolchain.clang) else None,
        "llc_flags": list(SCHEDULER_FLAGS),
    }
    return json_response(catalog)
