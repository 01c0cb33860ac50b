"""A shortcut: the inputs whose live ranges a move leaves as they are, and which need no new solving.

Without it, each move of a value computed from one common input would solve that input again.
"""

from rematviz_engine.analysis.paths import precedes_on_every_path
from rematviz_engine.analysis.program import Program
from rematviz_engine.mir.machine_function import Instruction, Reg


def find_steady_inputs(program: Program, removed: list[Instruction], added: list[Instruction]) -> set[Reg]:
    """Ask before the edit is applied."""
    old_positions = {row.position for row in removed}
    new_positions = {row.position for row in added}
    copies = [row for row in added if row.position not in old_positions]
    deleted = [row for row in removed if row.position not in new_positions]
    inputs = {row.regs[slot] for row in copies for slot, _ in row.shape.reads}
    return {reg for reg in inputs if _is_steady(program, reg, copies, deleted)}


def _is_steady(program: Program, reg: Reg, copies: list[Instruction], deleted: list[Instruction]) -> bool:
    """It has one def, is live at each copy anyway, and a copy below reads what a deleted row read."""
    defs = program.defs[reg]
    if len(defs) != 1 or defs[0] in deleted or reg in program.irregular:
        return False
    full = program.registers.classes[reg].lanes
    readers = {row: row.read_lanes(reg) & full for row in copies if reg in row.regs}
    if any(lanes & ~program.lanes_before(reg, row.position) for row, lanes in readers.items()):
        return False

    def is_replaced(gone: Instruction) -> bool:
        was_read = gone.read_lanes(reg) & full
        return any(
            not was_read & ~lanes and precedes_on_every_path(program.flow, gone, row) for row, lanes in readers.items()
        )

    return all(is_replaced(gone) for gone in deleted if reg in gone.regs)
