"""One policy's working copy of a function. Every edit goes through here, and is traced and checked."""

from collections.abc import Iterable, Sequence
from itertools import islice, starmap

from rematviz_engine.analysis.peaks import Column
from rematviz_engine.analysis.program import Edit, Program
from rematviz_engine.analysis.regions import Region, RegionSet, runs_of, set_bits
from rematviz_engine.checker.edits import check_edit, check_rollback
from rematviz_engine.checker.faults import Fault
from rematviz_engine.checker.versions import Versions
from rematviz_engine.mir.machine_function import Instruction, Reg
from rematviz_engine.remat.def_use import DefUse, Placement, place_forced
from rematviz_engine.remat.events import (
    Change,
    Effect,
    ObjectiveSet,
    RegionChange,
    RegionList,
    Rematerialized,
    RolledBack,
)
from rematviz_engine.remat.facts import MAX_LISTED, Fate, Register, positions
from rematviz_engine.remat.motives import Forced, Motive
from rematviz_engine.remat.rematerializer import Move, Rematerializer
from rematviz_engine.remat.result import StageResult, StepFault, Trace
from rematviz_engine.remat.rollback import Rollback
from rematviz_engine.remat.stage_input import Belief, Conventions, Objective, StageInput
from rematviz_engine.target.pressure import Budget, Pressure
from rematviz_engine.target.registers import Bank

# Measure what each edit does to the true pressure, and describe a move as its event.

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
            live_in_lost=RegionList(
                tuple(regions[place].index for place in first_lost), live_in_lost.bit_count()
            ),
            is_original_deleted=not program.defs[move.reg],
            is_narrowed=bool(move.narrowed),
            original_frequency=self._frequency(defs[:1]),
            copy_frequency=self._frequency(
                [row for copy in move.copies for row in program.defs[copy][:1]]
            ),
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
            changes=tuple(
                RegionChange(region.index, before.of(region), after.of(region)) for region in shown
            ),
            peak_before=before.highest,
            peak_after=after.highest,
            to_go=to_go,
            peak_row=self._program.peaks[bank].peak_position(shown[0]) if shown else None,
        )

    def _fullest(self, among: RegionSet, bank: Bank) -> Region | None:
        peaks = self._before.by_bank[bank]
        place = max(
            starmap(peaks.first_highest, runs_of(among)), key=peaks.__getitem__, default=None
        )
        return None if place is None else self._program.regions[place]

    def _frequency(self, rows: Sequence[Instruction]) -> float:
        frequencies = self._program.frequencies
        return round(sum(frequencies[row.block] for row in rows) / frequencies[0], 3)


def _new_rows(move: Move) -> list[Instruction]:
    rewritten = {row.position for row in move.edit.removed}
    return [row for row in move.edit.added if row.position not in rewritten]


def _distinct(regions: Sequence[Region | None]) -> list[Region]:
    return list(dict.fromkeys(filter(None, regions)))


class Rewrite:
    """What it is made with is settled, and never changes."""

    def __init__(
        self, given: StageInput, belief: Belief, objective: Objective, conventions: Conventions
    ) -> None:
        self.given = given
        self.belief = belief
        self.objective = objective
        self.program = given.program.fork()
        self.def_use = DefUse(self.program, conventions)
        self.trace = Trace(self.program)
        self._rollback = Rollback(self.program, conventions)
        self.rematerializer = Rematerializer(
            self.program, conventions, listeners=[self._rollback.note_move]
        )
        self._meter = EffectMeter(given.program, self.program, objective.budget)
        self._versions = Versions(given.program, self.program, given.subtarget)
        self._moves: list[Move] = []
        self._faults: list[StepFault] = []

    def announce_objective(self) -> None:
        def excess(region: Region) -> int:
            return self.objective.budget.excess(self.belief.pressures[region.place])

        targets = self.program.regions.members(self.objective.target_regions)
        worst = max(targets, key=excess, default=None)
        self.trace.note(ObjectiveSet(RegionList.of(targets), worst.index if worst else None))

    def move(self, reg: Reg, placements: Sequence[Placement], motive: Motive) -> Move:
        move = self.rematerializer.rematerialize(reg, placements)
        self.note_move(move, motive)
        return move

    def note_move(self, move: Move, motive: Motive) -> None:
        """For a move that has just been applied to `program`."""
        self._moves.append(move)
        self._note_change(self._meter.describe_move(move, motive), move.edit)
        self.trace.settle(move.reg, Fate.REMATERIALIZED)
        for member in move.chain:
            if not self.program.defs[member]:
                self.trace.settle(member, Fate.REMATERIALIZED)

    def roll_back(self, achieved: int, missed: Region, counted: Pressure | None = None) -> None:
        """`missed` is the region to blame, and `counted` LLVM's count of it."""
        edit = self._rollback.undo()
        faults = check_rollback(self._versions)
        event = RolledBack(
            region=missed.index,
            at_entry=self.given.program.pressure(missed),
            achieved=achieved,
            undone=tuple(made.step for made in self.trace.edits),
            is_restored_in_place=not faults,
            effect=self._meter.measure_rollback(missed),
            counted=counted,
        )
        self._note_change(event, edit)
        self._note_faults(faults)
        self.trace.mark_moves_rolled_back()

    def force_moves(self) -> None:
        """These come last, ask no rule and are never rolled back. The checker says if they are safe."""
        for reg in self.given.what_if.force:
            if placements := place_forced(self.def_use, reg):
                self.move(reg, placements, Forced())

    def _note_change(self, event: Change, edit: Edit) -> None:
        self.trace.note_change(event, edit)
        self._note_faults(check_edit(self._versions, edit))

    def _note_faults(self, faults: Iterable[Fault]) -> None:
        self._faults += (StepFault(self.trace.step, fault) for fault in faults)

    def finish(self, recorded_occupancy: int | None) -> StageResult:
        return StageResult(
            given=self.given,
            belief=self.belief,
            objective=self.objective,
            program=self.program,
            events=tuple(self.trace.events),
            edits=tuple(self.trace.edits),
            moves=tuple(self._moves),
            origins=self.rematerializer.origins,
            fates=self.trace.fates,
            faults=tuple(self._faults),
            recorded_occupancy=recorded_occupancy,
        )
