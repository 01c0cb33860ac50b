"""From a finished search to a plan: which users share a copy, and which keep the original."""

from rematviz_engine.mir.machine_function import Instruction, Reg, position_of
from rematviz_engine.planner.plan import Plan, PlannedMove, plan_over
from rematviz_engine.planner.search import Search

_MOST_GROUPS_SPARED = 12

_Group = list[Instruction]  # the users of one copy


def plan_of(search: Search, *, shares_copies: bool) -> Plan:
    """With `shares_copies`, users keep the original, or share a copy, wherever the estimate has room."""
    probes = search.probes
    moves = []
    for reg in sorted(search.estimate.roots, key=probes.rank.__getitem__, reverse=True):
        groups = probes.units.uses(reg)
        if shares_copies:
            groups = _without_spared(search, reg, _neighbours_joined(search, reg, groups))
        moves.append(PlannedMove(reg, [[user.position for user in group] for group in groups]))
    return plan_over(probes.units, moves, search.estimate.chained)


def _neighbours_joined(search: Search, reg: Reg, uses: list[_Group]) -> list[_Group]:
    groups: list[_Group] = []
    for use in uses:
        if groups and _can_share(search, reg, groups[-1], use):
            groups[-1] = sorted([*groups[-1], *use], key=position_of)
        else:
            groups.append(use)
    return groups


def _can_share(search: Search, reg: Reg, group: _Group, use: _Group) -> bool:
    """If so, the room between the two is claimed."""
    probes = search.probes
    region_at = probes.program.regions.closed_by_or_holding
    if region_at(group[0].position) is not region_at(use[0].position):
        return False
    between = probes.between(min(group[-1].position, use[0].position) - 1, use[-1].position)
    return search.claim_room(reg, dict.fromkeys(probes.own(reg), between))


def _without_spared(search: Search, reg: Reg, groups: list[_Group]) -> list[_Group]:
    """The hottest groups keep the original, where there is room to hold it that long."""
    probes = search.probes
    # Keeping the original would also keep its inputs where the estimate has given them up.
    if len(groups) < 2 or not search.estimate.roots.isdisjoint(probes.reads(reg)):
        return groups
    hottest_first = sorted(groups, key=lambda group: -probes.program.frequencies[group[0].block])
    for group in hottest_first[:_MOST_GROUPS_SPARED]:
        if search.claim_room(reg, probes.kept_for(reg, group)):
            groups.remove(group)
    return groups
