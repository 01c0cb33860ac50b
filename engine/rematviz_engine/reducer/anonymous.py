"""Spell an instruction anew, in LLVM's words and numbers only.

Nothing is filtered out of the upload's text: an operand is either of a form listed here, or the
instruction has no spelling and gets a stand-in.
"""

import re

from rematviz_engine.mir.lexing import edit_operands, mask_literals, memory_operands
from rematviz_engine.mir.machine_function import Instruction
from rematviz_engine.reducer.sketch import BRANCH_TARGET
from rematviz_engine.target.opcodes import opcodes
from rematviz_engine.target.registers import physical_register, register_classes, sub_register_indices
from rematviz_engine.target.releases import RELEASES
from rematviz_engine.toolchain.spelling import spelled_for

GLOBAL = "@global"
STACK_OBJECT = "%stack.0"

_HOLE = "%0"  # where a virtual register operand was
_UNKNOWN_OPCODE = "UNKNOWN_OPCODE"
_INSTRUCTION_FLAGS = re.compile(
    r"frame-setup|frame-destroy|nnan|ninf|nsz|arcp|contract|afn|reassoc|nuw|nsw|exact|nofpexcept|noconvergent|disjoint"
)
_INSTRUCTION = re.compile(r"(?:(?P<defs>[^=]*) = )?(?P<flags>(?:[a-z-]+ )*)(?P<opcode>[A-Z]\w*)(?P<operands>.*)")
_TRAILER = re.compile(
    r"(?:,? (?:debug-location|debug-instr-number|pcsections|mmra|heap-alloc-marker|cfi-type|p\w+-instr-symbol) |, !).*"
)
_UNNEEDED = re.compile(r"\b(?:killed|renamable) |(?<=\w)\((?:[spif]\d+|<[^>]*>)\)")
_NUMBER = r"-?(?:0x[0-9A-Fa-f]{1,16}|\d{1,20}(?:\.\d{0,20}(?:[eE][-+]?\d{1,3})?)?)"
_TIE = r"(?: ?\(tied-def \d{1,3}\))?"
_PLAIN = re.compile(
    rf"{_NUMBER}|{_HOLE}{_TIE}|csr_amdgpu(?:_gfx90ainsts|_si_gfx|_si_gfx_gfx90ainsts|_noregs)?"
    r"|(?:(?:sideeffect|alignstack|inteldialect|attdialect|mayload|maystore|isconvergent) ?)+",
    re.ASCII,
)
_ASM_GROUP = re.compile(
    r"(?:reguse|regdef|regdef-ec|clobber|imm|mem)(?::(?P<class>\w+))?(?: tiedto:\$\d{1,3})?", re.ASCII
)
_PHYSICAL = re.compile(
    rf"(?:(?:implicit-def|implicit|def|dead|undef|internal|early-clobber) )*\$(?P<name>\w+){_TIE}", re.ASCII
)
_SYMBOL = re.compile(
    r"(?P<flags>target-flags\(amdgpu-(?:gotprel|(?:gotprel|rel|abs)(?:32-lo|32-hi|64))\) )?"
    r"(?P<sigil>[@&])(?:[\w.$-]+|\"_*\")(?P<offset> [+-] \d{1,10})?",
    re.ASCII,
)
_WAVE32_VCC = re.compile(r"^(implicit.* \$vcc)_lo$")
_ACCESS_FLAGS = ("volatile", "non-temporal", "dereferenceable", "invariant", "load", "store")
_ORDERINGS = ("seq_cst", "acq_rel", "release", "acquire", "monotonic", "unordered")
_CONSTANT_MEMORY = ("constant-pool", "got", "jump-table")
_NEXT_ACCESS = re.compile(r"\), *\(")
_ACCESS_SIZE = re.compile(r"\((?:<(\d{1,3}) x )?[sif](\d{1,4})>?\)", re.ASCII)
_ACCESS_DETAILS = re.compile(r", (?:align|addrspace) \d{1,10}", re.ASCII)


def anonymous_pieces(row: Instruction, llvm_major: int, *, is_dump: bool) -> tuple[str, ...] | None:
    """The text around its virtual register operands, as that LLVM reads it."""
    holed = edit_operands(row.text, dict.fromkeys(range(len(row.regs)), lambda operand: _HOLE))
    lines = [line.strip() for line in holed.split("\n")]
    spelled = []
    for line in lines:
        code = mask_literals(line).strip()
        if code and not code.startswith("DBG_"):
            uncommented = line[: len(mask_literals(line).rstrip())]
            new = "}" if code == "}" else _spell_line(spelled_for(llvm_major, uncommented, is_dump=is_dump))
            if new is None:
                return None
            spelled.append(new)
    pieces = tuple("\n".join(spelled).split(_HOLE))
    return pieces if len(pieces) == len(row.regs) + 1 else None


def _spell_line(text: str) -> str | None:
    code = " ".join(mask_literals(text).split())
    opening = " {" if code.endswith("{") else ""
    head, _, accesses = code.removesuffix("{").partition("::")
    found = _INSTRUCTION.fullmatch(_UNNEEDED.sub("", _TRAILER.sub("", head)).strip())
    if not found:
        return None
    defs = _spell_operands(found["defs"] or "")
    operands = _spell_operands(found["operands"])
    if defs is None or operands is None:
        return None
    is_known = any(found["opcode"] in opcodes(release) for release in RELEASES)
    words = [
        f"{defs} =" if defs else "",
        *filter(_INSTRUCTION_FLAGS.fullmatch, found["flags"].split()),
        found["opcode"] if is_known else _UNKNOWN_OPCODE,
        operands,
        _spell_accesses(accesses),
    ]
    return " ".join(filter(None, words)) + opening


def _spell_operands(text: str) -> str | None:
    spelled = [_spell_operand(each.strip()) for each in text.split(",") if each.strip()]
    return None if None in spelled else ", ".join(filter(None, spelled))


def _spell_operand(text: str) -> str | None:
    if _PLAIN.fullmatch(text) or text in ("$noreg", "_"):
        return text
    if found := _PHYSICAL.fullmatch(text):
        return _WAVE32_VCC.sub(r"\1", text) if physical_register(found["name"]) else None
    if found := _SYMBOL.fullmatch(text):
        name = GLOBAL if found["sigil"] == "@" else '&""'
        return f"{found['flags'] or ''}{name}{found['offset'] or ''}"
    if found := _ASM_GROUP.fullmatch(text):
        return text if not found["class"] or found["class"].lower() in register_classes() else None
    if text.startswith(("%stack.", "%fixed-stack.")):
        return STACK_OBJECT
    if text.startswith("%bb."):
        return BRANCH_TARGET
    return text if text.startswith("%subreg.") and text.removeprefix("%subreg.") in sub_register_indices() else None


def _spell_accesses(text: str) -> str:
    each_alone = zip(memory_operands(f"::{text}"), _NEXT_ACCESS.split(text), strict=False)
    spelled = [_spell_access(words, access) for words, access in each_alone if words & {"load", "store"}]
    return f":: {', '.join(spelled)}" if spelled else ""


def _spell_access(words: set[str], text: str) -> str:
    """Without the IR that it points to."""
    size = _ACCESS_SIZE.search(text)
    parts = [
        *(flag for flag in _ACCESS_FLAGS if flag in words),
        *[ordering for ordering in _ORDERINGS if ordering in words][:1],
        f"(s{int(size[1] or 1) * int(size[2])})" if size else "unknown-size",
        *[f"from {memory}" for memory in _CONSTANT_MEMORY if memory in words and "store" not in words][:1],
    ]
    return f"({' '.join(parts)}{''.join(_ACCESS_DETAILS.findall(text)[:2])})"
