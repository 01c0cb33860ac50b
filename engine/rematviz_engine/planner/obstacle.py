"""What stands in the way once the best plan is carried out."""

from collections import Counter
from collections.abc import Container

from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.record.schema import BANKS, Obstacle
from rematviz_engine.remat.stage import Stage
from rematviz_engine.remat.trace import fullest_bank
from rematviz_engine.target.lanes import count_dwords


def find_obstacle(stage: Stage, recomputable: Container[Reg]) -> Obstacle | None:
    """None where nothing spills and LDS, an attribute or the hardware is the cap."""
    program, limits = stage.program, stage.limits
    pressures, budget = program.pressures(), limits.spill_budget
    waves = limits.occupancy(pressures)
    if not budget.worst_excess(pressures):
        if waves >= limits.wave_cap:
            return None
        budget = limits.subtarget.exact_budget_for_waves(waves + 1)
    region = max(stage.regions, key=lambda region: budget.excess(pressures[region.place]))
    pressure = pressures[region.place]
    bank = fullest_bank(pressure, budget)
    position = program.peaks[bank].peak_position(region)
    row, free, others = program.at(position), 0, Counter[str]()
    for reg, register_class in enumerate(program.registers.classes):
        if program.defs[reg] and register_class.bank == bank:
            defined = row.def_lanes(reg) & register_class.lanes if row else 0
            count = count_dwords(program.lanes_before(reg, position) | defined)
            if stage.rematerializer.origins.get(reg, reg) in recomputable:
                free += count
            elif count:
                others[program.defs[reg][-1].shape.opcode] += count
    excess = budget.vector_excess(pressure) if bank else budget.sgpr_excess(pressure)
    return {
        "region": region.index,
        "bank": BANKS[bank],
        "allowed": max(pressure[bank] - excess, 0),
        "live": pressure[bank],
        "recomputable": free,
        "others": [{"opcode": opcode, "registers": count} for opcode, count in others.most_common()],
    }
