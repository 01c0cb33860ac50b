"""The books that LLVM's scheduler keeps around the stage: each region's count, and the occupancy.

Nothing is reordered here. A real compiler gives the order.
"""

from itertools import pairwise

from rematviz_engine.analysis.program import Program
from rematviz_engine.analysis.regions import Region, RegionSet
from rematviz_engine.mir.machine_function import Instruction
from rematviz_engine.remat.stage_input import Belief, StageInput
from rematviz_engine.remat.tracker import Miscounts, Tracker
from rematviz_engine.target.limits import Limits
from rematviz_engine.target.pressure import Pressure
from rematviz_engine.target.registers import count_dwords

_SAFETY_MARGIN = 3
_FEWEST_WAVES_WHEN_MEMORY_BOUND = 4


class Scheduler:
    """One run's own. Making it goes through the three stages that come before ours."""

    def __init__(self, given: StageInput, miscounts: Miscounts) -> None:
        self._limits = given.limits
        self._has_latency_hint = given.settings.has_latency_hint
        self.tracker = Tracker(given.uploaded, miscounts)
        # What the stages go by (LLVM's `MinOccupancy`), and what ends up in `occupancy:`.
        self.min_occupancy = given.settings.written_occupancy or given.limits.work_group_waves
        self.recorded_occupancy = self.min_occupancy
        pressures = self._run_earlier_stages(given)
        if given.occupancy:
            self.min_occupancy = self.recorded_occupancy = given.occupancy
        stale_live_ins = tuple(map(tuple, self.tracker.live_ins))
        self.at_entry = Belief(self.min_occupancy, tuple(pressures), stale_live_ins)

    def set_occupancy(self, waves: int) -> None:
        is_raised = waves > self.recorded_occupancy
        self.recorded_occupancy = min(waves, self._limits.llvms_wave_cap) if is_raised else waves
        self.min_occupancy = waves

    def reschedule(self, program: Program, region: Region, on_file: Pressure) -> None:
        """Account for a region that the stage has touched."""
        if is_scheduled(program, region):
            self._check_scheduling(on_file, self.tracker.recount(program, region))

    def _check_scheduling(self, before: Pressure, after: Pressure) -> bool:
        """Whether LLVM keeps the count taken after scheduling (`GCNSchedStage::checkScheduling`)."""
        if is_well_within_limits(self._limits, after, self.recorded_occupancy):
            return True
        limits = self._limits
        most = min(self.recorded_occupancy, limits.work_group_waves)
        waves_before = min(most, limits.subtarget.occupancy(before))
        waves_after = min(most, limits.subtarget.occupancy(after))
        tolerated = min(self.recorded_occupancy, _FEWEST_WAVES_WHEN_MEMORY_BOUND)
        if self._has_latency_hint and waves_after >= tolerated:
            waves = waves_after
        else:
            waves = max(waves_before, waves_after)
        if waves < self.min_occupancy:
            self.min_occupancy = waves
            self.recorded_occupancy = min(waves, self.recorded_occupancy)
        loses_waves = waves_after < self.min_occupancy
        spills = waves_after <= limits.min_waves and not limits.allocatable.allows(after)
        return after == before or not (loses_waves or spills)

    def _run_earlier_stages(self, given: StageInput) -> list[Pressure]:
        """The pressure that they leave on file for each region."""
        program = given.program
        on_file = self.tracker.first_counts.copy()
        scheduled = [region for region in program.regions.by_index if is_scheduled(program, region)]
        recounts = {region: self.tracker.recount(program, region) for region in scheduled}
        spilling = {
            region for region in scheduled if not self._limits.allocatable.allows(recounts[region])
        }

        def schedule(region: Region) -> None:
            if self._check_scheduling(on_file[region.place], recounts[region]):
                on_file[region.place] = recounts[region]

        # `OccInitialScheduleStage`
        starting_occupancy = self.min_occupancy
        for region in scheduled:
            if _is_reordered(given, region):
                on_file[region.place] = recounts[region]
            schedule(region)
        if not spilling:
            return on_file

        # `UnclusteredHighRPStage` tries for one more wave.
        initial = self.min_occupancy
        if initial < self._limits.max_waves:
            self.set_occupancy(initial + 1)
        for region in scheduled:
            is_at_minimum = given.subtarget.occupancy(on_file[region.place]) == initial
            if region in spilling or (is_at_minimum and self.min_occupancy > initial):
                schedule(region)

        # `ClusteredLowOccStage` schedules again at the occupancy that is left.
        if self.min_occupancy < starting_occupancy:
            for region in filter(spilling.__contains__, scheduled):
                schedule(region)
        return on_file


def is_well_within_limits(limits: Limits, pressure: Pressure, waves: int) -> bool:
    """Within the strategy's critical limits for that occupancy."""
    subtarget = limits.subtarget
    sgprs = min(subtarget.max_addressable_sgprs(waves), limits.allocatable.sgpr)
    vgprs = min(subtarget.max_vgprs(waves), limits.allocatable_arch_vgprs)
    vector_count = pressure.vector_count(subtarget.processor.unified)
    return pressure.sgpr <= sgprs - _SAFETY_MARGIN and vector_count <= vgprs - _SAFETY_MARGIN


def is_scheduled(program: Program, region: Region) -> bool:
    """A region of one instruction, debug ones included, is left alone."""
    at_least = region.below - region.above - 1 - len(program.changes)
    return at_least > 1 or len(program.between(region.above, region.below)) > 1


def _is_reordered(given: StageInput, region: Region) -> bool:
    if given.program.function is given.uploaded.function:
        return False
    return _lines(given.program, region) != _lines(given.uploaded, region)


def _lines(program: Program, region: Region) -> list[int]:
    rows = program.function.rows[region.above + 1 : region.below]
    return [row.line for row in rows if not row.shape.is_debug]


# The regions that LLVM 20 and 21 have on file at the lowest occupancy (their `RegionsWithMinOcc`).
#
# A region gets its mark when it is scheduled, and all lose theirs whenever the occupancy falls. The
# unclustered stage tries for one more wave and mostly falls back at once, so few marks reach ours.
# No build prints them. They are worked out here from the order that the earlier stages left.


def marked_regions(given: StageInput, belief: Belief) -> RegionSet:
    program = given.program
    limits = given.limits
    scheduled = [region for region in program.regions.by_index if is_scheduled(program, region)]
    waves = {
        region: given.subtarget.occupancy(belief.pressures[region.place]) for region in scheduled
    }
    at_minimum = [region for region in scheduled if waves[region] == belief.occupancy]
    spilling = {
        region
        for region in scheduled
        if not limits.allocatable.allows(belief.pressures[region.place])
    }

    # `OccInitialScheduleStage` notes the regions that come near the limit for the occupancy so far.
    start = given.settings.written_occupancy or limits.work_group_waves
    occupancy = start
    tight = set(spilling)
    for region in scheduled:
        is_near_limit = not is_well_within_limits(
            limits, _own_pressure(program, region, belief), occupancy
        )
        if is_near_limit and _leaves_a_choice(program, region):
            tight.add(region)
        occupancy = min(occupancy, waves[region])
    if not tight or belief.occupancy >= limits.max_waves:
        return _as_set(at_minimum)

    # `UnclusteredHighRPStage` fails at the first. It and `ClusteredLowOccStage` then revisit only
    # some.
    revisited = tight if belief.occupancy < start else spilling
    return _as_set(
        [region for region in at_minimum if region is at_minimum[0] or region in revisited]
    )


def _as_set(regions: list[Region]) -> RegionSet:
    return RegionSet(sum(region.bit for region in regions))


def _leaves_a_choice(program: Program, region: Region) -> bool:
    """The heuristic looks at pressure only when it has two instructions to choose from."""
    rows = (
        row
        for row in program.function.rows[region.above + 1 : region.below]
        if not row.shape.is_debug
    )
    return not all(_must_precede(*pair) for pair in pairwise(rows))


def _must_precede(first: Instruction, second: Instruction) -> bool:
    if "side-effects" in first.shape.traits & second.shape.traits:
        return True
    written = {row.regs[slot] for row in (first, second) for slot in row.shape.defs}
    return not written.isdisjoint(set(first.regs) & set(second.regs))


def _own_pressure(program: Program, region: Region, belief: Belief) -> Pressure:
    """The scheduling heuristic does not see the registers that only pass through."""
    first = region.above + 1
    passing = [peaks.before[first] for peaks in program.peaks]
    rows = program.function.rows[first : region.below]
    for reg in {row.regs[slot] for row in rows for slot, _ in row.shape.mentions}:
        passing[program.registers.classes[reg].bank] -= count_dwords(
            program.lanes_before(reg, first)
        )
    return Pressure(
        *(
            count - through
            for count, through in zip(belief.pressures[region.place], passing, strict=True)
        )
    )
