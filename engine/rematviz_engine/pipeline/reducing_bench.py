"""Analyse the input, and each test on the way, as far as the reducer needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from rematviz_engine.analysis.program import Program
from rematviz_engine.assess.agreement import compare_moves
from rematviz_engine.assess.result import Origin
from rematviz_engine.errors import InputError
from rematviz_engine.explain.summary import Identity
from rematviz_engine.mir.body import parse_function
from rematviz_engine.mir.debug_info import DebugInfo
from rematviz_engine.mir.envelope import split_documents
from rematviz_engine.mir.forms import read_module
from rematviz_engine.mir.machine_function import Function, Reg
from rematviz_engine.pipeline.compiling import CompilersWork
from rematviz_engine.pipeline.function import analyze_function
from rematviz_engine.pipeline.ordering import settle_order
from rematviz_engine.pipeline.task import Task, prepare_task
from rematviz_engine.policy_choice import choose_policy, guess_from_compiler
from rematviz_engine.reducer.claim import Observation
from rematviz_engine.reducer.frame import Frame
from rematviz_engine.reducer.judge import Answer
from rematviz_engine.reducer.lit import VERIFY, check_lines, run_line
from rematviz_engine.reducer.printing import FUNCTION_NAME, Printed
from rematviz_engine.remat.events import SkipCause, Skipped
from rematviz_engine.setup.options import Options
from rematviz_engine.toolchain.compiler import Compiler, CompilerError
from rematviz_engine.toolchain.log_decisions import read_decisions
from rematviz_engine.toolchain.outcome import CompilerOutcome, moved_registers
from rematviz_engine.toolchain.scheduling import CompilerRun, schedule


def observe(task: Task, work: CompilersWork, *, with_findings: bool) -> Observation:
    """The policy's own run, also where a log tells a compiler's."""
    logged = read_decisions(task.source.log) if task.source.log else None
    given = settle_order(task, work.attempt, logged).given
    policy = task.policy
    stage = policy.skip(given, Skipped(SkipCause.ALREADY_SCHEDULED)) if task.is_past_the_stage else policy.run(given)
    agreement = None
    if isinstance(run := work.attempt, CompilerRun):
        moved = moved_registers(given.program, given.program.other_version(run.output), run.registers)
        agreement = compare_moves(CompilerOutcome(version=run.compiler.version, moved=moved), policy, stage)
    return Observation(stage, agreement, _findings(task, work) if with_findings else {})


def _findings(task: Task, work: CompilersWork) -> dict[str, str | None]:
    origin = Origin(ir=task.module.ir, debug=DebugInfo(""), read_file=lambda path: None, is_compiled=False)
    record = analyze_function(Identity(task.source.name, FUNCTION_NAME), task, work, origin, compares=False)
    found: dict[str, str | None] = {}
    for finding in record.summary.findings:
        found.setdefault(finding.code, finding.register and finding.register.removeprefix("%"))
    return found


@dataclass(frozen=True, kw_only=True)
class PolicyBench:
    original: Task
    compilers: Sequence[Compiler]
    takes_compilers_order: bool
    with_findings: bool

    @property
    def compiler(self) -> Compiler | None:
        return next(iter(self.compilers), None)

    @property
    def is_planner(self) -> bool:
        return not self.original.policy.models_llvm

    @cached_property
    def is_policys_own_compiler(self) -> bool:
        if self.compiler is None or self.original.uploaded.what_if.is_asked:
            return False
        return guess_from_compiler(self.compiler.version).plausible[0] == self.original.policy

    def options_for(self, printed: Printed) -> Options:
        """The target is not among them: a test must say that itself."""
        options = self.original.options
        what_if = self.original.uploaded.what_if
        return Options(
            policy=self.original.policy.name,
            enable=options.enable,
            disable=options.disable,
            goal=options.goal,
            force=tuple(filter(None, map(printed.name_of, what_if.force))),
            forbid=tuple(filter(None, map(printed.name_of, sorted(what_if.forbid)))),
        )

    def as_written(self, printed: Printed, frame: Frame) -> Observation | None:
        return self._observe(printed, frame, self.options_for(printed), None)

    def under_compilers_policy(self, printed: Printed, frame: Frame) -> Observation | None:
        assert self.compiler is not None
        policy = guess_from_compiler(self.compiler.version).plausible[0]
        return self._observe(printed, frame, Options(policy=policy.name), None)

    def as_scheduled(self, printed: Printed, frame: Frame) -> Observation | None:
        return self._observe(printed, frame, self.options_for(printed), self.compiler)

    def _observe(
        self, printed: Printed, frame: Frame, options: Options, compiler: Compiler | None
    ) -> Observation | None:
        try:
            module = read_module(run_line(frame.target) + printed.mir)
            source = module.functions[0]
            function = parse_function(source)
            if not function.registers.names:  # It would be taken for allocated code.
                return None
            task = prepare_task(module, FUNCTION_NAME, source, function, options, choose_policy(options))
            attempt = schedule([compiler], module.ir, [task.subject])[0] if compiler else None
            return observe(task, CompilersWork(attempt), with_findings=self.with_findings)
        except InputError:
            return None

    def answer(self, compiler: Compiler, printed: Printed, frame: Frame, register: str | None) -> Answer:
        refusal = None
        for target in (frame.target._replace(flags=(*frame.target.flags, VERIFY)), frame.target):
            try:
                output = _only_function(compiler.schedule(printed.mir, target))
            except (CompilerError, InputError) as error:
                refusal = str(error) if refusal is None else refusal
            else:
                return _read_answer(Program(_only_function(printed.mir)), output, register, refusal)
        return Answer(refusal, None, ())


def _only_function(mir: str) -> Function:
    return parse_function(split_documents(mir).functions[0], check_indices=False)


def _read_answer(before: Program, output: Function, register: str | None, refusal: str | None) -> Answer:
    """The test's registers have the numbers that LLVM gives them. Higher ones are its copies."""
    after = before.other_version(output)
    names = before.registers.names
    numbered = ((reg, int(name)) for reg, name in enumerate(output.registers.names) if name.isdigit())
    as_ours = {Reg(reg): Reg(number) for reg, number in numbered if number < len(names)}
    moved = [names[reg] for reg in moved_registers(before, after, as_ours)]
    watched = [register] if register in names else moved
    opcodes = {row.shape.opcode for name in watched for row in before.defs[names.index(name)]}
    return Answer(refusal, check_lines(output, opcodes), moved)
