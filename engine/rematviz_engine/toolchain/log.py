"""Boil a scheduler's debug log down, and find in it the order at the stage's entry."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from enum import Enum, auto

from rematviz_engine.analysis.program import Program
from rematviz_engine.errors import InputError
from rematviz_engine.mir.dumps import DUMP_END, LOG_START, STRATEGY_START
from rematviz_engine.mir.instruction_parser import parse_instruction
from rematviz_engine.mir.machine_function import Function, Reg
from rematviz_engine.toolchain.log_decisions import PREFIX
from rematviz_engine.toolchain.order import OrderMismatchError, Scheduled, reorder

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
    starts += (block.rfind("\n", 0, found.start()) + 1 for found in re.finditer(re.escape(PREFIX), block))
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
