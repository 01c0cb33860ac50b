"""The two sweeps over a function as it was parsed: who mentions each register, and the pressure at each row."""

from collections.abc import Sequence
from itertools import accumulate
from typing import cast

from rematviz_engine.analysis.live_range import LiveRange, lanes_before
from rematviz_engine.mir.machine_function import Function, Instruction, Reg
from rematviz_engine.target.banks import Bank
from rematviz_engine.target.lanes import count_dwords
from rematviz_engine.target.registers import RegisterClass

AV_COUNTER = len(Bank)  # `av_*` classes are counted apart, after the banks

Mentions = list[list[Instruction]]  # by register, in text order
_WholeRanges = Sequence[Sequence[tuple[int, int, int]]]


def index_mentions(function: Function) -> tuple[Mentions, Mentions, set[Reg]]:
    """Each register's defs and users, and the registers with an operand that is no plain whole def or read."""
    nobody: list[Instruction] = []  # shared: half of a compiled kernel's registers are never mentioned
    defs, users = ([nobody] * len(function.registers.names) for _ in range(2))
    unusual = set()
    for row in function.rows:
        shape, regs = row.shape, row.regs
        for slot, is_def in shape.mentions:
            mentions, reg = defs if is_def else users, regs[slot]
            found = mentions[reg]
            if found is nobody:
                mentions[reg] = [row]
            elif found[-1] is not row:
                found.append(row)
        for slot in shape.unusual:
            unusual.add(regs[slot])
    return defs, users, unusual


def count_rows(
    row_count: int, classes: Sequence[RegisterClass], all_defs: Mentions, ranges: Sequence[LiveRange]
) -> tuple[list[list[int]], list[list[int]]]:
    """For each bank and row: the registers live before the row, and those that its defs add."""
    steps, defined = ([[0] * (row_count + 2) for _ in range(4)] for _ in range(2))
    whole_ranges = cast(_WholeRanges, ranges)  # No position is fractional yet.
    for reg, defs in enumerate(all_defs):
        if not defs:
            continue
        register_class, live = classes[reg], whole_ranges[reg]
        bank, full = AV_COUNTER if register_class.is_av else register_class.bank, register_class.lanes
        for start, end, lanes in live:
            count = count_dwords(lanes)
            steps[bank][start + 1] += count
            steps[bank][end + 1] -= count
        if len(defs) == len(live) == 1 and start == defs[0].position and lanes == full:
            defined[bank][start] += count
            continue
        for row in defs:
            if (before := lanes_before(live, row.position)) != full:
                after = before | row.def_lanes(reg) & full
                defined[bank][int(row.position)] += count_dwords(after) - count_dwords(before)
    return [list(accumulate(bank)) for bank in steps], defined
