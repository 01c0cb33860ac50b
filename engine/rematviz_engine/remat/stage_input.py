"""What the stage is handed."""

from dataclasses import dataclass, field

from rematviz_engine.analysis.program import Program
from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.setup.function_settings import Settings
from rematviz_engine.target.limits import Limits
from rematviz_engine.target.subtarget import Subtarget


@dataclass(frozen=True, slots=True)
class WhatIf:
    """What the user decided by hand."""

    goal: int | None = None
    force: tuple[Reg, ...] = ()
    forbid: frozenset[Reg] = frozenset()

    @property
    def is_asked(self) -> bool:
        return bool(self.goal or self.force or self.forbid)


@dataclass(frozen=True, slots=True)
class StageInput:
    """Neither program is ever edited: a run works on a fork."""

    program: Program  # in the order that the stage receives
    uploaded: Program  # in the order that the scheduler received
    settings: Settings
    occupancy: int | None = None  # where a compiler told us what its earlier stages left
    what_if: WhatIf = field(default_factory=WhatIf)

    @property
    def limits(self) -> Limits:
        return self.settings.limits

    @property
    def subtarget(self) -> Subtarget:
        return self.settings.subtarget
