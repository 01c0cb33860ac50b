"""A diff over many files: its form, its page, and their JSON."""

import asyncio
from functools import partial
from typing import Any

from fastapi import APIRouter, Request, Response

from rematviz.diffs.report import SIGNS, diff_markdown
from rematviz.diffs.request import DiffJob, StoredDiff
from rematviz.jobs.runner import Running
from rematviz.problems import Problem, ProblemError, not_found
from rematviz.views import diff as diff_view
from rematviz.views.diff import DiffView, build_diff
from rematviz.views.paging import Pager
from rematviz.web.diff_requests import DiffSubmission, choices_in, diff_request, stored_diff
from rematviz.web.openapi import answers, answers_with, creates, file_field, new_api_router, takes
from rematviz.web.parameters import Count, Text
from rematviz.web.refill import kept_files, take_kept_files
from rematviz.web.rendering import render
from rematviz.web.responses import json_response, retry_header
from rematviz.web.services import FailedJobError, PendingError, Server, Services
from rematviz.web.submissions import Received, receive

_ROWS_PER_PAGE = 100
_FORM_FIELDS = {
    "file": file_field("A file or an archive; repeatable. Settings are fields such as `new.enable`."),
    "base": file_field("Earlier versions of the files, for the old side."),
}

router = APIRouter(include_in_schema=False)
api_router = new_api_router()


def _find(services: Services, diff_id: str) -> StoredDiff:
    try:
        stored = services.result_of(diff_id, partial(stored_diff, services, diff_id))
    except FailedJobError as error:  # There is no upload to hand back.
        raise ProblemError(error.problem) from None
    if stored is None:
        raise not_found("There is no diff at this address. It may have been deleted, or be on another server.")
    return stored


def _view(request: Request, services: Services, diff_id: str) -> DiffView:
    return build_diff(diff_id, _find(services, diff_id).diff, services.base_url(request))


async def _start(services: Services, received: Received) -> tuple[DiffJob, Running | None]:
    asked = await asyncio.to_thread(diff_request, received, services)
    is_stored = await asyncio.to_thread(services.store.stamp, asked.id)
    return asked, None if is_stored else services.runner.submit(asked)


@api_router.post(
    "/diffs", status_code=201, responses=creates(DiffView), openapi_extra=takes(DiffSubmission, _FORM_FIELDS)
)
async def create_diff(request: Request, services: Server) -> Response:
    """List the functions of many files that change between two sets of settings. Takes `Prefer: respond-async` too."""
    asked, running = await _start(services, await receive(request, services, takes_a_folder=True))
    await services.finish(request, running)
    view = await asyncio.to_thread(_view, request, services, asked.id)
    location = f"{services.base_url(request)}/api/v1/diffs/{asked.id}"
    return json_response(view, 201, {"Location": location}) if running else json_response(view)


@api_router.get("/diffs/{id}", responses=answers(DiffView))
def get_diff(request: Request, services: Server, id: str) -> Response:
    """The functions that change, largest effect first, each with a link to the first decision that parts."""
    return json_response(_view(request, services, id))


@api_router.get("/diffs/{id}/markdown", responses=answers_with("text/markdown"))
def get_diff_markdown(request: Request, services: Server, id: str) -> Response:
    """The same as a comment for a pull request."""
    return Response(_markdown(_view(request, services, id), services), media_type="text/markdown")


def _markdown(view: DiffView, services: Services) -> str:
    return diff_markdown(view, None if services.settings.is_local else view.permalink)


def _form(request: Request, found: Problem | None = None, **context: Any) -> Response:
    blank: dict[str, Any] = {"choices": choices_in({}), "kept": {}, "files_of": None, "earlier": None}
    response = render(request, "diff_form.html", found.status if found else 200, problem=found, **blank | context)
    response.headers.update(retry_header(found) if found else {})
    return response


@router.get("/diff")
def diff_form(request: Request, services: Server, like: str = "") -> Response:
    """With `like`, it has the settings and the files of that diff."""
    if not like:
        return _form(request)
    stored = _find(services, like)
    return _form(request, choices=choices_in({}) | stored.choices, files_of=like, earlier=stored)


@router.post("/diffs")
async def submit_diff(request: Request, services: Server) -> Response:
    received = Received()
    try:
        received = await receive(request, services, takes_a_folder=True)
        take_kept_files(received)
        asked, running = await _start(services, received)
        return await services.go_when_done(running, f"/diffs/{asked.id}")
    except ProblemError as error:
        return await asyncio.to_thread(_refused, request, services, received, error.problem)


def _refused(request: Request, services: Services, received: Received, found: Problem) -> Response:
    dotted = {name: value for name, value in received.fields.items() if "." in name}
    files_of = str(received.fields.get("files_of", ""))
    earlier = stored_diff(services, files_of)
    kept = kept_files(received.files)
    return _form(request, found, choices=choices_in(dotted), kept=kept, files_of=files_of, earlier=earlier)


@router.get("/diffs/{id}")
def diff_page(request: Request, services: Server, id: str, offset: Count = 0, q: Text = "") -> Response:
    try:
        stored = _find(services, id)
    except PendingError as pending:
        return render(request, "diff_pending.html", 202, pending=pending)
    view = build_diff(id, stored.diff, services.base_url(request))
    listed = [entry for entry in view.changed if diff_view.matches(entry, q)]
    pager = Pager(offset, _ROWS_PER_PAGE, len(listed))
    return render(
        request,
        "diff.html",
        twin=f"/diffs/{id}",
        view=view,
        uploads=stored.uploads,
        entries=listed[pager.items],
        pager=pager,
        q=q.strip(),
        signs=SIGNS,
        paths=diff_view,
        markdown=_markdown(view, services),
    )
