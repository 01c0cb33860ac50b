"""Narrowing a wide scalar load to the half or quarter that its user reads (LLVM's `SIInstrInfo::reMaterialize`)."""

import re

from rematviz_engine.mir.machine_function import Instruction, Reg
from rematviz_engine.target.registers import SubRegIndex

SCALAR_LOAD = re.compile(r"\bS_LOAD_DWORDX(?P<dwords>16|8|4)_IMM [^,]+, *(?P<offset>-?\d{1,12})\b")

_NARROWED = ("S_LOAD_DWORDX16_IMM", "S_LOAD_DWORDX8_IMM")


def narrowing(definition: Instruction, user: Instruction, reg: Reg) -> SubRegIndex | None:
    """Only the instruction that the copy precedes is consulted, which is what breaks any other user."""
    if definition.shape.opcode not in _NARROWED or user.shape.members or definition.shape.slots[0].index:
        return None
    match [user.shape.slots[slot].index for slot in user.use_slots(reg)]:
        case [SubRegIndex() as index] if index.bits in (128, 256) and SCALAR_LOAD.search(definition.text):
            return index
    return None


def narrow_text(text: str, index: SubRegIndex) -> str:
    """LLVM adds bytes to the offset even on processors where it counts dwords."""

    def narrow(load: re.Match[str]) -> str:
        base = load.string[load.end("dwords") : load.start("offset")]
        return f"S_LOAD_DWORDX{index.bits // 32}{base}{int(load['offset']) + index.offset_bits // 8}"

    return re.sub(r"\bload \([^()]*\)", f"load (s{index.bits})", SCALAR_LOAD.sub(narrow, text, count=1))
