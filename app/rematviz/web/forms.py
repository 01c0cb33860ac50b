"""The landing page, and the forms that start an analysis. A refused input comes back in its form."""

import asyncio
import re
from dataclasses import asdict, replace
from typing import Any

from fastapi import APIRouter, Request, Response

from rematviz.examples import EXAMPLES
from rematviz.ids import find_id, is_id
from rematviz.inputs.text import MIB
from rematviz.jobs.request import AnalysisRequest
from rematviz.jobs.runner import Job
from rematviz.problems import Problem, ProblemError, not_found, problem
from rematviz.reports import with_caret
from rematviz.web.rendering import render
from rematviz.web.responses import retry_header
from rematviz.web.services import Server, Services
from rematviz.web.submissions import Choices, example_request, inherited_choices, new_request, receive, rerun_request

_PATIENCE_SECONDS = 1.5  # After this the browser is sent to the address, which shows the progress.
_LARGEST_ECHO = 16 * MIB
_PAGE_UNDER_ANALYSIS = re.compile(
    r"(/f/[\w.-]+(/(regions/\d+|regs/[\w$~%-]+|steps|source|compare|code|phases/[a-z]+))?)?",
    re.ASCII,
)
_OPPOSITES = {"enable": "disable", "disable": "enable", "force": "forbid", "forbid": "force"}
_HINTS = {
    "syntax": "Correct the line, or upload the file as llc wrote it.",
    "target-needed": "Pick it under Target below; the work-group size is under Options.",
}

router = APIRouter(include_in_schema=False)


def landing(
    request: Request,
    fields: dict[str, Any],
    found: Problem | None = None,
    retry: str | None = None,
) -> Response:
    excerpt = None
    if found and "excerpt" in found:
        excerpt = with_caret(found["excerpt"], found.get("column", 1))
    response = render(
        request,
        "landing.html",
        found["status"] if found else 200,
        fields=fields,
        problem=found,
        excerpt=excerpt,
        hint=_HINTS.get(found["code"], "") if found else "",
        retry=retry,
        examples=EXAMPLES,
    )
    response.headers.update(retry_header(found) if found else {})
    return response


def _echo(upload: bytes | None) -> str:
    """A browser cannot be handed a file back, so its text goes into the form where that is practical."""
    if not upload or len(upload) > _LARGEST_ECHO or b"\0" in upload:
        return ""
    try:
        return upload.decode("utf-8-sig")
    except UnicodeError:
        return ""


def failed_job_page(request: Request, services: Services, job_id: str, found: Problem) -> Response:
    stored = services.store.job_request(job_id)
    if stored is None:
        return landing(request, {}, found)
    asked = AnalysisRequest.from_bytes(stored)
    fields = {
        **asdict(asked.options),
        "order": asked.order,
        "compiler": asked.compiler,
        "language": asked.source_options.language,
        "clang_flags": asked.source_options.flags,
        "source": _echo(asked.source),
        "filename": asked.filename,
    }
    return landing(request, fields, found, retry=job_id if found["status"] >= 500 else None)


async def _go(services: Services, job: Job | None, path: str) -> Response:
    if job and not await job.wait(_PATIENCE_SECONDS):
        await services.runner.publish(job)
    return services.redirect(path)


@router.get("/")
def landing_page(request: Request) -> Response:
    return landing(request, {})


@router.post("/analyses")
async def submit(request: Request, services: Server) -> Response:
    fields: dict[str, Any] = {}
    try:
        received = await receive(request, services)
        fields = dict(received.fields)
        if "file" in received.files:
            fields["source"] = _echo(received.files["file"].content) or fields.get("source", "")
            received.fields.pop("filename", None)
        against = str(received.fields.pop("against", ""))
        asked = new_request(received, services)
        fields["filename"] = asked.filename if "file" in received.files else fields.get("filename")
        path = f"/compare/{against}/{asked.id}" if is_id(against) else f"/a/{asked.id}"
        return await _go(services, await services.start(asked), path)
    except ProblemError as error:
        return await asyncio.to_thread(landing, request, fields, error.problem)


@router.get("/examples/{name}")
async def open_example(services: Server, name: str) -> Response:
    if name not in EXAMPLES:
        raise not_found("There is no such example.")
    asked = example_request(name)
    return await _go(services, await services.start(asked), f"/a/{asked.id}")


@router.post("/a/{id}/rerun")
async def rerun(request: Request, services: Server, id: str) -> Response:
    """`page` says where to land, `then=compare` to compare instead, and `reset` which settings the form replaces."""
    changes = (await receive(request, services)).fields
    page = str(changes.pop("page", ""))
    then = str(changes.pop("then", ""))
    reset = str(changes.pop("reset", "")).split()
    analysis = await asyncio.to_thread(services.analysis, id)
    chosen = inherited_choices(analysis, changes)
    chosen |= {name: None for name in reset if name in Choices.model_fields}
    asked = await rerun_request(analysis, _merged(chosen, changes), services)
    if not _PAGE_UNDER_ANALYSIS.fullmatch(page):
        page = ""
    path = f"/a/{asked.id}{page}"
    if then == "compare":
        path = f"/compare/{id}/{asked.id}{_function_query(page)}"
    return await _go(services, await services.start(asked), path)


def _merged(chosen: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """A list in `changes` adds to the chosen one, and takes its items out of the opposite list."""
    chosen = dict(chosen)
    changes = dict(changes)
    for name, opposite in _OPPOSITES.items():
        if isinstance(added := changes.get(name), list):
            chosen[opposite] = [each for each in chosen[opposite] or () if each not in added]
            kept = [each for each in chosen[name] or () if each not in changes.get(opposite, ())]
            changes[name] = kept + added
    return chosen | changes


def _function_query(page: str) -> str:
    return f"?function={page.split('/')[2]}" if page else ""


@router.post("/a/{id}/retry")
async def retry(services: Server, id: str) -> Response:
    stored = await asyncio.to_thread(services.store.job_request, id)
    if stored is None:
        return services.redirect(f"/a/{id}" if is_id(id) else "/")
    asked = AnalysisRequest.from_bytes(stored)
    asked = replace(asked, toolchain=services.toolchain_for(asked.order, asked.compiler))
    return await _go(services, await services.start(asked), f"/a/{asked.id}")


@router.post("/a/{id}/f/{key}/targets")
async def request_targets(services: Server, id: str, key: str) -> Response:
    return await _go(services, await services.start_targets(id, key), f"/a/{id}/f/{key}/targets")


@router.get("/compare")
async def compare_by_link(services: Server, a: str = "", b: str = "") -> Response:
    first = find_id(a)
    second = find_id(b)
    if not first or not second:
        detail = "Give the link of another analysis on this server, or its id."
        raise ProblemError(problem(422, "invalid-option", detail))
    return services.redirect(f"/compare/{first}/{second}")
