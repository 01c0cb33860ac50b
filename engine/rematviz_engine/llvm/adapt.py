"""Rewrite parsed functions as MIR that a given compiler will read, whichever LLVM printed them.

Registers are renamed to their `Reg` numbers and all listed, so the compiler's numbers are ours.
"""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from rematviz_engine.analysis.program import Program
from rematviz_engine.llvm.launch import (
    fence_scopes,
    pads_user_sgprs,
    with_fence_scopes,
    with_padding_declared,
)
from rematviz_engine.mir.ir import IrModule
from rematviz_engine.mir.lexing import edit_operands, mask_literals
from rematviz_engine.mir.machine_function import LABEL, Instruction, Layout
from rematviz_engine.options.settings import Settings
from rematviz_engine.target.processors import as_llc_names_it

_FIRST_WITH_SYMBOLIC_OPERANDS = 23

_EXTRA_INFO = {
    "sideeffect": 1,
    "alignstack": 2,
    "inteldialect": 4,
    "mayload": 8,
    "maystore": 16,
    "isconvergent": 32,
}
_OPERAND_KINDS = {"reguse": 1, "regdef": 2, "regdef-ec": 3, "clobber": 4, "imm": 5, "mem": 6}
_COUNT_SHIFT = 3
_TIED_SHIFT = 16
_IS_TIED = 1 << 31

_INLINE_ASM = re.compile(r'(?P<head>.*?\bINLINEASM(?:_BR)? &(?:"[^"]*"|[\w.$-]+))(?P<operands>.*)')
_DUMPED_EXTRA_INFO = re.compile(r"^((?: \[\w+\])+)")
_DUMPED_GROUP = re.compile(r"\$\d+:\[([^\]]*)\]")
_COMMENTED_NUMBER = re.compile(r"\d+ /\* ([^*]*?) \*/")
_KIND = "|".join(sorted(_OPERAND_KINDS, key=len, reverse=True))
_GROUP = re.compile(rf"({_KIND})(?::\w+)?(?: tiedto:\$(\d+))?(?: foldable)?")
_NAMED_WAIT = re.compile(r"(\bS_WAIT\w*) \.\w+")
_TIE = re.compile(r"\(tied-def \d+\)")
_DUMPED_MASK = re.compile(r"<regmask [^>]*>")
# A dump shows the types that GlobalISel's argument lowering left behind.
_TYPE_AFTER_CLASS = re.compile(r"(?<=\w)\((?:[spif]\d+|<[^>]*>)\)")


def spelled_for(llvm_major: int, code: str, *, is_dump: bool) -> str:
    """Spell a line of MIR or of a dump, without its comment, so that this LLVM reads it."""
    is_symbolic = not 0 < llvm_major < _FIRST_WITH_SYMBOLIC_OPERANDS
    if found := "INLINEASM" in code and _INLINE_ASM.fullmatch(code):
        operands = _TYPE_AFTER_CLASS.sub("", found["operands"]) if is_dump else found["operands"]
        return found["head"] + _asm_operands(operands, is_symbolic)
    if not is_symbolic and "S_WAIT" in code:
        code = _NAMED_WAIT.sub(r"\1 0", code)  # To wait for all is safe, and costs no register.
    if not is_dump:
        return code
    # An opcode makes its own ties, and LLVM asserts if one is made again.
    return _DUMPED_MASK.sub("csr_amdgpu", _TIE.sub("", _TYPE_AFTER_CLASS.sub("", code)))


def _asm_operands(operands: str, is_symbolic: bool) -> str:
    """The number of a register class differs between LLVMs, so a name is better wherever one is read."""
    operands = _DUMPED_EXTRA_INFO.sub(
        lambda found: ", " + " ".join(re.findall(r"\w+", found[1])), operands
    )
    operands = _DUMPED_GROUP.sub(r"\1", operands)
    if is_symbolic:
        return _COMMENTED_NUMBER.sub(r"\1", operands)
    _, extra_info, *others = operands.split(", ") if ", " in operands else ("", "0")
    if extra_info[:1].isdigit():
        return operands
    bits = sum(_EXTRA_INFO.get(word, 0) for word in extra_info.split())
    return ", ".join(["", str(bits), *_as_numbers(others)])


def _as_numbers(operands: list[str]) -> list[str]:
    """Each group's kind, as `InlineAsm::Flag` with no register class."""
    numbered = list(operands)
    starts = [at for at, operand in enumerate(operands) if _GROUP.fullmatch(operand)]
    for start, end in zip(starts, [*starts[1:], len(operands)], strict=False):
        kind, tied_to = _GROUP.findall(operands[start])[0]
        members = operands[start + 1 : end]
        # Only the last group can be followed by operands that are not its own.
        count = len(members) if end < len(operands) else _own_operands(kind, members)
        tie = _IS_TIED | int(tied_to) << _TIED_SHIFT if tied_to else 0
        numbered[start] = str(_OPERAND_KINDS[kind] | count << _COUNT_SHIFT | tie)
    return numbered


def _own_operands(kind: str, members: list[str]) -> int:
    count = 1
    for member in members[1:]:
        is_trailer = member.startswith(("!", "debug-")) or "$exec" in member
        if not is_trailer and (kind != "reguse" or "implicit" not in member):
            count += 1
    return count


_FIRST_FREE_GROUP = 900_000
# Triton 3.9's code generator prints it, and its core LLVM cannot read it.
# It only says that memory is not freed.
_NEWEST_ATTRIBUTE = " nofreeobj "
_EMPTY_FUNCTION = "tracksRegLiveness: true\nbody: |\n  bb.0:\n    S_ENDPGM 0\n...\n"
_OWN_KEYS = ("name", "registers", "body")
_LIVE_IN = re.compile(r"(virtual-reg: *['\"]?%)([\w$-]+)")
_REGISTER_ENTRY = re.compile(r"\{ *id: *(\d+), *class:([^{}]*)\}")
_HINT = re.compile(r"preferred-register: *['\"]?(?:%(?P<virtual>[\w$-]+)|(?P<physical>\$\w+))")
_FLAGS = re.compile(r"flags: *\[ *(\w[\w, ]*)\]")
_IR_NAMES = re.compile(r"\bname: *[^,\s]+,|(debug-info-\w+:)\s*'[^']*'")
# LLVM prints a stack slot that several variables share in a way that it cannot read.
_MERGED_VARIABLES = re.compile(r"(debug-info-\w+:\s*'(?:!\d+|!\w+\([^']*?\)(?=!)))![^']*'")
_BLOCKING_USES = re.compile(r"S_ENDPGM 0(?:, implicit undef %\d+(?:\(\w+\))?)++(?=\s*\n\.\.\.)")
_WAVE32_VCC = re.compile(r"(\bimplicit(?:-def)?(?: [a-z]+)* \$vcc)_lo\b")
_IR_REFERENCES = re.compile(
    r" (?:from|into|on) (?:%ir\.(?:\"[^\"]*\"|[\w.$-]+)|`[^`]*`|@[\w.$]+)(?: [+-] \d+)?"
    r"|,? (?:mmra|pcsections|![\w.]+) (?:!\d+|<0x\w+>)|, !\d+|,? debug-location (?:!\d+|!\w+\(.*\))"
)


@dataclass(frozen=True, slots=True)
class Subject:
    program: Program
    settings: Settings
    is_dump: bool = False

    @property
    def name(self) -> str:
        return self.program.function.name

    @property
    def has_calls(self) -> bool:
        return any("call" in shape.traits for shape in self.program.function.shapes)


class Adaptation(NamedTuple):
    """How one run of a compiler is given the functions."""

    llvm_major: int
    unknown_keys: Collection[str]
    keep_ir: bool  # If not, the IR is a stub with the same attributes, and no alias information.
    blocked: bool  # so that the stage can move nothing


def adapt(ir: IrModule, subjects: Sequence[Subject], triple: str, how: Adaptation) -> str:
    bodies = [_header(subject, how) + _body(subject, how) for subject in subjects]
    if not how.keep_ir:
        return _stub_ir(subjects, bodies) + "".join(bodies)
    for place, subject in enumerate(subjects):
        if scopes := fence_scopes(ir, subject.program.function):
            bodies[place] = with_fence_scopes(bodies[place], scopes)
    # llc cannot do without the MIR of a function that the IR defines.
    for name in sorted(ir.functions.keys() - {subject.name for subject in subjects}):
        bodies.append(_opening(name) + _EMPTY_FUNCTION)
    return _patched_ir(ir, subjects, triple) + "".join(bodies)


def _opening(name: str) -> str:
    return f"---\nname: {json.dumps(name, ensure_ascii=False)}\n"


def with_attributes(ir: IrModule, added: Mapping[str, Mapping[str, str]]) -> str:
    """The IR, with one more attribute group on each function that `added` names."""
    pieces = []
    end = len(ir.text)
    groups = ""
    last_first = sorted(added, key=lambda name: -ir.functions[name].attributes_end)
    for number, name in enumerate(last_first, _FIRST_FREE_GROUP):
        written = ir.functions[name]
        pieces.append(f" #{number} {ir.text[written.attributes_end : end]}")
        end = written.attributes_end
        groups += f"{' ' * written.indent}attributes #{number} = {{ {_spelled(added[name])} }}\n"
    text = "".join([ir.text[:end], *reversed(pieces)])
    return f"{text.rstrip().removesuffix('...').rstrip()}\n{groups}"


def _quoted(text: str) -> str:
    escaped = (
        chr(byte) if 31 < byte < 127 and byte not in b'"\\' else f"\\{byte:02X}"
        for byte in text.encode()
    )
    return f'"{"".join(escaped)}"'


def _spelled(attributes: Mapping[str, str]) -> str:
    def spell(name: str, value: str) -> str:
        if name == "optnone":
            return "noinline optnone"
        return f"{_quoted(name)}={_quoted(value)}" if value else _quoted(name)

    return " ".join(spell(name, value) for name, value in attributes.items())


def _attributes(settings: Settings, already: Mapping[str, str]) -> dict[str, str]:
    changed = {
        name: value for name, value in settings.attributes.items() if already.get(name) != value
    }
    processor = as_llc_names_it(settings.subtarget.processor.name, settings.triple)
    return changed | {"target-cpu": processor, "target-features": ",".join(settings.features)}


def _patched_ir(ir: IrModule, subjects: Sequence[Subject], triple: str) -> str:
    """The upload's IR, with the chosen settings."""
    added = {
        each.name: _attributes(each.settings, ir.functions[each.name].attributes)
        for each in subjects
    }
    text = re.sub(r'(target triple *= *)"[^"\n]*"', rf'\1"{triple}"', with_attributes(ir, added))
    return f"{text.lstrip().replace(_NEWEST_ATTRIBUTE, ' ')}...\n"


def _stub_ir(subjects: Sequence[Subject], bodies: list[str]) -> str:
    lines = []
    defined = set()
    for subject in subjects:
        settings = subject.settings
        name = _quoted(subject.name)
        defined.add(name)
        attributes = _spelled(_attributes(settings, already={}))
        lines.append(f"define {settings.convention} void @{name}() {attributes} {{ unreachable }}")
    code = "".join(body.partition("\nbody:")[2] for body in bodies)
    symbols = {f'"{name}"' for name in re.findall(r" @([\w.$]+)", code)}
    lines += (f"@{symbol} = external global i8" for symbol in sorted(symbols - defined))
    return "--- |\n" + "".join(f"  {line}\n" for line in lines) + "...\n"


def _header(subject: Subject, how: Adaptation) -> str:
    function = subject.program.function
    settings = subject.settings
    dropped = [*how.unknown_keys]
    if not how.keep_ir:
        dropped += ["machineMetadataNodes", "callSites"]
    if settings.retargeted:
        dropped.append("occupancy")
    head = _with_lds(_without_keys(function.layout, dropped), settings.lds_bytes)
    if pads_user_sgprs(settings.subtarget.processor.generation):
        head = with_padding_declared(head, how.llvm_major)
    numbers = {name: reg for reg, name in enumerate(function.registers.names)}
    if "virtual-reg" in head:
        head = _LIVE_IN.sub(lambda found: f"{found[1]}{numbers.get(found[2], found[2])}", head)
    head = _MERGED_VARIABLES.sub(r"\1'", head)
    if not how.keep_ir:
        head = _IR_NAMES.sub(lambda found: f"{found[1]} ''" if found[1] else "", head)
    extras = _hints_and_flags(function.layout.head, numbers, how.unknown_keys)
    classes = subject.program.registers.classes
    # LLVM numbers a hinted register where the hint stands, so the upload's entries keep their order.
    order = dict.fromkeys([*extras, *range(len(classes))])
    listed = "".join(
        f"  - {{ id: {reg}, class: {classes[reg].name}{extras.get(reg, '')} }}\n" for reg in order
    )
    return f"{_opening(function.name)}{head}registers:\n{listed}body: |\n"


def _hints_and_flags(
    head: str, numbers: Mapping[str, int], unknown_keys: Collection[str]
) -> dict[int, str]:
    """What the list of registers tells the allocator, as more keys for each entry, in the list's order."""
    extras = {}
    for name, entry in _REGISTER_ENTRY.findall(head):
        hint = _HINT.search(entry)
        flags = _FLAGS.search(entry)
        keys = ""
        if hint and (hint["physical"] or hint["virtual"] in numbers):
            preferred = hint["physical"] or f"%{numbers[hint['virtual']]}"
            keys += f", preferred-register: '{preferred}'"
        if flags and "flags" not in unknown_keys:
            keys += f", flags: [ {flags[1].strip()} ]"
        if name in numbers:
            extras[numbers[name]] = keys
    return extras


def _without_keys(layout: Layout, dropped: Collection[str]) -> str:
    """The function's YAML less its comments, the keys that we write ourselves, and `dropped` at any depth."""
    head = re.sub(r"(?m)^ *#.*\n", "", layout.head + re.split(r"(?m)^\.\.\.", layout.tail)[0])
    head = head[found.start() :] if (found := re.search(r"(?m)^\w+ *:", head)) else ""
    for key in (*_OWN_KEYS, *dropped):
        indent = "" if key in _OWN_KEYS else " *"
        entry = rf"(?m)^({indent}){re.escape(key)} *:.*\n(?:(?:\1(?: .*|- .*))?\n)*"
        head = re.sub(entry, "", head)
    return head


def _with_lds(head: str, lds_bytes: int) -> str:
    if "ldsSize" in head:
        return re.sub(r"(ldsSize: *)\w+", rf"\g<1>{lds_bytes}", head)
    if not lds_bytes:
        return head
    if "machineFunctionInfo:" not in head:
        return f"{head}machineFunctionInfo:\n  ldsSize: {lds_bytes}\n"
    return re.sub(r"(machineFunctionInfo: *\n)( +)", rf"\1\2ldsSize: {lds_bytes}\n\2", head)


def _body(subject: Subject, how: Adaptation) -> str:
    program = subject.program
    blocks = program.function.blocks
    renamed = {reg for reg, name in enumerate(program.registers.names) if name != str(reg)}
    last_label = program.function.rows[blocks[-1].start]
    lines = []
    for row in program.rows():
        if row.shape.is_debug and not how.keep_ir:
            continue
        text = row.text if renamed.isdisjoint(row.regs) else _renumbered(row)
        if how.blocked and row is last_label and "successors:" not in text:
            # Or LLVM would guess that the last block falls into the one that we add.
            successors = (f"%bb.{blocks[place].number}" for place in blocks[-1].successors)
            text += "\nsuccessors: " + ", ".join(successors)
        for number, line in enumerate(text.split("\n")):
            code = line[: len(mask_literals(line).rstrip())] if ";" in line else line
            code = spelled_for(how.llvm_major, code.strip(), is_dump=subject.is_dump)
            code = _WAVE32_VCC.sub(r"\1", code) if "$vcc_lo" in code else code
            is_label = row.shape is LABEL and not number
            code = code if how.keep_ir else _without_ir(code, is_label)
            lines.append(f"{'  ' if is_label else '    '}{code}\n")
    if how.blocked:
        lines.append(_blocking_block(program))
    return "".join(lines) + "...\n"


def _renumbered(row: Instruction) -> str:
    def rename(reg: int, operand: re.Match[str]) -> str:
        return f"{operand['flags']}%{reg}{operand['index'] or ''}{operand['class'] or ''}"

    edits = {slot: partial(rename, reg) for slot, reg in enumerate(row.regs)}
    return edit_operands(row.text, edits)


def _without_ir(code: str, is_label: bool) -> str:
    if is_label:
        return re.sub(r"(bb\.\d+).*", r"\1:", code)
    return re.sub(r"(%(?:bb|stack)\.\d+)\.[\w.$-]+", r"\1", _IR_REFERENCES.sub("", code))


def _blocking_block(program: Program) -> str:
    """One more user of every register, in no region, which stops each LLVM's stage from moving any.

    Nothing reaches the block and its uses are `undef`, so liveness and the schedule stay.
    """
    number = max(block.number for block in program.function.blocks) + 1
    used = (reg for reg, users in enumerate(program.users) if users and program.defs[reg])
    uses = "".join(f", implicit undef %{reg}" for reg in used)
    return f"  bb.{number}:\n    S_ENDPGM 0{uses}\n"


def is_blocked(mir: str) -> bool:
    return bool(_BLOCKING_USES.search(mir))


def without_blocking_uses(output: str) -> str:
    """Of a blocked run. To parse that one long instruction would take as long as thousands of others."""
    return _BLOCKING_USES.sub("S_ENDPGM 0", output)
