"""Which defs reach a read, lane by lane."""

from bisect import bisect_left
from typing import Final

from rematviz_engine.analysis.cfg import precedes_on_every_path
from rematviz_engine.analysis.program import Program
from rematviz_engine.mir.machine_function import Instruction, Position, Reg, position_of
from rematviz_engine.target.registers import NO_LANES, LaneMask

UNDEFINED: Final = None


def reaching_defs(
    program: Program, reg: Reg, lanes: LaneMask, reader: Instruction
) -> dict[Instruction | None, LaneMask]:
    """The lanes that each def provides on some path; under UNDEFINED, those that a path lacks."""
    search = _Search(program, reg)
    block = reader.block
    below = reader.position
    if is_below_all_defs(program, reg, reader):  # A shortcut: skip the blocks between.
        block = program.defs[reg][0].block
        below = program.function.blocks[block].end
    wanted = search.within_block(block, below, lanes)
    if wanted:
        search.above_block(block, wanted)
    return search.found


def is_below_all_defs(program: Program, reg: Reg, reader: Instruction) -> bool:
    """Whether its defs are in one block, and every path to the reader passes them. All such readers get the same."""
    defs = program.defs[reg]
    return (
        bool(defs)
        and defs[0].block == defs[-1].block
        and precedes_on_every_path(program.flow, defs[-1], reader)
    )


class _Search:
    def __init__(self, program: Program, reg: Reg) -> None:
        self.found: dict[Instruction | None, LaneMask] = {}
        self._reg = reg
        self._defs = program.defs[reg]
        self._blocks = program.function.blocks

    def _note(self, source: Instruction | None, lanes: LaneMask) -> None:
        self.found[source] = self.found.get(source, NO_LANES) | lanes

    def within_block(self, block: int, below: Position, wanted: LaneMask) -> LaneMask:
        """Walk up from a position. Returns the lanes that are still wanted at the block's top."""
        defs = self._defs
        at = bisect_left(defs, below, key=position_of)
        while wanted and at and defs[at - 1].block == block:
            at -= 1
            row = defs[at]
            if provided := wanted & row.def_lanes(self._reg):
                self._note(row, provided)
                wanted &= ~provided
            if wanted and _is_undef_def(row, self._reg):
                self._note(UNDEFINED, wanted)
                return NO_LANES
        return wanted

    def above_block(self, start: int, lanes: LaneMask) -> None:
        searched: dict[int, LaneMask] = {}
        pending = [(start, lanes)]
        for block, wanted in pending:
            predecessors = self._blocks[block].predecessors
            if not predecessors:
                self._note(UNDEFINED, wanted)
            for predecessor in predecessors:
                known = searched.get(predecessor, NO_LANES)
                if new := wanted & ~known:
                    searched[predecessor] = known | new
                    if rest := self.within_block(predecessor, self._blocks[predecessor].end, new):
                        pending.append((predecessor, rest))


def _is_undef_def(row: Instruction, reg: Reg) -> bool:
    return any(row.regs[slot] == reg and row.shape.slots[slot].is_undef for slot in row.shape.defs)
