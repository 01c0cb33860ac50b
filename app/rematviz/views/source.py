"""A page of the whole function, with the stage's net changes."""

from typing import NamedTuple

from typing_extensions import TypedDict

from rematviz.views.function import StoredFunction
from rematviz.views.listing import Listing, Window, build_listing

PAGE = 200


class SourceView(TypedDict):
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
    total = view["listing"]["total_rows"]
    return RowSpan(view["first_row"] + 1, view["later_row"] or total, total)


def build_source(function: StoredFunction, row: int) -> SourceView:
    timeline = function.timeline
    total = len(function.record.rows)
    first = max(min(row, total - 1), 0)
    stop = first + PAGE
    window = Window(0, timeline.final, function.limiting_bank, has_folds=False)
    positions = [at for at in timeline.positions(first, stop, (0, timeline.final)) if at < stop]
    return {
        "first_row": first,
        "earlier_row": max(first - PAGE, 0) if first else None,
        "later_row": stop if stop < total else None,
        "listing": build_listing(function, window, positions),
    }
