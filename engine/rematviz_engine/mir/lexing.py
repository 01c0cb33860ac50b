"""Find registers, blocks and memory operands in an instruction's text, and edit them in place."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

VIRTUAL_REGISTER = re.compile(
    r"%([0-9]{1,10}(?![0-9])"  # numbered
    r"|(?!(?:bb|stack|fixed-stack|const|jump-table|subreg|ir-block|ir)\.)[A-Za-z_][\w$-]*)"
)
BLOCK_REFERENCE = re.compile(r"%bb\.(\d{1,9})")

_LITERAL = re.compile(r'"[^"\n]*"|`[^`\n]*`|/\*[^*\n]*\*/|;.*')
_MEMORY_OPERANDS = re.compile(r"::.*")
_DEBUG_LINE = re.compile(r"^[ \t]*DBG_.*", re.M)
_REGISTER = re.compile(rf"(?P<name>{VIRTUAL_REGISTER.pattern})(?P<index>\.\w+)?(?P<class>:\w+)?")
_OPERAND = re.compile(
    r"(?P<flags>(?:\b(?:implicit-def|implicit|def|dead|killed|undef"
    rf"|internal|early-clobber|debug-use|renamable) +)*){_REGISTER.pattern}"
)
_MEMORY_TOKEN = re.compile(r"[()]|[%@!]?[\w.-]+")
_ANNOTATION = re.compile(
    r"\([^()]*\)"  # a tie or a type
    r"|\b(?:dead|killed|undef|renamable) "
    r"|(?:debug-\w+|mmra|pcsections) !.*"
)
_VARYING_SUFFIX = re.compile(r"(%bb\.\d+)\S*|(\$vcc)_lo")  # a block's name, or wave32's spelling
_SEPARATORS = re.compile(r"[\s,]+")
_RESPELLINGS = {
    re.compile(r"!\d+|<0x\w+>"): "!",
    re.compile(r"(?<![\w.$%])0+(?=\d+(?![\w.]))"): "",
    re.compile(r"\bimplicit def\b"): "implicit-def",
    re.compile(r"(?<=%) ?: ?\w+|(?<=[a-z\d]) : \w+"): "",  # a class, set off by spaces
}
_FLAGS = re.compile(r"(?:(?<![^ ])[a-z][a-z-]* ){2,}(?=[A-Z])")
_REGISTER_MASK = re.compile(r" csr_\w+")
_MAY_BE_RESPELLED = re.compile(r"[!<:]| -?0\d| def |csr_|[a-z] [a-z-]+ [A-Z]")


def mask_literals(text: str) -> str:
    """Blank out strings and comments, keeping every column."""
    return _LITERAL.sub(_mask_literal, text)


def _mask_literal(literal: re.Match[str]) -> str:
    if literal[0].startswith(('"', "`")):
        inside = literal[0][1:-1]
        return '"' + "_" * len(inside) + '"'
    return _spaces(literal)


def _before_memory_operands(text: str) -> str:
    return mask_literals(text).partition("::")[0]


def find_operands(text: str) -> list[re.Match[str]]:
    """One match for each slot, with the groups `flags`, `name`, `index` and `class`."""
    return list(_OPERAND.finditer(_only_slots(text)))


@lru_cache(maxsize=256)  # A def is copied many times in a row.
def find_registers(text: str) -> Sequence[re.Match[str]]:
    """As `find_operands`, but without the flags, and so several times as quick."""
    return list(_REGISTER.finditer(_only_slots(text)))


def _only_slots(text: str) -> str:
    """Blank out all else that may name a register, keeping every column."""
    masked = _MEMORY_OPERANDS.sub(_spaces, mask_literals(text))
    return (
        _DEBUG_LINE.sub(_spaces, masked) if "\n" in masked else masked
    )  # they have no slots in a bundle


def _spaces(found: re.Match[str]) -> str:
    return " " * len(found[0])


def edit_operands(text: str, edits: Mapping[int, Callable[[re.Match[str]], str]]) -> str:
    """Replace the operands in the given slots, flags and class included."""
    operands = find_operands(text)
    for slot in sorted(edits, reverse=True):
        operand = operands[slot]
        text = text[: operand.start()] + edits[slot](operand) + text[operand.end() :]
    return text


def with_flag(operand: re.Match[str], flag: str, present: bool) -> str:
    """The text of an operand that `find_operands` found, with one flag set or cleared."""
    flags = [word for word in operand["flags"].split() if word != flag]
    if present:
        flags.append(flag)
    register = operand[0].removeprefix(operand["flags"])
    return " ".join([*flags, register])


def block_references(text: str) -> list[int]:
    """The numbers of the blocks that an instruction names."""
    return [int(number) for number in BLOCK_REFERENCE.findall(_before_memory_operands(text))]


def memory_operands(text: str) -> list[set[str]]:
    """The words of each memory operand, such as `invariant` and `load`."""
    operands: list[set[str]] = []
    depth = 0
    for token in _MEMORY_TOKEN.findall(mask_literals(text).partition("::")[2]):
        if token == "(":
            depth += 1
            if depth == 1:
                operands.append(set())
        elif token == ")":
            depth -= 1
        elif depth == 1:
            operands[-1].add(token)
    return operands


def fingerprint(text: str) -> str:
    """What an instruction says, without its registers, their flags and all annotations."""
    text = _before_memory_operands(text)
    text = _OPERAND.sub(lambda operand: "%" + (operand["index"] or ""), text)
    text = _ANNOTATION.sub("", text)
    text = _without_asm_flags(text) if text.startswith("INLINEASM") else text
    text = _VARYING_SUFFIX.sub(r"\1\2", text)
    text = _SEPARATORS.sub(" ", text).strip()
    return _as_printed(text) if _MAY_BE_RESPELLED.search(text) else text


def says_the_same(first: str, second: str) -> bool:
    """Whether two instructions have one fingerprint. Most that do differ only in their registers' names."""
    return _without_names(first) == _without_names(second) or fingerprint(first) == fingerprint(
        second
    )


def differing_words(first: str, second: str) -> tuple[str, str]:
    """Of each fingerprint, what lies between the start and the end that both have."""
    ours, theirs = fingerprint(first).split(), fingerprint(second).split()
    for end in (0, -1):
        while ours and theirs and ours[end] == theirs[end]:
            del ours[end], theirs[end]
    return " ".join(ours), " ".join(theirs)


def _without_names(text: str) -> list[str]:
    return VIRTUAL_REGISTER.split(mask_literals(text))[::2]


def _without_asm_flags(text: str) -> str:
    """One follows the string, and one leads each operand. They are numbers or words, by the LLVM that prints them."""
    string, *operands = text.split(",")
    kept = (
        each
        for place, each in enumerate(operands)
        if "%" in each or "$" in each or (place and not place % 2)
    )
    return ",".join([string, *kept])


def _as_printed(text: str) -> str:
    """LLVM reads several spellings of some things, and prints one."""
    for spelling, printed in _RESPELLINGS.items():
        text = spelling.sub(printed, text)
    text = _FLAGS.sub(lambda flags: "".join(sorted(f"{flag} " for flag in flags[0].split())), text)
    return " ".join([_REGISTER_MASK.sub("", text), *_REGISTER_MASK.findall(text)])


# The width and the offset of a wide scalar load, in its text.

_LOAD = re.compile(r"\bS_LOAD_DWORDX(?P<dwords>16|8|4)_IMM [^,]+, *(?P<offset>-?\d{1,12})\b")
_ACCESS_SIZE = re.compile(r"\bload \([^()]*\)")


class ScalarLoad(NamedTuple):
    dwords: int
    offset: int  # as written; `Processor.scalar_offset_unit` gives its unit


def read_scalar_load(text: str) -> ScalarLoad | None:
    found = "S_LOAD_DWORDX" in text and _LOAD.search(text)  # The pattern is slow to fail.
    return ScalarLoad(int(found["dwords"]), int(found["offset"])) if found else None


def write_scalar_load(text: str, load: ScalarLoad) -> str:
    """The same instruction with another width and offset."""

    def rewrite(found: re.Match[str]) -> str:
        base_operand = text[found.end("dwords") : found.start("offset")]
        return f"S_LOAD_DWORDX{load.dwords}{base_operand}{load.offset}"

    rewritten = _LOAD.sub(rewrite, text, count=1)
    return _ACCESS_SIZE.sub(f"load (s{load.dwords * 32})", rewritten)
