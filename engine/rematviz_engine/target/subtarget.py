"""Occupancy as a function of registers, LDS and work-group size, for one processor in one mode."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from rematviz_engine.target.pressure import Budget, Pressure, divide_up, round_down, round_up
from rematviz_engine.target.processors import GFX8, GFX10, Processor, Release, processor_in

_TRAP_HANDLER_SGPRS = 16
_MAX_SGPRS_GFX8 = 112
_MAX_SGPRS_GFX10 = 108
_DYNAMIC_VGPR_BLOCKS = 8  # the most that a wave can hold
_SIMDS = 4  # that share a work-group's LDS
_SIMDS_IN_CU_MODE = 2
_BARRIERS = 16
_BARRIERS_IN_WGP_MODE = 32


class WaveRange(NamedTuple):
    """Waves per SIMD."""

    least: int
    most: int


class _SgprTable(NamedTuple):
    waves_up_to: dict[int, int]  # by the most SGPRs that give them, in rising order of SGPRs
    waves_beyond: int

    def waves(self, sgprs: int) -> int:
        for most_sgprs, waves in self.waves_up_to.items():
            if sgprs <= most_sgprs:
                return waves
        return self.waves_beyond


_SGPR_TABLE_GFX6 = _SgprTable({48: 10, 56: 9, 64: 8, 72: 7, 80: 6}, waves_beyond=5)
_SGPR_TABLE_GFX8 = _SgprTable({80: 10, 88: 9, 100: 8}, waves_beyond=7)


class _Packing(NamedTuple):
    """How work-groups of one size fill the SIMDs that they share."""

    waves_per_group: int
    groups: int

    @property
    def waves(self) -> int:
        return self.waves_per_group * self.groups


@dataclass(frozen=True)
class Subtarget:
    """The part of LLVM's `GCNSubtarget` and `AMDGPU::IsaInfo` that concerns occupancy."""

    processor: Processor
    release: Release
    wave_size: int
    trap_handler: bool = False
    cu_mode: bool = False
    dynamic_vgpr_block: int = 0

    def as_in(self, release: Release) -> "Subtarget":
        return replace(self, processor=processor_in(release, self.processor.name), release=release)

    @cached_property
    def max_waves(self) -> int:
        return self.processor.max_waves

    def _clamp_waves(self, waves: int) -> int:
        return min(max(waves, 1), self.max_waves)

    # VGPRs

    @cached_property
    def _vgpr_file(self) -> int:
        return self._at_wave_size(self.processor.vgpr_file)

    @cached_property
    def _vgpr_granule(self) -> int:
        if self.dynamic_vgpr_block and not self.processor.unified:
            return self.dynamic_vgpr_block
        return self._at_wave_size(self.processor.vgpr_granule)

    def _at_wave_size(self, vgprs: int) -> int:
        """A processor's figures are for its default wave size."""
        return vgprs * self.processor.wave_sizes[0] // self.wave_size

    @cached_property
    def addressable_vgprs(self) -> int:
        """Mirrors `getAddressableNumVGPRs`."""
        if self.processor.unified:
            return self.processor.vgpr_file
        if self.dynamic_vgpr_block:
            return _DYNAMIC_VGPR_BLOCKS * self.dynamic_vgpr_block
        return self.processor.arch_vgprs

    @property
    def _vgprs_are_unshared(self) -> bool:
        return bool(self.dynamic_vgpr_block) and self.release.dynamic_vgprs_span_file

    def occupancy_with_vgprs(self, count: int) -> int:
        """Mirrors `getOccupancyWithNumVGPRs`."""
        if count < self._vgpr_granule:
            return self.max_waves
        return self._clamp_waves(self._vgpr_file // round_up(count, self._vgpr_granule))

    def _vgpr_share(self, waves: int) -> int:
        return round_down(self._vgpr_file // waves, self._vgpr_granule)

    def max_vgprs(self, waves: int) -> int:
        """Mirrors `getMaxNumVGPRs`."""
        share = self._vgpr_file if self._vgprs_are_unshared else self._vgpr_share(waves)
        return min(share, self.addressable_vgprs)

    def min_vgprs(self, waves: int) -> int:
        """The fewest VGPRs that rule out more than `waves` waves (`getMinNumVGPRs`)."""
        if self._vgprs_are_unshared or waves >= self.max_waves:
            return 0
        share = self._vgpr_share(waves)
        if share == self._vgpr_share(self.max_waves):
            return 0
        fewest_waves = self.occupancy_with_vgprs(self.addressable_vgprs)
        if waves < fewest_waves:
            return self.min_vgprs(fewest_waves)
        next_share = min(share - self._vgpr_granule, self._vgpr_share(waves + 1))
        return min(next_share + 1, self.addressable_vgprs)

    # SGPRs

    @cached_property
    def _trap_handler_sgprs(self) -> int:
        return _TRAP_HANDLER_SGPRS if self.trap_handler else 0

    def occupancy_with_sgprs(self, count: int) -> int:
        """Mirrors `getOccupancyWithNumSGPRs`. From LLVM 22's table this can exceed `max_waves`."""
        processor = self.processor
        if processor.generation >= GFX10:
            return self.max_waves
        if self.release.sgpr_occupancy_from_table:
            table = _SGPR_TABLE_GFX8 if processor.generation >= GFX8 else _SGPR_TABLE_GFX6
            return table.waves(count)
        allocated = round_up(count, processor.sgpr_granule) + self._trap_handler_sgprs
        if not allocated:
            return self.max_waves
        return self._clamp_waves(processor.sgpr_file // allocated)

    def _sgpr_share(self, waves: int) -> int:
        share = max(self.processor.sgpr_file // waves - self._trap_handler_sgprs, 0)
        return round_down(share, self.processor.sgpr_granule)

    def max_sgprs(self, waves: int) -> int:
        """Reserved ones included (`getMaxNumSGPRs`)."""
        if self.processor.generation >= GFX10:
            return _MAX_SGPRS_GFX10
        if self.processor.generation >= GFX8:
            return min(self._sgpr_share(waves), _MAX_SGPRS_GFX8)
        return min(self._sgpr_share(waves), self.processor.addressable_sgprs)

    def max_addressable_sgprs(self, waves: int) -> int:
        return min(self.max_sgprs(waves), self.processor.addressable_sgprs)

    def min_sgprs(self, waves: int) -> int:
        """The fewest SGPRs that rule out more than `waves` waves (`getMinNumSGPRs`)."""
        if self.processor.generation >= GFX10 or waves >= self.max_waves:
            return 0
        return min(self._sgpr_share(waves + 1) + 1, self.processor.addressable_sgprs)

    # Both together

    def occupancy(self, pressure: Pressure) -> int:
        """Mirrors `GCNRegPressure::getOccupancy`."""
        vgprs = pressure.vector_count(self.processor.unified)
        return min(self.occupancy_with_sgprs(pressure.sgpr), self.occupancy_with_vgprs(vgprs))

    def budget(self, sgprs: int, vgprs: int) -> Budget:
        processor = self.processor
        return Budget(
            sgpr=min(sgprs, processor.addressable_sgprs),
            vgpr=min(vgprs, processor.arch_vgprs),
            unified=min(vgprs, self.addressable_vgprs) if processor.unified else None,
        )

    def budget_for_waves(self, waves: int) -> Budget:
        """What the stage aims at to reach `waves`."""
        return self.budget(self.max_sgprs(waves), self.max_vgprs(waves))

    def exact_budget_for_waves(self, waves: int) -> Budget:
        """The most that `occupancy` rates at `waves`. The stage's own can be stricter or looser."""
        sgprs = self.processor.addressable_sgprs
        while sgprs and self.occupancy_with_sgprs(sgprs) < waves:
            sgprs -= 1
        return self.budget(sgprs, min(self._vgpr_share(waves), self.addressable_vgprs))

    # Work-groups and LDS

    @property
    def simds_per_work_group(self) -> int:
        return _SIMDS_IN_CU_MODE if self.cu_mode and self.processor.has_wgp_mode else _SIMDS

    @property
    def barriers(self) -> int:
        return (
            _BARRIERS_IN_WGP_MODE if self.processor.has_wgp_mode and not self.cu_mode else _BARRIERS
        )

    def share_of_lds(self, lds_bytes: int) -> int:
        """What is open to the EUs of one work-group."""
        return lds_bytes * self.simds_per_work_group // _SIMDS

    @property
    def _wave_slots(self) -> int:
        return self.max_waves * self.simds_per_work_group

    def occupancy_with_work_groups(self, lds_bytes: int, smallest: int, largest: int) -> WaveRange:
        """Over all the allowed work-group sizes (`getOccupancyWithWorkGroupSizes`)."""
        most_groups = self._groups_with_lds(lds_bytes)
        if not most_groups:
            return WaveRange(1, 1)
        small = self._pack(smallest, most_groups)
        large = self._pack(largest, most_groups)
        if large.waves >= small.waves:
            least = small.waves
            most = large.waves
        else:
            # A size between the two ends can fill the slots worse, or better, than either end.
            spread = large.waves_per_group - small.waves_per_group
            least = self._worst_fill(large, spread)
            most = self._best_fill(small, spread)
        simds = self.simds_per_work_group
        return WaveRange(
            least=self._clamp_waves(least // simds), most=self._clamp_waves(divide_up(most, simds))
        )

    def _groups_with_lds(self, lds_bytes: int) -> int:
        if self.release.rounds_lds_to_granule:
            lds_bytes = round_up(lds_bytes, self.processor.lds_granule)
        return self.share_of_lds(self.processor.lds_bytes) // max(lds_bytes, 1)

    def _pack(self, work_group_size: int, most_groups: int) -> _Packing:
        waves_per_group = divide_up(work_group_size, self.wave_size)
        groups = min(self._wave_slots // waves_per_group, most_groups)
        if waves_per_group > 1:  # A lone wave needs no barrier.
            groups = min(groups, self.barriers)
        return _Packing(waves_per_group, groups)

    def _worst_fill(self, large: _Packing, spread: int) -> int:
        """Shrink each group by up to `spread` waves, short of making room for another group."""
        floor = divide_up(self._wave_slots, large.groups + 1) * large.groups
        if large.waves <= floor:
            return large.waves
        shrinkage = min((large.waves - floor) // large.groups, spread)
        return large.waves - large.groups * shrinkage

    def _best_fill(self, small: _Packing, spread: int) -> int:
        """Grow each group by up to `spread` waves, while all of them still fit."""
        growth = min((self._wave_slots - small.waves) // small.groups, spread)
        return small.waves + small.groups * growth
