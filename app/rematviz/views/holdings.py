"""Which lines and variables of the author's answer for the registers that are live at a row."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec import Struct

from rematviz.store.function import StoredFunction
from rematviz_engine.explain.holders import held_across_loop_sentence
from rematviz_engine.mir.debug_info import SourceLine
from rematviz_engine.mir.machine_function import Position, Reg
from rematviz_engine.record.schema import BANK_OF_KEY, BankKey, FileLine, Source
from rematviz_engine.record.source_map import Holding, by_source, line_json, loop_at


class RegisterSource(Struct, frozen=True):
    """With `is_users_line`, the def has lost its location, and this is the line that uses the register."""

    file: str | None
    line: int | None
    inlined_at: list[FileLine]
    variables: list[str]
    is_users_line: bool


class VariableShare(Struct, frozen=True):
    """`variable` is null for the compiler's temporaries. A register that is several variables counts for the first."""

    variable: str | None
    registers: int


@dataclass(frozen=True, slots=True)
class Census:
    holdings: Sequence[Holding]  # largest first
    loop_start: SourceLine | None
    sources: list[Source]
    sentence: str  # about those held across the loop


def take_census(function: StoredFunction, position: Position, state: int, bank: BankKey) -> Census:
    timeline = function.timeline
    source_map = function.source_map
    loop = loop_at(source_map.loops, position)

    def crosses_loop(reg: Reg) -> bool:
        return loop is not None and loop.is_crossed(timeline.live_range(reg, state), timeline.mentions(reg, state).defs)

    holdings = [
        Holding(reg, lanes, crosses_loop(reg))
        for reg, lanes in timeline.counted_at(position, state, BANK_OF_KEY[bank]).items()
    ]
    holdings.sort(key=lambda each: (-each.registers, each.reg))
    if not source_map.files:
        return Census(holdings, None, [], "")
    sources = by_source(holdings, source_map, function.record.files)
    start = loop.start if loop else None
    return Census(holdings, start, sources, held_across_loop_sentence(sources, bank, start, source_map.files[0]))


def variable_of(function: StoredFunction, reg: Reg) -> str | None:
    return next(iter(function.source_map.charge(reg).variables), None)


def by_variable(function: StoredFunction, holdings: Sequence[Holding]) -> list[VariableShare]:
    shares = Counter[str | None]()
    for holding in holdings if function.source_map.files else ():
        shares[variable_of(function, holding.reg)] += holding.registers
    return [VariableShare(variable=name, registers=count) for name, count in shares.most_common()]


def source_of(function: StoredFunction, reg: Reg) -> RegisterSource | None:
    charge = function.source_map.charge(reg)
    location = function.source_map.location_of(reg)
    if location is None and not charge.variables:
        return None
    return RegisterSource(
        file=location.file if location else None,
        line=location.line if location else None,
        inlined_at=list(map(line_json, location.inlined_at)) if location else [],
        variables=list(charge.variables),
        is_users_line=charge.is_users_line,
    )
