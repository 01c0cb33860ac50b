"""Put a function's instructions in the order that a scheduler gave them, keeping the upload's text and lines."""

from collections import deque
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from rematviz_engine.analysis.regions import Region
from rematviz_engine.mir.instruction_parser import parse_instruction
from rematviz_engine.mir.lexing import edit_operands, fingerprint, with_flag
from rematviz_engine.mir.machine_function import Function, Instruction, Reg
from rematviz_engine.mir.shape import Shape


class OrderMismatchError(Exception):
    """The scheduled code is not a reordering of the function."""


class Scheduled(NamedTuple):
    shape: Shape
    regs: Sequence[Reg | None]  # None for one that the function lacks
    text: str


def reorder(function: Function, schedules: Mapping[Region, Sequence[Scheduled]]) -> Function:
    rows = list(function.rows)
    for region, schedule in schedules.items():
        rows[region.above + 1 : region.below] = _reorder_region(rows[region.above + 1 : region.below], schedule)
    rows = [Instruction(row.shape, row.regs, row.text, row.line, at, row.block) for at, row in enumerate(rows)]
    return Function(function.name, rows, function.blocks, function.registers.copy(), function.layout, function.info)


def _key(row: Instruction | Scheduled) -> tuple[object, ...]:
    operands = zip(row.regs, row.shape.slots, strict=True)
    return row.shape.opcode, *((reg, operand.lanes) for reg, operand in operands if not operand.member)


def _reorder_region(rows: list[Instruction], schedule: Sequence[Scheduled]) -> list[Instruction]:
    """A debug instruction follows the instruction above it, as in LLVM."""
    ordered: list[Instruction] = []
    followers: dict[Instruction, list[Instruction]] = {}
    waiting: dict[tuple[object, ...], deque[Instruction]] = {}
    current = ordered
    for row in rows:
        if row.shape.is_debug:
            current.append(row)
        else:
            current = followers[row] = []
            waiting.setdefault(_key(row), deque()).append(row)
    if len(schedule) != len(followers):
        raise OrderMismatchError
    for scheduled in schedule:
        twins = waiting.get(_key(scheduled))
        if not twins:
            raise OrderMismatchError
        wanted = fingerprint(scheduled.text) if len(twins) > 1 else None
        row = next((twin for twin in twins if wanted and fingerprint(twin.text) == wanted), twins[0])
        twins.remove(row)
        ordered += [_with_flags_of(row, scheduled), *followers[row]]
    return ordered


def _with_flags_of(row: Instruction, scheduled: Scheduled) -> Instruction:
    """Reordering changes which partial def is the `undef` one, and which use is the last."""
    if row.shape.members:
        return row
    text = row.text
    for slot, (ours, theirs) in enumerate(zip(row.shape.slots, scheduled.shape.slots, strict=True)):
        for flag in sorted((ours.flags ^ theirs.flags) & {"undef", "dead", "killed"}):
            text = edit_operands(text, {slot: partial(with_flag, flag=flag, present=flag in theirs.flags)})
    shape = row.shape if text is row.text else parse_instruction(text)[0]
    return Instruction(shape, row.regs, text, row.line, row.position, row.block)
