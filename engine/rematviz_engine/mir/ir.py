"""The few facts that the analysis takes from embedded LLVM IR: triple, function attributes and source lines."""

import re
from dataclasses import dataclass, field
from functools import cached_property

_TRIPLE = re.compile(r'^ *target triple *= *"([^"\n]*)"', re.M)
_DEFINITION = re.compile(r'\n *define ([^@\n]*)@("[^"\n]*"|[\w.$-]+) *\(')
_GROUP = re.compile(r"\n *attributes +#(\d+) *= *\{([^\n]*)")
_STRING_ATTRIBUTE = re.compile(r'"([^"]+)"(?: *= *"([^"]*)")?')
_SIGNATURE_TOKEN = re.compile(r'"[^"\n]*"|[(){]')
_AFTER_ATTRIBUTES = re.compile(r" (?:!|(?:section|partition|comdat|align|gc|prefix|prologue|personality)\b)")
_LOCATION = re.compile(r"\n *!(\d+) = (?:distinct )?!DILocation\(line: (\d{1,9})")
_DEBUG_LOCATION = re.compile(r"debug-location !(?:(\d+)|DILocation\(line: (\d{1,9}))")


@dataclass(frozen=True, slots=True)
class IrFunction:
    convention: str = ""
    attributes: dict[str, str] = field(default_factory=dict)  # `optnone` is here too, with no value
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
        text = self.text
        groups = dict(_GROUP.findall(text))
        definitions = list(_DEFINITION.finditer(text))
        ends = [definition.start() for definition in definitions[1:]] + [len(text)]
        functions = {}
        for definition, end in zip(definitions, ends, strict=False):
            start, stop = _after_parameters(text, definition.end(), end)
            written = text[start:stop]
            trailer = _AFTER_ATTRIBUTES.search(text, start, stop)
            written = " ".join([*(groups.get(number, "") for number in re.findall(r"#(\d+)", written)), written])
            attributes = dict(_STRING_ATTRIBUTE.findall(written))
            if re.search(r"\boptnone\b", written):
                attributes["optnone"] = ""
            convention = re.search(r"\b(?:amdgpu_\w+|spir_kernel)", definition[1])
            functions[_unescape(definition[2])] = IrFunction(
                convention[0] if convention else "",
                attributes,
                trailer.start() if trailer else stop,
                definition[0].index("define") - 1,
            )
        return functions

    @cached_property
    def _lines_of_locations(self) -> dict[str, str]:
        return dict(_LOCATION.findall(self.text))

    def source_line(self, instruction: str) -> int:
        """The line of the kernel's source that an instruction came from, or 0."""
        found = _DEBUG_LOCATION.search(instruction)
        return int(found[2] or self._lines_of_locations.get(found[1], 0)) if found else 0


def _after_parameters(text: str, start: int, end: int) -> tuple[int, int]:
    """The part of a definition between its parameter list, which opened just before `start`, and its body."""
    depth, closed = 1, None
    for token in _SIGNATURE_TOKEN.finditer(text, start, end):
        depth += (token[0] == "(") - (token[0] == ")")
        if not depth and closed is None:
            closed = token.end()
        elif not depth and token[0] == "{":
            return closed or start, token.start()
    return start, start


def _unescape(name: str) -> str:
    raw = re.sub(rb"\\([0-9A-Fa-f]{2})", lambda escape: bytes.fromhex(escape[1].decode()), name.strip('"').encode())
    return raw.decode(errors="replace")
