"""A move: what it did, why it was chosen, what it costs, and who would not have made it."""

from typing import assert_never

from rematviz_engine.explain.notes import is_order_known
from rematviz_engine.explain.text import (
    Text,
    agreeing,
    bank_name,
    join,
    region,
    region_list,
    register,
    register_list,
    say,
)
from rematviz_engine.mir.machine_function import spelling
from rematviz_engine.record import schema
from rematviz_engine.record.format_1 import WordedEvidence, find_references
from rematviz_engine.record.schema import FunctionSummary
from rematviz_engine.remat import motives
from rematviz_engine.remat.events import Effect, Rejected, Rematerialized
from rematviz_engine.remat.facts import Evidence, Register
from rematviz_engine.remat.motives import Dissent, Motive, Score
from rematviz_engine.remat.rules.inputs import Unavailability, UnavailableInput
from rematviz_engine.remat.rules.not_rematerializable import Objection, Unrepeatable
from rematviz_engine.remat.rules.physical import ChangingInput, LiveScc
from rematviz_engine.remat.rules.registry import reasons
from rematviz_engine.remat.rules.users import PhiUser

# Why a register stays. A rule brings its own phrase; the details of its evidence are worded here.

_OBJECTIONS = {
    Objection.IN_BUNDLE: "It is in a bundle.",
    Objection.UNKNOWN_OPCODE: "LLVM {} has no such opcode.",
    Objection.NOT_FLAGGED: "The opcode lacks LLVM's rematerializable flag.",
    Objection.SOP2_NOT_FLAGGED: "The opcode lacks LLVM's rematerializable flag, which the switch sop2 gives it.",
    Objection.OTHER_RESULT: "It defines another register too.",
    Objection.PARTIAL_DEF: "It writes part of a register and keeps the rest.",
    Objection.STORES: "It stores to memory.",
    Objection.SIDE_EFFECTS: "It has side effects.",
    Objection.NOT_DUPLICABLE: "It may not be duplicated.",
    Objection.FP_EXCEPTION: "It may raise a floating-point exception: it lacks nofpexcept.",
    Objection.MEMORY_MAY_CHANGE: "It loads memory that is not marked invariant.",
    Objection.WRITES_PHYSICAL: "It also writes ${}.",
    Objection.READS_PHYSICAL: "It has operands beyond the usual, and reads ${}, which may change.",
    Objection.READS_VIRTUAL: "It is not in a form that AMDGPU vouches for, and reads a virtual register.",
    Objection.READS_CHANGING: "It reads ${}, which may change.",
    Objection.OPAQUE: "It is no plain arithmetic, copy or load.",
}
_UNAVAILABILITIES = {
    Unavailability.DEAD: "That input is dead there.",
    Unavailability.REDEFINED: "That input is written in between.",
    Unavailability.LANES_DEAD: "Some lanes of that input are dead there.",
}


def rejection_message(event: Rejected) -> Text:
    failure = failure_phrase(event.reason, event.opcode, event.evidence.other)
    stays = say(
        "{register} stays: {failure}.", register=register(event.register.name), failure=failure
    )
    return join([stays, evidence_note(event.evidence)])


def failure_phrase(reason: str, opcode: str, other: Register | None) -> Text:
    return say(
        reasons()[reason].failure, opcode=opcode, other=register(other.name) if other else ""
    )


def evidence_note(evidence: Evidence) -> str:
    """Nothing where the rule's phrase and the instructions say it all."""
    match evidence:
        case Unrepeatable():
            return _OBJECTIONS[evidence.objection].format(evidence.subject)
        case UnavailableInput():
            return _UNAVAILABILITIES[evidence.how]
        case ChangingInput(is_written=True):
            return f"It reads ${evidence.physical}, which the function writes."
        case ChangingInput():
            return f"It reads ${evidence.physical}, which the allocator may use."
        case LiveScc(is_at_user=True):
            return "A copy before the user would overwrite an SCC that is still to be read."
        case LiveScc():
            return "The SCC that it writes is read."
        case PhiUser():
            return "Its user is a PHI, which no copy can precede."
        case WordedEvidence():
            return evidence.note
    return ""


def nature_of_rule(event: Rejected, lifting_switch: str | None) -> str:
    if lifting_switch:
        return f"This rule is a limit of the policy, not of correctness: {lifting_switch} lifts it."
    is_input_changed = (
        isinstance(event.evidence, UnavailableInput)
        and event.evidence.how is Unavailability.REDEFINED
    )
    return (
        "This rule keeps the code correct."
        if is_input_changed or reasons()[event.reason].keeps_code_correct
        else ""
    )


def move_message(move: Rematerialized) -> Text:
    deed = say(
        "{register} is rematerialized{origin} into {into}{along}.",
        register=register(move.register.name),
        origin="" if move.region is None else say(" from {region}", region=region(move.region)),
        into=into_phrase(move) or "the place before its user",
        along=say(", with {chain}", chain=register_list(move.chain)) if move.chain else "",
    )
    return join([deed, _effect(move.effect)])


def into_phrase(move: Rematerialized) -> Text:
    return region_list(move.into.indexes, move.into.count)


def _effect(effect: Effect) -> str:
    if not effect.changes:
        return ""
    change = effect.changes[0]
    before = change.before[effect.bank]
    after = change.after[effect.bank]
    if before == after:
        trend = f"stays at {after}"
    else:
        trend = f"{'falls' if after < before else 'rises'} from {before} to {after}"
    left = f"{effect.to_go:,} to go" if effect.to_go else "that is within the goal"
    return say(
        "{region} {trend} {bank}s; {left}.",
        region=region(change.index),
        trend=trend,
        bank=bank_name(effect.bank),
        left=left,
    )


def motive_sentence(motive: Motive) -> str:
    match motive:
        case motives.BestScore():
            if motive.runner_up is None:
                return "It is the only candidate left."
            return _deciding_component(motive.score, motive.runner_up)
        case motives.NextInRegionOrder():
            return "It is the next def, in region order, that helps a region over the goal."
        case motives.NextByNumber():
            return say(
                "It is the next candidate, by number, that is live into {region}.",
                region=region(motive.region),
            )
        case motives.InBestPlan():
            return "It belongs to the cheapest set of moves found that gets this far."
        case motives.Forced():
            return "It was forced by hand, so no rule was asked."
        case motives.CompilersChoice():
            return "The compiler chose it."
    assert_never(motive)


def _deciding_component(score: Score, runner_up: Score) -> Text:
    other = register(runner_up.register)
    if score.max_frequency != runner_up.max_frequency:
        return say("It beats {other}: it helps a hotter region.", other=other)
    if score.frequency_difference != runner_up.frequency_difference:
        return say("It beats {other}: it adds less work, by block frequency.", other=other)
    if score.impact != runner_up.impact:
        return say("It beats {other}: it frees more where it is needed.", other=other)
    return say("It ties with {other} and wins on register order.", other=other)


def relative_frequency(frequency: int, score: schema.Score) -> str:
    """In the unit of every other frequency that is shown: the entry block has 1."""
    entry = score.entry_frequency
    return f"{round(frequency / entry, 3) + 0:g}" if entry else f"{frequency:,}"


def cost_sentence(move: Rematerialized) -> str:
    copies = f"{move.copy_count:,} {agreeing(move.copy_count, 'copy', 'copies')}"
    original = "is deleted" if move.is_original_deleted else "stays for its other users"
    narrowed = " The load is narrowed to what its first user reads." if move.is_narrowed else ""
    return (
        f"{copies} at frequency {move.copy_frequency:g}; "
        f"the original, at frequency {move.original_frequency:g}, {original}.{narrowed}"
    )


def live_ins_sentence(move: Rematerialized) -> str:
    lost = move.live_in_lost
    if not lost.count:
        return ""
    return say(
        "{regions} no longer {have} {register}.",
        regions=region_list(lost.indexes, lost.count),
        have=agreeing(lost.count, "has", "have"),
        register=register(move.register.name),
    )


def is_left_by_compiler(summary: FunctionSummary, move: Rematerialized) -> bool:
    compiler = summary.compiler
    is_the_policys = summary.decided_by == "engine"
    return bool(
        is_the_policys and compiler and spelling(move.register.name) in compiler.only_engine
    )


def disagreement_sentence(summary: FunctionSummary, move: Rematerialized) -> str:
    """Nothing unless the policy and a compiler part over this move."""
    if isinstance(move.motive, motives.CompilersChoice) and move.motive.dissent:
        sentence = _dissent(summary.policy, move.motive.dissent)
        if is_order_known(summary) or isinstance(move.motive.dissent, motives.Worded):
            return sentence
        return join(["In the first version's order, which the stage never saw,", sentence])
    if summary.compiler and is_left_by_compiler(summary, move):
        return f"{summary.compiler.version} left this register in place."
    return ""


def _dissent(policy: str, dissent: Dissent) -> str:
    match dissent:
        case motives.WouldReject():
            failure = failure_phrase(dissent.reason, dissent.opcode, dissent.other)
            return say("{policy} would reject it: {failure}.", policy=policy, failure=failure)
        case motives.WouldNotMove():
            return f"{policy} would not move it."
        case motives.WouldMoveAtOtherTurn():
            return f"{policy} would move it too, but not at this turn."
        case motives.Worded():
            return Text(dissent.sentence, find_references(dissent.sentence))
    assert_never(dissent)
