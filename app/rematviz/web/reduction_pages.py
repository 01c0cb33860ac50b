"""A small test that keeps one decision: the page, its JSON, the file, and the job that makes them."""

import asyncio
from dataclasses import replace
from functools import partial
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Query, Request, Response

from rematviz.jobs.request import ReductionRequest, reduction_job_id, reduction_part
from rematviz.jobs.runner import Job
from rematviz.problems import ProblemError, input_problem, not_found, problem
from rematviz.reports import fenced, markdown_text
from rematviz.views.function import StoredFunction
from rematviz.views.reduction import can_reduce
from rematviz.web.api import FUNCTION as API_FUNCTION
from rematviz.web.api import RESPONSES, wait_unless_async
from rematviz.web.function_page import FUNCTION, render_function
from rematviz.web.reruns import stored_request
from rematviz.web.responses import answers_with, download, json_response
from rematviz.web.services import PendingError, Server, Services, own_options, require_analysed
from rematviz_engine import InputError
from rematviz_engine.facade.reducing import Reduction, parse_keep

_WHAT = "moved:%N, rejected:%N, rolled-back, rolled-back:%N, finding:CODE or disagreement."

router = APIRouter(include_in_schema=False)
api_router = APIRouter(prefix="/api/v1", responses=RESPONSES)


async def _keep(keep: Annotated[str, Query(max_length=200, description=_WHAT)]) -> str:
    try:
        return str(parse_keep(keep))
    except InputError as error:
        raise ProblemError(input_problem(error)) from None


Kept = Annotated[str, Depends(_keep)]


def _computed(services: Services, function: StoredFunction, keep: str) -> Reduction | None:
    """None until it is asked for. Raises while it is being computed, or if that failed."""
    job_id = reduction_job_id(function.analysis.id, function.number, keep)
    reduction: Reduction | None = services.computed_on_request(function, job_id, reduction_part(function.number, keep))
    return reduction


def _required(services: Services, analysis_id: str, key: str, keep: str) -> Reduction:
    reduction = _computed(services, services.function(analysis_id, key), keep)
    if reduction is None:
        raise not_found("A test is made on request: POST to the function's /reduction.")
    return reduction


def _request(services: Services, analysis_id: str, key: str, keep: str) -> ReductionRequest | None:
    """None if the result is there already."""
    function = services.function(analysis_id, key)
    require_analysed(function)
    if not can_reduce(function):
        detail = "These steps are a replay's or a plan's. Only a policy's own decisions can be cut down to a test."
        raise ProblemError(problem(422, "invalid-option", detail))
    if services.store.part(analysis_id, reduction_part(function.number, keep)):
        return None
    upload = stored_request(function.analysis)
    toolchain = services.toolchain_to_extend(function.analysis.header)
    upload = replace(upload, after=None, options=own_options(function), toolchain=toolchain)
    return ReductionRequest(analysis_id=analysis_id, function_number=function.number, keep=keep, upload=upload)


async def _start(services: Services, analysis_id: str, key: str, keep: str) -> Job | None:
    asked = await asyncio.to_thread(_request, services, analysis_id, key, keep)
    return services.runner.submit(asked) if asked else None


@api_router.get(f"{API_FUNCTION}/reduction", response_model=Reduction)
def get_reduction(services: Server, id: str, key: str, keep: Kept) -> Response:
    """The small lit test that keeps one decision, once that has been asked for."""
    return json_response(_required(services, id, key, keep))


@api_router.post(f"{API_FUNCTION}/reduction", response_model=Reduction)
async def compute_reduction(request: Request, services: Server, id: str, key: str, keep: Kept) -> Response:
    """Cut the function down to a small lit test, and have a compiler run it. Takes `Prefer: respond-async` too."""
    await wait_unless_async(request, services, await _start(services, id, key, keep))
    return await asyncio.to_thread(get_reduction, services, id, key, keep)


@api_router.get(f"{API_FUNCTION}/reduction/mir", response_class=Response, responses=answers_with("text/plain"))
def get_reduced_test(services: Server, id: str, key: str, keep: Kept) -> Response:
    """That test as a file."""
    return download(_required(services, id, key, keep)["mir"], "reduced.mir")


@router.post(f"{FUNCTION}/reduction")
async def request_reduction(services: Server, id: str, key: str, keep: Kept) -> Response:
    if job := await _start(services, id, key, keep):
        await services.runner.publish(job)  # so that the page can tell of its failure too
    return services.redirect(f"/a/{id}/f/{key}/reduction?{urlencode({'keep': keep})}")


@router.get(f"{FUNCTION}/reduction")
def reduction_page(request: Request, services: Server, id: str, key: str, keep: Kept) -> Response:
    function = services.function(id, key)
    page = partial(
        render_function, request, function, "reduction.html", keep=keep, reduction=None, pending=None, failure=None
    )
    try:
        reduction = _computed(services, function, keep)
    except PendingError as pending:
        return page("/reduction", 202, pending=pending)
    except ProblemError as error:
        return page("", failure=error.problem)
    return page("/reduction", reduction=reduction, markdown=_markdown(reduction)) if reduction else page("")


def _markdown(reduction: Reduction) -> str:
    lead = f"**{markdown_text(reduction['sentence'])}** {markdown_text(reduction['confirmation'])}"
    return f"{lead}\n\n{fenced(reduction['mir'].splitlines(), 'yaml')}\n"
