"""The pages that show a function's code: the author's file, the MIR, and the other phases of the compile."""

from fastapi import APIRouter, Request, Response

from rematviz.views import code, phases, review
from rematviz.views.listing_table import TableOptions, build_table
from rematviz.views.paging import Pager
from rematviz.views.source import build_source, row_span
from rematviz.views.stack import stack_chart
from rematviz.web.function_page import FUNCTION, render_function
from rematviz.web.parameters import Count, InCode
from rematviz.web.rendering import Address
from rematviz.web.services import Server

router = APIRouter(include_in_schema=False)


@router.get(f"{FUNCTION}/code")
def code_page(request: Request, services: Server, id: str, key: str, query: InCode) -> Response:
    function = services.function(id, key)
    if not function.summary.source_files:  # A re-run lands here, and may have lost them.
        return services.redirect(function.path)
    view = code.build_code(function, query)
    selection = view.selection
    options = TableOptions(after_step=function.kept_step)
    sentences = [view.message, view.held_across_loop]
    return render_function(
        request,
        function,
        "code.html",
        "/code",
        view=view,
        pane=code.file_pane(view),
        stack=stack_chart(function, view.stack, view.bank, view.place.row) if view.stack else None,
        table=build_table(function, selection.listing, options) if selection else None,
        pager=Pager(query.offset, code.INSTRUCTIONS_PER_PAGE, selection.instruction_count if selection else 0),
        strip=phases.phase_strip(function),
        markdown=review.listing_markdown(function.summary, sentences, None, Address(request).shared),
    )


@router.get(f"{FUNCTION}/source")
def mir_page(request: Request, services: Server, id: str, key: str, row: Count = 0, debug: bool = False) -> Response:
    function = services.function(id, key)
    view = build_source(function, row, with_debug=debug)
    pins = Address(request).values("pin")
    options = TableOptions(after_step=function.summary.step_count, pins=pins, is_whole=True)
    span = row_span(view)
    return render_function(
        request,
        function,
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
    request: Request,
    services: Server,
    id: str,
    key: str,
    name: phases.ListedPhase,
    offset: Count | None = None,
    source: str | None = None,
) -> Response:
    function = services.function(id, key)
    strip = phases.phase_strip(function)
    if not any(link.phase.name == name and link.path for link in strip):  # Likewise after a re-run.
        return services.redirect(function.path)
    view = phases.build_phase(function, name, offset, source)
    return render_function(
        request,
        function,
        "phase.html",
        f"/phases/{name}",
        view=view,
        strip=strip,
        source=source,
        pager=Pager(view.offset, phases.PAGE, view.row_count),
    )
