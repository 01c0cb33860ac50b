"""Bring the estimate under a budget: relieve the fullest probe, again and again, then drop what was not needed."""

from bisect import bisect_right
from dataclasses import dataclass
from operator import gt, sub

from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.planner.cut import WHOLE, CutSolver, InputGraph, Node, connected_parts
from rematviz_engine.planner.estimate import CHAINED, HELD, ROOT, Estimate, Probes, union
from rematviz_engine.planner.safety import Safety
from rematviz_engine.target.pressure import Budget, round_up

MOST_CHAINED = 40  # instructions recomputed for one use
MOST_COPIES = 10_000

_DEEPEST_INPUT = 10
_WEIGHT = 64  # of a dword in the bank that is short; one in a bank with room weighs 1


@dataclass(slots=True)
class Effort:
    """Bounds the search by counting its work, never by the clock."""

    solver: CutSolver
    probes_left: int
    trials_left: int


class Search:
    def __init__(self, probes: Probes, safety: Safety, effort: Effort, cautious: bool) -> None:
        self.probes = probes
        self.estimate = Estimate(probes, cautious)
        self.limits: list[list[int]] = []  # for each bank and probe
        self._safety = safety
        self._effort = effort
        self._copies = 0  # roughly
        self._never: set[tuple[Reg, int]] = set()  # roles that proved unsafe
        program = probes.program
        spread = ((live[0][0], live[-1][1], reg) for reg in probes.rank if (live := program.ranges[reg]))
        self._extents = sorted(
            (min(start, program.defs[reg][0].position), end, reg)
            for start, end, reg in spread
            if probes.between(start - 1, end)
        )

    def lower(self, budget: Budget) -> None:
        """Where the vector banks share a file, each in turn gets what the other leaves."""
        for shrunk in (1, 2) if budget.unified and any(self.estimate.pressure[2]) else (1,):
            self._set_limits(budget, shrunk)
            for bank in (1, 2, 0):
                while self._relieve_fullest(bank):
                    pass

    def _set_limits(self, budget: Budget, shrunk: int) -> None:
        self.limits = [[], [], []]
        for (first, stop), (_, arch_vgprs, agprs) in zip(self.probes.regions, self.estimate.peaks(), strict=True):
            most = [budget.sgpr, budget.vgpr, budget.vgpr]
            if budget.unified and agprs and shrunk == 1:
                most[1:] = (
                    min(budget.vgpr, (budget.unified - min(agprs, budget.vgpr)) // 4 * 4),
                    min(agprs, budget.vgpr),
                )
            elif budget.unified:
                used = round_up(min(arch_vgprs, budget.vgpr), 4) if agprs else budget.vgpr
                most[1:] = used, min(max(budget.unified - used, 0), budget.vgpr)
            for bank, limit in zip(self.limits, most, strict=True):
                bank += [limit] * (stop - first)

    def _excesses(self, bank: int) -> list[int]:
        return list(map(sub, self.estimate.pressure[bank], self.limits[bank]))

    def _relieve_fullest(self, bank: int) -> bool:
        excesses = self._excesses(bank)
        worst = max(excesses)
        if worst <= 0 or self._effort.probes_left <= 0:
            return False
        self._effort.probes_left -= 1
        probe, known = excesses.index(worst), len(self._never)
        ceilings = [max(0, *self._excesses(each)) for each in range(3)]
        for roles in self._options(bank, probe):
            if self.estimate.pressure[bank][probe] <= self.limits[bank][probe] or self._copies >= MOST_COPIES:
                break
            self._try(roles, bank, probe, ceilings)
        return self.estimate.pressure[bank][probe] - self.limits[bank][probe] < worst or len(self._never) > known

    def _role_at(self, reg: Reg, bit: int) -> int:
        """The role that frees a register at a probe, or HELD if none can."""
        probes = self.probes
        if reg not in probes.rank or union(probes.at_users(reg)) & bit:
            return HELD
        role = ROOT if union(probes.own(reg)) & bit else CHAINED
        is_unsafe = (reg, role) in self._never or (
            (reg, CHAINED) in self._never and bool(self.estimate.readers.get(reg))
        )
        return HELD if is_unsafe or (role == ROOT and not self._safety.can_serve(reg, reg)) else role

    def _graph(self, bank: int, probe: int) -> InputGraph:
        probes, estimate, bit = self.probes, self.estimate, 1 << probe
        position = probes.positions[probe]
        around = (
            reg for _, end, reg in self._extents[: bisect_right(self._extents, (position + 1,))] if end >= position
        )
        live = [
            (reg, WHOLE)
            for reg in sorted({*around, *estimate.held})
            if probes.bank(reg) == bank and union(estimate.held_at(reg)) & bit and self._role_at(reg, bit)
        ]
        inputs: dict[Node, list[Node]] = {}
        depths = dict.fromkeys(live, 0)
        pending = live.copy()
        for node in pending:
            inputs[node] = []
            for reg, dwords in probes.reads(node[0]).items():
                held, whole = estimate.held_at(reg), (reg, WHOLE)
                missing = [dword for dword in dwords if not held.get(dword, 0) & bit]
                can_chain = reg in probes.rank and (reg, CHAINED) not in self._never
                if whole not in depths and missing and can_chain and depths[node] < _DEEPEST_INPUT:
                    depths[whole] = depths[node] + 1
                    pending.append(whole)
                inputs[node] += [whole] if whole in depths else [(reg, dword) for dword in missing]

        def weight(node: Node) -> int:
            reg, other = node[0], probes.bank(node[0])
            dwords = 1 if node[1] != WHOLE else len(probes.own(reg))
            if not depths.get(node, 1):
                dwords = sum(bool(mask & bit) for mask in estimate.held_at(reg).values())
            has_room = other != bank and estimate.pressure[other][probe] < self.limits[other][probe]
            return dwords * (1 if has_room else _WEIGHT)

        return InputGraph(live, inputs, weight)

    def _chains(self, graph: InputGraph, bank: int) -> tuple[dict[Node, list[Node]], dict[Node, list[Node]]]:
        """For each live node that the cut frees: what is recomputed for it, and what is newly held in its bank."""
        recomputed, live = self._effort.solver.recomputed(graph), set(graph.live)
        chains: dict[Node, list[Node]] = {}
        newly_held: dict[Node, list[Node]] = {}
        for node in graph.live:
            if node not in recomputed and not live.issuperset(graph.inputs[node]):
                continue
            chain, held = [node], list[Node]()
            for member in chain:
                for each in graph.inputs[member]:
                    if each not in live and each not in chain and len(chain) <= MOST_CHAINED:
                        (chain if each in recomputed else held).append(each)
            chains[node], newly_held[node] = chain, [each for each in held if self.probes.bank(each[0]) == bank]
        return chains, newly_held

    def _options(self, bank: int, probe: int) -> list[dict[Reg, int]]:
        """Groups of registers that pay only together, the cheapest for what it frees first."""
        graph = self._graph(bank, probe)
        chains, newly_held = self._chains(graph, bank)
        options = []
        for part in connected_parts(list(chains), newly_held):
            group = [node for node in part if node in chains]
            roles = {reg: CHAINED for node in group for reg, _ in chains[node] if reg not in self.estimate.chained}
            roles |= {reg: self._role_at(reg, 1 << probe) for reg, _ in group}
            gain = sum(graph.weight(node) * (1 if node in chains else -1) for node in part)
            cost = sum(self._work(node[0], len(chains[node])) for node in group)
            options.append((cost / max(gain, 1), group[0], roles))
        return [roles for _, _, roles in sorted(options, key=lambda option: option[:2])]

    def _work(self, root: Reg, instructions: int) -> int:
        frequencies = self.probes.program.frequencies
        return instructions * sum(frequencies[user.block] for user in self.probes.rules.users(root))

    def _is_safe(self, roles: dict[Reg, int]) -> bool:
        for root in sorted(self.estimate.roots_served_by(roles)):
            chain = self.estimate.chain_of(root)
            if sum(len(self.probes.program.defs[reg]) for reg in chain) > MOST_CHAINED:
                return False
            if unsafe := [reg for reg in chain if not self._safety.can_serve(reg, root)]:
                self._never.update((reg, CHAINED) for reg in unsafe)
                self._never.update((root, ROOT) for reg in unsafe if reg in self.estimate.roots and reg not in roles)
                return False
        return True

    def _fits(self, shifted: list[tuple[int, int, list[int]]], ceilings: list[int]) -> bool:
        return all(
            max(map(sub, values, self.limits[bank][start : start + len(values)])) <= ceilings[bank]
            for bank, start, values in shifted
        )

    def _try(self, roles: dict[Reg, int], bank: int, probe: int, ceilings: list[int]) -> None:
        estimate = self.estimate
        if self._effort.trials_left <= 0:
            return
        self._effort.trials_left -= 1
        old, changes = estimate.set_roles(roles)
        freed = -sum(sign for each, mask, sign in changes if each == bank and mask >> probe & 1)
        if freed > 0 and self._is_safe(roles) and self._fits(shifted := estimate.shifted(changes), ceilings):
            estimate.commit(shifted)
            new_roots = estimate.roots.intersection(roles)
            self._copies += sum(len(estimate.chain_of(root)) * len(self.probes.rules.users(root)) for root in new_roots)
        else:
            estimate.set_roles(old)

    def settle_limits(self) -> None:
        """Take what was reached as the limit: lowering anything further gains nothing."""
        for bank in range(3):
            reached = max(0, *self._excesses(bank))
            self.limits[bank] = [limit + reached for limit in self.limits[bank]]

    def prune(self) -> None:
        estimate = self.estimate
        by_work = sorted(estimate.roots, key=lambda root: (-self._work(root, len(estimate.chain_of(root))), -root))
        # Giving up a root can make room for another to go, so look twice.
        attempts = [(root, role) for root in by_work * 2 for role in (HELD, CHAINED)]
        for reg, role in attempts + [(reg, HELD) for reg in sorted(estimate.chained, reverse=True)]:
            if estimate.role(reg) > role and (role == HELD or estimate.readers.get(reg)):
                old, changes = estimate.set_roles({reg: role})
                if self._fits(shifted := estimate.shifted(changes), [0, 0, 0]):
                    estimate.commit(shifted)
                else:
                    estimate.set_roles(old)

    def claim_room(self, reg: Reg, masks: dict[int, int]) -> bool:
        """Hold a root over some probes after all, if they have room for it."""
        estimate, held = self.estimate, self.estimate.held_at(reg)
        shifted = estimate.shifted(
            [(self.probes.bank(reg), mask & ~held.get(dword, 0), 1) for dword, mask in masks.items()]
        )
        if any(any(map(gt, values, self.limits[bank][start : start + len(values)])) for bank, start, values in shifted):
            return False
        estimate.commit(shifted)
        estimate.held[reg] = {dword: held.get(dword, 0) | masks.get(dword, 0) for dword in held.keys() | masks.keys()}
        return True
