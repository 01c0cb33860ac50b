"""Each event as the JSON of a step."""

from collections.abc import Sequence
from typing import assert_never

from rematviz_engine.explain.moves import disagreement_sentence, motive_sentence
from rematviz_engine.explain.rejections import evidence_note
from rematviz_engine.explain.steps import KEEP_CAVEATS, step_message
from rematviz_engine.mir.machine_function import Position, spelling
from rematviz_engine.record import schema
from rematviz_engine.record.schema import BANK_KEYS, FunctionSummary, StepDetail, StepInfo, counts
from rematviz_engine.record.timeline import Timeline
from rematviz_engine.remat import events, motives
from rematviz_engine.remat.events import Effect, Event, RegionChange, RegionList, region_of, register_of
from rematviz_engine.remat.motives import Motive, Score


def describe_step(timeline: Timeline, index: int) -> StepInfo:
    """Of plain JSON types only."""
    summary = timeline.record.summary
    event = timeline.event(index)
    info: StepInfo = {"index": index, "kind": event.kind.value, "message": str(step_message(summary, event))}
    if register := register_of(event):
        info["register"] = spelling(register.name)
        info["llvm_register"] = timeline.register(register.reg).llvm_name
    if isinstance(event, events.Rejected):
        info["reason"] = event.reason
    if isinstance(event, events.Rejected | events.Rematerialized):
        info["opcode"] = event.opcode
        rows = event.evidence.rows if isinstance(event, events.Rejected) else event.defs
        info["evidence"] = _evidence(timeline, rows, timeline.state_before(index))
    if (region := region_of(event)) is not None:
        info["region"] = region
    if detail := _detail(summary, event):
        info["detail"] = detail
    return info


def _evidence(timeline: Timeline, positions: Sequence[Position], state: int) -> list[schema.Evidence]:
    rows = (timeline.row(position, state) or timeline.row(position, 0) for position in positions)
    return [{"line": row.line, "text": row.text} for row in rows if row]


def _detail(summary: FunctionSummary, event: Event) -> StepDetail:
    match event:
        case events.Rejected():
            note = evidence_note(event.evidence)
            return {"note": note} if note else {}
        case events.Rematerialized():
            return _move(summary, event)
        case events.Skipped():
            return {"note": step_message(summary, event)}
        case events.ObjectiveSet():
            return _regions(event.target_regions)
        case events.RoundScored():
            return {"round": event.number, "candidates": event.candidates, "ranking": list(map(_score, event.leaders))}
        case events.ScoreWentStale():
            return {"score": _score(event.score)}
        case events.Recounted():
            detail = _regions(event.still_over)
            if event.corrections is not None:
                detail["changes"] = _changes(event.corrections)
            return detail
        case events.NoCandidateHelps():
            return {**_regions(event.still_over), "to_go": event.to_go}
        case events.PlanDropped():
            return {**_regions(event.still_over), "candidates": event.planned_moves, "to_go": event.to_go}
        case events.NoPlanGains() | events.SgprsHoldRegion():
            return {"to_go": event.to_go}
        case events.Kept():
            return {"achieved": event.achieved, "note": KEEP_CAVEATS.get(event.ground, "")}
        case events.RolledBack():
            return _rollback(event)
    assert_never(event)


def _move(summary: FunctionSummary, move: events.Rematerialized) -> StepDetail:
    detail: StepDetail = {
        **_motive(move.motive),
        "copies": list(move.copies),
        "copy_count": move.copy_count,
        "into": list(move.into.indexes),
        "into_count": move.into.count,
        "live_in_lost": list(move.live_in_lost.indexes),
        "live_in_lost_count": move.live_in_lost.count,
        "original_deleted": move.is_original_deleted,
        "original_frequency": move.original_frequency,
        "copy_frequency": move.copy_frequency,
        **_effect(move.effect),
    }
    if move.chain:
        detail["chain"] = list(move.chain)
    if move.is_narrowed:
        detail["narrowed"] = True
    if disagreement := disagreement_sentence(summary, move):
        detail["disagreement"] = str(disagreement)
    return detail


def _motive(motive: Motive) -> StepDetail:
    match motive:
        case motives.BestScore(runner_up=Score() as runner_up):
            return {"score": _score(motive.score), "runner_up": _score(runner_up)}
        case motives.BestScore() | motives.CompilersChoice():
            return {"score": _score(motive.score)} if motive.score else {}
        case motives.Forced():
            return {"forced": True}
    return {"note": motive_sentence(motive)}


def _rollback(event: events.RolledBack) -> StepDetail:
    counted: StepDetail = {"counted": counts(event.counted)} if event.counted else {}
    return {
        **counted,
        "achieved": event.achieved,
        "entry": counts(event.at_entry),
        "undone": list(event.undone),
        "restored_in_place": event.is_restored_in_place,
        **_effect(event.effect),
    }


def _effect(effect: Effect) -> StepDetail:
    detail: StepDetail = {
        "bank": BANK_KEYS[effect.bank],
        "changes": _changes(effect.changes),
        "peak_before": counts(effect.peak_before),
        "peak_after": counts(effect.peak_after),
    }
    if effect.to_go is not None:
        detail["to_go"] = effect.to_go
    if effect.peak_row is not None:
        detail["peak_row"] = effect.peak_row
    return detail


def _changes(changes: Sequence[RegionChange]) -> list[schema.RegionChange]:
    return [{"index": each.index, "before": counts(each.before), "after": counts(each.after)} for each in changes]


def _regions(regions: RegionList) -> StepDetail:
    return {"regions": list(regions.indexes), "region_count": regions.count}


def _score(score: Score) -> schema.Score:
    described: schema.Score = {
        "register": score.register,
        "max_frequency": score.max_frequency,
        "frequency_difference": score.frequency_difference,
        "impact": score.impact,
    }
    if score.entry_frequency:
        described["entry_frequency"] = score.entry_frequency
    return described
