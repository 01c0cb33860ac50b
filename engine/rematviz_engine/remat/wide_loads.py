"""Narrowing a wide scalar load to the part that its user reads (`SIInstrInfo::reMaterialize`)."""

from rematviz_engine.mir.machine_function import Instruction, Reg
from rematviz_engine.mir.scalar_loads import ScalarLoad, read_scalar_load, write_scalar_load
from rematviz_engine.target.registers import SubRegIndex

_WIDE_LOADS = ("S_LOAD_DWORDX16_IMM", "S_LOAD_DWORDX8_IMM")
_NARROW_BITS = (128, 256)


def part_to_load(definition: Instruction, user: Instruction, reg: Reg) -> SubRegIndex | None:
    """Only the instruction that the copy precedes is consulted, which is what breaks any other user."""
    if definition.shape.opcode not in _WIDE_LOADS:
        return None
    if user.shape.members or definition.shape.slots[0].index or not read_scalar_load(definition.text):
        return None
    match [user.shape.slots[slot].index for slot in user.use_slots(reg)]:
        case [SubRegIndex() as index] if index.bits in _NARROW_BITS:
            return index
    return None


def narrowed_text(text: str, part: SubRegIndex) -> str:
    """LLVM adds bytes to the offset even on processors where it counts dwords."""
    wide = read_scalar_load(text)
    assert wide is not None
    return write_scalar_load(text, ScalarLoad(part.bits // 32, wide.offset + part.offset_bits // 8))
