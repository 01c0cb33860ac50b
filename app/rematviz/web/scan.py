"""A project's kernels: the form, the ranked table, the way to each analysis, and their JSON."""

import asyncio
from dataclasses import asdict, replace
from functools import partial
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Depends, Query, Request, Response
from msgspec import structs

from rematviz.ids import find_id
from rematviz.jobs.analyze import AnalysisJob
from rematviz.jobs.job import first_that_holds
from rematviz.jobs.runner import Running
from rematviz.problems import Problem, ProblemError, invalid, not_found
from rematviz.render import scan as scan_text
from rematviz.render.document import to_markdown
from rematviz.scan.job import ScanUpload, StoredScan, input_part
from rematviz.scan.units import Unit
from rematviz.store.format import SCAN_PART
from rematviz.views import scan_page
from rematviz.views.navigation import Pager
from rematviz.views.scan_page import Column, ScanQuery
from rematviz.web.choices import check_fields
from rematviz.web.frame import Address, render
from rematviz.web.parameters import Count, Text
from rematviz.web.responses import (
    answers,
    answers_with,
    creates,
    file_field,
    json_response,
    new_api_router,
    retry_header,
    takes,
)
from rematviz.web.services import PendingError, Server, Services
from rematviz.web.submissions import Received, kept_files, receive, take_kept_files
from rematviz_engine.compare.changes import built_trends
from rematviz_engine.compression import zstd
from rematviz_engine.explain.built import verdict_alone
from rematviz_engine.pipeline.built import TO_LEARN_MORE
from rematviz_engine.scan import result
from rematviz_engine.scan.changes import Effect, ScanDiff, compare_scans
from rematviz_engine.scan.result import Kernel, Scan

_ROWS_PER_PAGE = 100
_SETTINGS = ("target", "clang_flags")
_FORM_FIELDS = {
    "file": file_field("A binary, assembly, source, or an archive of such files; repeatable."),
    "target": {"type": "string", "description": "Builds source, and leaves out other targets."},
    "clang_flags": {"type": "string", "description": "For source."},
}

_decode = msgspec.json.Decoder(StoredScan).decode

router = APIRouter(include_in_schema=False)
api_router = new_api_router()


class ScanView(Scan, frozen=True):
    id: str
    name: str
    permalink: str


def _stored(services: Services, scan_id: str) -> StoredScan | None:
    found = services.library.find(scan_id)
    try:
        return found.load(SCAN_PART, _decode) if found else None
    except ProblemError as error:
        if error.problem.status == 404:  # It is an analysis, or a diff.
            return None
        raise


def _find(services: Services, scan_id: str) -> StoredScan:
    return services.stored_or_refused("scan", scan_id, partial(_stored, services, scan_id))


def _view(request: Request, services: Services, scan_id: str) -> ScanView:
    stored = _find(services, scan_id)
    permalink = f"{services.base_url(request)}/scans/{scan_id}"
    return ScanView(
        **structs.asdict(stored.scan), id=scan_id, name=stored.name, permalink=permalink
    )


def _job(received: Received, services: Services) -> ScanUpload:
    given = [*received.fields, *(received.files.keys() - {"file"})]
    if stray := next((name for name in given if name not in _SETTINGS), None):
        raise invalid(f"{stray[:40]}: a scan takes only `file`, `target` and `clang_flags`.")
    if "file" not in received.files:
        raise invalid("There is nothing to scan. Choose files or a folder (`file`).", "empty")
    options = check_fields(received.fields)
    name, content = received.files["file"]
    job = ScanUpload(Unit(name, content, options, services.toolchain_for(options)))

    def lost_a_file(job: ScanUpload) -> bool:
        stored = _stored(services, job.id)
        return bool(stored and stored.scan.skipped)

    return first_that_holds(job, lost_a_file)


async def _start(services: Services, received: Received) -> tuple[ScanUpload, Running | None]:
    job = await asyncio.to_thread(_job, received, services)
    return job, await services.submit_unless_stored(job)


@api_router.post(
    "/scans", status_code=201, responses=creates(ScanView), openapi_extra=takes(None, _FORM_FIELDS)
)
async def create_scan(request: Request, services: Server) -> Response:
    """Rank the kernels of a project, worst first. Takes `Prefer: respond-async`."""
    job, running = await _start(services, await receive(request, services, takes_a_folder=True))
    await services.finish(request, running)
    view = await asyncio.to_thread(_view, request, services, job.id)
    location = f"{services.base_url(request)}/api/v1/scans/{job.id}"
    return json_response(view, 201, {"Location": location}) if running else json_response(view)


@api_router.get("/scans/{id}", responses=answers(ScanView))
def get_scan(request: Request, services: Server, id: str) -> Response:
    """Every kernel, worst first, and what could not be read."""
    return json_response(_view(request, services, id))


@api_router.get("/scans/{id}/kernels/{number}", responses=answers(Kernel))
def get_scanned_kernel(services: Server, id: str, number: int) -> Response:
    """One of `kernels`, counted from 0."""
    return json_response(_kernel(_find(services, id), number))


@api_router.get("/scans/{id}/against/{old}", responses=answers(ScanDiff))
def get_scan_diff(services: Server, id: str, old: str) -> Response:
    """The kernels that are hurt, helped, new or gone since the scan `old`."""
    return json_response(compare_scans(_find(services, old).scan, _find(services, id).scan))


@api_router.get("/scans/{id}/markdown", responses=answers_with("text/markdown"))
def get_scan_markdown(request: Request, services: Server, id: str, against: str = "") -> Response:
    """The worst kernels as a comment for a pull request or, with `against`, those that changed."""
    scan = _find(services, id).scan
    diff = compare_scans(_find(services, against).scan, scan) if against else None
    path = f"/scans/{id}?against={against}" if against else f"/scans/{id}"
    url = None if services.settings.is_local else services.base_url(request) + path
    return Response(_markdown(scan, diff, url), media_type="text/markdown")


def _markdown(scan: Scan, diff: ScanDiff | None, url: str | None) -> str:
    most = scan_text.MOST_IN_A_COMMENT
    if diff:
        return to_markdown(*scan_text.diff_blocks(diff, most, url))
    return to_markdown(*scan_text.scan_blocks(scan, most, url))


def _kernel(stored: StoredScan, number: int) -> Kernel:
    if not 0 <= number < len(stored.scan.kernels):
        raise not_found(f"This scan has no kernel {number}.")
    return stored.scan.kernels[number]


def _form(
    request: Request, services: Services, received: Received, found: Problem | None = None
) -> Response:
    against = str(received.fields.get("against", ""))
    response = render(
        request,
        "scan_form.html",
        found.status if found else 200,
        problem=found,
        fields=received.fields,
        kept=kept_files(received.files),
        against=against,
        earlier=_stored(services, against),
    )
    response.headers.update(retry_header(found) if found else {})
    return response


@router.get("/scan")
def scan_form(request: Request, services: Server) -> Response:
    return _form(request, services, Received())


@router.post("/scans")
async def submit_scan(request: Request, services: Server) -> Response:
    received = Received()
    try:
        received = await receive(request, services, takes_a_folder=True)
        take_kept_files(received)
        given = Received(dict(received.fields), received.files)
        against = find_id(str(given.fields.pop("against", "")))
        job, running = await _start(services, given)
        query = f"?against={against}" if against else ""
        return await services.go_when_done(
            running, f"/scans/{job.id}{query}", received.as_sent_form(_form)
        )
    except ProblemError as error:
        return await asyncio.to_thread(_form, request, services, received, error.problem)


async def _scan_query(
    sort: Column | None = None,
    reverse: bool = False,
    q: Text = "",
    target: Text = "",
    waves: Annotated[int | None, Query(ge=0, le=64)] = None,
    spilling: bool = False,
    effect: Effect | None = None,
    family: Annotated[str, Query(max_length=2000)] = "",
) -> ScanQuery:
    return ScanQuery(sort, reverse, q.strip(), target, waves, spilling, effect, family)


@router.get("/scans/{id}")
def project_page(
    request: Request,
    services: Server,
    id: str,
    query: Annotated[ScanQuery, Depends(_scan_query)],
    offset: Count = 0,
    against: Text = "",
) -> Response:
    try:
        stored = _find(services, id)
        earlier = _find(services, against) if against else None
    except PendingError as pending:
        return render(request, "pending_batch.html", 202, pending=pending)
    scan = stored.scan
    diff = compare_scans(earlier.scan, scan) if earlier else None
    matching = scan_page.matching_rows(scan, diff, query)
    rows = matching if query.family else scan_page.fold(matching)
    pager = Pager(offset, _ROWS_PER_PAGE, len(rows))
    shared = None if services.settings.is_local else Address(request).permalink
    return render(
        request,
        "scan.html",
        twin=f"/scans/{id}/against/{against}" if earlier else f"/scans/{id}",
        id=id,
        stored=stored,
        scan=scan,
        against=against,
        earlier=earlier,
        diff=diff,
        query=query,
        targets=sorted({kernel.target for kernel in scan.kernels}),
        bars=scan_page.histogram(scan, query.target),
        rows=rows[pager.items],
        matching=len(matching),
        pager=pager,
        markdown=_markdown(scan, diff, shared),
        ascending=scan_page.ASCENDING,
        cells=scan_text,
        result=result,
    )


@router.get("/scans/{id}/k/{number}")
async def kernel_page(request: Request, services: Server, id: str, number: int) -> Response:
    """Its analysis, if building it again gives the row's figures. Otherwise those figures."""
    stored = await asyncio.to_thread(_find, services, id)
    kernel = _kernel(stored, number)
    why_not, rebuilt, analysis_path = TO_LEARN_MORE, None, ""
    try:
        if job := await asyncio.to_thread(_analysis_of, kernel, id, services):
            analysis_id, running = await services.start(job)
            if running:
                await running.wait(None)
            header = await asyncio.to_thread(lambda: services.analysis(analysis_id).header)
            analysis_path, rebuilt = f"/a/{analysis_id}", header.functions[0].built
            if not rebuilt or not built_trends(kernel.built, rebuilt):
                return services.redirect(analysis_path)
    except ProblemError as error:
        why_not = f"It cannot be analysed here. {error.problem.detail}"
    return render(
        request,
        "scanned_kernel.html",
        twin=f"/scans/{id}/kernels/{number}",
        id=id,
        stored=stored,
        kernel=kernel,
        verdict=verdict_alone(kernel.built),
        why_not=why_not,
        rebuilt=rebuilt,
        differences=rebuilt and built_trends(kernel.built, rebuilt),
        analysis_path=analysis_path,
    )


def _analysis_of(kernel: Kernel, scan_id: str, services: Services) -> AnalysisJob | None:
    packed = kernel.input is not None and services.store.part(scan_id, input_part(kernel.input))
    if not packed:
        return None
    job = AnalysisJob.of_kept_upload(zstd.decompress(packed))
    # `rematviz scan --open` may have stored flags that no form can give.
    own_flags = list(job.options.clang_flags) if services.is_owner else []
    fields: dict[str, Any] = asdict(job.options) | {"function": kernel.name}
    options = check_fields(fields, own_flags)
    return replace(job, options=options, toolchain=services.toolchain_for(options))
