"""The steps as the step list shows them: a short label each, and one entry for a run of rejections."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter

from rematviz_engine.explain.phrases import waves_phrase
from rematviz_engine.record.function_record import OutlineEntry
from rematviz_engine.record.schema import Figures
from rematviz_engine.remat import events
from rematviz_engine.remat.events import Event

_DESTINATIONS_SHOWN = 2


def build_outline(figures: Figures, steps: Sequence[Event]) -> list[OutlineEntry]:
    outline = []
    first = 1
    for event_type, run in groupby(steps, key=type):
        alike = list(run)
        if event_type is events.Rejected:
            reasons = Counter(map(attrgetter("reason"), alike)).most_common()
            last = first + len(alike) - 1
            outline.append(OutlineEntry(first, last, event_type.kind, f"{len(alike):,} rejected", reasons))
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
