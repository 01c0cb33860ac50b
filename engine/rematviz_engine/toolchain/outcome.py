"""What a compiler's output shows of its work: the registers that it moved, and its final pressure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rematviz_engine.analysis.program import Program
from rematviz_engine.mir.machine_function import Function, Reg
from rematviz_engine.mir.shape import LABEL
from rematviz_engine.target.pressure import Pressure


class Stretch(NamedTuple):
    """The rows between two boundaries. Unlike a region's number, this survives their all going."""

    block: int
    boundaries_above: int


@dataclass(frozen=True, slots=True, kw_only=True)
class CompilerOutcome:
    version: str | None  # A log and a later dump do not say.
    moved: Sequence[Reg]
    may_be_rolled_back: bool = False  # A log of the moves alone does not say.
    recorded_occupancy: int | None = None
    pressures: Sequence[Pressure] = ()  # by region index, after it rescheduled


def recorded_occupancy(function: Function) -> int | None:
    written = function.info.get("occupancy", "")
    return (int(written) or None) if written.isdigit() else None


def stretches(function: Function) -> list[Stretch]:
    """For each row."""
    found = []
    stretch = Stretch(0, 0)
    for row in function.rows:
        if row.shape is LABEL:
            stretch = Stretch(row.block, 0)
        found.append(stretch)
        if row.shape.is_boundary:
            stretch = Stretch(row.block, stretch.boundaries_above + 1)
    return found


def moved_registers(before: Program, after: Program, as_ours: Mapping[Reg, Reg]) -> list[Reg]:
    """Those whose def went elsewhere, or that lost users to a copy."""
    as_theirs = {ours: theirs for theirs, ours in as_ours.items()}
    was = stretches(before.function)
    now = stretches(after.function)

    def is_moved(ours: Reg) -> bool:
        theirs = as_theirs.get(ours)
        if theirs is None or not after.defs[theirs]:
            return True
        is_elsewhere = was[int(before.defs[ours][0].position)] != now[int(after.defs[theirs][0].position)]
        return is_elsewhere or _count_users(after, theirs) < _count_users(before, ours)

    regs = map(Reg, range(len(before.defs)))
    return [reg for reg in regs if before.defs[reg] and before.users[reg] and is_moved(reg)]


def _count_users(program: Program, reg: Reg) -> int:
    """Not those that redefine it. The stage may delete such a one if it is dead."""
    return sum(not row.def_lanes(reg) for row in program.users[reg])


def region_pressures(before: Program, after: Program) -> list[Pressure]:
    """Those of `after`, by the region numbers of `before`."""
    was = stretches(before.function)
    now = stretches(after.function)
    found = {now[region.above + 1]: after.pressure(region) for region in after.regions}
    emptied = Pressure(0, 0, 0)
    return [found.get(was[region.above + 1], emptied) for region in before.regions.by_index]
