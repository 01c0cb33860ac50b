"""The instructions that read or write a lane although EXEC has it off."""

import re
from functools import cached_property, lru_cache

from rematviz_engine.analysis.program import Program
from rematviz_engine.checker.state import is_inline_asm
from rematviz_engine.mir.lexing import mask_literals
from rematviz_engine.mir.machine_function import Instruction
from rematviz_engine.mir.shape import Shape

# SIWholeQuadMode runs later, and turns more lanes on for all that flows into one of these.
_WIDEN_EXEC = re.compile(r"STRICT_WWM|STRICT_WQM|WQM|SOFT_WQM|WWM_COPY|V_SET_INACTIVE")
_MAY_BE_COALESCED = ("COPY", "REG_SEQUENCE", "PHI", "INSERT_SUBREG")
_PER_LANE_PSEUDOS = ("IMPLICIT_DEF", *_MAY_BE_COALESCED)
# Without a level or derivatives among its operands, a sample takes them from the other lanes of its quad.
_TAKES_DERIVATIVES = re.compile(r"IMAGE_GET_LOD|IMAGE_(SAMPLE|GATHER4)(?!\w*_(L|LZ|D|CD)_)")
# Not convergent, and yet they read their quad, or transpose the whole wave.
_READ_OTHER_LANES = re.compile(rf"{_TAKES_DERIVATIVES.pattern}|V_INTERP_\w+_inreg|(DS|GLOBAL)_(READ|LOAD)\w*_TR\d*_")
_IGNORE_EXEC = re.compile(r"V_(S?MFMAC?|S?WMMAC?|PERMLANE\d+_SWAP|WRITELANE)|(LDS|DS)_(PARAM|DIRECT)_LOAD")
# Convergent, but a lane that is off gives them nothing, or a fixed value. For an empty EXEC, see `empty_exec`.
_READ_LANES_THAT_ARE_ON = re.compile(
    r"V_CMP|V_READFIRSTLANE|DS_B?PERMUTE_B32|DS_SWIZZLE|SI_(IF|ELSE|LOOP|KILL|DEMOTE|WATERFALL)|WAVE_REDUCE"
)
_MATRIX = re.compile(r"V_(MFMA|WMMA)_")
_ASM_FLAGS = re.compile(r'INLINEASM(?:_BR)? +&(?:"_*"|[\w.$]+), *(\d+|[a-z ]*)')
_CONVERGENT_BIT = 32


def reads_lanes_that_are_off(row: Instruction, slot: int) -> bool:
    by_shape = _reads_lanes_that_are_off(row.shape)
    if by_shape is not None:
        return by_shape
    if is_inline_asm(row.shape):
        return any(map(_says_convergent, _ASM_FLAGS.findall(mask_literals(row.text)) or ["isconvergent"]))
    return not _is_accumulator(row, slot)


@lru_cache(maxsize=1024)
def _reads_lanes_that_are_off(shape: Shape) -> bool | None:
    """None for inline asm and a matrix multiply, whose shape does not tell."""
    if any(_READ_OTHER_LANES.match(member.opcode) for member in shape.members or [shape]):
        return True
    if is_inline_asm(shape):
        return None
    if shape.members:
        return "convergent" in shape.traits
    if _MATRIX.match(shape.opcode):
        return None
    is_unknown = not shape.traits and shape.opcode.startswith(("V_", "DS_"))
    if "convergent" not in shape.traits and not is_unknown and not _IGNORE_EXEC.match(shape.opcode):
        return False
    return not _READ_LANES_THAT_ARE_ON.match(shape.opcode)


def final_reads(program: Program, user: Instruction, slot: int) -> list[tuple[Instruction, int]]:
    """This operand, and those that it flows into through copies. Once those are coalesced, all read one register."""
    reads = [(user, slot)]
    copies: set[Instruction] = set()
    for row, _ in reads:
        if row.shape.opcode in _MAY_BE_COALESCED and row.shape.defs and row not in copies:
            copies.add(row)
            result = row.regs[row.shape.defs[0]]
            reads += ((later, each) for later in program.users[result] for each in later.use_slots(result))
    return reads


def _says_convergent(flags: str) -> bool:
    return bool(int(flags[:9]) & _CONVERGENT_BIT) if flags.isdigit() else "isconvergent" in flags


def _is_accumulator(row: Instruction, slot: int) -> bool:
    """The third source of a matrix multiply. Each lane adds its own part of it to its own part of the result."""
    sources = [each for each in row.shape.uses if not row.shape.slots[each].is_implicit]
    return sources[2:3] == [slot] and "SCALE" not in row.shape.opcode.upper()


class WideWrites:
    def __init__(self, program: Program) -> None:
        self._program = program

    @cached_property
    def widened(self) -> set[Instruction]:
        """Those that will run in whole-wave or whole-quad mode. A sample turns on only the helpers of its quad."""
        return {*self.widener_of, *self._feeding(_TAKES_DERIVATIVES)}

    @cached_property
    def widener_of(self) -> dict[Instruction, Instruction]:
        """For each instruction that is widened on request, one operation that asks for it."""
        return self._feeding(_WIDEN_EXEC)

    def _feeding(self, opcodes: re.Pattern[str]) -> dict[Instruction, Instruction]:
        function = self._program.function
        shapes = {shape for shape in function.shapes if opcodes.match(shape.opcode)}
        pending = [row for row in function.rows if row.shape in shapes] if shapes else []
        fed = {row: row for row in pending}
        for row in pending:
            for slot, _ in row.shape.reads:
                found = [each for each in self._program.defs[row.regs[slot]] if each not in fed]
                fed.update(dict.fromkeys(found, fed[row]))
                pending += found
        return fed

    def writes_lanes_that_are_off(self, row: Instruction) -> bool:
        """For the def of a vector register."""
        shape = row.shape
        if row in self.widener_of or is_inline_asm(shape) or _IGNORE_EXEC.match(shape.opcode):
            return True
        obeys_exec = any(operand.reads and operand.physical in ("exec", "exec_lo") for operand in shape.physical)
        return not obeys_exec and shape.opcode not in _PER_LANE_PSEUDOS
