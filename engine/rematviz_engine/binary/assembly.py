"""The kernels of assembly that comes with nothing else."""

import re
from collections.abc import Iterator
from dataclasses import replace

import msgspec

from rematviz_engine.binary.metadata import (
    BuiltKernel,
    Counts,
    KernelMetadata,
    Metadata,
    Unread,
    compiler_named_in,
    kernel_of,
    subtarget_of,
    target_named_in,
)
from rematviz_engine.errors import InputError
from rematviz_engine.llvm.assembly import Assembly, Symbols, UnknownValueError
from rematviz_engine.llvm.launch import ARGUMENT, DESCRIPTOR, DIRECTIVE, METADATA
from rematviz_engine.mir.header import load_mapping
from rematviz_engine.names import demangled

_WHAT_TO_GIVE = (
    "Give the linked program, or install ROCm's device libraries if it is theirs (rematviz setup)."
)

_IS_ASSEMBLY = re.compile(r"(?m)^[ \t]*\.(amdgcn_target|amd_amdgpu_isa|amdhsa_kernel) ")
_TARGET = re.compile(r'(?m)^[ \t]*\.(?:amdgcn_target|amd_amdgpu_isa) +"([^"\n]*)"')
_IDENT = re.compile(r"\.ident\s[^\n]*")
_NEXT_IN_BUNDLE = re.compile(r"(?m)^# __CLANG_OFFLOAD_BUNDLE____START__ .*")
_TELLING_ARGUMENT = re.compile(r"dynamic|\.type_name")
_NO_ARGUMENTS = re.compile(r"(?m)\.args:$(?!\n      - )")


def is_assembly(text: str) -> bool:
    return bool(_IS_ASSEMBLY.search(text)) and "\nbody:" not in text and "\ndefine " not in text


def read_assembly(
    text: str, fallback_target: str | None = None, compiler: str | None = None
) -> Iterator[BuiltKernel | Unread]:
    """Clang writes the assembly of several targets into one file."""
    for part in _NEXT_IN_BUNDLE.split(text.replace("\r\n", "\n")):
        if _IS_ASSEMBLY.search(part):
            yield from _Module(part, compiler).kernels(fallback_target)


def _load_metadata(text: str) -> Metadata:
    """Without the arguments that tell us nothing, which are most of its lines."""
    telling = ARGUMENT.sub(lambda each: each[0] if _TELLING_ARGUMENT.search(each[0]) else "", text)
    if telling != text:
        telling = _NO_ARGUMENTS.sub(".args: []", telling)
    try:
        return msgspec.convert(load_mapping(telling, line=1), Metadata, strict=False)
    except (InputError, msgspec.ValidationError) as error:
        message = f"The metadata in the assembly is damaged: {str(error).rstrip('.')}."
        raise InputError(message, "syntax") from None


class _Module:
    def __init__(self, text: str, compiler: str | None) -> None:
        self._text = text
        self._compiler = compiler or compiler_named_in(" ".join(_IDENT.findall(text)))
        self._assembly = Assembly(self._compiler, text)
        self._symbols = Symbols(text)
        self._descriptors = {name.strip('" '): fields for name, fields in DESCRIPTOR.findall(text)}

    def kernels(self, fallback_target: str | None) -> Iterator[BuiltKernel | Unread]:
        found = METADATA.search(self._text)
        if found is None:
            why = "It is cut short" if self._descriptors else "It is not for the triple amdhsa"
            raise InputError(f"The assembly has no metadata. {why}.", "no-kernel")
        named = _TARGET.search(self._text)
        target = target_named_in(named[1] if named else "", fallback_target)
        for metadata in _load_metadata(found["yaml"]).kernels:
            try:
                yield self._kernel(metadata, target)
            except UnknownValueError as error:
                yield Unread(metadata.name, f"The assembly does not give {error}.")

    def _kernel(self, metadata: KernelMetadata, target: str) -> BuiltKernel | Unread:
        name = metadata.name
        if undefined := self._assembly.undefined_callees(name):
            callee = demangled(undefined[0])[:100]
            why = f"It calls {callee}, which nothing defines, so linking will change its figures."
            return Unread(name, f"{why} {_WHAT_TO_GIVE}")
        fields = dict(DIRECTIVE.findall(self._descriptors.get(name, "")))
        if ".amdhsa_next_free_vgpr" not in fields:
            raise UnknownValueError("its descriptor")
        is_in_cu_mode = fields.get(".amdhsa_workgroup_processor_mode") == "0"
        subtarget = subtarget_of(target, self._compiler, metadata.wavefront_size, is_in_cu_mode)
        allocated = self._symbols.evaluate(fields[".amdhsa_next_free_vgpr"], subtarget)
        kernel = kernel_of(
            metadata, target, self._compiler, allocated_vgprs=allocated, is_in_cu_mode=is_in_cu_mode
        )
        if not self._assembly.states_figures_of(name):
            return kernel
        stated = self._assembly.read(name, subtarget)
        counts = Counts(
            vgprs=stated.vgprs,
            agprs=stated.agprs,
            sgprs=stated.sgprs,
            scratch_bytes=stated.scratch_bytes,
            spills=stated.spills,
            has_dynamic_stack=stated.has_dynamic_stack,
            occupancy=stated.occupancy or kernel.counts.occupancy,
            is_occupancy_stated=bool(stated.occupancy),
            spilling_callees=tuple(stated.spilling_callees),
        )
        return replace(kernel, counts=counts, assembled=stated)
