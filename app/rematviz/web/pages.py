"""The pages that show an analysis."""

from typing import Annotated, Any, Literal
from urllib.parse import quote

from fastapi import APIRouter, Query, Request, Response

from rematviz.problems import ProblemError
from rematviz.reports import worst_first
from rematviz.views import review
from rematviz.views.cfg import build_graph
from rematviz.views.comparison import build_comparison
from rematviz.views.find import destination
from rematviz.views.function import StoredFunction
from rematviz.views.function_comparison import PAGE as COMPARISON_PAGE
from rematviz.views.maps import function_map, region_map
from rematviz.views.region import PAGE as LIVE_PAGE
from rematviz.views.region import build_region
from rematviz.views.register import build_register
from rematviz.views.source import build_source
from rematviz.views.step import build_step
from rematviz.views.step_list import PAGE as STEP_PAGE
from rematviz.views.step_list import build_step_list, filter_steps
from rematviz.web.parameters import Count, InRegion, Opened, Pins
from rematviz.web.rendering import Address, render
from rematviz.web.services import Server, services_of
from rematviz_engine.record.schema import Bank

_FUNCTION = "/a/{id}/f/{key}"
_REGIONS_PER_PAGE = 25
_FUNCTIONS_PER_PAGE = 200

View = Literal["aligned", "split"]
Text = Annotated[str, Query(max_length=200)]

router = APIRouter(include_in_schema=False)


def _render(
    request: Request, function: StoredFunction, template: str, twin: str, status: int = 200, **context: Any
) -> Response:
    root = services_of(request).settings.path_prefix
    twin += quote(f"?{request.url.query}", safe="?&=%+") if request.url.query and twin else ""
    is_analysed = function.summary["status"] == "analysed"
    return render(
        request,
        template if is_analysed else "unanalysed.html",
        status,
        twin=f"/analyses/{function.analysis.id}/functions/{function.summary['key']}{twin if is_analysed else ''}",
        function=function,
        analysis=function.analysis,
        summary=function.summary,
        base=root + function.path,
        **context,
    )


@router.get("/a/{id}")
def analysis_page(request: Request, services: Server, id: str, bank: Bank | None = None, offset: Count = 0) -> Response:
    analysis = services.analysis(id)
    briefs = analysis.header["functions"]
    if len(briefs) == 1:
        return overview_page(request, services, id, briefs[0]["key"], bank, offset)
    kept = sum(brief["outcome"] == "kept" for brief in briefs)
    gains = sum((brief["occupancy"]["after"] or 0) > (brief["occupancy"]["before"] or 0) for brief in briefs)
    broken = sum(bool(brief["errors"]) for brief in briefs)
    message = f"Of {len(briefs):,} functions, the stage changes {kept:,} and raises the occupancy of {gains:,}."
    return render(
        request,
        "functions.html",
        twin=f"/analyses/{id}",
        analysis=analysis,
        summary=analysis.timeline(0).record.summary,
        message=f"Broken rewrite in {broken:,} of {len(briefs):,} functions." if broken else message,
        offset=offset,
        page=_FUNCTIONS_PER_PAGE,
    )


@router.get(_FUNCTION)
def overview_page(
    request: Request, services: Server, id: str, key: str, bank: Bank | None = None, offset: Count = 0
) -> Response:
    function = services.function(id, key)
    summary, bank = function.summary, bank or function.limiting_bank
    return _render(
        request,
        function,
        "overview.html",
        "",
        bank=bank,
        regions=worst_first(summary["regions"])[offset : offset + _REGIONS_PER_PAGE],
        offset=offset,
        page=_REGIONS_PER_PAGE,
        graph=build_graph(summary, bank),
        markdown=review.overview_markdown(summary, Address(request).shared),
    )


@router.get(f"{_FUNCTION}/steps")
def first_step(services: Server, id: str, key: str) -> Response:
    function = services.function(id, key)
    step = f"/steps/{function.summary['first_change'] or 1}" if function.summary["step_count"] else ""
    return services.redirect(function.path + step)


@router.get(f"{_FUNCTION}/steps/{{index}}")
def step_page(
    request: Request,
    services: Server,
    id: str,
    key: str,
    index: int,
    q: Text = "",
    reason: str | None = None,
    offset: Annotated[int | None, Query(ge=0, le=2**31)] = None,
    view: View = "aligned",
    pin: Pins = (),
    open: Opened = (),
) -> Response:
    function = services.function(id, key)
    step = build_step(function, index, pin, open)
    steps = filter_steps(function, q, offset or 0) if q.strip() else build_step_list(function, index, reason, offset)
    sentences = [step["message"], *(finding["message"] for finding in step["findings"]), step["why"], step["cost"]]
    return _render(
        request,
        function,
        "step.html",
        f"/steps/{index}",
        step=step,
        marked=[function.step(index).other_name or function.step(index).name] if step["kind"] == "reject" else [],
        steps=steps,
        page=STEP_PAGE,
        q=q.strip(),
        view=view,
        map=function_map(function, step["listing"]),
        markdown=review.listing_markdown(function.summary, sentences, step["listing"], Address(request).shared),
    )


@router.get(f"{_FUNCTION}/regions/{{index}}")
def region_page(
    request: Request,
    services: Server,
    id: str,
    key: str,
    index: int,
    query: InRegion,
    group: Literal["opcode"] | None = None,
) -> Response:
    function = services.function(id, key)
    view = build_region(function, index, query)
    shares = ", ".join(f"{share['registers']} from {share['opcode']}" for share in view["by_opcode"][:6])
    sentences = [view["message"], f"Live at line {view['line']}: {shares or 'nothing'}."]
    return _render(
        request,
        function,
        "region.html",
        f"/regions/{index}",
        view=view,
        grouped=bool(group),
        opcode=query.opcode,
        page=LIVE_PAGE,
        chart=region_map(function, view),
        markdown=review.listing_markdown(function.summary, sentences, view["listing"], Address(request).shared),
    )


@router.get(f"{_FUNCTION}/regs/{{reg}}")
def register_page(request: Request, services: Server, id: str, key: str, reg: str, open: Opened = ()) -> Response:
    function = services.function(id, key)
    try:
        view = build_register(function, reg, open)
    except ProblemError as error:
        if error.problem["status"] != 404:
            raise
        return _render(request, function, "absent_register.html", "", 404, message=error.problem["detail"])
    sentences = [view["message"], view["explanation"], *(finding["message"] for finding in view["findings"])]
    return _render(
        request,
        function,
        "register.html",
        f"/regs/{quote(reg, safe='~')}",
        view=view,
        marked=[track["register"] for track in view["listing"]["tracks"][-1:]] if view["listing"] else [],
        markdown=review.listing_markdown(function.summary, sentences, view["listing"], Address(request).shared),
    )


@router.get(f"{_FUNCTION}/source")
def source_page(request: Request, services: Server, id: str, key: str, row: Count = 0) -> Response:
    function = services.function(id, key)
    return _render(request, function, "source.html", "/source", view=build_source(function, row))


@router.get(f"{_FUNCTION}/find")
def find(services: Server, id: str, key: str, q: Text = "") -> Response:
    function = services.function(id, key)
    return services.redirect(function.path + destination(function, q.strip()))


@router.get(f"{_FUNCTION}/compare")
def choose_comparison(request: Request, services: Server, id: str, key: str) -> Response:
    return _render(request, services.function(id, key), "choose_comparison.html", "")


@router.get(f"{_FUNCTION}/targets")
def targets_page(request: Request, services: Server, id: str, key: str) -> Response:
    function, failure = services.function(id, key), None
    try:
        rows = services.target_table(function)
    except ProblemError as error:
        rows, failure = None, error.problem["detail"]
    return _render(request, function, "targets.html", "/targets" if rows else "", rows=rows, failure=failure)


@router.get("/compare/{a}/{b}")
def comparison_page(
    request: Request, services: Server, a: str, b: str, function: str | None = None, offset: Count = 0
) -> Response:
    view = build_comparison(services.analysis(a), services.analysis(b), function, offset)
    address = Address(request)
    return render(
        request,
        "comparison.html",
        twin=f"/compare/{a}/{b}{address.query('function', 'offset')}",
        view=view,
        page=COMPARISON_PAGE,
        markdown=review.comparison_markdown(view, address.shared),
    )
