"""Analyse every function of an upload. One that cannot be read does not hide the others."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from typing import Any

from msgspec import structs

from rematviz_engine.assess.built import describe_build
from rematviz_engine.assess.result import Origin
from rematviz_engine.assess.warnings import NotBuilt, StageNotShown, UndefinedCallees
from rematviz_engine.attribution.sources import reader_of_lines
from rematviz_engine.errors import InputError, invalid_option
from rematviz_engine.explain.passes import NEEDS_A_COMPILE, passes_message
from rematviz_engine.explain.step_json import describe_step
from rematviz_engine.explain.summary import Identity, summarize_built, why_there_is_no_stage
from rematviz_engine.explain.warnings import undefined_callees_message, why_unbuilt
from rematviz_engine.llvm.assembly import Assembled
from rematviz_engine.llvm.compiler import Build, Compiler, CompilerError
from rematviz_engine.llvm.session import FailedRun
from rematviz_engine.mir.body import parse_function
from rematviz_engine.mir.check_lines import read_check_lines
from rematviz_engine.mir.source import FunctionSource
from rematviz_engine.options.options import Options, asks_for_a_policy, register_names
from rematviz_engine.options.resolver import resolve_settings
from rematviz_engine.options.run_lines import distinct_builds, offered_targets
from rematviz_engine.passes.trace import trace_passes
from rematviz_engine.pipeline.compilers import CompilersWork, ask_compilers
from rematviz_engine.pipeline.function import (
    allocated_record,
    analyze_function,
    built_record,
    failed_record,
)
from rematviz_engine.pipeline.task import Task, choose_run_lines, guess_of_log, prepare_task
from rematviz_engine.pipeline.upload import (
    MAX_INSTRUCTIONS,
    Code,
    Progress,
    Provenance,
    Upload,
    empty_function,
    leave_out_kernel_twins,
    pair_with_later,
    read_upload,
    read_within_limits,
    select_functions,
)
from rematviz_engine.record.codec import to_builtins
from rematviz_engine.record.function_record import FunctionRecord
from rematviz_engine.record.schema import BANK_OF_KEY, FunctionSummary, counts
from rematviz_engine.record.timeline import Timeline
from rematviz_engine.remat.policy_table import POLICIES, Choice, choose_policy

# The result of analysing one upload.


@dataclass
class Analysis:
    """Programs may rely on `functions` and `mir`; the fields serve the application."""

    records: list[FunctionRecord]
    preamble: str
    form: str
    offered_targets: list[str]
    run_lines: dict[int, str] = field(
        default_factory=dict
    )  # each build that a test asks for, by its line's number

    explaining: Build | None = None  # the compile that gave its MIR

    @cached_property
    def timelines(self) -> list[Timeline]:
        return list(map(Timeline, self.records))

    def functions(self, *, pressure: bool = False) -> list[dict[str, Any]]:
        """What `rematviz analyze --json` prints, with `--pressure` if asked."""
        return [_describe(timeline, pressure) for timeline in self.timelines]

    def mir(self) -> str:
        """The whole file after the stage, with its own register names."""
        return self.preamble + "".join(timeline.mir(timeline.final) for timeline in self.timelines)


def _describe(timeline: Timeline, with_pressure: bool) -> dict[str, Any]:
    indexes = range(1, len(timeline.record.steps) + 1)
    function: dict[str, Any] = to_builtins(timeline.record.summary)
    function["steps"] = to_builtins([describe_step(timeline, index) for index in indexes])
    if with_pressure:
        function["pressure"] = to_builtins(list(map(counts, timeline.instruction_pressures())))
    return function


# Raise this with any change that can alter a result: it is part of an analysis's id.
MODEL_VERSION = 7

_SMALL_FUNCTION = 300  # instructions
_MOST_COMPARED_UNASKED = 5000  # in one upload
_SMALLEST_FUNCTION = "bb.0:\n  %0:vgpr_32 = V_MOV_B32_e32 0, implicit $exec\n  S_ENDPGM 0"


def warm_up() -> None:
    """Load the grammar and every policy's tables, so that no analysis has to."""
    for name in POLICIES:
        analyze_upload(_SMALLEST_FUNCTION, Options(target="gfx900", policy=name))


def analyze_upload(
    code: Code,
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
    """With `keeps_order`, no compiler schedules the MIR. Without `builds`, none finishes MIR that
    was uploaded.

    `compares_small_functions` gives those their table of LLVM's versions, although `options` does
    not ask.
    """
    provenance = provenance or Provenance()
    upload = read_upload(
        code, options, compilers, provenance, progress, max_instructions, keeps_order=keeps_order
    )
    module = upload.module
    if provenance.is_from_source:
        leave_out_kernel_twins(module)
    prefixes: set[str] = set()
    if options.after_checks is not None:
        if after is not None or options.already_scheduled:
            raise invalid_option(
                "CHECK lines are the compiler's output, so the input needs no other."
            )
        prefixes = choose_run_lines(module, options.after_checks, options)
        options = replace(options, replay=True)
    elif after is not None:
        pair_with_later(module, read_within_limits(after, max_instructions))
        options = replace(options, replay=True)
    elif options.replay and not any(
        function.after or function.log for function in module.functions
    ):
        message = (
            "There is nothing to replay: give a second file, or a dump with a before and an after."
        )
        raise invalid_option(message)

    batch = _Batch(upload, options, provenance, progress)
    tasks = batch.prepare(prefixes)
    with ask_compilers(tasks.values(), upload, progress, builds=builds) as work:
        records = batch.finish(
            tasks, work, _to_compare(tasks.values(), options, compares_small_functions)
        )
    run_lines = distinct_builds(module.run_lines, options.target)
    form = "ir" if upload.lowered else module.form
    explaining = upload.lowered.explaining if upload.lowered else None
    return Analysis(records, module.preamble, form, offered_targets(module), run_lines, explaining)


def _to_compare(tasks: Collection[Task], options: Options, takes_small_ones: bool) -> set[Task]:
    """Those that get a table of LLVM's versions."""
    if options.versions:
        return set(tasks)
    sizes = {
        task: task.uploaded.program.function.instruction_count for task in tasks if takes_small_ones
    }
    small = [task for task, size in sizes.items() if size <= _SMALL_FUNCTION]
    totals = accumulate(sizes[task] for task in small)
    return {
        task for task, total in zip(small, totals, strict=True) if total <= _MOST_COMPARED_UNASKED
    }


class _Batch:
    """All functions are parsed first, so that a compiler can take them in one run."""

    def __init__(
        self, upload: Upload, options: Options, provenance: Provenance, progress: Progress
    ) -> None:
        self._upload = upload
        self._module = module = upload.module
        self._options = options
        self._is_from_source = provenance.is_from_source
        self._choices: dict[Identity, Choice] = {}
        self._progress = progress
        self._origin = Origin(
            ir=module.ir,
            debug=module.ir.debug,
            read_lines=reader_of_lines(provenance.read_file),
            is_compiled=module.is_compiled,
            is_less_detailed=bool(upload.lowered and upload.lowered.is_less_detailed),
            fuller=upload.fuller,
        )
        self._sources = select_functions(module, options.function)
        self._records: dict[Identity, FunctionRecord] = {}
        self._errors: dict[Identity, InputError] = {}

    def prepare(self, check_prefixes: Collection[str]) -> dict[Identity, Task]:
        """The upload's guess holds for a function until its log, or the compiler that schedules it, says more."""
        guess = self._upload.guess
        tasks = {}
        for number, (identity, source) in enumerate(self._sources.items(), 1):
            self._progress(f"parsing and liveness, function {number} of {len(self._sources)}")
            choice = self._choices[identity] = choose_policy(
                self._options, guess_of_log(source) or guess
            )
            with self._failing_alone(identity):
                self._check_that_it_links(source)
                function = parse_function(source)
                checks = read_check_lines(source, check_prefixes) if check_prefixes else None
                if self._options.replay and not (source.after or source.log or checks):
                    raise InputError(
                        "The later version lacks this function, so nothing was checked.",
                        "not-the-same-function",
                    )
                if any(shape.mentions for shape in function.shapes):
                    task = prepare_task(
                        self._module, identity.key, source, function, self._options, choice
                    )
                    tasks[identity] = replace(task, checks=checks)
                elif self._upload.lowered:
                    self._records[identity] = self._built_record(
                        identity, why_there_is_no_stage(self._upload.lowered)
                    )
                else:
                    self._records[identity] = allocated_record(
                        identity, source, function, choice.policy
                    )
        _check_hand_picked(self._options, tasks)
        return tasks

    def finish(
        self,
        tasks: Mapping[Identity, Task],
        work: Mapping[Task, CompilersWork],
        compared: Collection[Task],
    ) -> list[FunctionRecord]:
        for number, identity in enumerate(self._sources, 1):
            if task := tasks.get(identity):
                self._progress(f"rematerializing, function {number} of {len(self._sources)}")
                with self._failing_alone(identity):
                    self._records[identity] = self._analyze(
                        identity, task, work[task], compares=task in compared
                    )
        if len(self._errors) == len(self._sources):
            raise self._errors[next(iter(self._sources))]
        return [self._records[identity] for identity in self._sources]

    def _analyze(
        self, identity: Identity, task: Task, work: CompilersWork, *, compares: bool
    ) -> FunctionRecord:
        task = task.as_scheduled(work.attempt)
        if isinstance(work.attempt, FailedRun) and not asks_for_a_policy(self._options):
            task = self._in_its_final_order(identity, task, work.attempt) or task
        record = analyze_function(identity, task, work, self._origin_of(task), compares=compares)
        if self._options.passes:
            record = replace(record, summary=self._with_passes(record.summary))
        return record

    def _with_passes(self, summary: FunctionSummary) -> FunctionSummary:
        lowered = self._upload.lowered
        if not (lowered and lowered.explaining and summary.peak):
            return structs.replace(summary, passes_message=NEEDS_A_COMPILE)
        bank = BANK_OF_KEY[summary.peak.bank]
        try:
            trace = trace_passes(lowered.explaining, summary.name, bank, summary.source_files)
        except CompilerError as error:
            message = f"{lowered.maker} does not show its passes: {str(error).rstrip('.')}."
            return structs.replace(summary, passes_message=message)
        message = passes_message(trace.passes, bank, next(iter(summary.source_files), ""))
        return structs.replace(
            summary, passes=trace.passes, passes_message=message, placed_by=trace.placed_by
        )

    def _in_its_final_order(self, identity: Identity, task: Task, failed: FailedRun) -> Task | None:
        """Where no llc repeats the build's schedule, the order before it would mislead about the binary."""
        real = self._upload.scheduled_functions.get(identity.name)
        if real is None:
            return None
        source = replace(real, is_past_the_stage=True)
        function = parse_function(source)
        if not any(shape.mentions for shape in function.shapes):
            return None
        final = prepare_task(
            self._upload.scheduled, identity.key, source, function, self._options, task.choice
        )
        return replace(final, warnings=[*final.warnings, StageNotShown(failed)])

    def _origin_of(self, task: Task) -> Origin:
        return replace(self._origin, debug=task.module.ir.debug.with_nodes_of(task.source.head))

    def _check_that_it_links(self, source: FunctionSource) -> None:
        """Once its callees are linked in, they are inlined, and even the pressure is another."""
        own = self._upload.own_assembly
        if (
            own
            and self._is_from_source
            and (undefined := own.assembly.undefined_callees(source.name))
        ):
            raise InputError(undefined_callees_message(undefined), UndefinedCallees.code)

    def _built_record(self, identity: Identity, why: str) -> FunctionRecord:
        """A function keeps the figures of its own build, although there is no account of them."""
        own = self._upload.own_assembly
        assert own
        policy = self._choices[identity].policy
        empty = parse_function(empty_function(identity.name))
        settings = resolve_settings(self._module, empty, self._options, policy.release)
        build = own.read(identity.name, settings)
        if not isinstance(build, Assembled):
            raise InputError(f"There are no figures, since {why_unbuilt(build)}", NotBuilt.code)
        empty.info["ldsSize"] = str(build.lds_bytes)
        settings = resolve_settings(self._module, empty, self._options, policy.release)
        summary = summarize_built(
            identity, policy, describe_build(build, settings), settings, why, build.command
        )
        return built_record(self._sources[identity], summary, build)

    @contextmanager
    def _failing_alone(self, identity: Identity) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            located = self._module.locate(error)
            if self._upload.lowered and error.code == "syntax":
                with suppress(InputError):
                    self._records[identity] = self._built_record(identity, located.message)
                    return
            self._errors[identity] = located
            policy = self._choices[identity].policy
            self._records[identity] = failed_record(
                identity, self._sources[identity], error, policy
            )


def _check_hand_picked(options: Options, tasks: Mapping[Identity, Task]) -> None:
    picked = [(name, identity.key) for identity, task in tasks.items() for name in task.hand_picked]
    found = {spelled for name, key in picked for spelled in (name, f"{name}@{key}")}
    missing = [
        name for name in register_names((*options.force, *options.forbid)) if name not in found
    ]
    if tasks and missing:
        message = f"No function defines %{missing[0][:80]}, so it cannot be forced or forbidden."
        raise invalid_option(message)


def analyze(source: str, options: Options | None = None, *, after: str | None = None) -> Analysis:
    """Analyse MIR, a dump or a log with no compiler. With `after`, replay the moves between the two."""
    return analyze_upload(source, options or Options(), after=after)
