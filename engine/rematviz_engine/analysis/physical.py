"""Who reads and writes physical registers, in the function as it was parsed."""

import re
from bisect import bisect_left
from collections.abc import Callable
from typing import NamedTuple

from rematviz_engine.mir.machine_function import (
    Function,
    Instruction,
    Operand,
    Position,
    position_of,
)
from rematviz_engine.target.registers import (
    SOURCE_ALIASES,
    PhysicalRegister,
    physical_register,
    register_units,
)

_RESERVING_FIELDS = ("scratchRSrcReg", "stackPtrOffsetReg", "frameOffsetReg")
_GENERAL_PURPOSE = re.compile(r"[sva]gpr\d+")
_TRACKED = re.compile(r"[sva]gpr\d|vcc|scc")


class _Fate(NamedTuple):
    """What becomes of a register's value over a stretch of one block."""

    reader: Instruction | None  # the first to read it
    passes_through: bool  # neither read nor overwritten


_OVERWRITTEN = _Fate(reader=None, passes_through=False)
_UNTOUCHED = _Fate(reader=None, passes_through=True)


class PhysicalRegisters:
    """Registers are named without their `$`. One that overlaps counts as the register itself."""

    def __init__(self, function: Function) -> None:
        self._function = function
        self._readers: dict[str, list[Instruction]] = {}
        self._writers: dict[str, list[Instruction]] = {}
        self._readers_below: dict[tuple[str, int], Instruction | None] = {}

    def readers(self, name: str) -> list[Instruction]:
        if name not in self._readers:
            self._readers[name] = self._rows_with(name, lambda operand: operand.reads)
        return self._readers[name]

    def writers(self, name: str) -> list[Instruction]:
        if name not in self._writers:
            self._writers[name] = self._rows_with(name, lambda operand: operand.is_def)
        return self._writers[name]

    def _rows_with(self, name: str, counts: Callable[[Operand], bool]) -> list[Instruction]:
        units = register_units(name)
        shapes = {
            shape
            for shape in self._function.shapes
            for operand in shape.physical
            if counts(operand) and not units.isdisjoint(register_units(_state_of(operand)))
        }
        if not shapes:
            return []
        return [row for row in self._function.rows if row.shape in shapes]

    def is_constant(self, name: str) -> bool:
        """Hard-wired, or kept from the allocator and never written (`isConstantPhysReg`)."""
        register = physical_register(name)
        if register is None:
            return False
        if register.hard_wired:
            return True
        return self._is_reserved(name, register) and not self.writers(name)

    def _is_reserved(self, name: str, register: PhysicalRegister) -> bool:
        if not _GENERAL_PURPOSE.match(name):
            return not register.allocatable
        info = self._function.info
        reserved = (info.get(key, "").removeprefix("$") for key in _RESERVING_FIELDS)
        return any(register.units <= register_units(each) for each in reserved)

    def is_missing_from_live_ins(self, name: str, block: int) -> bool:
        """Whether the verifier would refuse a read of it at the top of a block."""
        register = physical_register(name)
        if register is None or not _TRACKED.match(name):
            return False
        if _GENERAL_PURPOSE.match(name) and self._is_reserved(name, register):
            return False
        label = self._function.rows[self._function.blocks[block].start]
        listed = re.findall(r"\$(\w+)", label.text.partition("liveins:")[2])
        return not register.units <= frozenset().union(*map(register_units, listed))

    def next_reader(self, name: str, block: int, position: Position) -> Instruction | None:
        """An instruction at or after `position` that reads the value held just before it."""
        fate = self._fate(name, position, self._function.blocks[block].end)
        if not fate.passes_through:
            return fate.reader
        if (name, block) not in self._readers_below:
            self._readers_below[name, block] = self._find_reader_below(name, block)
        return self._readers_below[name, block]

    def _find_reader_below(self, name: str, start: int) -> Instruction | None:
        blocks = self._function.blocks
        pending = list(blocks[start].successors)
        seen = set(pending)
        for place in pending:
            block = blocks[place]
            fate = self._fate(name, block.start, block.end)
            if fate.reader:
                return fate.reader
            if fate.passes_through:
                pending += (each for each in block.successors if each not in seen)
                seen.update(block.successors)
        return None

    def _fate(self, name: str, start: Position, end: Position) -> _Fate:
        reader = _first_within(self.readers(name), start, end)
        writer = _first_within(self.writers(name), start, end)
        if reader and (not writer or reader.position <= writer.position):
            return _Fate(reader, passes_through=False)
        return _OVERWRITTEN if writer else _UNTOUCHED

    def general_registers_live(self, position: int) -> set[str]:
        """The physical SGPRs, VGPRs and AGPRs live after an instruction, going by `liveins:`."""
        rows = self._function.rows
        blocks = self._function.blocks
        block = blocks[rows[position].block]
        live: set[str] = set()
        for successor in block.successors:
            label = rows[blocks[successor].start]
            live |= _dwords(label.text.partition("liveins:")[2])
        for row in reversed(rows[position + 1 : block.end]):
            general = [each for each in row.shape.physical if "gpr" in (each.physical or "")]
            for operand in general:
                if operand.is_def:
                    live -= _dwords(operand.physical or "")
            for operand in general:
                if operand.reads:
                    live |= _dwords(operand.physical or "")
        return live


def _state_of(operand: Operand) -> str:
    name = operand.physical or ""
    return SOURCE_ALIASES.get(name, name)


def _first_within(rows: list[Instruction], start: Position, end: Position) -> Instruction | None:
    at = bisect_left(rows, start, key=position_of)
    return rows[at] if at < len(rows) and rows[at].position < end else None


def _dwords(text: str) -> set[str]:
    """A tuple's name lists its members, as in `sgpr4_sgpr5`."""
    return set(_GENERAL_PURPOSE.findall(text))
