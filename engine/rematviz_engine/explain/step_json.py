"""Each event as the JSON of a step."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter
from typing import assert_never

from msgspec import structs

from rematviz_engine.explain.moves import disagreement_sentence, evidence_note, motive_sentence
from rematviz_engine.explain.steps import KEEP_CAVEATS, step_message
from rematviz_engine.explain.text import waves_phrase
from rematviz_engine.mir.machine_function import Position, spelling
from rematviz_engine.record import schema
from rematviz_engine.record.function_record import OutlineEntry
from rematviz_engine.record.schema import (
    BANK_KEYS,
    Figures,
    FunctionSummary,
    StepDetail,
    StepInfo,
    counts,
)
from rematviz_engine.record.timeline import Timeline
from rematviz_engine.remat import events, motives
from rematviz_engine.remat.events import (
    Effect,
    Event,
    RegionChange,
    RegionList,
    region_of,
    register_of,
)
from rematviz_engine.remat.motives import Motive, Score


def describe_step(timeline: Timeline, index: int) -> StepInfo:
    summary = timeline.record.summary
    event = timeline.event(index)
    register = register_of(event)
    detail = _detail(summary, event)
    info = StepInfo(
        index=index,
        kind=event.kind.value,
        message=step_message(summary, event),
        register=spelling(register.name) if register else None,
        llvm_register=timeline.register(register.reg).llvm_name if register else None,
        reason=event.reason if isinstance(event, events.Rejected) else None,
        region=region_of(event),
        detail=None if detail == StepDetail() else detail,
    )
    if not isinstance(event, events.Rejected | events.Rematerialized):
        return info
    rows = event.evidence.rows if isinstance(event, events.Rejected) else event.defs
    evidence = _evidence(timeline, rows, timeline.state_before(index))
    return structs.replace(info, opcode=event.opcode, evidence=evidence)


def _evidence(
    timeline: Timeline, positions: Sequence[Position], state: int
) -> list[schema.Evidence]:
    rows = (timeline.row(position, state) or timeline.row(position, 0) for position in positions)
    return [schema.Evidence(line=row.line, text=row.text) for row in rows if row]


def _detail(summary: FunctionSummary, event: Event) -> StepDetail:
    match event:
        case events.Rejected():
            return StepDetail(note=evidence_note(event.evidence) or None)
        case events.Rematerialized():
            return _with_motive(_move(summary, event), event.motive)
        case events.Skipped():
            return StepDetail(note=step_message(summary, event))
        case events.ObjectiveSet():
            return _regions(event.target_regions)
        case events.RoundScored():
            ranking = list(map(_score, event.leaders))
            return StepDetail(round=event.number, candidates=event.candidates, ranking=ranking)
        case events.ScoreWentStale():
            return StepDetail(score=_score(event.score))
        case events.Recounted():
            changes = None if event.corrections is None else _changes(event.corrections)
            return structs.replace(_regions(event.still_over), changes=changes)
        case events.NoCandidateHelps():
            return structs.replace(_regions(event.still_over), to_go=event.to_go)
        case events.PlanDropped():
            return structs.replace(
                _regions(event.still_over), candidates=event.planned_moves, to_go=event.to_go
            )
        case events.NoPlanGains() | events.SgprsHoldRegion():
            return StepDetail(to_go=event.to_go)
        case events.Kept():
            return StepDetail(achieved=event.achieved, note=KEEP_CAVEATS.get(event.ground, ""))
        case events.RolledBack():
            return _rollback(event)
    assert_never(event)


def _move(summary: FunctionSummary, move: events.Rematerialized) -> StepDetail:
    return structs.replace(
        _effect(move.effect),
        copies=list(move.copies),
        copy_count=move.copy_count,
        into=list(move.into.indexes),
        into_count=move.into.count,
        live_in_lost=list(move.live_in_lost.indexes),
        live_in_lost_count=move.live_in_lost.count,
        original_deleted=move.is_original_deleted,
        original_frequency=move.original_frequency,
        copy_frequency=move.copy_frequency,
        chain=list(move.chain) or None,
        narrowed=move.is_narrowed or None,
        disagreement=disagreement_sentence(summary, move) or None,
    )


def _with_motive(detail: StepDetail, motive: Motive) -> StepDetail:
    match motive:
        case motives.BestScore(runner_up=Score() as runner_up):
            return structs.replace(detail, score=_score(motive.score), runner_up=_score(runner_up))
        case motives.BestScore() | motives.CompilersChoice():
            return structs.replace(detail, score=_score(motive.score)) if motive.score else detail
        case motives.Forced():
            return structs.replace(detail, forced=True)
    return structs.replace(detail, note=motive_sentence(motive))


def _rollback(event: events.RolledBack) -> StepDetail:
    return structs.replace(
        _effect(event.effect),
        counted=counts(event.counted) if event.counted else None,
        achieved=event.achieved,
        entry=counts(event.at_entry),
        undone=list(event.undone),
        restored_in_place=event.is_restored_in_place,
    )


def _effect(effect: Effect) -> StepDetail:
    return StepDetail(
        bank=BANK_KEYS[effect.bank],
        changes=_changes(effect.changes),
        peak_before=counts(effect.peak_before),
        peak_after=counts(effect.peak_after),
        to_go=effect.to_go,
        peak_row=effect.peak_row,
    )


def _changes(changes: Sequence[RegionChange]) -> list[schema.RegionChange]:
    return [
        schema.RegionChange(each.index, counts(each.before), counts(each.after)) for each in changes
    ]


def _regions(regions: RegionList) -> StepDetail:
    return StepDetail(regions=list(regions.indexes), region_count=regions.count)


def _score(score: Score) -> schema.Score:
    return schema.Score(
        register=score.register,
        max_frequency=score.max_frequency,
        frequency_difference=score.frequency_difference,
        impact=score.impact,
        entry_frequency=score.entry_frequency or None,
    )


# The steps as the step list shows them: a short label each, and one entry for a run of rejections.

_DESTINATIONS_SHOWN = 2


def build_outline(figures: Figures, steps: Sequence[Event]) -> list[OutlineEntry]:
    outline = []
    first = 1
    for event_type, run in groupby(steps, key=type):
        alike = list(run)
        if event_type is events.Rejected:
            reasons = Counter(map(attrgetter("reason"), alike)).most_common()
            last = first + len(alike) - 1
            outline.append(
                OutlineEntry(first, last, event_type.kind, f"{len(alike):,} rejected", reasons)
            )
        else:
            for index, event in enumerate(alike, first):
                outline.append(OutlineEntry(index, index, event.kind, _label(figures, event)))
        first += len(alike)
    return outline


def _label(figures: Figures, event: Event) -> str:
    goal = figures.occupancy.goal
    match event:
        case events.Skipped() | events.ObjectiveSet(region=None):
            return "nothing to do"
        case events.ObjectiveSet():
            return f"goal: {waves_phrase(goal)}" if goal else "goal: spill less"
        case events.RoundScored():
            return f"round {event.number}: {event.candidates:,} scored"
        case events.Rematerialized():
            return _move_label(event)
        case events.ScoreWentStale():
            return f"stale score: %{event.register.name}"
        case events.Recounted():
            still_over = event.still_over.count
            return f"recount: {still_over:,} still over" if still_over else "recount: goal met"
        case events.RolledBack():
            return f"rolled back {len(event.undone):,}"
        case events.Kept(ground=events.KeepGround.NOT_TOLD):
            return "outcome not in the log"
        case events.Kept():
            return f"kept: {waves_phrase(figures.occupancy.after)}"
    return "gave up"


def _move_label(move: events.Rematerialized) -> str:
    origin = "" if move.region is None else f"R{move.region}"
    into = ",".join(f"R{index}" for index in move.into.indexes[:_DESTINATIONS_SHOWN])
    more = "…" if move.into.count > _DESTINATIONS_SHOWN else ""
    label = f"%{move.register.name}  {origin}→{into}{more}"
    if not move.effect.changes:
        return label
    change = move.effect.changes[0]
    return f"{label}  {change.before[move.effect.bank]}→{change.after[move.effect.bank]}"
