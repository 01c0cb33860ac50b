"""The regions that LLVM 20 and 21 have on file at the lowest occupancy (their `RegionsWithMinOcc`).

A region gets its mark when it is scheduled, and all lose theirs whenever the occupancy falls. The
unclustered stage tries for one more wave and mostly falls back at once, so few marks reach ours.
No build prints them. They are worked out here from the order that the earlier stages left.
"""

from itertools import pairwise

from rematviz_engine.analysis.program import Program
from rematviz_engine.analysis.region_set import RegionSet
from rematviz_engine.analysis.regions import Region
from rematviz_engine.mir.machine_function import Instruction
from rematviz_engine.remat.belief import Belief
from rematviz_engine.remat.scheduler import is_scheduled, is_well_within_limits
from rematviz_engine.remat.stage_input import StageInput
from rematviz_engine.target.lanes import count_dwords
from rematviz_engine.target.pressure import Pressure


def marked_regions(given: StageInput, belief: Belief) -> RegionSet:
    program = given.program
    limits = given.limits
    scheduled = [region for region in program.regions.by_index if is_scheduled(program, region)]
    waves = {region: given.subtarget.occupancy(belief.pressures[region.place]) for region in scheduled}
    at_minimum = [region for region in scheduled if waves[region] == belief.occupancy]
    spilling = {region for region in scheduled if not limits.allocatable.allows(belief.pressures[region.place])}

    # `OccInitialScheduleStage` notes the regions that come near the limit for the occupancy so far.
    start = given.settings.written_occupancy or limits.work_group_waves
    occupancy = start
    tight = set(spilling)
    for region in scheduled:
        is_near_limit = not is_well_within_limits(limits, _own_pressure(program, region, belief), occupancy)
        if is_near_limit and _leaves_a_choice(program, region):
            tight.add(region)
        occupancy = min(occupancy, waves[region])
    if not tight or belief.occupancy >= limits.max_waves:
        return _as_set(at_minimum)

    # `UnclusteredHighRPStage` fails at the first. It and `ClusteredLowOccStage` then revisit only some.
    revisited = tight if belief.occupancy < start else spilling
    return _as_set([region for region in at_minimum if region is at_minimum[0] or region in revisited])


def _as_set(regions: list[Region]) -> RegionSet:
    return RegionSet(sum(region.bit for region in regions))


def _leaves_a_choice(program: Program, region: Region) -> bool:
    """The heuristic looks at pressure only when it has two instructions to choose from."""
    rows = (row for row in program.function.rows[region.above + 1 : region.below] if not row.shape.is_debug)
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
        passing[program.registers.classes[reg].bank] -= count_dwords(program.lanes_before(reg, first))
    return Pressure(*(count - through for count, through in zip(belief.pressures[region.place], passing, strict=True)))
