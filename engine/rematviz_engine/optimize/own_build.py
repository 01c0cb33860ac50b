"""Before any plan: make sure that an upload can become a binary, and learn what the compiler builds by itself."""

import re
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from rematviz_engine.analysis.program import Program
from rematviz_engine.assess.built import describe_build
from rematviz_engine.errors import InputError
from rematviz_engine.explain.summary import why_there_is_no_stage
from rematviz_engine.explain.warnings import undefined_callees_message, why_unbuilt
from rematviz_engine.llvm.assembly import Assembled, Assembly
from rematviz_engine.llvm.compiler import (
    Compiler,
    CompilerError,
    CompilerLimitError,
    DirectBuild,
    llvm_major,
)
from rematviz_engine.llvm.finish import (
    Builder,
    CalleesUndefined,
    Finish,
    LossError,
    NotItsCommand,
    Refused,
    read_build,
)
from rematviz_engine.llvm.launch import fence_scopes
from rematviz_engine.llvm.order import moved_registers
from rematviz_engine.llvm.session import CompilerRun, FailedRun, schedule
from rematviz_engine.llvm.users_build import Lowered, own_processor
from rematviz_engine.mir.body import parse_function
from rematviz_engine.mir.ir import IrFunction, IrModule
from rematviz_engine.mir.source import FunctionSource, Module
from rematviz_engine.optimize.plans import (
    Caveat,
    FinishedByAnother,
    Incomplete,
    KeysLeftOut,
    NoDirectCompile,
    NoPlans,
    NoRoute,
    OtherInstructions,
)
from rematviz_engine.optimize.sentences import mismatch_sentence
from rematviz_engine.optimize.trials import OwnBuild, find_compilers_fault
from rematviz_engine.options.options import Options, parse_features, parse_target
from rematviz_engine.options.resolver import resolve_settings
from rematviz_engine.options.settings import SettingName
from rematviz_engine.pipeline.compilers import subject_as_built
from rematviz_engine.pipeline.task import Task, prepare_task
from rematviz_engine.pipeline.upload import Progress, Provenance, Upload, leave_out_kernel_twins
from rematviz_engine.remat.planner.plan import executed_instructions
from rematviz_engine.remat.policy_table import Choice, guess_from_compiler
from rematviz_engine.remat.stage_input import StageInput
from rematviz_engine.target.limits import WORK_GROUP_SIZE, integers
from rematviz_engine.target.processors import PROCESSORS

# What an analysis can shrug off, and a binary cannot: code from the wrong stage, or made for other
# settings.

CANNOT_FINISH = "cannot-finish"

_ALLOCATED = re.compile(r"^noVRegs: *true", re.M)
_IN_SSA = re.compile(r"^isSSA: *true", re.M)
_WAVE_SIZE = re.compile(r"\+wavefrontsize(32|64)")
_STOP_HERE = "Give its source or IR, or MIR from -stop-before=machine-scheduler."


def check_ir(ir: IrModule, options: Options, *, is_launch_known: bool) -> None:
    """A front end folds the processor, the wave size and the work-group's size into the code."""
    if ir.is_from_triton and not is_launch_known:
        message = "Triton's IR does not say whether to fuse multiplies and adds. Give the kernel's whole folder."
        raise InputError(message, CANNOT_FINISH)
    processor = own_processor(ir)
    if processor and options.target and parse_target(options.target).processor != processor:
        raise _made_for_other(SettingName.TARGET, "IR")
    asked = (
        [str(options.wave_size)]
        if options.wave_size
        else _WAVE_SIZE.findall(",".join(parse_features(options.features or "")))
    )
    for function in ir.functions.values():
        own = _WAVE_SIZE.findall(function.attributes.get("target-features", ""))
        own += [str(PROCESSORS[processor].wave_sizes[0])] if processor else []
        if asked and own and asked[-1] != own[0]:
            raise _made_for_other(SettingName.WAVE_SIZE, "IR")
        if options.work_group_size and not _allows_size(ir, function, options.work_group_size):
            message = (
                f"This code was made for another work-group size than {options.work_group_size}."
            )
            raise InputError(f"{message} Change that in its source.", CANNOT_FINISH)


def _allows_size(ir: IrModule, function: IrFunction, size: int) -> bool:
    """Triton states a range, and lays its kernel out for the largest."""
    sizes = integers(function.attributes.get(WORK_GROUP_SIZE))
    if len(sizes) != 2 or not function.convention:
        return True
    return size == sizes[1] if ir.is_from_triton else sizes[0] <= size <= sizes[1]


def check_mir(module: Module, tasks: Sequence[Task]) -> None:
    """Whatever passes is MIR that a compiler can finish as it stands."""
    lacking = module.ir.functions.keys() - {task.source.name for task in tasks}
    if lacking and not module.is_compiled:
        raise InputError(
            f"The IR defines {min(lacking)[:80]}, but its MIR is missing. {_STOP_HERE}",
            CANNOT_FINISH,
        )
    if len({task.uploaded.subtarget.processor for task in tasks}) > 1:
        raise InputError(
            "The functions are for several processors, and a binary is for one.", CANNOT_FINISH
        )
    for task in tasks:
        _check_lds(task)
    for task in () if module.is_compiled else tasks:
        if cause := _out_of_place(task, is_only=len(tasks) == 1):
            raise InputError(f"{task.source.name[:80]} is {cause}. {_STOP_HERE}", CANNOT_FINISH)
        if setting := _changed_setting(task):
            raise _made_for_other(setting, "MIR")


def _made_for_other(setting: SettingName, form: str) -> InputError:
    other = "other features" if setting is SettingName.FEATURES else f"another {setting}"
    message = f"This {form} was compiled for {other}, and would not run correctly. Compile its source again."
    return InputError(message, CANNOT_FINISH)


def _check_lds(task: Task) -> None:
    chosen = task.options.lds
    if chosen is None or task.options.function not in (None, task.source.name):
        return
    function = task.uploaded.program.function
    static = resolve_settings(
        task.module, function, replace(task.options, lds=None), task.policy.release
    ).lds_bytes
    if chosen < static:
        message = (
            f"{task.source.name[:80]} has {static:,} bytes of static LDS, and the LDS that "
            "you give includes those."
        )
        raise InputError(message, "invalid-option")


def _out_of_place(task: Task, is_only: bool) -> str | None:
    shapes = task.uploaded.program.function.shapes
    has_virtual_registers = any(shape.mentions for shape in shapes)
    if not has_virtual_registers and (is_only or _ALLOCATED.search(task.source.head)):
        return "already allocated"
    if any(shape.is_phi for shape in shapes) or (
        task.module.ir.functions and _IN_SSA.search(task.source.head)
    ):
        return "still in SSA form"
    return None


def _changed_setting(task: Task) -> SettingName | None:
    """One that instruction selection has relied on."""
    settings = task.uploaded.settings
    if changed := [each.name for each in settings.retargeted if each.name is not SettingName.LDS]:
        return changed[0]
    written = task.module.ir.functions.get(task.source.name)
    if written is None or "target-cpu" not in written.attributes:
        return None
    plain = replace(task.options, target=None, triple=None, features=None)
    own = resolve_settings(task.module, task.uploaded.program.function, plain, task.policy.release)
    if set(settings.features) != set(own.features):
        return SettingName.FEATURES
    return SettingName.TRIPLE if task.module.ir.triple and settings.triple != own.triple else None


@dataclass(frozen=True, slots=True, kw_only=True)
class StartingPoint:
    tasks: Mapping[str, Task]  # by name, as all that follows
    own: Sequence[OwnBuild]
    assembly: str  # the compiler's own
    builder: Builder
    caveats: Sequence[Caveat]
    no_plans: NoPlans | None = None


def find_starting_point(
    upload: Upload, provenance: Provenance, choice: Choice, progress: Progress
) -> StartingPoint:
    module = upload.module
    tasks = {source.name: _task(upload, source, choice) for source in reversed(module.functions)}
    tasks = dict(reversed(tasks.items()))  # A log can hold a function several times.
    check_mir(module, list(tasks.values()))
    if provenance.is_from_source:
        leave_out_kernel_twins(module)
    wanted = [tasks[name] for name in dict.fromkeys(source.name for source in module.functions)]
    if upload.lowered:
        progress(f"building with {upload.compilers[0].version}")
        return _from_users_build(upload.lowered, upload.compilers[0], tasks, wanted)
    return _from_uploaded_mir(upload, tasks, wanted, progress)


def _from_users_build(
    lowered: Lowered, compiler: Compiler, tasks: Mapping[str, Task], wanted: Sequence[Task]
) -> StartingPoint:
    own = lowered.own
    if isinstance(own, Refused):
        raise InputError(f"{own.compiler} could not build this: {own.message}", "compiler-failed")
    ir = wanted[0].module.ir
    builder = Builder(compiler, ir, list(map(subject_as_built, tasks.values())), own.assembly)
    runs: Sequence[CompilerRun | None] = [None] * len(wanted)
    no_plans: NoPlans | None = None
    if lowered.explaining is None:
        no_plans = NoRoute(lowered.why_unexplained)
    elif "-O0" in lowered.llc_flags:
        no_plans = NoRoute(why_there_is_no_stage(lowered))
    else:
        with ThreadPoolExecutor(1) as pool:
            unmoved = pool.submit(builder.differing_from_direct)
            try:
                runs = _schedule(compiler, wanted)
                if differing := unmoved.result():
                    no_plans = OtherInstructions(compiler.version, own.compiler, differing)
            except LossError as error:
                no_plans = NoRoute(mismatch_sentence(error.mismatch))
            except CompilerLimitError as error:
                raise InputError(
                    f"{compiler.version} could not finish its MIR: {error}.", "limit"
                ) from None
            except CompilerError as error:
                no_plans = NoRoute(
                    f"{compiler.version} cannot finish its MIR: {str(error).rstrip('.')}."
                )
    return StartingPoint(
        tasks=tasks,
        own=_own_builds(wanted, runs, own),
        assembly=own.assembly,
        builder=builder,
        caveats=[] if "amdhsa" in builder.target.triple else [Incomplete.NOT_HSA],
        no_plans=no_plans,
    )


def _from_uploaded_mir(
    upload: Upload, tasks: Mapping[str, Task], wanted: Sequence[Task], progress: Progress
) -> StartingPoint:
    """Its own build is what the first compiler that can makes of it."""
    module = upload.module
    refusals = []
    for compiler in upload.compilers:
        progress(f"building with {compiler.version}")
        builder = Builder(compiler, module.ir, list(map(subject_as_built, tasks.values())), None)
        try:
            runs = _schedule(compiler, wanted)
            baseline = _from_mir(builder)
        except CompilerError as error:
            refusals.append(f"{compiler.version} cannot finish this MIR: {str(error).rstrip('.')}.")
            continue
        return StartingPoint(
            tasks=tasks,
            own=_own_builds(wanted, runs, baseline),
            assembly=baseline.assembly,
            builder=builder,
            caveats=list(_caveats_of_mir(module, wanted, builder)),
        )
    lacks_triton = module.ir.is_from_triton and not any(
        "Triton" in each.version for each in upload.compilers
    )
    hint = (
        " The Triton that made it can: install that beside rematviz (the extra `triton`)."
        if lacks_triton
        else ""
    )
    raise InputError(refusals[0] + hint, "compiler-failed")


def _from_mir(builder: Builder) -> DirectBuild:
    try:
        return DirectBuild(builder.compiler.version, builder.build({}, Finish.RESCHEDULED).assembly)
    except LossError as error:
        raise InputError(
            f"{mismatch_sentence(error.mismatch)} Give its source or IR.", CANNOT_FINISH
        ) from None


def _task(upload: Upload, source: FunctionSource, choice: Choice) -> Task:
    try:
        return prepare_task(
            upload.module, source.name, source, parse_function(source), upload.options, choice
        )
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


def _own_builds(
    tasks: Sequence[Task], runs: Sequence[CompilerRun | None], build: DirectBuild
) -> list[OwnBuild]:
    assembly = Assembly(build.compiler, build.assembly)
    found = (_own_build(task, run, assembly) for task, run in zip(tasks, runs, strict=True))
    return list(filter(None, found))


def _own_build(task: Task, run: CompilerRun | None, assembly: Assembly) -> OwnBuild | None:
    """None for a callee of which the assembly gives no figures."""
    given = _given(task, run) if run else task.uploaded
    name = task.source.name
    assembled = read_build(assembly, name, given.settings)
    if isinstance(assembled, CalleesUndefined):
        raise InputError(
            f"{name[:80]} cannot be run. {undefined_callees_message(assembled.names)}",
            "undefined-callee",
        )
    if not isinstance(assembled, Assembled):
        if given.settings.convention or isinstance(assembled, NotItsCommand):
            raise InputError(
                f"{name[:80]} has no figures, since {why_unbuilt(assembled)}", CANNOT_FINISH
            )
        return None
    output = given.program.other_version(run.output) if run else given.program
    has_moves = run and moved_registers(given.program, output, run.registers)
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
    return replace(
        given, settings=resolve_settings(task.module, entry.function, task.options, release)
    )


def _caveats_of_mir(module: Module, tasks: Sequence[Task], builder: Builder) -> Iterator[Caveat]:
    """There is no direct compile to hold its build against."""
    compiler = builder.compiler.version
    maker = None if module.ir.is_from_triton else module.ir.clang_major
    if not all(task.source.name in module.ir.functions for task in tasks):
        yield Incomplete.NO_IR
    elif "amdhsa" not in builder.target.triple:
        yield Incomplete.NOT_HSA
    elif any(fence_scopes(module.ir, task.uploaded.program.function) is None for task in tasks):
        yield Incomplete.FENCE_SCOPES
    elif maker and maker != llvm_major(compiler):
        yield FinishedByAnother(f"clang {maker}", compiler)
    elif builder.unknown_keys:
        yield KeysLeftOut(compiler, builder.unknown_keys)
    else:
        yield NoDirectCompile()
