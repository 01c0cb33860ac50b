"""The REST API. Each page's view model has its twin here."""

import asyncio
from dataclasses import asdict
from itertools import chain, islice
from typing import Annotated, Any, cast

import msgspec
from fastapi import Query, Request, Response
from msgspec import Struct

from rematviz.jobs.analyze import AnalysisJob
from rematviz.problems import invalid
from rematviz.render.offline import offline_html
from rematviz.render.review import function_markdown, register_markdown, step_markdown
from rematviz.views.code import CodeView, build_code
from rematviz.views.listing import SourceView, build_source
from rematviz.views.phases import ListedPhase, PhaseView, build_phase, phase_text
from rematviz.views.region import RegionView, build_region
from rematviz.views.register import RegisterView, build_register
from rematviz.views.step import StepView, build_step
from rematviz.web.choices import Choices, Submission
from rematviz.web.parameters import Count, InCode, InRegion, Opened, Pins
from rematviz.web.reruns import inherited_choices, rerun_request
from rematviz.web.responses import (
    API_FUNCTION,
    Pending,
    answers,
    answers_with,
    creates,
    download,
    file_field,
    json_response,
    new_api_router,
    takes,
)
from rematviz.web.services import NamedFunction, PendingError, Server, Services
from rematviz.web.submissions import new_request, receive
from rematviz_engine.explain.catalog import SWITCH_MEANINGS
from rematviz_engine.explain.step_json import describe_step
from rematviz_engine.options.options import AUTO_POLICY, SCHEDULER_FLAGS
from rematviz_engine.record.schema import FunctionSummary, StepInfo
from rematviz_engine.remat import events
from rematviz_engine.remat.policy_table import POLICIES
from rematviz_engine.remat.rules.registry import reasons
from rematviz_engine.target.processors import PROCESSORS


class AnalysisBody(Struct, frozen=True):
    id: str
    permalink: str
    filename: str
    form: str
    options: dict[str, Any]
    set_aside: dict[str, Any]
    offered_targets: list[str]
    functions: list[FunctionSummary]


class StepPage(Struct, frozen=True):
    """`next` is null on the last page."""

    items: list[StepInfo]
    total: int
    next: str | None


class Catalog(Struct, frozen=True):
    targets: list[str]
    policies: dict[str, list[str]]
    default_policy: str
    switches: dict[str, str]
    reasons: dict[str, str]
    compiler: str | None
    compilers: list[str]
    clang: str | None
    llc_flags: list[str]


_DOWNLOADS = {
    "hip": (".hip", "text/plain"),
    "opencl": (".cl", "text/plain"),
    "bitcode": (".bc", "application/octet-stream"),
    "binary": (".bin", "application/octet-stream"),
    "assembly": (".s", "text/plain"),
    "triton": (".tar", "application/x-tar"),
}
_FORM_FIELDS = {
    **Choices.model_json_schema()["properties"],
    "file": file_field("Repeat it for a Triton kernel's files."),
    "after": file_field("A compiler's output for it."),
}

api_router = new_api_router()


def _analysis_body(
    request: Request, services: Services, analysis_id: str, status: int = 200
) -> Response:
    analysis = services.analysis(analysis_id)
    base = services.base_url(request)
    header = analysis.header
    summaries = (analysis.raw(f"{number}/summary") for number in range(len(header.functions)))
    body = AnalysisBody(
        id=analysis_id,
        permalink=f"{base}/a/{analysis_id}",
        filename=header.filename,
        form=header.form,
        options=asdict(header.options),
        set_aside=header.set_aside,
        offered_targets=header.offered_targets,
        functions=cast(
            list[FunctionSummary], list(map(msgspec.Raw, summaries))
        ),  # as they were stored
    )
    headers = {"Location": f"{base}/api/v1/analyses/{analysis_id}"} if status == 201 else None
    return json_response(body, status, headers)


def pending_json(request: Request, services: Services, pending: PendingError) -> Response:
    base = services.base_url(request)
    path = request.url.path
    analysis_id = request.path_params.get("id", pending.job_id)
    is_on_request = "key" in request.path_params and analysis_id != pending.job_id
    pages, resources = ("diffs", "diffs") if path.startswith("/api/v1/diffs") else ("a", "analyses")
    query = f"?{request.url.query}" if request.url.query else ""
    location = base + (path + query if is_on_request else f"/api/v1/{resources}/{pending.job_id}")
    shown_id = analysis_id if is_on_request else pending.job_id
    body = Pending(shown_id, f"{base}/{pages}/{shown_id}", pending.phase)
    return json_response(body, 202, {"Location": location, "Retry-After": "1"})


async def _answer(request: Request, services: Services, asked: AnalysisJob) -> Response:
    analysis_id, running = await services.start(asked)
    await services.finish(request, running)
    return await asyncio.to_thread(
        _analysis_body, request, services, analysis_id, 201 if running else 200
    )


@api_router.post(
    "/analyses",
    status_code=201,
    responses=creates(AnalysisBody),
    openapi_extra=takes(Submission, _FORM_FIELDS),
)
async def create_analysis(request: Request, services: Server) -> Response:
    """Analyse an upload, and wait. With `Prefer: respond-async`, give a `Location` to poll."""
    return await _answer(request, services, new_request(await receive(request, services), services))


@api_router.get("/analyses/{id}", responses=answers(AnalysisBody))
def get_analysis(request: Request, services: Server, id: str) -> Response:
    """An analysis, with each function's summary."""
    return _analysis_body(request, services, id)


@api_router.post(
    "/analyses/{id}/reruns",
    status_code=201,
    responses=creates(AnalysisBody),
    openapi_extra=takes(Choices),
)
async def rerun_analysis(request: Request, services: Server, id: str) -> Response:
    """Analyse the same upload with some settings changed. A null resets a setting.

    One that the new target or policy cannot take is `set_aside`, and returns in a later re-run that
    can.
    """
    received = await receive(request, services)
    if received.files:
        raise invalid("A re-run takes no file. Start a new analysis.")
    changes = received.fields
    analysis = await asyncio.to_thread(services.analysis, id)
    asked = await rerun_request(
        analysis, inherited_choices(analysis.header, changes) | changes, changes, services
    )
    return await _answer(request, services, asked)


@api_router.get("/analyses/{id}/upload", responses=answers_with("text/plain"))
def get_upload(services: Server, id: str) -> Response:
    """The upload: of a log only the lines that were used, and of a Triton kernel a tar."""
    analysis = services.analysis(id)
    stem = analysis.header.filename.partition(".")[0]
    suffix, media_type = _DOWNLOADS.get(analysis.header.form, (".txt", "text/plain"))
    return download(analysis.raw("source"), stem + suffix, media_type)


@api_router.get(API_FUNCTION, responses=answers(FunctionSummary))
def get_function(function: NamedFunction) -> Response:
    """One function's verdict, occupancy, regions and findings."""
    return json_response(function.summary)


@api_router.get(f"{API_FUNCTION}/steps", responses=answers(StepPage))
def list_steps(
    request: Request,
    services: Server,
    function: NamedFunction,
    kind: events.StepKind | None = None,
    offset: Count = 0,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 100,
) -> Response:
    """The steps in order, a page at a time."""
    entries = (entry for entry in function.indexes.outline if kind in (None, entry.kind))
    runs = [range(entry.first, entry.last + 1) for entry in entries]
    total = sum(map(len, runs))
    stop = offset + limit
    following = request.url.include_query_params(offset=stop)
    next_url = f"{services.base_url(request)}{following.path}?{following.query}"
    indexes = islice(chain(*runs), offset, stop)
    page = StepPage(
        items=[describe_step(function.timeline, index) for index in indexes],
        total=total,
        next=next_url if stop < total else None,
    )
    return json_response(page)


@api_router.get(f"{API_FUNCTION}/steps/{{index}}", responses=answers(StepView))
def get_step(function: NamedFunction, index: int, pin: Pins = (), open: Opened = ()) -> Response:
    """One step, with liveness and pressure before and after it."""
    return json_response(build_step(function, index, pin, open))


@api_router.get(f"{API_FUNCTION}/mir", responses=answers_with("text/plain"))
def get_mir(function: NamedFunction, step: Annotated[int | None, Query(ge=0)] = None) -> Response:
    """The function's MIR after a step: 0 for the stage's entry, by default the last."""
    state = function.timeline.final if step is None else function.state_after(step)
    name = (
        f"{function.summary.key}.mir" if step is None else f"{function.summary.key}.step{step}.mir"
    )
    return download(function.mir(state), name)


@api_router.get(f"{API_FUNCTION}/regions/{{index}}", responses=answers(RegionView))
def get_region(function: NamedFunction, index: int, query: InRegion) -> Response:
    """A region's pressure, and who is live at one instruction: at entry, or after `step`."""
    return json_response(build_region(function, index, query))


@api_router.get(f"{API_FUNCTION}/regs/{{reg}}", responses=answers(RegisterView))
def get_register(function: NamedFunction, reg: str, open: Opened = ()) -> Response:
    """A register's fate, and the rule that decided it. `reg` is its name without `%`."""
    return json_response(build_register(function, reg, open))


@api_router.get(f"{API_FUNCTION}/source", responses=answers(SourceView))
def get_source(function: NamedFunction, row: Count = 0, debug: bool = True) -> Response:
    """A page of the MIR, with pressure before and after. `debug` adds debug instructions."""
    return json_response(build_source(function, row, with_debug=debug))


@api_router.get(f"{API_FUNCTION}/code", responses=answers(CodeView))
def get_code(function: NamedFunction, query: InCode) -> Response:
    """A page of the author's file, with the registers that each line holds."""
    return json_response(build_code(function, query))


@api_router.get(f"{API_FUNCTION}/phases/{{name}}", responses=answers(PhaseView))
def get_phase(
    function: NamedFunction,
    name: ListedPhase,
    offset: Count | None = None,
    source: str | None = None,
) -> Response:
    """A page of one phase's code. With `source`, as FILE:LINE, only that line's."""
    return json_response(build_phase(function, name, offset, source))


@api_router.get(f"{API_FUNCTION}/phases/{{name}}/text", responses=answers_with("text/plain"))
def get_phase_text(function: NamedFunction, name: ListedPhase) -> Response:
    """All of that listing. It is for reading: directives and debug instructions are left out."""
    return download(phase_text(function, name), f"{function.summary.key}.{name}.txt")


@api_router.get(f"{API_FUNCTION}/markdown", responses=answers_with("text/markdown"))
def get_markdown(
    request: Request,
    services: Server,
    function: NamedFunction,
    step: Annotated[int | None, Query(ge=1)] = None,
    why: Annotated[str | None, Query(description="A register's name, without `%`.")] = None,
) -> Response:
    """The function, a step or a register, with its instructions and the command for it."""
    if step and why:
        raise invalid("Choose one of step and why.", "invalid-parameter")
    url = None if services.settings.is_local else services.base_url(request) + function.path
    if step:
        text = step_markdown(function, build_step(function, step), url and f"{url}/steps/{step}")
    elif why:
        text = register_markdown(function, build_register(function, why), url)
    else:
        text = function_markdown(function, url)
    return Response(text.encode(errors="replace"), media_type="text/markdown")


@api_router.get("/analyses/{id}/html", responses=answers_with("text/html"))
def get_html(services: Server, id: str, function: str | None = None) -> Response:
    """One file that steps through the moves offline. `function` is a key; default: all."""
    analysis = services.analysis(id)
    keys = [function] if function else [brief.key for brief in analysis.header.functions]
    name = function or analysis.header.filename.partition(".")[0]
    return download(
        offline_html(analysis, keys).encode(errors="replace"), f"{name}.html", "text/html"
    )


@api_router.get("/catalog", responses=answers(Catalog))
def get_catalog(services: Server) -> Response:
    """The targets, policies, switches and reasons that this server knows, and its compiler."""
    catalog = Catalog(
        targets=list(PROCESSORS),
        policies={name: sorted(policy.switches) for name, policy in POLICIES.items()},
        default_policy=AUTO_POLICY,
        switches={switch.value: meaning for switch, meaning in SWITCH_MEANINGS.items()},
        reasons={code: reason.requires for code, reason in reasons().items()},
        compiler=next(iter(services.toolchain.names), None),
        compilers=services.toolchain.names,
        clang=clang.version if (clang := services.toolchain.clang) else None,
        llc_flags=list(SCHEDULER_FLAGS),
    )
    return json_response(catalog)
