"""One region: its pressure at every instruction, and who is live at one of them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from typing_extensions import TypedDict

from rematviz.views.function import StoredFunction
from rematviz.views.listing import Listing, Window, build_listing
from rematviz_engine.mir.model import Position, Reg
from rematviz_engine.record.phrases import region_phrase, waves_phrase
from rematviz_engine.record.profile import bucket_maxima
from rematviz_engine.record.schema import BANK_NAMES, BANKS, Bank, OpcodeShare, RegionInfo
from rematviz_engine.target.tables import count_dwords

WINDOW_ROWS = 60
PAGE = 40

_ROWS_ABOVE = 8
_BUCKETS = 600
_MOST_PEAKS = 40
_USES_SHOWN = 4


class Place(TypedDict):
    row: float
    line: int
    region: int | None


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
    bank: Bank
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
    bank: Bank | None = None
    at: int | None = None  # a line of the upload
    row: float | None = None
    step: int = 0  # show the function as it is after this step
    opcode: str | None = None
    offset: int = 0
    pins: Sequence[str] = ()


def place(function: StoredFunction, position: Position, state: int) -> Place:
    row, region = function.timeline.row(position, state), function.region_at(position)
    return {"row": position, "line": row.line if row else 0, "region": region["index"] if region else None}


def build_region(function: StoredFunction, index: int, query: RegionQuery) -> RegionView:
    region, timeline = function.region(index), function.timeline
    bank = query.bank or function.limiting_bank
    field, state = BANKS.index(bank), function.step(query.step).edits if query.step else 0
    other = state or (timeline.final if function.summary["outcome"] == "kept" else 0)
    above, below = region["rows"]
    positions = [at for at in timeline.positions(above, below, (0, other)) if above < at < below]
    profiles = {each: [pressure[field] for pressure in timeline.pressures(positions, each)] for each in {0, other}}
    present = [at for at, position in enumerate(positions) if _is_code(function, position, state)] or [0]
    highest = max(profiles[state][at] for at in present)
    at_peak = {at for at in present if profiles[state][at] == highest}
    peaks = [positions[at] for at in sorted(at_peak) if at - 1 not in at_peak][:_MOST_PEAKS]
    wanted = function.position_of_line(query.at, region) if query.at else query.row
    selected = min(present, key=lambda at: abs(positions[at] - (peaks[0] if wanted is None else wanted)))
    position = positions[selected]

    first = selected - _ROWS_ABOVE if selected > 2 * _ROWS_ABOVE else 0
    window = Window(0, other, bank, peaks={positions[at] for at in at_peak}, has_folds=False)
    window.track(reg for reg in map(function.find_register, query.pins) if reg is not None)
    columns = function.record.index[0]
    counted = {reg: lanes for reg, lanes in timeline.counted_at(position, state).items() if columns.banks[reg] == field}
    shares = Counter[str]()
    for reg, lanes in counted.items():
        shares[columns.opcodes[reg]] += count_dwords(lanes)
    listed = [reg for reg in counted if query.opcode in (None, columns.opcodes[reg])]
    listed.sort(key=lambda reg: (-count_dwords(counted[reg]), reg))
    return {
        "region": region,
        "message": _message(region, bank),
        "bank": bank,
        "step": query.step,
        "row": position,
        "line": place(function, position, state)["line"],
        "total": shares.total(),
        "live": [_live(function, reg, counted[reg], state) for reg in listed[query.offset : query.offset + PAGE]],
        "live_count": len(listed),
        "offset": query.offset,
        "by_opcode": [{"opcode": opcode, "registers": count} for opcode, count in shares.most_common()],
        "peaks": peaks,
        "profile_before": bucket_maxima(profiles[0], _BUCKETS),
        "profile_after": bucket_maxima(profiles[other], _BUCKETS),
        "earlier_row": positions[max(first - WINDOW_ROWS + _ROWS_ABOVE, 0)] if first else None,
        "later_row": positions[min(first + WINDOW_ROWS + _ROWS_ABOVE, len(positions) - 1)]
        if first + WINDOW_ROWS < len(positions)
        else None,
        "listing": build_listing(function, window, positions[first : first + WINDOW_ROWS]),
    }


def _is_code(function: StoredFunction, position: Position, state: int) -> bool:
    row = function.timeline.row(position, state)
    return row is not None and not row.text.startswith("DBG_")


def _message(region: RegionInfo, bank: Bank) -> str:
    before, after, seen = region["before"][bank], region["after"][bank], region["seen"][bank]
    counted = f" (LLVM counts {seen})" * (seen != before)
    then = f", and at {after} after the stage" * (after != before)
    over = f", {region['excess_after']} over the goal" * bool(region["excess_after"])
    waves = waves_phrase(region["waves_after"])
    return f"{region_phrase(region)} peaks at {before} {BANK_NAMES[bank]}s{counted}{then}: {waves}{over}."


def _live(function: StoredFunction, reg: Reg, lanes: int, state: int) -> LiveRegister:
    record = function.timeline.register(reg)
    defs, uses = function.timeline.mentions(reg, state)
    return {
        "register": record.name,
        "register_class": record.register_class,
        "live": count_dwords(lanes),
        "size": count_dwords(record.lanes),
        "lanes": f"{lanes:#x}",
        "opcode": record.opcode,
        "definition": place(function, defs[0], state) if defs else None,
        "uses": [place(function, position, state) for position in uses[:_USES_SHOWN]],
        "use_count": len(uses),
        "fate": record.fate,
        "reason": function.step(record.step).reason or None if record.step else None,
    }
