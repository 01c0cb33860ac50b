"""The pages that show an analysis."""

from dataclasses import replace
from typing import Annotated, Literal
from urllib.parse import quote

from fastapi import APIRouter, Query, Request, Response

from rematviz.problems import ProblemError
from rematviz.render import review
from rematviz.render.review import function_markdown, register_markdown, step_markdown
from rematviz.store.reader import StoredFunction
from rematviz.views import code, phases
from rematviz.views.cfg import build_graph
from rematviz.views.listing import build_source, row_span
from rematviz.views.listing_table import ListingTable, TableOptions, build_table
from rematviz.views.live_map import MapQuery
from rematviz.views.map_page import (
    BESIDE_SOURCE,
    STRIP,
    before_and_after,
    cursor_map,
    opening_colour,
    step_map,
    zooms,
)
from rematviz.views.navigation import (
    Pager,
    destination,
    match_pager,
    neighbours,
    outline_rows,
    region_navigation,
)
from rematviz.views.optimize import stored_view
from rematviz.views.overview import (
    SortKey,
    build_overview,
    functions_message,
    list_functions,
    outcome_of,
    spills_of,
)
from rematviz.views.region import PAGE as LIVE_PAGE
from rematviz.views.region import RegionQuery, RegionView, build_region
from rematviz.views.register import RegisterView, build_register, build_what_if
from rematviz.views.step import build_step, keep_of_step, offers_disagreement, step_card, step_table
from rematviz.views.step_list import StepList, build_step_list, filter_steps
from rematviz.web.frame import FUNCTION, FunctionPage, Page, Refusal, render
from rematviz.web.parameters import Count, InCode, InRegion, OnMap, Opened, Pins, Text
from rematviz.web.services import Server
from rematviz_engine.explain.registers import shares_phrase

_FUNCTIONS_PER_PAGE = 200

KEPT_IN_STEPPER = ("pin", "view", "zoom", "colour", "only")

View = Literal["aligned", "split"]

router = APIRouter(include_in_schema=False)


@router.get("/a/{id}")
def analysis_page(
    request: Request,
    services: Server,
    id: str,
    query: OnMap,
    offset: Count = 0,
    q: Text = "",
    sort: SortKey | None = None,
) -> Response:
    analysis = services.analysis(id)
    briefs = analysis.header.functions
    if len(briefs) == 1:
        return overview_page(FunctionPage(request, services, id, briefs[0].key), query, offset)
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
        spills_of=spills_of,
        prefixes=list(dict.fromkeys(prefix for brief in briefs for prefix in brief.check_prefixes)),
        has_builds=any(brief.built for brief in briefs),
        pager=pager,
    )


@router.get(FUNCTION)
def overview_page(page: Page, query: OnMap, offset: Count = 0) -> Response:
    return render_overview(page, query, offset)


def render_overview(
    page: FunctionPage, query: MapQuery, offset: int = 0, refusal: Refusal | None = None
) -> Response:
    function = page.function
    summary = function.summary
    bank = query.bank or function.limiting_bank
    on_map = MapQuery(bank, colour=query.colour or opening_colour(function), only=query.only)
    broken_at = next((error.step for error in summary.errors if error.step), None)
    step = build_step(function, broken_at) if broken_at else None
    return page.render(
        "overview.html",
        broken_table=step and step_table(function, step, step_card(function, step.index)),
        status=refusal.problem.status if refusal else 200,
        bank=bank,
        overview=build_overview(function, offset),
        fixes=stored_view(function, page.address.root),
        maps=before_and_after(function, on_map, page.base),
        offers_disagreement=offers_disagreement(function),
        graph=build_graph(summary, bank),
        markdown=function_markdown(function, page.address.shared),
        refusal=refusal,
    )


@router.get(f"{FUNCTION}/steps")
def first_step(
    page: Page, like: Text = "", near: Count = 0, change: Count | None = None
) -> Response:
    """The step of the register `like`, else the one nearest to `near`, else the first change.

    The slider asks by `change`, which counts the steps that change code.
    """
    function = page.function
    if change is not None:
        steps = [1, *function.timeline.changing_steps]
        index = steps[min(change, len(steps) - 1)]
        return page.redirect(f"/steps/{index}{page.address.query(*KEPT_IN_STEPPER)}")
    count = function.summary.step_count
    reg = function.find_register(like) if like else None
    own = 0 if reg is None else function.timeline.register(reg).step
    index = own or min(near, count) or function.summary.first_change or 1
    query = page.address.query(*KEPT_IN_STEPPER, "q", "was")
    return page.redirect(f"/steps/{index}{query}" if count else "")


@router.get(f"{FUNCTION}/steps/{{index}}")
def step_page(
    page: Page,
    index: int,
    on_map: OnMap,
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
    on_map = MapQuery(step.listing.bank, colour=on_map.colour, zoom=on_map.zoom, only=on_map.only)
    drawing = step_map(function, index, on_map, list(pin), page.base)
    focus = next((row.row for row in step.listing.rows if row.change == "added"), None)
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
        drawing=drawing,
        zooms=drawing and zooms(drawing.shown, focus),
        kept_names=KEPT_IN_STEPPER,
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
    after: bool = False,
) -> Response:
    """A re-run asks for `after`, since it cannot know the number of the last step."""
    function = page.function
    if after:
        step = page.address.whole_query(after=None, step=function.kept_step)
        return page.redirect(f"/regions/{index}{step}")
    if index >= len(function.summary.regions) and page.address.values("was"):
        return page.redirect(f"/map{page.address.query('was')}")
    view = build_region(function, index, query)
    shares = shares_phrase(view.by_opcode)
    sentences = [
        view.message,
        f"Live at line {view.line}: {shares or 'nothing'}.",
        view.held_across_loop,
    ]
    on_map = MapQuery(view.bank, str(view.step) if view.step else "before")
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
        drawing=cursor_map(function, on_map, STRIP, view.row, page.base, list(query.pins), index),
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


@router.get(f"{FUNCTION}/code")
def code_page(page: Page, query: InCode) -> Response:
    function = page.function
    if not function.summary.source_files:  # A re-run lands here, and may have lost them.
        return page.redirect()
    view = code.build_code(function, query)
    selection = view.selection
    only = f"{view.file}:{selection.line}" if selection else None
    on_map = replace(code.map_query(view.bank, query), only=only)
    options = TableOptions(after_step=function.kept_step)
    sentences = [view.message, view.held_across_loop]
    return page.render(
        "code.html",
        "/code",
        view=view,
        pane=code.file_pane(view),
        drawing=cursor_map(function, on_map, BESIDE_SOURCE, view.place.row, page.base, []),
        is_before=query.before,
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
