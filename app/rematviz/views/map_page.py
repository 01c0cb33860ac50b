"""The maps that each page shows, and the map's own page."""

from dataclasses import dataclass, replace
from typing import NamedTuple
from urllib.parse import urlencode

from rematviz.store.reader import StoredFunction
from rematviz.views.listing import Window, build_listing, rows_around
from rematviz.views.listing_table import ListingTable, TableOptions, build_table
from rematviz.views.live import LiveRegister, describe_live
from rematviz.views.live_map import BANK_IN_QUERY, LiveMap, MapQuery, zoom_text
from rematviz.views.map_colours import Colour, Group
from rematviz.views.map_drawing import Drawing, Size, draw
from rematviz.views.navigation import Pager
from rematviz.views.overview import leads_with_cause
from rematviz.views.register import RegisterView, build_register
from rematviz_engine.mir.machine_function import Position, Reg
from rematviz_engine.record.schema import BANK_OF_KEY, BankKey
from rematviz_engine.remat import events

OWN_PAGE = Size(1310, 400, 1200)
FULL = Size(1310, 340, 1200)
HALF = Size(600, 320, 250)
IN_STEPPER = Size(950, 250, 160)
STRIP = Size(1310, 170, 300)
BESIDE_SOURCE = Size(540, 250, 300)

_LISTED_WHOLE = 80  # instructions
_NARROWEST = 8
_LIVE_PER_PAGE = 25
_MOST_COPIES = 24
_MOST_WITH_BANDS_IN_STEPPER = 3000  # instructions. A step of more would take too long.


def map_address(base: str, shown: LiveMap, **more: str) -> str:
    """The map's own page with this view."""
    query = shown.query
    fields = {
        "bank": BANK_IN_QUERY[shown.bank] if shown.bank != shown.function.limiting_bank else None,
        "at": query.at if query.at != "before" else None,
        "colour": shown.colour if shown.colour != "fate" else None,
        "zoom": query.zoom,
        "only": query.only,
    }
    kept = {name: value for name, value in fields.items() if value} | more
    return f"{base}/map?{urlencode(kept)}" if kept else f"{base}/map"


def band_link(base: str | None, shown: LiveMap) -> str | None:
    return None if base is None else map_address(base, shown, band="")


class Captioned(NamedTuple):
    caption: str
    drawing: Drawing


def before_and_after(
    function: StoredFunction, query: MapQuery, base: str | None, full: Size = FULL
) -> list[Captioned]:
    """Two maps on the same axes, or one where the stage changed nothing."""
    if not function.summary.regions:
        return []
    moments = {"before": ""}
    if function.moved_state and function.summary.outcome == "kept":
        moments = {"before": "Before the stage", "after": "After the stage"}
    elif function.moved_state:
        last_move = function.timeline.changing_steps[function.moved_state - 1]
        moments = {"before": "Before the stage", str(last_move): "With the moves that it undid"}
    size = full
    if len(moments) > 1:
        size = Size(HALF.width, full.height, min(full.most_bands, HALF.most_bands))
    maps = {caption: LiveMap(function, replace(query, at=at)) for at, caption in moments.items()}
    return [
        Captioned(caption, draw(shown, size, band_link(base, shown)))
        for caption, shown in maps.items()
    ]


def side_by_side(
    a: StoredFunction,
    b: StoredFunction,
    bank: BankKey | None,
    root: str,
    colour: Colour | None = None,
) -> list[Captioned]:
    """What the stage leaves of two functions."""
    if not (a.summary.regions and b.summary.regions):
        return []
    query = MapQuery(bank or a.limiting_bank, "after", colour=colour)
    maps = {"A": LiveMap(a, query, b), "B": LiveMap(b, query, a)}
    return [
        Captioned(
            f"{side}, after the stage",
            draw(shown, HALF, band_link(root + shown.function.path, shown)),
        )
        for side, shown in maps.items()
    ]


def step_map(
    function: StoredFunction, index: int, query: MapQuery, pins: list[str], base: str | None
) -> Drawing | None:
    """The function after a step, with the step's register picked out, and the outline before it."""
    if not function.summary.regions:
        return None
    timeline = function.timeline
    before, after = timeline.state_before(index), timeline.state_after(index)
    # Steps that change nothing share the map of the last that did.
    at = str(timeline.changing_steps[after - 1]) if after else "before"
    shown = LiveMap(function, replace(query, at=at))

    event = function.step(index)
    chosen = [register.reg] if (register := events.register_of(event)) else []
    if isinstance(event, events.Rematerialized):
        made = (reg for reg, _ in function.record.edits[before].ranges)
        chosen += [reg for reg in made if timeline.register(reg).origin == chosen[0]][:_MOST_COPIES]
    size = IN_STEPPER
    if len(shown.window) > _MOST_WITH_BANDS_IN_STEPPER or base is None:
        size = size._replace(most_bands=0 if len(shown.window) > _LISTED_WHOLE else size.most_bands)
    return draw(
        shown,
        size,
        band_link(base, shown),
        chosen=chosen + function.find_registers(pins),
        ghost_state=before if before != after else None,
    )


def cursor_map(
    function: StoredFunction,
    query: MapQuery,
    size: Size,
    cursor: Position,
    base: str,
    pins: list[str],
    region: int | None = None,
) -> Drawing:
    """For a page about one instruction, which the strip under the map chooses."""
    shown = LiveMap(function, query)
    if region is not None:
        zoom = zoom_text(shown.slots_between(*function.region(region).rows))
        shown = LiveMap(function, replace(query, zoom=zoom))
    chosen = function.find_registers(pins)
    return draw(shown, size, band_link(base, shown), chosen=chosen, cursor=cursor)


def opening_colour(function: StoredFunction) -> Colour:
    """The one that shows what the overview's sentence says."""
    return "role" if leads_with_cause(function) else "fate"


class Zooms(NamedTuple):
    """Each is None where it would change nothing. An empty one is the whole function."""

    closer: str | None
    wider: str | None
    earlier: str | None
    later: str | None


def zooms(shown: LiveMap, focus: Position | None = None) -> Zooms:
    """Zooming in goes towards `focus` if that is in view, and else towards the peak."""
    window = shown.window
    total = len(shown.slots)
    length = len(window)
    column = None if focus is None else shown.column_of(focus)
    target = shown.film.columns[shown.peak_column if column is None else column]
    middle = window.start + length // 2

    def around(centre: int, wanted: int) -> str | None:
        wanted = min(max(wanted, _NARROWEST), total)
        first = min(max(centre - wanted // 2, 0), total - wanted)
        slots = range(first, first + wanted)
        if slots == window:
            return None
        return zoom_text(slots) if wanted < total else ""

    third = max(length // 3, _NARROWEST)
    target = min(max(target, window.start + third // 2), window.stop - (third + 1) // 2)
    return Zooms(
        closer=around(target, third) if length > _NARROWEST else None,
        wider=around(middle, length * 3),
        earlier=around(middle - max(length // 2, 1), length),
        later=around(middle + max(length // 2, 1), length),
    )


class LiveBand(NamedTuple):
    live: LiveRegister
    group: Group


@dataclass(frozen=True, slots=True)
class MapPage:
    drawing: Drawing
    zooms: Zooms
    register: RegisterView | None  # the chosen one
    live: list[LiveBand]  # one page of those at the peak, from the top of the stack
    pager: Pager
    previous_band: str | None
    next_band: str | None
    table: ListingTable


def build_map_page(
    shown: LiveMap, base: str, offset: int | None, opened: tuple[int, ...]
) -> MapPage:
    function = shown.function
    name = shown.query.band
    reg = function.find_register(name) if name else None
    chosen = [] if reg is None else [reg]
    peak = shown.row_of(shown.peak_column)
    mentions = [at for each in chosen for at in _mentions(shown, each)]

    counted = function.timeline.counted_at(peak, shown.state, BANK_OF_KEY[shown.bank])
    bands = [
        band
        for each, lanes in counted.items()
        for band in shown.film.bands[each]
        if lanes & band.lanes and shown.query.only in (None, shown.groups[band.group].key)
    ]
    bands.sort(key=lambda band: (-band.group, shown.extents[band.reg], -band.reg))
    regs = list(dict.fromkeys(band.reg for band in bands))
    names = [function.timeline.register(each).name for each in regs]
    place = regs.index(reg) if reg in regs else -1
    if offset is None:
        offset = max(place, 0) // _LIVE_PER_PAGE * _LIVE_PER_PAGE
    pager = Pager(offset, _LIVE_PER_PAGE, len(bands))
    return MapPage(
        drawing=draw(shown, OWN_PAGE, band_link(base, shown), chosen=chosen),
        zooms=zooms(shown, next(iter(mentions), None)),
        register=None if reg is None or name is None else build_register(function, name),
        live=[
            LiveBand(
                describe_live(
                    function, band.reg, counted[band.reg] & band.lanes, shown.state, peak
                ),
                shown.groups[band.group],
            )
            for band in bands[pager.items]
        ],
        pager=pager,
        previous_band=names[place - 1] if place > 0 else None,
        next_band=next(iter(names[place + 1 :]), None),
        table=_listing(shown, peak, chosen, mentions, opened),
    )


def _mentions(shown: LiveMap, reg: Reg) -> list[Position]:
    defs, uses = shown.function.timeline.mentions(reg, shown.state)
    return [*defs, *uses][:_MOST_COPIES]


def _listing(
    shown: LiveMap,
    peak: Position,
    chosen: list[Reg],
    mentions: list[Position],
    opened: tuple[int, ...],
) -> ListingTable:
    """Every instruction in view if they are few, and else those at the peak and of the band."""
    function = shown.function
    state = shown.state
    window = Window(state, state, shown.bank, peaks=[peak], evidence=mentions)
    window.heights = {state: max(shown.pressure)}
    window.track(chosen)
    if len(shown.window) <= _LISTED_WHOLE:
        in_view = shown.slots[shown.window.start : shown.window.stop]
        rows = [at for at in in_view if function.timeline.row(at, state)]
        window.has_folds = False
    else:
        rows = rows_around(function, window, [*mentions, peak], opened)
    step = function.timeline.changing_steps[state - 1] if state else 0
    marked = [function.timeline.register(reg).name for reg in chosen]
    options = TableOptions(before_step=step, marked=marked, selected=peak)
    return build_table(function, build_listing(function, window, rows), options)
