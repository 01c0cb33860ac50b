"""What a function's attributes allow: its range of waves and the registers it may use before it spills."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from rematviz_engine.target.pressure import Budget, Pressure, round_up
from rematviz_engine.target.subtarget import Subtarget

WORK_GROUP_SIZE = "amdgpu-flat-work-group-size"
WAVES_PER_EU = "amdgpu-waves-per-eu"
LDS_SIZE = "amdgpu-lds-size"
DYNAMIC_VGPR_BLOCK = "amdgpu-dynamic-vgpr-block-size"
MAX_WORK_GROUP_SIZE = 1024

_ONE_WAVE_CONVENTIONS = {"amdgpu_vs", "amdgpu_ls", "amdgpu_hs", "amdgpu_es", "amdgpu_gs", "amdgpu_ps"}
_INPUT_SGPRS = 22
_SGPRS_WITH_INIT_BUG = 96


@dataclass(frozen=True, slots=True)
class Limits:
    subtarget: Subtarget
    work_group_size: tuple[int, int]
    min_waves: int
    max_waves: int
    work_group_waves: int  # the most that LDS and the work-group size allow
    spill_budget: Budget
    allocatable: Budget  # the earlier stages' form of it, which reserves fewer SGPRs
    allocatable_arch_vgprs: int

    @property
    def wave_cap(self) -> int:
        """The occupancy with no register in use."""
        return min(self.max_waves, self.work_group_waves)

    def occupancy(self, regions: Iterable[Pressure]) -> int:
        return min([self.wave_cap, *map(self.subtarget.occupancy, set(regions))])


def integers(attribute: str | None) -> list[int]:
    """The numbers of an attribute such as "1,256"; none if it is absent or malformed."""
    if attribute is None or not re.fullmatch(r" *\d{1,10} *(, *\d{1,10} *)*", attribute, re.ASCII):
        return []
    return [int(number) for number in attribute.split(",")]


def compute_limits(subtarget: Subtarget, attributes: Mapping[str, str], convention: str, lds_bytes: int) -> Limits:
    sizes = _work_group_size(subtarget, attributes, convention)
    min_waves, max_waves = _wave_range(subtarget, attributes, sizes)
    vgprs = _vgpr_limit(subtarget, attributes, min_waves, max_waves)
    processor = subtarget.processor
    spill_budget, allocatable = (
        subtarget.budget(_sgpr_limit(subtarget, attributes, min_waves, max_waves, reserved), vgprs)
        for reserved in (processor.reserved_sgprs, processor.always_reserved_sgprs)
    )
    return Limits(
        subtarget,
        sizes,
        min_waves,
        max_waves,
        subtarget.occupancy_with_work_groups(lds_bytes, *sizes)[1],
        spill_budget,
        allocatable,
        _arch_vgpr_share(subtarget, attributes, vgprs),
    )


def _work_group_size(subtarget: Subtarget, attributes: Mapping[str, str], convention: str) -> tuple[int, int]:
    match integers(attributes.get(WORK_GROUP_SIZE)):
        case [smallest, largest] if 1 <= smallest <= largest <= MAX_WORK_GROUP_SIZE:
            return smallest, largest
    return 1, subtarget.wave_size if convention in _ONE_WAVE_CONVENTIONS else MAX_WORK_GROUP_SIZE


def _wave_range(subtarget: Subtarget, attributes: Mapping[str, str], sizes: tuple[int, int]) -> tuple[int, int]:
    lds_bytes = [*integers(attributes.get(LDS_SIZE)), 0][0]
    most = subtarget.occupancy_with_work_groups(lds_bytes, *sizes)[1]
    waves_per_group = -(-sizes[1] // subtarget.wave_size)
    least = min(-(-waves_per_group // subtarget.simds_per_work_group), most)
    match [*integers(attributes.get(WAVES_PER_EU)), subtarget.max_waves]:
        case [low, high, *_] if least <= low <= most and low <= high <= subtarget.max_waves:
            return low, min(high, most)
    return least, most


def _vgpr_limit(subtarget: Subtarget, attributes: Mapping[str, str], min_waves: int, max_waves: int) -> int:
    # This limit goes by the attribute alone, even where the block size came from machineFunctionInfo.
    if DYNAMIC_VGPR_BLOCK not in attributes:
        subtarget = replace(subtarget, dynamic_vgpr_block=0)
    most = subtarget.max_vgprs(min_waves)
    requested = [*integers(attributes.get("amdgpu-num-vgpr")), most][0]
    if subtarget.processor.unified and requested != most:
        requested *= 2
    return min(max(requested, subtarget.min_vgprs(max_waves)), most)


def _sgpr_limit(
    subtarget: Subtarget, attributes: Mapping[str, str], min_waves: int, max_waves: int, reserved: int
) -> int:
    most = subtarget.max_sgprs(min_waves)
    requested = [*integers(attributes.get("amdgpu-num-sgpr")), 0][0]
    if requested > reserved and subtarget.min_sgprs(max_waves) <= max(requested, _INPUT_SGPRS) <= most:
        most = max(requested, _INPUT_SGPRS)
    if subtarget.processor.sgpr_init_bug:
        most = _SGPRS_WITH_INIT_BUG
    return min(most - reserved, subtarget.max_addressable_sgprs(min_waves))


def _arch_vgpr_share(subtarget: Subtarget, attributes: Mapping[str, str], vgprs: int) -> int:
    if not subtarget.processor.unified:
        return vgprs
    requested = integers(attributes.get("amdgpu-agpr-alloc"))
    agprs = round_up(requested[0], 4) if requested else vgprs // 2
    return min(vgprs - min(agprs, 256, vgprs), 256)
