"""An instruction's shape: all that it says, less register names, numbers and memory operands.

A function of 100,000 instructions has a few hundred shapes, so each is parsed once and its facts
are shared. Physical registers are part of the shape; virtual ones are not.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from rematviz_engine.target.lanes import ALL_LANES, LaneMask
from rematviz_engine.target.opcodes import opcode_traits
from rematviz_engine.target.registers import RegisterClass, SubRegIndex

EXEC_REGISTERS = frozenset({"exec", "exec_lo", "exec_hi"})

DEBUG_OPCODES = {
    "DBG_VALUE",
    "DBG_VALUE_LIST",
    "DBG_INSTR_REF",
    "DBG_PHI",
    "DBG_LABEL",
    "PSEUDO_PROBE",
}
_BOUNDARY_TRAITS = ("terminator", "call")
_BOUNDARY_OPCODES = {
    "FAKE_USE",
    "INLINEASM_BR",
    "CFI_INSTRUCTION",
    "EH_LABEL",
    "GC_LABEL",
    "ANNOTATION_LABEL",
    "S_SETREG_B32",
    "S_SETREG_IMM32_B32",
    "S_SETPRIO",
    "S_SETPRIO_INC_WG",
    "S_SET_GPR_IDX_ON",
    "S_SET_GPR_IDX_OFF",
    "S_SET_GPR_IDX_MODE",
}


@dataclass(frozen=True, slots=True)
class Operand:
    """A `MachineOperand` that is a register."""

    number: int  # among all operands, defs first
    is_def: bool
    flags: frozenset[str]
    physical: str | None = None
    index: SubRegIndex | None = None
    register_class: RegisterClass | None = None
    member: int = 0  # which instruction of a bundle

    @property
    def lanes(self) -> LaneMask:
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
    """A *slot* is a virtual register operand's place among those of its instruction, in text order.

    The tables of slots are computed once here, for the loops that visit every instruction.
    """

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
        self.traits: frozenset[str] = opcode_traits(opcode) if opcode else frozenset()
        for member in members:
            self.traits |= member.traits
        self.is_debug = opcode in DEBUG_OPCODES
        self.is_phi = opcode == "PHI"
        self.slots = [operand for operand in operands if not operand.physical]
        self.physical = [operand for operand in operands if operand.physical]
        self.writes_exec = any(map(_writes_exec, self.physical))
        self.has_early_clobber = any("early-clobber" in operand.flags for operand in self.slots)
        self.is_boundary: bool = self._is_boundary(is_full_barrier)

        # What the parser checks.
        written = list(enumerate(self.slots))
        classes = [(slot, operand.register_class) for slot, operand in written]
        self.declared = tuple((slot, declared) for slot, declared in classes if declared)
        self.indices = tuple((slot, operand.index) for slot, operand in written if operand.index)

        # All that a live range can depend on, for each slot.
        self.accesses = tuple((operand.is_def, operand.lanes, operand.is_undef) for operand in self.slots)

        # What liveness sees, which is nothing of a debug instruction.
        counted = [] if self.is_debug else written
        self.mentions = tuple((slot, operand.is_def) for slot, operand in counted)
        self.defs = tuple(slot for slot, operand in counted if operand.is_def)
        self.def_lanes = tuple((slot, self.slots[slot].lanes) for slot in self.defs)
        self.uses = tuple(slot for slot, operand in counted if not operand.is_def)
        self.reads = tuple((slot, operand.lanes) for slot, operand in counted if operand.reads)
        self.unusual = tuple(slot for slot, operand in counted if not self._is_plain(operand))

    def _is_plain(self, operand: Operand) -> bool:
        """Whether it simply defines, or simply reads, a whole register."""
        if operand.index or self.is_phi:
            return False
        return operand.is_def or operand.reads

    def _is_boundary(self, is_full_barrier: bool) -> bool:
        """Mirrors `isSchedBoundary` and `SIInstrInfo::isSchedulingBoundary`."""
        if not self.traits.isdisjoint(_BOUNDARY_TRAITS):
            return True
        if self.members:
            return self.members[0].is_boundary
        return is_full_barrier or self.writes_exec or self.opcode in _BOUNDARY_OPCODES


def _writes_exec(operand: Operand) -> bool:
    return operand.is_def and operand.physical in EXEC_REGISTERS


def bundle_shape(members: Sequence[Shape]) -> Shape:
    """A bundle has one position, and the operands of all its members."""
    operands = [
        replace(operand, member=number)
        for number, member in enumerate(members)
        if not member.is_debug
        for operand in member.slots + member.physical
    ]
    header = members[0]
    return Shape(header.opcode, header.flags, operands, members=members)


LABEL = Shape("")
