"""The machine's state that operands do not show: who changes it, beyond the defs that are written out."""

import re
from weakref import WeakKeyDictionary

from rematviz_engine.analysis.physical import PhysicalRegisters
from rematviz_engine.analysis.program import Program
from rematviz_engine.mir.machine_function import Instruction, position_of
from rematviz_engine.mir.shape import Shape
from rematviz_engine.target.registers import SOURCE_ALIASES, physical_register

_OPAQUE_ASM = r"\.(long|int|inst|byte|short|word|quad)\b|s_swappc|s_call"
_ASM_THAT_WRITES = {
    "mode": re.compile(rf"s_setreg|s_round_mode|s_denorm_mode|s_set_gpr_idx|s_set_vgpr_msb|{_OPAQUE_ASM}", re.I),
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
