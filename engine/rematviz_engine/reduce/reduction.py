"""From an upload to a small lit test that keeps one thing that its analysis shows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from msgspec import Struct, structs

from rematviz_engine.analysis.program import Program
from rematviz_engine.assess.agreement import compare_moves
from rematviz_engine.assess.result import Origin
from rematviz_engine.errors import InputError, invalid_option, suggest
from rematviz_engine.explain.catalog import FINDING_CODES
from rematviz_engine.explain.summary import Identity
from rematviz_engine.llvm.compiler import VERIFY, Compiler, CompilerError, llvm_major
from rematviz_engine.llvm.log import read_decisions
from rematviz_engine.llvm.order import CompilerOutcome, moved_registers
from rematviz_engine.llvm.session import CompilerRun, schedule
from rematviz_engine.mir.body import parse_function
from rematviz_engine.mir.debug_info import DebugInfo
from rematviz_engine.mir.forms import read_module, split_documents
from rematviz_engine.mir.machine_function import Function, Reg
from rematviz_engine.options.options import Options, register_names
from rematviz_engine.pipeline.analyze import analyze_upload
from rematviz_engine.pipeline.compilers import CompilersWork, ask_compilers
from rematviz_engine.pipeline.function import analyze_function
from rematviz_engine.pipeline.task import Task, guess_of_log, prepare_task, settle_order
from rematviz_engine.pipeline.upload import (
    MAX_INSTRUCTIONS,
    Code,
    Progress,
    Provenance,
    Upload,
    leave_out_kernel_twins,
    read_upload,
    select_functions,
)
from rematviz_engine.reduce import printer, sentences
from rematviz_engine.reduce.claim import FINDINGS_WITH_NO_TEST, Claim, Observation, claim_of
from rematviz_engine.reduce.judge import Answer, Judge, Merit, Trial
from rematviz_engine.reduce.keep import Keep, Reduction, read_keep
from rematviz_engine.reduce.printer import FUNCTION_NAME, Printed, check_lines, run_line
from rematviz_engine.reduce.search import find_test
from rematviz_engine.reduce.seeds import Projector
from rematviz_engine.reduce.sketch import Frame, frame_of
from rematviz_engine.remat.events import SkipCause, Skipped
from rematviz_engine.remat.policies.policy import Policy
from rematviz_engine.remat.policy_table import choose_policy, guess_from_compiler

# Analyse the input, and each test on the way, as far as the reducer needs.


def observe(task: Task, work: CompilersWork, *, with_findings: bool) -> Observation:
    """The policy's own run, also where a log tells a compiler's."""
    logged = read_decisions(task.source.log) if task.source.log else None
    given = settle_order(task, work.attempt, logged).given
    policy = task.policy
    stage = (
        policy.skip(given, Skipped(SkipCause.ALREADY_SCHEDULED))
        if task.is_past_the_stage
        else policy.run(given)
    )
    agreement = None
    if isinstance(run := work.attempt, CompilerRun):
        moved = moved_registers(
            given.program, given.program.other_version(run.output), run.registers
        )
        agreement = compare_moves(
            CompilerOutcome(version=run.compiler.version, moved=moved), policy, stage
        )
    return Observation(stage, agreement, _findings(task, work) if with_findings else {})


def _findings(task: Task, work: CompilersWork) -> dict[str, str | None]:
    origin = Origin(
        ir=task.module.ir, debug=DebugInfo(""), read_lines=lambda file: [], is_compiled=False
    )
    record = analyze_function(
        Identity(task.source.name, FUNCTION_NAME), task, work, origin, compares=False
    )
    found: dict[str, str | None] = {}
    for finding in record.summary.findings:
        found.setdefault(finding.code, finding.register and finding.register.removeprefix("%"))
    return found


class PolicyBench(Struct, frozen=True, kw_only=True, dict=True):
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
            task = prepare_task(
                module, FUNCTION_NAME, source, function, options, choose_policy(options)
            )
            attempt = schedule([compiler], module.ir, [task.subject])[0] if compiler else None
            return observe(task, CompilersWork(attempt), with_findings=self.with_findings)
        except InputError:
            return None

    def answer(
        self, compiler: Compiler, printed: Printed, frame: Frame, register: str | None
    ) -> Answer:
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


def _read_answer(
    before: Program, output: Function, register: str | None, refusal: str | None
) -> Answer:
    """The test's registers have the numbers that LLVM gives them. Higher ones are its copies."""
    after = before.other_version(output)
    names = before.registers.names
    numbered = (
        (reg, int(name)) for reg, name in enumerate(output.registers.names) if name.isdigit()
    )
    as_ours = {Reg(reg): Reg(number) for reg, number in numbered if number < len(names)}
    moved = [names[reg] for reg in moved_registers(before, after, as_ours)]
    watched = [register] if register in names else moved
    opcodes = {row.shape.opcode for name in watched for row in before.defs[names.index(name)]}
    return Answer(refusal, check_lines(output, opcodes), moved)


_MOST_COMPILERS = 3
_DOES_NOT_HOLD = "nothing-to-keep"
_NO_TEST = "not-reduced"


def parse_keep(text: str) -> Keep:
    """As a string, the result is its usual spelling."""
    keep = read_keep(text)
    codes = [code for of_severity in FINDING_CODES.values() for code in of_severity]
    if keep.code and keep.code not in codes:
        raise invalid_option(f"There is no finding {keep.code}.{suggest(keep.code, codes)}")
    return keep


class _Case(Struct, frozen=True):
    """The function in which it holds."""

    task: Task
    work: CompilersWork
    claim: Claim


def reduce_upload(
    code: Code,
    options: Options,
    keep: Keep,
    *,
    compilers: Sequence[Compiler] = (),
    keeps_order: bool = False,
    provenance: Provenance | None = None,
    progress: Progress = lambda phase: None,
    max_instructions: int = MAX_INSTRUCTIONS,
) -> Reduction:
    """With `keeps_order`, no compiler schedules the input. One still runs the test."""
    if options.replay or options.after_checks is not None:
        raise invalid_option(sentences.NOT_A_REPLAY)
    provenance = provenance or Provenance()
    options = replace(options, follow_compiler=False, versions=False)
    upload = read_upload(
        code, options, compilers, provenance, progress, max_instructions, keeps_order=keeps_order
    )
    if upload.lowered and not upload.lowered.explaining:
        raise InputError(upload.lowered.why_unexplained, _NO_TEST)
    case = _find_case(upload, provenance, keep, keeps_order, progress)
    if keep.code in FINDINGS_WITH_NO_TEST:
        raise InputError(sentences.has_no_test(keep), _NO_TEST)
    run = case.work.attempt if isinstance(case.work.attempt, CompilerRun) else None
    fitting = sorted(
        compilers, key=lambda compiler: _rank(compiler, run, case.task.policy), reverse=True
    )
    bench = PolicyBench(
        original=case.task,
        compilers=fitting[:_MOST_COMPILERS],
        takes_compilers_order=bool(run),
        with_findings=bool(keep.code),
    )
    progress("reducing")
    trial = _search(case, bench)
    if trial is None:
        raise InputError(sentences.no_test_found(keep), _NO_TEST)
    progress("checking the test")
    reduction = _write(case, bench, trial)
    if not _is_shown(reduction, case.claim, trial, bench):
        raise InputError(sentences.no_test_found(keep), _NO_TEST)
    return reduction


def _rank(
    compiler: Compiler, run: CompilerRun | None, policy: Policy
) -> tuple[bool, bool, bool, int]:
    """The one that scheduled the input; then the policy's own; then a real llc, which is what lit will run."""
    is_own = guess_from_compiler(compiler.version).plausible[0].name == policy.name
    is_llc = "Triton" not in compiler.version
    return bool(run and compiler is run.compiler), is_own, is_llc, llvm_major(compiler.version)


def _find_case(
    upload: Upload, provenance: Provenance, keep: Keep, keeps_order: bool, progress: Progress
) -> _Case:
    tasks, reasons = _prepare(upload, provenance, progress)
    work = {} if keeps_order else _ask(tasks, upload, keep, progress)
    cases = []
    for task in tasks:
        progress("rematerializing")
        done = work.get(task, CompilersWork())
        task = task.as_scheduled(done.attempt)
        seen = observe(task, done, with_findings=bool(keep.code))
        if claim := claim_of(keep, seen):
            cases.append(_Case(task, done, claim))
        else:
            reasons[task.source.name] = sentences.why_it_does_not_hold(keep, seen, task.policy.name)
    if not cases:
        raise InputError(sentences.holds_in_none(keep, reasons), _DOES_NOT_HOLD)
    names = list(
        dict.fromkeys(case.task.source.name for case in cases)
    )  # Of namesakes, no flag could choose.
    if len(names) > 1:
        raise invalid_option(sentences.holds_in_several(keep, names))
    return cases[0]


def _prepare(
    upload: Upload, provenance: Provenance, progress: Progress
) -> tuple[list[Task], dict[str, str]]:
    """Also why each other function cannot be read."""
    module = upload.module
    options = upload.options
    if provenance.is_from_source:
        leave_out_kernel_twins(module)
    guess = upload.guess
    tasks = []
    errors = {}
    for identity, source in select_functions(module, options.function).items():
        progress("parsing and liveness")
        choice = choose_policy(options, guess_of_log(source) or guess)
        try:
            tasks.append(
                prepare_task(module, identity.key, source, parse_function(source), options, choice)
            )
        except InputError as error:
            errors[source.name] = module.locate(error)
    if not tasks:
        raise next(iter(errors.values()))
    picked = {name for task in tasks for name in task.hand_picked}
    for name in register_names((*options.force, *options.forbid)):
        if name.partition("@")[0] not in picked:
            raise invalid_option(sentences.not_defined(name))
    return tasks, {name: str(error) for name, error in errors.items()}


def _ask(
    tasks: Sequence[Task], upload: Upload, keep: Keep, progress: Progress
) -> dict[Task, CompilersWork]:
    """Only the findings depend on a build, which takes longer than all the rest."""
    wanting = [task for task in tasks if task.wants_compiler]
    with ask_compilers(wanting, upload, progress, builds=bool(keep.code)) as work:
        return work


def _search(case: _Case, bench: PolicyBench) -> Trial | None:
    given = case.claim.original.stage.given
    frame = frame_of(given.settings, given.uploaded.function.info)
    major = min(
        (llvm_major(each.version) for each in bench.compilers),
        default=case.task.policy.release.major,
    )
    is_dump = not case.task.source.is_yaml
    as_received = Projector(given.program, frame, major, is_dump=is_dump)
    as_uploaded = Projector(given.uploaded, frame, major, is_dump=is_dump)
    return find_test(Judge(case.claim, bench), as_received, as_uploaded)


def _write(case: _Case, bench: PolicyBench, trial: Trial) -> Reduction:
    claim = case.claim
    options = bench.options_for(trial.printed)
    compiler = bench.compiler.version if bench.compiler else None
    is_own = bench.is_policys_own_compiler
    confirmation = sentences.confirmation(claim, trial, compiler, options, is_policys_own=is_own)
    others = [each.version for each in bench.compilers[1:]]
    assert trial.witness is not None
    original, name = trial.witness
    reduction = Reduction(
        keep=str(claim.keep),
        function=case.task.source.name,
        mir="",
        register=name and f"%{name}",
        original_register=None if original is None else claim.original.spell(original),
        body_lines=trial.printed.body_lines,
        instructions_before=case.task.uploaded.program.function.instruction_count,
        sentence=sentences.kept_sentence(claim, trial, options, compiler),
        confirmation=confirmation + sentences.passes_with_others(claim, trial, others),
        compiler=compiler,
        is_verified=Merit.VERIFIED in trial.merits,
        is_confirmed=sentences.is_confirmed(claim, trial, is_policys_own=is_own),
        policy=options.policy,
        enable=list(options.enable),
        disable=list(options.disable),
        goal=options.goal,
        force=[f"%{name}" for name in options.force],
        forbid=[f"%{name}" for name in options.forbid],
        order="auto" if bench.takes_compilers_order else "as-is",
    )
    mir = (
        _head(reduction, trial, may_pin=is_own or _is_the_same_for_any_llvm(claim))
        + trial.printed.mir
    )
    confirmation = reduction.confirmation
    if trial.answer and trial.answer.refusal:  # It is no text of ours, so it stays out of the test.
        confirmation += f" {sentences.compilers_words(trial.answer.refusal)}"
    return structs.replace(reduction, mir=mir, confirmation=confirmation)


def _is_the_same_for_any_llvm(claim: Claim) -> bool:
    """Another LLVM's output can show that a register moves or stays, but no finding and no narrowing."""
    narrows = any(move.narrowed for move in claim.original.stage.moves)
    return claim.is_about_a_compiler or not (claim.keep.code or narrows)


def _head(reduction: Reduction, trial: Trial, *, may_pin: bool) -> str:
    """CHECK lines of a compiler that does otherwise would test the opposite of what is kept."""
    checks = trial.answer.checks if trial.answer else None
    is_borne_out = Merit.VERIFIED | Merit.COMPILER_AGREES in trial.merits
    checked = checks if is_borne_out and may_pin else None
    verifies = reduction.is_verified or checks is None
    paragraphs = sentences.comments(
        reduction, has_ballast=any(trial.sketch.ballast), has_checks=bool(checked)
    )
    run_line = printer.run_line(
        trial.sketch.frame.target, verifies=verifies, has_checks=bool(checked)
    )
    return f"{run_line}{printer.comment(paragraphs)}{checked or ''}\n"


def _is_shown(reduction: Reduction, claim: Claim, trial: Trial, bench: PolicyBench) -> bool:
    """By a whole analysis of the finished text, as a user would run it."""
    compilers = [bench.compiler] if bench.compiler and bench.takes_compilers_order else []
    record = analyze_upload(
        reduction.mir, bench.options_for(trial.printed), compilers=compilers
    ).records[0]
    if claim.keep.code:
        return any(finding.code == claim.keep.code for finding in record.summary.findings)
    assert trial.witness is not None
    reg = trial.seen.find(trial.witness.name)
    assert reg is not None
    shown = record.registers[reg]
    return shown is not None and trial.seen.fate(reg) in (None, shown.fate)
