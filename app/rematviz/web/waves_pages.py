"""More waves: the page, its JSON, the files, and the job that makes them."""

import asyncio
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response

from rematviz import trade_report
from rematviz.jobs.request import WavesRequest, waves_job_id, without_replays
from rematviz.jobs.runner import Job
from rematviz.problems import ProblemError, not_found
from rematviz.products import Form
from rematviz.store.format import COMPILED_FORMS
from rematviz.store.waves import StoredWaves, file_part, waves_part
from rematviz.views.function import StoredFunction
from rematviz.views.trade_chart import trade_charts
from rematviz.views.waves import WavesView, build_waves
from rematviz.web.api import FUNCTION as API_FUNCTION
from rematviz.web.api import RESPONSES, wait_unless_async
from rematviz.web.function_page import FUNCTION, render_function
from rematviz.web.rendering import Address
from rematviz.web.reruns import stored_request
from rematviz.web.responses import download, json_response
from rematviz.web.services import PendingError, Server, Services, require_analysed
from rematviz_engine.facade import optimizing
from rematviz_engine.facade.optimizing import DEFAULT_MAX_ADDED_WORK, Identity, Wish

_HIGHEST_CAP = 1_000_000
_FILE: dict[int | str, dict[str, Any]] = {
    200: {
        "content": {
            "text/plain": {"schema": {"type": "string"}},
            "application/octet-stream": {"schema": {"type": "string", "format": "binary"}},
        }
    }
}

router = APIRouter(include_in_schema=False)
api_router = APIRouter(prefix="/api/v1", responses=RESPONSES)


async def _wish(
    max_added_work: Annotated[float, Query(ge=0, le=_HIGHEST_CAP, description="In percent.")] = DEFAULT_MAX_ADDED_WORK,
    goal: Annotated[int | None, Query(ge=1, le=100, description="More waves than these count for nothing.")] = None,
) -> Wish:
    return Wish(max_added_work, goal)


Wished = Annotated[Wish, Depends(_wish)]


def _planned_for(services: Services, analysis_id: str, key: str) -> StoredFunction:
    """For a plan, the function that it is a plan of."""
    function = services.function(analysis_id, key)
    origin = function.analysis.header.get("plan_of")
    return services.function(origin["analysis"], key) if origin else function


def _view(request: Request, services: Services, function: StoredFunction, wish: Wish) -> WavesView | None:
    """None until it is asked for. Raises while it is being computed, or if that failed."""
    job_id = waves_job_id(function.analysis.id, function.number)
    stored: StoredWaves | None = services.computed_on_request(function, job_id, waves_part(function.number))
    if stored is None:
        return None
    notes = [*_about_other_builds(services, function, stored), *stored["notes"]]
    return build_waves(function, {**stored, "notes": notes}, wish, services.base_url(request))


def _about_other_builds(services: Services, function: StoredFunction, stored: StoredWaves) -> Iterator[str]:
    """Plans stay with their analysis, as others may have their links. Two builds have the same version."""
    header = function.analysis.header
    if header["form"] in COMPILED_FORMS and not stored.get("is_held_against_own"):
        yield (
            "An earlier rematviz made these plans. It did not hold them against your own build, and their files may "
            "hold the source's text. Do not run or publish them: re-run the analysis, and ask for plans again."
        )
    planners = set(stored.get("toolchain", ()))
    if services.toolchain.is_rebuilt or not planners.issubset(services.toolchain.identity):
        yield "This server's compiler does not have the files that made these plans. Upload again to get its own plans."
    elif planners and not header.get("is_recorded") and planners != set(header.get("toolchain", planners)):
        yield "The compiler's files changed between the analysis and these plans, so their figures may differ."


def _request(services: Services, analysis_id: str, key: str) -> WavesRequest | None:
    """None if the result is there already. It takes the analysis's target, and none of its policy."""
    function = _planned_for(services, analysis_id, key)
    require_analysed(function)
    summary = function.summary
    if services.store.part(function.analysis.id, waves_part(function.number)):
        return None
    upload = stored_request(function.analysis)
    options = replace(upload.options, policy="best", function=summary["name"], enable=(), disable=(), versions=False)
    options = replace(without_replays(options), goal=None, force=(), forbid=(), already_scheduled=False)
    toolchain = services.toolchain_to_extend(function.analysis.header)
    return WavesRequest(
        analysis_id=function.analysis.id,
        function_number=function.number,
        identity=Identity(summary["name"], key),
        form=function.analysis.header["form"],
        upload=replace(upload, after=None, options=options, order="auto", toolchain=toolchain),
    )


async def _start(services: Services, analysis_id: str, key: str) -> Job | None:
    asked = await asyncio.to_thread(_request, services, analysis_id, key)
    return services.runner.submit(asked) if asked else None


@api_router.get(f"{API_FUNCTION}/waves", response_model=WavesView)
def get_waves(request: Request, services: Server, id: str, key: str, wish: Wished) -> Response:
    """Each plan worth choosing, with the compiler's figures, its price and its files; once that has been asked for."""
    view = _view(request, services, _planned_for(services, id, key), wish)
    if view is None:
        raise not_found("The plans are computed on request: POST to this address.")
    return json_response(view)


@api_router.post(f"{API_FUNCTION}/waves", response_model=WavesView)
async def compute_waves(request: Request, services: Server, id: str, key: str, wish: Wished) -> Response:
    """Try a plan for each occupancy, and finish each with the compiler. Takes `Prefer: respond-async` too."""
    await wait_unless_async(request, services, await _start(services, id, key))
    return await asyncio.to_thread(get_waves, request, services, id, key, wish)


@api_router.get(f"{API_FUNCTION}/waves/{{build}}.{{suffix}}", response_class=Response, responses=_FILE)
def get_build(services: Server, id: str, key: str, build: str, suffix: Form) -> Response:
    """The whole module. `build` is a plan's place among the options, or `own` for the compiler's own."""
    function = _planned_for(services, id, key)
    part = file_part(function.number, build, suffix)
    if not build.isalnum() or not services.store.part(function.analysis.id, part):
        raise not_found("There is no such file. The function's /waves lists them.")
    media_type = "application/octet-stream" if suffix is Form.CODE_OBJECT else "text/plain"
    label = f"plan{int(build) + 1}" if build.isdigit() else build
    return download(function.analysis.raw(part), f"{key}.{label}.{suffix}", media_type)


@router.post(f"{FUNCTION}/waves")
async def request_waves(request: Request, services: Server, id: str, key: str) -> Response:
    if job := await _start(services, id, key):
        await services.runner.publish(job)  # so that the page can tell of its failure too
    return services.redirect(f"/a/{id}/f/{key}/waves{Address(request).query('max_added_work', 'goal')}")


@router.get(f"{FUNCTION}/waves")
def waves_page(request: Request, services: Server, id: str, key: str, wish: Wished) -> Response:
    function = _planned_for(services, id, key)
    if function.analysis.id != id:
        return services.redirect(f"{function.path}/waves{Address(request).whole_query()}")
    try:
        view = _view(request, services, function, wish)
    except PendingError as pending:
        return render_function(request, function, "waves_pending.html", "/waves", 202, pending=pending)
    except ProblemError as error:
        return render_function(request, function, "waves_offer.html", "", failure=error.problem)
    if view is None:
        return render_function(request, function, "waves_offer.html", "", failure=None)
    return render_function(
        request,
        function,
        "waves.html",
        "/waves",
        view=view,
        trade_charts=trade_charts(view),
        own_findings=function.summary["findings"],  # Those are of the analysis's policy, and the notes have ours.
        wording=optimizing,
        phrases=trade_report,
        markdown=trade_report.trade_markdown(view, wish, view["module_notes"], Address(request).shared),
    )
