"""Read a `-debug-only=machine-scheduler` log: the order at the stage's entry, and the stage's decisions."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from rematviz_engine.analysis.program import Program
from rematviz_engine.errors import InputError
from rematviz_engine.mir.forms import DUMP_END, LOG_START
from rematviz_engine.mir.instruction_parser import parse_instruction
from rematviz_engine.mir.machine_function import Function, Reg
from rematviz_engine.target.limits import Limits
from rematviz_engine.target.pressure import Pressure
from rematviz_engine.toolchain.order import OrderMismatchError, Scheduled, reorder

_STAGE = "[PreRARemat] "
_SCHEDULE = "*** Final schedule for "
_KEPT = ("Region: ", "Reverting scheduling", "Starting scheduling stage", "Starting occupancy", "Occupancy lowered")
_LANDMARK = re.compile(rf"\n(?:{'|'.join(map(re.escape, (LOG_START, _SCHEDULE, *_KEPT)))})")
_CANDIDATE = re.compile(r"\[PreRARemat\] +\(-?\d+, ")
_TARGET_REGION = re.compile(
    r" +\[(\d{1,9})\] Actual/Target: (\d{1,9})/(\d{1,9}) SGPRs, (\d{1,9})/(\d{1,9}) ArchVGPRs, (\d{1,9})"
)
_OBJECTIVES = {"increase": "raise-occupancy", "reduce": "reduce-spilling", "no": "none"}


class LogGap(Enum):
    """Why a log does not give the order at the stage's entry."""

    ENDS_EARLY = auto()
    SCHEDULES_DIFFER = auto()


class LoggedBudget(NamedTuple):
    sgpr: int
    arch_vgpr: int


@dataclass(slots=True)
class LoggedStage:
    objective: str  # as the API names it
    start_waves: int | None
    targets: dict[int, Pressure] = field(default_factory=dict)
    budget: LoggedBudget | None = None
    moves: list[str] = field(default_factory=list)
    achieved: int | None = None
    rolled_back: bool = False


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
            if in_dump or line.startswith(LOG_START):
                in_dump = not line.startswith(DUMP_END)
                yield line
            elif line.startswith("SU("):
                if in_schedule:
                    yield line
            elif _STAGE in line:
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
    starts += (block.rfind("\n", 0, found.start()) + 1 for found in re.finditer(re.escape(_STAGE), block))
    return [*sorted(starts), len(block)]


def order_at_entry(program: Program, log: list[str]) -> Function | LogGap:
    """Each region as its last schedule left it, leaving out those that LLVM reverted."""
    kept: dict[int, list[list[str]]] = {}
    schedule: list[str] = []
    latest = None
    for line in condense_log(["\n".join(log)]):
        if line.startswith(_STAGE) or "Pre-RA Rematerialize" in line:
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


def read_decisions(log: list[str]) -> LoggedStage | None:
    """None unless the log has the lines of LLVM 24's stage."""
    stage: LoggedStage | None = None
    in_first_targets = True
    for entry in (entry for line in log if _STAGE in line for entry in line.split(_STAGE)[1:]):
        if found := re.match(r"Analyzing @.*: (increase|reduce|no) \D*(\d{1,4})", entry):
            stage = LoggedStage(_OBJECTIVES[found[1]], int(found[2]) if found[1] == "increase" else None)
        elif stage is None:
            continue
        elif found := _TARGET_REGION.match(entry):
            index, sgprs, most_sgprs, vgprs, most_vgprs, agprs = map(int, found.groups())
            if in_first_targets:
                stage.targets[index] = Pressure(sgprs, vgprs, agprs)
                stage.budget = LoggedBudget(most_sgprs, most_vgprs)
        elif entry.startswith("===="):
            in_first_targets = False
            stage.rolled_back |= "ROLLBACK" in entry
        elif found := re.match(r"\*\* REMAT \(\d+/%([\w$-]+)", entry):
            stage.moves.append(found[1])
        elif found := re.match(r"Retrying function scheduling with new min. occupancy of (\d{1,4})", entry):
            stage.achieved = int(found[1])
    return stage


def explains_budget(log: list[str], limits: Limits) -> bool:
    """Whether these limits give the SGPR target that the log prints, which is all that it shows of the triple."""
    logged = read_decisions(log)
    if logged is None or logged.budget is None:
        return False
    budget = limits.subtarget.budget_for_waves(logged.start_waves + 1) if logged.start_waves else limits.spill_budget
    return budget.sgpr == logged.budget.sgpr
