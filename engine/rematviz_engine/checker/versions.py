"""The two versions of a function that the checker holds against each other."""

from collections.abc import Hashable
from functools import cached_property
from typing import NamedTuple

from rematviz_engine.analysis.program import Program
from rematviz_engine.checker.divergence import Divergence
from rematviz_engine.checker.faults import Cited, Site
from rematviz_engine.checker.state import WideWrites
from rematviz_engine.mir.lexing import find_operands, read_scalar_load
from rematviz_engine.mir.machine_function import Instruction, spelling
from rematviz_engine.target.registers import LaneMask
from rematviz_engine.target.subtarget import Subtarget


class Source(NamedTuple):
    line: int  # of the def
    first_lane: int  # the lane of its result at which the operand starts


Value = dict[Source, LaneMask]  # The masks count from the operand's own first lane.


class Versions:
    """`now` is a fork of `before`. A copy or a rewritten row has the line of its original."""

    def __init__(self, before: Program, now: Program, subtarget: Subtarget) -> None:
        self.before = before
        self.now = now
        self.processor = subtarget.processor
        self.divergence = Divergence(before, subtarget.wave_size)
        self.wide_writes = WideWrites(before)
        self.known_values: dict[Hashable, Value] = {}  # `values.value_of` keeps these

    @cached_property
    def originals(self) -> dict[int, Instruction]:
        return {row.line: row for row in self.before.function.rows}

    def original(self, row: Instruction) -> Instruction:
        return self.originals[row.line]

    def is_copy(self, row: Instruction) -> bool:
        return row.position != self.originals[row.line].position

    def has_other_opcode(self, row: Instruction) -> bool:
        return row.shape.opcode != self.original(row).shape.opcode

    def spelling(self, row: Instruction, slot: int = 0) -> str:
        return spelling(self.now.registers.names[row.regs[slot]])

    def load_shift(self, row: Instruction) -> int | None:
        """How many bytes into its original's load a row starts; None unless both are scalar loads."""
        narrow = read_scalar_load(row.text)
        wide = read_scalar_load(self.original(row).text)
        if narrow is None or wide is None:
            return None
        return (narrow.offset - wide.offset) * self.processor.scalar_offset_unit

    def site(self, row: Instruction, slot: int = 0) -> Site:
        original = self.original(row)
        if slot >= len(original.regs):
            return Site(original.line, None, None)
        operand = find_operands(original.text)[slot]
        return Site(original.line, operand["name"], operand["name"] + (operand["index"] or ""))


def cite(row: Instruction) -> Cited:
    return Cited(row.shape.opcode, row.line)
