"""Where the functions, loops and variables of HIP or OpenCL source stand in its text.

It reads brackets and plain declarations, and expands no macro. What it cannot read gets no edit, and
an edit that it misplaces is refused by the compiler.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property

from msgspec import Struct

_NOT_CODE = re.compile(
    r"""//(?:\\\n|[^\n])*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|(?<!\w)'(?:\\.|[^'\\\n])*'"""
    r"|^[ \t]*#(?:\\\n|/\*.*?\*/|[^\n])*",
    re.S | re.M,
)
_OPENERS = {")": "(", "}": "{", "]": "["}
_NAME_BEFORE = re.compile(r"(\w+)\s*(?:<[^;{}()]*>\s*)?$")
_BODY_AFTER = re.compile(r"\s*(?:(?:const|noexcept)\s*)*\{")
_LOOP = re.compile(r"\b(?:(?:for|while)\s*\(|do\s*\{)")
_GOES_ON = re.compile(r"\s*(?:[;,]|(?:else|while)\b)")
_BLANKS = re.compile(r"\s*")
_DECLARATION = re.compile(r"\s*(?P<type>(?:[\w:]+\s+)*?[\w:]+)(?=\s*\*|\s+\w+\s*(?:=|$))")
_DECLARATOR = re.compile(r"\s*(?P<stars>\*[\s\w*]*?)?\b(?P<name>\w+)\s*(?:=(?P<value>.*))?", re.S)
# With one of these, a variable may not be the work-item's own, or the statement declares none.
_NOT_PRIVATE = re.compile(
    r"\b(static|extern|volatile|constexpr|__shared__|__constant__|typedef|using|return|else|do|case"
    r"|goto|default)\b"
)
_LONGEST_NAME = 300


class Definition(Struct, frozen=True):
    """Of a function. Its head reaches from `start` to its name."""

    name: str
    start: int
    name_start: int
    parameters: range  # within their brackets
    body: range  # likewise


class SourceLoop(Struct, frozen=True):
    start: int  # of its keyword
    body: range
    has_braces: bool


class Variable(Struct, frozen=True):
    """A parameter that is passed by value, or a local variable with an initializer."""

    name: str
    type: range
    name_start: int
    stars: str  # with the qualifiers among them
    value: range | None  # None for a parameter
    scope: range


class Outline:
    def __init__(self, text: str) -> None:
        self.text = text
        self.code = _NOT_CODE.sub(lambda found: re.sub(r"[^\n]", " ", found[0]), text)
        self._line_starts = [0, *(found.end() for found in re.finditer("\n", text))]
        self._closing = _match_brackets(self.code)

    def line_of(self, offset: int) -> int:
        return bisect_right(self._line_starts, offset)

    def start_of_line(self, line: int) -> int:
        return self._line_starts[min(line, len(self._line_starts)) - 1]

    def lines_of(self, start: int, end: int) -> range:
        return range(self.line_of(start), self.line_of(end) + 1)

    def code_in(self, span: range) -> str:
        return self.code[span.start : span.stop]

    def indent_at(self, offset: int) -> str:
        line = self.text[self.start_of_line(self.line_of(offset)) : offset]
        return line[: len(line) - len(line.lstrip())]

    def begins_its_line(self, offset: int) -> bool:
        return not self.text[self.start_of_line(self.line_of(offset)) : offset].strip()

    def next_code(self, offset: int) -> int:
        blanks = _BLANKS.match(self.code, offset)
        return blanks.end() if blanks else offset

    @cached_property
    def definitions(self) -> list[Definition]:
        found: list[Definition] = []
        for opening, closing in sorted(self._closing.items()):
            if self.code[opening] != "(" or (found and opening < found[-1].body.stop):
                continue
            body = _BODY_AFTER.match(self.code, closing + 1)
            name = body and _NAME_BEFORE.search(self.code, max(opening - _LONGEST_NAME, 0), opening)
            if body and name and body.end() - 1 in self._closing:
                start = 1 + max(self.code.rfind(mark, 0, name.start()) for mark in ";{}")
                inside = range(body.end(), self._closing[body.end() - 1])
                parameters = range(opening + 1, closing)
                found.append(Definition(name[1], start, name.start(), parameters, inside))
        return found

    def definition_at(self, line: int) -> Definition | None:
        for each in self.definitions:
            if line in self.lines_of(self.next_code(each.start), each.body.stop):
                return each
        return None

    @cached_property
    def loops(self) -> list[SourceLoop]:
        found = []
        for keyword in _LOOP.finditer(self.code):
            start = keyword.end() - 1
            if self.code[start] == "(":
                start = self.next_code(self._closing.get(start, len(self.code)) + 1)
            if self.code.startswith("{", start) and start in self._closing:
                body = range(start + 1, self._closing[start])
                found.append(SourceLoop(keyword.start(), body, has_braces=True))
            elif not self.code.startswith(";", start):  # That one ends a `do`.
                body = range(start, self._end_of_statement(start))
                found.append(SourceLoop(keyword.start(), body, has_braces=False))
        return found

    def _end_of_statement(self, at: int) -> int:
        while at < len(self.code) and self.code[at] not in ";}":
            if self.code[at] == "{":
                return self._closing.get(at, at)
            at = self._closing.get(at, at) + 1
        return at

    def statements(self, block: range) -> Iterator[tuple[range, range]]:
        """Each that ends in a semicolon, with the block that holds it. Inner blocks are included."""
        start = at = block.start
        while at < block.stop:
            end = self._closing.get(at, at)
            if self.code[at] == "{":
                yield from self.statements(range(at + 1, end))
            elif self.code[at] == ";":
                yield range(self.next_code(start), at), block
            if self.code[at] in "{;":
                start = end + 1
            at = end + 1

    def ends_of_statements(self, block: range) -> Iterator[int]:
        """The places between the block's own statements, where one more could stand."""
        at = block.start
        while at < block.stop:
            is_an_end = self.code[at] in "{;"
            at = self._closing.get(at, at) + 1
            if is_an_end and not _GOES_ON.match(self.code, at):
                yield at

    def variables(self, function: Definition) -> Iterator[Variable]:
        for parameter in self._parted(function.parameters):
            yield from self._declared(parameter, function.body, is_parameter=True)
        for statement, block in self.statements(function.body):
            yield from self._declared(statement, range(statement.stop, block.stop))

    def _declared(
        self, span: range, scope: range, is_parameter: bool = False
    ) -> Iterator[Variable]:
        first, *others = self._parted(span)
        declared = _DECLARATION.match(self.code, first.start, first.stop)
        if not declared or _NOT_PRIVATE.search(declared["type"]):
            return
        for part in (range(declared.end(), first.stop), *others):
            found = _DECLARATOR.fullmatch(self.code, part.start, part.stop)
            if found and (is_parameter or found["value"]):
                yield Variable(
                    name=found["name"],
                    type=range(*declared.span("type")),
                    name_start=found.start("name"),
                    stars=found["stars"] or "",
                    value=None if is_parameter else range(*found.span("value")),
                    scope=scope,
                )

    def _parted(self, span: range) -> list[range]:
        """At the commas outside brackets."""
        parts = []
        start = at = span.start
        while at < span.stop:
            if self.code[at] == ",":
                parts.append(range(start, at))
                start = at + 1
            at = self._closing.get(at, at) + 1
        return [*parts, range(start, span.stop)]


def _match_brackets(code: str) -> dict[int, int]:
    closing = {}
    open_ones: dict[str, list[int]] = {opener: [] for opener in _OPENERS.values()}
    for found in re.finditer(r"[(){}\[\]]", code):
        if found[0] in open_ones:
            open_ones[found[0]].append(found.start())
        elif waiting := open_ones[_OPENERS[found[0]]]:
            closing[waiting.pop()] = found.start()
    return closing
