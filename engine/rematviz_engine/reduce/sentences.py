"""What a reduced test keeps, what a compiler made of it, and why an input has no such test."""

from collections.abc import Mapping, Sequence

from rematviz_engine.explain.catalog import FATE_LABELS
from rematviz_engine.explain.moves import failure_phrase
from rematviz_engine.explain.text import listed
from rematviz_engine.options.options import Options
from rematviz_engine.reduce.claim import Claim, Form, Observation
from rematviz_engine.reduce.judge import Merit, Trial
from rematviz_engine.reduce.keep import Keep, Kind, Reduction
from rematviz_engine.remat.facts import Fate

NOT_A_REPLAY = (
    "reduce keeps a decision of a policy, and a replay has none. Give the first version alone."
)

_MOST_NAMED = 5
_LONGEST_QUOTED = 200
_KIND_OF_FATE = {
    Fate.REMATERIALIZED: Kind.MOVED,
    Fate.REJECTED: Kind.REJECTED,
    Fate.ROLLED_BACK: Kind.ROLLED_BACK,
}


def kept_sentence(claim: Claim, trial: Trial, options: Options, compiler: str | None) -> str:
    """It names the test's registers only."""
    switches = [
        *(f" with {each}" for each in options.enable),
        *(f" without {each}" for each in options.disable),
    ]
    policy = options.policy + "".join(switches)
    assert trial.witness is not None
    original, name = trial.witness
    register = f"%{name}"
    if original is None:
        return f"Under {policy}, the test has the finding {claim.keep.code}{f', about {register}' if name else ''}."
    if claim.is_disagreement:
        mover, other = (
            (policy, compiler) if claim.is_moved_by_policy(original) else (compiler, policy)
        )
        return f"{mover} moves {register}, and {other} does not."
    reg = trial.seen.find(name)
    assert reg is not None
    if rejection := trial.seen.rejection(reg):
        failure = failure_phrase(rejection.reason, rejection.opcode, rejection.evidence.other)
        return f"{policy} rejects {register} for the reason {rejection.reason} ({failure})."
    if reg in trial.seen.stage.given.what_if.force:
        return f"{register} is forced, and so moves under {policy}."
    goal = trial.seen.stage.objective.goal
    aim = f"to reach {goal} waves" if goal else "to spill less"
    ending = (
        ", misses that goal, and rolls the move back" if claim.keep.kind is Kind.ROLLED_BACK else ""
    )
    return f"{policy} moves {register} {aim}{ending}.{_form_sentence(claim, trial, register)}"


def _form_sentence(claim: Claim, trial: Trial, register: str) -> str:
    assert trial.witness is not None and trial.witness.original is not None
    lost = claim.lost_form(trial.witness, trial.seen)
    kept = claim.form(trial.witness.original) - lost
    has, lacks = (listed([form.value for form in Form if form in each]) for each in (kept, lost))
    sentence = f" As in the input, {register} has {has}." if kept else ""
    return sentence + (
        f" In the input it had {lacks}, which the test does not keep." if lost else ""
    )


def is_confirmed(claim: Claim, trial: Trial, *, is_policys_own: bool) -> bool:
    """`is_policys_own` says that the policy models the compiler as it is, with nothing decided by hand."""
    if Merit.VERIFIED | Merit.COMPILER_AGREES not in trial.merits:
        return False
    return claim.is_about_a_compiler or (is_policys_own and claim.keep.kind is not Kind.FINDING)


def confirmation(
    claim: Claim, trial: Trial, compiler: str | None, options: Options, *, is_policys_own: bool
) -> str:
    answer = trial.answer
    if answer is None or trial.witness is None:
        return "No compiler has run this test."
    if answer.checks is None:
        return f"{compiler} cannot run this test."
    name = trial.witness.name
    deed = "verifies the test" if answer.refusal is None else "fails its verifier on the test"
    if name:
        deed += f" and moves %{name}" if name in answer.moved else f" and leaves %{name} in place"
    if is_confirmed(claim, trial, is_policys_own=is_policys_own):
        return f"Confirmed by the compiler. {compiler} {deed}.{_unseen(claim)}"
    return f"{compiler} {deed}.{_doubt(claim, trial, options, is_policys_own)}"


def _doubt(claim: Claim, trial: Trial, options: Options, is_policys_own: bool) -> str:
    if claim.is_about_a_compiler:
        return ""
    if claim.keep.kind is Kind.FINDING:
        return " The finding is rematviz's own."
    if not is_policys_own:
        has_what_ifs = (
            options.enable or options.disable or options.goal or options.force or options.forbid
        )
        why = (
            "It takes no switch or what-if"
            if has_what_ifs
            else f"It is not the LLVM of {options.policy}"
        )
        return f" {why}, so this is no check of the decision."
    return "" if Merit.COMPILER_AGREES in trial.merits else " So it does not do as the policy does."


def _unseen(claim: Claim) -> str:
    if claim.keep.kind is Kind.ROLLED_BACK:
        return " Its output cannot show that it moved it first."
    return " Its output gives no reason." if claim.keep.kind is Kind.REJECTED else ""


def passes_with_others(claim: Claim, trial: Trial, others: Sequence[str]) -> str:
    is_passed = Merit.VERIFIED | Merit.COMPILER_AGREES | Merit.OTHER_COMPILERS_AGREE in trial.merits
    return (
        f" The test also passes with {' and '.join(others)}."
        if others and is_passed and not claim.is_disagreement
        else ""
    )


def compilers_words(refusal: str) -> str:
    return f"It says: {refusal[:_LONGEST_QUOTED]}"


def comments(reduction: Reduction, *, has_ballast: bool, has_checks: bool) -> list[str]:
    """The paragraphs at the top of the test."""
    ballast = (
        " The S_NOPs stand in for the rest of the function and its pressure." if has_ballast else ""
    )
    checks = f" The checks are from the output of {reduction.compiler}." if has_checks else ""
    return [
        reduction.sentence + ballast,
        reduction.confirmation + checks,
        f"To see it, run rematviz analyze on this file with {analyze_flags(reduction)}",
    ]


def analyze_flags(reduction: Reduction) -> str:
    """Those with which `rematviz analyze` shows the decision in the test."""
    repeated = {
        "enable": reduction.enable,
        "disable": reduction.disable,
        "goal": [str(reduction.goal)] if reduction.goal else [],
        "force": reduction.force,
        "forbid": reduction.forbid,
        "order": ["as-is"] if reduction.order == "as-is" else [],
    }
    flags = (f" --{flag} {value}" for flag, values in repeated.items() for value in values)
    return f"--policy {reduction.policy}{''.join(flags)}"


def not_defined(name: str) -> str:
    return f"No function defines %{name[:_LONGEST_QUOTED]}, so it cannot be forced or forbidden."


def why_it_does_not_hold(keep: Keep, seen: Observation, policy: str) -> str:
    if keep.register:
        return _about_register(keep, seen, policy)
    if keep.code:
        found = (
            f"Its findings are: {', '.join(seen.findings)}." if seen.findings else "It has none."
        )
        return f"Under {policy}, the function has no finding {keep.code}. {found}"
    if keep.kind is Kind.ROLLED_BACK:
        return f"{policy} rolls nothing back: {_moves(seen)}"
    if seen.agreement is None:
        return "No compiler has scheduled the function, so there is no disagreement. That takes an llc that reads it."
    return f"{policy} and {seen.agreement.outcome.version} do not disagree: {_moves(seen)}"


def _about_register(keep: Keep, seen: Observation, policy: str) -> str:
    register = f"%{keep.register}"
    reg = seen.find(keep.register)
    if reg is None:
        return f"The function has no register {register}. Under {policy}, {_moves(seen)}"
    denial = f"Under {policy}, {register} is not {keep.kind.replace('-', ' ')}"
    fate = seen.fate(reg)
    if fate is Fate.ROLLED_BACK and keep.kind is Kind.MOVED:
        return f"Under {policy}, {register} does not stay moved: it is rolled back. Use --keep rolled-back:{register}."
    if fate in _KIND_OF_FATE:
        return f"{denial}: it is {FATE_LABELS[fate]}. Use --keep {Keep(_KIND_OF_FATE[fate], keep.register)}."
    if fate:
        return f'{denial}: its fate is "{FATE_LABELS[fate]}".'
    return f"{denial}: the stage decides nothing about it."


def _moves(seen: Observation) -> str:
    if moved := [seen.spell(reg) for reg in seen.stage.moved]:
        return f"it moves {_some(moved)}. Use --keep moved:{moved[0]}."
    if seen.with_fate(Fate.ROLLED_BACK):
        return "every move is rolled back. Use --keep rolled-back."
    return "nothing is moved."


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(name[:_LONGEST_QUOTED] for name in names[:_MOST_NAMED]) + more


def holds_in_several(keep: Keep, functions: Sequence[str]) -> str:
    return f"{keep} holds in {len(functions)} functions: {_some(functions)}. Choose one with --function."


def holds_in_none(keep: Keep, reasons: Mapping[str, str]) -> str:
    """`reasons` is by function."""
    if len(reasons) == 1:
        return next(iter(reasons.values()))
    each = (
        f"In {name[:_LONGEST_QUOTED]}: {reason}"
        for name, reason in list(reasons.items())[:_MOST_NAMED]
    )
    return f"{keep} holds in none of the {len(reasons)} functions. {' '.join(each)}"


def has_no_test(keep: Keep) -> str:
    return f"No test can keep {keep}: a test is valid MIR for the stage, written anew, and has no such finding."


def no_test_found(keep: Keep) -> str:
    left_out = "the IR, debug instructions or the text of inline assembly"
    return (
        f"No test was found that keeps {keep}. It may rest on what a test leaves out: {left_out}."
    )
