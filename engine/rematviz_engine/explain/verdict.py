"""The verdict: what happened to occupancy, in the binary and in the stage."""

from typing import NamedTuple

from rematviz_engine.assess.result import Decider, FunctionResult, OrderSource
from rematviz_engine.assess.warnings import UnmarkedRegions
from rematviz_engine.attribution.causes import Peak
from rematviz_engine.checker.faults import Fault
from rematviz_engine.explain.built import headline
from rematviz_engine.explain.faults import fault_message
from rematviz_engine.explain.notes import policy_as_run
from rematviz_engine.explain.steps import rollback_cause, skip_cause
from rematviz_engine.explain.text import (
    BANK_NAMES,
    CAP_NAMES,
    Text,
    agreeing,
    aim_phrase,
    amount_phrase,
    bank_name,
    join,
    line,
    listed,
    next_wave_phrase,
    place,
    plural,
    region,
    region_phrase,
    say,
    step,
    uncapitalized,
    waves_phrase,
)
from rematviz_engine.explain.warnings import BrokenOutput, broken_output_message
from rematviz_engine.findings import Severity
from rematviz_engine.llvm.finish import CalleesUndefined
from rematviz_engine.names import demangled, short_title
from rematviz_engine.record.schema import (
    Amount,
    Figures,
    Limiter,
    Obstacle,
    RegionInfo,
    amount,
    goal_budget,
    pressure_of,
)
from rematviz_engine.remat import events
from rematviz_engine.remat.motives import Forced
from rematviz_engine.remat.result import Outcome, StageResult
from rematviz_engine.remat.stage_input import ObjectiveKind


class Verdict(NamedTuple):
    headline: str  # what the compiler built, if one did
    story: str  # what the stage does

    @property
    def text(self) -> Text:
        return join(self)


def verdict(result: FunctionResult) -> Verdict:
    for index, fault in result.decision.shown.faults:
        if fault.severity is Severity.ERROR:
            return Verdict("", _broken(result.decision.shown, index, fault))
    for finding in result.decision.warnings:
        if isinstance(finding, BrokenOutput):
            return Verdict("", f"Broken rewrite. {broken_output_message(finding)}")
    story = join([_story(result), _unknown_lds(result)])
    against = _compilers_other_outcome(result)
    under = f"under {policy_as_run(result)}"
    if result.decision.decider is Decider.DIFFERENCE and not result.finished:
        story = _story_of_output(result, story)
    if result.decision.check_prefix:
        return Verdict("", story)
    if result.order.source is OrderSource.LOG:
        return Verdict("", _whose_story(result, under, story))
    if (
        result.decision.decider is Decider.DIFFERENCE
        and result.agreement
        and result.agreement.outcome.version
    ):
        under = f"in {result.agreement.outcome.version}"
    if not result.finished and not against:
        return Verdict("", join([story, _fewer_resident(result)]))
    if result.origin.is_compiled and result.order.is_final:
        waves = waves_phrase(result.figures.occupancy.after)
        return Verdict(
            _lead(result), f"Before allocation, the pressure of its final order allows {waves}."
        )
    is_callee = result.built and result.built.occupancy is None
    moment = "Taken alone and before allocation" if is_callee else "Before allocation"
    opening = f"{moment}, {under}{' alone' if against else ''},"
    sentences = [against, opening, uncapitalized(story), _after_rescheduling(result)]
    return Verdict(_lead(result), join(sentences))


def _after_rescheduling(result: FunctionResult) -> str:
    """The compiler reorders the code after its moves, which can lose the wave or gain one."""
    agreement = result.agreement
    if not (agreement and agreement.occupancy and agreement.outcome.version and result.finished):
        return ""
    is_followed = result.decision.decider is Decider.DIFFERENCE
    is_the_same = agreement.has_same_moves and result.policy.models_llvm
    if agreement.occupancy == result.figures.occupancy.after or not (is_followed or is_the_same):
        return ""
    waves = waves_phrase(agreement.occupancy)
    return (
        f"{agreement.outcome.version} then reorders the code, and its final order allows {waves}."
    )


def _lead(result: FunctionResult) -> str:
    stage = result.decision.shown
    if result.built:
        symbol = stage.program.function.name
        name = result.sources.name or short_title(symbol, demangled(symbol))
        settings = stage.given.settings
        is_dump = bool(settings.convention) and symbol not in result.origin.ir.functions
        is_from_a_dump = is_dump and not result.origin.is_compiled
        return headline(
            name,
            result.built,
            settings,
            is_plan=result.is_finished_plan,
            is_from_a_dump=is_from_a_dump,
        )
    if isinstance(result.finished, CalleesUndefined):
        callees = listed(result.finished.names, most=2)
        return f"There are no final figures, because it calls {callees}, which nothing defines."
    return "There are no final figures, because it could not be built." if result.finished else ""


def _fewer_resident(result: FunctionResult) -> str:
    """The stage counts waves as LLVM does."""
    if result.resident_waves == result.figures.occupancy.after:
        return ""
    return f"With whole work-groups and LDS in granules, {result.resident_waves} can be resident."


def _unknown_lds(result: FunctionResult) -> str:
    """Or else the stage's goal would seem to contradict the cap."""
    goal = result.figures.occupancy.goal or 0
    limits = result.order.given.limits
    if not limits.launch_waves < goal <= limits.work_group_waves:
        return ""
    return (
        f"LLVM aims at {waves_phrase(goal)} since it does not know of the LDS that the launch adds."
    )


def _broken(stage: StageResult, index: int, fault: Fault) -> Text:
    """A forced move must not read as the policy's."""
    event = stage.event(index)
    is_forced = isinstance(event, events.Rematerialized) and isinstance(event.motive, Forced)
    return say(
        "Broken rewrite at {step}{forced}: {fault}",
        step=step(index),
        forced=", a move forced by hand" if is_forced else "",
        fault=fault_message(fault),
    )


def _story_of_output(result: FunctionResult, story: str) -> Text:
    """Its own order is what the compiler left, so it leads where it allows other waves than the earlier one."""
    waves = result.agreement.occupancy if result.agreement else None
    if waves is None or waves == result.figures.occupancy.after:
        return join([story])
    prefix = result.decision.check_prefix
    code = f"The code in the {prefix} lines" if prefix else "The compiler's output"
    order = "of the test" if prefix else "from before the moves"
    return join(
        [f"{code} allows {waves_phrase(waves)}.", f"In the order {order},", uncapitalized(story)]
    )


def _whose_story(result: FunctionResult, under: str, story: str) -> str:
    """Of a log. Nothing need be said where it and the policy tell the same."""
    if result.decision.decider is Decider.POLICY:
        return join([f"Not from the log, but {under},", uncapitalized(story)])
    is_the_same = result.agreement and result.agreement.has_same_moves
    return story if is_the_same else join(["In the logged LLVM,", uncapitalized(story)])


def _compilers_other_outcome(result: FunctionResult) -> str:
    """Nothing unless a compiler keeps moves where the policy keeps none, or the other way round."""
    agreement = result.agreement
    is_comparable = result.policy.models_llvm and not result.order.given.what_if.is_asked
    if not agreement or not is_comparable or result.decision.decider is not Decider.POLICY:
        return ""
    if agreement.has_same_moves or bool(agreement.moved) == bool(result.decision.shown.moved):
        return ""
    kept = (
        plural(len(agreement.moved), "rematerialization")
        if agreement.moved
        else "no rematerialization"
    )
    reaches = (
        f", and its pressure allows {waves_phrase(agreement.occupancy)}"
        if agreement.occupancy
        else ""
    )
    return f"The stage of {agreement.outcome.version} keeps {kept}{reaches}."


def _story(result: FunctionResult) -> str:
    stage = result.decision.shown
    if stage.outcome is Outcome.KEPT:
        return _kept(result)
    occupancy = f"Occupancy {_trend(result.figures)}"
    match stage.events[-1]:
        case events.RolledBack() as rollback:
            return _rolled_back(result.figures, rollback)
        case events.Skipped() as skipped:
            return f"{occupancy}: the stage does not run, because {skip_cause(skipped)}."
    if stage.objective.kind is ObjectiveKind.NONE:
        return _nothing_to_do(result.figures)
    return say(
        "{occupancy}: {need}, and {why}.",
        occupancy=occupancy,
        need=_need(result.figures),
        why=_why_not(result),
    )


def _trend(figures: Figures) -> str:
    before = figures.occupancy.before or 0
    after = figures.occupancy.after or 0
    if before == after:
        return f"stays at {waves_phrase(after)}"
    return f"{'rises' if after > before else 'falls'} from {before} to {waves_phrase(after)}"


def _rolled_back(figures: Figures, rollback: events.RolledBack) -> Text:
    return say(
        "Occupancy {trend}: {moves} {were} rolled back, because {cause}.",
        trend=_trend(figures),
        moves=plural(len(rollback.undone), "rematerialization"),
        were=agreeing(len(rollback.undone), "was", "were"),
        cause=rollback_cause(figures, rollback),
    )


def _nothing_to_do(figures: Figures) -> str:
    cap = figures.ceilings[-1]
    if cap.waves != figures.occupancy.after:
        return f"Occupancy {_trend(figures)}: LLVM counts no region over its target, so the stage has nothing to do."
    if cap.name == "hardware":
        return f"Occupancy is already at the maximum of {waves_phrase(cap.waves)}, so there is nothing to do."
    return (
        f"Occupancy {_trend(figures)}, capped by {CAP_NAMES[cap.name]}, so there is nothing to do."
    )


def _worst_region(figures: Figures) -> RegionInfo:
    budget = goal_budget(figures)

    limiter = figures.limiter

    def badness(info: RegionInfo) -> tuple[bool, int, int, int]:
        """The next sentence is about the limiting region, so that one is named if it is over the goal too."""
        limits = bool(
            limiter and limiter.region == info.index and info.excess_after and not figures.moved
        )
        return (
            limits,
            info.excess_before,
            budget.excess(pressure_of(info.seen)),
            info.before.arch_vgpr,
        )

    return max(figures.regions, key=badness)


def _need(figures: Figures) -> Text:
    worst = _worst_region(figures)
    believed = pressure_of(worst.seen)
    counted = amount(believed, goal_budget(figures))
    used = amount(pressure_of(worst.before), goal_budget(figures), like=believed).used
    return say(
        "{region} needs {used}{miscount} where {allowed}",
        region=region_phrase(worst, counted.bank),
        used=amount_phrase(counted._replace(used=used)),
        miscount="" if counted.used == used else f" (LLVM counts {counted.used})",
        allowed=aim_phrase(figures.occupancy.goal, counted.allowed),
    )


def _why_not(result: FunctionResult) -> str:
    if result.decision.decider is not Decider.POLICY:
        return "the compiler moved nothing"
    match result.decision.shown.events[-1]:
        case events.NoCandidateHelps() if any(
            isinstance(each, UnmarkedRegions) for each in result.warnings
        ):
            return "no value that LLVM may move is live into the regions that it looks at"
        case events.NoPlanGains():
            return "no set of safe moves was found that gains anything"
        case events.SgprsHoldRegion():
            return "this LLVM gives up when SGPRs are the limit"
        case events.PlanDropped(planned_moves=planned) if planned:
            return f"LLVM found {plural(planned, 'value')} to move. That was not enough, so it moved nothing"
    return "no value that LLVM may move would help"


def _kept(result: FunctionResult) -> str:
    figures = result.figures
    stage = result.decision.shown
    trend = _trend(figures)
    if not figures.regions:
        return f"Occupancy {trend} after {plural(len(stage.kept_moves), 'rematerialization')}."
    worst = _worst_region(figures)
    before, after = _before_and_after(worst, figures)
    effect = _effect(result, worst, before, after)
    excess_before, excess_after = figures.spill_excess
    if stage.objective.kind is ObjectiveKind.REDUCE_SPILLING and excess_before:
        return say(
            "{spilling}: {effect}, where {allowed}; occupancy {trend}.{price}",
            price=_added_spilling(stage),
            spilling=_spilling(excess_before, excess_after),
            effect=effect,
            allowed=aim_phrase(None, before.allowed),
            trend=trend,
        )
    if _records_a_gain_not_made(result):
        trend += f", although LLVM records {stage.recorded_occupancy}"
    return say(
        "Occupancy {trend}: {effect}.{price}",
        trend=trend,
        effect=effect,
        price=_added_spilling(stage),
    )


def _added_spilling(stage: StageResult) -> str:
    """A gain in one bank can take the other over what the function may use."""
    budget = stage.given.limits.spill_budget
    sentences = ""
    for unit, excess in (("SGPR", budget.sgpr_excess), ("vector register", budget.vector_excess)):
        before = max(map(excess, stage.given.program.pressures()))
        after = max(map(excess, stage.pressures))
        if after > before:
            was = f", up from {before}" if before else ""
            sentences += f" But it ends {plural(after, unit)} over what the function may use{was}, which may spill."
    return sentences


def _before_and_after(info: RegionInfo, figures: Figures) -> tuple[Amount, Amount]:
    """In the bank that is over the budget or, if only they moved, in SGPRs."""
    budget = goal_budget(figures)
    was = pressure_of(info.before)
    now = pressure_of(info.after)
    before = amount(was, budget)
    after = amount(now, budget, like=was)
    if before == after and was.sgpr != now.sgpr:
        return Amount(was.sgpr, budget.sgpr, "sgpr"), Amount(now.sgpr, budget.sgpr, "sgpr")
    return before, after


def _effect(result: FunctionResult, worst: RegionInfo, before: Amount, after: Amount) -> Text:
    count = len(result.decision.shown.kept_moves)
    if before.used == after.used:
        verb = "leave"
        change = "at"
    else:
        verb = "cut" if after.used < before.used else "take"
        change = f"from {before.used} to"
    return say(
        "{moves} {verb} {region} {change} {after}{claim}",
        moves=plural(count, "rematerialization"),
        verb=agreeing(count, f"{verb}s", verb),
        region=region_phrase(worst, before.bank),
        change=change,
        after=amount_phrase(before._replace(used=after.used)),
        claim="" if result.policy.models_llvm or result.is_finished_plan else " (the best found)",
    )


def _records_a_gain_not_made(result: FunctionResult) -> bool:
    stage = result.decision.shown
    if result.decision.decider is Decider.DIFFERENCE or stage.recorded_occupancy is None:
        return False
    return stage.recorded_occupancy > stage.occupancy == result.figures.occupancy.before


def _spilling(excess_before: int, excess_after: int) -> str:
    if not excess_after:
        return "The risk of spilling ends"
    return f"The risk of spilling {'is reduced' if excess_after < excess_before else 'remains'}"


# The line below the verdict: what holds occupancy where it is.

_OPCODES_SHOWN = 4


def explain_limit(result: FunctionResult) -> Text:
    """With a build, the verdict has the true limit, and this says only where the pressure peaks."""
    figures = result.figures
    obstacle = _obstacle(figures, figures.obstacle) if figures.obstacle else ""
    if result.peak is None or figures.limiter is None:
        return Text(obstacle)
    if result.built:
        return join([_peak(result.peak), obstacle])
    _, excess = figures.spill_excess
    over = f"The worst region is {plural(excess, 'register')} over what the function may use, so it may spill."
    return join([_limiter(figures, figures.limiter, result.peak), over if excess else "", obstacle])


def _peak(peak: Peak) -> Text:
    return say(
        "Before allocation, the pressure peaks at {count} in {region}{at}.",
        count=plural(peak.count, bank_name(peak.bank)),
        region=region(peak.region),
        at=say(", near {place}", place=place(peak.at)) if peak.at else "",
    )


def _limiter(figures: Figures, limiter: Limiter, peak: Peak) -> str:
    if limiter.resource == "hardware":
        return "This pressure allows all the waves that the hardware has room for; the allocator may need more."
    if limiter.resource in CAP_NAMES:
        return f"Limited by {CAP_NAMES[limiter.resource]}: this pressure alone would allow as many waves or more."
    to_free = {"VGPR": limiter.vgprs_to_free, "SGPR": limiter.sgprs_to_free}
    fewer = listed([plural(count, f"fewer {bank}") for bank, count in to_free.items() if count])
    return say(
        "{limited} by {bank}s in {region}, which peaks {line}: {need}.",
        limited="Now limited" if figures.moved else "Limited",
        bank=BANK_NAMES[limiter.bank],
        region=region(limiter.region),
        line=_place_of_peak(limiter, peak),
        need=next_wave_phrase(figures.occupancy.after or 0, limiter.next_waves or 0, fewer),
    )


def _place_of_peak(limiter: Limiter, peak: Peak) -> Text:
    if peak.at and peak.region == limiter.region:
        return join(["near", place(peak.at)])
    return join(["at", line(limiter.line)])


def _obstacle(figures: Figures, obstacle: Obstacle) -> Text:
    rest = obstacle.live - obstacle.recomputable
    shares = [f"{share.opcode} ({share.registers})" for share in obstacle.others]
    some = f"{obstacle.recomputable} can be recomputed, at the price of keeping their inputs alive"
    others = f"the other {rest}" if obstacle.recomputable else "they"
    return say(
        "To do better, {region} needs {allowed}; of the {live} {bank}s at its peak, {recomputable}{remainder}.",
        region=region_phrase(figures.regions[obstacle.region], obstacle.bank),
        allowed=obstacle.allowed,
        live=obstacle.live,
        bank=BANK_NAMES[obstacle.bank],
        recomputable=some if obstacle.recomputable else "none can safely be recomputed",
        remainder=f"; {others} come from {listed(shares, most=_OPCODES_SHOWN)}" if rest else "",
    )
