"""Measure what each edit does to the true pressure, and describe a move as its event."""

from collections.abc import Sequence
from itertools import islice, starmap

from rematviz_engine.analysis.column import Column
from rematviz_engine.analysis.program import Program
from rematviz_engine.analysis.region_set import RegionSet, runs_of, set_bits
from rematviz_engine.analysis.regions import Region
from rematviz_engine.mir.machine_function import Instruction
from rematviz_engine.remat.events import Effect, RegionChange, RegionList, Rematerialized
from rematviz_engine.remat.facts import MAX_LISTED, Register, positions
from rematviz_engine.remat.motives import Motive
from rematviz_engine.remat.rematerializer import Move
from rematviz_engine.target.banks import Bank
from rematviz_engine.target.pressure import Budget, Pressure

_DESTINATIONS_SHOWN = 4


def bank_excess(budget: Budget, pressure: Pressure, bank: Bank) -> int:
    return budget.vector_excess(pressure) if bank.is_vector else budget.sgpr_excess(pressure)


def fullest_bank(pressure: Pressure, budget: Budget) -> Bank:
    """The one to look at first."""
    if budget.sgpr_excess(pressure) and not budget.vector_excess(pressure):
        return Bank.SGPR
    return Bank.AGPR if pressure.agpr > pressure.arch_vgpr else Bank.ARCH_VGPR


class RegionPeaks:
    """Each region's pressure at one moment."""

    def __init__(self, program: Program) -> None:
        self.by_bank = [peaks.of_region.copy() for peaks in program.peaks]
        self.highest = Pressure(*map(Column.highest, self.by_bank))

    def of(self, region: Region) -> Pressure:
        sgpr, arch_vgpr, agpr = self.by_bank
        return Pressure(sgpr[region.place], arch_vgpr[region.place], agpr[region.place])


class EffectMeter:
    """Tell it of every edit, right after it is applied."""

    def __init__(self, original: Program, program: Program, budget: Budget) -> None:
        self._original = original
        self._program = program
        self._budget = budget
        self._before = RegionPeaks(program)

    def describe_move(self, move: Move, motive: Motive) -> Rematerialized:
        program = self._program
        regions = program.regions
        names = program.registers.names
        defs = self._original.defs[move.reg]
        def_region = regions.closed_by_or_holding(defs[0].position)
        copies = _new_rows(move)
        into = _distinct([regions.holding(row.position) for row in copies])
        was_live_in = regions.live_in(self._original.ranges[move.reg])
        live_in_lost = was_live_in & ~regions.live_in(program.ranges[move.reg])
        first_lost = islice(set_bits(live_in_lost), MAX_LISTED)
        bank = program.registers.classes[move.reg].bank
        relieved = live_in_lost | def_region.bit if def_region else live_in_lost
        shown = _distinct([self._fullest(relieved, bank), def_region, *into[:_DESTINATIONS_SHOWN]])
        to_go = bank_excess(self._budget, program.pressure(shown[0]), bank) if shown else None
        return Rematerialized(
            register=Register(move.reg, names[move.reg]),
            opcode=defs[0].shape.opcode,
            region=def_region.index if def_region else None,
            defs=positions(defs),
            motive=motive,
            copies=tuple(names[copy] for copy in move.copies[:MAX_LISTED]),
            copy_count=len(move.copies),
            chain=tuple(names[member] for member in move.chain),
            into=RegionList(tuple(region.index for region in into[:MAX_LISTED]), len(into)),
            live_in_lost=RegionList(tuple(regions[place].index for place in first_lost), live_in_lost.bit_count()),
            is_original_deleted=not program.defs[move.reg],
            is_narrowed=bool(move.narrowed),
            original_frequency=self._frequency(defs[:1]),
            copy_frequency=self._frequency([row for copy in move.copies for row in program.defs[copy][:1]]),
            effect=self._measure(bank, shown, to_go),
        )

    def measure_rollback(self, missed: Region) -> Effect:
        at_its_best = self._before.of(missed)
        bank = fullest_bank(at_its_best, self._budget)
        return self._measure(bank, [missed], to_go=self._budget.excess(at_its_best))

    def _measure(self, bank: Bank, shown: Sequence[Region], to_go: int | None) -> Effect:
        before = self._before
        after = self._before = RegionPeaks(self._program)
        return Effect(
            bank=bank,
            changes=tuple(RegionChange(region.index, before.of(region), after.of(region)) for region in shown),
            peak_before=before.highest,
            peak_after=after.highest,
            to_go=to_go,
            peak_row=self._program.peaks[bank].peak_position(shown[0]) if shown else None,
        )

    def _fullest(self, among: RegionSet, bank: Bank) -> Region | None:
        peaks = self._before.by_bank[bank]
        place = max(starmap(peaks.first_highest, runs_of(among)), key=peaks.__getitem__, default=None)
        return None if place is None else self._program.regions[place]

    def _frequency(self, rows: Sequence[Instruction]) -> float:
        frequencies = self._program.frequencies
        return round(sum(frequencies[row.block] for row in rows) / frequencies[0], 3)


def _new_rows(move: Move) -> list[Instruction]:
    rewritten = {row.position for row in move.edit.removed}
    return [row for row in move.edit.added if row.position not in rewritten]


def _distinct(regions: Sequence[Region | None]) -> list[Region]:
    return list(dict.fromkeys(filter(None, regions)))
