"""A page of the whole function, with the stage's net changes."""

from typing_extensions import TypedDict

from rematviz.views.function import StoredFunction
from rematviz.views.listing import Listing, Window, build_listing

PAGE = 200


class SourceView(TypedDict):
    first_row: int
    earlier_row: int | None
    later_row: int | None
    listing: Listing


def build_source(function: StoredFunction, row: int) -> SourceView:
    timeline, total = function.timeline, len(function.record.rows)
    first = max(min(row, total - 1), 0)
    window = Window(0, timeline.final, function.limiting_bank, has_folds=False)
    positions = [at for at in timeline.positions(first, first + PAGE, (0, timeline.final)) if at < first + PAGE]
    return {
        "first_row": first,
        "earlier_row": max(first - PAGE, 0) if first else None,
        "later_row": first + PAGE if first + PAGE < total else None,
        "listing": build_listing(function, window, positions),
    }
