"""The few facts taken from embedded LLVM IR: triple, function attributes, and what made it."""

import re
from functools import cached_property

import msgspec
from msgspec import Struct

from rematviz_engine.mir.debug_info import DebugInfo
from rematviz_engine.mir.escapes import unescape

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
_CLANG = re.compile(r"clang version (\d{1,3})\.")
_DYNAMIC_LDS = re.compile(r"\n *(@[\w.$]+) = external [^\n]*addrspace\(3\) global \[0 x ")
_SYMBOL = re.compile(r"@[\w.$]+")
_SYNC_SCOPE = re.compile(r' syncscope\("([^"]*)"\)')
_HIP_SIZES = "1,1024"
_OPENCL_SIZES = "1,256"


class IrFunction(Struct, frozen=True):
    convention: str = ""
    attributes: dict[str, str] = {}  # `optnone` too, with no value
    attributes_end: int = 0  # where in the module's text another attribute could go
    indent: int = 0
    parameters: slice = msgspec.field(default_factory=lambda: slice(0))  # of the module's text
    body: slice = msgspec.field(
        default_factory=lambda: slice(0)
    )  # likewise, with what follows the last function


class IrModule(Struct, dict=True):
    text: str = ""

    @cached_property
    def debug(self) -> DebugInfo:
        return DebugInfo(self.text)

    @cached_property
    def triple(self) -> str | None:
        found = _TRIPLE.search(self.text)
        return found[1] if found else None

    @cached_property
    def functions(self) -> dict[str, IrFunction]:
        definitions = list(_DEFINITION.finditer(self.text))
        ends = [definition.start() for definition in definitions[1:]] + [len(self.text)]
        return {
            unescape(definition["name"]): self._read_function(definition, end)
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
            parameters=slice(definition.end(), start),
            body=slice(stop, end),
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
    def clang_major(self) -> int | None:
        found = _CLANG.search(self.text)
        return int(found[1]) if found else None

    @cached_property
    def is_from_triton(self) -> bool:
        return 'producer: "triton"' in self.text or "@global_smem = " in self.text

    @cached_property
    def sync_scopes(self) -> list[str]:
        """By the numbers that LLVM gives them when it reads this text. The system's has no name."""
        return list(dict.fromkeys(["singlethread", "", *_SYNC_SCOPE.findall(self.text)]))

    @cached_property
    def is_unoptimized(self) -> bool:
        """As clang's front end leaves it. The optimizer marks each kernel `unnamed_addr`, and -O0 `optnone`."""
        for function in self.functions.values() if self.clang_major else ():
            signature = self.text[function.parameters.stop : function.body.start]
            is_marked = "unnamed_addr" in signature or "optnone" in function.attributes
            if function.convention and not is_marked and " = alloca " in self.text[function.body]:
                return True
        return False

    def has_default_size(self, function: IrFunction) -> bool:
        """Clang writes a bound on the work-group size of each kernel, also where its author gave none."""
        if not self.clang_major or self.is_from_triton:
            return False
        is_opencl = "!kernel_arg_" in self.text[function.parameters.stop : function.body.start]
        return function.attributes.get("amdgpu-flat-work-group-size") == (
            _OPENCL_SIZES if is_opencl else _HIP_SIZES
        )

    def uses_dynamic_lds(self, function: IrFunction) -> bool:
        """An `extern __shared__` array, or a kernel's `__local` pointer. The launch sets the size of both."""
        if function.convention and "addrspace(3)" in self.text[function.parameters]:
            return True
        arrays = self._dynamic_lds_arrays
        return bool(arrays) and not arrays.isdisjoint(_SYMBOL.findall(self.text[function.body]))

    @cached_property
    def _dynamic_lds_arrays(self) -> set[str]:
        return (
            set(_DYNAMIC_LDS.findall(self.text))
            if "addrspace(3) global [0 x " in self.text
            else set()
        )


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
