"""One register in a list of those that are live at a row."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec import Struct

from rematviz.store.reader import Place, StoredFunction
from rematviz_engine.explain.causes import held_across_loop_sentence
from rematviz_engine.mir.debug_info import SourceLine
from rematviz_engine.mir.machine_function import Position, Reg
from rematviz_engine.record.schema import BANK_OF_KEY, BankKey, FileLine, Source
from rematviz_engine.record.source_map import Holding, by_source, line_json, loop_at
from rematviz_engine.target.registers import LaneMask, count_dwords

# Which lines and variables of the author's answer for the registers that are live at a row.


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
        return loop is not None and loop.is_crossed(
            timeline.live_range(reg, state), timeline.mentions(reg, state).defs
        )

    holdings = [
        Holding(reg, lanes, crosses_loop(reg))
        for reg, lanes in timeline.counted_at(position, state, BANK_OF_KEY[bank]).items()
    ]
    holdings.sort(key=lambda each: (-each.registers, each.reg))
    if not source_map.files:
        return Census(holdings, None, [], "")
    sources = by_source(holdings, source_map, function.record.files)
    start = loop.start if loop else None
    return Census(
        holdings,
        start,
        sources,
        held_across_loop_sentence(sources, bank, start, source_map.files[0]),
    )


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


_USES_SHOWN = 4
OPCODE = re.compile(r"(?<![\w%$.@:])[A-Z][A-Z0-9]*_?\w*")


def opcode_of(instruction: str) -> str:
    found = OPCODE.search(instruction)
    return found[0] if found else ""


class LiveRegister(Struct, frozen=True):
    """`step` is the one that settled its fate. `opcode` and `definition` are of a def that reaches the row."""

    register: str
    register_class: str
    live: int
    size: int
    lanes: str
    opcode: str
    definition: Place | None
    def_count: int
    uses: list[Place]
    use_count: int
    fate: str
    reason: str | None
    step: int | None
    source: RegisterSource | None


def telling_def(
    function: StoredFunction, reg: Reg, state: int, place: Position
) -> tuple[Position | None, str]:
    """With its opcode. Of several defs, it is the last whose value can reach `place`."""
    defs = function.timeline.mentions(reg, state).defs
    if len(defs) < 2:
        return next(iter(defs), None), function.timeline.register(reg).opcode
    position = _reaching_def(function, defs, place)
    row = function.timeline.row(position, state)
    return position, opcode_of(row.text) if row else ""


def _reaching_def(function: StoredFunction, defs: list[Position], place: Position) -> Position:
    """The nearest above it in its block, or else the last one of the nearest block before."""
    block = function.block_at(place)
    if above := [at for at in defs if block.row < at <= place]:
        return above[-1]
    last_in = {function.block_at(at).number: at for at in defs}
    pending = [block.number]
    seen = set[int]()
    for number in pending:
        for earlier in function.indexes.predecessors[number]:
            if earlier in last_in:
                return last_in[earlier]
            if earlier not in seen:
                seen.add(earlier)
                pending.append(earlier)
    return defs[-1]


def describe_live(
    function: StoredFunction, reg: Reg, lanes: LaneMask, state: int, place: Position
) -> LiveRegister:
    record = function.timeline.register(reg)
    defs, uses = function.timeline.mentions(reg, state)
    rejection = function.rejection_of(record)
    shown, opcode = telling_def(function, reg, state, place)
    return LiveRegister(
        register=record.name,
        register_class=record.register_class,
        live=count_dwords(lanes),
        size=count_dwords(record.lanes),
        lanes=f"{lanes:#x}",
        opcode=opcode,
        definition=None if shown is None else function.place(shown, state),
        def_count=len(defs),
        uses=[function.place(position, state) for position in uses[:_USES_SHOWN]],
        use_count=len(uses),
        fate=record.fate,
        reason=rejection.reason if rejection else None,
        step=record.step or None,
        source=source_of(function, reg),
    )
