"""A function's findings: the checker's faults, and the ways in which a figure can mislead.

A warning that follows from the finished result is found and worded in one place. The others arise
on the way, and arrive as the types of `assess.warnings`. `catalog` lists the codes of both.
"""

from collections.abc import Iterator, Sequence
from typing import assert_never

from msgspec import structs

from rematviz_engine.assess import caveats, warnings
from rematviz_engine.assess.agreement import Agreement
from rematviz_engine.assess.result import Decider, FunctionResult
from rematviz_engine.assess.warnings import LogDifference, LogLack, Miscount
from rematviz_engine.errors import suggest
from rematviz_engine.explain.faults import fault_message
from rematviz_engine.explain.notes import policy_as_run
from rematviz_engine.explain.text import (
    agreeing,
    amount_phrase,
    bank_name,
    join,
    listed,
    plural,
    references_of,
    region,
    region_list,
    register_list,
    say,
    shortened,
    waves_phrase,
)
from rematviz_engine.findings import Finding, Severity
from rematviz_engine.llvm import finish
from rematviz_engine.llvm.assembly import Assembled
from rematviz_engine.llvm.log import LogGap
from rematviz_engine.llvm.session import Failure
from rematviz_engine.mir.instruction_parser import STOP_BEFORE_SCHEDULER
from rematviz_engine.options.settings import Retargeting, SettingName, Settings
from rematviz_engine.record import schema
from rematviz_engine.record.schema import BANK_KEYS, BANK_OF_KEY, Built, amount
from rematviz_engine.remat.result import StageResult, StepFault
from rematviz_engine.remat.stage_input import StageInput
from rematviz_engine.target.pressure import Pressure
from rematviz_engine.target.registers import Bank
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
        "it changed the code although every move was blocked, so the order before the stage is "
        "unknown. Upload a -debug-only=machine-scheduler log from this build instead"
    ),
}
_LOG_GAPS = {
    LogGap.ENDS_EARLY: "the log ends before the rematerialization stage",
    LogGap.SCHEDULES_DIFFER: "its schedules do not match the function that it prints",
}
_BOTH_TYPES = "-debug-only=machine-scheduler,gcn-rematerialization-strategy"
_LOG_LACKS = {
    LogLack.DECISIONS: (
        "The log gives the order, but none of the stage's decisions in a form that rematviz can "
        "follow. So these moves are the policy's, and the compiler may have made others."
    ),
    LogLack.MOVES: f"The log names no move, so these are the policy's. For the compiler's, use {_BOTH_TYPES}.",
    LogLack.END: "The log ends among the stage's moves, so these are the policy's.",
    LogLack.OUTCOME: (
        "The log names the moves, but neither their objective nor whether they were rolled back. "
        f"They are shown as made. For the rest, use {_BOTH_TYPES}."
    ),
}


def describe_findings(result: FunctionResult, compiler: str) -> list[schema.Finding]:
    """Errors first. `compiler` is what to call the compiler, the log or the later version."""
    given = result.stage.given
    findings = [
        *(_describe(each, compiler) for each in result.order.warnings),
        *(_describe(each, compiler) for each in result.decision.warnings),
        *map(_fault, result.stage.faults),
        *_about_the_input(given),
        *(_describe(each, compiler) for each in result.warnings),
        *about_the_build(
            given.settings,
            result.finished,
            result.built,
            is_from_triton=result.origin.ir.is_from_triton,
        ),
    ]
    if not result.built:
        findings += _about_the_uncounted(result)
    if result.agreement:
        findings += _about_the_compiler(result, result.agreement, compiler)
    return sorted(findings, key=lambda finding: finding.severity != "error")


def _finding(code: str, message: str, severity: Severity = Severity.WARNING) -> schema.Finding:
    references = list(references_of(message))
    return schema.Finding(severity.value, code, str(message), references=references)


def _describe(warning: Finding, compiler: str = "") -> schema.Finding:
    return _finding(warning.code, _message(warning, compiler), warning.severity)


def _fault(found: StepFault) -> schema.Finding:
    site = found.fault.site
    finding = _finding(found.fault.code, fault_message(found.fault), found.fault.severity)
    if site and site.register and site.operand:
        finding = structs.replace(finding, register=site.register, operand=site.operand)
    return structs.replace(finding, step=found.step, line=site.line if site else None)


def _about_the_input(given: StageInput) -> Iterator[schema.Finding]:
    settings = given.settings
    if settings.retargeted:
        chosen = listed([_retargeting(each) for each in settings.retargeted])
        effect = "Only the limits changed, not the instructions."
        yield _finding("retargeted", f"The code was not recompiled for {chosen}. {effect}")
    if features := settings.unknown_features:
        hint = suggest(features[0][1:], known_features())
        unknown = f"No LLVM that rematviz knows has the feature {listed(features)}"
        yield _finding("unknown-feature", f"{unknown}, so it has no effect here.{hint}")
    if run_lines := settings.unused_run_lines:
        others = listed([f"{number} ({flags})" for number, flags in run_lines.items()])
        hint = f"For another, choose RUN line {others}."
        yield _finding("other-run-line", f"This follows one of the input's llc commands. {hint}")
    yield from map(_describe, caveats.about_opcodes(given))
    if "PHI" in caveats.opcodes_used(given.program.function):
        command = STOP_BEFORE_SCHEDULER.replace("CPU", given.subtarget.processor.name)
        form = "This MIR still has PHIs, a form that the stage never sees"
        yield _finding("ssa-form", f"{form}, so LLVM's figures will differ. Use: {command}")
    if undefined := caveats.read_but_never_defined(given.program):
        message = say("Read but never defined, and so not counted: {}.", register_list(undefined))
        yield _finding("undefined-register", message)


def _retargeting(setting: Retargeting) -> str:
    if setting.name is SettingName.TARGET:
        return f"{setting.value} instead of {setting.replaced}"
    if setting.name is SettingName.LDS:
        return f"{setting.value} bytes of LDS"
    return f"{setting.name} {setting.value}"


def about_the_build(
    settings: Settings, build: finish.Finished | None, built: Built | None, *, is_from_triton: bool
) -> Iterator[schema.Finding]:
    if settings.dynamic_lds_bytes is None:
        unknown = "The launch sets the size of its LDS, which may lower the occupancy."
        other = ", or upload the kernel's folder in Triton's cache" if is_from_triton else ""
        yield _finding("dynamic-lds", f"{unknown} Give the total bytes{other}.")
    if built and built.occupancy == 0:
        message = "Not even one work-group fits, so a launch at that size fails."
        yield _finding("cannot-launch", message)
    if isinstance(build, finish.CalleesUndefined):
        yield _finding(warnings.UndefinedCallees.code, undefined_callees_message(build.names))
    elif build and not isinstance(build, Assembled):
        message = f"All figures are from before allocation, since {why_unbuilt(build).rstrip('.')}."
        yield _finding(warnings.NotBuilt.code, message)


def undefined_callees_message(names: Sequence[str]) -> str:
    callees = listed([name[:_LONGEST_QUOTE] for name in names], most=3)
    return (
        f"It calls {callees}, which nothing defines, so the linked kernel will have other figures. "
        "To get ROCm's device libraries, install ROCm or run rematviz setup."
    )


def why_unbuilt(why: finish.Unbuilt) -> str:
    match why:
        case finish.Refused():
            return f"{why.compiler} could not finish this function: {why.message}"
        case finish.Unreadable():
            return f"the assembly of {why.compiler} does not give {why.what}."
        case finish.CalleesMissing():
            return f"{why.compiler} could not be given the function together with its callees."
        case finish.CalleesUndefined():
            return f"it calls {listed(why.names)}, which nothing defines."
        case finish.NotItsCommand():
            has = f"its RUN line has {listed(why.parts)}, which rematviz does not run for a file."
            hint = " Only the command line can pass any flag to llc."
            return has + hint if why.parts[-1][0] == "-" else has
    assert_never(why)


def _about_the_uncounted(result: FunctionResult) -> Iterator[schema.Finding]:
    """What the binary will need beyond the pressure, where no build has counted it."""
    stage = result.stage
    if limiter := result.figures.limiter:
        bank = BANK_OF_KEY[limiter.bank]
        peak = result.figures.regions[limiter.region].peak_rows[limiter.bank]
        live = stage.program.physical.general_registers_live(peak)
        if count := sum(name.startswith(caveats.PHYSICAL_PREFIXES[bank]) for name in live):
            message: str = say(
                "{registers} {are} live at the peak of {region} too. Pressure counts only virtual "
                "registers, as LLVM's does, so the allocated code needs more.",
                registers=plural(count, f"physical {bank_name(bank)}"),
                are=agreeing(count, "is", "are"),
                region=region(limiter.region),
            )
            yield _finding("physical-registers", message)
    if calls := result.uncounted.calls:
        message = (
            f"The function makes {plural(calls, 'call')}. A kernel needs its callees' registers "
            "too, and these figures leave them out, so the binary may have fewer waves."
        )
        yield _finding("callees-not-counted", message)
    for bank, named in result.uncounted.named.items():
        alone = Pressure(*(named if each is bank else 0 for each in Bank))
        waves = stage.given.limits.occupancy([alone])
        if waves < stage.occupancy:
            message = (
                f"An instruction names {bank_name(bank)} {named - 1} outright, as inline asm does. "
                "Pressure leaves that out, and it holds the binary to at most "
                f"{waves_phrase(waves)}."
            )
            yield _finding("physical-registers", message)
    if (halves := result.uncounted.halves) > 1:
        message = (
            f"{halves} of the registers at the peak have 16 bits. Each counts as a whole VGPR, as "
            f"in LLVM, but two can share one, so the binary may need up to {halves // 2} fewer."
        )
        yield _finding("half-registers", message)


def _about_the_compiler(
    result: FunctionResult, agreement: Agreement, compiler: str
) -> Iterator[schema.Finding]:
    decision = result.decision
    models_llvm = result.policy.models_llvm
    # The policy's moves depend on the order that the stage received, which two versions lack.
    is_as_released = models_llvm and not result.order.given.what_if.is_asked
    if is_as_released and decision.decider is not Decider.DIFFERENCE:
        policy = policy_as_run(result)
        sides = ((compiler, agreement.only_compiler), (policy, agreement.only_policy))
        if parts := [say("only {} moves {}", who, register_list(own)) for who, own in sides if own]:
            message = say("The compiler and the policy differ: {}.", join(parts, "; "))
            yield _finding("compiler-disagrees", message)
        theirs = agreement.outcome.recorded_occupancy
        ours = decision.own.recorded_occupancy
        if theirs and ours and theirs != ours:
            said = f"{compiler} records {waves_phrase(theirs)} after rescheduling"
            yield _finding("compiler-records-other", f"{said}, where {policy} alone gives {ours}.")
    if decision.check_prefix:  # Their moves are shown in an order that the stage never saw.
        return
    if decision.decider is not Decider.POLICY or (models_llvm and agreement.has_same_moves):
        yield from _about_rescheduling(agreement, result.stage, compiler)


def _about_rescheduling(
    agreement: Agreement, stage: StageResult, compiler: str
) -> Iterator[schema.Finding]:
    """`stage` must have the compiler's moves, so that only the order can be to blame."""
    theirs = agreement.outcome.pressures
    budget = stage.given.limits.spill_budget
    if not agreement.occupancy:
        return
    if agreement.occupancy < stage.occupancy:
        budget = stage.given.subtarget.exact_budget_for_waves(stage.occupancy)
    elif budget.worst_excess(theirs) <= budget.worst_excess(stage.pressures):
        return
    worst = max(stage.program.regions.by_index, key=lambda each: budget.excess(theirs[each.index]))
    after = amount(theirs[worst.index], budget)
    before = amount(stage.pressures[worst.place], budget, like=theirs[worst.index])
    opening = f"Rescheduling made things worse: {compiler} keeps an order that takes"
    change = (
        f"from {before.used} to {amount_phrase(after)}, for {waves_phrase(agreement.occupancy)}."
    )
    yield _finding("reschedule-worse", join([opening, region(worst.index, after.bank), change]))


def _message(warning: Finding, compiler: str) -> str:
    match warning:
        case warnings.UnknownOpcodes():
            affected = plural(warning.instructions, "instruction")
            return (
                f"LLVM {warning.llvm_major} has no opcode {listed(warning.opcodes)} ({affected}). "
                "An unknown opcode is treated as not rematerializable."
            )
        case warnings.EarlyDump():
            return (
                "This dump is from several passes above the scheduler, so the stage will see other "
                "code. Use -print-before=machine-scheduler."
            )
        case warnings.SeveralBuilds(number, count, line):
            return (
                f"This is build {number} of {count} with this name, from line {line:,}. All are "
                "analysed for one target, and a dump does not say which it was compiled for."
            )
        case warnings.HunksLeftOut(lines):
            return (
                "The patch also changes functions that it shows only in part, which are not "
                f"analysed: at line {listed([f'{line:,}' for line in lines])}."
            )
        case Miscount():
            return _miscount(warning)
        case warnings.UnmarkedRegions(regions):
            return say(
                "LLVM overlooks {regions}, which {are} at the lowest occupancy too: an earlier "
                "stage wipes its record of such regions. No build prints that record, so it is "
                "worked out from the order of the code.",
                regions=region_list(regions),
                are=agreeing(len(regions), "is", "are"),
            )
        case warnings.SpillingNotSeen(regions, allowed):
            over = (
                f"{agreeing(len(regions), 'is', 'are')} over the {allowed} vector registers that "
                "the function may use: it pools VGPRs and AGPRs against twice that, even on a "
                "processor without AGPRs."
            )
            return join(["LLVM does not see that", region_list(regions), over])
        case warnings.OccupancyNotReached(recorded, reached):
            return f"LLVM records {waves_phrase(recorded)}, but the code reaches only {reached}."
        case warnings.CompilerFailed(run):
            why = _FAILURES.get(run.failure, run.message)
            return f"{run.version} could not schedule this function, so the uploaded order is used: {why.rstrip('.')}."
        case warnings.StageNotShown(run):
            why = _FAILURES.get(run.failure, run.message).rstrip(".")
            return (
                f"The stage's steps are not shown, because {run.version} cannot repeat them: "
                f"{why}. The pressure is that of the build's own final order. To step through the "
                "stage on the order before scheduling, choose the order as uploaded (as-is)."
            )
        case warnings.IrReplaced():
            return (
                f"{compiler} failed with the embedded IR, and got a stub with the same attributes. "
                "Without alias information it may order memory accesses differently."
            )
        case warnings.LogIncomplete(gap):
            why = _LOG_GAPS[gap]
            return f"The order before scheduling is used, and the policy decides, because {why}."
        case warnings.LogNotFollowed(lack):
            return _LOG_LACKS[lack]
        case warnings.LogDisagrees(differences):
            shown = map(_log_difference, differences[:_LOG_DIFFERENCES_SHOWN])
            return say("The log differs from this analysis: {}.", join(shown, "; "))
        case (
            warnings.ChecksChangeInstruction() | warnings.FlawedOutput() | warnings.VerifierFails()
        ):
            return broken_output_message(warning)
        case warnings.UnmatchedInstructions(in_later, in_earlier, line, text):
            return (
                f"{plural(in_later, 'instruction')} of the later version and {in_earlier:,} of the "
                f"earlier could not be matched, and are not checked. The first is at line {line} "
                f"of the {'later' if in_later else 'earlier'}: {shortened(text, _LONGEST_QUOTE)}"
            )
    raise TypeError(f"{type(warning).__name__} has no sentence")


def _miscount(warning: Miscount) -> str:
    bank = BANK_KEYS[warning.bank]
    stale = say(" (stale: {})", register_list(warning.stale_registers))
    return say(
        "In {regions} LLVM {cause}: it sees {counted} in {fullest}, where {live} are live{which}. "
        "Its decisions follow its own count.",
        regions=region_list(warning.regions, bank=bank),
        cause=_MISCOUNT_CAUSES[type(warning)],
        counted=f"{warning.counted} {bank_name(warning.bank)}s",
        fullest=region(warning.fullest, bank),
        live=warning.live,
        which=stale if isinstance(warning, warnings.StaleLiveIns) else "",
    )


def _log_difference(difference: LogDifference) -> str:
    match difference:
        case warnings.MovesOnlyInLog():
            return "it tells of moves, and the policy makes none"
        case warnings.OtherBudget(logged, ours):
            return (
                f"its target is {logged.sgpr} SGPRs and {logged.arch_vgpr} VGPRs, ours {ours.sgpr} "
                f"and {ours.vgpr} (a log names no processor, triple or work-group size: check those)"
            )
        case warnings.OtherObjective():
            return f"its objective is {difference.logged}, the policy's {difference.ours}"
        case warnings.OtherOutcome():
            if difference.log_rolls_back:
                return "it rolls back, and the policy does not"
            return "only the policy rolls back"
        case warnings.OtherCount():
            counts = f"it counts {tuple(difference.logged)} SGPRs, VGPRs and AGPRs"
            return say("{} in {}, we {}", counts, region(difference.region), tuple(difference.ours))
    assert_never(difference)


_FLAWS = {
    warnings.Flaw.DEAD_DEF_IS_READ: "marks a def as dead that is still read",
    warnings.Flaw.READ_IS_UNDEF: "marks a read as undef that needs its value",
    warnings.Flaw.READ_ABOVE_DEF: "reads a register above its def",
    warnings.Flaw.OTHER_SUCCESSORS: "gives its block other successors",
    warnings.Flaw.CROSSES_BOUNDARY: "stands on the other side of a terminator or another boundary",
}
BrokenOutput = warnings.ChecksChangeInstruction | warnings.FlawedOutput | warnings.VerifierFails


def broken_output_message(finding: BrokenOutput) -> str:
    if isinstance(finding, warnings.VerifierFails):
        return f"What the scheduler of {finding.compiler} leaves fails its machine verifier: {finding.message}."
    if isinstance(finding, warnings.FlawedOutput):
        text = shortened(" ".join(finding.row.text.split()), _LONGEST_QUOTE)
        return f"Line {finding.row.line} of the later version {_FLAWS[finding.flaw]}: {text}"
    return _changed_instruction_message(finding)


def _changed_instruction_message(change: warnings.ChecksChangeInstruction) -> str:
    checked, given = (
        row and shortened(" ".join(row.text.split()), _LONGEST_QUOTE)
        for row in (change.checked, change.given)
    )
    if not change.checked:
        fault = f"the CHECK lines lack {given}"
    else:
        fault = f"the CHECK line {change.checked.line} has {checked}, "
        if change.given:
            fault += f"where line {change.given.line} has {given}"
        else:
            fault += "which is no instruction of the input"
    doubt = "Either the compiler is wrong, or the lines are stale."
    return f"The scheduler only reorders and copies, but {fault}. {doubt}"
