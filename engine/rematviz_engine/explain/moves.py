"""A move: what it did, why it was chosen, what it costs, and who would not have made it."""

from typing import assert_never

from rematviz_engine.explain.notes import is_order_known
from rematviz_engine.explain.phrases import agreeing, bank_name, region_list, register_list
from rematviz_engine.explain.rejections import failure_phrase
from rematviz_engine.explain.text import Text, join, region, register, say
from rematviz_engine.mir.machine_function import spelling
from rematviz_engine.record import schema
from rematviz_engine.record.format_1 import find_references
from rematviz_engine.record.schema import FunctionSummary
from rematviz_engine.remat import motives
from rematviz_engine.remat.events import Effect, Rematerialized
from rematviz_engine.remat.motives import Dissent, Motive, Score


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
            return say("It is the next candidate, by number, that is live into {region}.", region=region(motive.region))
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
    return bool(is_the_policys and compiler and spelling(move.register.name) in compiler.only_engine)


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
