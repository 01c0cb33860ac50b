"""Whether a def that also writes SCC can leave its place, and go in front of a user."""

from typing import NamedTuple

from rematviz_engine.analysis.program import Program
from rematviz_engine.mir.machine_function import Instruction, Reg


class SccConflict(NamedTuple):
    definition: Instruction
    reader: Instruction
    is_at_user: bool  # The copy would overwrite the reader's SCC. Else the original's own is read.


def writes_scc(row: Instruction) -> bool:
    return any(operand.is_def and operand.physical == "scc" for operand in row.shape.physical)


def find_scc_conflict(program: Program, reg: Reg, user: Instruction) -> SccConflict | None:
    next_reader = program.physical.next_reader
    for definition in filter(writes_scc, program.defs[reg]):
        if reader := next_reader("scc", definition.block, int(definition.position) + 1):
            return SccConflict(definition, reader, is_at_user=False)
        if reader := next_reader("scc", user.block, user.position):
            return SccConflict(definition, reader, is_at_user=True)
    return None
