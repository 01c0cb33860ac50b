"""Read a test's CHECK lines back as MIR. Those of update_mir_test_checks.py hold a compiler's whole output."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct

from rematviz_engine.errors import InputError
from rematviz_engine.mir.source import FunctionSource

UNUSABLE_CHECKS = "unusable-checks"
VARIABLE_MARK = "$"  # ends the name of a register that a FileCheck variable stands for

_DIRECTIVE = re.compile(
    r" *[;#] *([A-Za-z][\w-]{0,60}?)(?:-(LABEL|NEXT|SAME|NOT|DAG|EMPTY|COUNT-\d+))?:(.*)"
)
_VARIABLE = re.compile(r"\[\[([A-Za-z_]\w{0,80})(:%\[0-9\]\+)?\]\]")
_BLANK_LINE = re.compile(r"\{\{ *\$\}\}")
_ADDRESS = "{{[0-9a-f]+}}"  # of metadata
_REGENERATE = "Write them with llvm/utils/update_mir_test_checks.py, or give the compiler's output as a second file."


class Directive(NamedTuple):
    line: int
    prefix: str
    kind: str  # empty for a plain one
    pattern: str


class CheckedCode(Struct, frozen=True):
    """A variable is spelled as a named register."""

    prefix: str
    lines: dict[int, str]  # by their numbers in the upload


def labelled_prefixes(source: FunctionSource) -> list[str]:
    """Those that open a run of lines in the function's body, as the script's do."""
    found = (
        each.prefix for each in _directives(source.body, source.first_line) if each.kind == "LABEL"
    )
    return list(dict.fromkeys(found))


def read_check_lines(source: FunctionSource, prefixes: Collection[str]) -> CheckedCode:
    directives = [
        each for each in _directives(source.body, source.first_line) if each.prefix in prefixes
    ]
    if not directives:
        raise _explain_absence(source, prefixes)
    label, *rest = directives
    if label.kind != "LABEL" or not rest:
        raise refusal("are not a label with the whole function below it", label.line)
    code = _past_the_stack(rest)
    defined: set[str] = set()
    lines = {}
    for directive in code:
        if directive.kind not in ("", "NEXT"):
            raise refusal(
                f"are written by hand: line {directive.line} is a -{directive.kind}", directive.line
            )
        if (not directive.kind and directive is not code[0]) or directive.prefix != label.prefix:
            raise refusal(
                f"may skip instructions: line {directive.line} is no -NEXT of the one above",
                directive.line,
            )
        lines[directive.line] = _as_mir(directive, defined)
    return CheckedCode(label.prefix, lines)


def refusal(fault: str, line: int | None = None) -> InputError:
    return InputError(f"The CHECK lines {fault}. {_REGENERATE}", UNUSABLE_CHECKS, line)


def _directives(lines: Sequence[str], first_line: int) -> Iterator[Directive]:
    for line, text in enumerate(lines, first_line):
        if found := _DIRECTIVE.fullmatch(text):
            yield Directive(line, found[1], found[2] or "", found[3].strip())


def _explain_absence(source: FunctionSource, prefixes: Collection[str]) -> InputError:
    if others := labelled_prefixes(source):
        message = (
            f"This function's CHECK lines have the prefix {' or '.join(others[:6])}. Choose that."
        )
        return InputError(message, UNUSABLE_CHECKS)
    around = _directives((source.head + source.tail).split("\n"), 0)
    if any(each.prefix in prefixes for each in around):
        return refusal("of this function stand outside its body, so they are written by hand")
    return InputError(
        f"The function has no CHECK lines in its body. {_REGENERATE}", UNUSABLE_CHECKS
    )


def _past_the_stack(directives: list[Directive]) -> list[Directive]:
    """With --print-fixed-stack, a run of lines on the stack comes first."""
    if not directives[0].pattern.startswith("fixedStack:"):
        return directives
    starts = (at for at, each in enumerate(directives) if at and not each.kind)
    return directives[next(starts, 0) :]


def _as_mir(directive: Directive, defined: set[str]) -> str:
    if _BLANK_LINE.fullmatch(directive.pattern):
        return ""
    variables = _VARIABLE.findall(directive.pattern)
    defined.update(name for name, definition in variables if definition)
    if unknown := next((name for name, _ in variables if name not in defined), None):
        raise refusal(
            f"use [[{unknown}]] at line {directive.line}, which no line above defines",
            directive.line,
        )
    text = _VARIABLE.sub(rf"%\1{VARIABLE_MARK}", directive.pattern).replace(_ADDRESS, "0")
    if "{{" in text or "[[" in text:
        raise refusal(
            f"are written by hand: line {directive.line} has a pattern in place of some text",
            directive.line,
        )
    return text
