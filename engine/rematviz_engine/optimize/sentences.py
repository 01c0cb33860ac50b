"""Fixes, plans and their builds, in words. No sentence claims a speed-up: none has been measured."""

from collections.abc import Iterator, Sequence

from rematviz_engine.allocation.work import GUESSED_TRIPS
from rematviz_engine.assess.built import residency_of
from rematviz_engine.explain.built import (
    figures_phrase,
    limit_sentence,
    residency_sentence,
    short_name,
    spilled_phrase,
    why_it_cannot_launch,
)
from rematviz_engine.explain.causes import advice_on_lds
from rematviz_engine.explain.faults import fault_message
from rematviz_engine.explain.text import (
    CAP_NAMES,
    agreeing,
    join,
    listed,
    plural,
    shortened,
    uncapitalized,
    waves_phrase,
)
from rematviz_engine.fixes.change import Change
from rematviz_engine.fixes.fix import Fix, OtherKernel
from rematviz_engine.llvm.finish import LossError
from rematviz_engine.llvm.launch import Loss, Mismatch
from rematviz_engine.optimize.plans import (
    PlanFigures,
    Plans,
    Preference,
)
from rematviz_engine.optimize.trials import OwnBuild, Trials
from rematviz_engine.options.settings import Settings
from rematviz_engine.record.schema import Built, FunctionSummary

NOT_A_SPEED_UP = "More waves are not always faster: time it on your GPU."
WHOSE_FIGURES = "The figures are the compiler's, after allocation."
ADDED_WORK = (
    "Added work is how many more instructions of the final code run, spills and copies included. "
    f"A loop counts its constant number of trips, or else {GUESSED_TRIPS}."
)
FRESH = (
    "An empty asm makes its variable fresh. It emits no instruction and changes no value, but the "
    "optimizer no longer knows that, so it cannot reuse or hoist what depends on the variable."
)
PLAN = (
    "A plan edits the compiler's machine code, so that values are computed again where they are used. "
    "It comes as a binary, and not as a change to your source."
)
NO_TIME_FOR_PLANS = "The time ran out before every kernel had been given plans."
FIXES_NOT_WRITTEN = (
    "No fix was written, because the moves that the compiler then makes do not pass the checker."
)
REBUILT = (
    "The chosen work-group size or waves per EU were compiled in, so even the compiler's own build "
    "differs from yours. With a chosen size, launch no other."
)
WORSE_THROUGH_MIR = (
    "No plan gains, and finishing the MIR as it is ends worse than the compiler's own build."
)
NO_DIRECT_COMPILE = (
    "The input is MIR, so the kernel descriptor and the metadata could not be compared with a "
    f"direct compile's. The losses that are known ({listed(list(Loss))}) are handled. "
    "Give the source or the IR to have everything compared."
)

# Why an output must not be run
_FOR_READING = "Read the output; do not run it."
NO_IR = (
    "The input has no IR, so the output lacks the kernel's arguments and set-up. "
    "Read it; do not run it."
)
NOT_HSA = f"The triple is not amdhsa, so the launch's set-up was not checked. {_FOR_READING}"
UNKNOWN_FENCE_SCOPES = (
    "MIR does not name the scopes of its fences, and they cannot be told from the IR. "
    f"{_FOR_READING}"
)

_LONGEST_VALUE = 120


def percent(value: float) -> str:
    return f"{value:,f}".rstrip("0").removesuffix(".") + "%"


def _name(plans: Plans) -> str:
    return short_name(plans.title or plans.name, plans.baseline)


def _scratch(count: int) -> str:
    return f"{plural(count, 'byte')} of scratch" if count else "no scratch"


def _gain(built: Built, baseline: Built) -> str:
    """Completes "goes from"."""
    gains = []
    if built.occupancy != baseline.occupancy:
        gains.append(f"{baseline.occupancy} to {waves_phrase(built.occupancy)}")
    if built.scratch_bytes != baseline.scratch_bytes:
        scratch = plural(built.scratch_bytes, "byte")
        gains.append(f"{baseline.scratch_bytes:,} to {scratch} of scratch")
    if gains and built.lds_bytes != baseline.lds_bytes:
        gains.append(f"{baseline.lds_bytes:,} to {plural(built.lds_bytes, 'byte')} of LDS")
    return " and from ".join(gains)


def _price(added_work: float) -> str:
    return f"{percent(added_work)} more work" if added_work else "no added work"


def _state(built: Built) -> str:
    waves = ("up to " if built.has_unknown_lds else "") + waves_phrase(built.occupancy)
    return f"{waves} with {_scratch(built.scratch_bytes)}" if built.scratch_bytes else waves


def change_sentence(change: Change) -> str:
    phrases = [knob.phrase for knob in change.in_order]
    for opening in ("compile with ", "launch it with "):  # Several read as one.
        alike = [each.removeprefix(opening) for each in phrases if each.startswith(opening)]
        phrases = [each for each in phrases if not each.startswith(opening)]
        phrases += [opening + (" " if "compile" in opening else ", ").join(alike)] if alike else []
    sentence = ", and ".join(phrases)
    return f"{sentence[0].upper()}{sentence[1:]}."


def fix_sentence(title: str, baseline: Built, fix: Fix, spills_in_loops: int | None = None) -> str:
    """Of one that is offered, and has not been taken."""
    gain = _gain(fix.built, baseline)
    if gain:
        effect = f"can go from {gain}"
    elif spills_in_loops and fix.spills_in_loops < spills_in_loops:
        effect = f"can go from {spills_in_loops:,} to {fix.spills_in_loops:,} spills and reloads in its loops"
    else:
        effect = "can run less spill code"
    sentence = (
        f"{short_name(title, baseline)} {effect} for {_price(fix.added_work_percent)}. {fix.title}"
    )
    return f"{sentence} {assumption_sentence(fix.assumes)}".strip()


def assumption_sentence(assumes: str | None) -> str:
    return f"That is right only if {uncapitalized(assumes)}" if assumes else ""


def other_kernel_sentence(other: OtherKernel) -> str:
    name = shortened(other.title)
    if gain := _gain(other.after, other.before):
        return f"{name} goes from {gain}, for {_price(other.added_work_percent)}."
    spills = f", and spills {spilled_phrase(other.after) or 'nothing'}"
    is_changed = spilled_phrase(other.after) != spilled_phrase(other.before)
    return f"{name} keeps its waves, for {_price(other.added_work_percent)}{spills if is_changed else ''}."


def unpriced_sentence(change: Change, waves: int) -> str:
    return (
        f"One more change gives {waves_phrase(waves)}. It is not listed, because it alters how much a loop "
        f"of unknown length does on each trip, so its price is unknown. {change_sentence(change)} "
        f"{assumption_sentence(change.assumes)}"
    ).strip()


def broken_fixes_sentence(count: int) -> str:
    fixes = agreeing(count, "One fix is", f"{count} fixes are")
    return (
        f"{fixes} left out, because the moves that the compiler then makes do not pass the checker."
    )


def out_of_time_sentence(seconds: float) -> str:
    return f"The search for fixes stopped to stay within {seconds:g} seconds, so there may be more to gain."


def obstacle_sentence(built: Built, settings: Settings) -> str:
    """What would have to go for one more wave."""
    limit = built.limit
    if limit and limit.resource == "lds" and built.occupancy:
        residency = residency_of(settings, built.lds_bytes)
        advice = advice_on_lds(residency, built.occupancy)
        return advice and f"A work-group has {built.lds_bytes:,} bytes of LDS. {advice}"
    return limit_sentence(built) if limit and limit.next_waves else ""


def callee_notes(summary: FunctionSummary | None) -> list[str]:
    """The call that sets its register count."""
    return [each.sentence for each in summary.causes if each.kind == "callee"] if summary else []


def optimize_verdict(
    plans: Plans, result: Built, added_work: float, preference: Preference, fix: Fix | None = None
) -> str:
    """`fix` is the one that gave the result, if any did."""
    baseline = plans.baseline
    if not plans.is_baseline_safe:
        if baseline.occupancy is None:
            return _broken(plans)
        if preference.choose(plans) is None:
            return no_safe_build_sentence(plans, preference)
        safe = f"A safe build runs at {_state(result)}, for {_price(added_work)}."
        return " ".join([_broken(plans), safe, *_what_else(plans, result, preference)])
    if baseline.occupancy is None:
        return f"{_name(plans)} is not compiled as a kernel, so it has no waves to gain."
    offered = _better_fix(plans, result, preference)
    if gain := _gain(result, baseline):
        opening = f"{_name(plans)} goes from {gain} for {_price(added_work)}."
        how = join([fix.title, assumption_sentence(fix.assumes)]) if fix else ""
        if plans.fix_compiles and not fix and result in plans.options:
            how = "That takes a plan, which comes as a binary."
        more = (
            fix_sentence(
                "With a different fix, it" if fix else "With a fix in its place, it",
                baseline,
                offered,
            )
            if offered
            else ""
        )
        rest = () if fix or offered else _what_else(plans, result, preference)
        return str(join([opening, how, more, *rest, residency_sentence(result)]))
    if offered:
        sentence = fix_sentence(plans.title or plans.name, baseline, offered, plans.spills_in_loops)
        cap = percent(preference.max_added_work)
        is_over = offered.added_work_percent > preference.max_added_work
        return f"{sentence} That is over the cap of {cap}." if is_over else sentence
    if baseline.occupancy == 0:
        opening = f"{_name(plans)} {why_it_cannot_launch(baseline)}, and no plan changes that."
    else:
        opening = f"{_name(plans)} stays at {_state(baseline)}{_why_not(plans, preference)}."
    obstacle = "" if plans.options or plans.fixes else plans.obstacle
    rest = _what_else(plans, result, preference)
    return str(join([opening, *rest, obstacle, residency_sentence(result)]))


def _better_fix(plans: Plans, result: Built, preference: Preference) -> Fix | None:
    """The best fix that gives more than the result, or as much with no plan."""
    ranked = preference.ranked(plans.fixes, plans.baseline)
    if not _gain(result, plans.baseline):
        return next(iter(ranked), None)
    gaining = (each for each in ranked if each.built.scratch_bytes <= plans.baseline.scratch_bytes)
    to_beat = preference.merit(result)
    for fix in gaining:
        merit = preference.merit(fix.built)
        if merit > to_beat or (merit == to_beat and result in plans.options):
            return fix
    return None


def _broken(plans: Plans) -> str:
    name = _name(plans).replace("The ", "the ")
    return f"The compiler's own build of {name} fails the checker, and must not be used."


def no_safe_build_sentence(plans: Plans, preference: Preference) -> str:
    if plans.options and preference.choose(plans) is None:
        price = _price(plans.options[0].added_work_percent)
        cap = percent(preference.max_added_work)
        return f"{_broken(plans)} A safe build takes {price}, which is over the cap of {cap}."
    return f"{_broken(plans)} No safe build of the module was found that is as good."


def _why_not(plans: Plans, preference: Preference) -> str:
    baseline = plans.baseline
    to_beat = preference.merit(baseline)
    better = [each for each in plans.options if preference.merit_of(each) > to_beat]
    if any(map(preference.allows, better)):
        return ""
    if better:
        return f": no plan gains anything within {percent(preference.max_added_work)} more work"
    tried = "fix or plan" if plans.fix_compiles else "plan"
    if plans.was_refused and not plans.fix_compiles:
        return ": no plan is offered" if not plans.builds else ": its plans could not be built"
    if plans.was_refused:
        tried = "fix"
    if baseline.has_unknown_lds:
        return ": more cannot be claimed while the size of its LDS is unknown"
    cap = CAP_NAMES.get(baseline.limit.resource) if baseline.limit else None
    if baseline.scratch_bytes and baseline.vgpr_spills != 0:
        return f": no {tried} was found that does better"
    if cap and not baseline.scratch_bytes:
        return f": {cap} allows no more"
    if preference.goal and preference.goal <= (baseline.occupancy or 0):
        return ", which meets the goal"
    return f": no {tried} was found that does better"


def _what_else(plans: Plans, result: Built, preference: Preference) -> Iterator[str]:
    better = [each for each in plans.options if preference.merit(each) > preference.merit(result)]
    if any(map(preference.allows, better)):
        yield "A better plan was left out, as it cannot be built together with the module's other kernels."
    elif better:
        step = next((each for each in better if each.occupancy != result.occupancy), better[0])
        gain = _state(step)
        if step.occupancy == result.occupancy:
            gain = _scratch(step.scratch_bytes).capitalize()
        yield f"{gain} would take {_price(step.added_work_percent)}."
    reachable = max(each.occupancy or 0 for each in (result, *plans.options))
    if preference.goal and reachable < preference.goal and not plans.was_refused:
        yield f"No plan reaches the goal of {waves_phrase(preference.goal)}."


def rebuilt_sentence(result: Built, added_work: float) -> str:
    """For a function that gains nothing, and still does not come out as the compiler's own."""
    price = f", at {_price(added_work)}" if added_work else ""
    figures = figures_phrase(result)
    return f"With what is chosen for the other kernels, its code changes too{price}. It then has {figures}."


def trial_notes(own: OwnBuild, trials: Trials | None, *, is_compiled: bool) -> Iterator[str]:
    if own.fault:
        whose = " These are lines of the compiler's MIR, as an analysis shows it."
        yield f"In the compiler's own moves: {fault_message(own.fault)}{whose if is_compiled else ''}"
    yield from _about_lds(own)
    if trials is None:
        return
    if trials.unsafe:
        yield f"The checker's findings ruled out {plural(trials.unsafe, 'plan')}."
    if own.has_calls and trials.builds and not trials.gains_waves:
        yield "Through MIR its calls lose what the compiler knew of their callees' registers, so plans gain little."
    if trials.was_cut_short:
        yield "The search reached the limit on its effort, so there may be more to gain."
    if isinstance(trials.failure, LossError):
        yield f"Its plans were refused. {mismatch_sentence(trials.failure.mismatch)}"
    elif trials.failure:
        yield f"The compiler could not finish a plan: {str(trials.failure).rstrip('.')}."


def _about_lds(own: OwnBuild) -> Iterator[str]:
    built = own.built
    waves = built.occupancy or 0
    if built.has_unknown_lds:
        yield "Its launch sets the size of its LDS. To look for more waves, give the LDS bytes of a work-group."
    is_held_by_lds = built.limit and built.limit.resource == "lds"
    least = own.given.limits.min_waves
    if built.vgpr_spills and is_held_by_lds and 0 < waves < least:
        yield (
            f"It spills to leave room for {least} waves/EU, which its LDS rules out. "
            f"Asking for {waves} in its source would give it more registers, at no added work."
        )


def mismatch_sentence(mismatch: Mismatch) -> str:
    whose = f" of {mismatch.kernel[:_LONGEST_VALUE]}" if mismatch.kernel else ""
    field = mismatch.field[:_LONGEST_VALUE]
    change = f"from {mismatch.expected[:_LONGEST_VALUE]} to {mismatch.found[:_LONGEST_VALUE]}"
    return f"Going through MIR changes {field}{whose} {change}, and that cannot be put back."


def lossy_mir_sentence(losses: Sequence[Loss]) -> str:
    lost = listed(losses)
    return (
        f"MIR cannot hold this module's {lost}, so a compiler would finish it into a wrong binary."
    )


def no_plans_sentence(why: str) -> str:
    return f"No plan is offered. {why}"


def other_instructions_sentence(finisher: str, maker: str, functions: Sequence[str]) -> str:
    named = listed([name[:_LONGEST_VALUE] for name in functions], most=2)
    return (
        "No plan is offered, because it would differ from your build by more than its moves. Even "
        f"with no move, {finisher} finishes the MIR of {named} to other instructions than {maker} "
        "builds."
    )


def other_finisher_sentence(maker: str, finisher: str) -> str:
    return f"The MIR comes from {maker}, and {finisher} finishes it. {_FOR_READING}"


def unknown_keys_sentence(compiler: str, keys: Sequence[str]) -> str:
    return f"{compiler} does not know {listed(keys)}, and finishes it without. {_FOR_READING}"


def plan_phrase(option: PlanFigures) -> str:
    loads = f", {plural(option.repeated_loads, 'load')} repeated" if option.repeated_loads else ""
    order = "order kept" if option.order == "kept" else "rescheduled"
    return f"{plural(option.moves, 'move') if option.moves else 'no move'}{loads}, {order}"


def recomputed_sentence(option: PlanFigures) -> str:
    """What an author could do by hand."""
    if not option.lines:
        return ""
    places = listed([f"{each.file}:{each.line}" for each in option.lines])
    plan = f"The plan for {waves_phrase(option.occupancy)}"
    return f"{plan} recomputes values where they are used, most of them from {places}."


def own_phrase(plans: Plans) -> str:
    return "the compiler's own" if plans.is_baseline_safe else "the compiler's own, NOT SAFE"


def choice_phrase(max_added_work: float, goal: int | None) -> str:
    if not max_added_work:
        return "a cap of 0 keeps this"
    for_goal = f", for a goal of {plural(goal, 'wave')}" if goal else ""
    return f"the best within {percent(max_added_work)}{for_goal}"


def added_work_phrase(option: PlanFigures | Fix) -> str:
    return f"+{percent(option.added_work_percent)}"
