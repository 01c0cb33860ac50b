"""A parsed machine function.

The function is one list of rows: each block's label, then its instructions. A row's *position* is
its place in that list. An instruction inserted later gets a fractional position, so no other row
ever changes its own.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from typing import NewType

from rematviz_engine.mir.shape import Shape
from rematviz_engine.target.lanes import NO_LANES, LaneMask
from rematviz_engine.target.registers import RegisterClass

Position = int | float
Reg = NewType("Reg", int)  # a virtual register, by the number that LLVM's parser gives it


@dataclass(slots=True, eq=False)
class Instruction:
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


@dataclass(slots=True)
class Block:
    """LLVM's `MachineBasicBlock`. Blocks name each other by their place in the layout."""

    number: int  # as in `bb.3`
    start: int  # the position of its label
    end: int = 0  # the position of the next label
    successors: list[int] = field(default_factory=list)
    weights: list[int] = field(default_factory=list)  # of the successors; 0 where none is written
    predecessors: list[int] = field(default_factory=list)


@dataclass(slots=True)
class Registers:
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


@dataclass(slots=True)
class Layout:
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
