"""A function under edit, with its true liveness and pressure kept up to date."""

from bisect import bisect_left, bisect_right, insort
from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from copy import copy
from functools import cached_property
from itertools import chain, repeat
from math import ceil
from typing import NamedTuple

from msgspec import Struct

from rematviz_engine.analysis.cfg import ControlFlow
from rematviz_engine.analysis.first_pass import (
    count_rows,
    defined_registers,
    index_mentions,
    release_dying_inputs,
)
from rematviz_engine.analysis.frequency import block_frequencies
from rematviz_engine.analysis.live_range import (
    Counted,
    LiveRange,
    Span,
    fuller,
    lanes_after,
    lanes_before,
    negated,
    pressure_spans,
    released_at,
)
from rematviz_engine.analysis.liveness import LivenessSolver, unbroken_range
from rematviz_engine.analysis.peaks import Peaks
from rematviz_engine.analysis.physical import PhysicalRegisters
from rematviz_engine.analysis.regions import Region, Regions
from rematviz_engine.analysis.webs import find_webs
from rematviz_engine.errors import InputError
from rematviz_engine.mir.machine_function import (
    LABEL,
    Function,
    Instruction,
    Position,
    Reg,
    Shape,
    position_of,
)
from rematviz_engine.target.pressure import Pressure
from rematviz_engine.target.processors import LLVM_22, Release
from rematviz_engine.target.registers import NO_LANES, Bank, LaneMask

# A new position takes this share of the gap in front of its anchor. Copies mostly queue up in front
# of an original row, so there nearly all of the gap is left for the next.
_SHARE_BEFORE_ORIGINAL = 1 / 4096
_SHARE_BEFORE_COPY = 1 / 2


class Edit(Struct):
    """One atomic change. A rewritten instruction is removed, and added again where it was."""

    removed: list[Instruction]
    added: list[Instruction]
    ranges: dict[Reg, LiveRange]  # those that changed, as they are now
    spans: list[tuple[Bank, Span]]  # what pressure changed by


class _ArchVgprPeaks(NamedTuple):
    """The two parts of the ArchVGPR bank, whose maxima LLVM takes separately."""

    vgpr: Peaks
    av: Peaks


class Program:
    def __init__(
        self, function: Function, *, splits_webs: bool = True, release: Release = LLVM_22
    ) -> None:
        """LLVM splits webs when it reads MIR. `release` says how pressure and frequencies are counted."""
        self.release = release
        self._splits_webs = splits_webs
        self.function = function
        self.flow = ControlFlow(function.blocks)
        self.regions = Regions(function)
        self.solver = LivenessSolver(self.flow)
        self.physical = PhysicalRegisters(function)
        self.registers = function.registers
        self.changes: dict[Position, Instruction | None] = {}  # None where a position is empty
        self._inserted: list[Position] = []
        self._owned: set[Reg] = set()  # registers whose def and user lists no fork shares
        mentions = index_mentions(function)
        self.defs = mentions.defs
        self.users = mentions.users
        self.ranges: list[LiveRange] = [()] * len(self.defs)
        self._compute_ranges(mentions.unusual)
        self.irregular = frozenset(self.solver.irregular)
        self.peaks: list[Peaks] = []  # by `Bank`
        self._arch_parts: _ArchVgprPeaks | None = None  # only where there are `av_*` registers
        self._count_pressure()

    def fork(self) -> "Program":
        """An independent program to edit. This one must be unedited."""
        fork = copy(self)
        fork.frequencies = self.frequencies  # computed once for all forks
        fork.registers = self.registers.copy()
        fork.defs = self.defs.copy()
        fork.users = self.users.copy()
        fork.ranges = self.ranges.copy()
        fork.changes = {}
        fork._inserted = []
        fork._owned = set()
        fork.peaks = [peaks.copy() for peaks in self.peaks]
        if parts := self._arch_parts:
            fork._arch_parts = _ArchVgprPeaks(parts.vgpr.copy(), parts.av.copy())
        return fork

    def other_version(self, function: Function, *, splits_webs: bool = False) -> "Program":
        """What a scheduler made of this function, counted alike. LLVM does not split its webs again."""
        return Program(function, splits_webs=splits_webs, release=self.release)

    def counted_as(self, release: Release) -> "Program":
        """This one must be unedited."""
        other = copy(self)
        other.release = release
        if release.reuses_inputs != self.release.reuses_inputs:
            other._count_pressure()
        if release.walks_irreducible_cycles != self.release.walks_irreducible_cycles:
            vars(other).pop("frequencies", None)
        return other

    @property
    def reuses_inputs(self) -> bool:
        """`analysis/counting.py` explains it."""
        return self.release.reuses_inputs

    @cached_property
    def frequencies(self) -> list[int]:
        return block_frequencies(
            self.flow, walks_irreducible_cycles=self.release.walks_irreducible_cycles
        )

    # Liveness

    def _compute_ranges(self, unusual: set[Reg]) -> None:
        classes = self.registers.classes
        for reg in defined_registers(self.defs):  # Splitting appends more as we go.
            defs = self.defs[reg]
            if reg not in unusual:
                unbroken = unbroken_range(classes[reg].lanes, defs, self.users[reg])
                if unbroken:
                    self.ranges[reg] = unbroken
                    continue
            self.ranges[reg] = self.solver.live_range(
                reg, classes[reg].lanes, defs, self.users[reg]
            )
            if self._splits_webs and len(defs) > 1 and self._may_have_dead_def(reg):
                unusual.update(self._split_webs(reg))

    def _compute_range(self, reg: Reg) -> LiveRange:
        full = self.registers.classes[reg].lanes
        defs = self.defs[reg]
        users = self.users[reg]
        unbroken = unbroken_range(full, defs, users) if defs else None
        if unbroken and not any(
            row.regs[slot] == reg for row in defs + users for slot in row.shape.unusual
        ):
            return unbroken
        return self.solver.live_range(reg, full, defs, users)

    def _may_have_dead_def(self, reg: Reg) -> bool:
        live = self.ranges[reg]
        return not all(lanes_after(live, row.position) for row in self.defs[reg])

    def _split_webs(self, reg: Reg) -> list[Reg]:
        """Returns the new registers (`LiveIntervals::splitSeparateComponents`)."""
        if any(row.shape.is_phi for row in self.users[reg]):
            return []
        full = self.registers.classes[reg].lanes
        webs = find_webs(self.flow, reg, full, self.defs[reg], self.users[reg])
        split = []
        for number, web in enumerate(webs[1:], 1):
            new = self.add_register(f"{self.registers.names[reg]}~{number}", like=reg)
            self._rename(reg, new, web)
            split.append(new)
        self.ranges[reg] = self._compute_range(reg)
        return split

    def _rename(self, old: Reg, new: Reg, rows: list[Instruction]) -> None:
        for row in rows:
            row.regs = tuple(new if reg == old else reg for reg in row.regs)
        for mentions in (self.defs, self.users):
            mentions[new] = [row for row in mentions[old] if old not in row.regs]
            mentions[old] = [row for row in mentions[old] if old in row.regs]

    def lanes_before(self, reg: Reg, position: Position) -> LaneMask:
        return lanes_before(self.ranges[reg], position)

    def lanes_after(self, reg: Reg, position: Position) -> LaneMask:
        return lanes_after(self.ranges[reg], position)

    # Pressure

    def _count_pressure(self) -> None:
        row_count = len(self.function.rows)
        counters = count_rows(row_count, self.registers.classes, self.defs, self.ranges)
        if self.reuses_inputs:
            release_dying_inputs(counters, self.function, self.defs, self.ranges)
        if any(counters.av.defined):
            self._arch_parts = _ArchVgprPeaks(
                vgpr=Peaks(self.regions, *counters.vgpr), av=Peaks(self.regions, *counters.av)
            )
        banks = (counters.sgpr, counters.vgpr.plus(counters.av), counters.agpr)
        self.peaks = [Peaks(self.regions, *counts) for counts in banks]

    def pressure(self, region: Region) -> Pressure:
        """Each bank's peak in the region."""
        sgpr, arch_vgpr, agpr = self.peaks
        place = region.place
        return Pressure(sgpr.of_region[place], arch_vgpr.of_region[place], agpr.of_region[place])

    def pressures(self) -> list[Pressure]:
        """Of every region, in text order."""
        sgpr, arch_vgpr, agpr = self.peaks
        return list(map(Pressure, sgpr.of_region, arch_vgpr.of_region, agpr.of_region))

    def tracked_pressure(
        self, region: Region, drift: Sequence[tuple[Reg, Span]] = (), *, separate_peaks: bool = True
    ) -> Pressure:
        """As LLVM's tracker counts it: with `drift`, and perhaps VGPR and `av_*` classes peaking apart."""
        self._add_spans(drift)
        pressure = self.pressure(region)
        if separate_peaks and (parts := self._arch_parts):
            arch_vgpr = parts.vgpr.of_region[region.place] + parts.av.of_region[region.place]
            pressure = Pressure(pressure.sgpr, arch_vgpr, pressure.agpr)
        self._add_spans([(reg, negated(span)) for reg, span in drift])
        return pressure

    def counted_at(self, position: Position, bank: Bank) -> Counted:
        """The lanes that add up to one bank's pressure at a row."""
        row = self.at(position)
        classes = self.registers.classes
        spanning = (
            reg
            for reg, live in enumerate(self.ranges)
            if live and live[0][0] < position <= live[-1][1]
        )
        defined = (
            {row.regs[slot]: row.def_lanes(row.regs[slot]) for slot in row.shape.defs}
            if row
            else {}
        )
        stays = self.lanes_after if row and self.reuses_inputs_at(row.shape) else self.lanes_before
        regs = [Reg(reg) for reg in sorted({*spanning, *defined}) if classes[reg].bank is bank]
        return fuller(
            going_in={reg: self.lanes_before(reg, position) for reg in regs},
            coming_out={
                reg: stays(reg, position) | (defined.get(reg, NO_LANES) & classes[reg].lanes)
                for reg in regs
            },
        )

    def reuses_inputs_at(self, shape: Shape) -> bool:
        return self.reuses_inputs and shape is not LABEL and not shape.has_early_clobber

    def spans(self, reg: Reg) -> list[Span]:
        """What a register adds to pressure. At a row, the sum of all is the count coming out."""
        full = self.registers.classes[reg].lanes
        live = self.ranges[reg]
        spans = pressure_spans(
            live, [(row.position, row.def_lanes(reg) & full) for row in self.defs[reg]]
        )
        for _, end, _ in live if self.reuses_inputs else ():
            row = self.at(end) if end < len(self.function.rows) else None
            if (
                row
                and self.reuses_inputs_at(row.shape)
                and (released := released_at(live, end, row.def_lanes(reg) & full))
            ):
                spans.append((end, end, -released))
        return spans

    def _add_spans(self, spans: Sequence[tuple[Reg, Span]]) -> None:
        by_counter: dict[Peaks, list[Span]] = {}
        for reg, span in spans:
            register_class = self.registers.classes[reg]
            by_counter.setdefault(self.peaks[register_class.bank], []).append(span)
            if self._arch_parts and register_class.bank is Bank.ARCH_VGPR:
                part = self._arch_parts.av if register_class.is_av else self._arch_parts.vgpr
                by_counter.setdefault(part, []).append(span)
        for peaks, its_spans in by_counter.items():
            peaks.add(its_spans)

    # Rows and edits

    def at(self, position: Position) -> Instruction | None:
        if position in self.changes:
            return self.changes[position]
        return self.function.rows[int(position)]

    def between(self, above: Position, below: Position) -> list[Instruction]:
        """The instructions and labels strictly between two positions, as the program is now."""
        first = bisect_right(self._inserted, above)
        stop = bisect_left(self._inserted, below)
        originals = range(int(above) + 1, ceil(below))
        positions = sorted([*originals, *self._inserted[first:stop]])
        return [row for position in positions if (row := self.at(position))]

    def rows(self) -> list[Instruction]:
        """All, as the program is now."""
        return self.between(-1, len(self.function.rows)) if self.changes else self.function.rows

    def reserve_position_before(self, anchor: Position) -> Position:
        at = bisect_left(self._inserted, anchor)
        previous: Position = ceil(anchor) - 1
        if at:
            previous = max(previous, self._inserted[at - 1])
        share = _SHARE_BEFORE_ORIGINAL if anchor == int(anchor) else _SHARE_BEFORE_COPY
        position = previous + (anchor - previous) * share
        if not previous < position < anchor:
            raise InputError("Too many copies are nested in front of one instruction.", "limit")
        self._inserted.insert(at, position)
        self.changes[position] = None
        if region := self.regions.holding(position):
            for peaks in [*self.peaks, *(self._arch_parts or ())]:
                peaks.insert(region, position)
        return position

    def add_register(self, name: str, like: Reg) -> Reg:
        self.defs.append([])
        self.users.append([])
        self.ranges.append(())
        return self.registers.add(name, self.registers.classes[like])

    def apply(
        self, removed: list[Instruction], added: list[Instruction], steady: Collection[Reg] = ()
    ) -> Edit:
        """`steady` registers are known to keep their live ranges, and are not recomputed."""
        touched = [reg for reg in _registers_changed(removed, added) if reg not in steady]
        old_spans = {reg: self.spans(reg) for reg in touched}
        self._replace_rows(removed, added)
        ranges: dict[Reg, LiveRange] = {}
        spans: list[tuple[Reg, Span]] = []
        for reg in touched:
            live = self._compute_range(reg)
            if live != self.ranges[reg]:
                ranges[reg] = live
            self.ranges[reg] = live
            spans += [(reg, span) for span in _difference(old_spans[reg], self.spans(reg))]
        self._add_spans(spans)
        classes = self.registers.classes
        return Edit(removed, added, ranges, [(classes[reg].bank, span) for reg, span in spans])

    def _replace_rows(self, removed: list[Instruction], added: list[Instruction]) -> None:
        defs, users = self.defs, self.users
        for reg in {reg for row in removed + added for reg in row.regs} - self._owned:
            defs[reg] = defs[reg].copy()
            users[reg] = users[reg].copy()
            self._owned.add(reg)
        for row in removed:
            self.changes[row.position] = None
            for reg, is_def in _mentions(row):
                mentions = defs[reg] if is_def else users[reg]
                del mentions[bisect_left(mentions, row.position, key=position_of)]
        for row in added:
            self.changes[row.position] = row
            for reg, is_def in _mentions(row):
                insort(defs[reg] if is_def else users[reg], row, key=position_of)


def _mentions(row: Instruction) -> set[tuple[Reg, bool]]:
    """Each register, and whether it is defined. A row is in a list of defs or of users once."""
    regs = row.regs
    return {(regs[slot], is_def) for slot, is_def in row.shape.mentions}


def _difference(old: list[Span], new: list[Span]) -> list[Span]:
    """The spans that, added to `old`, give `new`."""
    if not old:
        return new
    kept = set(old).intersection(new)
    gone = [negated(span) for span in old if span not in kept]
    return gone + [span for span in new if span not in kept]


def _registers_changed(removed: list[Instruction], added: list[Instruction]) -> list[Reg]:
    """A register that a rewritten instruction mentions just as before keeps its live range."""
    before = _count_operands(removed)
    after = _count_operands(added)
    return sorted({reg for (reg, _, _), _ in before.items() ^ after.items()})


def _count_operands(rows: list[Instruction]) -> Counter[tuple[Reg, Position, Hashable]]:
    """By register, and by all else that its liveness depends on."""
    return Counter(
        chain.from_iterable(
            [zip(row.regs, repeat(row.position), row.shape.accesses) for row in rows]
        )
    )
