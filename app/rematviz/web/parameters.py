"""Query parameters that pages and the API share."""

from typing import Annotated, Literal

from fastapi import Depends, Query

from rematviz.views.code import CodeQuery
from rematviz.views.listing import MOST_OPENED
from rematviz.views.live_map import MapQuery
from rematviz.views.map_colours import Colour
from rematviz.views.region import RegionQuery
from rematviz_engine.record.schema import BankKey

_LARGEST = 2**31

Count = Annotated[int, Query(ge=0, le=_LARGEST)]
Text = Annotated[str, Query(max_length=200)]
Pins = Annotated[
    tuple[str, ...], Query(max_length=12, description="Registers whose live ranges to show too.")
]
Opened = Annotated[
    tuple[Annotated[int, Query(ge=0, le=_LARGEST)], ...],
    Query(max_length=MOST_OPENED, description="Folds to open, by `first_row`."),
]


async def _region_query(
    bank: BankKey | None = None,
    at: Annotated[
        int | None, Query(ge=1, description="A line of the upload. Default: the peak.")
    ] = None,
    row: Annotated[
        float | None, Query(ge=0, le=_LARGEST, description="A `row` from a listing.")
    ] = None,
    step: Count = 0,
    opcode: str | None = None,
    offset: Count = 0,
    pin: Pins = (),
    source: Annotated[
        str | None, Query(description="List only the registers of this FILE:LINE; - for none.")
    ] = None,
    variable: Annotated[
        str | None, Query(description="List only the registers of this variable; - for none.")
    ] = None,
) -> RegionQuery:
    return RegionQuery(bank, at, row, step, opcode, offset, pin, source, variable)


InRegion = Annotated[RegionQuery, Depends(_region_query)]


async def _code_query(
    file: Annotated[
        str | None, Query(description="One of `source_files`. Default: the function's own.")
    ] = None,
    line: Annotated[int | None, Query(ge=1, le=_LARGEST, description="The line to select.")] = None,
    row: Annotated[
        float | None, Query(ge=0, le=_LARGEST, description="Where to count. Default: the peak.")
    ] = None,
    bank: BankKey | None = None,
    start: Annotated[
        int | None, Query(ge=1, le=_LARGEST, description="The first line to show.")
    ] = None,
    offset: Annotated[Count, Query(description="Into the selected line's instructions.")] = 0,
    before: Annotated[bool, Query(description="Count before the stage.")] = False,
) -> CodeQuery:
    return CodeQuery(file, line, row, bank, start, offset, before)


InCode = Annotated[CodeQuery, Depends(_code_query)]


async def _map_query(
    bank: Literal["vgpr", "arch_vgpr", "agpr", "sgpr"] | None = None,
    at: Annotated[str, Query(description="`before`, `after`, or a step's number.")] = "before",
    colour: Annotated[Colour | None, Query(description="`fate`, unless it has this.")] = None,
    zoom: Annotated[str | None, Query(description="The instructions, as FIRST-LAST.")] = None,
    only: Annotated[str | None, Query(max_length=400, description="A group to pick out.")] = None,
    band: Annotated[str | None, Query(max_length=200, description="A register to mark.")] = None,
) -> MapQuery:
    return MapQuery("arch_vgpr" if bank == "vgpr" else bank, at, colour, zoom, only, band)


OnMap = Annotated[MapQuery, Depends(_map_query)]
