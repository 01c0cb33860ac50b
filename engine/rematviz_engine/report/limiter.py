"""What holds occupancy where it is: the steps that registers allow, the caps above them, and the tightest of all."""

from typing import Literal

from rematviz_engine.analysis.regions import Region
from rematviz_engine.record.schema import BANKS, Ceiling, Limiter, Stair
from rematviz_engine.remat.stage import Stage
from rematviz_engine.remat.trace import fullest_bank
from rematviz_engine.setup.function_settings import Settings
from rematviz_engine.target.limits import LDS_SIZE, Limits, integers
from rematviz_engine.target.pressure import Pressure

_Cap = Literal["lds", "work-group-size", "waves-per-eu", "hardware"]


def staircase(limits: Limits) -> list[Stair]:
    subtarget = limits.subtarget
    budgets = ((waves, subtarget.exact_budget_for_waves(waves)) for waves in range(subtarget.max_waves, 0, -1))
    return [
        {"waves": waves, "most_vgprs": budget.unified or budget.vgpr, "most_sgprs": budget.sgpr}
        for waves, budget in budgets
    ]


def _caps(settings: Settings) -> dict[_Cap, int]:
    """Each limit that is lower than those before it."""
    limits, subtarget = settings.limits, settings.subtarget
    lds_bytes = max([settings.lds_bytes, *integers(settings.attributes.get(LDS_SIZE))[:1]])
    candidates: dict[_Cap, int] = {
        "work-group-size": subtarget.occupancy_with_work_groups(0, *limits.work_group_size)[1],
        "lds": subtarget.occupancy_with_work_groups(lds_bytes, *limits.work_group_size)[1],
        "waves-per-eu": limits.wave_cap,
    }
    caps: dict[_Cap, int] = {"hardware": subtarget.max_waves}
    for name, waves in candidates.items():
        if limits.wave_cap <= waves < min(caps.values()):
            caps[name] = waves
    return caps


def ceilings(settings: Settings) -> list[Ceiling]:
    return [{"name": name, "waves": waves} for name, waves in _caps(settings).items()]


def find_limiter(stage: Stage, after: list[Pressure], waves: int) -> Limiter | None:
    if not after:
        return None
    limits, subtarget, program = stage.limits, stage.subtarget, stage.program
    is_capped = waves == limits.wave_cap
    budget = limits.spill_budget if is_capped else subtarget.exact_budget_for_waves(waves + 1)
    unified = subtarget.processor.unified

    def tightness(region: Region) -> tuple[int, int, int]:
        pressure = after[region.place]
        return -subtarget.occupancy(pressure), budget.excess(pressure), pressure.vector_count(unified)

    region = max(stage.regions, key=tightness)
    bank = fullest_bank(after[region.place], budget)
    if not is_capped and subtarget.occupancy(after[region.place]._replace(sgpr=0)) > waves:
        bank = 0
    peak = program.peaks[bank].peak_position(region)
    from_peak = (row for row in program.between(peak - 1, region.below) if row.position >= peak)
    row = next((row for row in from_peak if not row.shape.is_debug), None)
    most = Pressure(max(each.sgpr for each in after), max(each.vector_count(unified) for each in after), 0)
    fitting = Pressure(min(most.sgpr, budget.sgpr), min(most.arch_vgpr, budget.unified or budget.vgpr), 0)
    return {
        "resource": [*_caps(stage.given.settings)][-1] if is_capped else "vgpr" if bank else "sgpr",
        "bank": BANKS[bank],
        "region": region.index,
        "row": row.position if row else region.above + 1,
        "line": row.line if row else 0,
        "instruction": row.text if row else "",
        "next_waves": None if is_capped else limits.occupancy([fitting]),
        "vgprs_to_free": 0 if is_capped else max(map(budget.vector_excess, after)),
        "sgprs_to_free": 0 if is_capped else max(map(budget.sgpr_excess, after)),
    }
