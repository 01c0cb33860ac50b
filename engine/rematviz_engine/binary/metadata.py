"""A kernel's metadata, as a code object and assembly both hold it, and the figures that follow."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct, field, structs

from rematviz_engine.assess.built import describe_build
from rematviz_engine.errors import InputError
from rematviz_engine.llvm.assembly import Assembled, Spills
from rematviz_engine.llvm.compiler import llvm_major
from rematviz_engine.options.options import parse_target
from rematviz_engine.options.settings import SettingName, Settings, Source, Sourced
from rematviz_engine.record.schema import Built
from rematviz_engine.target.limits import MAX_WORK_GROUP_SIZE, WORK_GROUP_SIZE, compute_limits
from rematviz_engine.target.processors import processor_in, processor_of_triple, release_nearest
from rematviz_engine.target.subtarget import Subtarget

UNKNOWN_COMPILER = "an unknown compiler"

_OPENCL_BOUND = 256  # Clang gives this to a kernel that declares no size, and to one in HIP 1,024.
_DYNAMIC_LDS = ("hidden_dynamic_lds_size", "dynamic_shared_pointer")
_CLANG = re.compile(r"(AMD )?clang version (\d{1,3}\.\d[\w.]{0,20})")
_TARGET_ID = re.compile(r"gfx[0-9a-z-]+(:(sramecc|xnack)[+-])*")

_Registers = Annotated[int, Meta(ge=0, le=4096)]
_Count = Annotated[int, Meta(ge=0, le=2**32)]
_Size = Annotated[int, Meta(ge=1, le=MAX_WORK_GROUP_SIZE)]


def _dotted(name: str) -> str:
    return f".{name}"


class Argument(Struct, rename=_dotted, gc=False):
    value_kind: str = ""
    type_name: str = ""  # Only OpenCL has it.


class KernelMetadata(Struct, rename=_dotted, gc=False):
    name: str
    symbol: str
    vgpr_count: _Registers  # Where they share a file, it includes the AGPRs.
    sgpr_count: _Registers
    group_segment_fixed_size: _Count
    private_segment_fixed_size: _Count
    wavefront_size: _Count
    max_flat_workgroup_size: _Size = MAX_WORK_GROUP_SIZE
    agpr_count: _Registers = 0
    vgpr_spill_count: _Count | None = None
    sgpr_spill_count: _Count | None = None
    uses_dynamic_stack: bool = False
    reqd_workgroup_size: list[_Count] = []
    args: list[Argument] = []

    @property
    def declares_size(self) -> bool:
        is_opencl = any(each.type_name for each in self.args)
        default = _OPENCL_BOUND if is_opencl else MAX_WORK_GROUP_SIZE
        return bool(self.reqd_workgroup_size) or self.max_flat_workgroup_size != default

    @property
    def has_dynamic_lds(self) -> bool:
        return any(each.value_kind in _DYNAMIC_LDS for each in self.args)


class Metadata(Struct):
    kernels: list[KernelMetadata] = field(name="amdhsa.kernels", default_factory=list)
    target: str = field(name="amdhsa.target", default="")


class LaunchFacts(NamedTuple):
    """All that decides a kernel's waves, beside its registers."""

    target: str  # such as gfx90a:xnack+
    compiler: str
    wave_size: int
    is_in_cu_mode: bool
    largest_size: int
    declares_size: bool
    lds_bytes: int
    dynamic_lds_bytes: int | None  # None where the launch adds some
    most_waves: int | None = None  # if the compiler has padded its registers to allow no more


class Counts(NamedTuple):
    vgprs: int
    agprs: int
    sgprs: int
    scratch_bytes: int
    spills: Spills
    has_dynamic_stack: bool
    occupancy: int
    is_occupancy_stated: bool = False  # by the compiler. If not, it is by the same formulas.
    spilling_callees: tuple[str, ...] = ()
    may_spill_in_callees: bool = False


@dataclass(frozen=True, slots=True)
class BuiltKernel:
    name: str
    launch: LaunchFacts
    counts: Counts
    assembled: Assembled | None = None  # if its assembly is at hand

    @property
    def built(self) -> Built:
        return _describe(self.launch, self.counts)


class Unread(NamedTuple):
    """A kernel, or a part of a file, that has no figures."""

    name: str
    reason: str


def compiler_named_in(text: str) -> str:
    """The newest, since the device libraries that were linked in name their own, which is no newer."""
    found = max(_CLANG.findall(text), key=lambda each: int(each[1].partition(".")[0]), default=None)
    return f"{found[0]}clang {found[1]}" if found else UNKNOWN_COMPILER


def target_named_in(text: str, fallback: str | None) -> str:
    """From such as `amdgcn-amd-amdhsa--gfx90a:xnack+`."""
    found = _TARGET_ID.search(text)
    target = found[0] if found else processor_of_triple(text) or fallback
    if not target:
        raise InputError("The file names no processor. Choose a target.", "target-needed")
    processor, modes = parse_target(target)
    return ":".join([processor, *(mode[1:] + mode[0] for mode in modes)])


def is_for(target: str, wanted: str | None) -> bool:
    """A mode that either leaves open fits both ways."""
    if not wanted:
        return True
    ours, theirs = parse_target(target), parse_target(wanted)
    modes = {*ours.features, *theirs.features}
    return ours.processor == theirs.processor and len({mode[1:] for mode in modes}) == len(modes)


@lru_cache(maxsize=256)
def subtarget_of(target: str, compiler: str, wave_size: int, is_in_cu_mode: bool) -> Subtarget:
    release = release_nearest(llvm_major(compiler))
    processor = processor_in(release, parse_target(target).processor)
    if wave_size not in processor.wave_sizes:
        raise InputError(f"{processor.name} has no wave size {wave_size}.", "damaged-binary")
    return Subtarget(processor, release, wave_size, trap_handler=True, cu_mode=is_in_cu_mode)


def settings_of(launch: LaunchFacts) -> Settings:
    subtarget = subtarget_of(launch.target, launch.compiler, launch.wave_size, launch.is_in_cu_mode)
    size = launch.largest_size
    attributes = {WORK_GROUP_SIZE: f"1,{size}"}
    limits = compute_limits(
        subtarget, attributes, "amdgpu_kernel", launch.lds_bytes, launch.dynamic_lds_bytes or 0
    )
    if launch.most_waves:
        limits = replace(limits, max_waves=launch.most_waves)
    values = {
        SettingName.TARGET: launch.target,
        SettingName.WAVE_SIZE: launch.wave_size,
        SettingName.LDS: launch.lds_bytes + (launch.dynamic_lds_bytes or 0),
        SettingName.WORK_GROUP_SIZE: size if launch.declares_size else f"1 to {size}",
        SettingName.WAVES_PER_EU: f"at most {limits.llvms_wave_cap}",
    }
    return Settings(
        limits=limits,
        triple="amdgcn-amd-amdhsa",
        features=(),
        attributes=attributes,
        convention="amdgpu_kernel",
        flags=(),
        lds_bytes=launch.lds_bytes,
        dynamic_lds_bytes=launch.dynamic_lds_bytes,
        written_occupancy=0,
        has_latency_hint=False,
        retargeted=(),
        sources={name: Sourced(str(value), Source.METADATA) for name, value in values.items()},
        unknown_features=(),
        unused_run_lines={},
        not_followed=(),
        build_flags=(),
        declares_size=launch.declares_size,
    )


@lru_cache(maxsize=65_536)
def _describe(launch: LaunchFacts, counts: Counts) -> Built:
    """A library has a hundred thousand kernels, and a few thousand sets of figures."""
    assembled = Assembled(
        compiler=launch.compiler,
        occupancy=counts.occupancy,
        vgprs=counts.vgprs,
        agprs=counts.agprs,
        sgprs=counts.sgprs,
        scratch_bytes=counts.scratch_bytes,
        lds_bytes=launch.lds_bytes,
        spills=counts.spills,
        has_dynamic_stack=counts.has_dynamic_stack,
        code="",
        spilling_callees=counts.spilling_callees,
    )
    built = describe_build(assembled, settings_of(launch))
    built = structs.replace(built, may_spill_in_callees=counts.may_spill_in_callees)
    return built if counts.is_occupancy_stated else structs.replace(built, compiler_occupancy=None)


def kernel_of(
    metadata: KernelMetadata,
    target: str,
    compiler: str,
    *,
    allocated_vgprs: int,
    is_in_cu_mode: bool,
    arch_vgprs: int | None = None,
    may_spill_in_callees: bool = False,
) -> BuiltKernel:
    """`allocated_vgprs` is what its descriptor asks of the hardware, which may be more than it uses."""
    subtarget = subtarget_of(target, compiler, metadata.wavefront_size, is_in_cu_mode)
    by_use = subtarget.occupancy_with_vgprs(metadata.vgpr_count)
    by_allocation = min(subtarget.occupancy_with_vgprs(allocated_vgprs), by_use)
    if arch_vgprs is None:
        shared = metadata.agpr_count if subtarget.processor.unified else 0
        arch_vgprs = max(metadata.vgpr_count - shared, 0)
    launch = LaunchFacts(
        target=target,
        compiler=compiler,
        wave_size=metadata.wavefront_size,
        is_in_cu_mode=is_in_cu_mode,
        largest_size=metadata.max_flat_workgroup_size,
        declares_size=metadata.declares_size,
        lds_bytes=metadata.group_segment_fixed_size,
        dynamic_lds_bytes=None if metadata.has_dynamic_lds else 0,
        most_waves=by_allocation if by_allocation < by_use else None,
    )
    counts = Counts(
        vgprs=arch_vgprs,
        agprs=metadata.agpr_count,
        sgprs=metadata.sgpr_count,
        scratch_bytes=metadata.private_segment_fixed_size,
        spills=Spills(metadata.sgpr_spill_count, metadata.vgpr_spill_count),
        has_dynamic_stack=metadata.uses_dynamic_stack,
        occupancy=min(by_allocation, subtarget.occupancy_with_sgprs(metadata.sgpr_count)),
        may_spill_in_callees=may_spill_in_callees,
    )
    return BuiltKernel(metadata.name, launch, counts)
