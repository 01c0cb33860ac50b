"""One region: its pressure at every instruction, and who is live at one of them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec import Struct

from rematviz.store.reader import StoredFunction
from rematviz.views.listing import Listing, Window, build_listing
from rematviz.views.live import (
    LiveRegister,
    VariableShare,
    by_variable,
    describe_live,
    take_census,
    telling_def,
    variable_of,
)
from rematviz_engine.explain.registers import region_message
from rematviz_engine.mir.machine_function import Position, Reg
from rematviz_engine.record.schema import (
    BANK_KEYS,
    BankKey,
    FileLine,
    Finding,
    OpcodeShare,
    RegionInfo,
    Source,
    bucket_maxima,
)
from rematviz_engine.record.source_map import Holding

WINDOW_ROWS = 60
PAGE = 40
NO_NAME = "-"  # In a query, for the registers of no variable, or of no line.

_ROWS_ABOVE = 8
_BUCKETS = 600
_MOST_PEAKS = 40


class RegionView(Struct, frozen=True):
    """`row` is the selected instruction, and `live` one page of the registers that add up to
    `total` there.

    `by_source` and `by_variable` add up to it too. They are empty without debug information.
    """

    region: RegionInfo
    message: str
    bank: BankKey
    step: int
    row: float
    line: int
    total: int
    live: list[LiveRegister]
    live_count: int
    offset: int
    by_opcode: list[OpcodeShare]
    by_source: list[Source]
    by_variable: list[VariableShare]
    held_across_loop: str
    source: FileLine | None
    findings: list[Finding]
    peaks: list[float]
    profile_before: list[int]
    profile_after: list[int]
    earlier_row: float | None
    later_row: float | None
    listing: Listing


@dataclass(frozen=True, slots=True)
class RegionQuery:
    bank: BankKey | None = None
    at: int | None = None  # a line of the upload
    row: float | None = None
    step: int = 0  # show the function as it is after this step
    opcode: str | None = None
    offset: int = 0
    pins: Sequence[str] = ()
    source: str | None = None  # FILE:LINE
    variable: str | None = None


class _RowPage(NamedTuple):
    """The rows to show, and the row to select for the page before and for the page after."""

    shown: list[Position]
    earlier: Position | None
    later: Position | None


def build_region(function: StoredFunction, index: int, query: RegionQuery) -> RegionView:
    region = function.region(index)
    timeline = function.timeline
    bank = query.bank or function.limiting_bank
    state = function.state_after(query.step)
    after = state or function.kept_state
    above, below = region.rows
    positions = [at for at in timeline.positions(above, below, (0, after)) if above < at < below]
    profiles = {each: _profile(function, positions, each, bank) for each in {0, after}}

    code = [at for at, position in enumerate(positions) if _is_code(function, position, state)]
    present = code or [0]
    highest = max(profiles[state][at] for at in present)
    at_peak = {at for at in present if profiles[state][at] == highest}
    peaks = [positions[at] for at in sorted(at_peak) if at - 1 not in at_peak][:_MOST_PEAKS]
    wanted = function.position_of_line(query.at, region) if query.at else query.row
    target = peaks[0] if wanted is None else wanted
    selected = min(present, key=lambda at: abs(positions[at] - target))
    row = positions[selected]
    listable = [at for at in positions if at == row or not function.is_debug(at, (0, after))]
    page = _page_of_rows(listable, listable.index(row))

    window = Window(0, after, bank, peaks={positions[at] for at in at_peak}, has_folds=False)
    window.heights = {each: max(profile) for each, profile in profiles.items()}
    window.track(function.find_registers(query.pins))
    census = take_census(function, row, state, bank)
    listed = [
        holding
        for holding in census.holdings
        if _is_asked_for(function, holding.reg, state, row, query)
    ]
    place = function.place(row, state)
    on_page = listed[query.offset : query.offset + PAGE]
    return RegionView(
        region=region,
        message=region_message(function.summary, region, bank),
        bank=bank,
        step=query.step,
        row=row,
        line=place.line,
        total=sum(holding.registers for holding in census.holdings),
        live=[
            describe_live(function, holding.reg, holding.lanes, state, row) for holding in on_page
        ],
        live_count=len(listed),
        offset=query.offset,
        by_opcode=_by_opcode(function, census.holdings, state, row),
        by_source=census.sources,
        by_variable=by_variable(function, census.holdings),
        held_across_loop=census.sentence,
        source=place.source,
        findings=[
            finding for finding in function.summary.findings if _names_region(finding, index)
        ],
        peaks=peaks,
        profile_before=bucket_maxima(profiles[0], _BUCKETS),
        profile_after=bucket_maxima(profiles[after], _BUCKETS),
        earlier_row=page.earlier,
        later_row=page.later,
        listing=build_listing(function, window, page.shown),
    )


def _profile(
    function: StoredFunction, positions: list[Position], state: int, bank: BankKey
) -> list[int]:
    field = BANK_KEYS.index(bank)
    return [pressure[field] for pressure in function.timeline.pressures(positions, state)]


def _is_code(function: StoredFunction, position: Position, state: int) -> bool:
    row = function.timeline.row(position, state)
    return row is not None and not row.is_debug


def _page_of_rows(positions: list[Position], selected: int) -> _RowPage:
    first = selected - _ROWS_ABOVE if selected > 2 * _ROWS_ABOVE else 0
    stop = first + WINDOW_ROWS
    earlier = positions[max(first - WINDOW_ROWS + _ROWS_ABOVE, 0)] if first else None
    last = len(positions) - 1
    later = positions[min(stop + _ROWS_ABOVE, last)] if stop <= last else None
    return _RowPage(positions[first:stop], earlier, later)


def _names_region(finding: Finding, index: int) -> bool:
    return any(
        (each.kind, each.target) == ("region", str(index)) for each in finding.references or ()
    )


def _by_opcode(
    function: StoredFunction, holdings: Sequence[Holding], state: int, row: Position
) -> list[OpcodeShare]:
    shares = Counter[str]()
    for holding in holdings:
        shares[telling_def(function, holding.reg, state, row)[1]] += holding.registers
    return [OpcodeShare(opcode=opcode, registers=count) for opcode, count in shares.most_common()]


def _is_asked_for(
    function: StoredFunction, reg: Reg, state: int, row: Position, query: RegionQuery
) -> bool:
    line = function.source_map.line_of(reg)
    return (
        (query.opcode is None or query.opcode == telling_def(function, reg, state, row)[1])
        and query.variable in (None, variable_of(function, reg) or NO_NAME)
        and query.source in (None, f"{line.file}:{line.line}" if line else NO_NAME)
    )
