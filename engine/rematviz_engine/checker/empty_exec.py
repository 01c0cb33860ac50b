"""Can an instruction run with no lane on? V_READFIRSTLANE then reads lane 0, which is off."""

import re

from rematviz_engine.analysis.program import Program
from rematviz_engine.checker.state import changers_of_exec
from rematviz_engine.mir.machine_function import Block, Instruction, Position
from rematviz_engine.mir.shape import EXEC_REGISTERS

_BRANCH_IF_EMPTY = ("S_CBRANCH_EXECZ", "SI_IF", "SI_ELSE")
_BRANCH_UNLESS_EMPTY = ("S_CBRANCH_EXECNZ", "SI_WATERFALL_LOOP", "SI_LOOP")


def may_run_with_no_lane_on(program: Program, row: Instruction) -> bool:
    """Whether some way back from it meets a narrowing of EXEC before it meets a branch that tests EXEC."""
    blocks = program.function.blocks
    changers = changers_of_exec(program)
    places: list[tuple[int, Position]] = [(row.block, row.position)]
    for block, position in places:
        above = [each for each in changers if each.block == block and each.position <= position]
        if not above:
            untested = (each for each in blocks[block].predecessors if not _is_tested(program, blocks[each], block))
            further: list[tuple[int, Position]] = [(each, blocks[each].end) for each in untested]
        elif (saves := _saves_restored_by(program, above[-1])) is not None:
            further = [(save.block, save.position) for save in saves]
        else:
            return True
        places += [place for place in further if place not in places]
    return False


def _is_tested(program: Program, source: Block, target: int) -> bool:
    """Whether the edge is taken only with a lane on."""
    for row in program.function.rows[source.start + 1 : source.end]:
        if row.shape.opcode in _BRANCH_IF_EMPTY + _BRANCH_UNLESS_EMPTY:
            named = re.search(r"%bb\.(\d+)", row.text)
            is_taken = named is not None and int(named[1]) == program.function.blocks[target].number
            return is_taken == (row.shape.opcode in _BRANCH_UNLESS_EMPTY)
    return False


def _saves_restored_by(program: Program, changer: Instruction) -> list[Instruction] | None:
    """Where the lanes that it turns on again were last on. None if it can turn lanes off."""
    opcode = changer.shape.opcode
    saves = [save for slot, _ in changer.shape.reads for save in program.defs[changer.regs[slot]]]
    is_move = opcode.startswith(("S_MOV_", "COPY")) and bool(saves) and all(map(_copies_exec, saves))
    return saves if is_move or opcode.startswith(("S_OR_", "SI_END_CF")) else None


def _copies_exec(row: Instruction) -> bool:
    reads = (operand for operand in row.shape.physical if operand.reads and not operand.is_implicit)
    return row.shape.opcode.startswith(("S_MOV_", "COPY")) and any(each.physical in EXEC_REGISTERS for each in reads)
