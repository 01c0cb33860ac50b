"""Of the defs that a copy could take along, those that its users need."""

from collections import defaultdict
from collections.abc import Sequence

from rematviz_engine.analysis.carries import carry_in
from rematviz_engine.mir.machine_function import Instruction, Reg
from rematviz_engine.target.lanes import NO_LANES, LaneMask


def needed_defs(defs: Sequence[Instruction], users: Sequence[Instruction], unit: Sequence[Reg]) -> list[Instruction]:
    """`defs` are in the order that they would run, and `users` will read the copy of `unit` alone."""
    live: defaultdict[Reg, LaneMask] = defaultdict(lambda: NO_LANES)
    for reg in unit:
        for user in users:
            live[reg] |= user.read_lanes(reg)
    needed: list[Instruction] = []
    is_carry_awaited = False
    for row in reversed(defs):
        gives_carry = is_carry_awaited and any(operand.is_def for operand in row.shape.physical)
        if gives_carry or any(live[row.regs[slot]] & lanes for slot, lanes in row.shape.def_lanes):
            needed.append(row)
            for slot, lanes in row.shape.def_lanes:
                live[row.regs[slot]] &= ~lanes
            for slot, lanes in row.shape.reads:
                live[row.regs[slot]] |= lanes
            carry = carry_in(row.shape)
            is_carry_awaited = bool(carry and carry.physical) or (is_carry_awaited and not gives_carry)
    return needed[::-1] or list(defs)
