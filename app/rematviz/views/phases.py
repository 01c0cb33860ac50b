"""The code after each phase of the compile. The stage's own two have the listings of the other pages."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import Struct, structs

from rematviz.problems import not_found
from rematviz.store.reader import StoredFunction
from rematviz.views.allocation import liveness_of
from rematviz_engine.explain.phases import PHASE_LABELS, phase_message
from rematviz_engine.record.function_record import CodeLine
from rematviz_engine.record.schema import (
    BANK_KEYS,
    BankKey,
    Counts,
    FileLine,
    Phase,
    PhaseName,
    counts,
)
from rematviz_engine.record.source_map import line_json

PAGE = 200

_ROWS_ABOVE_PEAK = 12

ListedPhase = Literal["given", "rescheduled", "allocated"]


class PhaseRow(Struct, frozen=True):
    """A label has no `pressure`. In assembly it counts the physical registers that are live."""

    number: int
    text: str
    source: FileLine | None
    pressure: Counts | None
    is_peak: bool


class PhaseView(Struct, frozen=True):
    """`rows` is one page of `row_count`."""

    phase: Phase
    message: str
    bank: BankKey
    rows: list[PhaseRow]
    offset: int
    row_count: int


class PhaseLink(NamedTuple):
    phase: Phase
    label: str
    path: str | None  # under the function's own


def phase_strip(function: StoredFunction) -> list[PhaseLink]:
    phases = function.summary.phases
    return [
        PhaseLink(phase, PHASE_LABELS[phase.name], _path_of(function, phase.name))
        for phase in phases
    ]


def _path_of(function: StoredFunction, name: PhaseName) -> str | None:
    bank = function.limiting_bank
    regions = function.summary.regions
    match name:
        case "scheduled":
            return f"/regions/{max(regions, key=lambda region: region.before[bank]).index}"
        case "rematerialized":
            fullest = max(regions, key=lambda region: region.after[bank])
            return f"/regions/{fullest.index}" + (
                f"?step={function.kept_step}" if function.kept_step else ""
            )
    return f"/phases/{name}" if len(_tables(function)[name]) else None


def _tables(function: StoredFunction) -> dict[ListedPhase, Sequence[CodeLine]]:
    record = function.record
    return {"given": record.given, "rescheduled": record.rescheduled, "allocated": record.allocated}


def _lines_of(function: StoredFunction, name: ListedPhase) -> Sequence[CodeLine]:
    lines = _tables(function)[name]
    if not len(lines) or not any(phase.name == name for phase in function.summary.phases):
        raise not_found(f"This analysis has no code {PHASE_LABELS[name]}: that takes a compiler.")
    return lines


def phase_text(function: StoredFunction, name: ListedPhase) -> str:
    return "".join(f"{line.text}\n" for line in _lines_of(function, name))


def build_phase(
    function: StoredFunction, name: ListedPhase, offset: int | None, source: str | None
) -> PhaseView:
    """With `source`, as FILE:LINE, only the instructions of that line. MIR opens at its peak."""
    lines = _lines_of(function, name)
    phase = next(phase for phase in function.summary.phases if phase.name == name)
    bank = function.limiting_bank

    peak = phase.peak[bank]
    if name == "allocated":
        liveness = liveness_of(function)
        lines = [
            structs.replace(each, pressure=liveness.pressure(row)) for row, each in enumerate(lines)
        ]
        peak = max(
            (each.pressure[BANK_KEYS.index(bank)] for each in lines if each.pressure), default=0
        )

    def is_peak(line: CodeLine) -> bool:
        return bool(line.pressure) and line.pressure[BANK_KEYS.index(bank)] == peak

    def describe(row: int) -> PhaseRow:
        line = lines[row]
        return PhaseRow(
            number=row + 1,
            text=line.text,
            source=line_json(line.source) if line.source else None,
            pressure=counts(line.pressure) if line.pressure else None,
            is_peak=is_peak(line),
        )

    rows: Sequence[int] = range(len(lines))
    if source:
        rows = [
            row
            for row, line in enumerate(lines)
            if line.source and "{}:{}".format(*line.source) == source
        ]
    elif offset is None and name != "allocated":
        offset = max(next((row for row in rows if is_peak(lines[row])), 0) - _ROWS_ABOVE_PEAK, 0)
    offset = offset or 0
    return PhaseView(
        phase=phase,
        message=phase_message(function.summary, phase, bank),
        bank=bank,
        rows=list(map(describe, rows[offset : offset + PAGE])),
        offset=offset,
        row_count=len(rows),
    )
