"""A plan of moves, and its exact result."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rematviz_engine.analysis.program import Program
from rematviz_engine.checker.edits import check_edit
from rematviz_engine.checker.versions import Versions
from rematviz_engine.mir.machine_function import Instruction, Position, Reg
from rematviz_engine.remat.conventions import Conventions
from rematviz_engine.remat.placement import Placement
from rematviz_engine.remat.rematerializer import Move, Rematerializer
from rematviz_engine.target.limits import Limits
from rematviz_engine.target.subtarget import Subtarget

CONVENTIONS = Conventions(
    boundary_is_in_region=True,
    has_several_defs=True,
    copy_keeps_number=False,
    narrows_loads=False,
    rolls_back_to_region_end=False,
)


@dataclass(frozen=True, slots=True)
class PlannedMove:
    reg: Reg
    groups: Sequence[Sequence[Position]]  # the users that share each copy


@dataclass(frozen=True, slots=True)
class Plan:
    """Users are moved before their inputs."""

    moves: Sequence[PlannedMove] = ()
    chained: frozenset[Reg] = frozenset()  # Such an input is copied along, unless it is alive there anyway.
    conventions: Conventions = CONVENTIONS


class Standing(NamedTuple):
    """Lower is better, field by field."""

    missing_waves: int
    excess: int
    added_work: int
    instructions: int  # added or rewritten

    @property
    def shortfall(self) -> tuple[int, int]:
        """What a plan is for, without its price."""
        return self.missing_waves, self.excess


def carry_out(plan: Plan, program: Program, move: Callable[[Reg, list[Placement]], Move]) -> list[Move]:
    roots = {planned.reg for planned in plan.moves} & plan.chained
    done = []
    for planned in plan.moves:
        # An earlier move may have deleted some of the users.
        users = {user.position: user for user in program.users[planned.reg]}
        groups = [[users[at] for at in group if at in users] for group in planned.groups]
        placements = [
            Placement(group, _chain(program, planned.reg, group[0], plan.chained, roots)) for group in groups if group
        ]
        if placements and program.defs[planned.reg]:
            done.append(move(planned.reg, placements))
    return done


def _chain(
    program: Program, reg: Reg, user: Instruction, chained: Collection[Reg], roots: Collection[Reg]
) -> list[Reg]:
    chain = [reg]
    for member in chain:
        for row in program.defs[member]:
            for slot, lanes in row.shape.reads:
                other = row.regs[slot]
                if other in chained and other not in chain:
                    needed = lanes & program.registers.classes[other].lanes
                    if other in roots or needed & ~program.lanes_before(other, user.position):
                        chain.append(other)
    return chain[1:]


def measure(plan: Plan, original: Program, limits: Limits, most_waves: int) -> Standing:
    program = original.fork()
    moves = carry_out(plan, program, Rematerializer(program, plan.conventions).rematerialize)
    return standing_of(program, moves, limits, most_waves)


def find_unsafe_moves(plan: Plan, original: Program, subtarget: Subtarget) -> set[Reg]:
    """The registers whose moves get any finding from the checker."""
    program = original.fork()
    versions = Versions(original, program, subtarget)
    unsafe = set()

    def check(move: Move) -> None:
        if check_edit(versions, move.edit):
            unsafe.add(move.reg)

    carry_out(plan, program, Rematerializer(program, plan.conventions, listeners=[check]).rematerialize)
    return unsafe


def standing_of(program: Program, moves: Sequence[Move], limits: Limits, most_waves: int) -> Standing:
    pressures = program.pressures()
    return Standing(
        missing_waves=max(most_waves - limits.occupancy(pressures), 0),
        excess=limits.spill_budget.worst_excess(pressures),
        added_work=sum(_added_work(move, program.frequencies) for move in moves),
        instructions=sum(len(move.edit.added) for move in moves),
    )


def _added_work(move: Move, frequencies: Sequence[int]) -> int:
    """A move to a colder block earns no credit, or needless ones would look like gains."""
    added = sum(frequencies[row.block] for row in move.edit.added)
    removed = sum(frequencies[row.block] for row in move.edit.removed)
    return max(added - removed, 0)
