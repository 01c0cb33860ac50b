"""From a finished search to a plan: which users share a copy, and which keep the original."""

from rematviz_engine.mir.machine_function import Instruction, Reg
from rematviz_engine.planner.plan import Plan, PlannedMove
from rematviz_engine.planner.search import Search

_MOST_GROUPS_SPARED = 12

_Group = list[Instruction]  # the users of one copy


def plan_of(search: Search, *, shares_copies: bool) -> Plan:
    """With `shares_copies`, users keep the original, or share a copy, wherever the estimate has room."""
    probes = search.probes
    moves = []
    for reg in sorted(search.estimate.roots, key=probes.rank.__getitem__, reverse=True):
        users = probes.def_use.users(reg)
        if shares_copies:
            groups = _without_spared(search, reg, _neighbours_joined(search, reg, users))
        else:
            groups = [[user] for user in users]
        moves.append(PlannedMove(reg, [[user.position for user in group] for group in groups]))
    return Plan(moves, frozenset(search.estimate.chained))


def _neighbours_joined(search: Search, reg: Reg, users: list[Instruction]) -> list[_Group]:
    groups: list[_Group] = []
    for user in users:
        if groups and _can_share(search, reg, groups[-1][-1], user):
            groups[-1].append(user)
        else:
            groups.append([user])
    return groups


def _can_share(search: Search, reg: Reg, previous: Instruction, user: Instruction) -> bool:
    """If so, the room between the two is claimed."""
    probes = search.probes
    region_at = probes.program.regions.closed_by_or_holding
    if region_at(previous.position) is not region_at(user.position):
        return False
    between = probes.between(previous.position - 1, user.position)
    return search.claim_room(reg, dict.fromkeys(probes.own(reg), between))


def _without_spared(search: Search, reg: Reg, groups: list[_Group]) -> list[_Group]:
    """The hottest groups keep the original, where there is room to hold it that long."""
    probes = search.probes
    program = probes.program
    # Keeping the original would also keep its inputs where the estimate has given them up.
    if len(groups) < 2 or not search.estimate.roots.isdisjoint(probes.reads(reg)):
        return groups
    full = program.registers.classes[reg].lanes
    hottest_first = sorted(groups, key=lambda group: -program.frequencies[group[0].block])
    for group in hottest_first[:_MOST_GROUPS_SPARED]:
        live = program.solver.live_range(reg, full, program.defs[reg], group)
        if search.claim_room(reg, probes.counted(reg, live)):
            groups.remove(group)
    return groups
