"""SCC and VCC between copies. The halves of a carry pair are copied together, and stand with no original between."""

from collections.abc import Iterable
from math import ceil, floor

from rematviz_engine.analysis.carries import find_giver
from rematviz_engine.analysis.program import Program
from rematviz_engine.checker.versions import Versions
from rematviz_engine.mir.machine_function import Instruction
from rematviz_engine.mir.shape import Operand
from rematviz_engine.target.registers import register_units


def copy_that_wrote(versions: Versions, copy: Instruction, name: str) -> Instruction | None:
    """The last writer of a physical register among the copies just above this one."""
    above = reversed(versions.now.between(floor(copy.position), copy.position))
    return next((row for row in above if any(each.is_def for each in _operands(row, name))), None)


def is_pair(versions: Versions, giver: Instruction, taker: Instruction) -> bool:
    return find_giver(versions.before, versions.original(taker)) is versions.original(giver)


def copy_that_would_read(versions: Versions, row: Instruction, name: str) -> Instruction | None:
    """A copy just below the row that reads what it leaves in a physical register."""
    below = versions.now.between(row.position, ceil(row.position))
    return _first_reader(below, name)


def remaining_reader(before: Program, now: Program, row: Instruction, name: str) -> Instruction | None:
    """One that reads what an original wrote to a physical register, and has not been deleted."""
    reader = before.physical.next_reader(name, row.block, row.position + 1)
    is_gone = reader and not now.at(reader.position)
    if reader and is_gone and reader.block == row.block and reader.position > row.position:
        overwrites = any(each.is_def for each in _operands(reader, name))
        return None if overwrites else remaining_reader(before, now, reader, name)
    return reader


def _first_reader(rows: Iterable[Instruction], name: str) -> Instruction | None:
    for row in rows:
        if operands := _operands(row, name):
            return row if any(each.reads for each in operands) else None
    return None


def _operands(row: Instruction, name: str) -> list[Operand]:
    units = register_units(name)
    return [each for each in row.shape.physical if not units.isdisjoint(register_units(each.physical or ""))]
