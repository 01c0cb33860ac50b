"""The figures of a finished run: occupancy, regions, blocks and what limits them."""

from collections import Counter
from collections.abc import Iterator

from rematviz_engine.analysis.program import Program
from rematviz_engine.analysis.regions import Region
from rematviz_engine.assess.agreement import spelled
from rematviz_engine.assess.caveats import unknown_opcodes
from rematviz_engine.mir.machine_function import Instruction
from rematviz_engine.options.settings import Settings
from rematviz_engine.record import schema
from rematviz_engine.record.schema import (
    BANK_KEYS,
    BANK_OF_KEY,
    Cap,
    bucket_maxima,
    counts,
)
from rematviz_engine.remat.events import Change, Rejected, Rematerialized
from rematviz_engine.remat.policies.policy import Policy
from rematviz_engine.remat.result import Obstacle, StageResult
from rematviz_engine.remat.rewrite import fullest_bank
from rematviz_engine.target.limits import LDS_SIZE, integers
from rematviz_engine.target.pressure import Budget, Pressure
from rematviz_engine.target.registers import Bank
from rematviz_engine.target.subtarget import Subtarget


def _staircase(subtarget: Subtarget) -> Iterator[schema.Stair]:
    for waves in range(subtarget.max_waves, 0, -1):
        budget = subtarget.exact_budget_for_waves(waves)
        yield schema.Stair(waves, budget.unified or budget.vgpr, budget.sgpr)


def _caps(settings: Settings) -> dict[Cap, int]:
    """Each limit that is lower than those before it."""
    limits = settings.limits
    subtarget = settings.subtarget
    lds_bytes = max([settings.lds_bytes, *integers(settings.attributes.get(LDS_SIZE))[:1]])
    with_lds = subtarget.occupancy_with_work_groups(lds_bytes, *limits.work_group_size).most
    candidates: dict[Cap, int] = {
        "work-group-size": subtarget.occupancy_with_work_groups(0, *limits.work_group_size).most,
        "lds": min(with_lds, limits.launch_waves),
        "waves-per-eu": limits.wave_cap,
    }
    lower: dict[Cap, int] = {"hardware": subtarget.max_waves}
    for name, waves in candidates.items():
        if limits.wave_cap <= waves < min(lower.values()):
            lower[name] = waves
    return lower


def _find_limiter(stage: StageResult) -> schema.Limiter | None:
    """None for a function with no region."""
    if not stage.pressures:
        return None
    limits = stage.given.limits
    is_capped = stage.occupancy == limits.wave_cap
    if is_capped:
        budget = limits.spill_budget
    else:
        budget = limits.subtarget.exact_budget_for_waves(stage.occupancy + 1)
    region = _tightest_region(stage, budget)
    is_about_sgprs = is_capped and _is_about_sgprs(stage)
    if is_about_sgprs:
        region = max(stage.program.regions, key=lambda each: stage.pressures[each.place].sgpr)
    pressure = stage.pressures[region.place]
    only_sgprs_limit = limits.subtarget.occupancy(pressure._replace(sgpr=0)) > stage.occupancy
    is_about_sgprs |= only_sgprs_limit and not is_capped
    bank = Bank.SGPR if is_about_sgprs else fullest_bank(pressure, budget)
    row = _instruction_at_peak(stage.program, region, bank)
    resource: schema.Resource = "vgpr" if bank.is_vector else "sgpr"
    return schema.Limiter(
        resource=list(_caps(stage.given.settings))[-1] if is_capped else resource,
        bank=BANK_KEYS[bank],
        region=region.index,
        row=row.position if row else region.above + 1,
        line=row.line if row else 0,
        instruction=row.text if row else "",
        next_waves=None if is_capped else _waves_within(stage, budget),
        vgprs_to_free=0 if is_capped else max(map(budget.vector_excess, stage.pressures)),
        sgprs_to_free=0 if is_capped else max(map(budget.sgpr_excess, stage.pressures)),
    )


def _is_about_sgprs(stage: StageResult) -> bool:
    """Where no bank limits, the one to show is that of the moves."""
    changes = (stage.event(step) for step, _ in stage.edits)
    moved = {each.effect.bank for each in changes if isinstance(each, Rematerialized)}
    has_vectors = any(each.arch_vgpr or each.agpr for each in stage.pressures)
    only_sgprs = not has_vectors and any(each.sgpr for each in stage.pressures)
    return only_sgprs or (
        moved == {Bank.SGPR} and not stage.given.limits.spill_budget.worst_excess(stage.pressures)
    )


def _tightest_region(stage: StageResult, budget: Budget) -> Region:
    subtarget = stage.given.subtarget

    def tightness(region: Region) -> tuple[int, int, int, int]:
        pressure = stage.pressures[region.place]
        vector_count = pressure.vector_count(subtarget.processor.unified)
        return -subtarget.occupancy(pressure), budget.excess(pressure), vector_count, -region.index

    return max(stage.program.regions, key=tightness)


def _instruction_at_peak(program: Program, region: Region, bank: Bank) -> Instruction | None:
    """The peak's own row may have been deleted, or be a debug one."""
    peak = program.peaks[bank].peak_position(region)
    rows = program.between(peak - 1, region.below)
    return next((row for row in rows if row.position >= peak and not row.shape.is_debug), None)


def _waves_within(stage: StageResult, budget: Budget) -> int:
    """Meeting the next wave's budget can give several waves, as registers come in granules."""
    unified = stage.given.subtarget.processor.unified
    sgprs = max(pressure.sgpr for pressure in stage.pressures)
    vector_count = max(pressure.vector_count(unified) for pressure in stage.pressures)
    fitting = Pressure(min(sgprs, budget.sgpr), min(vector_count, budget.unified or budget.vgpr), 0)
    return stage.given.limits.occupancy([fitting])


_PROFILE_BUCKETS = 24
_STEPS_PER_REGION = 6


def measure_figures(
    stage: StageResult, policy: Policy, obstacle: Obstacle | None
) -> schema.Figures:
    given = stage.given
    spill_budget = given.limits.spill_budget
    limiter = _find_limiter(stage)
    profiled = BANK_OF_KEY[limiter.bank] if limiter else Bank.ARCH_VGPR
    steps = _steps_by_region(stage)
    regions = given.program.regions.by_index
    reasons = Counter(event.reason for event in stage.events if type(event) is Rejected)
    return schema.Figures(
        objective=stage.objective.kind.value,
        outcome=stage.outcome.value,
        occupancy=occupancy_of(stage, stage.recorded_occupancy or stage.occupancy),
        regions=[_region(stage, each, profiled, steps.get(each.index, [])) for each in regions],
        step_count=len(stage.events),
        target=given.subtarget.processor.name,
        rules=policy.rules.codes,
        budget=schema.budget_info(stage.objective.budget),
        spill_budget=schema.budget_info(spill_budget),
        spill_excess=[
            spill_budget.worst_excess(given.program.pressures()),
            spill_budget.worst_excess(stage.pressures),
        ],
        limiter=limiter,
        obstacle=_obstacle(obstacle) if obstacle else None,
        staircase=list(_staircase(given.subtarget)),
        ceilings=[schema.Ceiling(name, waves) for name, waves in _caps(given.settings).items()],
        blocks=list(_blocks(given.program)),
        instructions=given.program.function.instruction_count,
        moved=spelled(stage, stage.moved),
        rejections=dict(reasons.most_common()),
        first_change=stage.edits[0].step if stage.edits else None,
        unknown_opcodes=unknown_opcodes(given.program.function, policy.release),
    )


def occupancy_of(stage: StageResult, recorded: int | None) -> schema.Occupancy:
    return schema.Occupancy(
        before=stage.given.limits.occupancy(stage.given.program.pressures()),
        after=stage.occupancy,
        recorded=recorded,
        start=stage.belief.occupancy,
        goal=stage.objective.goal if stage.objective.target_regions else None,
    )


def _obstacle(found: Obstacle) -> schema.Obstacle:
    bank = BANK_KEYS[found.bank]
    rest = [schema.OpcodeShare(opcode, count) for opcode, count in found.others.items()]
    return schema.Obstacle(found.region, bank, found.allowed, found.live, found.recomputable, rest)


def _steps_by_region(stage: StageResult) -> dict[int, list[int]]:
    """The steps that show each region's change."""
    steps: dict[int, list[int]] = {}
    for step, _ in stage.edits:
        event = stage.event(step)
        assert isinstance(event, Change)
        for change in event.effect.changes:
            steps.setdefault(change.index, []).append(step)
    return steps


def _region(
    stage: StageResult, region: Region, profiled: Bank, steps: list[int]
) -> schema.RegionInfo:
    original = stage.given.program
    limits = stage.given.limits
    budget = stage.objective.budget
    inside = slice(region.above + 1, region.below)
    lines = [row.line for row in original.function.rows[inside] if not row.shape.is_debug]
    loop = original.flow.innermost_loop.get(region.block)
    before = original.pressure(region)
    after = stage.pressures[region.place]
    return schema.RegionInfo(
        index=region.index,
        block=original.function.blocks[region.block].number,
        is_target=bool(stage.objective.target_regions >> region.place & 1),
        before=counts(before),
        after=counts(after),
        seen=counts(stage.belief.pressures[region.place]),
        waves_before=limits.occupancy([before]),
        waves_after=limits.occupancy([after]),
        excess_before=budget.excess(before),
        excess_after=budget.excess(after),
        first_line=min(lines),
        last_line=max(lines),
        instructions=len(lines),
        loop_depth=loop.depth if loop else 0,
        frequency=round(original.frequencies[region.block] / original.frequencies[0], 3),
        rows=[region.above, region.below],
        peak_rows=counts([int(peaks.peak_position(region)) for peaks in original.peaks]),
        profile=bucket_maxima(original.peaks[profiled].at[inside], _PROFILE_BUCKETS),
        steps=steps[:_STEPS_PER_REGION],
    )


def _blocks(program: Program) -> Iterator[schema.BlockInfo]:
    blocks = program.function.blocks
    regions: list[list[int]] = [[] for _ in blocks]
    for region in program.regions:
        regions[region.block].append(region.index)
    for place, block in enumerate(blocks):
        successors = [blocks[successor].number for successor in block.successors]
        loop = program.flow.innermost_loop.get(place)
        depth = loop.depth if loop else 0
        header = blocks[loop.header].number if loop else None
        yield schema.BlockInfo(block.number, block.start, successors, depth, header, regions[place])
