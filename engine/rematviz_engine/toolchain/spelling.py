"""Spell an instruction so that a given LLVM reads it, whichever LLVM printed it, and as MIR or as a dump."""

import re

_FIRST_WITH_SYMBOLIC_OPERANDS = 23

_EXTRA_INFO = {"sideeffect": 1, "alignstack": 2, "inteldialect": 4, "mayload": 8, "maystore": 16, "isconvergent": 32}
_OPERAND_KINDS = {"reguse": 1, "regdef": 2, "regdef-ec": 3, "clobber": 4, "imm": 5, "mem": 6}
_COUNT_SHIFT = 3
_TIED_SHIFT = 16
_IS_TIED = 1 << 31

_INLINE_ASM = re.compile(r'(?P<head>.*?\bINLINEASM(?:_BR)? &(?:"[^"]*"|[\w.$-]+))(?P<operands>.*)')
_DUMPED_EXTRA_INFO = re.compile(r"^((?: \[\w+\])+)")
_DUMPED_GROUP = re.compile(r"\$\d+:\[([^\]]*)\]")
_COMMENTED_NUMBER = re.compile(r"\d+ /\* ([^*]*?) \*/")
_GROUP = re.compile(
    rf"({'|'.join(sorted(_OPERAND_KINDS, key=len, reverse=True))})(?::\w+)?(?: tiedto:\$(\d+))?(?: foldable)?"
)
_NAMED_WAIT = re.compile(r"(\bS_WAIT\w*) \.\w+")
_TIE = re.compile(r"\(tied-def \d+\)")
_DUMPED_MASK = re.compile(r"<regmask [^>]*>")
_TYPE_AFTER_CLASS = re.compile(r"(?<=\w)\((?:[spif]\d+|<[^>]*>)\)")


def spelled_for(llvm_major: int, code: str, *, is_dump: bool) -> str:
    """`code` is one line, without its comment."""
    is_symbolic = not 0 < llvm_major < _FIRST_WITH_SYMBOLIC_OPERANDS
    if found := "INLINEASM" in code and _INLINE_ASM.fullmatch(code):
        return found["head"] + _asm_operands(_without_types(found["operands"], is_dump), is_symbolic)
    if not is_symbolic and "S_WAIT" in code:
        code = _NAMED_WAIT.sub(r"\1 0", code)  # To wait for everything is safe, and costs no register.
    if not is_dump:
        return code
    # An opcode makes its own ties, and LLVM asserts if one is made again.
    return _DUMPED_MASK.sub("csr_amdgpu", _TIE.sub("", _without_types(code, is_dump)))


def _without_types(code: str, is_dump: bool) -> str:
    """A dump shows those that GlobalISel's argument lowering left behind."""
    return _TYPE_AFTER_CLASS.sub("", code) if is_dump else code


def _asm_operands(operands: str, is_symbolic: bool) -> str:
    """The number of a register class differs between LLVMs, so a name is better wherever one is read."""
    operands = _DUMPED_EXTRA_INFO.sub(lambda found: ", " + " ".join(re.findall(r"\w+", found[1])), operands)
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
    is_physical_def = kind != "reguse"
    own = (
        member
        for member in members[1:]
        if not member.startswith(("!", "debug-"))
        and "$exec" not in member
        and (is_physical_def or "implicit" not in member)
    )
    return 1 + sum(1 for _ in own)
