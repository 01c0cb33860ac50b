"""The figures of a finished stage: occupancy, regions, blocks and what limits them."""

from collections import Counter
from operator import attrgetter

from rematviz_engine.analysis.regions import Region
from rematviz_engine.mir.machine_function import spelling
from rematviz_engine.record.profile import bucket_maxima
from rematviz_engine.record.schema import (
    BANKS,
    BlockInfo,
    BudgetInfo,
    FunctionSummary,
    RegionInfo,
    counts,
)
from rematviz_engine.remat.rules import rule_order
from rematviz_engine.remat.stage import Stage
from rematviz_engine.report.limiter import ceilings, find_limiter, staircase
from rematviz_engine.setup.policies import Policy
from rematviz_engine.target.pressure import Budget, Pressure

_PROFILE_BUCKETS = 24
_STEPS_PER_REGION = 6


def empty_summary(name: str, key: str, policy: Policy) -> FunctionSummary:
    return {
        "name": name,
        "key": key,
        "status": "analysed",
        "verdict": "",
        "explanation": "",
        "order": "as-is",
        "order_note": "",
        "decided_by": "engine",
        "objective": "none",
        "outcome": "unchanged",
        "occupancy": {"before": None, "after": None, "recorded": None, "start": None, "goal": None},
        "compiler": None,
        "findings": [],
        "regions": [],
        "step_count": 0,
        "target": None,
        "policy": policy.name,
        "policy_description": policy.description,
        "switches": sorted(policy.switches),
        "rules": [],
        "settings": [],
        "budget": None,
        "spill_budget": None,
        "spill_excess": [],
        "limiter": None,
        "obstacle": None,
        "staircase": [],
        "ceilings": [],
        "blocks": [],
        "instructions": 0,
        "moved": [],
        "rejections": {},
        "first_change": None,
        "has_later_dump": False,
        "unknown_opcodes": [],
    }


def kept_moves(stage: Stage) -> list[str]:
    names = stage.program.registers.names
    steps = {reg: step for reg, (fate, step) in stage.trace.fates.items() if fate == "rematerialized"}
    return [spelling(names[reg]) for reg in sorted(steps, key=steps.__getitem__)]


def fill_summary(summary: FunctionSummary, stage: Stage) -> None:
    settings, limits, trace = stage.given.settings, stage.limits, stage.trace
    before, after = stage.given.program.pressures(), stage.program.pressures()
    waves = limits.occupancy(after)
    is_llvm = stage.policy.family != "best"
    summary["objective"], summary["outcome"] = stage.objective, stage.outcome
    summary["occupancy"] = {
        "before": limits.occupancy(before),
        "after": waves,
        "recorded": stage.occupancy.recorded if is_llvm else waves,
        "start": stage.start_waves,
        "goal": stage.goal if stage.objective != "none" else None,
    }
    summary["step_count"] = len(trace.steps)
    summary["target"] = stage.subtarget.processor.name
    summary["rules"] = _rules(stage.policy)
    summary["settings"] = [
        {"name": name, "value": value, "source": source} for name, (value, source) in settings.sources.items()
    ]
    summary["budget"], summary["spill_budget"] = _budget(stage.budget), _budget(limits.spill_budget)
    summary["spill_excess"] = [limits.spill_budget.worst_excess(each) for each in (before, after)]
    summary["limiter"] = limiter = find_limiter(stage, after, waves)
    summary["regions"] = _regions(stage, before, after, BANKS.index(limiter["bank"]) if limiter else 1)
    summary["staircase"] = staircase(limits)
    summary["ceilings"] = ceilings(settings)
    summary["blocks"] = _blocks(stage)
    summary["instructions"] = stage.program.function.instruction_count
    summary["moved"] = kept_moves(stage)
    summary["rejections"] = dict(Counter(filter(None, map(attrgetter("reason"), trace.steps))).most_common())
    summary["first_change"] = trace.edits[0][0] if trace.edits else None


def _rules(policy: Policy) -> list[str]:
    model, candidate = rule_order(policy)
    if policy.family == "best":
        return model
    return [*model, *(["multi-def-with-input"] if "multi-def" in policy.switches else []), *candidate, "no-benefit"]


def _budget(budget: Budget) -> BudgetInfo:
    return {"sgpr": budget.sgpr, "arch_vgpr": budget.vgpr, "agpr": budget.vgpr, "unified": budget.unified}


def _regions(stage: Stage, before: list[Pressure], after: list[Pressure], bank: int) -> list[RegionInfo]:
    original, limits = stage.given.program, stage.limits
    steps: dict[int, list[int]] = {}
    for number, _ in stage.trace.edits:
        for change in (stage.trace.steps[number - 1].detail or {}).get("changes", []):
            steps.setdefault(change["index"], []).append(number)

    def describe(region: Region) -> RegionInfo:
        lines = [row.line for row in original.function.rows[region.above + 1 : region.below] if not row.shape.is_debug]
        loop = original.flow.innermost_loop.get(region.block)
        was, now = before[region.place], after[region.place]
        sgpr_row, vgpr_row, agpr_row = (int(peaks.peak_position(region)) for peaks in original.peaks)
        return {
            "index": region.index,
            "block": original.function.blocks[region.block].number,
            "is_target": bool(stage.targets >> region.place & 1),
            "before": counts(was),
            "after": counts(now),
            "seen": counts(stage.seen[region.place]),
            "waves_before": limits.occupancy([was]),
            "waves_after": limits.occupancy([now]),
            "excess_before": stage.budget.excess(was),
            "excess_after": stage.budget.excess(now),
            "first_line": min(lines),
            "last_line": max(lines),
            "instructions": len(lines),
            "loop_depth": loop.depth if loop else 0,
            "frequency": round(original.frequencies[region.block] / original.frequencies[0], 3),
            "rows": [region.above, region.below],
            "peak_rows": counts((sgpr_row, vgpr_row, agpr_row)),
            "profile": bucket_maxima(original.peaks[bank].at[region.above + 1 : region.below], _PROFILE_BUCKETS),
            "steps": steps.get(region.index, [])[:_STEPS_PER_REGION],
        }

    return [describe(region) for region in stage.regions.by_index]


def _blocks(stage: Stage) -> list[BlockInfo]:
    blocks, loops = stage.program.function.blocks, stage.program.flow.innermost_loop
    described: list[BlockInfo] = [
        {
            "number": block.number,
            "row": block.start,
            "successors": [blocks[successor].number for successor in block.successors],
            "loop_depth": loops[place].depth if place in loops else 0,
            "loop_header": blocks[loops[place].header].number if place in loops else None,
            "regions": [],
        }
        for place, block in enumerate(blocks)
    ]
    for region in stage.regions:
        described[region.block]["regions"].append(region.index)
    return described
