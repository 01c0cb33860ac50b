"""Who reads and writes physical registers, in the function as it was parsed."""

import re
from bisect import bisect_left

from rematviz_engine.mir.machine_function import Function, Instruction, Position, position_of
from rematviz_engine.mir.shape import Shape
from rematviz_engine.target.registers import physical_register, register_units

_RESERVED_BY_FIELD = ("scratchRSrcReg", "stackPtrOffsetReg", "frameOffsetReg")
_GENERAL_PURPOSE = re.compile(r"([sva]gpr)\d+")


def _touches(shape: Shape, name: str, as_def: bool) -> bool:
    units = register_units(name)
    return any(
        (operand.is_def if as_def else operand.reads) and not units.isdisjoint(register_units(operand.physical or ""))
        for operand in shape.physical
    )


class PhysicalRegisters:
    def __init__(self, function: Function) -> None:
        self._function = function
        self._rows: dict[tuple[str, bool], list[Instruction]] = {}
        self._first_readers: dict[tuple[str, int], Instruction | None] = {}

    def _touching(self, name: str, as_def: bool) -> list[Instruction]:
        if (name, as_def) not in self._rows:
            shapes = {shape for shape in self._function.shapes if _touches(shape, name, as_def)}
            self._rows[name, as_def] = [row for row in self._function.rows if row.shape in shapes] if shapes else []
        return self._rows[name, as_def]

    def writers(self, name: str) -> list[Instruction]:
        return self._touching(name, True)

    def is_constant(self, name: str) -> bool:
        """Hard-wired, or kept from the allocator and written nowhere in the function."""
        register = physical_register(name)
        if register is None or register.hard_wired:
            return register is not None
        reserved = not register.allocatable
        if _GENERAL_PURPOSE.match(name):
            fields = (self._function.info.get(key, "").removeprefix("$") for key in _RESERVED_BY_FIELD)
            reserved = any(register.units <= register_units(field) for field in fields)
        return reserved and not self.writers(name)

    def next_reader(self, name: str, block: int, position: Position) -> Instruction | None:
        """An instruction at or after `position` that reads the value which the register has just before it."""
        blocks = self._function.blocks
        settled, reader = self._scan(name, position, blocks[block].end)
        if settled:
            return reader
        if (name, block) not in self._first_readers:
            pending = list(blocks[block].successors)
            seen = set(pending)
            for place in pending:
                settled, reader = self._scan(name, blocks[place].start, blocks[place].end)
                if reader:
                    break
                if not settled:
                    pending += (each for each in blocks[place].successors if each not in seen)
                    seen.update(blocks[place].successors)
            self._first_readers[name, block] = reader
        return self._first_readers[name, block]

    def _scan(self, name: str, start: Position, end: Position) -> tuple[bool, Instruction | None]:
        firsts = [
            rows[at] if (at := bisect_left(rows, start, key=position_of)) < len(rows) else None
            for rows in (self._touching(name, False), self.writers(name))
        ]
        read, written = (row.position if row else end for row in firsts)
        return min(read, written) < end, firsts[0] if read < end and read <= written else None

    def general_registers_live(self, position: int) -> set[str]:
        """The physical SGPRs, VGPRs and AGPRs that are live across an instruction, going by `liveins:`."""
        rows, blocks = self._function.rows, self._function.blocks
        block = blocks[rows[position].block]
        labels = " ".join(rows[blocks[place].start].text.partition("liveins:")[2] for place in block.successors)
        live = _dwords(labels)
        for row in reversed(rows[position + 1 : block.end]):
            for operand in row.shape.physical:
                if "gpr" in (operand.physical or "") and operand.is_def:
                    live -= _dwords(operand.physical or "")
            for operand in row.shape.physical:
                if "gpr" in (operand.physical or "") and operand.reads:
                    live |= _dwords(operand.physical or "")
        return live


def _dwords(text: str) -> set[str]:
    return {found[0] for found in _GENERAL_PURPOSE.finditer(text)}
