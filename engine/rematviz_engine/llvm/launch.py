"""What a launch relies on in an assembly: each kernel's descriptor and metadata, and the symbols.

LLVM is known to forget some of that when it prints MIR and reads it back. It is put back here.
"""

import re
from collections.abc import Iterator
from enum import StrEnum
from typing import Any, NamedTuple

import msgspec

from rematviz_engine.errors import InputError
from rematviz_engine.llvm.assembly import Symbols, UnknownValueError
from rematviz_engine.mir.header import argument_registers, load_mapping
from rematviz_engine.mir.ir import IrModule
from rematviz_engine.mir.machine_function import Function
from rematviz_engine.target.subtarget import Subtarget

DESCRIPTOR = re.compile(r"(?s)\.amdhsa_kernel (?P<name>[^\n]+)\n(?P<fields>.*?)\.end_amdhsa_kernel")
METADATA = re.compile(r"\n\s*\.amdgpu_metadata\n(?P<yaml>.*?)\n\s*\.end_amdgpu_metadata", re.S)

DIRECTIVE = re.compile(r"(\.amdhsa_\w+) +([^\n;]*[^\s;])")
_OF_THE_MODULE = re.compile(r"^\s*(\.amdgcn_target|\.amdhsa_code_object_version) +(\S+)", re.M)
_SYMBOL = re.compile(r"^\s*(\.globl|\.weak|\.protected|\.hidden)\s+(\S+)", re.M)
_KERNELS = "amdhsa.kernels"
_ABSENT = "absent"

# These say what the code uses, which is what a plan is there to change.
_FOLLOW_THE_CODE = re.compile(
    r"\.(amdhsa_)?(private_segment_fixed_size|enable_private_segment|next_free_[sv]gpr|accum_offset"
    r"|system_sgpr_private_segment_wavefront_offset|reserve_vcc|reserve_flat_scratch|inst_pref_size"
    r"|[sva]gpr(_spill)?_count)"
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

        self.kernels: dict[str | None, Fields] = {}
        for name, text in DESCRIPTOR.findall(assembly):
            fields = {key: value(written) for key, written in DIRECTIVE.findall(text)}
            self.kernels[name.strip().strip('"')] = fields
        self.module: Fields = dict(_OF_THE_MODULE.findall(assembly))
        for directive, symbol in _SYMBOL.findall(assembly):
            self.module[f"{directive} {symbol}"] = "there"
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
        message = f"The metadata in the assembly is damaged: {str(error).rstrip('.')}."
        raise InputError(message, "syntax") from None
    return metadata


def _flattened(kernel: dict[str, Any]) -> Fields:
    fields = {key: str(value) for key, value in kernel.items() if key != ".args"}
    for argument in kernel.get(".args", ()):
        facts = (f"{key} {value}" for key, value in sorted(argument.items()) if key != ".offset")
        fields[f"the argument at offset {argument['.offset']}"] = ", ".join(facts)
    return fields


def _compare(kernel: str | None, expected: Fields, found: Fields) -> Iterator[Mismatch]:
    for field in dict.fromkeys([*expected, *found]):
        if expected.get(field) != found.get(field) and not _FOLLOW_THE_CODE.fullmatch(field):
            yield Mismatch(kernel, field, expected.get(field, _ABSENT), found.get(field, _ABSENT))


_FIRST_THAT_READS_PRELOADS = 22
_GENERATION_THAT_PADS = 11
_SYSTEM_SGPRS = "workGroupID[XYZ]|workGroupInfo|privateSegmentWaveByteOffset"
_PRELOAD_COUNT = re.compile(r"^ +numKernargPreloadSGPRs: *0\n", re.M)
_USER_SGPR_COUNT = re.compile(r"(?P<key>\.amdhsa_user_sgpr_count )[^\n]+")
ARGUMENT = re.compile(r"^      - \..*\n(?:        \..*\n)*", re.M)
_OFFSET = re.compile(r"\.offset: +(\d+)")
_MIR_FENCE = re.compile(r"(?<=ATOMIC_FENCE )(?P<ordering>\d+), (?P<scope>\d+)")
_IR_FENCE = re.compile(r'\n +fence (?:syncscope\("([^"]*)"\) )?(\w+)')
_ORDERINGS = {"acquire": "4", "release": "5", "acq_rel": "6", "seq_cst": "7"}
_DYNAMIC_LDS_SIZE_OFFSET = 120  # from the first hidden argument, in code objects 5 and 6


class Loss(StrEnum):
    """Each is named as the assembly names it."""

    USER_SGPR_COUNT = ".amdhsa_user_sgpr_count"
    DYNAMIC_LDS_SIZE = "hidden_dynamic_lds_size"


class UserSgprs(NamedTuple):
    """The hardware puts the system SGPRs, such as the work-group's ID, right above the user SGPRs."""

    needed: int  # by where the code reads the first system SGPR
    named: int  # by the arguments that the MIR lists

    @property
    def padding(self) -> int:
        return self.needed - self.named


def user_sgprs(head: str) -> UserSgprs | None:
    """From a kernel's YAML. None if it lists no system SGPR."""
    system = []
    named = 0
    for name, register in argument_registers(head).items():
        numbers = list(map(int, re.findall(r"sgpr(\d+)", register)))
        if re.fullmatch(_SYSTEM_SGPRS, name):
            system += numbers
        else:
            named += len(numbers)
    return UserSgprs(min(system), named) if system else None


def pads_user_sgprs(generation: int) -> bool:
    """Some gfx11 processors work round a hardware bug by starting with 16 SGPRs."""
    return generation == _GENERATION_THAT_PADS


def with_padding_declared(head: str, llvm_major: int) -> str:
    """LLVM counts preloaded arguments among the user SGPRs, and on gfx11 does nothing else with them."""
    if llvm_major < _FIRST_THAT_READS_PRELOADS or "firstKernArgPreloadReg" in head:
        return head
    sgprs = user_sgprs(head)
    if not sgprs or sgprs.padding <= 0:
        return head
    first = f"firstKernArgPreloadReg: {{ reg: '$sgpr{sgprs.named}' }}"
    declared = rf"\1numKernargPreloadSGPRs: {sgprs.padding}\n\1argumentInfo:\n\2{first}\n\2"
    return re.sub(r"(?m)^( +)argumentInfo: *\n( +)", declared, _PRELOAD_COUNT.sub("", head))


def fence_scopes(ir: IrModule, function: Function) -> dict[str, str] | None:
    """The number of each fence's scope once this IR is read, by its old one. None if unclear.

    MIR gives a scope by its number, and each run of LLVM numbers the scopes as it meets them. Read
    back as it is, a fence for the work-group can become one for the wave, and lose its waits.
    """
    if not any(shape.opcode == "ATOMIC_FENCE" for shape in function.shapes):
        return {}
    in_mir = [fence for row in function.rows for fence in _MIR_FENCE.findall(row.text)]
    written = _IR_FENCE.findall(ir.text[ir.functions[function.name].body])
    in_ir = [(_ORDERINGS.get(order), str(ir.sync_scopes.index(scope))) for scope, order in written]
    old = {scope for _, scope in in_mir}
    new = {scope for _, scope in in_ir}
    if len(old) == len(new) == 1:
        return {old.pop(): new.pop()}
    if [ordering for ordering, _ in in_mir] != [ordering for ordering, _ in in_ir]:
        return None
    pairs = {(ours, theirs) for (_, ours), (_, theirs) in zip(in_mir, in_ir, strict=True)}
    return dict(pairs) if len(pairs) == len(old) == len(new) else None


def with_fence_scopes(mir: str, scopes: dict[str, str]) -> str:
    return _MIR_FENCE.sub(
        lambda fence: f"{fence['ordering']}, {scopes.get(fence['scope'], fence['scope'])}", mir
    )


def with_user_sgpr_count(assembly: str, kernel: str, count: int) -> str:
    def restore(descriptor: re.Match[str]) -> str:
        if descriptor["name"].strip().strip('"') != kernel:
            return descriptor[0]
        return _USER_SGPR_COUNT.sub(rf"\g<key>{count}", descriptor[0])

    return DESCRIPTOR.sub(restore, assembly)


def with_dynamic_lds_size(assembly: str, kernel: str) -> str:
    """For a kernel that uses dynamic LDS. One with no hidden arguments lacks this one too."""
    metadata = METADATA.search(assembly)
    if metadata is None:
        return assembly
    own_name = re.compile(rf"^    \.name: +(!str )?'?{re.escape(kernel)}'?$", re.M)
    entries = re.split(r"(?m)^(?=  - )", metadata["yaml"])
    restored = (_with_hidden_argument(each) if own_name.search(each) else each for each in entries)
    return assembly[: metadata.start("yaml")] + "".join(restored) + assembly[metadata.end("yaml") :]


def _with_hidden_argument(entry: str) -> str:
    arguments = {}
    for argument in ARGUMENT.finditer(entry):
        if offset := _OFFSET.search(argument[0]):
            arguments[int(offset[1])] = argument
    hidden = (offset for offset, each in arguments.items() if "hidden_block_count_x" in each[0])
    first_hidden = next(hidden, None)
    if first_hidden is None or f"kind:     {Loss.DYNAMIC_LDS_SIZE}" in entry:
        return entry
    place = first_hidden + _DYNAMIC_LDS_SIZE_OFFSET
    end = arguments[max(each for each in arguments if each < place)].end()
    added = (
        f"      - .offset:         {place}\n"
        "        .size:           4\n"
        f"        .value_kind:     {Loss.DYNAMIC_LDS_SIZE}\n"
    )
    return entry[:end] + added + entry[end:]
