"""What became of one register, and whether that matters."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple, assert_never

from rematviz_engine.explain.catalog import FATE_LABELS
from rematviz_engine.explain.moves import evidence_note, failure_phrase, into_phrase
from rematviz_engine.explain.notes import is_order_known
from rematviz_engine.explain.text import (
    BANK_NAMES,
    CAP_NAMES,
    Text,
    bank_name,
    join,
    listed,
    place,
    plural,
    region,
    region_list,
    region_phrase,
    register,
    register_list,
    say,
    step,
    waves_phrase,
)
from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.record.function_record import RegisterRecord
from rematviz_engine.record.schema import BankKey, Figures, OpcodeShare, RegionInfo, excess_in_bank
from rematviz_engine.record.source_map import SourceMap
from rematviz_engine.record.timeline import Timeline
from rematviz_engine.remat.events import Rejected, Rematerialized, RolledBack
from rematviz_engine.remat.facts import Fate
from rematviz_engine.remat.rules.users import LoadInSeveralRegions, UsersInSeveralRegions

_MOVERS_NAMED = 4


class HeldAtPeak(NamedTuple):
    """What a register holds at the peak of a region that began over the goal."""

    region: int
    registers: int
    over_goal: int


def register_message(timeline: Timeline, record: RegisterRecord) -> Text:
    return join([register(record.name), f"({record.register_class})", _fate(timeline, record)])


def physical_register_message(name: str) -> str:
    return f"{name} is a physical register. The stage counts and moves virtual registers only."


def _fate(timeline: Timeline, record: RegisterRecord) -> str:
    summary = timeline.record.summary
    at = step(record.step)
    match record.fate:
        case Fate.REJECTED:
            return _rejected(timeline, record)
        case Fate.REMATERIALIZED | Fate.ROLLED_BACK:
            return _moved(timeline, record)
        case Fate.COPY:
            return say(
                "is a copy of {origin}, made at {at}.",
                origin=register(timeline.register(record.origin).name),
                at=at,
            )
        case Fate.OUTRANKED:
            by = _movers_before(timeline, record.step, " by {movers}")
            return say("was outranked{by}: the regions that it would help were met first.", by=by)
        case Fate.NOT_NEEDED:
            by = _movers_before(timeline, record.step, " by moving {movers}")
            return say("stayed because the goal was already met{by} before its turn.", by=by)
        case Fate.PLAN_DROPPED:
            return say(
                "was chosen, but the whole plan was dropped at {at} because it could not reach the goal.",
                at=at,
            )
        case Fate.UNDEFINED:
            return "has no def, so there is nothing to recompute."
        case Fate.NOT_CHOSEN if summary.decided_by != "engine":
            order = "" if is_order_known(summary) else " in the first version's order"
            return f"was left in place by the compiler, although {summary.policy} would move it{order}."
        case Fate.NOT_CHOSEN:
            return "could be recomputed, but the best plan found does not move it."
        case Fate.NOT_CONSIDERED:
            return "was not considered: the stage had nothing to do in this function."
    assert_never(record.fate)


def _rejected(timeline: Timeline, record: RegisterRecord) -> Text:
    event = timeline.event(record.step)
    assert isinstance(event, Rejected)
    failure = failure_phrase(event.reason, event.opcode, event.evidence.other)
    return say("was rejected at {at}: {failure}.", at=step(record.step), failure=failure)


def _moved(timeline: Timeline, record: RegisterRecord) -> Text:
    move = timeline.event(record.step)
    assert isinstance(move, Rematerialized)
    leader = move.register.name
    return say(
        "was rematerialized{into}{along} at {at}{undone}.",
        into=say(" into {regions}", regions=into_phrase(move)) if move.into.count else "",
        along=say(" along with {leader}", leader=register(leader)) if leader != record.name else "",
        at=step(record.step),
        undone=_undone(timeline) if record.fate is Fate.ROLLED_BACK else "",
    )


def _undone(timeline: Timeline) -> str:
    """The rollback's own step says why."""
    for index in reversed(timeline.changing_steps):
        if isinstance(timeline.event(index), RolledBack):
            return say(", and rolled back with the other moves at {at}", at=step(index))
    return ", and rolled back with the other moves"


def _movers_before(timeline: Timeline, index: int, template: str) -> str:
    """The latest first. Nothing if no move came before."""
    count = bisect_right(timeline.changing_steps, index)
    if count and isinstance(timeline.event(timeline.changing_steps[count - 1]), RolledBack):
        count -= 1
    latest = map(
        timeline.event, reversed(timeline.changing_steps[max(count - _MOVERS_NAMED, 0) : count])
    )
    names = [event.register.name for event in latest if isinstance(event, Rematerialized)]
    return say(template, movers=register_list(names, count)) if names else ""


def register_explanation(
    timeline: Timeline,
    record: RegisterRecord,
    using_regions: Sequence[int],
    held: HeldAtPeak | None,
) -> Text:
    sentences: list[str] = []
    if record.fate is Fate.REJECTED and isinstance(event := timeline.event(record.step), Rejected):
        sentences.append(evidence_note(event.evidence))
        if event.reason in (UsersInSeveralRegions.code, LoadInSeveralRegions.code):
            sentences.append(say("Its users are in {regions}.", regions=region_list(using_regions)))
    unit = bank_name(record.bank)
    if held:
        template = "It holds {count} at the peak of {region}, which began {over} over the goal."
        count = plural(held.registers, unit)
        sentences.append(
            say(template, count=count, region=region(held.region), over=held.over_goal)
        )
    elif timeline.record.summary.objective != "none" and record.fate is not Fate.COPY:
        sentences.append(
            f"It is not live at the peak of any region that is over the goal in {unit}s."
        )
    if record.llvm_name != f"%{record.name}":
        sentences.append(f"LLVM's log numbers it {record.llvm_name[1:]}.")
    return join(sentences)


def decision_phrase(timeline: Timeline, record: RegisterRecord, reason: str | None) -> str:
    """A register's fate in a few words, for a table."""
    if reason:
        return f"rejected: {reason}"
    move = timeline.event(record.step) if record.fate.was_moved else None
    if not isinstance(move, Rematerialized) or not move.into.count:
        return FATE_LABELS[record.fate]
    undone = ", then rolled back" if record.fate is Fate.ROLLED_BACK else ""
    return f"moved into {into_phrase(move)}{undone}"


def charge_sentence(source_map: SourceMap, reg: Reg) -> str:
    """Which variable a register is, and which line answers for it. Nothing without debug information."""
    charge = source_map.charge(reg)
    location = source_map.location_of(reg)
    holds = f"It holds {listed(charge.variables)}." if charge.variables else ""
    if location is None:
        return holds
    if charge.is_users_line:
        template = "Its def has no line of its own, so it is charged to its user at {place}{chain}."
    else:
        template = "It comes from {place}{chain}."
    chain = join([say(", inlined at {call}", call=place(call)) for call in location.inlined_at], "")
    return join([holds, say(template, place=place(location.innermost), chain=chain)])


# One region, as a sentence.

_OPCODES_NAMED = 6


def region_message(figures: Figures, region: RegionInfo, bank: BankKey) -> str:
    before = region.before[bank]
    after = region.after[bank]
    seen = region.seen[bank]
    counted = f" (LLVM counts {seen})" if seen != before else ""
    then = f", and at {after} after the stage" if after != before else ""
    excess = excess_in_bank(figures, region.after, bank)
    over = f", {excess} over the goal" if excess else ""
    waves = waves_phrase(region.waves_after)
    cap = figures.ceilings[-1]
    if cap.name != "hardware" and cap.waves == region.waves_after:
        waves += f", capped by {CAP_NAMES[cap.name]}"
    return f"{region_phrase(region)} peaks at {plural(before, BANK_NAMES[bank])}{counted}{then}: {waves}{over}."


def shares_phrase(shares: Sequence[OpcodeShare]) -> str:
    """The counts add up to the whole."""
    named = [f"{share.registers} from {share.opcode}" for share in shares[:_OPCODES_NAMED]]
    if others := shares[_OPCODES_NAMED:]:
        named.append(
            f"{sum(share.registers for share in others)} from {plural(len(others), 'other opcode')}"
        )
    return ", ".join(named)
