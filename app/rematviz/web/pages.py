"""The pages that show an analysis."""

from typing import Annotated, Literal
from urllib.parse import quote

from fastapi import APIRouter, Query, Request, Response

from rematviz.compare.analyses import build_comparison, comparison_layout
from rematviz.compare.functions import PAGE as COMPARISON_PAGE
from rematviz.problems import ProblemError
from rematviz.render import review
from rematviz.render.review import function_markdown, register_markdown, step_markdown
from rematviz.store.reader import StoredFunction
from rematviz.views import code, phases
from rematviz.views.cfg import build_graph
from rematviz.views.listing import build_source, row_span
from rematviz.views.listing_table import ListingTable, TableOptions, build_table
from rematviz.views.maps import function_map, region_map
from rematviz.views.navigation import (
    Pager,
    destination,
    match_pager,
    neighbours,
    outline_rows,
    region_navigation,
)
from rematviz.views.overview import (
    SortKey,
    build_overview,
    functions_message,
    list_functions,
    outcome_of,
)
from rematviz.views.region import PAGE as LIVE_PAGE
from rematviz.views.region import RegionQuery, RegionView, build_region
from rematviz.views.register import RegisterView, build_register, build_what_if
from rematviz.views.stack import stack_chart
from rematviz.views.step import build_step, keep_of_step, offers_disagreement, step_card, step_table
from rematviz.views.step_list import StepList, build_step_list, filter_steps
from rematviz.web.frame import FUNCTION, Address, FunctionPage, Page, render
from rematviz.web.parameters import Count, InCode, InRegion, Opened, Pins, Text
from rematviz.web.services import Server
from rematviz_engine.explain.registers import shares_phrase
from rematviz_engine.record.schema import BankKey

_FUNCTIONS_PER_PAGE = 200

View = Literal["aligned", "split"]

router = APIRouter(include_in_schema=False)


@router.get("/a/{id}")
def analysis_page(
    request: Request,
    services: Server,
    id: str,
    bank: BankKey | None = None,
    offset: Count = 0,
    q: Text = "",
    sort: SortKey | None = None,
) -> Response:
    analysis = services.analysis(id)
    briefs = analysis.header.functions
    if len(briefs) == 1:
        return overview_page(FunctionPage(request, services, id, briefs[0].key), bank, offset)
    listed = list_functions(briefs, q, sort)
    pager = Pager(offset, _FUNCTIONS_PER_PAGE, len(listed))
    return render(
        request,
        "functions.html",
        twin=f"/analyses/{id}",
        analysis=analysis,
        summary=analysis.timeline(0).record.summary,
        message=functions_message(briefs),
        briefs=listed[pager.items],
        q=q,
        sort=sort,
        outcome_of=outcome_of,
        prefixes=list(dict.fromkeys(prefix for brief in briefs for prefix in brief.check_prefixes)),
        has_builds=any(brief.built for brief in briefs),
        pager=pager,
    )


@router.get(FUNCTION)
def overview_page(page: Page, bank: BankKey | None = None, offset: Count = 0) -> Response:
    function = page.function
    summary = function.summary
    bank = bank or function.limiting_bank
    return page.render(
        "overview.html",
        bank=bank,
        overview=build_overview(function, offset),
        offers_disagreement=offers_disagreement(function),
        graph=build_graph(summary, bank),
        markdown=function_markdown(function, page.address.shared),
    )


@router.get(f"{FUNCTION}/steps")
def first_step(page: Page, like: Text = "", near: Count = 0) -> Response:
    """The step of the register `like`, else the one nearest to `near`, else the first change."""
    function = page.function
    count = function.summary.step_count
    reg = function.find_register(like) if like else None
    own = 0 if reg is None else function.timeline.register(reg).step
    index = own or min(near, count) or function.summary.first_change or 1
    query = page.address.query("pin", "view", "q")
    return page.redirect(f"/steps/{index}{query}" if count else "")


@router.get(f"{FUNCTION}/steps/{{index}}")
def step_page(
    page: Page,
    index: int,
    q: Text = "",
    reason: str | None = None,
    offset: Annotated[int | None, Query(ge=0, le=2**31)] = None,
    view: View = "aligned",
    pin: Pins = (),
    open: Opened = (),
) -> Response:
    function = page.function
    step = build_step(function, index, pin, open)
    card = step_card(function, index)
    steps = _steps_listed(function, index, q, reason, offset)
    return page.render(
        "step.html",
        f"/steps/{index}",
        own_findings=step.findings,
        step=step,
        card=card,
        keep=keep_of_step(function, index),
        table=step_table(function, step, card, pin, is_split=view == "split"),
        beside=neighbours(index, range(1, step.of + 1)),
        outline=outline_rows(steps, index),
        matches=steps.matches,
        match_pager=match_pager(steps),
        q=q.strip(),
        view=view,
        map=function_map(function, step.listing),
        markdown=step_markdown(function, step, page.address.shared),
    )


def _steps_listed(
    function: StoredFunction, index: int, query: str, reason: str | None, offset: int | None
) -> StepList:
    if query.strip():
        return filter_steps(function, query, offset or 0)
    return build_step_list(function, index, reason, offset)


@router.get(f"{FUNCTION}/regions/{{index}}")
def region_page(
    page: Page,
    index: int,
    query: InRegion,
    group: Literal["register", "line", "variable", "opcode"] | None = None,
) -> Response:
    function = page.function
    view = build_region(function, index, query)
    shares = shares_phrase(view.by_opcode)
    sentences = [
        view.message,
        f"Live at line {view.line}: {shares or 'nothing'}.",
        view.held_across_loop,
    ]
    navigation = region_navigation(function, view)
    options = TableOptions(after_step=navigation.after_step, pins=query.pins, selected=view.row)
    return page.render(
        "region.html",
        f"/regions/{index}",
        own_findings=view.findings,
        view=view,
        group=group
        if group == "opcode" or (group and view.by_source)
        else _first_grouping(view, query),
        navigation=navigation,
        table=build_table(function, view.listing, options),
        pager=Pager(view.offset, LIVE_PAGE, view.live_count),
        map=region_map(function, view),
        markdown=review.listing_markdown(
            function.summary, sentences, view.listing, page.address.shared
        ),
    )


def _first_grouping(view: RegionView, query: RegionQuery) -> str:
    is_filtered = query.opcode or query.source or query.variable
    return "line" if view.by_source and not is_filtered else "register"


@router.get(f"{FUNCTION}/regs/{{reg}}")
def register_page(page: Page, reg: str, open: Opened = ()) -> Response:
    function = page.function
    try:
        view = build_register(function, reg, open)
    except ProblemError as error:
        if error.problem.status != 404:
            raise
        return page.render("absent_register.html", "", 404, message=error.problem.detail)
    return page.render(
        "register.html",
        f"/regs/{quote(reg, safe='~')}",
        own_findings=view.findings,
        view=view,
        table=_register_table(function, view, page.address.values("pin")),
        what_if=build_what_if(function, view),
        keep=keep_of_step(function, view.step) if view.step and view.fate != "copy" else None,
        markdown=register_markdown(function, view, page.address.shared),
    )


def _register_table(
    function: StoredFunction, view: RegisterView, pins: list[str]
) -> ListingTable | None:
    listing = view.listing
    if listing is None:
        return None
    step = view.step or 0
    options = TableOptions(
        before_step=step if view.fate == "copy" else 0,
        after_step=step,
        pins=pins,
        marked=[track.register for track in listing.tracks[-1:]],
    )
    return build_table(function, listing, options)


@router.get(f"{FUNCTION}/find")
def find(page: Page, q: Text = "") -> Response:
    function = page.function
    return page.redirect(destination(function, q.strip()))


@router.get(f"{FUNCTION}/compare")
def choose_comparison(page: Page) -> Response:
    return page.render("choose_comparison.html")


@router.get("/compare/{a}/{b}")
def comparison_page(
    request: Request,
    services: Server,
    a: str,
    b: str,
    function: str | None = None,
    offset: Count = 0,
) -> Response:
    view = build_comparison(services.analysis(a), services.analysis(b), function, offset)
    address = Address(request)
    detail = view.function
    return render(
        request,
        "comparison.html",
        twin=f"/compare/{a}/{b}{address.query('function', 'offset')}",
        view=view,
        layout=comparison_layout(view),
        pager=Pager(offset, COMPARISON_PAGE, detail.differing_registers if detail else 0),
        markdown=review.comparison_markdown(view, address.shared),
    )


@router.get(f"{FUNCTION}/code")
def code_page(page: Page, query: InCode) -> Response:
    function = page.function
    if not function.summary.source_files:  # A re-run lands here, and may have lost them.
        return page.redirect()
    view = code.build_code(function, query)
    selection = view.selection
    options = TableOptions(after_step=function.kept_step)
    sentences = [view.message, view.held_across_loop]
    return page.render(
        "code.html",
        "/code",
        view=view,
        pane=code.file_pane(view),
        stack=stack_chart(function, view.stack, view.bank, view.place.row) if view.stack else None,
        table=build_table(function, selection.listing, options) if selection else None,
        pager=Pager(
            query.offset,
            code.INSTRUCTIONS_PER_PAGE,
            selection.instruction_count if selection else 0,
        ),
        strip=phases.phase_strip(function),
        markdown=review.listing_markdown(function.summary, sentences, None, page.address.shared),
    )


@router.get(f"{FUNCTION}/source")
def mir_page(page: Page, row: Count = 0, debug: bool = False) -> Response:
    function = page.function
    view = build_source(function, row, with_debug=debug)
    pins = page.address.values("pin")
    options = TableOptions(after_step=function.summary.step_count, pins=pins, is_whole=True)
    span = row_span(view)
    return page.render(
        "source.html",
        "/source" if debug else "/source?debug=false",
        view=view,
        table=build_table(function, view.listing, options),
        span=span,
        debug=debug,
        has_debug_rows=any(function.is_debug(at, [0]) for at in range(span.first - 1, span.last)),
    )


@router.get(f"{FUNCTION}/phases/{{name}}")
def phase_page(
    page: Page, name: phases.ListedPhase, offset: Count | None = None, source: str | None = None
) -> Response:
    function = page.function
    strip = phases.phase_strip(function)
    if not any(link.phase.name == name and link.path for link in strip):  # Likewise after a re-run.
        return page.redirect()
    view = phases.build_phase(function, name, offset, source)
    return page.render(
        "phase.html",
        f"/phases/{name}",
        view=view,
        strip=strip,
        source=source,
        pager=Pager(view.offset, phases.PAGE, view.row_count),
    )
