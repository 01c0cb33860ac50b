"""The lines around a verdict: which policy ran, how far it is confirmed, and what a compiler did."""

from collections.abc import Set

from rematviz_engine.assess.result import FunctionResult
from rematviz_engine.explain.text import join, listed, register_list, say, waves_phrase
from rematviz_engine.options.settings import Settings, Source, Sourced
from rematviz_engine.record.schema import CompilerInfo, FunctionSummary, Setting
from rematviz_engine.remat.policy_table import POLICIES, Choice, Witness
from rematviz_engine.remat.stage_input import UNCONFIRMED_SWITCHES
from rematviz_engine.target.limits import WAVES_PER_EU, WORK_GROUP_SIZE

_WITH_WHAT_IFS = " with your what-ifs"


def pressure_note(summary: FunctionSummary) -> str:
    if summary.built:
        return "The map counts the live registers before allocation. The figures at the top are the final ones."
    return "These are the live registers before allocation. The binary can need more."


def changed_switches(summary: FunctionSummary) -> list[str]:
    """`+name` for each that was added to the policy's own, and `-name` for each that was taken away."""
    return _changes(summary.policy, set(summary.switches))


def _changes(policy: str, used: Set[str]) -> list[str]:
    own = POLICIES[policy].switches
    return [
        *(f"+{switch}" for switch in sorted(used - own)),
        *(f"-{switch}" for switch in sorted(own - used)),
    ]


def policy_phrase(summary: FunctionSummary) -> str:
    return " ".join([summary.policy, *changed_switches(summary)])


def policy_as_run(result: FunctionResult) -> str:
    """Its bare name would claim that the LLVM itself does this."""
    policy = result.policy
    named = " ".join([policy.name, *_changes(policy.name, policy.switches)])
    return named + _WITH_WHAT_IFS if result.order.given.what_if.is_asked else named


def unconfirmed_note(summary: FunctionSummary) -> str:
    switches = [switch for switch in UNCONFIRMED_SWITCHES if switch in summary.switches]
    if not switches or not POLICIES[summary.policy].models_llvm:
        return ""
    return f"For {listed(switches)} the rules follow the patch's text: no LLVM build could confirm them."


def compiler_sentence(summary: FunctionSummary) -> str:
    compiler = summary.compiler
    if not compiler:
        return ""
    name = compiler.version[0].upper() + compiler.version[1:]
    moved = register_list(compiler.moved) if compiler.moved else "nothing here"
    sentences: list[str] = [
        say("{} rematerialized {}{}", name, moved, _agreement(summary, compiler))
    ]
    if compiler.recorded and compiler.recorded == compiler.occupancy:
        sentences.append(
            f"Before allocation, its final order allows {waves_phrase(compiler.recorded)}."
        )
        return join(sentences)
    if compiler.recorded:
        sentences.append(f"It records {waves_phrase(compiler.recorded)}.")
    if compiler.occupancy:
        sentences.append(
            f"The pressure of its final order allows {waves_phrase(compiler.occupancy)}."
        )
    return join(sentences)


def _agreement(summary: FunctionSummary, compiler: CompilerInfo) -> str:
    """Ends the sentence about the compiler's moves."""
    if not POLICIES[summary.policy].models_llvm or summary.checks:
        return "."
    if summary.has_what_ifs:
        return ". It knows nothing of your what-ifs."
    policy = policy_phrase(summary)
    if compiler.agrees:
        return f", and our model of {policy} agrees."
    if not is_order_known(summary):
        why = "neither version has the order that the stage received"
        return f". Whether {policy} would do so is unknown, as {why}."
    matching = f", but those of {summary.matching_policy}" if summary.matching_policy else ""
    return f". These are not the moves of {policy}{matching}."


def is_order_known(summary: FunctionSummary) -> bool:
    """Two versions of a function do not show the one that the stage received."""
    return summary.decided_by != "diff" or summary.order == "llc"


def is_known_to_differ(summary: FunctionSummary) -> bool:
    """Of the compiler's moves and the policy's."""
    is_comparable = is_order_known(summary) and POLICIES[summary.policy].models_llvm
    return bool(
        is_comparable
        and not summary.has_what_ifs
        and summary.compiler
        and not summary.compiler.agrees
    )


# Which policy `auto` stood for, and how sure that is.


def policy_note(choice: Choice) -> str:
    """Nothing for a policy that the user named."""
    if not choice.is_auto:
        return ""
    name = choice.policy.name
    guess = choice.guess
    if choice.is_led_by_switches:
        return f"{name} stands in for {guess.plausible[0].name}, which cannot take these switches."
    if guess.witness is Witness.NONE:
        return f"With no compiler or log that shows a version, the policy is the newest, {name}."
    if guess.witness is Witness.LOG:
        return f"A log names no version. By its lines, {name} is assumed."
    if guess.is_certain:
        return "The policy is that of the compiler in use."
    return f"The version {guess.compiler} does not say which design of the stage it has, so {name} is assumed."


# Where each of a function's settings came from.

ASSUMED = (
    "assumed"  # Programs tell this value of `source` from the others, so it is never reworded.
)

IGNORED = "LLVM ignores the request"

_SOURCES = {
    Source.CHOSEN: "chosen",
    Source.ASSUMED: ASSUMED,
    Source.IR: "the IR",
    Source.TARGET_CPU: "the IR's target-cpu",
    Source.TARGET_FEATURES: "the IR's target-features",
    Source.TRIPLE: "the triple",
    Source.RUN_LINE: "RUN line",
    Source.COMMAND_IN_TEXT: "llc command in the text",
    Source.FUNCTION_INFO: "machineFunctionInfo",
    Source.PROCESSOR: "the processor's default",
    Source.WORK_GROUP_ATTRIBUTE: WORK_GROUP_SIZE,
    Source.WAVES_ATTRIBUTE: WAVES_PER_EU,
    Source.WORK_GROUP_SIZE: "the work-group size and LDS",
    Source.LOG: "the log's SGPR target",
    Source.TRITON: "Triton's metadata",
    Source.METADATA: "the kernel's metadata",
    Source.BUILD: "the build's own command",
}


def describe_settings(settings: Settings) -> list[Setting]:
    return [
        Setting(name=name.value, value=setting.value, source=_source(setting))
        for name, setting in settings.sources.items()
    ]


def _source(setting: Sourced) -> str:
    source = _SOURCES[setting.source]
    if setting.ignored_request is None:
        return source
    return f"{source}; {IGNORED} for {setting.ignored_request}, which does not fit"
