"""What LLVM 24's stage decides when it gets the input's order, read from the log of an assertions
build.

The log is read here and not by the engine, so that a fault of the engine cannot reach the expected
values.
"""

import re

from tools.differential.cases import Facts
from tools.differential.llc import LlcError, NoAnswerError, is_mir, run_llc

# The cutoff stops all reordering. Alone it also loses the `undef` flags of sub-register defs, which
# the scheduler clears while it tracks lanes; so lanes are not tracked. The stage counts pressure by
# itself either way.
_NO_REORDERING = ("-misched-cutoff=0", "-misched-regpressure=false")
# Without lane tracking, reverting a schedule loses those flags too, and this pass reverts all that
# it cannot improve.
_NO_UNCLUSTERED_PASS = "-amdgpu-disable-unclustered-high-rp-reschedule"

_OBJECTIVES = {"increase": "raise-occupancy", "reduce": "reduce-spilling", "no": "none"}
_TARGET = re.compile(r"\[(\d+)\] Actual/Target: (\d+)/\d+ SGPRs, (\d+)/\d+ ArchVGPRs, (\d+)/")
_MOVE = re.compile(r"\*\* REMAT \(\d+/(%\w+)")
_ROLLBACK = "==== ROLLBACK"


def decisions(llc: str, source: str, function: str) -> Facts:
    facts = _ask(llc, source, function, _NO_UNCLUSTERED_PASS)
    if facts["objective"] == "reduce-spilling" and not facts["moves"]:
        # The stage then leaves the occupancy as it found it, and the unclustered pass may have
        # raised it.
        facts["recorded"] = _ask(llc, source, function)["recorded"]
    return facts


def decisions_of_1cc81891(llc: str, source: str, function: str) -> Facts:
    """That build prints the objective under one debug type, and the rest under another, if a region is over it."""
    scheduler = run_llc(
        llc, source, "-run-pass=machine-scheduler", "-debug-only=machine-scheduler"
    ).log
    strategy = run_llc(
        llc, source, "-run-pass=machine-scheduler", "-debug-only=gcn-rematerialization-strategy"
    ).log
    aim = re.search(
        rf"^In function @{re.escape(function)}: rematerializing to (\w+)", scheduler, re.M
    )
    story = strategy.partition(f" in function @{function}\n")[2].partition(
        "Rematerializing across"
    )[0]
    return {
        "objective": _OBJECTIVES[aim[1] if aim and story else "no"],
        "targets": [
            list(map(int, row)) for row in _TARGET.findall(story.partition("# Machine code")[0])
        ],
        "moves": _MOVE.findall(story),
    }


def targets(llc: str, source: str, function: str) -> list[list[int]]:
    """The index, SGPRs, ArchVGPRs and AGPRs of each target region."""
    found: list[list[int]] = _ask(llc, source, function, _NO_UNCLUSTERED_PASS)["targets"]
    return found


def _ask(llc: str, source: str, function: str, *flags: str) -> Facts:
    action = "-run-pass=machine-scheduler" if is_mir(source) else "-stop-after=machine-scheduler"
    try:
        run = run_llc(llc, source, action, "-debug-only=machine-scheduler", *_NO_REORDERING, *flags)
    except LlcError as error:
        # A rollback reverts schedules, and the lost flags can abort LLVM. By then all but the
        # occupancy is logged.
        story = _story(error.log, function)
        if _ROLLBACK not in story:
            raise
        return _read(story)
    story = _story(run.log, function)
    if not story:
        raise NoAnswerError("the stage did not run")
    return _read(story) | {"recorded": _recorded_occupancy(run.output, function)}


def _story(log: str, function: str) -> str:
    """The log from the function's objective up to the next function's."""
    story = log.partition(f"[PreRARemat] Analyzing @{function}: ")[2]
    return story.partition("[PreRARemat] Analyzing @")[0]


def _read(story: str) -> Facts:
    before_first_round = story.partition("[PreRARemat] ====")[0]
    moves = _MOVE.findall(story)
    outcome = "kept" if moves else "unchanged"
    return {
        "objective": _OBJECTIVES[story.partition(" ")[0]],
        "targets": [list(map(int, row)) for row in _TARGET.findall(before_first_round)],
        "moves": moves,
        "outcome": "rolled-back" if _ROLLBACK in story else outcome,
    }


def _recorded_occupancy(output: str, function: str) -> int:
    found = re.search(
        rf"^name: +{re.escape(function)}$.*?^ +occupancy: +(\d+)", output, re.M | re.S
    )
    if not found:
        raise NoAnswerError("the output has no occupancy")
    return int(found[1])
