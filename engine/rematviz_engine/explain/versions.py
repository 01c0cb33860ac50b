"""The table of LLVM's versions for one function, and the sentences that sum it up."""

from collections.abc import Sequence
from itertools import pairwise

from rematviz_engine.assess.agreement import (
    Departure,
    NetEffect,
    Patch,
    Rework,
    VersionRun,
    spelled,
)
from rematviz_engine.explain.catalog import SWITCH_MEANINGS
from rematviz_engine.explain.moves import failure_phrase
from rematviz_engine.explain.text import agreeing, listed, plural, register_list, waves_phrase
from rematviz_engine.findings import Severity
from rematviz_engine.record.schema import CheckLines, CheckRow, Occupancy, VersionRow, Versions
from rematviz_engine.remat.motives import WouldReject
from rematviz_engine.remat.policies.greedy import GreedyPolicy
from rematviz_engine.remat.policies.policy import Bug
from rematviz_engine.remat.result import Outcome
from rematviz_engine.remat.stage_input import Switch

_PATCHES: dict[Patch, str] = {
    Bug.ADDS_SEPARATE_PEAKS: "the peaks of VGPR and av_* classes are added up only from 22 to 6bc4aaf6",
    Bug.KEEPS_SPILLING_TARGETS: "a region over the SGPR limit is no longer a target whatever the goal",
    Bug.LOSES_MARKS: "the stage no longer needs a region on file at the lowest occupancy",
    Bug.POOLS_VECTOR_BANKS: "VGPRs and AGPRs are no longer pooled against spilling",
    Rework.COUNT: "an input is released where it dies, and counts neither beside the result nor as a stale live-in",
    Rework.FREQUENCIES: "PR 215170: irreducible cycles get other block frequencies",
    Rework.OPCODES: "other instructions count as rematerializable",
    Rework.OCCUPANCY_RULES: "occupancy and its limits are worked out otherwise from SGPRs, LDS or the VGPR file",
    Rework.UNKNOWN: "no one change accounts for it",
}
NO_VERSIONS = "This input does not show the order in which the stage received the code, so no version can run on it."

_PLAN = "PR 125885: the stage is rewritten to plan over all regions"
_ROUNDS = "the stage is rewritten with scores and rounds"


def describe_versions(runs: Sequence[VersionRun]) -> Versions:
    first_change = next((run.policy.name for run in runs if run.patches), None)
    return Versions(sentence=_sum_up(runs), first_change=first_change, rows=list(map(_row, runs)))


def _row(run: VersionRun) -> VersionRow:
    stage = run.stage
    return VersionRow(
        policy=run.policy.name,
        description=run.policy.description,
        outcome=stage.outcome.value,
        moved=spelled(stage, stage.moved),
        moves=_moves(run),
        occupancy=Occupancy(
            before=stage.given.limits.occupancy(stage.given.program.pressures()),
            after=stage.occupancy,
            recorded=stage.recorded_occupancy,
            start=stage.belief.occupancy,
            goal=stage.objective.goal if stage.objective.target_regions else None,
        ),
        errors=_codes(run, Severity.ERROR),
        warnings=list(
            dict.fromkeys([*_codes(run, Severity.WARNING), *(each.code for each in run.warnings)])
        ),
        changed_by=[_patch(patch, run) for patch in run.patches],
    )


def _moves(run: VersionRun) -> str:
    if run.stage.outcome is Outcome.ROLLED_BACK:
        return f"{len(run.stage.moves):,} rolled back"
    return f"{len(run.stage.moved):,} kept" if run.stage.moved else "none"


def _codes(run: VersionRun, severity: Severity) -> list[str]:
    return list(
        dict.fromkeys(
            found.fault.code for found in run.stage.faults if found.fault.severity is severity
        )
    )


def _patch(patch: Patch, run: VersionRun) -> str:
    if isinstance(patch, Switch):
        return SWITCH_MEANINGS[patch]
    if patch is Rework.DESIGN:
        return _PLAN if isinstance(run.policy, GreedyPolicy) else _ROUNDS
    return _PATCHES[patch]


def _because(run: VersionRun) -> str:
    return "; ".join(_patch(patch, run) for patch in run.patches)


def _sum_up(runs: Sequence[VersionRun]) -> str:
    """A broken function comes before all else."""
    if breaks := _breaks_and_mends(runs):
        return " ".join(breaks)
    changes = [(older, newer) for older, newer in pairwise(runs) if newer.patches]
    if not changes:
        return f"Every version {_deed(runs[0])}."
    older, newer = changes[0]
    later = [run.policy.name for _, run in changes[1:]]
    again = f" It changes again in {listed(later)}." if later else ""
    return f"The first change is in {newer.policy.name}, which {_deed(newer, older)} ({_because(newer)}).{again}"


def _breaks_and_mends(runs: Sequence[VersionRun]) -> list[str]:
    sentences = []
    was_broken = False
    for run in runs:
        is_broken = bool(_codes(run, Severity.ERROR))
        if is_broken != was_broken:
            because = f" ({_because(run)})" if run.patches else ""
            sentences.append(
                f"{run.policy.name} {'breaks this function' if is_broken else 'does not'}{because}."
            )
        was_broken = is_broken
    return [*sentences, "So does every later version."] if was_broken else sentences


def _deed(run: VersionRun, older: VersionRun | None = None) -> str:
    now = NetEffect.of(run.stage)
    moves = f"moves {plural(len(now.moved), 'register')}" if now.moved else "keeps no move"
    if (
        older
        and len(now.moved) == len(older.stage.moved)
        and now.moved != NetEffect.of(older.stage).moved
    ):
        moves = "moves other registers"
    if run.stage.outcome is Outcome.ROLLED_BACK:
        moves = f"rolls back {plural(len(run.stage.moves), 'move')}"
    waves = waves_phrase(now.occupancy)
    was = older.stage.occupancy if older else now.occupancy
    return f"{moves} and ends at {waves}" + (f", not {was}" if was != now.occupancy else "")


# How the moves in a test's CHECK lines stand to each policy's.

_REGISTERS_NAMED = 4


def describe_checks(
    prefix: str, departures: Sequence[Departure], compiler: str | None
) -> CheckLines:
    """`compiler` gave the order that the policies ran on."""
    alike = [each.policy.name for each in departures if each.agreement.has_same_moves]
    deed = "the same registers" if departures[0].agreement.moved else "nothing either"
    if len(alike) == len(departures):
        sentence = f"Every policy moves {deed}."
    elif alike:
        sentence = (
            f"{listed(alike, most=len(alike))} {agreeing(len(alike), 'moves', 'move')} {deed}."
        )
    else:
        sentence = "No policy moves the same registers."
    order = (
        f"in the order that the scheduler of {compiler} gives it"
        if compiler
        else "in the order of the test"
    )
    return CheckLines(
        prefix=prefix,
        sentence=str(sentence),
        order_note=f"Each policy ran on the code {order}. The test's own LLVM may have ordered it otherwise.",
        rows=list(map(_check_row, departures)),
    )


def other_target_note(prefix: str, written_for: Sequence[str], target: str) -> str:
    if not written_for:
        return ""
    return (
        f"The {prefix} lines were written for {listed(written_for)}. A compiler for {target} "
        "may move other registers."
    )


def _check_row(departure: Departure) -> CheckRow:
    agreement = departure.agreement
    return CheckRow(
        policy=departure.policy.name,
        agrees=agreement.has_same_moves,
        only_checks=list(agreement.only_compiler),
        only_policy=list(agreement.only_policy),
        difference=" ".join(filter(None, (_left(departure), _added(departure)))),
    )


def _left(departure: Departure) -> str:
    names = departure.agreement.only_compiler
    if not names:
        return ""
    left = f"It leaves {register_list(names, most=_REGISTERS_NAMED)}"
    if isinstance(dissent := departure.dissent, WouldReject):
        failure = failure_phrase(dissent.reason, dissent.opcode, dissent.other)
        return f"{left}, and rejects {names[0] if names[1:] else 'it'}: {failure}."
    return (
        f"{left}, as it rolls its moves back."
        if departure.is_rolled_back and not dissent
        else f"{left} in place."
    )


def _added(departure: Departure) -> str:
    names = departure.agreement.only_policy
    return (
        f"It moves {register_list(names, most=_REGISTERS_NAMED)}, which the lines do not."
        if names
        else ""
    )
