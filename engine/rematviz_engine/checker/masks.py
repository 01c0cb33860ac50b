"""The instructions that compute EXEC, as operations on one lane's bit."""

import re
from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

from rematviz_engine.analysis.program import Program
from rematviz_engine.checker.state import writers_of
from rematviz_engine.mir.lexing import mask_literals
from rematviz_engine.mir.machine_function import Instruction, Reg

_Logic = Callable[[bool, bool], bool]


def _both(first: bool, second: bool) -> bool:
    return first and second


def _first(first: bool, second: bool) -> bool:
    return first


_LOGIC: dict[str, _Logic] = {
    "MOV": _first,
    "AND": _both,
    "OR": lambda first, second: first or second,
    "XOR": lambda first, second: first != second,
    "ANDN2": lambda first, second: first and not second,
    "ORN2": lambda first, second: first or not second,
}
_BITWISE = re.compile(rf"S_(?P<logic>{'|'.join(_LOGIC)})(?P<saves>_SAVEEXEC)?_B(?P<bits>32|64)(_term)?")
_ONLY_NARROWS = ("V_CMPX", "SI_KILL_", "SI_DEMOTE_")
_EXEC_NAMES = {32: ("exec_lo", "exec"), 64: ("exec",)}


class Bit(Enum):
    """An operand that is no virtual register."""

    EXEC = auto()
    OFF = auto()
    ON = auto()
    UNKNOWN = auto()


Source = Reg | Bit


class Assignment(NamedTuple):
    """An instruction's assignments all read before any of them writes."""

    result: Source
    logic: _Logic = _first
    sources: tuple[Source, Source] = (Bit.UNKNOWN, Bit.OFF)


class Masks:
    """The instructions that write EXEC, or a mask that flows into it."""

    def __init__(self, program: Program, wave_size: int) -> None:
        self._program = program
        self._wave_size = wave_size
        self.exec_writers = writers_of(program, "exec")
        self._writes_exec = set(self.exec_writers)
        self.followed: set[Reg] = set()
        self.assignments: dict[Instruction, list[Assignment]] = {}
        pending = list(self.exec_writers)
        for row in pending:
            if row not in self.assignments:
                self.assignments[row] = self._read(row)
                for reg in self._worth_following(row):
                    self.followed.add(reg)
                    pending += program.defs[reg]

    def _worth_following(self, row: Instruction) -> set[Reg]:
        """A branch's condition is not: whatever it is, the lane may go either way."""
        regs: set[Reg] = set()
        for assignment in self.assignments[row]:
            sources = [source for source in assignment.sources if not isinstance(source, Bit)]
            holds_exec = Bit.EXEC in assignment.sources or any(map(self._is_saved_exec, sources))
            regs.update(filter(self._is_saved_exec, sources) if assignment.logic is _both and holds_exec else sources)
        return regs - self.followed

    def _is_saved_exec(self, reg: Reg) -> bool:
        opcodes = (row.shape.opcode for row in self._program.defs[reg])
        return any(opcode.startswith(("COPY", "S_MOV_")) or "_SAVEEXEC_" in opcode for opcode in opcodes)

    def _read(self, row: Instruction) -> list[Assignment]:
        """Whatever it writes is unknown, unless its opcode says otherwise."""
        results: list[Source] = [row.regs[slot] for slot in row.shape.defs]
        if row in self._writes_exec:
            results.append(Bit.EXEC)
        known = {assignment.result: assignment for assignment in self._understand(row)}
        return [known.get(result, Assignment(result)) for result in results]

    def _understand(self, row: Instruction) -> list[Assignment]:
        opcode = row.shape.opcode
        if row.shape.members:
            return []
        result, first, second = (self._operand(row, number) for number in range(3))
        if opcode.startswith(_ONLY_NARROWS):
            return [Assignment(Bit.EXEC, _both, (Bit.EXEC, Bit.UNKNOWN))]
        if opcode.startswith("V_CMP_"):
            return [Assignment(result, _both, (Bit.EXEC, Bit.UNKNOWN))]
        if result is Bit.UNKNOWN and row.shape.writes_exec and "_SAVEEXEC_" not in opcode:
            return []
        if opcode == "COPY":  # One that saves EXEC claims to write it, only so as to stay in its place.
            stays = Assignment(Bit.EXEC, _first, (Bit.EXEC, Bit.OFF))
            return [stays, Assignment(result, _first, (first, Bit.OFF))]
        bitwise = _BITWISE.fullmatch(opcode)
        if not bitwise or int(bitwise["bits"]) < self._wave_size:
            return []
        logic = _LOGIC[bitwise["logic"]]
        if bitwise["saves"]:
            return [Assignment(result, _first, (Bit.EXEC, Bit.OFF)), Assignment(Bit.EXEC, logic, (first, Bit.EXEC))]
        return [Assignment(result, logic, (first, Bit.OFF if logic is _first else second))]

    def _operand(self, row: Instruction, number: int) -> Source:
        for slot, operand in enumerate(row.shape.slots):
            if operand.number == number:
                is_whole = not (operand.index or operand.is_undef or operand.is_implicit)
                return row.regs[slot] if is_whole else Bit.UNKNOWN
        for operand in row.shape.physical:
            if operand.number == number:
                is_exec = operand.physical in _EXEC_NAMES[self._wave_size] and not operand.is_implicit
                return Bit.EXEC if is_exec else Bit.UNKNOWN
        written = mask_literals(row.text).partition(row.shape.opcode)[2].split(",")[number - 1 : number]
        return {"0": Bit.OFF, "-1": Bit.ON}.get("".join(written).strip(), Bit.UNKNOWN)
