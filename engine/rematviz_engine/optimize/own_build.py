"""Before any plan: check that an upload can become a binary, and learn the compiler's own build.

An analysis can shrug off code from the wrong stage, or made for other settings. A binary cannot.
"""

import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from msgspec import Struct

from rematviz_engine.allocation.work import work_of
from rematviz_engine.assess.built import describe_build
from rematviz_engine.errors import InputError, invalid_option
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
from rematviz_engine.optimize import sentences
from rematviz_engine.optimize.sentences import (
    mismatch_sentence,
    no_plans_sentence,
    other_instructions_sentence,
)
from rematviz_engine.optimize.trials import OwnBuild, find_compilers_fault
from rematviz_engine.options.options import Options, parse_features, parse_target
from rematviz_engine.options.resolver import resolve_settings
from rematviz_engine.options.settings import SettingName
from rematviz_engine.pipeline.compilers import subject_as_built
from rematviz_engine.pipeline.task import Task, prepare_task
from rematviz_engine.pipeline.upload import Progress, Provenance, Upload, leave_out_kernel_twins
from rematviz_engine.remat.policy_table import Choice, guess_from_compiler
from rematviz_engine.remat.stage_input import StageInput
from rematviz_engine.target.limits import WORK_GROUP_SIZE, integers
from rematviz_engine.target.processors import PROCESSORS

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
    asked = [str(options.wave_size)]
    if not options.wave_size:
        asked = _WAVE_SIZE.findall(",".join(parse_features(options.features or "")))
    for function in ir.functions.values():
        own = _WAVE_SIZE.findall(function.attributes.get("target-features", ""))
        own += [str(PROCESSORS[processor].wave_sizes[0])] if processor else []
        if asked and own and asked[-1] != own[0]:
            raise _made_for_other(SettingName.WAVE_SIZE, "IR")
        if (size := options.work_group_size) and not _allows_size(ir, function, size):
            message = f"This code was made for another work-group size than {size}."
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
        message = f"The IR defines {min(lacking)[:80]}, but its MIR is missing. {_STOP_HERE}"
        raise InputError(message, CANNOT_FINISH)
    if len({task.uploaded.subtarget.processor for task in tasks}) > 1:
        message = "The functions are for several processors, and a binary is for one."
        raise InputError(message, CANNOT_FINISH)
    for task in tasks:
        _check_lds(task)
    for task in () if module.is_compiled else tasks:
        if cause := _out_of_place(task, is_only=len(tasks) == 1):
            raise InputError(f"{task.source.name[:80]} is {cause}. {_STOP_HERE}", CANNOT_FINISH)
        if setting := _changed_setting(task):
            raise _made_for_other(setting, "MIR")


def _made_for_other(setting: SettingName, form: str) -> InputError:
    other = "other features" if setting is SettingName.FEATURES else f"another {setting}"
    message = f"This {form} was compiled for {other}, and would not run correctly."
    return InputError(f"{message} Compile its source again.", CANNOT_FINISH)


def _check_lds(task: Task) -> None:
    chosen = task.options.lds
    if chosen is None or task.options.function not in (None, task.source.name):
        return
    function = task.uploaded.program.function
    plain = replace(task.options, lds=None)
    static = resolve_settings(task.module, function, plain, task.policy.release).lds_bytes
    if chosen < static:
        has = f"{task.source.name[:80]} has {static:,} bytes of static LDS"
        raise invalid_option(f"{has}, and the LDS that you give includes those.")


def _out_of_place(task: Task, is_only: bool) -> str | None:
    shapes = task.uploaded.program.function.shapes
    has_virtual_registers = any(shape.mentions for shape in shapes)
    if not has_virtual_registers and (is_only or _ALLOCATED.search(task.source.head)):
        return "already allocated"
    says_ssa = task.module.ir.functions and _IN_SSA.search(task.source.head)
    if says_ssa or any(shape.is_phi for shape in shapes):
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


class StartingPoint(Struct, frozen=True):
    tasks: Mapping[str, Task]  # by name
    own: Sequence[OwnBuild]
    assembly: str  # the compiler's own
    builder: Builder
    why_not_runnable: str | None  # The output is then for reading only.
    why_no_plans: str | None = None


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
    why_no_plans = None
    if lowered.explaining is None:
        why_no_plans = no_plans_sentence(lowered.why_unexplained)
    elif "-O0" in lowered.llc_flags:
        why_no_plans = no_plans_sentence(why_there_is_no_stage(lowered))
    else:
        version = compiler.version
        with ThreadPoolExecutor(1) as pool:
            unmoved = pool.submit(builder.differing_from_direct)
            try:
                runs = _schedule(compiler, wanted)
                if names := unmoved.result():
                    why_no_plans = other_instructions_sentence(version, own.compiler, names)
            except LossError as error:
                why_no_plans = no_plans_sentence(mismatch_sentence(error.mismatch))
            except CompilerLimitError as error:
                raise InputError(f"{version} could not finish its MIR: {error}.", "limit") from None
            except CompilerError as error:
                refusal = f"{version} cannot finish its MIR: {str(error).rstrip('.')}."
                why_no_plans = no_plans_sentence(refusal)
    why_not_runnable = None if "amdhsa" in builder.target.triple else sentences.NOT_HSA
    builds = _own_builds(wanted, runs, own)
    return StartingPoint(tasks, builds, own.assembly, builder, why_not_runnable, why_no_plans)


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
            assembly = builder.build({}, Finish.RESCHEDULED).assembly
        except LossError as error:
            message = f"{mismatch_sentence(error.mismatch)} Give its source or IR."
            raise InputError(message, CANNOT_FINISH) from None
        except CompilerError as error:
            refusals.append(f"{compiler.version} cannot finish this MIR: {str(error).rstrip('.')}.")
            continue
        builds = _own_builds(wanted, runs, DirectBuild(compiler.version, assembly))
        why_not_runnable = _why_not_runnable(module, wanted, builder)
        return StartingPoint(tasks, builds, assembly, builder, why_not_runnable)
    message = refusals[0]
    if module.ir.is_from_triton and not any("Triton" in each.version for each in upload.compilers):
        message += (
            " The Triton that made it can: install that beside rematviz (the extra `triton`)."
        )
    raise InputError(message, "compiler-failed")


def _task(upload: Upload, source: FunctionSource, choice: Choice) -> Task:
    try:
        function = parse_function(source)
        return prepare_task(upload.module, source.name, source, function, upload.options, choice)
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
        message = f"{name[:80]} cannot be run. {undefined_callees_message(assembled.names)}"
        raise InputError(message, "undefined-callee")
    if not isinstance(assembled, Assembled):
        if given.settings.convention or isinstance(assembled, NotItsCommand):
            message = f"{name[:80]} has no figures, since {why_unbuilt(assembled)}"
            raise InputError(message, CANNOT_FINISH)
        return None
    output = given.program.other_version(run.output) if run else given.program
    has_moves = run and moved_registers(given.program, output, run.registers)
    return OwnBuild(
        given=given,
        built=describe_build(assembled, given.settings),
        work=work_of(assembly, name),
        fault=find_compilers_fault(given.program, output, given.settings) if has_moves else None,
        has_calls=subject_as_built(task).has_calls,
    )


def _given(task: Task, run: CompilerRun) -> StageInput:
    """`best` plans for the limits of the compiler that will judge it."""
    entry = task.uploaded.program.other_version(run.entry)
    given = replace(task.uploaded, program=entry)
    if task.policy.models_llvm:
        return given
    release = guess_from_compiler(run.compiler.version).plausible[0].release
    settings = resolve_settings(task.module, entry.function, task.options, release)
    return replace(given, settings=settings)


def _why_not_runnable(module: Module, tasks: Sequence[Task], builder: Builder) -> str | None:
    """Of MIR that was uploaded. There is no direct compile to hold its build against."""
    compiler = builder.compiler.version
    maker = None if module.ir.is_from_triton else module.ir.clang_major
    if not all(task.source.name in module.ir.functions for task in tasks):
        return sentences.NO_IR
    if "amdhsa" not in builder.target.triple:
        return sentences.NOT_HSA
    if any(fence_scopes(module.ir, task.uploaded.program.function) is None for task in tasks):
        return sentences.UNKNOWN_FENCE_SCOPES
    if maker and maker != llvm_major(compiler):
        return sentences.other_finisher_sentence(f"clang {maker}", compiler)
    if builder.unknown_keys:
        return sentences.unknown_keys_sentence(compiler, builder.unknown_keys)
    return None
