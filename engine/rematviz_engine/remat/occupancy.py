"""The occupancy that the scheduler carries from region to region (LLVM's `GCNSchedStage::checkScheduling`)."""

from rematviz_engine.analysis.program import Program
from rematviz_engine.analysis.regions import Region
from rematviz_engine.remat.tracker import Tracker
from rematviz_engine.setup.function_settings import Settings
from rematviz_engine.target.pressure import Pressure

_SAFETY_MARGIN = 3
_FEWEST_WAVES_WHEN_MEMORY_BOUND = 4


class SchedulerOccupancy:
    def __init__(self, settings: Settings) -> None:
        self.limits = settings.limits
        self._has_latency_hint = settings.has_latency_hint
        self.waves = settings.written_occupancy or settings.limits.work_group_waves  # what the stages go by
        self.recorded = self.waves  # what ends up in `occupancy:`

    def set(self, waves: int) -> None:
        cap = self.limits.wave_cap
        self.recorded = min(waves, cap) if waves > self.recorded else waves
        self.waves = waves

    def schedule(self, before: Pressure, after: Pressure) -> bool:
        """Account for one scheduled region. Returns whether LLVM keeps the count taken afterwards."""
        limits, subtarget = self.limits, self.limits.subtarget
        sgprs = min(subtarget.max_addressable_sgprs(self.recorded), limits.allocatable.sgpr)
        vgprs = min(subtarget.max_vgprs(self.recorded), limits.allocatable_arch_vgprs)
        vector_count = after.vector_count(subtarget.processor.unified)
        if after.sgpr <= sgprs - _SAFETY_MARGIN and vector_count <= vgprs - _SAFETY_MARGIN:
            return True
        most = min(self.recorded, limits.work_group_waves)
        waves_before, waves_after = (min(most, subtarget.occupancy(pressure)) for pressure in (before, after))
        waves = max(waves_before, waves_after)
        if self._has_latency_hint and waves_after >= min(self.recorded, _FEWEST_WAVES_WHEN_MEMORY_BOUND):
            waves = waves_after
        if waves < self.waves:
            self.waves, self.recorded = waves, min(waves, self.recorded)
        spills = waves_after <= limits.min_waves and not limits.allocatable.allows(after)
        return after == before or not (waves_after < self.waves or spills)


def is_scheduled(program: Program, region: Region) -> bool:
    """A region of one instruction, debug ones included, is left alone."""
    fewest = region.below - region.above - 1 - len(program.changes)
    return fewest > 1 or len(program.between(region.above, region.below)) > 1


def run_earlier_stages(
    program: Program, uploaded: Program, tracker: Tracker, occupancy: SchedulerOccupancy
) -> list[Pressure]:
    """The pressure that LLVM has on file for each region when the stage starts."""
    seen, start = tracker.first_counts.copy(), occupancy.waves
    scheduled = (region for region in program.regions.by_index if is_scheduled(program, region))
    recounts = {region.place: tracker.recount(program, region) for region in scheduled}

    def schedule(place: int) -> None:
        if occupancy.schedule(seen[place], recounts[place]):
            seen[place] = recounts[place]

    for place, recount in recounts.items():
        if _is_reordered(program, uploaded, program.regions[place]):
            seen[place] = recount
        schedule(place)
    # Regions that would spill bring on two more passes: one that tries for a wave more, one at the final occupancy.
    spilling = {place: None for place, recount in recounts.items() if not occupancy.limits.allocatable.allows(recount)}
    if spilling:
        initial, waves_of = occupancy.waves, occupancy.limits.subtarget.occupancy
        if initial < occupancy.limits.max_waves:
            occupancy.set(initial + 1)
        for place in recounts:
            if place in spilling or occupancy.waves > initial == waves_of(seen[place]):
                schedule(place)
    if occupancy.waves < start:
        for place in spilling:
            schedule(place)
    return seen


def _is_reordered(program: Program, uploaded: Program, region: Region) -> bool:
    if program.function is uploaded.function:
        return False
    now, before = (each.function.rows[region.above + 1 : region.below] for each in (program, uploaded))
    return [row.line for row in now if not row.shape.is_debug] != [row.line for row in before if not row.shape.is_debug]
