"""A quick estimate of pressure under a set of recomputed registers.

A *root* is recomputed in front of its users, so it is no longer held; its inputs are held wherever
it was. An input that is *chained* is recomputed too, and passes that on to its own inputs. Pressure
is followed at a bounded number of instructions, the *probes*. A unit of several registers counts as
one, its leader, that has all their dwords.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Iterator, Sequence
from enum import IntEnum
from functools import reduce
from heapq import heapify, heappop, heappush
from itertools import accumulate
from operator import add, or_

from msgspec import Struct

from rematviz_engine.analysis.live_range import LiveRange
from rematviz_engine.analysis.regions import Region, runs_of
from rematviz_engine.mir.machine_function import Instruction, Position, Reg
from rematviz_engine.remat.planner.plan import Units, issue_cost
from rematviz_engine.target.pressure import Pressure, divide_up
from rematviz_engine.target.registers import Bank, LaneMask, dwords_of

_MOST_PROBES = 2400
_SPARSER_IN_OTHER_BANKS = 8  # In a large function it is nearly always ArchVGPRs that run short.
_MOST_DWORDS = 32  # in one register
_UNRANKED = -1  # the rank of a register that cannot be recomputed

Probe = int  # its place in `Probes.positions`
ProbeSet = int  # one bit for each probe
Footprint = dict[int, ProbeSet]  # for each dword of a register, the probes that count it


class Role(IntEnum):
    """Each gives up more of the register than the one before."""

    HELD = 0
    CHAINED = 1
    ROOT = 2


Roles = dict[Reg, Role]


class Change(Struct, gc=False):
    """One dword more, or one fewer, at some probes."""

    bank: Bank
    probes: ProbeSet
    dwords: int


class RoleChange(Struct):
    old_roles: Roles  # Setting these takes it back.
    changes: list[Change]


class Stretch(Struct):
    """The pressure that one bank would have at consecutive probes."""

    bank: Bank
    probes: slice
    pressures: list[int]


class _Demand(Struct):
    held: Footprint  # where a register is held
    passed: ProbeSet  # where it makes its inputs needed


def union(footprint: Footprint) -> ProbeSet:
    return reduce(or_, footprint.values(), 0)


def _footprint(parts: Iterable[tuple[ProbeSet, list[int]]]) -> Footprint:
    footprint: Footprint = {}
    for probes, dwords in parts:
        for dword in dwords:
            footprint[dword] = footprint.get(dword, 0) | probes
    return footprint


class Probes:
    """Every instruction of a small function; in a large one, the fullest of each short stretch."""

    def __init__(self, units: Units) -> None:
        self.units = units
        self.program = units.program
        self.rank = {reg: rank for rank, reg in enumerate(units.order)}  # inputs before readers
        self.positions: list[int] = []
        self.regions: list[slice] = []  # the probes of each
        stride = divide_up(len(self.program.function.rows), _MOST_PROBES)
        for region in self.program.regions:
            first = len(self.positions)
            self.positions += sorted(self._choose(region, stride))
            self.regions.append(slice(first, len(self.positions)))
        self._own: dict[Reg, Footprint] = {}
        self._at_users: dict[Reg, Footprint] = {}
        self._reads: dict[Reg, dict[Reg, list[int]]] = {}
        self._costs: dict[Reg, int] = {}

    def _choose(self, region: Region, stride: int) -> set[int]:
        if stride == 1:
            return set(range(region.above + 1, region.below))
        chosen = self._fullest_rows(region, Bank.ARCH_VGPR, stride)
        for bank in (Bank.SGPR, Bank.AGPR):
            if self.program.peaks[bank].of_region[region.place]:
                chosen |= self._fullest_rows(region, bank, stride * _SPARSER_IN_OTHER_BANKS)
        return chosen

    def _fullest_rows(self, region: Region, bank: Bank, stride: int) -> set[int]:
        pressure_at = self.program.peaks[bank].at.__getitem__
        rows = range(region.above + 1, region.below)
        return {max(rows[at : at + stride], key=pressure_at) for at in range(0, len(rows), stride)}

    def bank(self, reg: Reg) -> Bank:
        return self.program.registers.classes[reg].bank

    def _dwords(self, reg: Reg, lanes: LaneMask) -> list[int]:
        """As its unit numbers them."""
        first = self.units.of(reg).results.index(reg) * _MOST_DWORDS
        return [
            first + dword for dword in dwords_of(lanes & self.program.registers.classes[reg].lanes)
        ]

    def between(self, start: Position, end: Position) -> ProbeSet:
        """After `start`, up to and including `end`."""
        first = bisect_right(self.positions, start)
        stop = bisect_right(self.positions, end)
        return (1 << stop) - (1 << first)

    def at(self, row: Instruction) -> ProbeSet:
        first = bisect_left(self.positions, row.position)
        stop = bisect_right(self.positions, row.position)
        return (1 << stop) - (1 << first)

    def _counted(self, reg: Reg, live: LiveRange) -> Iterator[tuple[ProbeSet, list[int]]]:
        for start, end, lanes in live:
            yield self.between(start, end), self._dwords(reg, lanes)
        for row in self.program.defs[reg]:
            yield self.at(row), self._dwords(reg, row.def_lanes(reg))

    def own(self, reg: Reg) -> Footprint:
        """Where a register counts in the unedited program."""
        if reg not in self._own:
            results = self.units.of(reg).results
            self._own[reg] = _footprint(
                part for each in results for part in self._counted(each, self.program.ranges[each])
            )
        return self._own[reg]

    def kept_for(self, reg: Reg, users: Sequence[Instruction]) -> Footprint:
        """Where the original would count if only these users read it."""
        program = self.program
        parts: list[tuple[ProbeSet, list[int]]] = []
        for each in self.units.of(reg).results:
            readers = [user for user in users if each in user.regs]
            full = program.registers.classes[each].lanes
            parts += self._counted(
                each, program.solver.live_range(each, full, program.defs[each], readers)
            )
        return _footprint(parts)

    def at_users(self, reg: Reg) -> Footprint:
        """Where its copies count."""
        if reg not in self._at_users:
            self._at_users[reg] = _footprint(
                (
                    self.between(use[0].position - 1, user.position),
                    self._dwords(each, user.read_lanes(each)),
                )
                for use in self.units.uses(reg)
                for user in use
                for each in self.units.of(reg).results
            )
        return self._at_users[reg]

    def reads(self, reg: Reg) -> dict[Reg, list[int]]:
        """The dwords of each input that a register's defs read."""
        if reg not in self._reads:
            found: dict[Reg, set[int]] = {}
            for read in self.units.of(reg).reads():
                leader = self.units.leader(read.reg)
                found.setdefault(leader, set()).update(
                    self.own(leader).keys() & self._dwords(read.reg, read.lanes)
                )
            self._reads[reg] = {leader: sorted(dwords) for leader, dwords in found.items()}
        return self._reads[reg]

    def cost(self, reg: Reg) -> int:
        if reg not in self._costs:
            self._costs[reg] = issue_cost(self.program, self.units.of(reg).rows)
        return self._costs[reg]


class Estimate:
    """With `cautious`, a root's inputs count at its users too, which leaves room for the copies."""

    def __init__(self, probes: Probes, cautious: bool) -> None:
        self.probes = probes
        self.roots: set[Reg] = set()
        self.chained: set[Reg] = set()  # the roots among them
        self.pressure: list[list[int]] = [  # for each bank and probe
            [peaks.at[position] for position in probes.positions] for peaks in probes.program.peaks
        ]
        self.readers: dict[Reg, set[Reg]] = {}  # the chained registers that read each register
        self.held: dict[Reg, Footprint] = {}  # where it is not `probes.own`
        self._passed: dict[Reg, ProbeSet] = {}
        self._cautious = cautious

    def held_at(self, reg: Reg) -> Footprint:
        return self.held[reg] if reg in self.held else self.probes.own(reg)

    def peaks(self) -> list[Pressure]:
        """Of every region, in text order."""
        return [self._peak(region) for region in self.probes.regions]

    def _peak(self, region: slice) -> Pressure:
        sgpr, arch_vgpr, agpr = self.pressure
        return Pressure(max(sgpr[region]), max(arch_vgpr[region]), max(agpr[region]))

    def role(self, reg: Reg) -> Role:
        if reg in self.roots:
            return Role.ROOT
        return Role.CHAINED if reg in self.chained else Role.HELD

    def set_roles(self, roles: Roles) -> RoleChange:
        """`pressure` stays as it is until the changes are `shifted` and committed."""
        old_roles = {reg: self.role(reg) for reg in roles}
        for reg, role in roles.items():
            self._set_role(reg, role)
        return RoleChange(old_roles, self._propagate(roles))

    def _set_role(self, reg: Reg, role: Role) -> None:
        if role is Role.ROOT:
            self.roots.add(reg)
        else:
            self.roots.discard(reg)
        if role is Role.HELD:
            self.chained.discard(reg)
            for each in self.probes.reads(reg):
                self.readers.setdefault(each, set()).discard(reg)
        else:
            self.chained.add(reg)
            for each in self.probes.reads(reg):
                self.readers.setdefault(each, set()).add(reg)

    def _propagate(self, changed: Collection[Reg]) -> list[Change]:
        """Readers go before their inputs, so each register is settled once."""
        probes = self.probes
        changes: list[Change] = []
        queued = set(changed)
        queue = [(-probes.rank[reg], reg) for reg in changed]
        heapify(queue)
        while queue:
            _, reg = heappop(queue)
            demand = self._demand(reg)
            changes += self._hold(reg, demand.held)
            if demand.passed != self._passed.get(reg, 0):
                self._passed[reg] = demand.passed
                for each in probes.reads(reg).keys() - queued:
                    queued.add(each)
                    heappush(queue, (-probes.rank.get(each, _UNRANKED), each))
        return changes

    def _hold(self, reg: Reg, now: Footprint) -> list[Change]:
        was = self.held_at(reg)
        self.held[reg] = now
        if was == now:
            return []
        bank = self.probes.bank(reg)
        changes = []
        for dword in was.keys() | now.keys():
            before = was.get(dword, 0)
            after = now.get(dword, 0)
            if freed := before & ~after:
                changes.append(Change(bank, freed, -1))
            if taken := after & ~before:
                changes.append(Change(bank, taken, 1))
        return changes

    def _demand(self, reg: Reg) -> _Demand:
        probes = self.probes
        own = probes.own(reg)
        wanted: Footprint = {}  # by its chained readers
        for reader in self.readers.get(reg, ()):
            for dword in probes.reads(reader)[reg]:
                wanted[dword] = wanted.get(dword, 0) | self._passed.get(reader, 0)
        if reg in self.roots:
            at_users = probes.at_users(reg)
            needed = union(own)
            if not self._cautious:
                needed_at_next = needed >> 1
                needed &= ~union(at_users) | needed_at_next  # The inputs die in the last copy.
            return _Demand(at_users, needed | union(wanted))
        if reg in self.chained:
            is_recomputed = any(where & ~own[dword] for dword, where in wanted.items())
            return _Demand(own, union(wanted) if is_recomputed else 0)
        held = {dword: where | wanted.get(dword, 0) for dword, where in own.items()}
        return _Demand(held, 0)

    def shifted(self, changes: list[Change]) -> list[Stretch]:
        """What the changes would make of `pressure`: one stretch for each bank that they touch."""
        by_bank: dict[Bank, list[Change]] = {}
        for change in changes:
            if change.probes:
                by_bank.setdefault(change.bank, []).append(change)
        return [self._shift_bank(bank, its_changes) for bank, its_changes in by_bank.items()]

    def _shift_bank(self, bank: Bank, changes: list[Change]) -> Stretch:
        touched = 0
        for change in changes:
            touched |= change.probes
        start = _lowest_probe(touched)
        end = touched.bit_length()
        steps = [0] * (end - start + 1)  # the change from each probe to the next
        for change in changes:
            for first, stop in runs_of(change.probes >> start):
                steps[first] += change.dwords
                steps[stop] -= change.dwords
        pressures = list(map(add, self.pressure[bank][start:end], accumulate(steps)))
        return Stretch(bank, slice(start, end), pressures)

    def commit(self, shifted: list[Stretch]) -> None:
        for stretch in shifted:
            self.pressure[stretch.bank][stretch.probes] = stretch.pressures

    def chain_of(self, root: Reg) -> list[Reg]:
        """The root, and all that is recomputed for it."""
        chain = [root]
        seen = {root}
        for reg in chain:
            for each in self.probes.reads(reg):
                if each in self.chained and each not in seen:
                    seen.add(each)
                    chain.append(each)
        return chain

    def roots_served_by(self, regs: Iterable[Reg]) -> set[Reg]:
        pending = list(regs)
        seen = set(pending)
        for reg in pending:
            new = self.readers.get(reg, set()) - seen
            pending += new
            seen |= new
        return seen & self.roots


def _lowest_probe(probes: ProbeSet) -> Probe:
    return (probes & -probes).bit_length() - 1
