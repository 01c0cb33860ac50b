"""The kernels of a code object, by its metadata and their descriptors."""

import struct
from collections.abc import Iterator
from functools import cached_property

import msgspec

from rematviz_engine.binary.containers import Opener
from rematviz_engine.binary.elf import Data, Elf, Symbol, damaged
from rematviz_engine.binary.metadata import (
    BuiltKernel,
    KernelMetadata,
    Metadata,
    Unread,
    compiler_named_in,
    kernel_of,
    subtarget_of,
    target_named_in,
)
from rematviz_engine.errors import InputError
from rematviz_engine.target.pressure import AGPR_ALIGNMENT
from rematviz_engine.target.subtarget import Subtarget

_METADATA_NOTE = 32
_DESCRIPTOR = struct.Struct("<48xI12x")  # of which only COMPUTE_PGM_RSRC1 is wanted
_VGPR_BLOCKS = 0x3F
_WGP_MODE = 1 << 29
_LONGEST_QUOTE = 100

_decode = msgspec.msgpack.Decoder(Metadata).decode


def read_binary(
    data: Data, most_bytes: int, fallback_target: str | None = None
) -> Iterator[tuple[str, BuiltKernel | Unread]]:
    """Each with the name of its member, in an archive. One bad code object does not hide the rest."""
    for member in Opener(most_bytes).members(data):
        try:
            if member.why_not:
                raise InputError(member.why_not)
            kernels = list(_CodeObject(member.content).kernels(fallback_target))
        except InputError as error:
            kernels = [Unread("", error.message)]
        yield from ((member.name, kernel) for kernel in kernels)


class _CodeObject:
    def __init__(self, content: bytes) -> None:
        self._elf = Elf(content)
        if not self._elf.is_for_amdgpu:
            raise InputError("It holds code for a GPU that is not AMD's.", "no-kernel")

    @cached_property
    def _all_symbols(self) -> dict[str, Symbol]:
        return self._elf.symbols("SHT_SYMTAB")

    @cached_property
    def _exported(self) -> dict[str, Symbol]:
        return self._elf.symbols("SHT_DYNSYM")

    def kernels(self, fallback_target: str | None) -> Iterator[BuiltKernel | Unread]:
        notes = self._elf.notes("AMDGPU", _METADATA_NOTE)
        if not notes:
            message = "It has no metadata of code object version 3 or later. Give its assembly."
            raise InputError(message, "no-kernel")
        comments = (each for each in self._elf.sections if each.name == ".comment")
        compiler = compiler_named_in(b" ".join(map(self._elf.content, comments)).decode("latin-1"))
        for note in notes:
            try:
                metadata = _decode(note)
            except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
                raise damaged(
                    f"its metadata cannot be read ({str(error)[:_LONGEST_QUOTE]})"
                ) from None
            if metadata.kernels:
                target = target_named_in(metadata.target, fallback_target)
                yield from (self._kernel(each, target, compiler) for each in metadata.kernels)

    def _kernel(self, metadata: KernelMetadata, target: str, compiler: str) -> BuiltKernel | Unread:
        if metadata.uses_dynamic_stack and self._lacking:
            lacking = self._lacking[0][:_LONGEST_QUOTE]
            why = f"It is not linked yet, and may call {lacking}. Give the linked code object."
            return Unread(metadata.name, why)
        symbol = self._exported.get(metadata.symbol) or self._all_symbols.get(metadata.symbol)
        if symbol is None:
            raise damaged(f"{metadata.name[:_LONGEST_QUOTE]} has no descriptor")
        (resources,) = _DESCRIPTOR.unpack(self._elf.at_symbol(symbol, _DESCRIPTOR.size))
        is_in_cu_mode = not resources & _WGP_MODE
        subtarget = subtarget_of(target, compiler, metadata.wavefront_size, is_in_cu_mode)
        return kernel_of(
            metadata,
            target,
            compiler,
            allocated_vgprs=((resources & _VGPR_BLOCKS) + 1) * _encoding_granule(subtarget),
            is_in_cu_mode=is_in_cu_mode,
            arch_vgprs=self._arch_vgprs(metadata, subtarget) if metadata.agpr_count else None,
            may_spill_in_callees=metadata.uses_dynamic_stack
            or (metadata.private_segment_fixed_size > 0 and self._may_have_callees),
        )

    @cached_property
    def _may_have_callees(self) -> bool:
        """Each kernel has a descriptor, and no other function has."""
        symbols = self._all_symbols
        functions = (name for name, symbol in symbols.items() if symbol.is_function)
        return not symbols or any(f"{name}.kd" not in symbols for name in functions)

    @cached_property
    def _lacking(self) -> list[str]:
        symbols = self._all_symbols if self._elf.is_relocatable else {}
        return [name for name, symbol in symbols.items() if symbol.is_undefined]

    def _arch_vgprs(self, metadata: KernelMetadata, subtarget: Subtarget) -> int | None:
        """The metadata has one count for both vector banks. An unstripped symbol tells them apart."""
        symbol = self._all_symbols.get(f"{metadata.name}.num_vgpr")
        if symbol is None:
            return None
        if subtarget.processor.unified:
            padding = metadata.vgpr_count - metadata.agpr_count - symbol.value
            return symbol.value if 0 <= padding < AGPR_ALIGNMENT else None
        fits = max(symbol.value, metadata.agpr_count) == metadata.vgpr_count
        return symbol.value if fits else None


def _encoding_granule(subtarget: Subtarget) -> int:
    """The VGPRs in each block that a descriptor counts."""
    if subtarget.processor.unified:
        return 8
    for_wave_64 = 8 if subtarget.processor.name.startswith(("gfx125", "gfx12-5")) else 4
    return for_wave_64 * 64 // subtarget.wave_size
