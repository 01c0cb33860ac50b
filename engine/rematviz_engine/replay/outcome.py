"""What a compiler's output shows of its work: which registers it moved, and the pressure that it ended with."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from rematviz_engine.analysis.program import Program
from rematviz_engine.mir.machine_function import Function, Reg
from rematviz_engine.target.pressure import Pressure

Stretch = tuple[int, int]  # a block, and how many boundaries lie above in it


@dataclass(slots=True)
class CompilerOutcome:
    version: str
    moved: list[Reg]
    recorded: int | None
    pressures: list[Pressure] = field(default_factory=list)  # by region index, after it rescheduled


def stretches(function: Function) -> list[Stretch]:
    """For each row. Unlike a region's number, this survives a region's becoming empty."""
    found, boundaries = [], 0
    for row in function.rows:
        boundaries = boundaries if row.shape.opcode else 0
        found.append((row.block, boundaries))
        boundaries += row.shape.is_boundary
    return found


def moved_registers(before: Program, after: Program, as_ours: Mapping[Reg, Reg]) -> list[Reg]:
    """Those whose def went elsewhere, or that lost users to a copy."""
    theirs = {ours: reg for reg, ours in as_ours.items()}
    was, now = stretches(before.function), stretches(after.function)

    def is_moved(ours: Reg) -> bool:
        reg = theirs.get(ours)
        if reg is None or not after.defs[reg]:
            return True
        elsewhere = was[int(before.defs[ours][0].position)] != now[int(after.defs[reg][0].position)]
        return elsewhere or len(after.users[reg]) < len(before.users[ours])

    return [reg for reg, defs in enumerate(before.defs) if defs and before.users[reg] and is_moved(reg)]


def region_pressures(before: Program, after: Program) -> list[Pressure]:
    was, now = stretches(before.function), stretches(after.function)
    found = {now[region.above + 1]: after.pressure(region) for region in after.regions}
    return [found.get(was[region.above + 1], Pressure(0, 0, 0)) for region in before.regions.by_index]
