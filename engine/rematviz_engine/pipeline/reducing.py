"""From an upload to a small lit test that keeps one thing that its analysis shows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from msgspec import structs

from rematviz_engine.errors import InputError, suggest
from rematviz_engine.explain import reductions
from rematviz_engine.explain.finding_codes import FINDING_CODES
from rematviz_engine.mir.body import parse_function
from rematviz_engine.pipeline.compiling import CompilersWork, ask_compilers
from rematviz_engine.pipeline.lowering import Code, Progress, Provenance, Upload, read_upload
from rematviz_engine.pipeline.reading import MAX_INSTRUCTIONS, leave_out_kernel_twins, select_functions
from rematviz_engine.pipeline.reducing_bench import PolicyBench, observe
from rematviz_engine.pipeline.task import Task, guess_of_log, prepare_task
from rematviz_engine.pipeline.upload import analyze_upload
from rematviz_engine.policy_choice import choose_policy, guess_from_compiler
from rematviz_engine.record.reduction import Reduction
from rematviz_engine.reducer import lit
from rematviz_engine.reducer.claim import FINDINGS_WITH_NO_TEST, Claim, claim_of
from rematviz_engine.reducer.frame import frame_of
from rematviz_engine.reducer.judge import Judge, Merit, Trial
from rematviz_engine.reducer.keep import Keep, read_keep
from rematviz_engine.reducer.projection import Projector
from rematviz_engine.reducer.search import find_test
from rematviz_engine.remat.policies.policy import Policy
from rematviz_engine.setup.options import Options, register_names
from rematviz_engine.toolchain.compiler import Compiler, llvm_major
from rematviz_engine.toolchain.scheduling import CompilerRun

_MOST_COMPILERS = 3
_DOES_NOT_HOLD = "nothing-to-keep"
_NO_TEST = "not-reduced"


def parse_keep(text: str) -> Keep:
    """As a string, the result is its usual spelling."""
    keep = read_keep(text)
    codes = [code for of_severity in FINDING_CODES.values() for code in of_severity]
    if keep.code and keep.code not in codes:
        raise InputError(f"There is no finding {keep.code}.{suggest(keep.code, codes)}", "invalid-option")
    return keep


@dataclass(frozen=True, slots=True)
class _Case:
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
        raise InputError(reductions.NOT_A_REPLAY, "invalid-option")
    provenance = provenance or Provenance()
    options = replace(options, follow_compiler=False, versions=False)
    upload = read_upload(code, options, compilers, provenance, progress, max_instructions, keeps_order=keeps_order)
    if upload.lowered and not upload.lowered.explaining:
        raise InputError(upload.lowered.why_unexplained, _NO_TEST)
    case = _find_case(upload, provenance, keep, keeps_order, progress)
    if keep.code in FINDINGS_WITH_NO_TEST:
        raise InputError(reductions.has_no_test(keep), _NO_TEST)
    run = case.work.attempt if isinstance(case.work.attempt, CompilerRun) else None
    fitting = sorted(compilers, key=lambda compiler: _rank(compiler, run, case.task.policy), reverse=True)
    bench = PolicyBench(
        original=case.task,
        compilers=fitting[:_MOST_COMPILERS],
        takes_compilers_order=bool(run),
        with_findings=bool(keep.code),
    )
    progress("reducing")
    trial = _search(case, bench)
    if trial is None:
        raise InputError(reductions.no_test_found(keep), _NO_TEST)
    progress("checking the test")
    reduction = _write(case, bench, trial)
    if not _is_shown(reduction, case.claim, trial, bench):
        raise InputError(reductions.no_test_found(keep), _NO_TEST)
    return reduction


def _rank(compiler: Compiler, run: CompilerRun | None, policy: Policy) -> tuple[bool, bool, bool, int]:
    """The one that scheduled the input; then the policy's own; then a real llc, which is what lit will run."""
    is_own = guess_from_compiler(compiler.version).plausible[0].name == policy.name
    is_llc = "Triton" not in compiler.version
    return bool(run and compiler is run.compiler), is_own, is_llc, llvm_major(compiler.version)


def _find_case(upload: Upload, provenance: Provenance, keep: Keep, keeps_order: bool, progress: Progress) -> _Case:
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
            reasons[task.source.name] = reductions.why_it_does_not_hold(keep, seen, task.policy.name)
    if not cases:
        raise InputError(reductions.holds_in_none(keep, reasons), _DOES_NOT_HOLD)
    names = list(dict.fromkeys(case.task.source.name for case in cases))  # Of namesakes, no flag could choose.
    if len(names) > 1:
        raise InputError(reductions.holds_in_several(keep, names), "invalid-option")
    return cases[0]


def _prepare(upload: Upload, provenance: Provenance, progress: Progress) -> tuple[list[Task], dict[str, str]]:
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
            tasks.append(prepare_task(module, identity.key, source, parse_function(source), options, choice))
        except InputError as error:
            errors[source.name] = module.locate(error)
    if not tasks:
        raise next(iter(errors.values()))
    picked = {name for task in tasks for name in task.hand_picked}
    for name in register_names((*options.force, *options.forbid)):
        if name.partition("@")[0] not in picked:
            raise InputError(reductions.not_defined(name), "invalid-option")
    return tasks, {name: str(error) for name, error in errors.items()}


def _ask(tasks: Sequence[Task], upload: Upload, keep: Keep, progress: Progress) -> dict[Task, CompilersWork]:
    """Only the findings depend on a build, which takes longer than all the rest."""
    wanting = [task for task in tasks if task.wants_compiler]
    with ask_compilers(wanting, upload, progress, builds=bool(keep.code)) as work:
        return work


def _search(case: _Case, bench: PolicyBench) -> Trial | None:
    given = case.claim.original.stage.given
    frame = frame_of(given.settings, given.uploaded.function.info)
    major = min((llvm_major(each.version) for each in bench.compilers), default=case.task.policy.release.major)
    is_dump = not case.task.source.is_yaml
    as_received = Projector(given.program, frame, major, is_dump=is_dump)
    as_uploaded = Projector(given.uploaded, frame, major, is_dump=is_dump)
    return find_test(Judge(case.claim, bench), as_received, as_uploaded)


def _write(case: _Case, bench: PolicyBench, trial: Trial) -> Reduction:
    claim = case.claim
    options = bench.options_for(trial.printed)
    compiler = bench.compiler.version if bench.compiler else None
    is_own = bench.is_policys_own_compiler
    confirmation = reductions.confirmation(claim, trial, compiler, options, is_policys_own=is_own)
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
        sentence=reductions.kept_sentence(claim, trial, options, compiler),
        confirmation=confirmation + reductions.passes_with_others(claim, trial, others),
        compiler=compiler,
        is_verified=Merit.VERIFIED in trial.merits,
        is_confirmed=reductions.is_confirmed(claim, trial, is_policys_own=is_own),
        policy=options.policy,
        enable=list(options.enable),
        disable=list(options.disable),
        goal=options.goal,
        force=[f"%{name}" for name in options.force],
        forbid=[f"%{name}" for name in options.forbid],
        order="auto" if bench.takes_compilers_order else "as-is",
    )
    mir = _head(reduction, trial) + trial.printed.mir
    confirmation = reduction.confirmation
    if trial.answer and trial.answer.refusal:  # It is no text of ours, so it stays out of the test.
        confirmation += f" {reductions.compilers_words(trial.answer.refusal)}"
    return structs.replace(reduction, mir=mir, confirmation=confirmation)


def _head(reduction: Reduction, trial: Trial) -> str:
    """CHECK lines of a compiler that does otherwise would test the opposite of what is kept."""
    checks = trial.answer.checks if trial.answer else None
    checked = checks if Merit.VERIFIED | Merit.COMPILER_AGREES in trial.merits else None
    verifies = reduction.is_verified or checks is None
    paragraphs = reductions.comments(reduction, has_ballast=any(trial.sketch.ballast), has_checks=bool(checked))
    run_line = lit.run_line(trial.sketch.frame.target, verifies=verifies, has_checks=bool(checked))
    return f"{run_line}{lit.comment(paragraphs)}{checked or ''}\n"


def _is_shown(reduction: Reduction, claim: Claim, trial: Trial, bench: PolicyBench) -> bool:
    """By a whole analysis of the finished text, as a user would run it."""
    compilers = [bench.compiler] if bench.compiler and bench.takes_compilers_order else []
    record = analyze_upload(reduction.mir, bench.options_for(trial.printed), compilers=compilers).records[0]
    if claim.keep.code:
        return any(finding.code == claim.keep.code for finding in record.summary.findings)
    assert trial.witness is not None
    reg = trial.seen.find(trial.witness.name)
    assert reg is not None
    shown = record.registers[reg]
    return shown is not None and trial.seen.fate(reg) in (None, shown.fate)
