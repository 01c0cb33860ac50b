"""A plan of moves, and its exact result."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rematviz_engine.analysis.program import Program
from rematviz_engine.mir.machine_function import Instruction, Position, Reg
from rematviz_engine.planner.search import Search
from rematviz_engine.remat.rematerializer import Move, Placement, Rematerializer
from rematviz_engine.target.limits import Limits

_MOST_USERS_SPARED = 12


@dataclass(frozen=True, slots=True)
class PlannedMove:
    reg: Reg
    groups: Sequence[Sequence[Position]]  # the users that share each copy


@dataclass(frozen=True, slots=True)
class Plan:
    """Users are moved before their inputs. An input in `chained` is copied along unless it is alive there anyway."""

    moves: Sequence[PlannedMove] = ()
    chained: frozenset[Reg] = field(default_factory=frozenset)
    narrows_loads: bool = False


class Result(NamedTuple):
    """Lower is better, field by field."""

    missing_waves: int
    excess: int
    added_work: int
    instructions: int  # added or rewritten


def carry_out(plan: Plan, program: Program, move: Callable[[Reg, list[Placement]], Move]) -> list[Move]:
    roots = {planned.reg for planned in plan.moves} & plan.chained
    done = []
    for planned in plan.moves:
        users = {user.position: user for user in program.users[planned.reg]}
        groups = filter(None, ([users[at] for at in group if at in users] for group in planned.groups))
        placements = [Placement(group, _chain(program, planned.reg, group[0], plan.chained, roots)) for group in groups]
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


def measure(plan: Plan, original: Program, limits: Limits, most_waves: int) -> Result:
    program = original.fork()
    rematerializer = Rematerializer(program, narrows_loads=plan.narrows_loads, keeps_numbers=False)
    return result_of(program, carry_out(plan, program, rematerializer.rematerialize), limits, most_waves)


def result_of(program: Program, moves: list[Move], limits: Limits, most_waves: int) -> Result:
    pressures = program.pressures()
    return Result(
        most_waves - min(limits.occupancy(pressures), most_waves),
        limits.spill_budget.worst_excess(pressures),
        sum(max(_added_work(move, program.frequencies), 0) for move in moves),
        sum(len(move.edit.added) for move in moves),
    )


def _added_work(move: Move, frequencies: list[int]) -> int:
    added, removed = (sum(frequencies[row.block] for row in rows) for rows in (move.edit.added, move.edit.removed))
    return added - removed


def plan_of(search: Search, *, shares_copies: bool) -> Plan:
    """With `shares_copies`, users keep the original, or share a copy, wherever the estimate has room."""
    probes, estimate = search.probes, search.estimate
    moves = []
    for reg in sorted(estimate.roots, key=lambda reg: -probes.rank[reg]):
        users = probes.rules.users(reg)
        groups = _share(search, reg, users) if shares_copies else [[user] for user in users]
        moves.append(PlannedMove(reg, [[user.position for user in group] for group in groups]))
    return Plan(moves, frozenset(estimate.chained))


def _share(search: Search, reg: Reg, users: list[Instruction]) -> list[list[Instruction]]:
    probes, program = search.probes, search.probes.program
    full, region_of = program.registers.classes[reg].lanes, program.regions.closed_by_or_holding
    groups: list[list[Instruction]] = []
    for user in users:
        previous = groups[-1][-1] if groups else None
        if previous and region_of(previous.position) is region_of(user.position):
            between = probes.between(previous.position - 1, user.position)
            if search.claim_room(reg, dict.fromkeys(probes.own(reg), between)):
                groups[-1].append(user)
                continue
        groups.append([user])
    # Keeping the original would also keep its inputs where the estimate has given them up.
    if len(groups) > 1 and search.estimate.roots.isdisjoint(probes.reads(reg)):
        for group in sorted(groups, key=lambda group: -program.frequencies[group[0].block])[:_MOST_USERS_SPARED]:
            live = program.solver.live_range(reg, full, program.defs[reg], group)
            if search.claim_room(reg, probes.counted(reg, live)):
                groups.remove(group)
    return groups
