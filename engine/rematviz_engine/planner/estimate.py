"""A quick estimate of pressure under a set of recomputed registers.

A *root* is recomputed in front of its users, so it is no longer held; its inputs are held wherever it was. An input
that is *chained* is recomputed too, and passes that on to its own inputs. Pressure is followed at a bounded number
of *probes*, and a set of probes is an integer with one bit for each.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable
from functools import reduce
from heapq import heapify, heappop, heappush
from itertools import accumulate
from operator import add, or_

from rematviz_engine.analysis.live_range import LiveRange
from rematviz_engine.analysis.region_set import runs_of
from rematviz_engine.mir.machine_function import Instruction, Reg
from rematviz_engine.remat.rules import Rules
from rematviz_engine.target.pressure import Pressure

_MOST_PROBES = 2400
HELD, CHAINED, ROOT = range(3)  # the roles


def dwords_of(lanes: int) -> list[int]:
    return [dword for dword in range((lanes.bit_length() + 1) // 2) if lanes >> 2 * dword & 3]


class Probes:
    """Every instruction of a small function; in a large one, the fullest of each short stretch."""

    def __init__(self, rules: Rules, order: list[Reg]) -> None:
        self.rules = rules
        self.program = program = rules.program
        self.rank = {reg: rank for rank, reg in enumerate(order)}
        stride = -(-len(program.function.rows) // _MOST_PROBES)
        self.positions: list[int] = []
        self.regions: list[tuple[int, int]] = []
        for region in program.regions:
            chosen = set()
            for bank, peaks in enumerate(program.peaks):
                step = stride if bank == 1 or stride == 1 else 8 * stride
                if peaks.of_region[region.place] or bank == 1:
                    for start in range(region.above + 1, region.below, step):
                        chosen.add(max(range(start, min(start + step, region.below)), key=peaks.at.__getitem__))
            self.regions.append((len(self.positions), len(self.positions) + len(chosen)))
            self.positions += sorted(chosen)
        self._own: dict[Reg, dict[int, int]] = {}
        self._at_users: dict[Reg, dict[int, int]] = {}
        self._reads: dict[Reg, dict[Reg, list[int]]] = {}

    def bank(self, reg: Reg) -> int:
        return self.program.registers.classes[reg].bank

    def between(self, start: float, end: float) -> int:
        return (1 << bisect_right(self.positions, end)) - (1 << bisect_right(self.positions, start))

    def at(self, row: Instruction) -> int:
        return (1 << bisect_right(self.positions, row.position)) - (1 << bisect_left(self.positions, row.position))

    def counted(self, reg: Reg, live: LiveRange) -> dict[int, int]:
        """For each dword, the probes that count it."""
        full = self.program.registers.classes[reg].lanes
        parts = [(self.between(start, end), lanes) for start, end, lanes in live]
        return self._by_dword(parts + [(self.at(row), row.def_lanes(reg) & full) for row in self.program.defs[reg]])

    @staticmethod
    def _by_dword(parts: Iterable[tuple[int, int]]) -> dict[int, int]:
        masks: dict[int, int] = {}
        for probes, lanes in parts:
            for dword in dwords_of(lanes):
                masks[dword] = masks.get(dword, 0) | probes
        return masks

    def own(self, reg: Reg) -> dict[int, int]:
        if reg not in self._own:
            self._own[reg] = self.counted(reg, self.program.ranges[reg])
        return self._own[reg]

    def at_users(self, reg: Reg) -> dict[int, int]:
        if reg not in self._at_users:
            full = self.program.registers.classes[reg].lanes
            self._at_users[reg] = self._by_dword(
                (self.at(row), row.read_lanes(reg) & full) for row in self.rules.users(reg)
            )
        return self._at_users[reg]

    def reads(self, reg: Reg) -> dict[Reg, list[int]]:
        """The dwords of each input that a register's defs read."""
        if reg not in self._reads:
            classes, defs = self.program.registers.classes, self.program.defs[reg]
            lanes = {each: reduce(or_, (row.read_lanes(each) for row in defs)) for each in self.rules.inputs(reg)}
            self._reads[reg] = {
                each: [dword for dword in dwords_of(read & classes[each].lanes) if dword in self.own(each)]
                for each, read in lanes.items()
            }
        return self._reads[reg]


def union(masks: dict[int, int]) -> int:
    return reduce(or_, masks.values(), 0)


class Estimate:
    """With `cautious`, a root's inputs count at its users too, which leaves room for the copies."""

    def __init__(self, probes: Probes, cautious: bool) -> None:
        self.probes = probes
        self.roots: set[Reg] = set()
        self.chained: set[Reg] = set()  # the roots among them
        self.pressure = [[peaks.at[position] for position in probes.positions] for peaks in probes.program.peaks]
        self.readers: dict[Reg, set[Reg]] = {}  # the chained registers that read each register
        self.held: dict[Reg, dict[int, int]] = {}  # where it is not `probes.own`
        self._passed: dict[Reg, int] = {}
        self._cautious = cautious

    def held_at(self, reg: Reg) -> dict[int, int]:
        return self.held[reg] if reg in self.held else self.probes.own(reg)

    def peaks(self) -> list[Pressure]:
        return [Pressure(*(max(bank[first:stop]) for bank in self.pressure)) for first, stop in self.probes.regions]

    def role(self, reg: Reg) -> int:
        if reg in self.roots:
            return ROOT
        return CHAINED if reg in self.chained else HELD

    def set_roles(self, roles: dict[Reg, int]) -> tuple[dict[Reg, int], list[tuple[int, int, int]]]:
        """Returns the old roles, and the changes for `shifted`."""
        old = {reg: self.role(reg) for reg in roles}
        for reg, role in roles.items():
            (self.roots.add if role == ROOT else self.roots.discard)(reg)
            (self.chained.add if role else self.chained.discard)(reg)
            for each in self.probes.reads(reg):
                readers = self.readers.setdefault(each, set())
                (readers.add if role else readers.discard)(reg)
        return old, self._propagate(roles)

    def _propagate(self, changed: Collection[Reg]) -> list[tuple[int, int, int]]:
        probes, changes = self.probes, []
        queue, queued = [(-probes.rank[reg], reg) for reg in changed], set(changed)
        heapify(queue)
        while queue:
            reg = heappop(queue)[1]
            was, (now, passed) = self.held_at(reg), self._settle(reg)
            self.held[reg] = now
            for dword in was.keys() | now.keys():
                before, after = was.get(dword, 0), now.get(dword, 0)
                if before != after:
                    changes += [(probes.bank(reg), before & ~after, -1), (probes.bank(reg), after & ~before, 1)]
            if passed != self._passed.get(reg, 0):
                self._passed[reg] = passed
                for each in probes.reads(reg).keys() - queued:
                    queued.add(each)
                    heappush(queue, (-probes.rank.get(each, -1), each))
        return changes

    def _settle(self, reg: Reg) -> tuple[dict[int, int], int]:
        """Where a register is held, and where it makes its inputs needed."""
        probes, own = self.probes, self.probes.own(reg)
        wanted: dict[int, int] = {}
        for reader in self.readers.get(reg, ()):
            for dword in probes.reads(reader)[reg]:
                wanted[dword] = wanted.get(dword, 0) | self._passed.get(reader, 0)
        if reg in self.roots:
            needed = union(own)
            if not self._cautious:
                needed &= ~union(probes.at_users(reg)) | needed >> 1
            return probes.at_users(reg), needed | union(wanted)
        if reg in self.chained:
            return own, union(wanted) if any(mask & ~own[dword] for dword, mask in wanted.items()) else 0
        return {dword: mask | wanted.get(dword, 0) for dword, mask in own.items()}, 0

    def shifted(self, changes: list[tuple[int, int, int]]) -> list[tuple[int, int, list[int]]]:
        """For each bank that changes: the bank, the first probe affected, and the new pressures from there."""
        result = []
        for bank in range(3):
            runs = [(*run, sign) for each, mask, sign in changes if each == bank and mask for run in runs_of(mask)]
            if runs:
                start, end = min(run[0] for run in runs), max(run[1] for run in runs)
                steps = [0] * (end - start + 1)
                for first, stop, sign in runs:
                    steps[first - start] += sign
                    steps[stop - start] -= sign
                result.append((bank, start, list(map(add, self.pressure[bank][start:end], accumulate(steps)))))
        return result

    def commit(self, shifted: list[tuple[int, int, list[int]]]) -> None:
        for bank, start, values in shifted:
            self.pressure[bank][start : start + len(values)] = values

    def chain_of(self, root: Reg) -> list[Reg]:
        chain, seen = [root], {root}
        for reg in chain:
            new = [each for each in self.probes.reads(reg) if each in self.chained and each not in seen]
            seen.update(new)
            chain += new
        return chain

    def roots_served_by(self, regs: Iterable[Reg]) -> set[Reg]:
        pending = list(regs)
        seen = set(pending)
        for reg in pending:
            pending += self.readers.get(reg, set()) - seen
            seen.update(self.readers.get(reg, ()))
        return seen & self.roots
