"""An instruction's shape: all that it says, less its virtual register names, numbers and memory operands.

A function of 100,000 instructions has a few hundred shapes, so each is parsed once and its facts shared.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from rematviz_engine.target.lanes import ALL_LANES
from rematviz_engine.target.opcodes import opcode_traits
from rematviz_engine.target.registers import RegisterClass, SubRegIndex

EXEC_REGISTERS = frozenset({"exec", "exec_lo", "exec_hi"})

DEBUG_OPCODES = {"DBG_VALUE", "DBG_VALUE_LIST", "DBG_INSTR_REF", "DBG_PHI", "DBG_LABEL", "PSEUDO_PROBE"}
_BOUNDARY_OPCODES = {
    *("FAKE_USE", "INLINEASM_BR", "CFI_INSTRUCTION", "EH_LABEL", "GC_LABEL", "ANNOTATION_LABEL"),
    *("S_SETREG_B32", "S_SETREG_IMM32_B32", "S_SETPRIO", "S_SETPRIO_INC_WG"),
    *("S_SET_GPR_IDX_ON", "S_SET_GPR_IDX_OFF", "S_SET_GPR_IDX_MODE"),
}


@dataclass(frozen=True, slots=True)
class Operand:
    """A register operand."""

    number: int  # among all operands, defs first
    is_def: bool
    flags: frozenset[str]
    physical: str | None = None
    index: SubRegIndex | None = None
    register_class: RegisterClass | None = None
    member: int = 0  # which instruction of a bundle

    @property
    def lanes(self) -> int:
        return self.index.lanes if self.index else ALL_LANES

    @property
    def is_implicit(self) -> bool:
        return "implicit" in self.flags or "implicit-def" in self.flags

    @property
    def is_undef(self) -> bool:
        return "undef" in self.flags

    @property
    def reads(self) -> bool:
        return not self.is_def and self.flags.isdisjoint(("undef", "internal"))


class Shape:
    """A *slot* is the place of a virtual register among an instruction's virtual registers, in text order."""

    def __init__(
        self,
        opcode: str,
        flags: frozenset[str] = frozenset(),
        operands: Sequence[Operand] = (),
        *,
        is_full_barrier: bool = False,
        members: Sequence["Shape"] = (),
    ) -> None:
        self.opcode = opcode
        self.flags = flags
        self.members = members
        self.traits: frozenset[str] = opcode_traits(opcode).union(*(member.traits for member in members))
        self.is_debug = opcode in DEBUG_OPCODES
        self.is_phi = opcode == "PHI"
        self.slots = [operand for operand in operands if not operand.physical]
        self.physical = [operand for operand in operands if operand.physical]
        counted = [] if self.is_debug else list(enumerate(self.slots))
        self.mentions = tuple((slot, operand.is_def) for slot, operand in counted)
        self.defs = tuple(slot for slot, operand in counted if operand.is_def)
        self.def_lanes = tuple((slot, self.slots[slot].lanes) for slot in self.defs)
        self.uses = tuple(slot for slot, operand in counted if not operand.is_def)
        self.reads = tuple((slot, operand.lanes) for slot, operand in counted if operand.reads)
        # Slots that are anything but a plain def or read of a whole register.
        self.unusual = tuple(
            slot for slot, operand in counted if operand.index or self.is_phi or not (operand.is_def or operand.reads)
        )
        self.declared = tuple(
            (slot, operand.register_class) for slot, operand in enumerate(self.slots) if operand.register_class
        )
        self.indices = tuple((slot, operand.index) for slot, operand in enumerate(self.slots) if operand.index)
        self.writes_exec = any(operand.is_def and operand.physical in EXEC_REGISTERS for operand in self.physical)
        self.is_boundary: bool = not self.traits.isdisjoint(("terminator", "call")) or (
            members[0].is_boundary if members else is_full_barrier or self.writes_exec or opcode in _BOUNDARY_OPCODES
        )


def bundle_shape(members: Sequence[Shape]) -> Shape:
    """A bundle has one position, and the operands of all its members."""
    operands = [
        replace(operand, member=number)
        for number, member in enumerate(members)
        if not member.is_debug
        for operand in member.slots + member.physical
    ]
    return Shape(members[0].opcode, members[0].flags, operands, members=members)


LABEL = Shape("")
