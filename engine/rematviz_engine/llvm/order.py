"""Put a function in a scheduler's order, and read what the scheduler moved and its final pressure.

Reordered instructions keep the upload's text and lines.
"""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from msgspec import Struct

from rematviz_engine.analysis.program import Program
from rematviz_engine.analysis.regions import Region
from rematviz_engine.mir.instruction_parser import parse_instruction
from rematviz_engine.mir.lexing import edit_operands, fingerprint, with_flag
from rematviz_engine.mir.machine_function import LABEL, Function, Instruction, Reg, Shape
from rematviz_engine.target.pressure import Pressure


class OrderMismatchError(Exception):
    """The scheduled code is not a reordering of the function."""


class Scheduled(NamedTuple):
    shape: Shape
    regs: Sequence[Reg | None]  # None for one that the function lacks
    text: str


def reorder(function: Function, schedules: Mapping[Region, Sequence[Scheduled]]) -> Function:
    rows = list(function.rows)
    for region, schedule in schedules.items():
        inside = slice(region.above + 1, region.below)
        rows[inside] = _reorder_region(rows[inside], schedule)
    rows = [
        Instruction(row.shape, row.regs, row.text, row.line, at, row.block)
        for at, row in enumerate(rows)
    ]
    return replace(function, rows=rows, registers=function.registers.copy())


def _key(row: Instruction | Scheduled) -> tuple[object, ...]:
    operands = zip(row.regs, row.shape.slots, strict=True)
    return row.shape.opcode, *((reg, each.lanes) for reg, each in operands if not each.member)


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
        alike = (twin for twin in twins if wanted and fingerprint(twin.text) == wanted)
        row = next(alike, twins[0])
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
            edit = partial(with_flag, flag=flag, present=flag in theirs.flags)
            text = edit_operands(text, {slot: edit})
    shape = row.shape if text is row.text else parse_instruction(text)[0]
    return Instruction(shape, row.regs, text, row.line, row.position, row.block)


class Stretch(NamedTuple):
    """The rows between two boundaries. Unlike a region's number, this survives their all going."""

    block: int
    boundaries_above: int


class CompilerOutcome(Struct, frozen=True, kw_only=True):
    version: str | None  # A log and a later dump do not say.
    moved: Sequence[Reg]
    may_be_rolled_back: bool = False  # A log of the moves alone does not say.
    recorded_occupancy: int | None = None
    pressures: Sequence[Pressure] = ()  # by region index, after it rescheduled


def recorded_occupancy(function: Function) -> int | None:
    written = function.info.get("occupancy", "")
    return (int(written) or None) if written.isdigit() else None


def stretches(function: Function) -> list[Stretch]:
    """For each row."""
    found = []
    stretch = Stretch(0, 0)
    for row in function.rows:
        if row.shape is LABEL:
            stretch = Stretch(row.block, 0)
        found.append(stretch)
        if row.shape.is_boundary:
            stretch = Stretch(row.block, stretch.boundaries_above + 1)
    return found


def moved_registers(before: Program, after: Program, as_ours: Mapping[Reg, Reg]) -> list[Reg]:
    """Those whose def went elsewhere, or that lost users to a copy."""
    as_theirs = {ours: theirs for theirs, ours in as_ours.items()}
    was = stretches(before.function)
    now = stretches(after.function)

    def is_moved(ours: Reg) -> bool:
        theirs = as_theirs.get(ours)
        if theirs is None or not after.defs[theirs]:
            return True
        if was[int(before.defs[ours][0].position)] != now[int(after.defs[theirs][0].position)]:
            return True
        return _count_users(after, theirs) < _count_users(before, ours)

    regs = map(Reg, range(len(before.defs)))
    return [reg for reg in regs if before.defs[reg] and before.users[reg] and is_moved(reg)]


def _count_users(program: Program, reg: Reg) -> int:
    """Not those that redefine it. The stage may delete such a one if it is dead."""
    return sum(not row.def_lanes(reg) for row in program.users[reg])


def region_pressures(before: Program, after: Program) -> list[Pressure]:
    """Those of `after`, by the region numbers of `before`."""
    was = stretches(before.function)
    now = stretches(after.function)
    found = {now[region.above + 1]: after.pressure(region) for region in after.regions}
    emptied = Pressure(0, 0, 0)
    return [found.get(was[region.above + 1], emptied) for region in before.regions.by_index]
