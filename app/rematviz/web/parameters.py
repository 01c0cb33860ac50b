"""Query parameters that pages and the API share."""

from typing import Annotated

from fastapi import Query

_LARGEST = 2**31

Count = Annotated[int, Query(ge=0, le=_LARGEST)]
RowPosition = Annotated[float | None, Query(ge=0, le=_LARGEST, description="A `row` from a listing.")]
Pins = Annotated[tuple[str, ...], Query(max_length=12, description="Registers whose live ranges to show too.")]
Opened = Annotated[
    tuple[Annotated[int, Query(ge=0, le=_LARGEST)], ...],
    Query(max_length=8, description="Folds to open, by `first_row`."),
]
