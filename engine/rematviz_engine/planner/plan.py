"""A plan of moves, and its exact result."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rematviz_engine.analysis.program import Program
from rematviz_engine.checker.edits import check_edit
from rematviz_engine.checker.versions import Versions
from rematviz_engine.mir.machine_function import Instruction, Position, Reg
from rematviz_engine.planner.cost import issue_cost
from rematviz_engine.planner.units import Units
from rematviz_engine.remat.conventions import UNRESTRICTED, Conventions
from rematviz_engine.remat.placement import Placement
from rematviz_engine.remat.rematerializer import Move, Rematerializer
from rematviz_engine.target.pressure import Pressure
from rematviz_engine.target.subtarget import Subtarget


@dataclass(frozen=True, slots=True)
class PlannedMove:
    reg: Reg
    groups: Sequence[Sequence[Position]]  # the users that share each copy


@dataclass(frozen=True, slots=True)
class Plan:
    """Users are moved before their inputs."""

    moves: Sequence[PlannedMove] = ()
    chained: frozenset[Reg] = frozenset()  # Such an input is copied along, unless it is alive there anyway.
    conventions: Conventions = UNRESTRICTED
    partners: Mapping[Reg, Sequence[Reg]] = field(default_factory=dict)  # registers that are copied only together

    def unit(self, reg: Reg) -> Sequence[Reg]:
        return self.partners.get(reg, (reg,))


def plan_over(units: Units, moves: Sequence[PlannedMove], chained: Iterable[Reg]) -> Plan:
    members = frozenset(member for leader in chained for member in units.of(leader).members)
    return Plan(moves, members, partners=units.partners)


class Effect(NamedTuple):
    pressures: list[Pressure]  # of each region
    added_cost: int
    instructions: int  # added or rewritten


def carry_out(plan: Plan, program: Program, move: Callable[[Reg, list[Placement]], Move]) -> list[Move]:
    roots = {member for planned in plan.moves for member in plan.unit(planned.reg)} & plan.chained
    done = []
    for planned in plan.moves:
        # An earlier move may have deleted some of the users.
        users = {user.position: user for member in plan.unit(planned.reg) for user in program.users[member]}
        groups = filter(None, ([users[at] for at in group if at in users] for group in planned.groups))
        placements = [
            Placement(group, _chain(program, plan, planned.reg, group[0], roots), plan.partners) for group in groups
        ]
        if placements and program.defs[planned.reg]:
            done.append(move(planned.reg, placements))
    return done


def _chain(program: Program, plan: Plan, reg: Reg, user: Instruction, roots: Collection[Reg]) -> list[Reg]:
    chain = list(plan.unit(reg))
    for member in chain:
        for row in program.defs[member]:
            for slot, lanes in row.shape.reads:
                other = row.regs[slot]
                if other in plan.chained and other not in chain:
                    needed = lanes & program.registers.classes[other].lanes
                    if other in roots or needed & ~program.lanes_before(other, user.position):
                        chain += plan.unit(other)
    return chain


def measure(plan: Plan, original: Program) -> Effect:
    program = original.fork()
    moves = carry_out(plan, program, Rematerializer(program, plan.conventions).rematerialize)
    return effect_of(program, moves)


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


def effect_of(program: Program, moves: Sequence[Move]) -> Effect:
    return Effect(
        pressures=program.pressures(),
        added_cost=sum(_added_cost(program, move) for move in moves),
        instructions=sum(len(move.edit.added) for move in moves),
    )


def _added_cost(program: Program, move: Move) -> int:
    """A move to a colder block earns no credit, or needless ones would look like gains."""

    def weighted(rows: list[Instruction]) -> int:
        return sum(issue_cost(program, [row]) * program.frequencies[row.block] for row in rows)

    return max(weighted(move.edit.added) - weighted(move.edit.removed), 0)
