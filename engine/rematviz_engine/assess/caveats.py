"""Find the warnings that follow from a run alone."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import compress, count

from rematviz_engine.analysis.program import Program
from rematviz_engine.analysis.regions import NO_REGIONS, Region
from rematviz_engine.assess import warnings
from rematviz_engine.assess.warnings import BundleMiscount, Miscount, SeparatePeaks, StaleLiveIns
from rematviz_engine.attribution.causes import Peak
from rematviz_engine.findings import Finding
from rematviz_engine.mir.machine_function import Function, Reg, spelling
from rematviz_engine.record.schema import BANK_OF_KEY, Figures
from rematviz_engine.remat.events import SkipCause, Skipped
from rematviz_engine.remat.policies.policy import Bug, Policy
from rematviz_engine.remat.result import StageResult
from rematviz_engine.remat.stage_input import StageInput, regions_over
from rematviz_engine.target.pressure import Pressure
from rematviz_engine.target.processors import Release
from rematviz_engine.target.registers import Bank
from rematviz_engine.target.tables import opcodes

_PHYSICAL_PREFIXES = {Bank.SGPR: "sgpr", Bank.ARCH_VGPR: "vgpr", Bank.AGPR: "agpr"}


def opcodes_used(function: Function) -> set[str]:
    names = {member.opcode for shape in function.shapes for member in shape.members or [shape]}
    return names - {""}  # a label's


def unknown_opcodes(function: Function, release: Release) -> list[str]:
    known = opcodes(release)
    return sorted(name for name in opcodes_used(function) if name not in known)


def about_the_input(given: StageInput) -> Iterator[Finding]:
    function = given.program.function
    if given.settings.retargeted:
        yield warnings.Retargeted(given.settings.retargeted)
    if given.settings.unknown_features:
        yield warnings.UnknownFeatures(given.settings.unknown_features)
    if given.settings.unused_run_lines:
        yield warnings.UnusedRunLines(given.settings.unused_run_lines)
    yield from about_opcodes(given)
    if "PHI" in opcodes_used(function):
        yield warnings.SsaForm(given.subtarget.processor.name)
    if undefined := _read_but_never_defined(given.program):
        yield warnings.UndefinedRegisters(undefined)


def about_opcodes(given: StageInput) -> Iterator[Finding]:
    function = given.program.function
    release = given.subtarget.release
    if unknown := unknown_opcodes(function, release):
        affected = sum(rows for shape, rows in function.shapes.items() if shape.opcode in unknown)
        yield warnings.UnknownOpcodes(release.major, unknown, affected)


def _read_but_never_defined(program: Program) -> list[str]:
    used = compress(map(Reg, count()), program.users)
    return [
        spelling(program.registers.names[reg])
        for reg in used
        if not program.defs[reg] and any(row.read_lanes(reg) for row in program.users[reg])
    ]


def about_llvms_counts(stage: StageResult) -> Iterator[Finding]:
    miscounted: dict[type[Miscount], list[Region]] = {
        StaleLiveIns: [],
        SeparatePeaks: [],
        BundleMiscount: [],
    }
    for region in stage.given.program.regions.by_index:
        if cause := _cause_of_miscount(stage, region):
            miscounted[cause].append(region)
    for cause, regions in miscounted.items():
        if regions:
            yield _describe_miscount(stage, cause, regions)


def _cause_of_miscount(stage: StageResult, region: Region) -> type[Miscount] | None:
    program = stage.given.program
    counted = stage.belief.pressures[region.place]
    if counted == program.pressure(region):
        return None
    if counted == program.tracked_pressure(region):
        return SeparatePeaks
    return StaleLiveIns if stage.belief.stale_live_ins[region.place] else BundleMiscount


def _describe_miscount(
    stage: StageResult, cause: type[Miscount], regions: list[Region]
) -> Miscount:
    program = stage.given.program
    fullest = max(regions, key=lambda region: sum(stage.belief.pressures[region.place]))
    counted = stage.belief.pressures[fullest.place]
    live = program.pressure(fullest)
    bank = max(Bank, key=lambda bank: abs(counted[bank] - live[bank]))
    stale = sorted(stage.belief.stale_live_ins[fullest.place])
    return cause(
        regions=[region.index for region in regions],
        fullest=fullest.index,
        bank=bank,
        counted=counted[bank],
        live=live[bank],
        stale_registers=[spelling(program.registers.names[reg]) for reg in stale],
    )


def about_overlooked_regions(stage: StageResult, policy: Policy) -> Iterator[Finding]:
    """Those that the policy's LLVM should take as targets, and does not."""
    program = stage.given.program
    objective = stage.objective
    if (
        isinstance(stage.events[0], Skipped)
        and stage.events[0].cause is not SkipCause.NO_MARKED_REGION
    ):
        return
    if policy.copies(Bug.POOLS_VECTOR_BANKS):
        budget = stage.given.limits.spill_budget
        over = [
            region
            for region in program.regions.by_index
            if budget.vector_excess(program.pressure(region))
        ]
        seen = NO_REGIONS if objective.goal else objective.target_regions
        if unseen := [region.index for region in over if not region.bit & seen]:
            yield warnings.SpillingNotSeen(unseen, budget.vgpr)
    elif policy.copies(Bug.LOSES_MARKS) and objective.goal:
        overlooked = (
            regions_over(objective.budget, stage.belief.pressures) & ~objective.target_regions
        )
        if regions := program.regions.members(overlooked):
            yield warnings.UnmarkedRegions(sorted(region.index for region in regions))


def about_recorded_occupancy(stage: StageResult) -> Iterator[Finding]:
    """`amdgpu-waves-per-eu` is left out here, as LLVM may record more than it allows."""
    by_registers = map(stage.given.subtarget.occupancy, set(stage.pressures))
    reached = min([stage.given.limits.work_group_waves, *by_registers])
    if stage.recorded_occupancy and stage.recorded_occupancy > reached:
        yield warnings.OccupancyNotReached(stage.recorded_occupancy, stage.occupancy)


def about_physical_registers(stage: StageResult, figures: Figures) -> Iterator[Finding]:
    limiter = figures.limiter
    if limiter is None:
        return
    bank = BANK_OF_KEY[limiter.bank]
    peak = figures.regions[limiter.region].peak_rows[limiter.bank]
    live = stage.program.physical.general_registers_live(peak)
    if in_bank := sum(name.startswith(_PHYSICAL_PREFIXES[bank]) for name in live):
        yield warnings.PhysicalRegistersAtPeak(limiter.region, bank, in_bank)


# What takes registers or waves from the binary, and is no part of the pressure.

_PHYSICAL_NUMBERS = {Bank.SGPR: r"sgpr(\d+)", Bank.ARCH_VGPR: r"vgpr(\d+)", Bank.AGPR: r"agpr(\d+)"}
_STACK_OBJECT = re.compile(r"\nstack: *\n *- ")


@dataclass(frozen=True, slots=True, kw_only=True)
class Uncounted:
    calls: int
    named: Mapping[Bank, int]  # how far up the physical registers that instructions name reach
    halves: int  # 16-bit registers at the peak
    has_stack_objects: bool


def named_registers(function: Function) -> dict[Bank, int]:
    names = " ".join(
        operand.physical or "" for shape in function.shapes for operand in shape.physical
    )
    numbers = {bank: re.findall(pattern, names) for bank, pattern in _PHYSICAL_NUMBERS.items()}
    return {bank: max(map(int, found)) + 1 for bank, found in numbers.items() if found}


def find_uncounted(program: Program, peak: Peak | None) -> Uncounted:
    function = program.function
    call_shapes = {shape for shape in function.shapes if "call" in shape.traits}
    calls = [row for row in function.rows if row.shape in call_shapes] if call_shapes else []
    classes = program.registers.classes
    holdings = peak.holdings if peak and peak.bank.is_vector else ()
    return Uncounted(
        calls=len(calls),
        has_stack_objects=bool(_STACK_OBJECT.search(function.layout.head)),
        named=named_registers(function),
        halves=sum(classes[holding.reg].bits == 16 for holding in holdings),
    )


def without_a_build(stage: StageResult, uncounted: Uncounted) -> Iterator[Finding]:
    if uncounted.calls:
        yield warnings.CalleesNotCounted(uncounted.calls)
    for bank, named in uncounted.named.items():
        alone = Pressure(*(named if each is bank else 0 for each in Bank))
        waves = stage.given.limits.occupancy([alone])
        if waves < stage.occupancy:
            yield warnings.NamedRegisters(bank, named, waves)
    if uncounted.halves > 1:
        yield warnings.HalfRegisters(uncounted.halves)
