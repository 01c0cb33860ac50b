"""The figures of a finished run: occupancy, regions, blocks and what limits them."""

from collections import Counter

from rematviz_engine.analysis.program import Program
from rematviz_engine.analysis.regions import Region
from rematviz_engine.assess.agreement import spelled
from rematviz_engine.assess.caveats import unknown_opcodes
from rematviz_engine.assess.limiter import ceilings, find_limiter, staircase
from rematviz_engine.record import schema
from rematviz_engine.record.profile import bucket_maxima
from rematviz_engine.record.schema import (
    BANK_KEYS,
    BANK_OF_KEY,
    BlockInfo,
    Figures,
    Occupancy,
    RegionInfo,
    budget_info,
    counts,
)
from rematviz_engine.remat.events import Change, Rejected
from rematviz_engine.remat.policies.policy import Policy
from rematviz_engine.remat.result import Obstacle, StageResult
from rematviz_engine.target.banks import Bank

_PROFILE_BUCKETS = 24
_STEPS_PER_REGION = 6


def measure_figures(stage: StageResult, policy: Policy, obstacle: Obstacle | None) -> Figures:
    given = stage.given
    spill_budget = given.limits.spill_budget
    limiter = find_limiter(stage)
    profiled = BANK_OF_KEY[limiter.bank] if limiter else Bank.ARCH_VGPR
    steps = _steps_by_region(stage)
    reasons = Counter(event.reason for event in stage.events if type(event) is Rejected)
    return Figures(
        objective=stage.objective.kind.value,
        outcome=stage.outcome.value,
        occupancy=_occupancy(stage),
        regions=[
            _region(stage, region, profiled, steps.get(region.index, [])) for region in given.program.regions.by_index
        ],
        step_count=len(stage.events),
        target=given.subtarget.processor.name,
        rules=policy.rules.codes,
        budget=budget_info(stage.objective.budget),
        spill_budget=budget_info(spill_budget),
        spill_excess=[
            spill_budget.worst_excess(given.program.pressures()),
            spill_budget.worst_excess(stage.pressures),
        ],
        limiter=limiter,
        obstacle=_obstacle(obstacle) if obstacle else None,
        staircase=staircase(given.subtarget),
        ceilings=ceilings(given.settings),
        blocks=_blocks(given.program),
        instructions=given.program.function.instruction_count,
        moved=spelled(stage, stage.moved),
        rejections=dict(reasons.most_common()),
        first_change=stage.edits[0].step if stage.edits else None,
        unknown_opcodes=unknown_opcodes(given.program.function, policy.release),
    )


def _occupancy(stage: StageResult) -> Occupancy:
    return Occupancy(
        before=stage.given.limits.occupancy(stage.given.program.pressures()),
        after=stage.occupancy,
        recorded=stage.recorded_occupancy or stage.occupancy,
        start=stage.belief.occupancy,
        goal=stage.objective.goal if stage.objective.target_regions else None,
    )


def _obstacle(obstacle: Obstacle) -> schema.Obstacle:
    return schema.Obstacle(
        region=obstacle.region,
        bank=BANK_KEYS[obstacle.bank],
        allowed=obstacle.allowed,
        live=obstacle.live,
        recomputable=obstacle.recomputable,
        others=[schema.OpcodeShare(opcode=opcode, registers=count) for opcode, count in obstacle.others.items()],
    )


def _steps_by_region(stage: StageResult) -> dict[int, list[int]]:
    """The steps that show each region's change."""
    steps: dict[int, list[int]] = {}
    for step, _ in stage.edits:
        event = stage.event(step)
        assert isinstance(event, Change)
        for change in event.effect.changes:
            steps.setdefault(change.index, []).append(step)
    return steps


def _region(stage: StageResult, region: Region, profiled: Bank, steps: list[int]) -> RegionInfo:
    original = stage.given.program
    limits = stage.given.limits
    budget = stage.objective.budget
    inside = slice(region.above + 1, region.below)
    lines = [row.line for row in original.function.rows[inside] if not row.shape.is_debug]
    loop = original.flow.innermost_loop.get(region.block)
    before = original.pressure(region)
    after = stage.pressures[region.place]
    return RegionInfo(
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


def _blocks(program: Program) -> list[BlockInfo]:
    blocks = program.function.blocks
    regions: list[list[int]] = [[] for _ in blocks]
    for region in program.regions:
        regions[region.block].append(region.index)
    described: list[BlockInfo] = []
    for place, block in enumerate(blocks):
        loop = program.flow.innermost_loop.get(place)
        described.append(
            BlockInfo(
                number=block.number,
                row=block.start,
                successors=[blocks[successor].number for successor in block.successors],
                loop_depth=loop.depth if loop else 0,
                loop_header=blocks[loop.header].number if loop else None,
                regions=regions[place],
            )
        )
    return described
