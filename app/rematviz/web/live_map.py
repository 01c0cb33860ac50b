"""The live-range map: its page, its JSON and its SVG."""

from fastapi import APIRouter, Response

from rematviz.render.templates import map_svg
from rematviz.views.live_map import LiveMap, MapView, map_view
from rematviz.views.map_drawing import draw
from rematviz.views.map_page import OWN_PAGE, build_map_page
from rematviz.web.frame import FUNCTION, Page
from rematviz.web.parameters import Count, OnMap, Opened
from rematviz.web.responses import (
    API_FUNCTION,
    answers,
    answers_with,
    download,
    json_response,
    new_api_router,
)
from rematviz.web.services import NamedFunction

router = APIRouter(include_in_schema=False)
api_router = new_api_router()


@router.get(f"{FUNCTION}/map")
def map_page(page: Page, query: OnMap, offset: Count | None = None, open: Opened = ()) -> Response:
    if not page.function.summary.regions:  # A re-run lands here, and may have none.
        return page.redirect()
    shown = LiveMap(page.function, query)
    view = build_map_page(shown, page.base, offset, open)
    return page.render("map.html", "/map", shown=shown, view=view)


@api_router.get(f"{API_FUNCTION}/map", responses=answers(MapView))
def get_map(function: NamedFunction, query: OnMap) -> Response:
    """One bank's live ranges as bands, which add up to the pressure at each position."""
    return json_response(map_view(LiveMap(function, query)))


@api_router.get(f"{API_FUNCTION}/map.svg", responses=answers_with("image/svg+xml"))
def get_map_svg(function: NamedFunction, query: OnMap) -> Response:
    """The same as a picture, with its legend."""
    chosen = function.find_registers([query.band] if query.band else [])
    drawing = draw(LiveMap(function, query), OWN_PAGE, chosen=chosen)
    name = f"{function.summary.key}.{query.at}.svg"
    return download(map_svg(drawing).encode(errors="replace"), name, "image/svg+xml")
