"""Finding virtual registers, blocks and memory operands in an instruction's text, and editing them in place."""

import re
from collections.abc import Callable, Mapping

VIRTUAL_REGISTER = re.compile(
    r"%([0-9]{1,10}(?![0-9])|(?!(?:bb|stack|fixed-stack|const|jump-table|subreg|ir-block|ir)\.)[A-Za-z_][\w$-]*)"
)
BLOCK_REFERENCE = re.compile(r"%bb\.(\d{1,9})")

_LITERAL = re.compile(r'"[^"\n]*"|`[^`\n]*`|/\*[^*\n]*\*/|;.*')
_MEMORY_OPERANDS = re.compile(r"::.*")
_DEBUG_LINE = re.compile(r"^[ \t]*DBG_.*", re.M)
_OPERAND = re.compile(
    r"(?P<flags>(?:\b(?:implicit-def|implicit|def|dead|killed|undef|internal|early-clobber|debug-use|renamable) +)*)"
    rf"(?P<name>{VIRTUAL_REGISTER.pattern})(?P<index>\.\w+)?(?P<class>:\w+)?"
)


def mask_literals(text: str) -> str:
    """Blank out strings and comments, keeping every column."""

    def mask(literal: re.Match[str]) -> str:
        return f'"{"_" * (len(literal[0]) - 2)}"' if literal[0][0] in '"`' else " " * len(literal[0])

    return _LITERAL.sub(mask, text)


def find_operands(text: str) -> list[re.Match[str]]:
    """One match for each slot, with the groups `flags`, `name`, `index` and `class`."""
    masked = _MEMORY_OPERANDS.sub(_spaces, mask_literals(text))
    if "\n" in masked:
        masked = _DEBUG_LINE.sub(_spaces, masked)  # they have no slots in a bundle
    return list(_OPERAND.finditer(masked))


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
    others = [word for word in operand["flags"].split() if word != flag]
    return " ".join([*others, *([flag] if present else []), operand[0][len(operand["flags"]) :]])


def block_references(text: str) -> list[int]:
    return [int(number) for number in BLOCK_REFERENCE.findall(mask_literals(text).partition("::")[0])]


def memory_operands(text: str) -> list[set[str]]:
    """The words of each memory operand, such as `invariant` and `load`."""
    operands: list[set[str]] = []
    depth = 0
    for token in re.findall(r"[()]|[%@!]?[\w.-]+", mask_literals(text).partition("::")[2]):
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
    """What an instruction says once its registers, their flags and all annotations are set aside."""
    head = _OPERAND.sub(lambda operand: "%" + (operand["index"] or ""), mask_literals(text).partition("::")[0])
    head = re.sub(r"\([^()]*\)|\b(?:dead|killed|undef|renamable) |(?:debug-\w+|mmra|pcsections) !.*", "", head)
    return re.sub(r"[\s,]+", " ", re.sub(r"(%bb\.\d+)\S*|(\$vcc)_lo", r"\1\2", head)).strip()
