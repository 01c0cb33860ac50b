"""A function under edit, with its true liveness and pressure kept up to date."""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Collection, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from math import ceil
from operator import add

from rematviz_engine.analysis.cfg import ControlFlow
from rematviz_engine.analysis.first_pass import AV_COUNTER, count_rows, index_mentions
from rematviz_engine.analysis.frequency import block_frequencies
from rematviz_engine.analysis.live_range import LiveRange, Span, lanes_after, lanes_before, pressure_spans
from rematviz_engine.analysis.liveness import LivenessSolver, unbroken_range
from rematviz_engine.analysis.peaks import Peaks
from rematviz_engine.analysis.physical import PhysicalRegisters
from rematviz_engine.analysis.regions import Region, Regions
from rematviz_engine.analysis.webs import find_webs
from rematviz_engine.errors import InputError
from rematviz_engine.mir.machine_function import Function, Instruction, Position, Reg, position_of
from rematviz_engine.target.banks import Bank
from rematviz_engine.target.pressure import Pressure


@dataclass(slots=True)
class Edit:
    """One atomic change. A rewritten instruction is removed, and added again at the same position."""

    removed: list[Instruction]
    added: list[Instruction]
    ranges: dict[Reg, LiveRange]  # those that changed, as they are now
    spans: list[tuple[Bank, Span]]  # what pressure changed by


class Program:
    def __init__(self, function: Function, *, splits_webs: bool = True) -> None:
        """LLVM splits webs when it reads MIR, and not again after the scheduler has reordered it."""
        self._splits_webs = splits_webs
        self.function = function
        self.flow = ControlFlow(function.blocks)
        self.regions = Regions(function)
        self.solver = LivenessSolver(self.flow)
        self.physical = PhysicalRegisters(function)
        self.registers = function.registers
        self.changes: dict[Position, Instruction | None] = {}
        self._inserted: list[Position] = []
        self._owned: set[Reg] = set()  # registers whose def and user lists no fork shares
        self.defs, self.users, unusual = index_mentions(function)
        self.ranges: list[LiveRange] = [()] * len(self.defs)
        self._compute_ranges(unusual)
        self.irregular = frozenset(self.solver.irregular)
        self._count_pressure()

    def fork(self) -> "Program":
        """An independent program to edit. This one must be unedited."""
        fork = copy(self)
        fork.frequencies = self.frequencies
        fork.registers = self.registers.copy()
        fork.defs, fork.users, fork.ranges = self.defs.copy(), self.users.copy(), self.ranges.copy()
        fork.changes, fork._inserted, fork._owned = {}, [], set()
        fork.peaks = [peaks.copy() for peaks in self.peaks]
        fork._separate_peaks = [peaks.copy() for peaks in self._separate_peaks]
        return fork

    @cached_property
    def frequencies(self) -> list[int]:
        return block_frequencies(self.flow)

    def _compute_ranges(self, unusual: set[Reg]) -> None:
        classes, ranges, all_users = self.registers.classes, self.ranges, self.users
        for reg, defs in enumerate(self.defs):  # Splitting appends to `self.defs` as we go.
            if not defs:
                continue
            first, users = defs[0], all_users[reg]
            is_local = users and users[-1].block == first.block and users[0].position > first.position
            if is_local and reg not in unusual and (unbroken := unbroken_range(classes[reg].lanes, defs, users)):
                ranges[reg] = unbroken
                continue
            live = ranges[reg] = self._compute_range(reg)
            if self._splits_webs and len(defs) > 1 and not all(lanes_after(live, row.position) for row in defs):
                unusual.update(self._split_webs(reg))

    def _split_webs(self, reg: Reg) -> list[Reg]:
        webs = find_webs(self.flow, reg, self.registers.classes[reg].lanes, self.defs[reg], self.users[reg])[1:]
        if any(row.shape.is_phi for row in self.users[reg]):
            return []
        split = []
        for number, web in enumerate(webs, 1):
            new = self.registers.add(f"{self.registers.names[reg]}~{number}", self.registers.classes[reg])
            split.append(new)
            self.ranges.append(())
            for row in web:
                row.regs = tuple(new if each == reg else each for each in row.regs)
            for mentions in (self.defs, self.users):
                mentions.append([row for row in mentions[reg] if reg not in row.regs])
                mentions[reg] = [row for row in mentions[reg] if reg in row.regs]
        self.ranges[reg] = self._compute_range(reg)
        return split

    def _compute_range(self, reg: Reg) -> LiveRange:
        return self.solver.live_range(reg, self.registers.classes[reg].lanes, self.defs[reg], self.users[reg])

    def _spans(self, reg: Reg) -> list[Span]:
        full = self.registers.classes[reg].lanes
        return pressure_spans(self.ranges[reg], [(row.position, row.def_lanes(reg) & full) for row in self.defs[reg]])

    def _count_pressure(self) -> None:
        before, defined = count_rows(len(self.function.rows), self.registers.classes, self.defs, self.ranges)
        self._separate_peaks: list[Peaks] = []  # of VGPR classes and of `av_*` classes, where there are both
        if any(defined[AV_COUNTER]):
            for counter in (Bank.ARCH_VGPR, AV_COUNTER):
                self._separate_peaks.append(Peaks(self.regions, before[counter], defined[counter]))
        for counts in (before, defined):
            counts[Bank.ARCH_VGPR] = list(map(add, counts[Bank.ARCH_VGPR], counts[AV_COUNTER]))
        self.peaks = [Peaks(self.regions, before[bank], defined[bank]) for bank in Bank]

    def pressure(self, region: Region) -> Pressure:
        """Each bank's peak in the region."""
        peaks, place = self.peaks, region.place
        return Pressure(peaks[0].of_region[place], peaks[1].of_region[place], peaks[2].of_region[place])

    def pressures(self) -> list[Pressure]:
        return list(map(Pressure, *(peaks.of_region for peaks in self.peaks)))

    def tracked_pressure(self, region: Region, drift: Sequence[tuple[Reg, Span]] = ()) -> Pressure:
        """As LLVM's tracker counts it: with `drift` added, and VGPR and `av_*` classes peaking separately."""
        for reg, span in drift:
            self._add_span(reg, span)
        sgpr, arch_vgpr, agpr, *separate = (
            peaks.of_region[region.place] for peaks in self.peaks + self._separate_peaks
        )
        for reg, (start, end, count) in drift:
            self._add_span(reg, (start, end, -count))
        return Pressure(sgpr, sum(separate) if separate else arch_vgpr, agpr)

    def _add_span(self, reg: Reg, span: Span) -> None:
        register_class = self.registers.classes[reg]
        self.peaks[register_class.bank].add(span)
        if self._separate_peaks and register_class.bank is Bank.ARCH_VGPR:
            self._separate_peaks[register_class.is_av].add(span)

    def lanes_before(self, reg: Reg, position: Position) -> int:
        return lanes_before(self.ranges[reg], position)

    def lanes_after(self, reg: Reg, position: Position) -> int:
        return lanes_after(self.ranges[reg], position)

    def at(self, position: Position) -> Instruction | None:
        return self.changes[position] if position in self.changes else self.function.rows[int(position)]

    def between(self, above: Position, below: Position) -> list[Instruction]:
        """The instructions and labels strictly between two positions, as the program is now."""
        inserted = self._inserted[bisect_left(self._inserted, above) : bisect_left(self._inserted, below)]
        positions = sorted([*range(int(above) + 1, ceil(below)), *(each for each in inserted if each != above)])
        return [row for position in positions if (row := self.at(position))]

    def reserve_position_before(self, anchor: Position) -> Position:
        at = bisect_left(self._inserted, anchor)
        previous = max(ceil(anchor) - 1, self._inserted[at - 1] if at else 0)
        # Copies mostly queue up in front of an original row, so leave that side nearly all of the gap.
        position = previous + (anchor - previous) / (4096 if anchor == int(anchor) else 2)
        if not previous < position < anchor:
            raise InputError("Too many copies are nested in front of one instruction.", "limit")
        self._inserted.insert(at, position)
        self.changes[position] = None
        for peaks in self.peaks + self._separate_peaks:
            peaks.insert(position)
        return position

    def add_register(self, name: str, like: Reg) -> Reg:
        self.defs.append([])
        self.users.append([])
        self.ranges.append(())
        return self.registers.add(name, self.registers.classes[like])

    def apply(self, removed: list[Instruction], added: list[Instruction], steady: Collection[Reg] = ()) -> Edit:
        """`steady` registers are known to keep their live ranges, and are not recomputed."""
        touched = [reg for reg in self._registers_changed(removed, added) if reg not in steady]
        old = {reg: (self.ranges[reg], self._spans(reg)) for reg in touched}
        for row in removed:
            self.changes[row.position] = None
            for mentions in self._mention_lists(row):
                del mentions[bisect_left(mentions, row.position, key=position_of)]
        for row in added:
            self.changes[row.position] = row
            for mentions in self._mention_lists(row):
                insort(mentions, row, key=position_of)
        edit = Edit(removed, added, {}, [])
        for reg, (old_range, old_spans) in old.items():
            self.ranges[reg] = self._compute_range(reg)
            if self.ranges[reg] != old_range:
                edit.ranges[reg] = self.ranges[reg]
            new_spans = self._spans(reg)
            kept = set(old_spans).intersection(new_spans)
            gone = [(start, end, -count) for start, end, count in old_spans if (start, end, count) not in kept]
            for span in gone + [span for span in new_spans if span not in kept]:
                self._add_span(reg, span)
                edit.spans.append((self.registers.classes[reg].bank, span))
        return edit

    @staticmethod
    def _registers_changed(removed: list[Instruction], added: list[Instruction]) -> list[Reg]:
        def operands(rows: list[Instruction]) -> Counter[tuple[Reg, Position, bool, int, bool]]:
            return Counter(
                (reg, row.position, operand.is_def, operand.lanes, operand.is_undef)
                for row in rows
                for reg, operand in zip(row.regs, row.shape.slots, strict=True)
            )

        before, after = operands(removed), operands(added)
        return sorted({operand[0] for operand in (before - after) + (after - before)})

    def _mention_lists(self, row: Instruction) -> list[list[Instruction]]:
        for reg in set(row.regs) - self._owned:
            self.defs[reg], self.users[reg] = self.defs[reg].copy(), self.users[reg].copy()
            self._owned.add(reg)
        defined, used = {row.regs[slot] for slot in row.shape.defs}, {row.regs[slot] for slot in row.shape.uses}
        return [self.defs[reg] for reg in defined] + [self.users[reg] for reg in used]
