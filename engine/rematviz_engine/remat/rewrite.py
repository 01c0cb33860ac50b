"""One policy's working copy of a function. Every edit goes through here, and is traced and checked."""

from collections.abc import Iterable, Sequence

from rematviz_engine.analysis.program import Edit
from rematviz_engine.analysis.regions import Region
from rematviz_engine.checker.edits import check_edit
from rematviz_engine.checker.faults import Fault
from rematviz_engine.checker.rollbacks import check_rollback
from rematviz_engine.checker.versions import Versions
from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.remat.belief import Belief
from rematviz_engine.remat.conventions import Conventions
from rematviz_engine.remat.def_use import DefUse
from rematviz_engine.remat.effects import EffectMeter
from rematviz_engine.remat.events import Change, ObjectiveSet, RegionList, RolledBack
from rematviz_engine.remat.fates import Fate
from rematviz_engine.remat.motives import Forced, Motive
from rematviz_engine.remat.objective import Objective
from rematviz_engine.remat.placement import Placement, place_forced
from rematviz_engine.remat.rematerializer import Move, Rematerializer
from rematviz_engine.remat.result import StageResult, StepFault
from rematviz_engine.remat.rollback import Rollback
from rematviz_engine.remat.stage_input import StageInput
from rematviz_engine.remat.trace import Trace
from rematviz_engine.target.pressure import Pressure


class Rewrite:
    """What it is made with is settled, and never changes."""

    def __init__(self, given: StageInput, belief: Belief, objective: Objective, conventions: Conventions) -> None:
        self.given = given
        self.belief = belief
        self.objective = objective
        self.program = given.program.fork()
        self.def_use = DefUse(self.program, conventions)
        self.trace = Trace(self.program)
        self._rollback = Rollback(self.program, conventions)
        self.rematerializer = Rematerializer(self.program, conventions, listeners=[self._rollback.note_move])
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
