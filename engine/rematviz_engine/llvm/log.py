"""Boil a scheduler's debug log down, and read the stage's decisions and the order at its entry."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import NamedTuple

from msgspec import Struct

from rematviz_engine.analysis.program import Program
from rematviz_engine.errors import InputError
from rematviz_engine.llvm.order import OrderMismatchError, Scheduled, reorder
from rematviz_engine.mir.dumps import DUMP_END, LOG_START, STRATEGY_START
from rematviz_engine.mir.instruction_parser import parse_instruction
from rematviz_engine.mir.machine_function import Function, Reg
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


class LoggedStage(Struct):
    """1cc81891 prints under two debug types, and a log may have only one of them."""

    dialect: Dialect
    objective: str | None = None  # as the API names it; None without the type machine-scheduler
    start_waves: int | None = None
    targets: dict[int, Pressure] = {}
    budget: LoggedBudget | None = None
    moves: list[str] = []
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
        # It prints no rollback. One follows if rescheduling and the moves alone both miss the wave.
        start = stage.start_waves
        stage.rolled_back = bool(start and stage.achieved and stage.achieved <= start)
    elif entry.startswith("Cannot increase occupancy"):
        stage.moves.clear()
    elif found := _ACHIEVED.match(entry):
        stage.achieved = int(found[1])


def explains_budget(log: list[str], limits: Limits) -> bool:
    """Whether these limits give the SGPR target that the log prints, which is all that it shows of the triple."""
    logged = read_decisions(log)
    if logged is None or logged.budget is None:
        return False
    for_waves = limits.subtarget.budget_for_waves
    if logged.objective is None:
        budgets = [limits.spill_budget, *map(for_waves, range(1, limits.max_waves + 1))]
        return any((budget.sgpr, budget.vgpr) == logged.budget for budget in budgets)
    budget = for_waves(logged.start_waves + 1) if logged.start_waves else limits.spill_budget
    return budget.sgpr == logged.budget.sgpr


_SCHEDULE = "*** Final schedule for "
_KEPT = (
    "Region: ",
    "Reverting scheduling",
    "Starting scheduling stage",
    "Starting occupancy",
    "Occupancy lowered",
    # The stage's own lines, where they have no prefix.
    "In function @",
    "** REMAT ",
    "==== R",
    "Reverting re-scheduling",
    "Retrying function scheduling with ",
)
_OPENS_DUMP = (LOG_START, STRATEGY_START)
_LANDMARK = re.compile(rf"\n(?:{'|'.join(map(re.escape, (*_OPENS_DUMP, _SCHEDULE, *_KEPT)))})")
_CANDIDATE = re.compile(r"\[PreRARemat\] +\(-?\d+, ")


class LogGap(Enum):
    """Why a log does not give the order at the stage's entry."""

    ENDS_EARLY = auto()
    SCHEDULES_DIFFER = auto()


def condense_log(blocks: Iterable[str]) -> Iterator[str]:
    """Keep the few lines in a hundred that matter. Each block of the log ends with a whole line."""
    in_dump = False
    in_schedule = False
    for block in blocks:
        landmarks = _landmarks(block)
        start = 0
        while start < len(block):
            if not (in_dump or in_schedule):
                start = landmarks[bisect_left(landmarks, start)]
            line = block[start : block.find("\n", start) + 1 or None]
            start += len(line)
            if in_dump or line.startswith(_OPENS_DUMP):
                in_dump = not line.startswith(DUMP_END)
                yield line
            elif line.startswith("SU("):
                if in_schedule:
                    yield line
            elif PREFIX in line:
                in_schedule = False
                if not _CANDIDATE.match(line):
                    yield line
            elif line.startswith((_SCHEDULE, *_KEPT)):
                in_schedule = line.startswith(_SCHEDULE)
                yield line
            elif not line.startswith(" "):
                in_schedule = False


def _landmarks(block: str) -> list[int]:
    """The starts of the lines that matter wherever they stand, and the block's end."""
    starts = [found.start() for found in _LANDMARK.finditer("\n" + block)]
    for found in re.finditer(re.escape(PREFIX), block):
        starts.append(block.rfind("\n", 0, found.start()) + 1)
    return [*sorted(starts), len(block)]


def order_at_entry(program: Program, log: list[str]) -> Function | LogGap:
    """Each region as its last schedule left it, leaving out those that LLVM reverted."""
    if STRATEGY_START in log[0]:  # The function was read from the stage's own dump.
        return program.function
    kept: dict[int, list[list[str]]] = {}
    schedule: list[str] = []
    latest = None
    for line in condense_log(["\n".join(log)]):
        if line.startswith(PREFIX) or "Pre-RA Rematerialize" in line:
            break
        if line.startswith(_SCHEDULE):
            schedule = []
        elif line.startswith("SU("):
            schedule.append(line.partition(":")[2].strip())
        elif region := re.match(r"Region: (\d{1,9})", line):
            latest = kept.setdefault(int(region[1]), [])
            latest.append(schedule)
        elif line.startswith("Reverting scheduling") and latest:
            latest.pop()
            latest = None
    else:
        if len(program.regions) > 1:
            return LogGap.ENDS_EARLY
    numbers = {name: Reg(reg) for reg, name in enumerate(program.registers.names)}

    def parse(text: str) -> Scheduled:
        shape, names = parse_instruction(text.removesuffix("{"))
        return Scheduled(shape, [numbers.get(name) for name in names], text)

    try:
        regions = program.regions.by_index
        last = {regions[index]: list(map(parse, each[-1])) for index, each in kept.items() if each}
        return reorder(program.function, last)
    except (IndexError, InputError, OrderMismatchError):
        return LogGap.SCHEDULES_DIFFER
