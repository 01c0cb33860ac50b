"""The trade of waves against work, in words. No sentence claims a speed-up: none has been measured."""

from collections.abc import Iterator, Sequence
from typing import assert_never

from rematviz_engine.explain.built import figures_phrase
from rematviz_engine.explain.faults import fault_message
from rematviz_engine.explain.phrases import CAP_NAMES, listed, plural, waves_phrase
from rematviz_engine.optimizer.caveats import Caveat, FinishedByAnother, KeysLeftOut, NoDirectCompile, NotRunnable
from rematviz_engine.optimizer.ranking import Wish
from rematviz_engine.optimizer.trials import OwnBuild, Trials
from rematviz_engine.record.schema import Built
from rematviz_engine.record.waves import Trade, WavesOption
from rematviz_engine.toolchain.building import LossError
from rematviz_engine.toolchain.launch import Mismatch
from rematviz_engine.toolchain.losses import Loss

NOT_A_SPEED_UP = "More waves are not always faster: time it on your GPU."
WHOSE_FIGURES = "Every figure is the compiler's, after allocation."
ADDED_WORK = (
    "Added work is how many more instructions run than in the compiler's own code, "
    "by LLVM's estimate of how often each block runs."
)

_LONGEST_NAME = 40
_LONGEST_VALUE = 120


def percent(value: float) -> str:
    return f"{value:,.1f}".removesuffix(".0") + "%"


def _name(trade: Trade) -> str:
    name = trade["name"]
    if len(name) <= _LONGEST_NAME and name.isprintable():
        return name
    return "The kernel" if trade["baseline"]["occupancy"] else "The function"


def _scratch(count: int) -> str:
    return f"{plural(count, 'byte')} of scratch" if count else "no scratch"


def _gain(built: Built, baseline: Built) -> str:
    """Completes "goes from"."""
    gains = []
    if built["occupancy"] != baseline["occupancy"]:
        gains.append(f"{baseline['occupancy']} to {waves_phrase(built['occupancy'])}")
    if built["scratch_bytes"] != baseline["scratch_bytes"]:
        gains.append(f"{baseline['scratch_bytes']:,} to {plural(built['scratch_bytes'], 'byte')} of scratch")
    return " and from ".join(gains)


def _price(added_work: float) -> str:
    return f"{percent(added_work)} more work" if added_work else "under 0.1% more work"


def _state(built: Built) -> str:
    waves = waves_phrase(built["occupancy"])
    return f"{waves} with {_scratch(built['scratch_bytes'])}" if built["scratch_bytes"] else waves


def _advance(built: Built, result: Built) -> str:
    return _state(built) if built["occupancy"] != result["occupancy"] else _scratch(built["scratch_bytes"]).capitalize()


def trade_verdict(trade: Trade, result: Built, added_work: float, wish: Wish) -> str:
    baseline = trade["baseline"]
    if baseline["occupancy"] is None:
        return f"{_name(trade)} is not compiled as a kernel, so it has no waves to gain."
    if gain := _gain(result, baseline):
        opening = f"{_name(trade)} goes from {gain} for {_price(added_work)}."
    else:
        opening = f"{_name(trade)} stays at {_state(baseline)}{_why_not(trade, wish)}."
    return " ".join([opening, *_what_else(trade, result, wish)])


def _why_not(trade: Trade, wish: Wish) -> str:
    baseline = trade["baseline"]
    better = [each for each in trade["options"] if wish.merit_of(each) > wish.merit(baseline)]
    if any(map(wish.allows, better)):
        return ""
    if better:
        return f": no plan gains anything within {percent(wish.max_added_work)} more work"
    cap = CAP_NAMES.get(baseline["limit"]["resource"]) if baseline["limit"] else None
    if baseline["scratch_bytes"] and baseline["vgpr_spills"] != 0:
        return ": no plan was found that does better"
    if cap:
        return f": {cap} allows no more"
    if wish.goal and wish.goal <= (baseline["occupancy"] or 0):
        return ", which meets the goal"
    return ": no plan was found that does better"


def _what_else(trade: Trade, result: Built, wish: Wish) -> Iterator[str]:
    better = [each for each in trade["options"] if wish.merit(each) > wish.merit(result)]
    if any(map(wish.allows, better)):
        yield "A better plan was left out, as it cannot be built together with the module's other kernels."
    elif better:
        following = _next_step(better, result)
        yield f"{_advance(following, result)} would take {_price(following['added_work_percent'])}."
    reachable = max(each["occupancy"] or 0 for each in (result, *trade["options"]))
    if wish.goal and reachable < wish.goal:
        yield f"No plan reaches the goal of {waves_phrase(wish.goal)}."


def _next_step(better: Sequence[WavesOption], result: Built) -> WavesOption:
    return next((each for each in better if each["occupancy"] != result["occupancy"]), better[0])


def rebuilt_sentence(result: Built, added_work: float) -> str:
    """For a function that gains nothing, and still does not come out as the compiler's own."""
    price = f", at {_price(added_work)}" if added_work else ""
    return f"What was written is not the compiler's own code{price}. It has {figures_phrase(result)}."


def trial_notes(own: OwnBuild, trials: Trials | None) -> Iterator[str]:
    if own.fault:
        yield f"The compiler's own build must not be used. {fault_message(own.fault)}"
    if trials and trials.gains_waves and own.given.settings.dynamic_lds_bytes is None:
        yield "Its launch adds LDS of a size that is not known here, which may rule these waves out. Set the LDS."
    if trials is None:
        return
    if trials.unsafe:
        yield f"The checker's findings ruled out {plural(trials.unsafe, 'plan')}."
    if trials.was_cut_short:
        yield "The search reached the limit on its effort, so there may be more to gain."
    if isinstance(trials.failure, LossError):
        yield f"Its plans were refused. {mismatch_sentence(trials.failure.mismatch)}"
    elif trials.failure:
        yield f"The compiler could not finish a plan: {str(trials.failure).rstrip('.')}."


def mismatch_sentence(mismatch: Mismatch) -> str:
    whose = f" of {mismatch.kernel[:_LONGEST_VALUE]}" if mismatch.kernel else ""
    return (
        f"Going through MIR changes {mismatch.field[:_LONGEST_VALUE]}{whose} from "
        f"{mismatch.expected[:_LONGEST_VALUE]} to {mismatch.found[:_LONGEST_VALUE]}, and that cannot be put back."
    )


def lossy_mir_sentence(losses: Sequence[Loss]) -> str:
    return f"MIR cannot hold this module's {listed(losses)}, so a compiler would finish it into a wrong binary."


def caveat_sentence(caveat: Caveat) -> str:
    match caveat:
        case NotRunnable.NO_IR:
            return "The input has no IR, so the output lacks the kernel's arguments and set-up. Read it; do not run it."
        case NotRunnable.NOT_HSA:
            return "The triple is not amdhsa, so the launch's set-up was not checked. Read the output; do not run it."
        case NoDirectCompile():
            return (
                "The input is MIR, so the kernel descriptor and the metadata could not be compared with a direct "
                f"compile's. The losses that are known ({listed(list(Loss))}) are handled. "
                "Give the source or the IR to have everything compared."
            )
        case FinishedByAnother():
            return f"The code comes from {caveat.maker}, and {caveat.finisher} finishes the plans."
        case KeysLeftOut():
            return f"{caveat.compiler} does not know {listed(caveat.keys)}, so the MIR was finished without that."
    assert_never(caveat)
