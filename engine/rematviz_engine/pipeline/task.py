"""One function, parsed and with its settings: all that can be settled before a compiler runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from rematviz_engine.analysis.program import Program
from rematviz_engine.assess import warnings
from rematviz_engine.assess.result import Order, OrderSource
from rematviz_engine.assess.warnings import EarlyDump, HunksLeftOut, SeveralBuilds
from rematviz_engine.errors import InputError, invalid_option
from rematviz_engine.findings import Finding
from rematviz_engine.llvm.adapt import Subject
from rematviz_engine.llvm.compiler import llvm_major
from rematviz_engine.llvm.log import (
    LogGap,
    LoggedStage,
    explains_budget,
    order_at_entry,
    read_decisions,
)
from rematviz_engine.llvm.session import Attempt, CompilerRun, FailedRun
from rematviz_engine.mir.check_lines import UNUSABLE_CHECKS, CheckedCode, labelled_prefixes
from rematviz_engine.mir.machine_function import Function, Reg
from rematviz_engine.mir.source import FunctionSource, Module, RunLine
from rematviz_engine.options.options import Options, register_names
from rematviz_engine.options.resolver import resolve_settings
from rematviz_engine.options.run_lines import canonical_name, processor_of, run_lines_for
from rematviz_engine.options.settings import SettingName, Settings, Source, Sourced
from rematviz_engine.remat.policies.policy import Policy
from rematviz_engine.remat.policy_table import (
    Choice,
    Guess,
    choose_policy,
    guess_from_compiler,
    guess_from_log,
)
from rematviz_engine.remat.stage_input import StageInput, WhatIf

_HSA_TRIPLE = "amdgcn-amd-amdhsa"


@dataclass(frozen=True, eq=False, slots=True)
class Task:
    source: FunctionSource
    uploaded: StageInput  # in the order of the upload
    options: Options
    choice: Choice
    warnings: Sequence[Finding]  # about how it was read
    module: Module
    checks: CheckedCode | None = None  # to be replayed

    @property
    def policy(self) -> Policy:
        return self.choice.policy

    def under(self, choice: Choice) -> "Task":
        """The same function, with the limits and the count of another LLVM."""
        release = choice.policy.release
        if release == self.policy.release:
            return replace(self, choice=choice)
        program = self.uploaded.program.counted_as(release)
        settings = _settings(
            self.module, self.source, program.function, self.options, choice.policy
        )
        uploaded = replace(self.uploaded, program=program, uploaded=program, settings=settings)
        return replace(self, uploaded=uploaded, choice=choice)

    def as_scheduled(self, attempt: Attempt | None) -> "Task":
        """Which compiler can read a function is known only once they have been tried."""
        if not isinstance(attempt, CompilerRun):
            return self
        return self.under(
            choose_policy(self.options, guess_from_compiler(attempt.compiler.version))
        )

    @property
    def subject(self) -> Subject:
        return Subject(
            self.uploaded.program, self.uploaded.settings, is_dump=not self.source.is_yaml
        )

    @property
    def later_version(self) -> FunctionSource | None:
        """The one whose moves are to be replayed. A log takes its place."""
        return self.source.after if self.options.replay and not self.source.log else None

    @property
    def is_past_the_stage(self) -> bool:
        return self.options.already_scheduled or self.source.is_past_the_stage

    @property
    def wants_compiler(self) -> bool:
        """No compiler knows a log's order better than the log, and none schedules PHIs."""
        return not (
            self.source.log
            or self.later_version
            or self.checks
            or self.is_past_the_stage
            or self._has_phis
        )

    @property
    def wants_order(self) -> bool:
        """CHECK lines say what a compiler did, but only the order that the stage received says what a policy would."""
        return self.wants_compiler or bool(self.checks and not self._has_phis)

    @property
    def _has_phis(self) -> bool:
        return any(shape.is_phi for shape in self.uploaded.program.function.shapes)

    @property
    def hand_picked(self) -> set[str]:
        what_if = self.uploaded.what_if
        return {
            self.uploaded.program.registers.names[reg] for reg in (*what_if.force, *what_if.forbid)
        }


def guess_of_log(source: FunctionSource) -> Guess | None:
    logged = read_decisions(source.log) if source.log else None
    return guess_from_log(logged.dialect) if logged else None


def prepare_task(
    module: Module,
    key: str,
    source: FunctionSource,
    function: Function,
    options: Options,
    choice: Choice,
) -> Task:
    policy = choice.policy
    settings = _settings(module, source, function, options, policy)
    program = Program(function, release=policy.release)
    processor = settings.subtarget.processor
    if options.goal and options.goal > processor.max_waves:
        raise invalid_option(f"{processor.name} runs at most {processor.max_waves} waves/EU.")
    what_if = WhatIf(
        options.goal,
        _find(program, key, options.force),
        frozenset(_find(program, key, options.forbid)),
    )
    return Task(
        source,
        StageInput(program, program, settings, what_if=what_if),
        options,
        choice,
        list(_about_reading(module, source)),
        module,
    )


def _about_reading(module: Module, source: FunctionSource) -> Iterator[Finding]:
    number, builds = source.build
    if builds > 1:
        yield SeveralBuilds(number, builds, source.first_line)
    if source.is_early:
        yield EarlyDump()
    if module.hunks_left_out:
        yield HunksLeftOut(module.hunks_left_out)


def _settings(
    module: Module, source: FunctionSource, function: Function, options: Options, policy: Policy
) -> Settings:
    """A log names no triple, but its SGPR target shows whether there was a trap handler."""
    settings = resolve_settings(module, function, options, policy.release)
    if not source.log or settings.sources[SettingName.TRIPLE].source is not Source.ASSUMED:
        return settings
    with_hsa = resolve_settings(
        module, function, replace(options, triple=_HSA_TRIPLE), policy.release
    )
    if explains_budget(source.log, settings.limits) or not explains_budget(
        source.log, with_hsa.limits
    ):
        return settings
    return replace(
        with_hsa, sources={**with_hsa.sources, SettingName.TRIPLE: Sourced(_HSA_TRIPLE, Source.LOG)}
    )


def _find(program: Program, key: str, names: tuple[str, ...]) -> tuple[Reg, ...]:
    """A name that this function lacks may belong to another of the upload. NAME@KEY is one function's only."""
    if not names:
        return ()
    defined = {
        name: Reg(reg) for reg, name in enumerate(program.registers.names) if program.defs[reg]
    }
    own = (name.removesuffix(f"@{key}") for name in register_names(names))
    return tuple(dict.fromkeys(defined[name] for name in own if name in defined))


# Whose order a function is in when the stage receives it.


def settle_order(task: Task, attempt: Attempt | None, logged: LoggedStage | None) -> Order:
    if task.source.log:
        return _order_of_log(task, task.source.log, logged)
    if isinstance(attempt, CompilerRun):
        return _order_of_compiler(task, attempt)
    if isinstance(attempt, FailedRun):
        return Order(OrderSource.UPLOAD, task.uploaded, [warnings.CompilerFailed(attempt)])
    return Order(OrderSource.UPLOAD, task.uploaded, is_final=task.is_past_the_stage)


def _order_of_log(task: Task, log: list[str], logged: LoggedStage | None) -> Order:
    entry = order_at_entry(task.uploaded.program, log)
    if isinstance(entry, LogGap):
        return Order(OrderSource.UPLOAD, task.uploaded, [warnings.LogIncomplete(entry)])
    occupancy = logged.start_waves if logged else None
    given = replace(
        task.uploaded, program=task.uploaded.program.other_version(entry), occupancy=occupancy
    )
    return Order(OrderSource.LOG, given)


def _order_of_compiler(task: Task, run: CompilerRun) -> Order:
    occupancy = _occupancy_for(task, run)
    given = replace(
        task.uploaded, program=task.uploaded.program.other_version(run.entry), occupancy=occupancy
    )
    return Order(OrderSource.COMPILER, given, [warnings.IrReplaced()] if run.lost_ir else [])


def order_under(order: Order, task: Task, attempt: Attempt | None) -> Order:
    """The same order, for a task that has another policy."""
    if isinstance(attempt, CompilerRun):
        occupancy = _occupancy_for(task, attempt)
    else:
        occupancy = order.given.occupancy
    is_reordered = order.given.program is not order.given.uploaded
    program = (
        order.given.program.counted_as(task.policy.release)
        if is_reordered
        else task.uploaded.program
    )
    return replace(order, given=replace(task.uploaded, program=program, occupancy=occupancy))


def _occupancy_for(task: Task, run: CompilerRun) -> int | None:
    """Another LLVM counts, and rates SGPRs and LDS, in its own way. So its occupancy is not this policy's."""
    plausible = guess_from_compiler(run.compiler.version).plausible
    is_alike = (
        llvm_major(run.compiler.version) == task.policy.release.major
        or plausible[0].name == task.policy.name
    )
    return run.occupancy if is_alike else None


# A test's CHECK lines in the place of a compiler's output: which of them belong to which RUN line.

_PREFIXES_NAMED = 8
_LABEL_WITHIN = 50  # lines of a body


def offered_prefixes(module: Module, source: FunctionSource) -> list[str]:
    """Those under which the function's body has the scheduler's output."""
    if module.is_compiled or not any("-LABEL:" in line for line in source.body[:_LABEL_WITHIN]):
        return []
    runs = module.checked_run_lines
    usable = {prefix for run in runs if run.is_scheduler_alone for prefix in run.check_prefixes}
    return [prefix for prefix in labelled_prefixes(source) if prefix in usable or not runs]


def choose_run_lines(module: Module, prefix: str, options: Options) -> set[str]:
    """Leaves the module only the RUN lines of that prefix, and returns the prefixes that all of them check."""
    runs = module.checked_run_lines
    own = [run for run in runs if prefix in run.check_prefixes]
    if not runs and any(prefix in labelled_prefixes(source) for source in module.functions):
        return {prefix}
    if not own:
        raise InputError(
            f"No RUN line checks the prefix {prefix[:60]}. {_choices(module)}", UNUSABLE_CHECKS
        )
    own = [run for run in own if run.is_scheduler_alone]
    if not own:
        message = f"The lines of {prefix} show more than the machine scheduler's order and moves. {_choices(module)}"
        raise InputError(message, UNUSABLE_CHECKS)
    chosen = _for_target(own, options)
    module.run_lines = chosen
    return set.intersection(*(set(run.check_prefixes) for run in chosen))


def other_processors(module: Module, target: str) -> list[str]:
    """Those that the replayed lines were written for, unless `target` is among them."""
    named = dict.fromkeys(canonical_name(processor_of(run) or "") for run in module.run_lines)
    return [] if target in named or "" in named else list(named)


def _for_target(runs: Sequence[RunLine], options: Options) -> list[RunLine]:
    return (options.target and run_lines_for(canonical_name(options.target), runs)) or list(runs)


def _choices(module: Module) -> str:
    offered = dict.fromkeys(
        prefix for source in module.functions for prefix in offered_prefixes(module, source)
    )
    if offered:
        return f"Choose {' or '.join(list(offered)[:_PREFIXES_NAMED])}."
    return "This takes the lines that update_mir_test_checks.py writes for -run-pass=machine-scheduler."
