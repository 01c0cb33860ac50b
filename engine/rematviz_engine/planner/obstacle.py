"""What stands in the way once the best plan is carried out."""

from collections import Counter
from collections.abc import Callable

from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.remat.effects import bank_excess, fullest_bank
from rematviz_engine.remat.result import Obstacle, StageResult
from rematviz_engine.target.lanes import count_dwords
from rematviz_engine.target.pressure import Budget


def find_obstacle(result: StageResult, can_recompute: Callable[[Reg], bool]) -> Obstacle | None:
    """None where nothing spills and LDS, an attribute or the hardware is the cap."""
    budget = _next_budget(result)
    if budget is None:
        return None
    program = result.program
    region = max(program.regions, key=lambda region: budget.excess(result.pressures[region.place]))
    pressure = result.pressures[region.place]
    bank = fullest_bank(pressure, budget)
    could_go = 0
    others = Counter[str]()
    for reg, lanes in program.counted_at(program.peaks[bank].peak_position(region), bank).items():
        count = count_dwords(lanes)
        if can_recompute(result.origins.get(reg, reg)):
            could_go += count
        else:
            others[program.defs[reg][-1].shape.opcode] += count
    return Obstacle(
        region=region.index,
        bank=bank,
        allowed=max(pressure[bank] - bank_excess(budget, pressure, bank), 0),
        live=pressure[bank],
        recomputable=could_go,
        others=dict(others.most_common()),
    )


def _next_budget(result: StageResult) -> Budget | None:
    limits = result.given.limits
    if limits.spill_budget.worst_excess(result.pressures):
        return limits.spill_budget
    if result.occupancy >= limits.wave_cap:
        return None
    return limits.subtarget.exact_budget_for_waves(result.occupancy + 1)
