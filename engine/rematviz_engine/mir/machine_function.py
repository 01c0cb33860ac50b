"""A parsed machine function.

The function is one list of rows: each block's label, then its instructions. A row's *position* is
its place in that list. An instruction inserted later gets a fractional position, so no other row
ever changes its own.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from typing import NewType

from msgspec import Struct

from rematviz_engine.target.registers import (
    ALL_LANES,
    NO_LANES,
    LaneMask,
    RegisterClass,
    SubRegIndex,
)
from rematviz_engine.target.tables import opcode_traits

# An instruction's shape: all that it says, less register names, numbers and memory operands.
#
# A function of 100,000 instructions has a few hundred shapes, so each is parsed once and its facts
# are shared. Physical registers are part of the shape; virtual ones are not.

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
        self.accesses = tuple(
            (operand.is_def, operand.lanes, operand.is_undef) for operand in self.slots
        )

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


Position = int | float
Reg = NewType("Reg", int)  # a virtual register, by the number that LLVM's parser gives it


class Instruction(Struct, eq=False, gc=False):
    """LLVM's `MachineInstr`. Never changed once the function is built: an edit replaces it."""

    shape: Shape
    regs: tuple[Reg, ...]  # one for each slot of the shape
    text: str
    line: int
    position: Position
    block: int  # its place in the layout

    def def_lanes(self, reg: Reg) -> LaneMask:
        lanes = NO_LANES
        for slot, defined in self.shape.def_lanes:
            if self.regs[slot] == reg:
                lanes |= defined
        return lanes

    def read_lanes(self, reg: Reg) -> LaneMask:
        lanes = NO_LANES
        for slot, read in self.shape.reads:
            if self.regs[slot] == reg:
                lanes |= read
        return lanes

    def use_slots(self, reg: Reg) -> list[int]:
        return [slot for slot in self.shape.uses if self.regs[slot] == reg]


position_of: Callable[[Instruction], Position] = attrgetter("position")


class Block(Struct):
    """LLVM's `MachineBasicBlock`. Blocks name each other by their place in the layout."""

    number: int  # as in `bb.3`
    start: int  # the position of its label
    end: int = 0  # the position of the next label
    successors: list[int] = []
    weights: list[int] = []  # of the successors; 0 where none is written
    predecessors: list[int] = []


class Registers(Struct):
    """Virtual registers, by `Reg`.

    A name is unique and has no `%`. Registers that share their spelling in the text get a suffix:
    `5`, `5~1`.
    """

    names: list[str]
    classes: list[RegisterClass]

    def add(self, name: str, register_class: RegisterClass) -> Reg:
        self.names.append(name)
        self.classes.append(register_class)
        return Reg(len(self.names) - 1)

    def copy(self) -> "Registers":
        return Registers(self.names.copy(), self.classes.copy())


def spelling(name: str) -> str:
    """How MIR writes the register with this name."""
    return "%" + name.partition("~")[0]


class Layout(Struct):
    """The text around a function's rows. With them it gives the MIR back, comments included."""

    head: str
    leads: Sequence[str]  # before each row: blank and comment lines, then its indentation
    tail: str


@dataclass
class Function:
    name: str
    rows: list[Instruction]
    blocks: list[Block]
    registers: Registers
    layout: Layout
    info: dict[str, str]  # the scalars of machineFunctionInfo

    @cached_property
    def shapes(self) -> Counter[Shape]:
        """How many rows have each."""
        return Counter(map(attrgetter("shape"), self.rows))

    @property
    def instruction_count(self) -> int:
        """Without the debug ones."""
        rows = sum(count for shape, count in self.shapes.items() if not shape.is_debug)
        return rows - len(self.blocks)
