"""Every plan there is, for a function with a handful of candidates."""

from collections.abc import Iterator
from itertools import combinations, groupby

from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.planner.plan import Plan, PlannedMove, plan_over
from rematviz_engine.planner.safety import Safety
from rematviz_engine.planner.units import Units


def every_subset(units: Units, safety: Safety) -> Iterator[Plan]:
    movable = [reg for reg in reversed(units.order) if safety.can_serve(reg, reg)]
    for size in range(1, len(movable) + 1):
        for subset in combinations(movable, size):
            if all(safety.can_serve(member, root) for root in subset for member in _chain(units, root, subset)):
                per_region = [_copy_per_region(units, reg) for reg in subset]
                per_use = [_copy_per_use(units, reg) for reg in subset]
                yield plan_over(units, per_region, subset)
                if per_use != per_region:
                    yield plan_over(units, per_use, subset)


def _chain(units: Units, root: Reg, chained: tuple[Reg, ...]) -> list[Reg]:
    chain = [root]
    for reg in chain:
        chain += [read for read in units.inputs(reg) if read in chained and read not in chain]
    return chain


def _copy_per_region(units: Units, reg: Reg) -> PlannedMove:
    positions = (user.position for user in units.of(reg).users)
    groups = groupby(positions, key=units.program.regions.closed_by_or_holding)
    return PlannedMove(reg, [list(group) for _, group in groups])


def _copy_per_use(units: Units, reg: Reg) -> PlannedMove:
    return PlannedMove(reg, [[user.position for user in use] for use in units.uses(reg)])
