"""Where LLVM's view of a run is not the true one, and what the pressure leaves out."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import compress, count

from msgspec import Struct

from rematviz_engine.analysis.program import Program
from rematviz_engine.analysis.regions import NO_REGIONS, Region
from rematviz_engine.assess import warnings
from rematviz_engine.assess.agreement import spelled
from rematviz_engine.assess.warnings import BundleMiscount, Miscount, SeparatePeaks, StaleLiveIns
from rematviz_engine.attribution.causes import Peak
from rematviz_engine.findings import Finding
from rematviz_engine.mir.machine_function import Function, Reg, spelling
from rematviz_engine.remat.events import SkipCause, Skipped
from rematviz_engine.remat.policies.policy import Bug, Policy
from rematviz_engine.remat.result import StageResult
from rematviz_engine.remat.stage_input import StageInput, regions_over
from rematviz_engine.target.processors import Release
from rematviz_engine.target.registers import Bank
from rematviz_engine.target.tables import opcodes

PHYSICAL_PREFIXES = {Bank.SGPR: "sgpr", Bank.ARCH_VGPR: "vgpr", Bank.AGPR: "agpr"}


def opcodes_used(function: Function) -> set[str]:
    names = {member.opcode for shape in function.shapes for member in shape.members or [shape]}
    return names - {""}  # a label's


def unknown_opcodes(function: Function, release: Release) -> list[str]:
    known = opcodes(release)
    return sorted(name for name in opcodes_used(function) if name not in known)


def about_opcodes(given: StageInput) -> Iterator[Finding]:
    function = given.program.function
    release = given.subtarget.release
    if unknown := unknown_opcodes(function, release):
        affected = sum(rows for shape, rows in function.shapes.items() if shape.opcode in unknown)
        yield warnings.UnknownOpcodes(release.major, unknown, affected)


def read_but_never_defined(program: Program) -> list[str]:
    used = compress(map(Reg, count()), program.users)
    return [
        spelling(program.registers.names[reg])
        for reg in used
        if not program.defs[reg] and any(row.read_lanes(reg) for row in program.users[reg])
    ]


def about_llvms_counts(stage: StageResult) -> Iterator[Finding]:
    program = stage.given.program
    belief = stage.belief
    miscounted = defaultdict[type[Miscount], list[Region]](list)
    for region in program.regions.by_index:
        counted = belief.pressures[region.place]
        if counted == program.pressure(region):
            continue
        if counted == program.tracked_pressure(region):
            miscounted[SeparatePeaks].append(region)
        elif belief.stale_live_ins[region.place]:
            miscounted[StaleLiveIns].append(region)
        else:
            miscounted[BundleMiscount].append(region)
    for cause in (StaleLiveIns, SeparatePeaks, BundleMiscount):
        if regions := miscounted[cause]:
            fullest = max(regions, key=lambda region: sum(belief.pressures[region.place]))
            counted = belief.pressures[fullest.place]
            live = program.pressure(fullest)
            bank = max(Bank, key=lambda bank: abs(counted[bank] - live[bank]))
            indexes = [region.index for region in regions]
            stale = spelled(stage, sorted(belief.stale_live_ins[fullest.place]))
            yield cause(indexes, fullest.index, bank, counted[bank], live[bank], stale)


def about_overlooked_regions(stage: StageResult, policy: Policy) -> Iterator[Finding]:
    """Those that the policy's LLVM should take as targets, and does not."""
    program = stage.given.program
    objective = stage.objective
    first = stage.events[0]
    if isinstance(first, Skipped) and first.cause is not SkipCause.NO_MARKED_REGION:
        return
    if policy.copies(Bug.POOLS_VECTOR_BANKS):
        budget = stage.given.limits.spill_budget
        seen = NO_REGIONS if objective.goal else objective.target_regions
        unseen = [region for region in program.regions.by_index if not region.bit & seen]
        if over := [each.index for each in unseen if budget.vector_excess(program.pressure(each))]:
            yield warnings.SpillingNotSeen(over, budget.vgpr)
    elif policy.copies(Bug.LOSES_MARKS) and objective.goal:
        over_goal = regions_over(objective.budget, stage.belief.pressures)
        if overlooked := program.regions.members(over_goal & ~objective.target_regions):
            yield warnings.UnmarkedRegions(sorted(region.index for region in overlooked))


def about_recorded_occupancy(stage: StageResult) -> Iterator[Finding]:
    """`amdgpu-waves-per-eu` is left out here, as LLVM may record more than it allows."""
    by_registers = map(stage.given.subtarget.occupancy, set(stage.pressures))
    reached = min([stage.given.limits.work_group_waves, *by_registers])
    if stage.recorded_occupancy and stage.recorded_occupancy > reached:
        yield warnings.OccupancyNotReached(stage.recorded_occupancy, stage.occupancy)


class Uncounted(Struct, frozen=True, kw_only=True):
    """What takes registers or waves from the binary, and is no part of the pressure."""

    calls: int
    named: Mapping[Bank, int]  # how far up the physical registers that instructions name reach
    halves: int  # 16-bit registers at the peak


def named_registers(function: Function) -> dict[Bank, int]:
    names = " ".join(each.physical or "" for shape in function.shapes for each in shape.physical)
    highest = {}
    for bank, prefix in PHYSICAL_PREFIXES.items():
        if numbers := re.findall(rf"{prefix}(\d+)", names):
            highest[bank] = max(map(int, numbers)) + 1
    return highest


def find_uncounted(program: Program, peak: Peak | None) -> Uncounted:
    function = program.function
    call_shapes = {shape for shape in function.shapes if "call" in shape.traits}
    classes = program.registers.classes
    holdings = peak.holdings if peak and peak.bank.is_vector else ()
    return Uncounted(
        calls=sum(row.shape in call_shapes for row in function.rows) if call_shapes else 0,
        named=named_registers(function),
        halves=sum(classes[holding.reg].bits == 16 for holding in holdings),
    )
