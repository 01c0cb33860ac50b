"""Query parameters that pages and the API share."""

from typing import Annotated

from fastapi import Depends, Query

from rematviz.views.region import RegionQuery
from rematviz_engine.facade.records import BankKey

_LARGEST = 2**31

Count = Annotated[int, Query(ge=0, le=_LARGEST)]
Pins = Annotated[tuple[str, ...], Query(max_length=12, description="Registers whose live ranges to show too.")]
Opened = Annotated[
    tuple[Annotated[int, Query(ge=0, le=_LARGEST)], ...],
    Query(max_length=8, description="Folds to open, by `first_row`."),
]


async def _region_query(
    bank: BankKey | None = None,
    at: Annotated[int | None, Query(ge=1, description="A line of the upload. Default: the peak.")] = None,
    row: Annotated[float | None, Query(ge=0, le=_LARGEST, description="A `row` from a listing.")] = None,
    step: Count = 0,
    opcode: str | None = None,
    offset: Count = 0,
    pin: Pins = (),
) -> RegionQuery:
    return RegionQuery(bank, at, row, step, opcode, offset, pin)


InRegion = Annotated[RegionQuery, Depends(_region_query)]
