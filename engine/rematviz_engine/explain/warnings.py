"""Each warning as a sentence."""

from collections.abc import Sequence
from typing import assert_never

from rematviz_engine.assess import warnings
from rematviz_engine.assess.warnings import LogDifference, LogLack, Miscount
from rematviz_engine.errors import suggest
from rematviz_engine.explain.text import (
    UNIT_BANKS,
    UNIT_NAMES,
    Text,
    agreeing,
    bank_name,
    join,
    listed,
    plural,
    region,
    region_list,
    register_list,
    say,
    shortened,
    waves_phrase,
)
from rematviz_engine.findings import Finding
from rematviz_engine.llvm.finish import (
    CalleesMissing,
    CalleesUndefined,
    NotItsCommand,
    Refused,
    Unbuilt,
    Unreadable,
)
from rematviz_engine.llvm.log import LogGap
from rematviz_engine.llvm.session import FailedRun, Failure
from rematviz_engine.mir.instruction_parser import STOP_BEFORE_SCHEDULER
from rematviz_engine.options.settings import Retargeting, SettingName
from rematviz_engine.record.schema import BANK_KEYS
from rematviz_engine.target.tables import known_features

_LOG_DIFFERENCES_SHOWN = 4
_LONGEST_QUOTE = 120

_MISCOUNT_CAUSES: dict[type[Miscount], str] = {
    warnings.StaleLiveIns: "counts registers that are no longer live",
    warnings.SeparatePeaks: "adds up the separate peaks of VGPR and av_* classes",
    warnings.BundleMiscount: "sees only the first instruction of a bundle",
}
_FAILURES = {
    Failure.LEFT_OUT: "it left the function out of its output",
    Failure.OTHER_CODE: "its scheduler gives other code than that of the build itself",
    Failure.MOVED_WHEN_BLOCKED: (
        "it changed the code although every move was blocked, so the order before the stage is unknown. "
        "Upload a -debug-only=machine-scheduler log from this build instead"
    ),
}
_LOG_GAPS = {
    LogGap.ENDS_EARLY: "the log ends before the rematerialization stage",
    LogGap.SCHEDULES_DIFFER: "its schedules do not match the function that it prints",
}
_BOTH_TYPES = "-debug-only=machine-scheduler,gcn-rematerialization-strategy"
_LOG_LACKS = {
    LogLack.DECISIONS: (
        "The log gives the order, but none of the stage's decisions in a form that rematviz can follow. "
        "So these moves are the policy's, and the compiler may have made others."
    ),
    LogLack.MOVES: f"The log names no move, so these are the policy's. For the compiler's, use {_BOTH_TYPES}.",
    LogLack.END: "The log ends among the stage's moves, so these are the policy's.",
    LogLack.OUTCOME: (
        "The log names the moves, but neither their objective nor whether they were rolled back. "
        f"They are shown as made. For the rest, use {_BOTH_TYPES}."
    ),
}


def warning_message(warning: Finding, policy: str, compiler: str) -> str:
    """`compiler` is what to call the compiler, the log or the later version."""
    message = (
        _about_the_input(warning)
        or _about_the_counts(warning)
        or _about_the_binary(warning)
        or _about_a_compiler(warning, policy, compiler)
        or _about_a_replay(warning)
    )
    if not message:
        raise TypeError(f"{type(warning).__name__} has no sentence")
    return message


def _about_the_input(warning: Finding) -> str:
    match warning:
        case warnings.Retargeted():
            settings = listed([_retargeting(each) for each in warning.settings])
            return f"The code was not recompiled for {settings}. Only the limits changed, not the instructions."
        case warnings.UnknownOpcodes():
            affected = plural(warning.instructions, "instruction")
            return (
                f"LLVM {warning.llvm_major} has no opcode {listed(warning.opcodes)} ({affected}). "
                "An unknown opcode is treated as not rematerializable."
            )
        case warnings.SsaForm():
            return (
                "This MIR still has PHIs, a form that the stage never sees, so LLVM's figures will differ. "
                f"Use: {STOP_BEFORE_SCHEDULER.replace('CPU', warning.processor)}"
            )
        case warnings.EarlyDump():
            return (
                "This dump is from several passes above the scheduler, so the stage will see other code. "
                "Use -print-before=machine-scheduler."
            )
        case warnings.SeveralBuilds():
            return (
                f"This is build {warning.number} of {warning.count} with this name, from line {warning.line:,}. "
                "All are analysed for one target, and a dump does not say which it was compiled for."
            )
        case warnings.HunksLeftOut():
            lines = listed([f"{line:,}" for line in warning.lines])
            return (
                "The patch also changes functions that it shows only in part, which are not "
                f"analysed: at line {lines}."
            )
        case warnings.UnknownFeatures():
            hint = suggest(warning.features[0][1:], known_features())
            names = listed(warning.features)
            return f"No LLVM that rematviz knows has the feature {names}, so it has no effect here.{hint}"
        case warnings.UnusedRunLines():
            others = listed([f"{number} ({flags})" for number, flags in warning.flags.items()])
            return f"This follows one of the input's llc commands. For another, choose RUN line {others}."
        case warnings.UndefinedRegisters():
            return say(
                "Read but never defined, and so not counted: {names}.",
                names=register_list(warning.registers),
            )
    return ""


def _retargeting(setting: Retargeting) -> str:
    if setting.name is SettingName.TARGET:
        return f"{setting.value} instead of {setting.replaced}"
    if setting.name is SettingName.LDS:
        return f"{setting.value} bytes of LDS"
    return f"{setting.name} {setting.value}"


def _about_the_counts(warning: Finding) -> str:
    match warning:
        case Miscount():
            return _miscount(warning)
        case warnings.UnmarkedRegions():
            return say(
                "LLVM overlooks {regions}, which {are} at the lowest occupancy too: an earlier stage wipes its record "
                "of such regions. No build prints that record, so it is worked out from the order of the code.",
                regions=region_list(warning.regions),
                are=agreeing(len(warning.regions), "is", "are"),
            )
        case warnings.SpillingNotSeen():
            return say(
                "LLVM does not see that {regions} {are} over the {allowed} vector registers that the function may use: "
                "it pools VGPRs and AGPRs against twice that, even on a processor without AGPRs.",
                regions=region_list(warning.regions),
                are=agreeing(len(warning.regions), "is", "are"),
                allowed=warning.allowed,
            )
        case warnings.OccupancyNotReached():
            return f"LLVM records {waves_phrase(warning.recorded)}, but the code reaches only {warning.reached}."
        case warnings.PhysicalRegistersAtPeak():
            return say(
                "{registers} {are} live at the peak of {region} too. Pressure counts only virtual registers, "
                "as LLVM's does, so the allocated code needs more.",
                registers=plural(warning.count, f"physical {bank_name(warning.bank)}"),
                are=agreeing(warning.count, "is", "are"),
                region=region(warning.region),
            )
    return ""


def _about_the_binary(warning: Finding) -> str:
    match warning:
        case warnings.NamedRegisters():
            return (
                f"An instruction names {bank_name(warning.bank)} {warning.count - 1} outright, as inline asm does. "
                f"Pressure leaves that out, and it holds the binary to at most {waves_phrase(warning.waves)}."
            )
        case warnings.CalleesNotCounted():
            return (
                f"The function makes {plural(warning.calls, 'call')}. A kernel needs its callees' registers too, "
                "and these figures leave them out, so the binary may have fewer waves."
            )
        case warnings.UndefinedCallees():
            return undefined_callees_message(warning.names)
        case warnings.CannotLaunch():
            return "Not even one work-group fits, so a launch at that size fails."
        case warnings.HalfRegisters():
            return (
                f"{warning.count} of the registers at the peak have 16 bits. Each counts as a whole VGPR, as in LLVM, "
                f"but two can share one, so the binary may need up to {warning.count // 2} fewer."
            )
        case warnings.UnknownDynamicLds():
            other = (
                ", or upload the kernel's folder in Triton's cache"
                if warning.is_from_triton
                else ""
            )
            return f"The launch sets the size of its LDS, which may lower the occupancy. Give the total bytes{other}."
        case warnings.NotBuilt():
            return f"All figures are from before allocation, since {why_unbuilt(warning.why)}"
    return ""


def undefined_callees_message(names: Sequence[str]) -> str:
    return (
        f"It calls {listed([name[:_LONGEST_QUOTE] for name in names], most=3)}, which nothing defines, so the linked "
        "kernel will have other figures. If those are ROCm's device libraries, install ROCm or the package "
        "rocm-device-libs, and compile with --rocm-device-lib-path=FOLDER, the folder that holds ocml.bc."
    )


def why_unbuilt(why: Unbuilt) -> str:
    match why:
        case Refused():
            return f"{why.compiler} could not finish this function: {why.message}"
        case Unreadable():
            return f"the assembly of {why.compiler} does not give {why.what}."
        case CalleesMissing():
            return f"{why.compiler} could not be given the function together with its callees."
        case CalleesUndefined():
            return f"it calls {listed(why.names)}, which nothing defines."
        case NotItsCommand():
            hint = (
                ""
                if why.parts[-1][0] != "-"
                else " On the command line, --llc-flag passes any flag."
            )
            return f"its RUN line has {listed(why.parts)}, which rematviz does not run for a file.{hint}"
    assert_never(why)


def _miscount(warning: Miscount) -> Text:
    is_stale = isinstance(warning, warnings.StaleLiveIns)
    return say(
        "In {regions} LLVM {cause}: it sees {counted} {bank}s in {fullest}, where {live} are live{which}. "
        "Its decisions follow its own count.",
        regions=region_list(warning.regions, bank=BANK_KEYS[warning.bank]),
        cause=_MISCOUNT_CAUSES[type(warning)],
        counted=warning.counted,
        bank=bank_name(warning.bank),
        fullest=region(warning.fullest, BANK_KEYS[warning.bank]),
        live=warning.live,
        which=say(" (stale: {names})", names=register_list(warning.stale_registers))
        if is_stale
        else "",
    )


def _about_a_compiler(warning: Finding, policy: str, compiler: str) -> str:
    match warning:
        case warnings.CompilerFailed():
            return _failure(warning.run)
        case warnings.StageNotShown():
            why = _FAILURES.get(warning.run.failure, warning.run.message).rstrip(".")
            return (
                f"The stage's steps are not shown, because {warning.run.version} cannot repeat them: {why}. "
                "The pressure is that of the build's own final order. To step through the stage on the order "
                "before scheduling, choose the order as uploaded (as-is)."
            )
        case warnings.IrReplaced():
            return (
                f"{compiler} failed with the embedded IR, and got a stub with the same attributes. "
                "Without alias information it may order memory accesses differently."
            )
        case warnings.CompilerDisagrees():
            sides = ((compiler, warning.only_compiler), (policy, warning.only_policy))
            parts = [
                say("only {who} moves {names}", who=who, names=register_list(own))
                for who, own in sides
                if own
            ]
            return say("The compiler and the policy differ: {parts}.", parts=join(parts, "; "))
        case warnings.CompilerRecordsOther():
            theirs = waves_phrase(warning.theirs)
            return f"{compiler} records {theirs} after rescheduling, where {policy} alone gives {warning.ours}."
        case warnings.RescheduleWorse():
            return say(
                "Rescheduling made things worse: {compiler} keeps an order that takes {region} {change}, for {waves}.",
                compiler=compiler,
                region=region(warning.region, UNIT_BANKS[warning.unit]),
                change=f"from {warning.before} to {warning.after} {UNIT_NAMES[warning.unit]}",
                waves=waves_phrase(warning.occupancy),
            )
    return ""


def _failure(run: FailedRun) -> str:
    why = _FAILURES.get(run.failure, run.message)
    return f"{run.version} could not schedule this function, so the uploaded order is used: {why}"


def _about_a_replay(warning: Finding) -> str:
    match warning:
        case warnings.LogIncomplete():
            return f"The order before scheduling is used, and the policy decides, because {_LOG_GAPS[warning.gap]}."
        case warnings.LogNotFollowed():
            return _LOG_LACKS[warning.lack]
        case warnings.LogDisagrees():
            shown = map(_log_difference, warning.differences[:_LOG_DIFFERENCES_SHOWN])
            return say(
                "The log differs from this analysis: {differences}.", differences=join(shown, "; ")
            )
        case warnings.ChecksChangeInstruction():
            return changed_instruction_message(warning)
        case warnings.UnmatchedInstructions():
            return (
                f"{plural(warning.in_later, 'instruction')} of the later version and {warning.in_earlier:,} of the "
                "earlier could not be matched, and are not checked. "
                f"The first is at line {warning.first_line} of the {'later' if warning.in_later else 'earlier'}: "
                f"{shortened(warning.first_text, _LONGEST_QUOTE)}"
            )
    return ""


def _log_difference(difference: LogDifference) -> str:
    match difference:
        case warnings.MovesOnlyInLog():
            return "it tells of moves, and the policy makes none"
        case warnings.OtherBudget(logged=logged, ours=ours):
            return (
                f"its target is {logged.sgpr} SGPRs and {logged.arch_vgpr} VGPRs, ours {ours.sgpr} and {ours.vgpr} "
                "(a log names no processor, triple or work-group size: check those)"
            )
        case warnings.OtherObjective():
            return f"its objective is {difference.logged}, the policy's {difference.ours}"
        case warnings.OtherOutcome():
            if difference.log_rolls_back:
                return "it rolls back, and the policy does not"
            return "only the policy rolls back"
        case warnings.OtherCount():
            return say(
                "it counts {logged} SGPRs, VGPRs and AGPRs in {region}, we {ours}",
                logged=tuple(difference.logged),
                region=region(difference.region),
                ours=tuple(difference.ours),
            )
    assert_never(difference)


def changed_instruction_message(change: warnings.ChecksChangeInstruction) -> str:
    checked, given = (
        row and shortened(" ".join(row.text.split()), _LONGEST_QUOTE)
        for row in (change.checked, change.given)
    )
    if change.checked and change.given:
        fault = f"the CHECK line {change.checked.line} has {checked}, where line {change.given.line} has {given}"
    elif change.checked:
        fault = f"the CHECK line {change.checked.line} has {checked}, which is no instruction of the input"
    else:
        fault = f"the CHECK lines lack {given}"
    return f"The scheduler only reorders and copies, but {fault}. Either the compiler is wrong, or the lines are stale."
