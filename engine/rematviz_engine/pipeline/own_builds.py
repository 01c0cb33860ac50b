"""Before any plan: make sure that an upload can become a binary, and learn what the compiler builds by itself."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from rematviz_engine.analysis.program import Program
from rematviz_engine.assess.built import describe_build
from rematviz_engine.errors import InputError
from rematviz_engine.explain.waves import mismatch_sentence
from rematviz_engine.mir.body import parse_function
from rematviz_engine.mir.source import FunctionSource, Module
from rematviz_engine.optimizer.caveats import Caveat, FinishedByAnother, KeysLeftOut, NoDirectCompile, NotRunnable
from rematviz_engine.optimizer.trials import OwnBuild, find_compilers_fault
from rematviz_engine.pipeline.compiling import Progress, subject_as_built
from rematviz_engine.pipeline.finishable import CANNOT_FINISH, check_mir
from rematviz_engine.pipeline.reading import leave_out_kernel_twins
from rematviz_engine.pipeline.task import Task, prepare_task
from rematviz_engine.pipeline.upload import Provenance, Upload
from rematviz_engine.planner.cost import executed_instructions
from rematviz_engine.policy_choice import Choice, guess_from_compiler
from rematviz_engine.remat.stage_input import StageInput
from rematviz_engine.setup.resolver import resolve_settings
from rematviz_engine.toolchain.assembly import Assembled, Assembly
from rematviz_engine.toolchain.building import Builder, Finish, LossError
from rematviz_engine.toolchain.compiler import Compiler, CompilerError, DirectBuild, llvm_major
from rematviz_engine.toolchain.finishing import read_build
from rematviz_engine.toolchain.outcome import moved_registers
from rematviz_engine.toolchain.scheduling import CompilerRun, FailedRun, schedule


@dataclass(frozen=True, slots=True, kw_only=True)
class StartingPoint:
    tasks: Mapping[str, Task]  # by name, as all that follows
    own: Sequence[OwnBuild]
    assembly: str  # the compiler's own
    builder: Builder
    caveats: Sequence[Caveat]


def find_starting_point(upload: Upload, provenance: Provenance, choice: Choice, progress: Progress) -> StartingPoint:
    module = upload.module
    tasks = {source.name: _task(upload, source, choice) for source in reversed(module.functions)}
    tasks = dict(reversed(tasks.items()))  # A log can hold a function several times.
    check_mir(module, list(tasks.values()))
    subjects = [subject_as_built(task) for task in tasks.values()]
    if provenance.is_from_source:
        leave_out_kernel_twins(module)
    wanted = [tasks[name] for name in dict.fromkeys(source.name for source in module.functions)]
    direct = _build_directly(upload, provenance)
    refusals = []
    for compiler in upload.compilers[:1] if module.is_compiled else upload.compilers:
        progress(f"building with {compiler.version}")
        builder = Builder(compiler, module.ir, subjects, direct.assembly if direct else None)
        try:
            runs = _schedule(compiler, wanted)
            baseline = provenance.build or direct or _from_mir(builder)
        except CompilerError as error:
            refusals.append(f"{compiler.version} cannot finish this MIR: {str(error).rstrip('.')}.")
            continue
        assembly = Assembly(baseline.compiler, baseline.assembly)
        own = (_own_build(task, run, assembly) for task, run in zip(wanted, runs, strict=True))
        return StartingPoint(
            tasks=tasks,
            own=list(filter(None, own)),
            assembly=baseline.assembly,
            builder=builder,
            caveats=list(_caveats(module, wanted, builder, provenance, is_direct=bool(direct))),
        )
    lacks_triton = module.ir.is_from_triton and not any("Triton" in each.version for each in upload.compilers)
    hint = " The Triton that made it can: install that beside rematviz (the extra `triton`)." if lacks_triton else ""
    raise InputError(refusals[0] + hint, "compiler-failed")


def _build_directly(upload: Upload, provenance: Provenance) -> DirectBuild | None:
    """Not clang's where another LLVM takes its IR, since those two descriptors may differ for no loss."""
    if upload.lowered is None or (provenance.build and not provenance.is_from_source):
        return provenance.build
    try:
        return upload.lowered.build()
    except CompilerError as error:
        message = f"{upload.lowered.compiler.version} could not build this: {error}"
        raise InputError(message, "compiler-failed") from None


def _from_mir(builder: Builder) -> DirectBuild:
    try:
        return DirectBuild(builder.compiler.version, builder.build({}, Finish.RESCHEDULED).assembly)
    except LossError as error:
        raise InputError(f"{mismatch_sentence(error.mismatch)} Give its source or IR.", CANNOT_FINISH) from None


def _task(upload: Upload, source: FunctionSource, choice: Choice) -> Task:
    try:
        return prepare_task(upload.module, source.name, source, parse_function(source), upload.options, choice)
    except InputError as error:
        raise upload.module.locate(error) from None


def _schedule(compiler: Compiler, tasks: Sequence[Task]) -> list[CompilerRun]:
    """A stub in place of the IR would do for an analysis, but lose the kernel's arguments."""
    runs = []
    for attempt in schedule([compiler], tasks[0].module.ir, list(map(subject_as_built, tasks))):
        if isinstance(attempt, FailedRun):
            raise CompilerError(attempt.message or "its scheduler's output is not this code")
        if attempt.lost_ir:
            raise CompilerError("it cannot read the IR")
        runs.append(attempt)
    return runs


def _own_build(task: Task, run: CompilerRun, assembly: Assembly) -> OwnBuild | None:
    """None for a callee of which the assembly gives no figures."""
    given = _given(task, run)
    assembled = read_build(assembly, task.source.name, given.settings)
    if not isinstance(assembled, Assembled):
        if given.settings.convention:
            message = f"The assembly of {assembly.compiler} does not give {assembled.what} for {task.source.name[:80]}."
            raise InputError(message, CANNOT_FINISH)
        return None
    output = given.program.other_version(run.output)
    has_moves = moved_registers(given.program, output, run.registers)
    return OwnBuild(
        given=given,
        built=describe_build(assembled, given.settings),
        work=executed_instructions(output),
        fault=find_compilers_fault(given.program, output, given.settings) if has_moves else None,
        has_calls=subject_as_built(task).has_calls,
    )


def _given(task: Task, run: CompilerRun) -> StageInput:
    """`best` plans for the limits of the compiler that will judge it."""
    entry: Program = task.uploaded.program.other_version(run.entry)
    given = replace(task.uploaded, program=entry)
    if task.policy.models_llvm:
        return given
    release = guess_from_compiler(run.compiler.version).plausible[0].release
    return replace(given, settings=resolve_settings(task.module, entry.function, task.options, release))


def _caveats(
    module: Module, tasks: Sequence[Task], builder: Builder, provenance: Provenance, is_direct: bool
) -> Iterator[Caveat]:
    if not all(task.source.name in module.ir.functions for task in tasks):
        yield NotRunnable.NO_IR
    elif "amdhsa" not in tasks[0].uploaded.settings.triple:
        yield NotRunnable.NOT_HSA
    elif not is_direct:
        yield NoDirectCompile()
    compiler = builder.compiler
    if builder.unknown_keys:
        yield KeysLeftOut(compiler.version, builder.unknown_keys)
    made_by = llvm_major(provenance.clang) if provenance.clang else module.ir.clang_major
    if made_by and made_by != llvm_major(compiler.version):
        yield FinishedByAnother(provenance.clang or f"clang {made_by}", compiler.version)
