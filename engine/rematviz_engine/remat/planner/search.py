"""Bring the estimate under a budget.

Relieve the fullest probe, again and again, then drop the moves that were not needed.
"""

from bisect import bisect_left
from collections.abc import Sequence
from operator import attrgetter, sub
from typing import NamedTuple

from msgspec import Struct

from rematviz_engine.mir.machine_function import Position, Reg
from rematviz_engine.remat.planner.cut import WHOLE, CutSolver, InputGraph, Node, connected_parts
from rematviz_engine.remat.planner.estimate import (
    Change,
    Estimate,
    Footprint,
    Probe,
    Probes,
    ProbeSet,
    Role,
    Roles,
    Stretch,
    union,
)
from rematviz_engine.remat.planner.safety import Safety
from rematviz_engine.target.pressure import AGPR_ALIGNMENT, Budget, Pressure, round_down, round_up
from rematviz_engine.target.registers import Bank

MOST_CHAINED = 40  # instructions recomputed for one use
MOST_COPIES = 10_000

_WEIGHT_WHEN_SHORT = 64  # of a dword in a bank that is short
_WEIGHT_WITH_ROOM = 1
_RELIEF_ORDER = (Bank.ARCH_VGPR, Bank.AGPR, Bank.SGPR)
_NO_EXCESS = Pressure(0, 0, 0)
_PRUNING_ROUNDS = 2  # Giving up a root can make room for another to go.


class Effort(Struct):
    """Bounds the search by counting its work, never by the clock."""

    solver: CutSolver
    probes_left: int
    trials_left: int


class Style(NamedTuple):
    is_cautious: bool  # as `Estimate` has it
    deepest_input: int  # how far up a chain may go
    price: int  # of one full-rate instruction, where a dword in a bank that is short weighs 64


class _Extent(Struct, gc=False):
    """From the first to the last position where a register counts."""

    start: Position
    end: Position
    reg: Reg


class _Chain(NamedTuple):
    """What it takes to free one live node."""

    recomputed: list[Node]  # the node itself first
    newly_held: list[Node]  # in the bank that is short


class _Option(NamedTuple):
    """Registers that pay only together."""

    work_per_gain: float
    first: Node  # breaks ties
    roles: Roles


_start_of = attrgetter("start")


def _find_extents(probes: Probes) -> list[_Extent]:
    """Of the registers that can be recomputed and meet a probe, by start."""
    program = probes.program
    extents = []
    for reg in probes.rank:
        unit = probes.units.of(reg)
        if live := [segment for each in unit.results for segment in program.ranges[each]]:
            start = min(start for start, _, _ in live)
            end = max(end for _, end, _ in live)
            if probes.between(start - 1, end):
                extents.append(_Extent(min(start, unit.rows[0].position), end, reg))
    return sorted(extents, key=_start_of)


def _region_limits(budget: Budget, peak: Pressure, shrunk: Bank) -> Pressure:
    """Where the vector banks share a file, `shrunk` gets what the other leaves."""
    if not budget.unified:
        return Pressure(budget.sgpr, budget.vgpr, budget.vgpr)
    if peak.agpr and shrunk is Bank.ARCH_VGPR:
        agprs = min(peak.agpr, budget.vgpr)
        left = round_down(budget.unified - agprs, AGPR_ALIGNMENT)
        return Pressure(budget.sgpr, min(left, budget.vgpr), agprs)
    arch_vgprs = budget.vgpr
    if peak.agpr:
        arch_vgprs = round_up(min(peak.arch_vgpr, budget.vgpr), AGPR_ALIGNMENT)
    left = max(budget.unified - arch_vgprs, 0)
    return Pressure(budget.sgpr, arch_vgprs, min(left, budget.vgpr))


def _growth_at(changes: list[Change], bank: Bank, probe: Probe) -> int:
    bit = 1 << probe
    return sum(change.dwords for change in changes if change.bank is bank and change.probes & bit)


class Search:
    def __init__(self, probes: Probes, safety: Safety, effort: Effort, style: Style) -> None:
        self.probes = probes
        self.estimate = Estimate(probes, style.is_cautious)
        self._style = style
        self.limits: list[list[int]] = []  # for each bank and probe
        self._safety = safety
        self._effort = effort
        self._copies = 0  # roughly
        self._unsafe_roots: set[Reg] = set()  # as trials have shown
        self._unsafe_chained: set[Reg] = set()
        self._extents = _find_extents(probes)

    # Limits

    def _set_limits(self, budget: Budget, shrunk: Bank) -> None:
        self.limits = [[] for _ in Bank]
        for region, peak in zip(self.probes.regions, self.estimate.peaks(), strict=True):
            limits = _region_limits(budget, peak, shrunk)
            for of_bank, limit in zip(self.limits, limits, strict=True):
                of_bank += [limit] * (region.stop - region.start)

    def settle_limits(self) -> None:
        """Take what was reached as the limit: lowering anything further gains nothing."""
        for bank in Bank:
            reached = self._worst_excess(bank)
            self.limits[bank] = [limit + reached for limit in self.limits[bank]]

    def fits(self) -> bool:
        return not any(map(self._worst_excess, Bank))

    def _excess_at(self, bank: Bank, probe: Probe) -> int:
        """Negative where there is room."""
        return self.estimate.pressure[bank][probe] - self.limits[bank][probe]

    def _excesses(self, bank: Bank) -> list[int]:
        return list(map(sub, self.estimate.pressure[bank], self.limits[bank]))

    def _worst_excess(self, bank: Bank) -> int:
        return max([0, *self._excesses(bank)])

    def _commit_if_fits(self, changes: list[Change], allowed_excess: Sequence[int]) -> bool:
        shifted = self.estimate.shifted(changes)
        if any(self._excess_over(each) > allowed_excess[each.bank] for each in shifted):
            return False
        self.estimate.commit(shifted)
        return True

    def _excess_over(self, stretch: Stretch) -> int:
        limits = self.limits[stretch.bank][stretch.probes]
        excess: int = max(map(sub, stretch.pressures, limits))
        return excess

    # Lowering

    def lower(self, budget: Budget) -> None:
        """Where the vector banks share a file, each in turn gets what the other leaves."""
        turns = [Bank.ARCH_VGPR]
        if budget.unified and any(self.estimate.pressure[Bank.AGPR]):
            turns.append(Bank.AGPR)
        for shrunk in turns:
            self._set_limits(budget, shrunk)
            for bank in _RELIEF_ORDER:
                while self._relieve_fullest(bank):
                    pass

    def _relieve_fullest(self, bank: Bank) -> bool:
        """Returns whether it is worth another go."""
        excesses = self._excesses(bank)
        worst = max(excesses)
        if worst <= 0 or self._effort.probes_left <= 0:
            return False
        self._effort.probes_left -= 1
        probe = excesses.index(worst)
        known_unsafe = self._count_unsafe()
        allowed_excess = [self._worst_excess(each) for each in Bank]  # No bank may get worse.
        for option in self._options(bank, probe):
            if self._excess_at(bank, probe) <= 0 or self._copies >= MOST_COPIES:
                break
            self._try(option.roles, bank, probe, allowed_excess)
        return self._excess_at(bank, probe) < worst or self._count_unsafe() > known_unsafe

    def _count_unsafe(self) -> int:
        return len(self._unsafe_roots) + len(self._unsafe_chained)

    def _try(self, roles: Roles, bank: Bank, probe: Probe, allowed_excess: list[int]) -> None:
        if self._effort.trials_left <= 0:
            return
        self._effort.trials_left -= 1
        estimate = self.estimate
        trial = estimate.set_roles(roles)
        helps = _growth_at(trial.changes, bank, probe) < 0
        if helps and self._is_safe(roles) and self._commit_if_fits(trial.changes, allowed_excess):
            for root in estimate.roots.intersection(roles):
                self._copies += len(estimate.chain_of(root)) * len(self.probes.units.uses(root))
        else:
            estimate.set_roles(trial.old_roles)

    def _is_safe(self, roles: Roles) -> bool:
        """Whether each root that `roles` affect can have its chain. Remembers what is to blame."""
        estimate = self.estimate
        for root in sorted(estimate.roots_served_by(roles)):
            chain = estimate.chain_of(root)
            if sum(len(self.probes.units.of(reg).rows) for reg in chain) > MOST_CHAINED:
                return False
            if unsafe := [reg for reg in chain if not self._safety.can_serve(reg, root)]:
                self._unsafe_chained.update(unsafe)
                if any(reg in estimate.roots and reg not in roles for reg in unsafe):
                    self._unsafe_roots.add(root)
                return False
        return True

    # The options at one probe

    def _options(self, bank: Bank, probe: Probe) -> list[_Option]:
        """The cheapest for what it frees comes first."""
        graph = self._graph(bank, probe)
        chains = self._chains(graph, bank)
        newly_held = {node: chain.newly_held for node, chain in chains.items()}
        options = []
        for part in connected_parts(chains, newly_held):
            freed = {node: chains[node] for node in sorted(part) if node in chains}
            held = part.difference(freed)
            gain = sum(map(graph.weight, freed)) - sum(map(graph.weight, held))
            work = sum(
                self._work([each for each, _ in chain.recomputed])
                for (reg, _), chain in freed.items()
            )
            options.append(_Option(work / max(gain, 1), min(freed), self._roles(freed, probe)))
        return sorted(options, key=attrgetter("work_per_gain", "first"))

    def _roles(self, freed: dict[Node, _Chain], probe: Probe) -> Roles:
        roles: Roles = {}
        for chain in freed.values():
            for reg, _ in chain.recomputed:
                if reg not in self.estimate.chained:
                    roles[reg] = Role.CHAINED
        for reg, _ in freed:
            roles[reg] = self._role_at(reg, 1 << probe)
        return roles

    def _role_at(self, reg: Reg, bit: ProbeSet) -> Role:
        """The role that frees a register at a probe, or HELD if none can."""
        probes = self.probes
        if reg not in probes.rank or union(probes.at_users(reg)) & bit:
            return Role.HELD
        if not union(probes.own(reg)) & bit:  # It is held here only as an input.
            return Role.HELD if reg in self._unsafe_chained else Role.CHAINED
        if reg in self._unsafe_roots:
            return Role.HELD
        if reg in self._unsafe_chained and self.estimate.readers.get(reg):
            return Role.HELD  # A root is chained into its readers too.
        return Role.ROOT if self._safety.can_serve(reg, reg) else Role.HELD

    def _freeable(self, bank: Bank, probe: Probe) -> list[Node]:
        """The bank's registers that are held at a probe and need not be."""
        position = self.probes.positions[probe]
        bit = 1 << probe
        started = self._extents[: bisect_left(self._extents, position + 1, key=_start_of)]
        around = {extent.reg for extent in started if extent.end >= position}
        return [
            (reg, WHOLE)
            for reg in sorted(around.union(self.estimate.held))
            if self.probes.bank(reg) is bank
            if union(self.estimate.held_at(reg)) & bit
            if self._role_at(reg, bit) is not Role.HELD
        ]

    def _graph(self, bank: Bank, probe: Probe) -> InputGraph:
        live = self._freeable(bank, probe)
        is_live = set(live)
        bit = 1 << probe
        dword_weights = [self._dword_weight(each, bank, probe) for each in Bank]

        def weight(node: Node) -> int:
            reg, dword = node
            if node in is_live:
                dwords = sum(1 for where in self.estimate.held_at(reg).values() if where & bit)
            elif dword == WHOLE:
                dwords = len(self.probes.own(reg))
            else:
                dwords = 1
            return dwords * dword_weights[self.probes.bank(reg)]

        def price(node: Node) -> int:
            return self.probes.cost(node[0]) * self._style.price

        return InputGraph(live, self._inputs(live, bit), weight, price)

    def _dword_weight(self, bank: Bank, short: Bank, probe: Probe) -> int:
        has_room = bank is not short and self._excess_at(bank, probe) < 0
        return _WEIGHT_WITH_ROOM if has_room else _WEIGHT_WHEN_SHORT

    def _inputs(self, live: list[Node], bit: ProbeSet) -> dict[Node, list[Node]]:
        """Follow inputs up from the live nodes, while they are missing and can be recomputed."""
        inputs: dict[Node, list[Node]] = {}
        depths = dict.fromkeys(live, 0)
        pending = live.copy()
        for node in pending:
            reader, _ = node
            inputs[node] = []
            for reg, dwords in self.probes.reads(reader).items():
                whole = (reg, WHOLE)
                if whole in depths:
                    inputs[node].append(whole)
                    continue
                held = self.estimate.held_at(reg)
                missing = [(reg, dword) for dword in dwords if not held.get(dword, 0) & bit]
                can_chain = reg in self.probes.rank and reg not in self._unsafe_chained
                if missing and can_chain and depths[node] < self._style.deepest_input:
                    depths[whole] = depths[node] + 1
                    pending.append(whole)
                    inputs[node].append(whole)
                else:
                    inputs[node] += missing
        return inputs

    def _chains(self, graph: InputGraph, bank: Bank) -> dict[Node, _Chain]:
        """For each live node that the cut frees, or whose inputs are all live anyway."""
        recomputed = self._effort.solver.recomputed(graph)
        live = set(graph.live)
        chains = {}
        for node in graph.live:
            if node not in recomputed and not live.issuperset(graph.inputs[node]):
                continue
            chain = _Chain(recomputed=[node], newly_held=[])
            members = chain.recomputed
            for member in members:
                for each in graph.inputs[member]:
                    reg, _ = each
                    if each in live or each in members or len(members) > MOST_CHAINED:
                        continue
                    if each in recomputed:
                        members.append(each)
                    elif self.probes.bank(reg) is bank:
                        chain.newly_held.append(each)
            chains[node] = chain
        return chains

    def _work(self, chain: list[Reg]) -> int:
        """What its copies cost, less its root's original."""
        probes = self.probes
        frequencies = probes.program.frequencies
        root = chain[0]
        runs = sum(frequencies[use[0].block] for use in probes.units.uses(root))
        saved = probes.cost(root) * frequencies[probes.units.of(root).rows[0].block]
        return max(runs * sum(map(probes.cost, chain)) - saved, 0)

    # Giving back what the limits have room for

    def prune(self) -> None:
        """Try the costliest roots first."""
        estimate = self.estimate
        work = {root: self._work(estimate.chain_of(root)) for root in estimate.roots}
        roots = sorted(work, key=lambda root: (work[root], root), reverse=True)
        chained = sorted(estimate.chained, reverse=True)
        for root in roots * _PRUNING_ROUNDS:
            self._demote(root, Role.HELD)
            if estimate.readers.get(root):
                self._demote(root, Role.CHAINED)
        for reg in chained:
            self._demote(reg, Role.HELD)

    def _demote(self, reg: Reg, role: Role) -> None:
        if self.estimate.role(reg) > role:
            trial = self.estimate.set_roles({reg: role})
            if not self._commit_if_fits(trial.changes, _NO_EXCESS):
                self.estimate.set_roles(trial.old_roles)

    def claim_room(self, reg: Reg, footprint: Footprint) -> bool:
        """Hold a root over some probes after all, if they have room for it."""
        bank = self.probes.bank(reg)
        held = self.estimate.held_at(reg).copy()
        changes = []
        for dword, where in footprint.items():
            already = held.get(dword, 0)
            changes.append(Change(bank, where & ~already, 1))
            held[dword] = already | where
        if not self._commit_if_fits(changes, _NO_EXCESS):
            return False
        self.estimate.held[reg] = held
        return True
