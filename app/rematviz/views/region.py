"""One region: its pressure at every instruction, and who is live at one of them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from typing_extensions import TypedDict

from rematviz.views.function import Place, StoredFunction
from rematviz.views.listing import Listing, Window, build_listing
from rematviz_engine.facade.records import (
    BANK_KEYS,
    BankKey,
    LaneMask,
    OpcodeShare,
    Position,
    Reg,
    RegionInfo,
    bucket_maxima,
    count_dwords,
)
from rematviz_engine.facade.sentences import region_message

WINDOW_ROWS = 60
PAGE = 40

_ROWS_ABOVE = 8
_BUCKETS = 600
_MOST_PEAKS = 40
_USES_SHOWN = 4


class LiveRegister(TypedDict):
    register: str
    register_class: str
    live: int
    size: int
    lanes: str
    opcode: str
    definition: Place | None
    uses: list[Place]
    use_count: int
    fate: str
    reason: str | None


class RegionView(TypedDict):
    """`row` is the selected instruction, and `live` one page of the registers that add up to `total` there."""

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


class _RowPage(NamedTuple):
    """The rows to show, and the row to select for the page before and for the page after."""

    shown: list[Position]
    earlier: Position | None
    later: Position | None


class _LiveLanes(NamedTuple):
    reg: Reg
    lanes: LaneMask


class _Census(NamedTuple):
    shares: Counter[str]  # how many registers each opcode defines
    listed: list[_LiveLanes]  # largest first


def build_region(function: StoredFunction, index: int, query: RegionQuery) -> RegionView:
    region = function.region(index)
    timeline = function.timeline
    bank = query.bank or function.limiting_bank
    state = function.state_after(query.step)
    final = timeline.final if function.summary["outcome"] == "kept" else 0
    after = state or final
    above, below = region["rows"]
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
    page = _page_of_rows(positions, selected)

    window = Window(0, after, bank, peaks={positions[at] for at in at_peak}, has_folds=False)
    window.track(function.find_registers(query.pins))
    shares, listed = _who_is_live(function, positions[selected], state, bank, query.opcode)
    on_page = listed[query.offset : query.offset + PAGE]
    return {
        "region": region,
        "message": region_message(function.summary, region, bank),
        "bank": bank,
        "step": query.step,
        "row": positions[selected],
        "line": function.place(positions[selected], state)["line"],
        "total": shares.total(),
        "live": [_live(function, reg, lanes, state) for reg, lanes in on_page],
        "live_count": len(listed),
        "offset": query.offset,
        "by_opcode": [{"opcode": opcode, "registers": count} for opcode, count in shares.most_common()],
        "peaks": peaks,
        "profile_before": bucket_maxima(profiles[0], _BUCKETS),
        "profile_after": bucket_maxima(profiles[after], _BUCKETS),
        "earlier_row": page.earlier,
        "later_row": page.later,
        "listing": build_listing(function, window, page.shown),
    }


def _profile(
    function: StoredFunction,
    positions: list[Position],
    state: int,
    bank: BankKey,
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


def _who_is_live(
    function: StoredFunction,
    position: Position,
    state: int,
    bank: BankKey,
    opcode: str | None,
) -> _Census:
    """With `opcode`, only the registers that it defines are listed."""
    columns = function.record.index[0]
    field = BANK_KEYS.index(bank)
    shares = Counter[str]()
    listed = []
    for reg, lanes in function.timeline.counted_at(position, state).items():
        if columns.banks[reg] == field:
            shares[columns.opcodes[reg]] += count_dwords(lanes)
            if opcode in (None, columns.opcodes[reg]):
                listed.append(_LiveLanes(reg, lanes))
    listed.sort(key=lambda each: (-count_dwords(each.lanes), each.reg))
    return _Census(shares, listed)


def _live(function: StoredFunction, reg: Reg, lanes: LaneMask, state: int) -> LiveRegister:
    record = function.timeline.register(reg)
    defs, uses = function.timeline.mentions(reg, state)
    rejection = function.rejection_of(record)
    return {
        "register": record.name,
        "register_class": record.register_class,
        "live": count_dwords(lanes),
        "size": count_dwords(record.lanes),
        "lanes": f"{lanes:#x}",
        "opcode": record.opcode,
        "definition": function.place(defs[0], state) if defs else None,
        "uses": [function.place(position, state) for position in uses[:_USES_SHOWN]],
        "use_count": len(uses),
        "fate": record.fate,
        "reason": rejection.reason if rejection else None,
    }
