"""Give an instruction other registers, keeping the rest of its text."""

from collections.abc import Mapping

from rematviz_engine.mir.instruction_parser import parse_instruction
from rematviz_engine.mir.lexing import find_registers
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
    new_text = text or row.text
    operands = find_registers(new_text)
    regs = list(row.regs)
    keeps_shape = new_text == row.text and index is None
    for slot in sorted(slots, reverse=True):
        reg = regs[slot] = slots[slot]
        operand = operands[slot]
        new_index = (operand["index"] or "") if index is None else index
        needs_class = operand["class"] or row.shape.slots[slot].is_def
        new_class = f":{registers.classes[reg].name}" if needs_class else None
        keeps_shape &= new_class == operand["class"]
        renamed = spelling(registers.names[reg]) + new_index + (new_class or "")
        new_text = new_text[: operand.start()] + renamed + new_text[operand.end() :]
    shape = row.shape if keeps_shape or row.shape.members else parse_instruction(new_text)[0]
    return Instruction(shape, tuple(regs), new_text, row.line, row.position, row.block)
