"""All that is asked of compilers for one upload: each function's order, and what is built from it."""

from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial

from rematviz_engine.analysis.program import Program
from rematviz_engine.errors import InputError
from rematviz_engine.llvm.adapt import Subject
from rematviz_engine.llvm.compiler import Compiler
from rematviz_engine.llvm.finish import Finished, finish
from rematviz_engine.llvm.likeness import have_the_same_flow
from rematviz_engine.llvm.session import Attempt, CompilerRun, FailedRun, Failure, schedule, verify
from rematviz_engine.mir.body import parse_function
from rematviz_engine.mir.source import Module
from rematviz_engine.options.resolver import resolve_settings
from rematviz_engine.pipeline.task import Task
from rematviz_engine.pipeline.upload import Progress, Upload

# A build that starts beside the scheduling is wasted unless that succeeds for all functions.
# In a long test it seldom does.
_MOST_BUILT_EARLY = 8


@dataclass(frozen=True, slots=True)
class CompilersWork:
    attempt: Attempt | None = None  # None where no compiler was asked
    await_build: Callable[[], Finished | None] = lambda: (
        None
    )  # The policy can run while the compiler still builds.


@contextmanager
def ask_compilers(
    tasks: Collection[Task], upload: Upload, progress: Progress, *, builds: bool = True
) -> Iterator[dict[Task, CompilersWork]]:
    """Only MIR is built here, as any other input has its own build. No compiler outlives the `with`."""
    module = upload.module
    compilers = upload.schedulers
    wanting = [task for task in tasks if task.wants_compiler and builds and not upload.own_assembly]
    attempts: dict[Task, Attempt] = {}
    with ThreadPoolExecutor(2) as pool:
        building = None
        if compilers and 0 < len(wanting) <= _MOST_BUILT_EARLY:
            building = pool.submit(_finish_with, compilers[0], wanting, module)
        if compilers and (ordered := [task for task in tasks if task.wants_order]):
            progress(f"scheduling with {compilers[0].version}")
            scheduled = schedule(compilers, module.ir, [task.subject for task in ordered])
            attempts = {
                task: _confirmed(task, each, upload)
                for task, each in zip(ordered, scheduled, strict=True)
            }
        if upload.options.follow_compiler and not upload.lowered:
            attempts |= _verified(attempts, module)
        by_compiler = _by_scheduler(wanting, attempts)
        if not (building and by_compiler == {compilers[0]: wanting}):
            building = pool.submit(_finish_with_each, by_compiler, module) if by_compiler else None

        def await_build(task: Task) -> Finished | None:
            if upload.own_assembly:
                return upload.own_assembly.read(task.source.name, task.uploaded.settings)
            if building is None:
                return None
            if not building.done():
                progress("building")
            return building.result().get(task)

        yield {
            task: CompilersWork(attempts.get(task), partial(await_build, task)) for task in tasks
        }


def _confirmed(task: Task, attempt: Attempt, upload: Upload) -> Attempt:
    """An llc's run stands for the scheduler of the user's build only if it gives the same code."""
    if upload.lowered is None or not isinstance(attempt, CompilerRun):
        return attempt
    real = upload.scheduled_functions.get(task.source.name)
    if real and have_the_same_flow(real.body, (row.text for row in attempt.output.rows)):
        return attempt
    return FailedRun(attempt.compiler.version, Failure.OTHER_CODE)


def _verified(attempts: dict[Task, Attempt], module: Module) -> dict[Task, Attempt]:
    verified: dict[Task, Attempt] = {}
    for compiler, tasks in _by_scheduler(list(attempts), attempts).items():
        messages = verify(compiler, module.ir, [task.subject for task in tasks])
        for task, message in zip(tasks, messages, strict=True):
            if isinstance(run := attempts[task], CompilerRun):
                verified[task] = replace(run, verifiers_message=message)
    return verified


def _by_scheduler(tasks: list[Task], attempts: dict[Task, Attempt]) -> dict[Compiler, list[Task]]:
    """Each function is built by the compiler that scheduled it."""
    by_compiler: dict[Compiler, list[Task]] = {}
    for task in tasks:
        if isinstance(attempt := attempts.get(task), CompilerRun):
            by_compiler.setdefault(attempt.compiler, []).append(task)
    return by_compiler


def _finish_with_each(
    by_compiler: dict[Compiler, list[Task]], module: Module
) -> dict[Task, Finished]:
    built: dict[Task, Finished] = {}
    for compiler, tasks in by_compiler.items():
        built |= _finish_with(compiler, tasks, module)
    return built


def _finish_with(compiler: Compiler, tasks: list[Task], module: Module) -> dict[Task, Finished]:
    subjects = [subject_as_built(task) for task in tasks]
    if any(subject.has_calls for subject in subjects):
        subjects += _possible_callees(tasks, module)
    return dict(zip(tasks, finish(compiler, module.ir, subjects), strict=False))


def subject_as_built(task: Task) -> Subject:
    """LDS that the user adds is dynamic, and no real compile knows of it."""
    program = task.uploaded.program
    if task.options.lds is None:
        return task.subject
    options = replace(task.options, lds=None)
    return replace(
        task.subject,
        settings=resolve_settings(task.module, program.function, options, task.policy.release),
    )


def _possible_callees(tasks: list[Task], module: Module) -> list[Subject]:
    """The upload's other functions, as far as they can be read."""
    taken = {task.source.name for task in tasks}
    options = replace(tasks[0].options, lds=None)
    callees = []
    for source in module.functions:
        if source.name not in taken:
            with suppress(InputError):
                function = parse_function(source)
                settings = resolve_settings(module, function, options, tasks[0].policy.release)
                callees.append(Subject(Program(function), settings))
    return callees
