"""Give an instruction other registers, keeping the rest of its text."""

import re
from collections.abc import Mapping
from functools import partial

from rematviz_engine.mir.instruction_parser import parse_instruction
from rematviz_engine.mir.lexing import edit_operands
from rematviz_engine.mir.machine_function import Instruction, Reg, Registers, spelling


def with_registers(
    row: Instruction,
    slots: Mapping[int, Reg],
    registers: Registers,
    *,
    index: str | None = None,
    text: str | None = None,
) -> Instruction:
    """An `index` such as ".sub0", or "", replaces that of the slots. `text` stands in for the row's."""

    def rename(slot: int, operand: re.Match[str]) -> str:
        reg = slots[slot]
        new_index = (operand["index"] or "") if index is None else index
        needs_class = operand["class"] or row.shape.slots[slot].is_def
        new_class = f":{registers.classes[reg].name}" if needs_class else ""
        return operand["flags"] + spelling(registers.names[reg]) + new_index + new_class

    new_text = edit_operands(text or row.text, {slot: partial(rename, slot) for slot in slots})
    regs = tuple(slots.get(slot, reg) for slot, reg in enumerate(row.regs))
    shape = row.shape if row.shape.members else parse_instruction(new_text)[0]
    return Instruction(shape, regs, new_text, row.line, row.position, row.block)
