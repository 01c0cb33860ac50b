"""The few facts taken from embedded LLVM IR: triple, function attributes and source locations."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

_TRIPLE = re.compile(r'^ *target triple *= *"([^"\n]*)"', re.M)
_DEFINITION = re.compile(r'\n *define (?P<prefix>[^@\n]*)@(?P<name>"[^"\n]*"|[\w.$-]+) *\(')
_CONVENTION = re.compile(r"\b(?:amdgpu_\w+|spir_kernel)")
_GROUP_REFERENCE = re.compile(r"#(\d+)")
_GROUP = re.compile(r"\n *attributes +#(\d+) *= *\{([^\n]*)")
_STRING_ATTRIBUTE = re.compile(r'"([^"]+)"(?: *= *"([^"]*)")?')
_SIGNATURE_TOKEN = re.compile(r'"[^"\n]*"|[(){]')
_AFTER_ATTRIBUTES = re.compile(
    r" (?:!"  # metadata
    r"|(?:section|partition|comdat|align|gc|prefix|prologue|personality)\b)"
)
_LOCATION = re.compile(r"\n *!(\d+) = (?:distinct )?!DILocation\(line: (\d{1,9})")
_DEBUG_LOCATION = re.compile(
    r"debug-location !(?:(?P<node>\d+)"  # a reference into the IR
    r"|DILocation\(line: (?P<line>\d{1,9}))"
)
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2})")


class SourceLocation(NamedTuple):
    """Where in the kernel's source an instruction came from (LLVM's `DILocation`)."""

    line: int


@dataclass(frozen=True, slots=True)
class IrFunction:
    convention: str = ""
    attributes: dict[str, str] = field(default_factory=dict)  # `optnone` too, with no value
    attributes_end: int = 0  # where in the module's text another attribute could go
    indent: int = 0


@dataclass
class IrModule:
    text: str = ""

    @cached_property
    def triple(self) -> str | None:
        found = _TRIPLE.search(self.text)
        return found[1] if found else None

    @cached_property
    def functions(self) -> dict[str, IrFunction]:
        definitions = list(_DEFINITION.finditer(self.text))
        ends = [definition.start() for definition in definitions[1:]] + [len(self.text)]
        return {
            _unescape(definition["name"]): self._read_function(definition, end)
            for definition, end in zip(definitions, ends, strict=False)
        }

    def _read_function(self, definition: re.Match[str], end: int) -> IrFunction:
        start, stop = _after_parameters(self.text, definition.end(), end)
        trailer = _AFTER_ATTRIBUTES.search(self.text, start, stop)
        convention = _CONVENTION.search(definition["prefix"])
        return IrFunction(
            convention=convention[0] if convention else "",
            attributes=self._read_attributes(self.text[start:stop]),
            attributes_end=trailer.start() if trailer else stop,
            indent=definition[0].removeprefix("\n").index("define"),
        )

    def _read_attributes(self, written: str) -> dict[str, str]:
        """Those written on the function win over those of its groups."""
        numbers = _GROUP_REFERENCE.findall(written)
        groups = [self._attribute_groups.get(number, "") for number in numbers]
        text = " ".join([*groups, written])
        attributes = dict(_STRING_ATTRIBUTE.findall(text))
        if re.search(r"\boptnone\b", text):
            attributes["optnone"] = ""
        return attributes

    @cached_property
    def _attribute_groups(self) -> dict[str, str]:
        return dict(_GROUP.findall(self.text))

    @cached_property
    def _lines_of_nodes(self) -> dict[str, str]:
        return dict(_LOCATION.findall(self.text))

    def source_location(self, instruction: str) -> SourceLocation | None:
        """None if the instruction has no location, or has line 0, which is LLVM's "no line"."""
        found = _DEBUG_LOCATION.search(instruction)
        if not found:
            return None
        line = int(found["line"] or self._lines_of_nodes.get(found["node"], 0))
        return SourceLocation(line) if line else None


def _after_parameters(text: str, start: int, end: int) -> tuple[int, int]:
    """The span between a definition's parameter list, which opened at `start`, and its body."""
    depth = 1
    closed = None
    for token in _SIGNATURE_TOKEN.finditer(text, start, end):
        if token[0] == "(":
            depth += 1
        elif token[0] == ")":
            depth -= 1
        if depth:
            continue
        if closed is None:
            closed = token.end()
        elif token[0] == "{":
            return closed, token.start()
    return start, start


def _unescape(name: str) -> str:
    escaped = name.strip('"').encode()
    raw = _ESCAPE.sub(lambda escape: bytes.fromhex(escape[1].decode()), escaped)
    return raw.decode(errors="replace")
