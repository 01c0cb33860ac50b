"""Each event as a sentence."""

from typing import assert_never

from rematviz_engine.explain.moves import move_message, rejection_message
from rematviz_engine.explain.text import (
    CAP_NAMES,
    Text,
    agreeing,
    aim_phrase,
    amount_phrase,
    bank_name,
    join,
    plural,
    region,
    region_list,
    register,
    say,
    waves_phrase,
)
from rematviz_engine.record.schema import BANK_KEYS, Figures, amount, goal_budget, pressure_of
from rematviz_engine.remat import events
from rematviz_engine.remat.events import Event, KeepGround, RegionChange, RegionList, SkipCause
from rematviz_engine.remat.motives import Worded
from rematviz_engine.target.registers import Bank

_SKIP_CAUSES = {
    SkipCause.OPTNONE: "the function is optnone",
    SkipCause.OTHER_STRATEGY: "the function asks for the {} scheduling strategy",
    SkipCause.OTHER_SCHEDULER: "of the flag {}",
    SkipCause.ONE_REGION: "the function has only one region",
    SkipCause.NO_MARKED_REGION: "LLVM has no region on file whose registers set the occupancy",
    SkipCause.ALREADY_SCHEDULED: "the input is already scheduled",
}
KEEP_CAVEATS = {
    KeepGround.MISS_NOT_RESCHEDULED: "Only regions that were not rescheduled miss the goal.",
    KeepGround.ESTIMATES_MEET_GOAL: "The estimates meet the goal, although a recount does not.",
}


def step_message(figures: Figures, event: Event) -> str:
    match event:
        case events.Rejected():
            return rejection_message(event)
        case events.Rematerialized():
            return move_message(event)
        case events.Skipped(cause=Worded(sentence=sentence)):
            return sentence
        case events.Skipped():
            return f"The stage does not run, because {skip_cause(event)}."
        case events.ObjectiveSet():
            return _objective(figures, event)
        case events.RoundScored():
            return _round(event)
        case events.ScoreWentStale():
            return _stale(event)
        case events.Recounted():
            return _recount(event)
        case (
            events.NoCandidateHelps()
            | events.PlanDropped()
            | events.SgprsHoldRegion()
            | events.NoPlanGains()
        ):
            return _give_up(event)
        case events.Kept():
            return _keep(figures, event)
        case events.RolledBack():
            return _rollback(figures, event)
    assert_never(event)


def skip_cause(event: events.Skipped) -> str:
    assert isinstance(event.cause, SkipCause)
    return _SKIP_CAUSES[event.cause].format(event.strategy)


def _regions_are(regions: RegionList) -> Text:
    return join([region_list(regions.indexes, regions.count), agreeing(regions.count, "is", "are")])


def _objective(figures: Figures, event: events.ObjectiveSet) -> str:
    if event.region is None:
        return "No region is over its target, so there is nothing to do."
    goal = figures.occupancy.goal
    cap = figures.ceilings[-1]
    counted = amount(pressure_of(figures.regions[event.region].seen), goal_budget(figures))
    return say(
        "The goal is {aim}, and {regions_are} over the budget: {worst} counts {used}, where {allowed}.{cap}",
        cap=f" No move can meet it: {CAP_NAMES[cap.name]} allows {cap.waves}."
        if (goal or 0) > cap.waves
        else "",
        aim=f"{waves_phrase(goal)}, up from {figures.occupancy.start}" if goal else "to spill less",
        regions_are=_regions_are(event.target_regions),
        worst=region(event.region, counted.bank),
        used=amount_phrase(counted),
        allowed=aim_phrase(goal, counted.allowed),
    )


def _round(event: events.RoundScored) -> Text:
    return say(
        "Round {number} scores {candidates}; {leader} leads.",
        number=event.number,
        candidates=plural(event.candidates, "candidate"),
        leader=register(event.leaders[0].register),
    )


def _stale(event: events.ScoreWentStale) -> Text:
    return say(
        "The score of {register} is stale: the regions that it would help are met now, so the round ends.",
        register=register(event.register.name),
    )


def _recount(event: events.Recounted) -> Text:
    if event.still_over.count:
        state = say(
            "After the recount {regions_are} still over the goal.",
            regions_are=_regions_are(event.still_over),
        )
    else:
        state = Text("After the recount no recounted region is over the goal.")
    return join([state, _correction(event.corrections[0])]) if event.corrections else state


def _correction(change: RegionChange) -> Text:
    bank = max(Bank, key=lambda bank: abs(change.before[bank] - change.after[bank]))
    return say(
        "{region} was estimated at {estimate} {bank}s and has {counted}.",
        region=region(change.index, BANK_KEYS[bank]),
        estimate=change.before[bank],
        bank=bank_name(bank),
        counted=change.after[bank],
    )


def _give_up(event: events.GaveUp) -> Text:
    worst = region(event.region)
    if isinstance(event, events.SgprsHoldRegion):
        return say(
            "Its SGPRs alone hold {worst} at this occupancy, and only VGPRs can be moved.",
            worst=worst,
        )
    if isinstance(event, events.PlanDropped) and event.planned_moves:
        return say(
            "The plan of {moves} is dropped: {worst} would still be {to_go} over the goal. Nothing is moved.",
            moves=plural(event.planned_moves, "move"),
            worst=worst,
            to_go=event.to_go,
        )
    return say(
        "No candidate helps, so {worst} stays {to_go} over the goal.",
        worst=worst,
        to_go=event.to_go,
    )


def _keep(figures: Figures, event: events.Kept) -> str:
    occupancy = figures.occupancy
    if event.ground is KeepGround.NOT_JUDGED:
        return f"The moves stay, for {waves_phrase(occupancy.after)}."
    if event.ground is KeepGround.NOT_TOLD:
        return f"The moves give {waves_phrase(occupancy.after)}. The log does not say whether LLVM keeps them."
    is_against_spilling = event.ground is KeepGround.AGAINST_SPILLING
    why = "moves against spilling always do" if is_against_spilling else "the goal counts as met"
    stay = f"The moves stay, as {why}. LLVM records {waves_phrase(occupancy.recorded)}."
    return join([stay, KEEP_CAVEATS.get(event.ground, "")])


def _rollback(figures: Figures, event: events.RolledBack) -> Text:
    return say(
        "Rolled back {moves}: {cause}. The MIR {result}.",
        moves=plural(len(event.undone), "rematerialization"),
        cause=rollback_cause(figures, event),
        result="equals the input again"
        if event.is_restored_in_place
        else "is not quite the input again",
    )


def rollback_cause(figures: Figures, event: events.RolledBack) -> Text:
    goal = figures.occupancy.goal
    at_its_best = amount(event.effect.changes[0].before, goal_budget(figures))
    missed = region(event.region, at_its_best.bank)
    reached = amount_phrase(at_its_best)
    if at_its_best.used > at_its_best.allowed:
        allowed = aim_phrase(goal, at_its_best.allowed)
        return say(
            "{missed} stopped at {reached} and {allowed}",
            missed=missed,
            reached=reached,
            allowed=allowed,
        )
    if (
        event.counted
        and (counted := amount(event.counted, goal_budget(figures))).used > counted.allowed
    ):
        return say(
            "LLVM counted {counted} in {missed}, where {live} were live, and {allowed}",
            counted=amount_phrase(counted),
            missed=region(event.region, counted.bank),
            live=amount(
                event.effect.changes[0].before, goal_budget(figures), like=event.counted
            ).used,
            allowed=aim_phrase(goal, counted.allowed),
        )
    return say(
        "LLVM's count gave {achieved} waves, not {goal}, although {missed} was down to {reached}",
        achieved=event.achieved,
        goal=goal,
        missed=missed,
        reached=reached,
    )
