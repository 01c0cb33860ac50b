"""The landing page and the other forms that start an analysis. A refused one comes back."""

import asyncio
from dataclasses import replace
from typing import Any

from fastapi import APIRouter, Request, Response
from msgspec import structs

from rematviz.examples import EXAMPLES, HERO
from rematviz.ids import find_id, is_id
from rematviz.inputs.kinds import has_known_suffix, is_compiled_code, source_name
from rematviz.jobs.analyze import AnalysisJob
from rematviz.problems import Problem, ProblemError, input_problem, invalid, not_found
from rematviz.render.report import with_caret
from rematviz.store.format import COMPILED_FORMS
from rematviz.store.reader import StoredAnalysis
from rematviz.views.live_map import MapQuery
from rematviz.web.choices import as_on_the_form
from rematviz.web.frame import FunctionPage, Refusal, render
from rematviz.web.pages import render_overview
from rematviz.web.places import Place, Visit, place_after_rerun
from rematviz.web.reruns import inherited_choices, rerun_request, waiting_choices, with_additions
from rematviz.web.responses import retry_header
from rematviz.web.services import Server, Services, services_of
from rematviz.web.submissions import (
    Received,
    example_request,
    new_request,
    receive,
    refilled,
    refilled_from,
    take_kept_files,
)
from rematviz_engine import InputError
from rematviz_engine.binary.assembly import is_assembly
from rematviz_engine.options.options import ABOUT

_HINTS = {
    "syntax": "Correct the line, or upload the file as llc wrote it.",
    "target-needed": "Pick it under Target below; the work-group size is under Options.",
}

router = APIRouter(include_in_schema=False)


def landing(
    request: Request, fields: dict[str, Any], found: Problem | None = None, retry: str | None = None
) -> Response:
    excerpt = None
    if found and found.excerpt:
        excerpt = with_caret(found.excerpt, found.column or 1)
    response = render(
        request,
        "landing.html",
        found.status if found else 200,
        fields=fields,
        problem=found and as_on_the_form(found),
        excerpt=excerpt,
        hint=_HINTS.get(found.code, "") if found else "",
        retry=retry,
        examples=EXAMPLES,
        HERO=HERO,
    )
    response.headers.update(retry_header(found) if found else {})
    return response


def failed_job_page(request: Request, services: Services, job_id: str, found: Problem) -> Response:
    stored = services.store.job_request(job_id)
    if stored is None:
        return landing(request, {}, found)
    fields = refilled_from(AnalysisJob.of_kept_upload(stored))
    if request.path_params.get("b") == job_id:  # It was to be shown beside an earlier one.
        fields["against"] = request.path_params["a"]
    return landing(request, fields, found, retry=job_id if found.status >= 500 else None)


async def open_analysis(
    services: Services, asked: AnalysisJob, above: str = "/a", below: str = ""
) -> Response:
    """The analysis's id goes between `above` and `below`."""
    analysis_id, running = await services.start(asked)
    return await services.go_when_done(running, f"{above}/{analysis_id}{below}")


def _is_of_its_kind(fields: dict[str, Any]) -> bool:
    """The form keeps a file's name with its text, and other code may have been pasted over that."""
    name, text = fields.get("filename"), fields.get("source")
    if not (isinstance(name, str) and isinstance(text, str)):
        return True
    return bool(source_name(name)) != (
        is_compiled_code(text) or is_assembly(text)
    ) or not has_known_suffix(name)


@router.get("/")
def landing_page(request: Request) -> Response:
    return landing(request, {})


@router.get("/a/{id}/edit")
def edit_upload(request: Request, services: Server, id: str, key: str | None = None) -> Response:
    """The form, with an analysis's upload and settings, and the error of the function `key`."""
    analysis = services.analysis(id)
    summary = services.function(id, key).summary if key else None
    found = None
    if summary and summary.status == "failed":
        (finding,) = summary.findings
        error = InputError(finding.message, finding.code, finding.line, finding.column)
        found = structs.replace(input_problem(error), status=200)
    fields = refilled_from(AnalysisJob.of_stored(analysis))
    fields["is_compiled"] = analysis.header.form in COMPILED_FORMS
    if any(brief.status == "analysed" for brief in analysis.header.functions) and not found:
        fields["against"] = id  # The result is then shown beside this one.
    return landing(request, fields, found)


@router.post("/analyses")
async def submit(request: Request, services: Server) -> Response:
    received = Received()
    try:
        received = await receive(request, services)
        take_kept_files(received)
        given = Received(dict(received.fields), received.files)
        against = str(given.fields.pop("against", ""))
        if not _is_of_its_kind(given.fields):
            given.fields.pop("filename")
        if "file" in given.files:
            given.fields.pop("filename", None)
            if "source" in given.fields:
                raise invalid("There is both a file and pasted text. Remove one.")
        above = f"/compare/{against}" if is_id(against) else "/a"
        return await open_analysis(services, new_request(given, services), above)
    except ProblemError as error:
        return await asyncio.to_thread(landing, request, refilled(received), error.problem)


@router.get("/examples/{name}")
async def open_example(services: Server, name: str) -> Response:
    if name not in EXAMPLES:
        raise not_found("There is no such example.")
    asked = example_request(name)
    return await open_analysis(services, asked)


@router.post("/a/{id}/rerun")
async def rerun(request: Request, services: Server, id: str) -> Response:
    """Beside the settings, the form may have these fields.

    `page` and `query` say where to land, and `then=compare` to compare instead. `now` and `was`
    are each a `Visit`. `reset` names the
    settings that the form replaces, and `undo` one register that is no longer to be forced or
    forbidden.
    """
    changes = (await receive(request, services)).fields
    page, query, was, now, then, reset, undo = (
        str(changes.pop(name, ""))
        for name in ("page", "query", "was", "now", "then", "reset", "undo")
    )
    place = Place.of(page, query)
    analysis = await asyncio.to_thread(services.analysis, id)
    replaced = [name for name in reset.split() if name in ABOUT]
    chosen = inherited_choices(analysis.header, replaced) | dict.fromkeys(replaced)
    chosen |= {
        verb: [name for name in chosen[verb] or () if name != undo] for verb in ("force", "forbid")
    }
    if "order" in changes:  # The form of all settings does not show what waits.
        chosen |= waiting_choices(analysis.header, replaced)
    chosen = with_additions(chosen, changes)
    try:
        asked = await rerun_request(analysis, chosen, changes, services, is_from_a_menu=bool(now))
    except ProblemError as error:
        refusal = Refusal(as_on_the_form(error.problem), chosen, place.address)
        return await asyncio.to_thread(_refused, request, analysis, place.key, refusal)
    if then == "compare":
        function = f"?function={place.key}" if place.key else ""
        return await open_analysis(services, asked, f"/compare/{id}", function)
    below = place_after_rerun(analysis.header, place, changes, Visit.of(now), Visit.of(was))
    return await open_analysis(services, asked, below=below)


def _refused(request: Request, analysis: StoredAnalysis, key: str, refusal: Refusal) -> Response:
    page = FunctionPage(
        request, services_of(request), analysis.id, key or analysis.header.functions[0].key
    )
    page.address.path = page.function.path
    return render_overview(page, MapQuery(), refusal=refusal)


@router.post("/a/{id}/retry")
async def retry(services: Server, id: str, against: str = "") -> Response:
    stored = await asyncio.to_thread(services.store.job_request, id)
    if stored is None:
        return services.redirect(f"/a/{id}" if is_id(id) else "/")
    asked = AnalysisJob.of_kept_upload(stored)
    asked = replace(asked, toolchain=services.toolchain_for(asked.options))
    return await open_analysis(services, asked, f"/compare/{against}" if is_id(against) else "/a")


@router.get("/compare")
async def compare_by_link(services: Server, a: str = "", b: str = "") -> Response:
    first = find_id(a)
    second = find_id(b)
    if not first or not second:
        detail = "Give the link of another analysis on this server, or its id."
        raise invalid(detail)
    return services.redirect(f"/compare/{first}/{second}")
