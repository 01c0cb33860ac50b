"""A page of the whole function, with the stage's net changes."""

from itertools import islice
from typing import NamedTuple

from msgspec import Struct

from rematviz.store.function import StoredFunction
from rematviz.views.listing import Listing, Window, build_listing

PAGE = 200


class SourceView(Struct, frozen=True):
    first_row: int
    earlier_row: int | None
    later_row: int | None
    listing: Listing


class RowSpan(NamedTuple):
    """Counts from 1."""

    first: int
    last: int
    total: int


def row_span(view: SourceView) -> RowSpan:
    total = view.listing.total_rows
    return RowSpan(view.first_row + 1, view.later_row or total, total)


def build_source(function: StoredFunction, row: int, *, with_debug: bool) -> SourceView:
    timeline = function.timeline
    total = len(function.record.rows)
    first = max(min(row, total - 1), 0)
    states = (0, timeline.final)
    earlier, stop = (first - PAGE, first + PAGE) if with_debug else _page_of_code(function, first)
    window = Window(*states, function.limiting_bank, has_folds=False)
    positions = [at for at in timeline.positions(first, stop, states) if at < stop]
    shown = [at for at in positions if with_debug or not function.is_debug(at, states)]
    return SourceView(
        first_row=first,
        earlier_row=max(earlier, 0) if first else None,
        later_row=stop if stop < total else None,
        listing=build_listing(function, window, shown),
    )


def _page_of_code(function: StoredFunction, first: int) -> tuple[int, int]:
    """Where the pages before and after start, if debug rows take no room."""
    earlier = next(islice(function.code_above(first, [0]), PAGE - 1, None), 0)
    later = next(islice(function.code_below(first - 1, [0]), PAGE, None), len(function.record.rows))
    return int(earlier), int(later)
