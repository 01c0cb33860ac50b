"""Analyse every function of an upload. One that cannot be read does not hide the others."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from itertools import accumulate

from rematviz_engine.assess.result import Origin
from rematviz_engine.assess.sources import ReadFile
from rematviz_engine.errors import InputError
from rematviz_engine.explain.summary import Identity
from rematviz_engine.mir.body import parse_function
from rematviz_engine.mir.check_lines import read_check_lines
from rematviz_engine.mir.debug_info import DebugInfo
from rematviz_engine.mir.forms import is_llvm_ir
from rematviz_engine.mir.source import Module, in_compiled_mir
from rematviz_engine.pipeline.checks import choose_run_lines
from rematviz_engine.pipeline.compiling import CompilersWork, Progress, ask_compilers
from rematviz_engine.pipeline.function import analyze_function
from rematviz_engine.pipeline.reading import (
    MAX_INSTRUCTIONS,
    leave_out_kernel_twins,
    pair_with_later,
    read_within_limits,
    select_functions,
)
from rematviz_engine.pipeline.records import allocated_record, failed_record
from rematviz_engine.pipeline.result import Analysis
from rematviz_engine.pipeline.task import Task, guess_of_log, prepare_task
from rematviz_engine.policy_choice import NO_GUESS, Choice, Guess, choose_policy, guess_from_compiler
from rematviz_engine.policy_table import POLICIES
from rematviz_engine.record.function_record import FunctionRecord
from rematviz_engine.remat.policies.policy import Policy
from rematviz_engine.setup.options import Options, check_options, register_names
from rematviz_engine.setup.processor_choice import offered_targets
from rematviz_engine.toolchain.compiler import Compiler, DirectBuild, best_fit_first
from rematviz_engine.toolchain.from_ir import Lowered, lower_ir

# Raise this with any change that can alter a result: it is part of an analysis's id.
MODEL_VERSION = 6

_SMALL_FUNCTION = 300  # instructions
_MOST_COMPARED_UNASKED = 5000  # in one upload
_SMALLEST_FUNCTION = "bb.0:\n  %0:vgpr_32 = V_MOV_B32_e32 0, implicit $exec\n  S_ENDPGM 0"


def check_choices(options: Options) -> Policy:
    """Refuse what is wrong whatever the input."""
    check_options(options)
    return choose_policy(options).policy


def warm_up() -> None:
    """Load the grammar and every policy's tables, so that no analysis has to."""
    for name in POLICIES:
        analyze_upload(_SMALLEST_FUNCTION, Options(target="gfx900", policy=name))


@dataclass(frozen=True, slots=True, kw_only=True)
class Provenance:
    """What came with the upload, from whatever made it."""

    clang: str | None = None  # the one that compiled it, if it was source
    build: DirectBuild | None = None
    dynamic_lds_bytes: int | None = None
    read_file: ReadFile | None = None

    @property
    def is_from_source(self) -> bool:
        return self.clang is not None


@dataclass(frozen=True, slots=True)
class Upload:
    module: Module
    options: Options  # with what compiling the IR settled
    lowered: Lowered | None
    compilers: Sequence[Compiler]  # the best fit first


def read_upload(
    source: str | bytes,
    options: Options,
    compilers: Sequence[Compiler],
    provenance: Provenance,
    progress: Progress,
    max_instructions: int,
) -> Upload:
    """Bytes are bitcode."""
    policy = check_choices(options)
    lowered = None
    if isinstance(source, bytes) or (compilers and is_llvm_ir(source)):
        progress("compiling the IR")
        lowered = lower_ir(source, options, compilers, policy.release)
        source = lowered.mir
        options = replace(options, target=lowered.target.processor, llc_flags=lowered.target.flags)
    progress("reading")
    is_compiled = bool(lowered) or provenance.is_from_source
    try:
        module = read_within_limits(source, max_instructions)
    except InputError as error:
        raise (in_compiled_mir(error) if is_compiled else error) from None
    module.is_compiled = is_compiled
    module.dynamic_lds_bytes = provenance.dynamic_lds_bytes
    ranked = best_fit_first(compilers, module.ir, policy.release)
    ranked.sort(key=lambda compiler: not (lowered and compiler is lowered.compiler))
    return Upload(module, options, lowered, ranked)


def analyze_upload(
    source: str | bytes,
    options: Options,
    *,
    after: str | None = None,
    compilers: Sequence[Compiler] = (),
    keeps_order: bool = False,
    builds: bool = True,
    compares_small_functions: bool = False,
    provenance: Provenance | None = None,
    progress: Progress = lambda phase: None,
    max_instructions: int = MAX_INSTRUCTIONS,
) -> Analysis:
    """With `keeps_order`, a compiler only turns IR into MIR. Without `builds`, it stops after the scheduler.

    `compares_small_functions` gives those their table of LLVM's versions, although `options` does not ask.
    """
    provenance = provenance or Provenance()
    upload = read_upload(source, options, compilers, provenance, progress, max_instructions)
    module = upload.module
    options = upload.options
    lowered = upload.lowered
    if provenance.is_from_source:
        leave_out_kernel_twins(module)
    prefixes: set[str] = set()
    if options.after_checks is not None:
        if after is not None or options.already_scheduled:
            raise InputError("CHECK lines are the compiler's output, so the input needs no other.", "invalid-option")
        prefixes = choose_run_lines(module, options.after_checks, options)
        options = replace(options, replay=True)
    elif after is not None:
        pair_with_later(module, read_within_limits(after, max_instructions))
        options = replace(options, replay=True)
    elif options.replay and not any(function.after or function.log for function in module.functions):
        message = "There is nothing to replay: give a second file, or a dump with a before and an after."
        raise InputError(message, "invalid-option")

    ranked = [] if keeps_order else upload.compilers
    maker = lowered.compiler.version if lowered else provenance.clang
    batch = _Batch(module, options, progress, provenance.read_file or (lambda path: None))
    tasks = batch.prepare(guess_from_compiler(maker) if maker else NO_GUESS, prefixes)
    direct = provenance.build or lowered
    asked = () if keeps_order else tasks.values()
    with ask_compilers(asked, module, ranked, direct, progress, builds=builds) as work:
        records = batch.finish(tasks, work, _to_compare(tasks.values(), options, compares_small_functions))
    return Analysis(records, module.preamble, "ir" if lowered else module.form, offered_targets(module))


def _to_compare(tasks: Collection[Task], options: Options, takes_small_ones: bool) -> set[Task]:
    """Those that get a table of LLVM's versions."""
    if options.versions:
        return set(tasks)
    sizes = {task: task.uploaded.program.function.instruction_count for task in tasks if takes_small_ones}
    small = [task for task, size in sizes.items() if size <= _SMALL_FUNCTION]
    totals = accumulate(sizes[task] for task in small)
    return {task for task, total in zip(small, totals, strict=True) if total <= _MOST_COMPARED_UNASKED}


class _Batch:
    """All functions are parsed first, so that a compiler can take them in one run."""

    def __init__(self, module: Module, options: Options, progress: Progress, read_file: ReadFile) -> None:
        self._module = module
        self._options = options
        self._choices: dict[Identity, Choice] = {}
        self._progress = progress
        self._origin = Origin(
            ir=module.ir, debug=DebugInfo(module.ir.text), read_file=cache(read_file), is_compiled=module.is_compiled
        )
        self._sources = select_functions(module, options.function)
        self._records: dict[Identity, FunctionRecord] = {}
        self._errors: dict[Identity, InputError] = {}

    def prepare(self, guess: Guess, check_prefixes: Collection[str]) -> dict[Identity, Task]:
        """`guess` holds for a function until its log, or the compiler that schedules it, says more."""
        tasks = {}
        for number, (identity, source) in enumerate(self._sources.items(), 1):
            self._progress(f"parsing and liveness, function {number} of {len(self._sources)}")
            choice = self._choices[identity] = choose_policy(self._options, guess_of_log(source) or guess)
            with self._failing_alone(identity):
                function = parse_function(source)
                checks = read_check_lines(source, check_prefixes) if check_prefixes else None
                if self._options.replay and not (source.after or source.log or checks):
                    raise InputError(
                        "The later version lacks this function, so nothing was checked.", "not-the-same-function"
                    )
                if any(shape.mentions for shape in function.shapes):
                    task = prepare_task(self._module, identity.key, source, function, self._options, choice)
                    tasks[identity] = replace(task, checks=checks)
                else:
                    self._records[identity] = allocated_record(identity, source, function, choice.policy)
        _check_hand_picked(self._options, tasks)
        return tasks

    def finish(
        self, tasks: Mapping[Identity, Task], work: Mapping[Task, CompilersWork], compared: Collection[Task]
    ) -> list[FunctionRecord]:
        for number, identity in enumerate(self._sources, 1):
            if task := tasks.get(identity):
                self._progress(f"rematerializing, function {number} of {len(self._sources)}")
                with self._failing_alone(identity):
                    done = work.get(task, CompilersWork())
                    self._records[identity] = analyze_function(
                        identity,
                        task.as_scheduled(done.attempt),
                        done,
                        self._origin_of(task),
                        compares=task in compared,
                    )
        if len(self._errors) == len(self._sources):
            raise self._errors[next(iter(self._sources))]
        return [self._records[identity] for identity in self._sources]

    def _origin_of(self, task: Task) -> Origin:
        """Newer LLVMs print some locations in the function's own YAML."""
        head = task.source.head
        if "!DILocation(" not in head:
            return self._origin
        return replace(self._origin, debug=DebugInfo(self._module.ir.text + head))

    @contextmanager
    def _failing_alone(self, identity: Identity) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self._errors[identity] = self._module.locate(error)
            self._records[identity] = failed_record(
                identity, self._sources[identity], error, self._choices[identity].policy
            )


def _check_hand_picked(options: Options, tasks: Mapping[Identity, Task]) -> None:
    picked = [(name, identity.key) for identity, task in tasks.items() for name in task.hand_picked]
    found = {spelled for name, key in picked for spelled in (name, f"{name}@{key}")}
    missing = [name for name in register_names((*options.force, *options.forbid)) if name not in found]
    if tasks and missing:
        message = f"No function defines %{missing[0][:80]}, so it cannot be forced or forbidden."
        raise InputError(message, "invalid-option")
