"""What holds occupancy where it is: the steps that registers allow, the caps, and the tightest of all."""

from rematviz_engine.analysis.program import Program
from rematviz_engine.analysis.regions import Region
from rematviz_engine.mir.machine_function import Instruction
from rematviz_engine.record.schema import BANK_KEYS, Cap, Ceiling, Limiter, Resource, Stair
from rematviz_engine.remat.effects import fullest_bank
from rematviz_engine.remat.result import StageResult
from rematviz_engine.setup.function_settings import Settings
from rematviz_engine.target.banks import Bank
from rematviz_engine.target.limits import LDS_SIZE, integers
from rematviz_engine.target.pressure import Budget, Pressure
from rematviz_engine.target.subtarget import Subtarget


def staircase(subtarget: Subtarget) -> list[Stair]:
    stairs: list[Stair] = []
    for waves in range(subtarget.max_waves, 0, -1):
        budget = subtarget.exact_budget_for_waves(waves)
        stairs.append(Stair(waves=waves, most_vgprs=budget.unified or budget.vgpr, most_sgprs=budget.sgpr))
    return stairs


def ceilings(settings: Settings) -> list[Ceiling]:
    return [Ceiling(name=name, waves=waves) for name, waves in caps(settings).items()]


def caps(settings: Settings) -> dict[Cap, int]:
    """Each limit that is lower than those before it."""
    limits = settings.limits
    subtarget = settings.subtarget
    lds_bytes = max([settings.lds_bytes, *integers(settings.attributes.get(LDS_SIZE))[:1]])
    candidates: dict[Cap, int] = {
        "work-group-size": subtarget.occupancy_with_work_groups(0, *limits.work_group_size).most,
        "lds": min(subtarget.occupancy_with_work_groups(lds_bytes, *limits.work_group_size).most, limits.launch_waves),
        "waves-per-eu": limits.wave_cap,
    }
    lower: dict[Cap, int] = {"hardware": subtarget.max_waves}
    for name, waves in candidates.items():
        if limits.wave_cap <= waves < min(lower.values()):
            lower[name] = waves
    return lower


def find_limiter(stage: StageResult) -> Limiter | None:
    """None for a function with no region."""
    if not stage.pressures:
        return None
    limits = stage.given.limits
    is_capped = stage.occupancy == limits.wave_cap
    budget = limits.spill_budget if is_capped else limits.subtarget.exact_budget_for_waves(stage.occupancy + 1)
    region = _tightest_region(stage, budget)
    pressure = stage.pressures[region.place]
    only_sgprs_limit = limits.subtarget.occupancy(pressure._replace(sgpr=0)) > stage.occupancy
    bank = Bank.SGPR if only_sgprs_limit and not is_capped else fullest_bank(pressure, budget)
    row = _instruction_at_peak(stage.program, region, bank)
    return Limiter(
        resource=list(caps(stage.given.settings))[-1] if is_capped else _resource(bank),
        bank=BANK_KEYS[bank],
        region=region.index,
        row=row.position if row else region.above + 1,
        line=row.line if row else 0,
        instruction=row.text if row else "",
        next_waves=None if is_capped else _waves_within(stage, budget),
        vgprs_to_free=0 if is_capped else max(map(budget.vector_excess, stage.pressures)),
        sgprs_to_free=0 if is_capped else max(map(budget.sgpr_excess, stage.pressures)),
    )


def _resource(bank: Bank) -> Resource:
    return "vgpr" if bank.is_vector else "sgpr"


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
    """Meeting the next wave's budget can give more than one wave, as registers come in granules."""
    unified = stage.given.subtarget.processor.unified
    sgprs = max(pressure.sgpr for pressure in stage.pressures)
    vector_count = max(pressure.vector_count(unified) for pressure in stage.pressures)
    fitting = Pressure(min(sgprs, budget.sgpr), min(vector_count, budget.unified or budget.vgpr), 0)
    return stage.given.limits.occupancy([fitting])
