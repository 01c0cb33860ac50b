"""Analyse one function. Whose order it is in, who decides, and what a compiler did are settled apart."""

from dataclasses import replace
from itertools import islice

from msgspec import structs

from rematviz_engine.allocation.account import account_for
from rematviz_engine.allocation.scratch import stack_variables
from rematviz_engine.allocation.values import Context
from rematviz_engine.analysis.program import Program
from rematviz_engine.assess import caveats, warnings
from rematviz_engine.assess.agreement import (
    Agreement,
    Departure,
    NetEffect,
    Patch,
    Rework,
    VersionRun,
    about_log,
    compare_moves,
    find_departure,
    without_each_patch,
)
from rematviz_engine.assess.caveats import named_registers
from rematviz_engine.assess.output import find_flaws
from rematviz_engine.assess.result import (
    Decider,
    Decision,
    FunctionResult,
    Order,
    OrderSource,
    Origin,
    assess,
)
from rematviz_engine.assess.warnings import LogLack
from rematviz_engine.attribution.causes import stored_roles
from rematviz_engine.attribution.sources import assembly_listing, files_named_in, mir_listing
from rematviz_engine.errors import InputError
from rematviz_engine.explain.allocation import with_allocation
from rematviz_engine.explain.notes import policy_note
from rematviz_engine.explain.step_json import build_outline
from rematviz_engine.explain.summary import (
    Identity,
    summarize,
    summarize_allocated,
    summarize_failure,
)
from rematviz_engine.explain.versions import describe_checks, describe_versions, other_target_note
from rematviz_engine.findings import Finding, Severity
from rematviz_engine.llvm.assembly import Assembled
from rematviz_engine.llvm.checked_output import checked_difference
from rematviz_engine.llvm.difference import Difference, staying_registers
from rematviz_engine.llvm.log import LoggedStage, read_decisions
from rematviz_engine.llvm.order import (
    CompilerOutcome,
    moved_registers,
    recorded_occupancy,
    region_pressures,
)
from rematviz_engine.llvm.session import Attempt, CompilerRun
from rematviz_engine.mir.body import parse_function
from rematviz_engine.mir.debug_info import DebugInfo, SourceLine
from rematviz_engine.mir.machine_function import Function, Instruction, Layout
from rematviz_engine.mir.source import FunctionSource
from rematviz_engine.pipeline.compilers import CompilersWork
from rematviz_engine.pipeline.task import (
    Task,
    offered_prefixes,
    order_under,
    other_processors,
    settle_order,
)
from rematviz_engine.record.flatten import flatten
from rematviz_engine.record.function_record import FunctionRecord
from rematviz_engine.record.schema import CheckLines, FunctionSummary
from rematviz_engine.record.source_map import SourceFile
from rematviz_engine.remat.events import KeepGround, Kept, SkipCause, Skipped
from rematviz_engine.remat.policies.policy import Policy
from rematviz_engine.remat.policies.replay import replay_difference, replay_log
from rematviz_engine.remat.policy_table import LLVMS, PROPOSED, Witness
from rematviz_engine.remat.result import StageResult
from rematviz_engine.remat.stage_input import StageInput, WhatIf
from rematviz_engine.target.processors import Release

# When a compiler's own moves are shown in place of a policy's, and what a replay cannot account
# for.


def follow_compiler(
    policy: Policy, decision: Decision, run: CompilerRun, output: Program, outcome: CompilerOutcome
) -> Decision:
    """The policy's steps give reasons, so they stay as long as they lead to the compiler's output."""
    own = decision.own
    difference = Difference(own.given.program, output)
    replayed = replay_difference(difference, policy, own)
    doubts = about_unmatched(difference)
    if run.verifiers_message:
        doubts.append(warnings.VerifierFails(run.compiler.version, run.verifiers_message))
    if compare_moves(outcome, policy, own).has_same_moves and _gist(replayed) == _gist(own):
        return Decision(decision.decider, own, own, doubts)
    return Decision(Decider.DIFFERENCE, replayed, own, doubts)


def _gist(stage: StageResult) -> tuple[set[str], int]:
    errors = {found.fault.code for found in stage.faults if found.fault.severity is Severity.ERROR}
    return errors, len(list(stage.program.rows()))


def about_unmatched(difference: Difference) -> list[Finding]:
    rows = difference.unmatched or difference.lost
    if not rows:
        return []
    return [
        warnings.UnmatchedInstructions(
            len(difference.unmatched), len(difference.lost), rows[0].line, rows[0].text
        )
    ]


def about_changed_checks(difference: Difference) -> list[Finding]:
    """One LLVM read the test and wrote its lines, so what has no match is no matter of spelling."""
    if difference.unmatched:
        checked = difference.unmatched[0]
        return [warnings.ChecksChangeInstruction(checked, _likest(checked, difference))]
    if recast := _with_another_class(difference):
        return [warnings.ChecksChangeInstruction(recast, difference.matches[recast])]
    effects = [
        row for row in difference.lost if not row.shape.defs
    ]  # The stage may delete a dead def.
    return [warnings.ChecksChangeInstruction(None, row) for row in effects[:1]]


def _likest(checked: Instruction, difference: Difference) -> Instruction | None:
    alike = (
        row
        for row in difference.lost
        if (row.block, row.shape.opcode) == (checked.block, checked.shape.opcode)
    )
    named = {difference.same.get(reg) for reg in checked.regs}
    return max(alike, key=lambda row: len(named.intersection(row.regs)), default=None)


def _with_another_class(difference: Difference) -> Instruction | None:
    """The first def that stayed, but now lies in another bank or has another size."""
    for row, twin in difference.matches.items():
        for slot in row.shape.defs:
            theirs = difference.after.registers.classes[row.regs[slot]]
            ours = difference.before.registers.classes[twin.regs[slot]]
            if not ours.shares_a_bank_with(theirs) or ours.dwords != theirs.dwords:
                return row
    return None


# Run other LLVMs than the chosen one on a function, all on the one order that is known.


class OtherVersions:
    """Each runs as it was released: without the user's switches and what-ifs."""

    def __init__(self, task: Task, order: Order, attempt: Attempt | None) -> None:
        self._task = task
        self._order = order
        self._attempt = attempt
        self._inputs: dict[Release, StageInput] = {}

    def _run(self, policy: Policy) -> StageResult:
        if policy.release not in self._inputs:
            task = self._task.under(replace(self._task.choice, policy=policy))
            given = order_under(self._order, task, self._attempt).given
            self._inputs[policy.release] = replace(given, what_if=WhatIf())
        return policy.run(self._inputs[policy.release])

    def find_match(self, agreement: Agreement | None) -> str | None:
        """Another policy that the compiler may be, and that makes its moves where the chosen one does not."""
        task = self._task
        is_plain = task.policy in LLVMS and not task.uploaded.what_if.is_asked
        if (
            not agreement
            or agreement.has_same_moves
            or not is_plain
            or task.choice.guess.witness is Witness.NONE
        ):
            return None
        others = (policy for policy in task.choice.guess.plausible if policy != task.policy)
        matching = (
            each
            for each in others
            if compare_moves(agreement.outcome, each, self._run(each)).has_same_moves
        )
        return next((policy.name for policy in matching), None)

    def departures(self, outcome: CompilerOutcome) -> list[Departure]:
        runs = ((policy, self._run(policy)) for policy in (*LLVMS, PROPOSED))
        return [
            find_departure(policy, own, compare_moves(outcome, policy, own), outcome.moved)
            for policy, own in runs
        ]

    def compare(self) -> list[VersionRun]:
        runs: list[VersionRun] = []
        for policy in (*LLVMS, PROPOSED):
            stage = self._run(policy)
            warnings = [
                *caveats.about_opcodes(stage.given),
                *caveats.about_llvms_counts(stage),
                *caveats.about_overlooked_regions(stage, policy),
                *caveats.about_recorded_occupancy(stage),
            ]
            patches = self._to_blame(runs[-1], policy, NetEffect.of(stage)) if runs else []
            runs.append(VersionRun(policy, stage, warnings, patches))
        return runs

    def _to_blame(self, previous: VersionRun, policy: Policy, effect: NetEffect) -> list[Patch]:
        """Found by trial: a patch whose removal brings the old result back, or else all whose removal matters."""
        before = NetEffect.of(previous.stage)
        if effect == before:
            return []
        without = {
            patch: NetEffect.of(self._run(rest))
            for patch, rest in without_each_patch(previous.policy, policy)
        }
        if decisive := [patch for patch, result in without.items() if result == before]:
            return decisive
        if type(policy) is not type(previous.policy):
            return [Rework.DESIGN]
        return [patch for patch, result in without.items() if result != effect] or [Rework.UNKNOWN]


# The record of a function that was analysed, is allocated already, or could not be read.


def analysed_record(
    identity: Identity, source: FunctionSource, result: FunctionResult, debug: DebugInfo
) -> FunctionRecord:
    stage = result.decision.shown
    summary = summarize(identity, result, has_later_dump=source.after is not None)
    outline = build_outline(result.figures, stage.events)
    record = flatten(stage, summary, outline, debug, numbered_by_llvm=source.numbered_by_llvm)
    record = replace(record, roles=stored_roles(result.at_peak))
    sources = result.sources
    return (
        replace(record, source_maps=[sources.map], files=sources.files) if sources.files else record
    )


def with_listings(
    record: FunctionRecord,
    result: FunctionResult,
    origin: Origin,
    work: CompilersWork,
    output: Program | None,
) -> FunctionRecord:
    """`output` is what the compiler's scheduler left."""
    if record.summary.phases and result.order.is_final:
        record = replace(
            record, rescheduled=mir_listing(result.decision.shown.given.uploaded, origin.debug)
        )
    elif record.summary.phases:
        record = replace(
            record, given=mir_listing(result.decision.shown.given.uploaded, origin.debug)
        )
    if output and isinstance(work.attempt, CompilerRun):
        debug = work.attempt.output_ir.debug.with_nodes_of(output.function.layout.head)
        record = replace(record, rescheduled=mir_listing(output, debug))
    if isinstance(build := work.await_build(), Assembled):
        record = _with_assembly(record, build, _context_of(result, origin))
    return record


def _with_assembly(record: FunctionRecord, build: Assembled, context: Context) -> FunctionRecord:
    lines = list(assembly_listing(build.code, [file.name for file in context.files]))
    summary = with_allocation(record.summary, account_for(build, lines, context))
    return replace(record, summary=summary, allocated=lines)


def _context_of(result: FunctionResult, origin: Origin) -> Context:
    program = result.decision.shown.given.program
    function = program.function
    stack = list(stack_variables(function.layout.head, function.name, origin.ir, origin.debug))
    if stack and (fuller := origin.fuller):
        head = next((each.head for each in fuller.functions if each.name == function.name), "")
        with_names = list(stack_variables(head, function.name, fuller.ir, fuller.ir.debug))
        if [each.size for each in with_names] == [each.size for each in stack]:
            stack = with_names
    frequencies: dict[SourceLine, float] = {}
    is_spilling = result.built and (result.built.vgpr_spills or result.built.sgpr_spills)
    for row in function.rows if is_spilling and result.sources.files else ():
        if not row.shape.is_debug and (location := origin.debug.location(row.text)):
            relative = program.frequencies[row.block] / program.frequencies[0]
            frequencies[location.innermost] = max(frequencies.get(location.innermost, 0), relative)
    return Context(
        files=result.sources.files,
        loop_starts=origin.debug.loop_starts,
        frequencies=frequencies,
        stack=stack,
    )


def allocated_record(
    identity: Identity, source: FunctionSource, function: Function, policy: Policy
) -> FunctionRecord:
    return _verbatim(source, summarize_allocated(identity, policy, named_registers(function)))


def built_record(
    source: FunctionSource, summary: FunctionSummary, build: Assembled | None
) -> FunctionRecord:
    if build is None:  # a binary
        return _verbatim(source, summary)
    files = [SourceFile(name, ()) for name in files_named_in(build.code)]
    return _with_assembly(_verbatim(source, summary), build, Context(files=files))


def failed_record(
    identity: Identity, source: FunctionSource, error: InputError, policy: Policy
) -> FunctionRecord:
    return _verbatim(source, summarize_failure(identity, policy, error))


def _verbatim(source: FunctionSource, summary: FunctionSummary) -> FunctionRecord:
    """It is printed back as it came."""
    return FunctionRecord(summary=summary, layout=[Layout(source.text(), [], "")])


def analyze_function(
    identity: Identity, task: Task, work: CompilersWork, origin: Origin, *, compares: bool
) -> FunctionRecord:
    """With `compares`, each of LLVM's versions runs on it too."""
    done = work if task.wants_compiler else replace(work, attempt=None)
    attempt = done.attempt
    run = attempt if isinstance(attempt, CompilerRun) else None
    output = task.uploaded.program.other_version(run.output) if run else None
    logged = read_decisions(task.source.log) if task.source.log else None
    difference = _difference(task)
    order = settle_order(task, attempt, logged)
    order = replace(order, warnings=[*task.warnings, *order.warnings])
    decision = _decide(task, order, logged, difference)
    outcome = (
        _outcome_of_run(run, output, decision)
        if run and output
        else _outcome_of_replay(decision, difference)
    )
    if task.options.follow_compiler and run and output and outcome:
        decision = follow_compiler(task.policy, decision, run, output, outcome)
    result = assess(task.policy, order, decision, outcome, done.await_build(), origin)
    record = analysed_record(identity, task.source, result, origin.debug)
    prefixes = offered_prefixes(task.module, task.source)
    summary = structs.replace(
        record.summary, policy_note=policy_note(task.choice), check_prefixes=prefixes
    )
    if decision.check_prefix and outcome:
        checks = _hold_against_policies(task, work, decision.check_prefix, outcome)
        summary = structs.replace(summary, checks=checks)
    if not (
        difference or task.is_past_the_stage
    ):  # Neither shows the order that the stage received.
        others = OtherVersions(task, order, attempt)
        matching = others.find_match(result.agreement)
        versions = describe_versions(others.compare()) if compares else None
        summary = structs.replace(summary, matching_policy=matching, versions=versions)
    return with_listings(replace(record, summary=summary), result, origin, done, output)


def _hold_against_policies(
    task: Task, work: CompilersWork, prefix: str, outcome: CompilerOutcome
) -> CheckLines:
    run = work.attempt if isinstance(work.attempt, CompilerRun) else None
    departures = OtherVersions(task, settle_order(task, run, None), run).departures(outcome)
    checks = describe_checks(prefix, departures, run.compiler.version if run else None)
    target = task.uploaded.settings.subtarget.processor.name
    note = other_target_note(prefix, other_processors(task.module, target), target)
    return structs.replace(checks, target_note=note)


def _decide(
    task: Task, order: Order, logged: LoggedStage | None, difference: Difference | None
) -> Decision:
    policy = task.policy
    is_asked_to_differ = order.given.what_if.is_asked or not policy.models_llvm
    if order.source is OrderSource.LOG and not is_asked_to_differ:
        return _follow_log(logged, policy, policy.run(order.given))
    own = _run_policy(policy, order, task.is_past_the_stage)
    if difference:
        replayed = replay_difference(difference, policy, own)
        prefix = task.checks.prefix if task.checks else None
        doubts = about_changed_checks(difference) if prefix else []
        if not (doubts or replayed.faults):  # A broken move would show here again.
            doubts += islice(find_flaws(difference), 1)
        return Decision(
            Decider.DIFFERENCE, replayed, own, doubts or about_unmatched(difference), prefix
        )
    return Decision(Decider.POLICY, own, own)


def _follow_log(logged: LoggedStage | None, policy: Policy, own: StageResult) -> Decision:
    """Where the log does not have the moves, the policy decides, and a warning says so."""
    if logged is None:  # 1cc81891 prints nothing where it has nothing to do.
        doubts = (
            [warnings.LogNotFollowed(LogLack.DECISIONS)] if own.objective.target_regions else []
        )
        return Decision(Decider.POLICY, own, own, doubts)
    if logged.is_cut_short:
        return Decision(Decider.POLICY, own, own, [warnings.LogNotFollowed(LogLack.END)])
    if logged.lacks_moves:
        return Decision(
            Decider.POLICY,
            own,
            own,
            [warnings.LogNotFollowed(LogLack.MOVES), *about_log(logged, own, own)],
        )
    replayed = replay_log(logged, policy, own)
    doubts = (
        [warnings.LogNotFollowed(LogLack.OUTCOME)] if logged.moves and not logged.objective else []
    )
    return Decision(Decider.LOG, replayed, own, [*doubts, *about_log(logged, replayed, own)])


def _run_policy(policy: Policy, order: Order, is_already_scheduled: bool) -> StageResult:
    if is_already_scheduled:
        return policy.skip(order.given, Skipped(SkipCause.ALREADY_SCHEDULED))
    return policy.run(order.given)


def _outcome_of_run(run: CompilerRun, output: Program, decision: Decision) -> CompilerOutcome:
    entry = decision.shown.given.program
    return CompilerOutcome(
        version=run.compiler.version,
        moved=moved_registers(entry, output, run.registers),
        recorded_occupancy=recorded_occupancy(run.output),
        pressures=region_pressures(entry, output),
    )


def _outcome_of_replay(decision: Decision, difference: Difference | None) -> CompilerOutcome | None:
    entry = decision.shown.given.program
    if difference:
        return CompilerOutcome(
            version=None,
            moved=decision.shown.moved,
            recorded_occupancy=recorded_occupancy(difference.after.function),
            pressures=region_pressures(entry, difference.after),
        )
    if decision.decider is Decider.LOG:
        last = decision.shown.events[-1]
        is_untold = isinstance(last, Kept) and last.ground is KeepGround.NOT_TOLD
        return CompilerOutcome(
            version=None, moved=decision.shown.moved, may_be_rolled_back=is_untold
        )
    return None


def _difference(task: Task) -> Difference | None:
    earlier = task.uploaded.program
    later = task.later_version
    if task.checks:
        return checked_difference(earlier, task.checks)
    if later is None:
        return None
    has_webs = any(
        "~" in name for name in earlier.registers.names
    )  # Then both must be split alike.
    try:
        program = earlier.other_version(
            parse_function(later, check_indices=False), splits_webs=has_webs
        )
    except InputError as error:
        raise InputError(f"In the later version, {error}", error.code) from None
    by_name = Difference(earlier, program)
    if not (has_webs and by_name.unmatched):
        return by_name
    by_structure = Difference(
        earlier, program, staying_registers(earlier.function, program.function, known={})
    )
    return min(
        by_name, by_structure, key=lambda difference: len(difference.unmatched)
    )  # Webs get new names.
