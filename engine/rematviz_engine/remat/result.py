"""What a run of the stage comes to. Steps count from 1."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from msgspec import Struct

from rematviz_engine.analysis.program import Edit, Program
from rematviz_engine.checker.faults import Fault
from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.remat.events import Change, Event, Rejected, RolledBack
from rematviz_engine.remat.facts import Fate, Register, Rejection, Settled
from rematviz_engine.remat.rematerializer import Move
from rematviz_engine.remat.stage_input import Belief, Objective, StageInput
from rematviz_engine.target.pressure import Pressure
from rematviz_engine.target.registers import Bank


class Outcome(StrEnum):
    UNCHANGED = "unchanged"
    KEPT = "kept"
    ROLLED_BACK = "rolled-back"


class StepEdit(NamedTuple):
    step: int
    edit: Edit


class StepFault(NamedTuple):
    step: int
    fault: Fault


class Obstacle(Struct, frozen=True):
    """What fills the worst region once a search has done its best."""

    region: int
    bank: Bank
    allowed: int
    live: int
    recomputable: int
    others: Mapping[str, int]  # the rest, by defining opcode, largest first


@dataclass(frozen=True, kw_only=True)
class StageResult:
    given: StageInput
    belief: Belief
    objective: Objective
    program: Program  # after the stage
    events: Sequence[Event]
    edits: Sequence[StepEdit]
    moves: Sequence[Move]  # those that were rolled back too
    origins: Mapping[Reg, Reg]  # of each copy
    fates: Mapping[Reg, Settled]  # of the registers that some step decided on
    faults: Sequence[StepFault]
    recorded_occupancy: int | None  # what LLVM would leave in `occupancy:`; None if no LLVM ran
    obstacle: Obstacle | None = None

    def event(self, step: int) -> Event:
        return self.events[step - 1]

    @property
    def outcome(self) -> Outcome:
        if not self.edits:
            return Outcome.UNCHANGED
        last_change = self.event(self.edits[-1].step)
        return Outcome.ROLLED_BACK if isinstance(last_change, RolledBack) else Outcome.KEPT

    @cached_property
    def moved(self) -> list[Reg]:
        """The registers that stay moved, in the order of their steps."""
        steps = {
            reg: settled.step
            for reg, settled in self.fates.items()
            if settled.fate is Fate.REMATERIALIZED
        }
        return sorted(steps, key=steps.__getitem__)

    @property
    def kept_moves(self) -> list[Move]:
        """Less those that a rollback undid. One that is forced comes after it."""
        moves: list[Move] = []
        made = iter(self.moves)
        for step, _ in self.edits:
            if isinstance(self.event(step), RolledBack):
                moves.clear()
            else:
                moves += islice(made, 1)
        return moves

    @cached_property
    def pressures(self) -> list[Pressure]:
        """The true ones after the stage, by each region's place."""
        return self.program.pressures()

    @cached_property
    def occupancy(self) -> int:
        """The true one after the stage."""
        return self.given.limits.occupancy(self.pressures)


# The only account of what ran: the events, the edits, and each register's fate.


class Trace:
    def __init__(self, program: Program) -> None:
        self._program = program
        self.events: list[Event] = []
        self.edits: list[StepEdit] = []
        self.fates: dict[Reg, Settled] = {}

    @property
    def step(self) -> int:
        """The number of the latest."""
        return len(self.events)

    def note(self, event: Event) -> None:
        self.events.append(event)

    def note_change(self, event: Change, edit: Edit) -> None:
        self.events.append(event)
        self.edits.append(StepEdit(self.step, edit))

    def settle(self, reg: Reg, fate: Fate) -> None:
        """The latest step is the one that settled it."""
        self.fates[reg] = Settled(fate, self.step)

    def reject(self, reg: Reg, rejection: Rejection) -> None:
        program = self._program
        defs = program.defs[reg]
        at_fault = defs[0]
        if len(defs) > 1:
            cited = rejection.evidence.rows[0]
            at_fault = next((row for row in defs if row.position == cited), at_fault)
        region = program.regions.holding(defs[0].position)
        event = Rejected(
            Register(reg, program.registers.names[reg]),
            at_fault.shape.opcode,
            region.index if region else None,
            rejection.reason,
            rejection.evidence,
        )
        self.events.append(event)
        self.fates[reg] = Settled(Fate.REJECTED, len(self.events))

    def mark_moves_rolled_back(self) -> None:
        """Each keeps the step that moved it."""
        for reg, settled in self.fates.items():
            if settled.fate is Fate.REMATERIALIZED:
                self.fates[reg] = Settled(Fate.ROLLED_BACK, settled.step)
