"""Analyse every function of an upload. One that cannot be read does not hide the others."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from rematviz_engine.errors import InputError
from rematviz_engine.explain.summary import Identity
from rematviz_engine.mir.body import parse_function
from rematviz_engine.mir.forms import is_llvm_ir
from rematviz_engine.mir.source import Module
from rematviz_engine.pipeline.function import analyze_function
from rematviz_engine.pipeline.reading import MAX_INSTRUCTIONS, pair_with_later, read_within_limits, select_functions
from rematviz_engine.pipeline.records import allocated_record, analysed_record, failed_record
from rematviz_engine.pipeline.result import Analysis
from rematviz_engine.pipeline.task import Task, prepare_task
from rematviz_engine.policy_table import POLICIES, resolve_policy
from rematviz_engine.record.function_record import FunctionRecord
from rematviz_engine.remat.policies.policy import Policy
from rematviz_engine.setup.options import Options, check_options, register_names
from rematviz_engine.setup.processor_choice import offered_targets
from rematviz_engine.toolchain.adapt import Subject
from rematviz_engine.toolchain.compiler import Compiler
from rematviz_engine.toolchain.from_ir import compile_ir
from rematviz_engine.toolchain.scheduling import Attempt, run_compiler

# Raise this with any change that can alter a result: it is part of an analysis's id.
MODEL_VERSION = 2

_SMALLEST_FUNCTION = "bb.0:\n  %0:vgpr_32 = V_MOV_B32_e32 0, implicit $exec\n  S_ENDPGM 0"

Progress = Callable[[str], None]


def check_choices(options: Options) -> Policy:
    """Refuse what is wrong whatever the input."""
    check_options(options)
    return resolve_policy(options.policy, options.enable, options.disable)


def warm_up() -> None:
    """Load the grammar and every policy's tables, so that no analysis has to."""
    for name in POLICIES:
        analyze_upload(_SMALLEST_FUNCTION, Options(target="gfx900", policy=name))


def analyze_upload(
    source: str,
    options: Options,
    *,
    after: str | None = None,
    compiler: Compiler | None = None,
    progress: Progress = lambda phase: None,
    max_instructions: int = MAX_INSTRUCTIONS,
) -> Analysis:
    policy = check_choices(options)
    is_ir = compiler is not None and is_llvm_ir(source)
    if compiler and is_ir:
        progress("compiling the IR")
        source = compile_ir(source, options, compiler)
    progress("reading")
    module = read_within_limits(source, max_instructions)
    if after is not None:
        pair_with_later(module, read_within_limits(after, max_instructions))
        options = replace(options, replay=True)
    elif options.replay and not any(function.after or function.log for function in module.functions):
        message = "There is nothing to replay: give a second file, or a dump with a before and an after."
        raise InputError(message, "invalid-option")
    records = _Batch(module, options, policy, progress).analyze(compiler)
    return Analysis(records, module.preamble, "ir" if is_ir else module.form, offered_targets(module))


class _Batch:
    def __init__(self, module: Module, options: Options, policy: Policy, progress: Progress) -> None:
        self._module = module
        self._options = options
        self._policy = policy
        self._progress = progress
        self._sources = select_functions(module, options.function)
        self._records: dict[Identity, FunctionRecord] = {}
        self._errors: dict[Identity, InputError] = {}

    def analyze(self, compiler: Compiler | None) -> list[FunctionRecord]:
        """All are parsed first, so that a compiler can schedule them in one run."""
        tasks = self._prepare()
        _check_hand_picked(self._options, tasks.values())
        attempts = self._schedule(tasks.values(), compiler) if compiler else {}
        self._finish(tasks, attempts)
        if len(self._errors) == len(self._sources):
            raise self._errors[next(iter(self._sources))]
        return [self._records[identity] for identity in self._sources]

    def _prepare(self) -> dict[Identity, Task]:
        tasks = {}
        for number, (identity, source) in enumerate(self._sources.items(), 1):
            self._progress(f"parsing and liveness, function {number} of {len(self._sources)}")
            with self._failing_alone(identity):
                function = parse_function(source)
                if any(shape.mentions for shape in function.shapes):
                    tasks[identity] = prepare_task(self._module, source, function, self._options, self._policy)
                else:
                    self._records[identity] = allocated_record(identity, source, function, self._policy)
        return tasks

    def _schedule(self, tasks: Collection[Task], compiler: Compiler) -> dict[Task, Attempt]:
        wanting = [task for task in tasks if task.wants_compiler]
        if wanting:
            self._progress(f"scheduling with {compiler.version}")
        subjects = [Subject(task.uploaded.program, task.uploaded.settings) for task in wanting]
        return dict(zip(wanting, run_compiler(compiler, self._module.ir, subjects), strict=True))

    def _finish(self, tasks: Mapping[Identity, Task], attempts: Mapping[Task, Attempt]) -> None:
        for number, identity in enumerate(self._sources, 1):
            if task := tasks.get(identity):
                self._progress(f"rematerializing, function {number} of {len(self._sources)}")
                with self._failing_alone(identity):
                    result = analyze_function(task, attempts.get(task))
                    self._records[identity] = analysed_record(identity, task.source, result, self._module.ir)

    @contextmanager
    def _failing_alone(self, identity: Identity) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self._errors[identity] = self._module.locate(error)
            self._records[identity] = failed_record(identity, self._sources[identity], error, self._policy)


def _check_hand_picked(options: Options, tasks: Collection[Task]) -> None:
    found = {name for task in tasks for name in task.hand_picked}
    missing = [name for name in register_names((*options.force, *options.forbid)) if name not in found]
    if tasks and missing:
        message = f"No function defines %{missing[0][:80]}, so it cannot be forced or forbidden."
        raise InputError(message, "invalid-option")
