"""What a function's attributes allow: its waves, and the registers it may use before it spills."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from rematviz_engine.target.pressure import AGPR_ALIGNMENT, Budget, Pressure, divide_up, round_up
from rematviz_engine.target.processors import RELEASES, Processor, processor_in
from rematviz_engine.target.subtarget import Subtarget, WaveRange

WORK_GROUP_SIZE = "amdgpu-flat-work-group-size"
WAVES_PER_EU = "amdgpu-waves-per-eu"
LDS_SIZE = "amdgpu-lds-size"
DYNAMIC_VGPR_BLOCK = "amdgpu-dynamic-vgpr-block-size"
MAX_WORK_GROUP_SIZE = 1024

_NUM_VGPR = "amdgpu-num-vgpr"
_NUM_SGPR = "amdgpu-num-sgpr"
_AGPR_ALLOC = "amdgpu-agpr-alloc"
_ONE_WAVE_CONVENTIONS = {f"amdgpu_{shader}" for shader in ("vs", "ls", "hs", "es", "gs", "ps")}
_ENTRY_CONVENTIONS = {*_ONE_WAVE_CONVENTIONS, "amdgpu_cs", "amdgpu_kernel", "spir_kernel"}
_INTEGER_LIST = re.compile(r" *\d{1,10} *(, *\d{1,10} *)*", re.ASCII)
_INPUT_SGPRS = 22
_SGPRS_WITH_INIT_BUG = 96
_REGISTERS_PER_VECTOR_BANK = 256

_Attributes = Mapping[str, str]


class WorkGroupSizes(NamedTuple):
    smallest: int
    largest: int


@dataclass(frozen=True, slots=True)
class Limits:
    subtarget: Subtarget
    work_group_size: WorkGroupSizes
    min_waves: int
    max_waves: int
    work_group_waves: int  # the most that LDS and the work-group size allow
    spill_budget: Budget
    allocatable: Budget  # the earlier stages' form of it, which reserves fewer SGPRs
    allocatable_arch_vgprs: int
    launch_waves: int  # as `work_group_waves`, with the dynamic LDS that LLVM does not know of

    @property
    def llvms_wave_cap(self) -> int:
        return min(self.max_waves, self.work_group_waves)

    @property
    def wave_cap(self) -> int:
        """The true occupancy with no register in use."""
        return min(self.llvms_wave_cap, self.launch_waves)

    def occupancy(self, regions: Iterable[Pressure]) -> int:
        return min([self.wave_cap, *map(self.subtarget.occupancy, set(regions))])


def integers(attribute: str | None) -> list[int]:
    """The numbers of an attribute such as "1,256"; none if it is absent or malformed."""
    if attribute is None or not _INTEGER_LIST.fullmatch(attribute):
        return []
    return [int(number) for number in attribute.split(",")]


def _first_integer(attribute: str | None, default: int) -> int:
    numbers = integers(attribute)
    return numbers[0] if numbers else default


def compute_limits(
    subtarget: Subtarget,
    attributes: _Attributes,
    convention: str,
    lds_bytes: int,
    dynamic_lds_bytes: int = 0,
) -> Limits:
    processor = subtarget.processor
    sizes = _work_group_sizes(subtarget, attributes, convention)
    waves = _wave_range(subtarget, attributes, sizes)
    vgprs = _vgpr_limit(subtarget, attributes, waves)
    if (
        subtarget.dynamic_vgpr_block
        and subtarget.release.entry_has_one_vgpr_block
        and convention in _ENTRY_CONVENTIONS
    ):
        vgprs = min(vgprs, subtarget.dynamic_vgpr_block)
    sgprs = _sgpr_limit(subtarget, attributes, waves, processor.reserved_sgprs)
    allocatable_sgprs = _sgpr_limit(subtarget, attributes, waves, processor.always_reserved_sgprs)
    return Limits(
        subtarget=subtarget,
        work_group_size=sizes,
        min_waves=waves.least,
        max_waves=waves.most,
        work_group_waves=subtarget.occupancy_with_work_groups(lds_bytes, *sizes).most,
        spill_budget=subtarget.budget(sgprs, vgprs),
        allocatable=subtarget.budget(allocatable_sgprs, vgprs),
        allocatable_arch_vgprs=_arch_vgpr_share(subtarget, attributes, vgprs),
        launch_waves=(
            _waves_with_lds(subtarget, sizes, lds_bytes + dynamic_lds_bytes)
            if dynamic_lds_bytes
            else subtarget.max_waves
        ),
    )


def _waves_with_lds(subtarget: Subtarget, sizes: WorkGroupSizes, lds_bytes: int) -> int:
    """On the hardware, which hands LDS out in granules whatever an older LLVM assumes."""
    return subtarget.occupancy_with_work_groups(
        round_up(lds_bytes, subtarget.processor.lds_granule), *sizes
    ).most


def _work_group_sizes(
    subtarget: Subtarget, attributes: _Attributes, convention: str
) -> WorkGroupSizes:
    """Mirrors `AMDGPUSubtarget::getFlatWorkGroupSizes`."""
    match integers(attributes.get(WORK_GROUP_SIZE)):
        case [smallest, largest] if 1 <= smallest <= largest <= MAX_WORK_GROUP_SIZE:
            return WorkGroupSizes(smallest, largest)
    if convention in _ONE_WAVE_CONVENTIONS:
        return WorkGroupSizes(1, subtarget.wave_size)
    return WorkGroupSizes(1, MAX_WORK_GROUP_SIZE)


def _wave_range(subtarget: Subtarget, attributes: _Attributes, sizes: WorkGroupSizes) -> WaveRange:
    """Mirrors `AMDGPUSubtarget::getWavesPerEU`: a request that cannot be met is ignored whole."""
    lds_bytes = _first_integer(attributes.get(LDS_SIZE), default=0)
    most = subtarget.occupancy_with_work_groups(lds_bytes, *sizes).most
    waves_per_group = divide_up(sizes.largest, subtarget.wave_size)
    least = min(divide_up(waves_per_group, subtarget.simds_per_work_group), most)
    requested = integers(attributes.get(WAVES_PER_EU))
    if requested:
        low = requested[0]
        high = requested[1] if len(requested) > 1 else subtarget.max_waves
        if least <= low <= most and low <= high <= subtarget.max_waves:
            return WaveRange(low, min(high, most))
    return WaveRange(least, most)


def _vgpr_limit(subtarget: Subtarget, attributes: _Attributes, waves: WaveRange) -> int:
    """Mirrors `GCNSubtarget::getMaxNumVGPRs` for a function."""
    # This goes by the attribute alone, even where the block size came from machineFunctionInfo.
    if DYNAMIC_VGPR_BLOCK not in attributes:
        subtarget = replace(subtarget, dynamic_vgpr_block=0)
    most = subtarget.max_vgprs(waves.least)
    requested = _first_integer(attributes.get(_NUM_VGPR), default=most)
    if subtarget.processor.unified and requested != most:
        requested *= 2  # for as many AGPRs
    return min(max(requested, subtarget.min_vgprs(waves.most)), most)


def _sgpr_limit(
    subtarget: Subtarget, attributes: _Attributes, waves: WaveRange, reserved: int
) -> int:
    """Mirrors `GCNSubtarget::getMaxNumSGPRs` for a function."""
    most = subtarget.max_sgprs(waves.least)
    requested = _first_integer(attributes.get(_NUM_SGPR), default=0)
    if requested > reserved:
        requested = max(requested, _INPUT_SGPRS)
        if subtarget.min_sgprs(waves.most) <= requested <= most:
            most = requested
    if subtarget.processor.sgpr_init_bug:
        most = _SGPRS_WITH_INIT_BUG
    return min(most - reserved, subtarget.max_addressable_sgprs(waves.least))


def _arch_vgpr_share(subtarget: Subtarget, attributes: _Attributes, vgprs: int) -> int:
    """What the allocator has left for ArchVGPRs, once AGPRs are set aside in a unified file."""
    if not subtarget.processor.unified:
        return vgprs
    requested = integers(attributes.get(_AGPR_ALLOC))
    agprs = round_up(requested[0], AGPR_ALIGNMENT) if requested else vgprs // 2
    agprs = min(agprs, _REGISTERS_PER_VECTOR_BANK, vgprs)
    return min(vgprs - agprs, _REGISTERS_PER_VECTOR_BANK)


# The waves that can be resident on an EU, which is what a kernel's author means by occupancy.
#
# LLVM's own figure counts waves one by one. The hardware starts whole work-groups, and hands LDS
# out in granules, whatever an older LLVM assumes. It also gives some LDS at the launch, of which no
# compiler knows.


@dataclass(frozen=True, slots=True)
class Residency:
    subtarget: Subtarget
    sizes: WorkGroupSizes  # With several, the best one counts.
    lds_bytes: int  # static and dynamic

    @property
    def _hardware(self) -> Processor:
        """The newest LLVM knows it best."""
        return processor_in(RELEASES[0], self.subtarget.processor.name)

    @property
    def lds_granule(self) -> int:
        return self._hardware.lds_granule

    @property
    def waves_per_work_group(self) -> int:
        """On each EU. 1 unless their size is known, and they fill the EUs evenly."""
        smallest, largest = self.sizes
        waves, rest = divmod(
            largest, self.subtarget.wave_size * self.subtarget.simds_per_work_group
        )
        return waves if smallest == largest and not rest else 1

    def waves(self, by_registers: int) -> int:
        """0 where not even one work-group fits."""
        fewest, most = (divide_up(size, self.subtarget.wave_size) for size in self.sizes)
        return max(self._in_groups_of(waves, by_registers) for waves in range(fewest, most + 1))

    def steps(self, most: int) -> list[int]:
        """Each occupancy that freeing registers can give, rising."""
        return sorted({self.waves(by_registers) for by_registers in range(1, most + 1)})

    def _in_groups_of(self, waves_per_group: int, by_registers: int) -> int:
        simds = self.subtarget.simds_per_work_group
        limits = [by_registers * simds // waves_per_group]
        if waves_per_group > 1:  # A lone wave needs no barrier.
            limits.append(self.subtarget.barriers)
        if self.lds_bytes > self._hardware.lds_per_work_group:
            return 0
        if self.lds_bytes:
            shared = self.subtarget.share_of_lds(self._hardware.lds_bytes)
            limits.append(shared // round_up(self.lds_bytes, self.lds_granule))
        return divide_up(min(limits) * waves_per_group, simds)
