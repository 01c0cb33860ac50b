"""The only account of what ran: the events, the edits, and each register's fate."""

from rematviz_engine.analysis.program import Edit, Program
from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.remat.events import Change, Event, Rejected
from rematviz_engine.remat.facts import Register, Rejection
from rematviz_engine.remat.fates import Fate, Settled
from rematviz_engine.remat.result import StepEdit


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
