"""One function, parsed and with its settings: all that can be settled before a compiler runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from rematviz_engine.analysis.program import Program
from rematviz_engine.assess.warnings import EarlyDump, HunksLeftOut, SeveralBuilds
from rematviz_engine.errors import InputError
from rematviz_engine.findings import Finding
from rematviz_engine.mir.check_lines import CheckedCode
from rematviz_engine.mir.machine_function import Function, Reg
from rematviz_engine.mir.source import FunctionSource, Module
from rematviz_engine.policy_choice import Choice, Guess, choose_policy, guess_from_compiler, guess_from_log
from rematviz_engine.remat.policies.policy import Policy
from rematviz_engine.remat.stage_input import StageInput, WhatIf
from rematviz_engine.setup.function_settings import SettingName, Settings, Source, Sourced
from rematviz_engine.setup.options import Options, register_names
from rematviz_engine.setup.resolver import resolve_settings
from rematviz_engine.toolchain.adapt import Subject
from rematviz_engine.toolchain.log_decisions import explains_budget, read_decisions
from rematviz_engine.toolchain.scheduling import Attempt, CompilerRun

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
        settings = _settings(self.module, self.source, program.function, self.options, choice.policy)
        uploaded = replace(self.uploaded, program=program, uploaded=program, settings=settings)
        return replace(self, uploaded=uploaded, choice=choice)

    def as_scheduled(self, attempt: Attempt | None) -> "Task":
        """Which compiler can read a function is known only once they have been tried."""
        if not isinstance(attempt, CompilerRun):
            return self
        return self.under(choose_policy(self.options, guess_from_compiler(attempt.compiler.version)))

    @property
    def subject(self) -> Subject:
        return Subject(self.uploaded.program, self.uploaded.settings, is_dump=not self.source.is_yaml)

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
        return not (self.source.log or self.later_version or self.checks or self.is_past_the_stage or self._has_phis)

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
        return {self.uploaded.program.registers.names[reg] for reg in (*what_if.force, *what_if.forbid)}


def guess_of_log(source: FunctionSource) -> Guess | None:
    logged = read_decisions(source.log) if source.log else None
    return guess_from_log(logged.dialect) if logged else None


def prepare_task(
    module: Module, key: str, source: FunctionSource, function: Function, options: Options, choice: Choice
) -> Task:
    policy = choice.policy
    settings = _settings(module, source, function, options, policy)
    program = Program(function, release=policy.release)
    processor = settings.subtarget.processor
    if options.goal and options.goal > processor.max_waves:
        raise InputError(f"{processor.name} runs at most {processor.max_waves} waves/EU.", "invalid-option")
    what_if = WhatIf(options.goal, _find(program, key, options.force), frozenset(_find(program, key, options.forbid)))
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


def _settings(module: Module, source: FunctionSource, function: Function, options: Options, policy: Policy) -> Settings:
    """A log names no triple, but its SGPR target shows whether there was a trap handler."""
    settings = resolve_settings(module, function, options, policy.release)
    if not source.log or settings.sources[SettingName.TRIPLE].source is not Source.ASSUMED:
        return settings
    with_hsa = resolve_settings(module, function, replace(options, triple=_HSA_TRIPLE), policy.release)
    if explains_budget(source.log, settings.limits) or not explains_budget(source.log, with_hsa.limits):
        return settings
    return replace(with_hsa, sources={**with_hsa.sources, SettingName.TRIPLE: Sourced(_HSA_TRIPLE, Source.LOG)})


def _find(program: Program, key: str, names: tuple[str, ...]) -> tuple[Reg, ...]:
    """A name that this function lacks may belong to another of the upload. NAME@KEY is one function's only."""
    if not names:
        return ()
    defined = {name: Reg(reg) for reg, name in enumerate(program.registers.names) if program.defs[reg]}
    own = (name.removesuffix(f"@{key}") for name in register_names(names))
    return tuple(dict.fromkeys(defined[name] for name in own if name in defined))
