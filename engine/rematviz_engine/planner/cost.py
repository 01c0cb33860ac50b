"""What running an instruction again costs. These rank plans, and predict no running time."""

import re
from collections.abc import Iterable
from functools import cache

from rematviz_engine.analysis.program import Program
from rematviz_engine.mir.machine_function import Instruction
from rematviz_engine.mir.shape import LABEL
from rematviz_engine.target.lanes import count_dwords

_LEAVE_NO_CODE = {"IMPLICIT_DEF", "KILL", "SCHED_BARRIER", "SCHED_GROUP_BARRIER", "IGLP_OPT", "WAVE_BARRIER"}
_TWO_MOVES = re.compile(r"A?[SV]_MOV_B64\w*_PSEUDO")
_TRANSCENDENTAL = "V_(RCP|RSQ|SQRT|EXP|LOG|SIN|COS|TANH)_"

# In issues of a full-rate instruction. The first that matches counts.
_RATES = (
    (re.compile(rf"{_TRANSCENDENTAL}\w*F64"), 16),
    (re.compile(r"(GLOBAL|FLAT|BUFFER|TBUFFER|SCRATCH|IMAGE)_"), 16),
    (re.compile(r"DS_|S_(BUFFER_)?LOAD"), 8),
    (re.compile(rf"{_TRANSCENDENTAL}|V_MUL_(LO|HI)_[UI]32|V_MAD_(CO_|NC_)?[UI]64|V_M?QSAD"), 4),
    (re.compile(r"V_(?!MOV_B64_PSEUDO)\w*_[FBUI]64"), 2),
)


def instruction_count(program: Program, row: Instruction) -> int:
    """How many machine instructions it becomes."""
    shape = row.shape
    if shape is LABEL or shape.is_debug or shape.opcode in _LEAVE_NO_CODE:
        return 0
    if shape.opcode == "COPY" and shape.defs:
        return count_dwords(row.def_lanes(row.regs[0]) & program.registers.classes[row.regs[0]].lanes)
    return 2 if _TWO_MOVES.fullmatch(shape.opcode) else max(len(shape.members) - 1, 1)


@cache
def _rate(opcode: str) -> int:
    return next((rate for pattern, rate in _RATES if pattern.match(opcode)), 1)


def issue_cost(program: Program, rows: Iterable[Instruction]) -> int:
    return sum(instruction_count(program, row) * _rate(row.shape.opcode) for row in rows)


def executed_instructions(program: Program) -> float:
    """For one run of the function as it is now, by its blocks' estimated frequencies."""
    frequencies = program.frequencies
    return sum(instruction_count(program, row) * frequencies[row.block] for row in program.rows()) / frequencies[0]
