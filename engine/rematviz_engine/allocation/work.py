"""How many instructions of a kernel's final code run: the price of a fix and of a plan.

Each instruction counts once for each trip of the loops around it, and a call adds its callee's.
Assembly does not say how often a branch is taken, so every branch counts.
"""

import re
from collections import Counter
from math import ceil, prod
from typing import NamedTuple

from msgspec import Struct

from rematviz_engine.allocation.code import AllocatedCode, Block, Loop
from rematviz_engine.allocation.instruction import Decoded, Kind, registers_in
from rematviz_engine.llvm.assembly import Assembly
from rematviz_engine.record.function_record import CodeLine

DEFAULT_MAX_ADDED_WORK = 10.0  # in percent
GUESSED_TRIPS = 32  # as LLVM guesses for a loop whose count is no constant
_SPILL_CODE = (Kind.SPILL, Kind.RELOAD)
_LANE_MOVES = (Kind.TO_LANE, Kind.FROM_LANE)
_CALL = re.compile(r"s_swap_?pc|s_call")
_SYMBOL = re.compile(r"([\w.$]+)@(?:gotpc)?rel")
_ADD = re.compile(r"s_add(k)?(_co|_nc)?_[iu](32|64)")
_ACCESS = re.compile(
    r"(global|flat|buffer|s)_(load|store)_(\w*dwordx(?P<words>\d+)|[biu](?P<bits>\d+))?"
)
_ARITHMETIC = re.compile(r"v_(pk_|dual_)?(add|sub|mul|fma|mad|mac|mfma|wmma)\w*_b?f(16|32|64)")
_FEWER_PER_TRIP = 0.6
_INTEGER = re.compile(r"-?\d{1,10}|0x[0-9a-f]{1,8}")


class Runs(NamedTuple):
    """How often instructions run in one wave."""

    instructions: float = 0
    spill_code: float = 0  # to and from scratch
    spill_code_in_loops: float = 0
    lane_moves_in_loops: float = 0  # of spilled SGPRs
    # What a loop is there to do. If both fall, each of its trips does less.
    bytes_in_loops: float = 0  # loaded and stored
    arithmetic_in_loops: float = 0  # operations on floating point

    def plus(self, other: "Runs", times: float = 1) -> "Runs":
        return Runs(*(ours + times * theirs for ours, theirs in zip(self, other, strict=True)))

    def inside_a_loop(self) -> "Runs":
        return self._replace(spill_code_in_loops=self.spill_code)


class Work(Struct, frozen=True, kw_only=True):
    counted: Runs  # A loop makes its constant count of trips, if it has one.
    guessed: Runs  # No loop does.
    loops: int
    open_steps: tuple[int, ...]  # what each loop with no constant count adds to its counter, or 0
    spills_in_loops: int  # the instructions that spill or reload there, each counted once

    def beside(self, own: "Work") -> tuple[Runs, Runs]:
        """Both, weighted alike. A count that only one build shows must not pass for a change."""
        if self.loops == own.loops and len(self.open_steps) != len(own.open_steps):
            return self.guessed, own.guessed
        return self.counted, own.counted

    def growth_over(self, own: "Work") -> float:
        """In percent. It is below 0 where fewer instructions run."""
        ours, theirs = self.beside(own)
        return 100 * (ours.instructions / theirs.instructions - 1) if theirs.instructions else 0


def does_less_in_its_loops(ours: Runs, own: Runs) -> bool:
    """Then a loop of unknown length makes more trips than it is counted for."""
    pairs = (
        (ours.bytes_in_loops, own.bytes_in_loops),
        (ours.arithmetic_in_loops, own.arithmetic_in_loops),
    )
    shares = [now / was for now, was in pairs if was]
    return bool(shares) and max(shares) <= _FEWER_PER_TRIP


def as_price(growth: float) -> float:
    """Rounded up, so that 0 means that no work is added."""
    return max(ceil(round(10 * growth, 6)), 0) / 10


def work_of(assembly: Assembly, function: str, callers: tuple[str, ...] = ()) -> Work:
    code = AllocatedCode([CodeLine(text) for text in assembly.code_of(function).split("\n")])
    counters = {loop: _counter_of(code, loop) for loop in code.loops}
    trips = {loop: counter.trips or GUESSED_TRIPS for loop, counter in counters.items()}
    callees = _Callees(assembly, (*callers, function))
    counted = guessed = Runs()
    spills_in_loops = 0
    for block in code.blocks:
        chain = block.loop.chain if block.loop else []
        kinds = Counter(code.instructions[row].kind for row in block.rows)
        spill_code = sum(kinds[kind] for kind in _SPILL_CODE)
        lane_moves = sum(kinds[kind] for kind in _LANE_MOVES) if chain else 0
        payload = _payload(code, block) if chain else (0, 0)
        once = Runs(len(block.rows), spill_code, 0, lane_moves, *payload)
        once = once.plus(callees.run_by(code, block))
        if chain:
            once = once.inside_a_loop()
            spills_in_loops += spill_code + lane_moves
        counted = counted.plus(once, prod(trips.get(loop, 1) for loop in chain))
        guessed = guessed.plus(once, GUESSED_TRIPS ** len(chain))
    return Work(
        counted=counted,
        guessed=guessed,
        loops=len(counters),
        open_steps=tuple(sorted(each.step for each in counters.values() if not each.trips)),
        spills_in_loops=spills_in_loops,
    )


def _payload(code: AllocatedCode, block: Block) -> tuple[int, int]:
    size = arithmetic = 0
    for row in block.rows:
        decoded = code.instructions[row]
        if decoded.kind is Kind.OTHER and (access := _ACCESS.match(decoded.opcode)):
            size += int(access["bits"] or 32) // 8 * int(access["words"] or 1)
        elif _ARITHMETIC.match(decoded.opcode):
            arithmetic += 2 if decoded.opcode.startswith(("v_pk_", "v_dual_")) else 1
    return size, arithmetic


class _Callees:
    """A call is taken to go to the function whose address was made last."""

    def __init__(self, assembly: Assembly, callers: tuple[str, ...]) -> None:
        self._assembly = assembly
        self._callers = callers
        self._runs = dict.fromkeys(callers, Runs())  # Recursion counts once.
        self._latest = callers[-1]

    def run_by(self, code: AllocatedCode, block: Block) -> Runs:
        runs = Runs()
        for row in block.rows:
            text = code.lines[row].text
            named = _SYMBOL.search(text) if "@" in text else None
            if named and self._assembly.states_figures_of(named[1]):
                self._latest = named[1]
            elif _CALL.match(code.instructions[row].opcode):
                runs = runs.plus(self._of(self._latest))
        return runs

    def _of(self, callee: str) -> Runs:
        if callee not in self._runs:
            self._runs[callee] = work_of(self._assembly, callee, self._callers).counted
        return self._runs[callee]


class _Counter(NamedTuple):
    step: int = 0
    trips: int | None = None


def _counter_of(code: AllocatedCode, loop: Loop) -> _Counter:
    """The SGPR that the loop steps by a constant, and compares just before a branch."""
    blocks = [block for block in code.linked_blocks if block.loop and loop in block.loop.chain]
    rows = [row for block in blocks for row in block.rows]
    for block in reversed(loop.blocks):
        at = _deciding_compare(code, block, loop)
        if at is None:
            continue
        compare = code.instructions[at]
        registers = registers_in(compare.operands[0])
        counter = registers & -registers  # Of a pair, the low half counts.
        writers = [row for row in rows if code.instructions[row].writes & counter]
        step = _step_of(code.instructions[writers[0]]) if len(writers) == 1 else None
        if not step:
            continue
        start, end = _value_above(code, rows[0], counter), _constant(compare)
        if start is None or end is None or (end - start) / step <= 0:
            return _Counter(step)
        return _Counter(step, ceil((end - start) / step) + (at < writers[0]))
    return _Counter()


def _deciding_compare(code: AllocatedCode, block: Block, loop: Loop) -> int | None:
    """Of a block that goes round again or leaves the loop on a scalar condition."""
    ends_a_trip = any(
        (each.is_header and each.loop is loop) or not (each.loop and loop in each.loop.chain)
        for each in block.successors
    )
    opcodes = {row: code.instructions[row].opcode for row in block.rows}
    if not (ends_a_trip and any(each.startswith("s_cbranch_scc") for each in opcodes.values())):
        return None
    return max((row for row, each in opcodes.items() if each.startswith("s_cmp")), default=None)


def _step_of(add: Decoded) -> int | None:
    if _ADD.fullmatch(add.opcode) and add.operands[0] == add.operands[-2]:
        return _constant(add)
    return None


def _value_above(code: AllocatedCode, first_row: int, register: int) -> int | None:
    for row in reversed(range(first_row)):
        decoded = code.instructions.get(row)
        if decoded and decoded.writes & register:
            return _constant(decoded) if decoded.opcode.startswith("s_mov") else None
    return None


def _constant(decoded: Decoded) -> int | None:
    """Its last operand, with its sign."""
    text = decoded.operands[-1].strip()
    if not _INTEGER.fullmatch(text):
        return None
    value = int(text, 16 if text.startswith("0x") else 10)
    is_short = re.search(r"k_(\w+_)?i32", decoded.opcode)
    bits = 16 if is_short else 32
    return value - 2**bits if value >= 2 ** (bits - 1) else value
