"""The allocated code's liveness, and its map: which physical register is taken at each instruction."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from msgspec import Struct

from rematviz.problems import not_found
from rematviz.store.reader import StoredFunction
from rematviz_engine.allocation.code import AllocatedCode
from rematviz_engine.allocation.instruction import BANK_BITS, Kind, bank_mask, members
from rematviz_engine.explain.text import BANK_NAMES, plural
from rematviz_engine.record.allocation import Allocation
from rematviz_engine.record.schema import BANK_OF_KEY, BankKey
from rematviz_engine.target.registers import Bank

_COLUMNS = 600
_BYTES_PER_INSTRUCTION = 60
_MEMORY = (Kind.SPILL, Kind.RELOAD)
_LANES = (Kind.TO_LANE, Kind.FROM_LANE)


class Liveness(NamedTuple):
    code: AllocatedCode
    registers: dict[int, int]  # by row

    def pressure(self, row: int) -> list[int]:
        live = self.registers.get(row)
        return [] if live is None else [(live & bank_mask(bank)).bit_count() for bank in Bank]


def liveness_of(function: StoredFunction) -> Liveness:
    def solve() -> tuple[Liveness, int]:
        built = function.summary.built
        lines = list(function.record.allocated)
        code = AllocatedCode(lines, spills_sgprs=bool(built and built.sgpr_spills))
        return Liveness(code, code.live_registers()), _BYTES_PER_INSTRUCTION * len(lines)

    return function.kept(("allocated liveness",), solve)


class Taken(Struct, frozen=True):
    """The register of this number is live from the position `start` up to, but not at, `end`."""

    register: int
    start: int
    end: int


class LoopSpan(Struct, frozen=True):
    loop: int  # its place in `loops`
    start: int
    end: int


class RegisterMap(Struct, frozen=True):
    """A position is one instruction, or in long code the fullest of several. `rows` has its row in the
    listing. `spills` and `reloads` are the positions that have such code.
    """

    bank: BankKey
    message: str
    registers: int
    peak: int
    rows: list[int]
    pressure: list[int]
    taken: list[Taken]
    spills: list[int]
    reloads: list[int]
    loops: list[LoopSpan]


class AllocationView(Struct, frozen=True):
    allocation: Allocation
    map: RegisterMap


def build_allocation(function: StoredFunction, bank: BankKey | None) -> AllocationView:
    allocation = function.summary.allocation
    if allocation is None:
        raise not_found("This analysis has no assembly with the compiler's comments.")
    only_sgprs = allocation.values and allocation.values[0].bank == "sgpr"
    chosen = bank or ("sgpr" if only_sgprs else "arch_vgpr")
    return AllocationView(allocation, _register_map(liveness_of(function), chosen))


def _register_map(liveness: Liveness, key: BankKey) -> RegisterMap:
    code, bank = liveness.code, BANK_OF_KEY[key]
    mask = bank_mask(bank)
    live = {row: (each & mask) >> bank * BANK_BITS for row, each in liveness.registers.items()}
    rows = list(live)
    count = min(len(rows), _COLUMNS)
    columns = [rows[len(rows) * at // count : len(rows) * (at + 1) // count] for at in range(count)]
    shown = [max(column, key=lambda row: live[row].bit_count()) for column in columns]
    pressure = [live[row].bit_count() for row in shown]
    highest = max((each.bit_length() for each in live.values()), default=0)
    stores, loads = _LANES if bank is Bank.SGPR else _MEMORY

    def having(kind: Kind) -> list[int]:
        kinds = ({code.instructions[row].kind for row in column} for column in columns)
        return [at for at, each in enumerate(kinds) if kind in each]

    return RegisterMap(
        bank=key,
        message=_message(max(pressure, default=0), highest, key, code.hides_operands),
        registers=highest,
        peak=max(pressure, default=0),
        rows=[row + 1 for row in shown],
        pressure=pressure,
        taken=list(_taken([live[row] for row in shown])),
        spills=having(stores),
        reloads=having(loads),
        loops=list(_loop_spans(code, shown)),
    )


def _message(peak: int, highest: int, bank: BankKey, is_a_bound: bool) -> str:
    unit = BANK_NAMES[bank]
    if is_a_bound:
        return (
            f"Its operands show up to {plural(peak, unit)} live at once. "
            "Calls and indexed registers read more than their operands show."
        )
    gaps = " The gaps are registers that are free there." if peak < highest else ""
    return f"Its code names {plural(highest, unit)}, and at most {peak} are live at once.{gaps}"


def _taken(columns: Sequence[int]) -> Iterator[Taken]:
    since: dict[int, int] = {}
    before = 0
    for at, live in enumerate([*columns, 0]):
        yield from (Taken(each, since[each], at) for each in members(before & ~live))
        since |= dict.fromkeys(members(live & ~before), at)
        before = live


def _loop_spans(code: AllocatedCode, rows: Sequence[int]) -> Iterator[LoopSpan]:
    numbers = {loop: number for number, loop in enumerate(code.loops)}
    start = 0
    for loop, within in groupby(code.block_of[row].loop for row in rows):
        end = start + len(list(within))
        if loop:
            yield LoopSpan(numbers[loop], start, end)
        start = end
