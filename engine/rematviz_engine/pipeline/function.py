"""Analyse one function. Whose order it is in, who decides, and what a compiler did are settled apart."""

from dataclasses import replace

from msgspec import structs

from rematviz_engine.analysis.program import Program
from rematviz_engine.assess import warnings
from rematviz_engine.assess.agreement import about_log
from rematviz_engine.assess.result import Decider, Decision, Order, OrderSource, Origin, assess
from rematviz_engine.assess.warnings import LogLack
from rematviz_engine.errors import InputError
from rematviz_engine.explain.checks import describe_checks, other_target_note
from rematviz_engine.explain.policy_note import policy_note
from rematviz_engine.explain.summary import Identity
from rematviz_engine.explain.versions import describe_versions
from rematviz_engine.mir.body import parse_function
from rematviz_engine.pipeline.checks import offered_prefixes, other_processors
from rematviz_engine.pipeline.compiling import CompilersWork
from rematviz_engine.pipeline.ordering import settle_order
from rematviz_engine.pipeline.records import analysed_record, with_listings
from rematviz_engine.pipeline.replays import about_changed_checks, about_unmatched, follow_compiler
from rematviz_engine.pipeline.task import Task
from rematviz_engine.pipeline.versions import OtherVersions
from rematviz_engine.record.function_record import FunctionRecord
from rematviz_engine.record.schema import CheckLines
from rematviz_engine.remat.events import KeepGround, Kept, SkipCause, Skipped
from rematviz_engine.remat.policies.policy import Policy
from rematviz_engine.remat.policies.replay_difference import replay_difference
from rematviz_engine.remat.policies.replay_log import replay_log
from rematviz_engine.remat.result import StageResult
from rematviz_engine.toolchain.checked_output import checked_difference
from rematviz_engine.toolchain.log_decisions import LoggedStage, read_decisions
from rematviz_engine.toolchain.matching import Difference
from rematviz_engine.toolchain.naming import staying_registers
from rematviz_engine.toolchain.outcome import CompilerOutcome, moved_registers, recorded_occupancy, region_pressures
from rematviz_engine.toolchain.scheduling import CompilerRun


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
    outcome = _outcome_of_run(run, output, decision) if run and output else _outcome_of_replay(decision, difference)
    if task.options.follow_compiler and output and outcome:
        decision = follow_compiler(task.policy, decision, output, outcome)
    result = assess(task.policy, order, decision, outcome, done.await_build(), origin)
    record = analysed_record(identity, task.source, result, origin.debug)
    prefixes = offered_prefixes(task.module, task.source)
    summary = structs.replace(record.summary, policy_note=policy_note(task.choice), check_prefixes=prefixes)
    if decision.check_prefix and outcome:
        checks = _hold_against_policies(task, work, decision.check_prefix, outcome)
        summary = structs.replace(summary, checks=checks)
    if not (difference or task.is_past_the_stage):  # Neither shows the order that the stage received.
        others = OtherVersions(task, order, attempt)
        matching = others.find_match(result.agreement)
        versions = describe_versions(others.compare()) if compares else None
        summary = structs.replace(summary, matching_policy=matching, versions=versions)
    return with_listings(replace(record, summary=summary), result, origin, done, output)


def _hold_against_policies(task: Task, work: CompilersWork, prefix: str, outcome: CompilerOutcome) -> CheckLines:
    run = work.attempt if isinstance(work.attempt, CompilerRun) else None
    departures = OtherVersions(task, settle_order(task, run, None), run).departures(outcome)
    checks = describe_checks(prefix, departures, run.compiler.version if run else None)
    target = task.uploaded.settings.subtarget.processor.name
    note = other_target_note(prefix, other_processors(task.module, target), target)
    return structs.replace(checks, target_note=note)


def _decide(task: Task, order: Order, logged: LoggedStage | None, difference: Difference | None) -> Decision:
    policy = task.policy
    is_asked_to_differ = order.given.what_if.is_asked or not policy.models_llvm
    if order.source is OrderSource.LOG and not is_asked_to_differ:
        return _follow_log(logged, policy, policy.run(order.given))
    own = _run_policy(policy, order, task.is_past_the_stage)
    if difference:
        replayed = replay_difference(difference, policy, own)
        prefix = task.checks.prefix if task.checks else None
        doubts = about_changed_checks(difference) if prefix else []
        return Decision(Decider.DIFFERENCE, replayed, own, doubts or about_unmatched(difference), prefix)
    return Decision(Decider.POLICY, own, own)


def _follow_log(logged: LoggedStage | None, policy: Policy, own: StageResult) -> Decision:
    """Where the log does not have the moves, the policy decides, and a warning says so."""
    if logged is None:  # 1cc81891 prints nothing where it has nothing to do.
        doubts = [warnings.LogNotFollowed(LogLack.DECISIONS)] if own.objective.target_regions else []
        return Decision(Decider.POLICY, own, own, doubts)
    if logged.is_cut_short:
        return Decision(Decider.POLICY, own, own, [warnings.LogNotFollowed(LogLack.END)])
    if logged.lacks_moves:
        return Decision(
            Decider.POLICY, own, own, [warnings.LogNotFollowed(LogLack.MOVES), *about_log(logged, own, own)]
        )
    replayed = replay_log(logged, policy, own)
    doubts = [warnings.LogNotFollowed(LogLack.OUTCOME)] if logged.moves and not logged.objective else []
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
        return CompilerOutcome(version=None, moved=decision.shown.moved, may_be_rolled_back=is_untold)
    return None


def _difference(task: Task) -> Difference | None:
    earlier = task.uploaded.program
    later = task.later_version
    if task.checks:
        return checked_difference(earlier, task.checks)
    if later is None:
        return None
    has_webs = any("~" in name for name in earlier.registers.names)  # Then both must be split alike.
    try:
        program = earlier.other_version(parse_function(later, check_indices=False), splits_webs=has_webs)
    except InputError as error:
        raise InputError(f"In the later version, {error}", error.code) from None
    by_name = Difference(earlier, program)
    if not (has_webs and by_name.unmatched):
        return by_name
    by_structure = Difference(earlier, program, staying_registers(earlier.function, program.function, known={}))
    return min(by_name, by_structure, key=lambda difference: len(difference.unmatched))  # Webs get new names.
