"""What a launch relies on in an assembly: each kernel's descriptor and metadata, and the module's symbols."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from rematviz_engine.errors import InputError
from rematviz_engine.mir.yaml_loader import load_mapping
from rematviz_engine.target.subtarget import Subtarget
from rematviz_engine.toolchain.expressions import Symbols, UnknownValueError

DESCRIPTOR = re.compile(r"\.amdhsa_kernel (?P<name>[^\n]+)\n(?P<fields>.*?)\.end_amdhsa_kernel", re.S)
METADATA = re.compile(r"\n\s*\.amdgpu_metadata\n(?P<yaml>.*?)\n\s*\.end_amdgpu_metadata", re.S)

_DIRECTIVE = re.compile(r"(\.amdhsa_\w+) +([^\n;]*[^\s;])")
_OF_THE_MODULE = re.compile(r"^\s*(\.amdgcn_target|\.amdhsa_code_object_version) +(\S+)", re.M)
_SYMBOL = re.compile(r"^\s*(\.globl|\.weak|\.protected|\.hidden)\s+(\S+)", re.M)
_KERNELS = "amdhsa.kernels"
_ABSENT = "absent"

# These say what the code uses, which is what a plan is there to change.
_FOLLOW_THE_CODE = re.compile(
    r"\.(amdhsa_)?("
    r"private_segment_fixed_size|enable_private_segment|system_sgpr_private_segment_wavefront_offset"
    r"|next_free_[sv]gpr|accum_offset|reserve_vcc|reserve_flat_scratch|inst_pref_size|[sva]gpr(_spill)?_count)"
)

Fields = dict[str, str]


class Mismatch(NamedTuple):
    kernel: str | None  # None for the module
    field: str
    expected: str
    found: str


class _Argument(msgspec.Struct):
    offset: str = msgspec.field(name=".offset")


class _Kernel(msgspec.Struct):
    name: str = msgspec.field(name=".name")
    arguments: list[_Argument] = msgspec.field(name=".args", default_factory=list)


class Launch:
    def __init__(self, assembly: str, subtarget: Subtarget) -> None:
        symbols = Symbols(assembly)

        def value(written: str) -> str:
            """Where a kernel is printed above its callee, a field is an expression."""
            try:
                return str(symbols.evaluate(written, subtarget))
            except UnknownValueError:
                return written

        self.kernels: dict[str | None, Fields] = {
            found["name"].strip().strip('"'): {key: value(text) for key, text in _DIRECTIVE.findall(found["fields"])}
            for found in DESCRIPTOR.finditer(assembly)
        }
        self.module: Fields = dict(_OF_THE_MODULE.findall(assembly))
        self.module |= {f"{directive} {symbol}": "there" for directive, symbol in _SYMBOL.findall(assembly)}
        if found := METADATA.search(assembly):
            metadata = _load_metadata(found["yaml"])
            for kernel in metadata.pop(_KERNELS, ()):
                self.kernels.setdefault(kernel[".name"], {}).update(_flattened(kernel))
            self.module |= {key: str(value) for key, value in metadata.items()}

    def mismatches(self, expected: "Launch", only: str | None = None) -> Iterator[Mismatch]:
        """With `only`, of that kernel alone."""
        if only is None:
            yield from _compare(None, expected.module, self.module)
        for name in [only] if only else dict.fromkeys([*expected.kernels, *self.kernels]):
            yield from _compare(name, expected.kernels.get(name, {}), self.kernels.get(name, {}))


def _load_metadata(text: str) -> dict[str, Any]:
    """A Triton kernel's comes from the user."""
    try:
        metadata = load_mapping(text, line=1)
        msgspec.convert(metadata.get(_KERNELS, []), list[_Kernel])
    except (InputError, msgspec.ValidationError) as error:
        raise InputError(f"The metadata in the assembly is damaged: {str(error).rstrip('.')}.", "syntax") from None
    return metadata


def _flattened(kernel: dict[str, Any]) -> Fields:
    arguments = {f"the argument at offset {each['.offset']}": _described(each) for each in kernel.get(".args", ())}
    return {key: str(value) for key, value in kernel.items() if key != ".args"} | arguments


def _described(argument: dict[str, str]) -> str:
    return ", ".join(f"{key} {value}" for key, value in sorted(argument.items()) if key != ".offset")


def _compare(kernel: str | None, expected: Fields, found: Fields) -> Iterator[Mismatch]:
    for field in dict.fromkeys([*expected, *found]):
        if expected.get(field) != found.get(field) and not _FOLLOW_THE_CODE.fullmatch(field):
            yield Mismatch(kernel, field, expected.get(field, _ABSENT), found.get(field, _ABSENT))
