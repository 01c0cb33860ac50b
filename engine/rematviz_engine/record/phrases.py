"""Small phrases that verdicts, steps and pages share."""

from collections.abc import Sequence
from typing import NamedTuple

from rematviz_engine.record.schema import Bank, BudgetInfo, Counts, FunctionSummary, RegionInfo, StepDetail, pressure_of
from rematviz_engine.target.pressure import Budget, Pressure


class Amount(NamedTuple):
    used: int
    allowed: int
    unit: str


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def waves_phrase(count: int | None) -> str:
    return f"{plural(count or 0, 'wave')}/EU"


def listed(items: Sequence[str], total: int | None = None, most: int = 6) -> str:
    shown = list(items[:most])
    more = (total or len(items)) - len(shown)
    shown += [f"{more:,} more"] if more > 0 else []
    return " and ".join([", ".join(shown[:-1]), shown[-1]]) if len(shown) > 1 else "".join(shown)


def region_list(indexes: Sequence[int], total: int | None = None) -> str:
    return listed([f"R{index}" for index in indexes], total)


def into_phrase(detail: StepDetail) -> str:
    """The regions that a move put its copies in."""
    return region_list(detail.get("into", ()), detail.get("into_count"))


def region_phrase(region: RegionInfo) -> str:
    return f"R{region['index']} (bb.{region['block']}{', in a loop' if region['loop_depth'] else ''})"


def budget_of(info: BudgetInfo) -> Budget:
    return Budget(info["sgpr"], info["arch_vgpr"], info["unified"])


def bank_excess(summary: FunctionSummary, counted: Counts, bank: Bank) -> int:
    """How far over the goal a pressure is, in the registers that freeing one of `bank` can help."""
    assert summary["budget"] is not None
    budget, pressure = budget_of(summary["budget"]), pressure_of(counted)
    if bank == "sgpr":
        return budget.sgpr_excess(pressure)
    shared = pressure.vector_count(True) - budget.unified if budget.unified else 0
    return max(counted[bank] - budget.vgpr, shared, 0)


def amount(pressure: Pressure, budget: Budget, like: Pressure | None = None) -> Amount:
    """The figure to quote for a pressure: the one that is over the budget, in `like` if that is given."""
    sgpr, arch_vgpr, agpr = judged = like or pressure
    if not budget.vector_excess(judged) and (sgpr > budget.sgpr or not (arch_vgpr or agpr)):
        return Amount(pressure.sgpr, budget.sgpr, "SGPRs")
    if agpr and budget.unified and (judged.vector_count(True) > budget.unified or max(arch_vgpr, agpr) <= budget.vgpr):
        return Amount(pressure.vector_count(True), budget.unified, "VGPRs and AGPRs")
    if agpr > arch_vgpr:
        return Amount(pressure.agpr, budget.vgpr, "AGPRs")
    return Amount(pressure.arch_vgpr, budget.vgpr, "VGPRs")


def aim_phrase(goal: int | None, allowed: int) -> str:
    if not goal:
        return f"the function may use {allowed}"
    return f"1 wave allows {allowed}" if goal == 1 else f"{goal} waves allow {allowed}"
