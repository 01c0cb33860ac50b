"""The waves that can be resident on an EU, which is what a kernel's author means by occupancy.

LLVM's own figure counts waves one by one. The hardware starts whole work-groups, and hands LDS out in granules,
whatever an older LLVM assumes. It also gives some LDS at the launch, of which no compiler knows.
"""

from dataclasses import dataclass

from rematviz_engine.target.limits import WorkGroupSizes
from rematviz_engine.target.pressure import divide_up, round_up
from rematviz_engine.target.processors import Processor, processor_in
from rematviz_engine.target.releases import RELEASES
from rematviz_engine.target.subtarget import Subtarget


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
        waves, rest = divmod(largest, self.subtarget.wave_size * self.subtarget.simds_per_work_group)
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
