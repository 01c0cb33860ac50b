"""Carry pairs: the two instructions of a 64-bit add or subtract, of which the second takes the first's carry."""

import re
from bisect import bisect_left

from rematviz_engine.analysis.program import Program
from rematviz_engine.mir.machine_function import Instruction, Operand, Reg, Shape, position_of

CARRY_REGISTERS = frozenset({"scc", "vcc", "vcc_lo"})

_TAKES_CARRY = re.compile(r"S_(ADDC|SUBB)_U32|V_(ADDC|SUBB|SUBBREV)_U32_e(32|64)")
_GIVES_CARRY = re.compile(
    rf"S_(ADD|SUB)_U32|V_(ADD|SUB|SUBREV)_CO_U32_e(32|64)|{_TAKES_CARRY.pattern}"
)
_CARRY_IN = 4  # among the operands of a VOP3: after the two results and the two addends


def carry_in(shape: Shape) -> Operand | None:
    if not _TAKES_CARRY.fullmatch(shape.opcode):
        return None
    if shape.opcode.endswith("_e64"):
        return next(
            (each for each in (*shape.slots, *shape.physical) if each.number == _CARRY_IN), None
        )
    implicit = (each for each in shape.physical if each.reads and each.is_implicit)
    return next((each for each in implicit if each.physical in CARRY_REGISTERS), None)


def find_giver(program: Program, taker: Instruction) -> Instruction | None:
    """The first half of the pair that `taker` ends, in the unedited program. Both are in one region."""
    carry = carry_in(taker.shape)
    if carry is None:
        return None
    if carry.physical:
        giver = _last_above(program.physical.writers(carry.physical), taker)
    else:
        giver = _only_giver(program, taker, taker.shape.slots.index(carry))
    if giver is None or not _GIVES_CARRY.fullmatch(giver.shape.opcode):
        return None
    region = program.regions.holding(taker.position)
    return giver if region and region is program.regions.holding(giver.position) else None


def tied_by_carries(program: Program) -> dict[Reg, list[Reg]]:
    """For each result of a carry pair, the results of the whole pair, or chain of pairs, in order."""
    tied: dict[Reg, list[Reg]] = {}
    for taker in program.function.rows:
        giver = find_giver(program, taker)
        if giver:
            results = (row.regs[slot] for row in (giver, taker) for slot in row.shape.defs)
            together = list(dict.fromkeys(each for reg in results for each in tied.get(reg, [reg])))
            tied |= dict.fromkeys(together, together)
    return tied


def _last_above(rows: list[Instruction], row: Instruction) -> Instruction | None:
    above = bisect_left(rows, row.position, key=position_of)
    return rows[above - 1] if above else None


def _only_giver(program: Program, taker: Instruction, slot: int) -> Instruction | None:
    """Of a virtual carry that nothing else writes or reads."""
    carry = taker.regs[slot]
    defs = program.defs[carry]
    is_private = (
        len(defs) == 1 and program.users[carry] == [taker] and taker.use_slots(carry) == [slot]
    )
    return (
        defs[0]
        if is_private and defs[0].position < taker.position and defs[0].regs[0] != carry
        else None
    )


def has_only_private_side_results(program: Program, row: Instruction) -> bool:
    """Whether each register that it defines beside its first is unread, or the carry of its pair."""
    others = (row.regs[slot] for slot in row.shape.defs if row.regs[slot] != row.regs[0])
    return all(find_giver(program, user) is row for reg in others for user in program.users[reg])
