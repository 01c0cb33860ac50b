"""Which defs reach a read, lane by lane."""

from bisect import bisect_left
from typing import Final

from rematviz_engine.analysis.program import Program
from rematviz_engine.mir.machine_function import Instruction, Position, Reg, position_of

UNDEFINED: Final = None


def reaching_defs(program: Program, reg: Reg, lanes: int, reader: Instruction) -> dict[Instruction | None, int]:
    """The lanes that each def provides on some path; under UNDEFINED, those that some path leaves undefined."""
    defs, blocks, flow = program.defs[reg], program.function.blocks, program.flow
    found: dict[Instruction | None, int] = {}

    def walk_up(block: int, below: Position, wanted: int) -> int:
        at = bisect_left(defs, below, key=position_of)
        while wanted and at and defs[at - 1].block == block:
            at -= 1
            row = defs[at]
            if provided := wanted & row.def_lanes(reg):
                found[row] = found.get(row, 0) | provided
                wanted &= ~provided
            if wanted and any(row.regs[slot] == reg and row.shape.slots[slot].is_undef for slot in row.shape.defs):
                found[UNDEFINED] = found.get(UNDEFINED, 0) | wanted
                return 0
        return wanted

    wanted = walk_up(reader.block, reader.position, lanes)
    block = reader.block
    home = defs[0].block if defs and defs[0].block == defs[-1].block else block
    if wanted and home != block and flow.dominates(home, block):
        block, wanted = home, walk_up(home, blocks[home].end, wanted)
    searched: dict[int, int] = {}
    pending = [(block, wanted)] if wanted else []
    for block, wanted in pending:
        if not flow.predecessors[block]:
            found[UNDEFINED] = found.get(UNDEFINED, 0) | wanted
        for predecessor in flow.predecessors[block]:
            if new := wanted & ~searched.get(predecessor, 0):
                searched[predecessor] = searched.get(predecessor, 0) | new
                if rest := walk_up(predecessor, blocks[predecessor].end, new):
                    pending.append((predecessor, rest))
    return found
