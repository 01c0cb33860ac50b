"""The machine's state that operands do not show: who changes it, beyond the defs that are written out."""

import re
from functools import cached_property, lru_cache
from weakref import WeakKeyDictionary

from rematviz_engine.analysis.physical import PhysicalRegisters
from rematviz_engine.analysis.program import Program
from rematviz_engine.mir.lexing import mask_literals
from rematviz_engine.mir.machine_function import (
    EXEC_REGISTERS,
    Block,
    Instruction,
    Position,
    Shape,
    position_of,
)
from rematviz_engine.target.registers import SOURCE_ALIASES, physical_register

_OPAQUE_ASM = r"\.(long|int|inst|byte|short|word|quad)\b|s_swappc|s_call"
_ASM_THAT_WRITES = {
    "mode": re.compile(
        rf"s_setreg|s_round_mode|s_denorm_mode|s_set_gpr_idx|s_set_vgpr_msb|{_OPAQUE_ASM}", re.I
    ),
    "exec": re.compile(rf"saveexec|wrexec|v_cmpx|\w[ \t]+exec(_lo|_hi)?\b|{_OPAQUE_ASM}", re.I),
    "m0": re.compile(rf"s_set_gpr_idx|\w[ \t]+m0\b|{_OPAQUE_ASM}", re.I),
    "scc": re.compile(rf"s_(?!nop|wait|barrier|sleep|setprio|mov_)\w|{_OPAQUE_ASM}", re.I),
    "vcc": re.compile(rf"vcc|v_cmp|{_OPAQUE_ASM}", re.I),
}
_SET_MODE = ("S_SETREG", "S_ROUND_MODE", "S_DENORM_MODE", "S_SET_GPR_IDX")
_KEPT_BY_CALLS = ("exec", "mode")
_STACK_POINTER = "sgpr32"
_INDEXING = re.compile(r"s_set_gpr_idx_(on|off)", re.I)

# Sources whose value changes with no instruction of the function to show it.
VOLATILE_SOURCES = ("lds_direct", "src_lds_direct", "src_pops_exiting_wave_id")

_known: WeakKeyDictionary[PhysicalRegisters, dict[str, list[Instruction]]] = WeakKeyDictionary()


def is_inline_asm(shape: Shape) -> bool:
    return any(member.opcode.startswith("INLINEASM") for member in shape.members or [shape])


def writers_of(program: Program, name: str) -> list[Instruction]:
    """All that may change what a physical operand reads, in text order."""
    found = _known.setdefault(program.physical, {})
    if name not in found:
        found[name] = _find_writers(program, SOURCE_ALIASES.get(name, name))
    return found[name]


def changers_of_exec(program: Program) -> list[Instruction]:
    return [row for row in writers_of(program, "exec") if not only_saves_exec(row)]


def only_saves_exec(row: Instruction) -> bool:
    """A copy that saves EXEC claims to write it, only so as to stay in its place."""
    return row.shape.opcode == "COPY" and bool(row.shape.defs) and row.shape.writes_exec


def _find_writers(program: Program, name: str) -> list[Instruction]:
    register = physical_register(name)
    if register and register.hard_wired:
        return []
    whole = name.removesuffix("_lo").removesuffix("_hi")
    asm = _ASM_THAT_WRITES.get(whole)
    shapes = {shape for shape in program.function.shapes if _writes_unsaid(shape, whole)}
    asms = {shape for shape in program.function.shapes if asm and is_inline_asm(shape)}
    rows = set(program.physical.writers(name))
    for row in program.function.rows if shapes or asms else ():
        if row.shape in shapes or (asm and row.shape in asms and asm.search(_code_of(row))):
            rows.add(row)
    return sorted(rows, key=position_of)


def _writes_unsaid(shape: Shape, name: str) -> bool:
    if "call" in shape.traits:
        return name not in _KEPT_BY_CALLS
    if shape.opcode.startswith("ADJCALLSTACK"):
        return name == _STACK_POINTER
    return name == "mode" and shape.opcode.startswith(_SET_MODE)


def _code_of(asm: Instruction) -> str:
    """Its text, with MIR's escapes for tabs and line ends as blanks."""
    return re.sub(r"\\[0-9A-Fa-f]{2}", " ", " ".join(re.findall(r'"([^"]*)"', asm.text)))


def indexing_at(program: Program, place: Instruction) -> Instruction | None:
    """An S_SET_GPR_IDX_ON that can be in force there."""
    switches = {row: _INDEXING.findall(row.text) for row in writers_of(program, "mode")}
    offs = [row for row, found in switches.items() if found and found[-1].lower() == "off"]
    ons = [row for row, found in switches.items() if found and found[-1].lower() == "on"]
    for on in ons:
        ends = [off for off in offs if off.block == on.block and off.position > on.position]
        if on.block == place.block and on.position < place.position:
            if not any(off.position < place.position for off in ends):
                return on
        elif not ends and _reaches(program, on, place):
            return on
    return None


def _reaches(program: Program, first: Instruction, second: Instruction) -> bool:
    return bool(program.flow.left_on_the_way([second.block], ())[first.block])


# Can an instruction run with no lane on? V_READFIRSTLANE then reads lane 0, which is off.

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
            untested = (
                each
                for each in blocks[block].predecessors
                if not _is_tested(program, blocks[each], block)
            )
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
    is_move = (
        opcode.startswith(("S_MOV_", "COPY")) and bool(saves) and all(map(_copies_exec, saves))
    )
    return saves if is_move or opcode.startswith(("S_OR_", "SI_END_CF")) else None


def _copies_exec(row: Instruction) -> bool:
    reads = (operand for operand in row.shape.physical if operand.reads and not operand.is_implicit)
    return row.shape.opcode.startswith(("S_MOV_", "COPY")) and any(
        each.physical in EXEC_REGISTERS for each in reads
    )


# The instructions that read or write a lane although EXEC has it off.

# SIWholeQuadMode runs later, and turns more lanes on for all that flows into one of these.
_WIDEN_EXEC = re.compile(r"STRICT_WWM|STRICT_WQM|WQM|SOFT_WQM|WWM_COPY|V_SET_INACTIVE")
_MAY_BE_COALESCED = ("COPY", "REG_SEQUENCE", "PHI", "INSERT_SUBREG")
_PER_LANE_PSEUDOS = ("IMPLICIT_DEF", *_MAY_BE_COALESCED)
# Without a level or derivatives among its operands, a sample takes them from the other lanes of its
# quad.
_TAKES_DERIVATIVES = re.compile(r"IMAGE_GET_LOD|IMAGE_(SAMPLE|GATHER4)(?!\w*_(L|LZ|D|CD)_)")
# Not convergent, and yet they read their quad, or transpose the whole wave.
_READ_OTHER_LANES = re.compile(
    rf"{_TAKES_DERIVATIVES.pattern}|V_INTERP_\w+_inreg|(DS|GLOBAL)_(READ|LOAD)\w*_TR\d*_"
)
_IGNORE_EXEC = re.compile(
    r"V_(S?MFMAC?|S?WMMAC?|PERMLANE\d+_SWAP|WRITELANE)|(LDS|DS)_(PARAM|DIRECT)_LOAD"
)
# Convergent, but a lane that is off gives them nothing, or a fixed value. For an empty EXEC, see
# `empty_exec`.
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
        return any(
            map(_says_convergent, _ASM_FLAGS.findall(mask_literals(row.text)) or ["isconvergent"])
        )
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
            reads += (
                (later, each) for later in program.users[result] for each in later.use_slots(result)
            )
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
        obeys_exec = any(
            operand.reads and operand.physical in ("exec", "exec_lo") for operand in shape.physical
        )
        return not obeys_exec and shape.opcode not in _PER_LANE_PSEUDOS
