"""Occupancy as a function of registers, LDS and work-group size, for one processor in one mode."""

from dataclasses import dataclass
from functools import cached_property

from rematviz_engine.target.pressure import Budget, Pressure, round_up
from rematviz_engine.target.processors import Processor
from rematviz_engine.target.releases import Release

_TRAP_HANDLER_SGPRS = 16
# (most SGPRs, waves), then the waves for any larger count.
_SGPR_TABLE_GFX6 = (((48, 10), (56, 9), (64, 8), (72, 7), (80, 6)), 5)
_SGPR_TABLE_GFX8 = (((80, 10), (88, 9), (100, 8)), 7)


@dataclass(frozen=True)
class Subtarget:
    processor: Processor
    release: Release
    wave_size: int
    trap_handler: bool = False
    cu_mode: bool = False
    dynamic_vgpr_block: int = 0

    @cached_property
    def max_waves(self) -> int:
        return self.processor.max_waves

    @cached_property
    def _vgpr_file(self) -> int:
        return self.processor.vgpr_file * self.processor.wave_sizes[0] // self.wave_size

    @cached_property
    def _vgpr_granule(self) -> int:
        if self.dynamic_vgpr_block and not self.processor.unified:
            return self.dynamic_vgpr_block
        return self.processor.vgpr_granule * self.processor.wave_sizes[0] // self.wave_size

    @cached_property
    def addressable_vgprs(self) -> int:
        if self.processor.unified:
            return self.processor.vgpr_file
        return 8 * self.dynamic_vgpr_block or self.processor.arch_vgprs

    @property
    def _vgprs_are_unshared(self) -> bool:
        return bool(self.dynamic_vgpr_block) and self.release.dynamic_vgprs_span_file

    def occupancy_with_vgprs(self, count: int) -> int:
        if count < self._vgpr_granule:
            return self.max_waves
        return min(max(self._vgpr_file // round_up(count, self._vgpr_granule), 1), self.max_waves)

    def _vgpr_share(self, waves: int) -> int:
        return self._vgpr_file // waves // self._vgpr_granule * self._vgpr_granule

    def max_vgprs(self, waves: int) -> int:
        return min(self._vgpr_file if self._vgprs_are_unshared else self._vgpr_share(waves), self.addressable_vgprs)

    def min_vgprs(self, waves: int) -> int:
        """The fewest VGPRs that rule out more than `waves` waves."""
        share = self._vgpr_share
        if self._vgprs_are_unshared or waves >= self.max_waves or share(waves) == share(self.max_waves):
            return 0
        fewest_waves = self.occupancy_with_vgprs(self.addressable_vgprs)
        if waves < fewest_waves:
            return self.min_vgprs(fewest_waves)
        return min(1 + min(share(waves) - self._vgpr_granule, share(waves + 1)), self.addressable_vgprs)

    def occupancy_with_sgprs(self, count: int) -> int:
        """From LLVM 22's table this can exceed `max_waves`."""
        processor = self.processor
        if processor.generation >= 10:
            return self.max_waves
        if self.release.sgpr_occupancy_from_table:
            steps, beyond = _SGPR_TABLE_GFX6 if processor.generation <= 7 else _SGPR_TABLE_GFX8
            return next((waves for most, waves in steps if count <= most), beyond)
        allocated = round_up(count, processor.sgpr_granule) + self.trap_handler * _TRAP_HANDLER_SGPRS
        return min(max(processor.sgpr_file // allocated, 1), self.max_waves) if allocated else self.max_waves

    def _sgpr_share(self, waves: int) -> int:
        share = max(self.processor.sgpr_file // waves - self.trap_handler * _TRAP_HANDLER_SGPRS, 0)
        return share - share % self.processor.sgpr_granule

    def max_sgprs(self, waves: int) -> int:
        """Reserved ones included."""
        if self.processor.generation >= 10:
            return 108
        return min(self._sgpr_share(waves), 112 if self.processor.generation >= 8 else self.processor.addressable_sgprs)

    def max_addressable_sgprs(self, waves: int) -> int:
        return min(self.max_sgprs(waves), self.processor.addressable_sgprs)

    def min_sgprs(self, waves: int) -> int:
        if self.processor.generation >= 10 or waves >= self.max_waves:
            return 0
        return min(self._sgpr_share(waves + 1) + 1, self.processor.addressable_sgprs)

    def occupancy(self, pressure: Pressure) -> int:
        vector_count = pressure.vector_count(self.processor.unified)
        return min(self.occupancy_with_sgprs(pressure.sgpr), self.occupancy_with_vgprs(vector_count))

    def budget(self, sgprs: int, vgprs: int) -> Budget:
        processor = self.processor
        unified = min(vgprs, self.addressable_vgprs) if processor.unified else None
        return Budget(min(sgprs, processor.addressable_sgprs), min(vgprs, processor.arch_vgprs), unified)

    def budget_for_waves(self, waves: int) -> Budget:
        """What the stage aims at to reach `waves`."""
        return self.budget(self.max_sgprs(waves), self.max_vgprs(waves))

    def exact_budget_for_waves(self, waves: int) -> Budget:
        """The most that `occupancy` still rates at `waves`. The stage's own target can be stricter or looser."""
        sgprs = range(self.processor.addressable_sgprs, 0, -1)
        most_sgprs = next((count for count in sgprs if self.occupancy_with_sgprs(count) >= waves), 0)
        return self.budget(most_sgprs, min(self._vgpr_share(waves), self.addressable_vgprs))

    @property
    def simds_per_work_group(self) -> int:
        return 2 if self.cu_mode and self.processor.has_wgp_mode else 4

    def occupancy_with_work_groups(self, lds_bytes: int, smallest: int, largest: int) -> tuple[int, int]:
        """The least and the most waves per SIMD over the allowed work-group sizes."""
        processor, simds = self.processor, self.simds_per_work_group
        if self.release.rounds_lds_to_granule:
            lds_bytes = round_up(lds_bytes, processor.lds_granule)
        groups_by_lds = processor.lds_bytes * simds // 4 // max(lds_bytes, 1)
        if not groups_by_lds:
            return 1, 1
        slots = self.max_waves * simds
        barriers = 32 if processor.has_wgp_mode and not self.cu_mode else 16

        def waves_and_groups(size: int) -> tuple[int, int]:
            waves = -(-size // self.wave_size)
            return waves, min(groups_by_lds, slots if waves == 1 else min(slots // waves, barriers))

        (few_waves, many_groups), (many_waves, few_groups) = waves_and_groups(smallest), waves_and_groups(largest)
        most, least = few_waves * many_groups, many_waves * few_groups
        if least >= most:
            least, most = most, least
        else:
            # A size between the two ends can fill the slots worse, or better, than either end.
            spread = many_waves - few_waves
            floor = -(-slots // (few_groups + 1)) * few_groups
            if least > floor:
                least -= few_groups * min((least - floor) // few_groups, spread)
            most += many_groups * min((slots - most) // many_groups, spread)
        return min(max(least // simds, 1), self.max_waves), min(max(-(-most // simds), 1), self.max_waves)
