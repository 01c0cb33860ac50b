"""The stage's decisions, from the debug log of any LLVM that prints them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from rematviz_engine.mir.dumps import STRATEGY_START
from rematviz_engine.target.limits import Limits
from rematviz_engine.target.pressure import Pressure

PREFIX = "[PreRARemat] "

_OBJECTIVE = re.compile(
    r"(?:Analyzing @.*: |In function @.*: rematerializing to )(?P<aim>increase|reduce|no) \D*(?P<waves>\d{1,4})"
    r"(?P<goal> to \d)?"
)
_TARGET_REGION = re.compile(
    r" +\[(\d{1,9})\] Actual/Target: (\d{1,9})/(\d{1,9}) SGPRs, (\d{1,9})/(\d{1,9}) ArchVGPRs, (\d{1,9})"
)
_SCORED_MOVE = re.compile(r"\*\* REMAT \(\d+/%([\w$-]+)")
_PLANNED_MOVE = re.compile(r"Region \d+: remat instruction (?:[a-z-]+ )*%([\w$-]+)")
_ACHIEVED = re.compile(r"Retrying function scheduling with new min. occupancy of (\d{1,4})")
_OBJECTIVES = {"increase": "raise-occupancy", "reduce": "reduce-spilling", "no": "none"}


class Dialect(Enum):
    """Which design of the stage printed a log, as far as its lines tell."""

    PREFIXED = auto()  # one of the next three
    PLANNED = auto()  # LLVM 21 and 22
    SCORED = auto()  # 23, and 24 up to 6bc4aaf6
    SCORED_WITH_SEVERAL_DEFS = auto()  # 24 from PR 197580 on
    STRATEGY = auto()  # 24 at 1cc81891


class LoggedBudget(NamedTuple):
    sgpr: int
    arch_vgpr: int


@dataclass(slots=True)
class LoggedStage:
    """1cc81891 prints under two debug types, and a log may have only one of them."""

    dialect: Dialect
    objective: str | None = None  # as the API names it; None without the type machine-scheduler
    start_waves: int | None = None
    targets: dict[int, Pressure] = field(default_factory=dict)
    budget: LoggedBudget | None = None
    moves: list[str] = field(default_factory=list)
    achieved: int | None = None
    rolled_back: bool = False
    is_past_first_targets: bool = False

    @property
    def lacks_moves(self) -> bool:
        """It tells of their result, but does not name them."""
        return self.achieved is not None and not self.moves

    @property
    def is_cut_short(self) -> bool:
        """Every build that prints an objective prints a result after its moves."""
        return bool(self.objective and self.moves) and self.achieved is None


def read_decisions(log: list[str]) -> LoggedStage | None:
    """None where the log has no line of the stage that we know."""
    stage: LoggedStage | None = None
    for entry in _entries(log):
        if found := _OBJECTIVE.match(entry):
            if stage:  # It is the next function's.
                break
            stage = _opening(found)
        elif entry.startswith(STRATEGY_START):
            if stage and stage.is_past_first_targets:
                break
            stage = stage or LoggedStage(Dialect.STRATEGY)
        elif stage:
            _read_entry(entry, stage)
    return stage


def _entries(log: list[str]) -> Iterator[str]:
    """One line of the stage has no newline, so the next is glued to it."""
    for line in log:
        yield from line.split(PREFIX)[1:] or [line]


def _opening(found: re.Match[str]) -> LoggedStage:
    if found[0].startswith("In function"):
        dialect = Dialect.STRATEGY
    else:
        dialect = Dialect.PLANNED if found["goal"] else Dialect.PREFIXED
    start_waves = int(found["waves"]) if found["aim"] == "increase" else None
    return LoggedStage(dialect, _OBJECTIVES[found["aim"]], start_waves)


def _read_entry(entry: str, stage: LoggedStage) -> None:
    if found := _TARGET_REGION.match(entry):
        index, sgprs, most_sgprs, vgprs, most_vgprs, agprs = map(int, found.groups())
        if not stage.is_past_first_targets:
            stage.targets[index] = Pressure(sgprs, vgprs, agprs)
            stage.budget = LoggedBudget(most_sgprs, most_vgprs)
            if stage.dialect is Dialect.PREFIXED:  # The later design heads this list.
                stage.dialect = Dialect.PLANNED
    elif entry.startswith("Target regions:") and stage.dialect is Dialect.PREFIXED:
        stage.dialect = Dialect.SCORED
    elif entry.startswith(("====", "Rolling back all remat", "# Machine code")):
        stage.is_past_first_targets = True
        stage.rolled_back |= entry.startswith(("==== ROLLBACK", "Rolling back"))
    elif found := _SCORED_MOVE.match(entry) or _PLANNED_MOVE.match(entry):
        stage.moves.append(found[1])
        if stage.dialect is Dialect.SCORED and "(def. " in entry:
            stage.dialect = Dialect.SCORED_WITH_SEVERAL_DEFS
    elif entry.lstrip().startswith("No impact, not rematerializing"):
        del stage.moves[-1:]
    elif entry.startswith("Reverting re-scheduling") and stage.dialect is Dialect.STRATEGY:
        # It prints no rollback. One follows where rescheduling and the moves alone both miss the wave.
        stage.rolled_back = bool(stage.start_waves and stage.achieved and stage.achieved <= stage.start_waves)
    elif entry.startswith("Cannot increase occupancy"):
        stage.moves.clear()
    elif found := _ACHIEVED.match(entry):
        stage.achieved = int(found[1])


def explains_budget(log: list[str], limits: Limits) -> bool:
    """Whether these limits give the SGPR target that the log prints, which is all that it shows of the triple."""
    logged = read_decisions(log)
    if logged is None or logged.budget is None:
        return False
    if logged.objective is None:
        budgets = [limits.spill_budget, *map(limits.subtarget.budget_for_waves, range(1, limits.max_waves + 1))]
        return any((budget.sgpr, budget.vgpr) == logged.budget for budget in budgets)
    budget = limits.subtarget.budget_for_waves(logged.start_waves + 1) if logged.start_waves else limits.spill_budget
    return budget.sgpr == logged.budget.sgpr
