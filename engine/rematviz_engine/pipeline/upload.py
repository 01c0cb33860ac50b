"""Analyse every function of an upload. One that cannot be read does not hide the others."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice

from rematviz_engine.analysis.program import Program
from rematviz_engine.errors import InputError, suggest
from rematviz_engine.mir.body import parse_function
from rematviz_engine.mir.forms import is_llvm_ir, read_module
from rematviz_engine.mir.source import FunctionSource, Module
from rematviz_engine.pipeline.from_ir import compile_ir
from rematviz_engine.pipeline.function import FunctionJob
from rematviz_engine.pipeline.result import Analysis
from rematviz_engine.record.schema import FunctionSummary
from rematviz_engine.record.tables import FunctionRecord
from rematviz_engine.replay.adapt import Subject
from rematviz_engine.replay.compiler import Compiler, CompilerRun, run_compiler
from rematviz_engine.replay.log import explains_budget
from rematviz_engine.report.summary import empty_summary
from rematviz_engine.report.unanalysed import allocated_record, failed_record
from rematviz_engine.setup.function_settings import ASSUMED, offered_targets, resolve_settings
from rematviz_engine.setup.options import Options, check_options
from rematviz_engine.setup.policies import Policy

# Raise this with any change that can alter a result: it is part of an analysis's id.
MODEL_VERSION = 2
MAX_INSTRUCTIONS = 1_000_000
_LINES_PER_INSTRUCTION = 5  # A compiled kernel, with its IR and its list of registers, has three or four.
Progress = Callable[[str], None]


@dataclass(eq=False, slots=True)
class _Entry:
    """One function on its way to a record."""

    source: FunctionSource
    summary: FunctionSummary
    job: FunctionJob | None = None
    record: FunctionRecord | None = None
    error: InputError | None = None

    @contextmanager
    def failing_alone(self, module: Module) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.error = module.locate(error)
            self.record = failed_record(self.source, error, self.summary)


def analyze_upload(
    source: str,
    options: Options,
    *,
    after: str | None = None,
    compiler: Compiler | None = None,
    progress: Progress = lambda phase: None,
    max_instructions: int = MAX_INSTRUCTIONS,
) -> Analysis:
    policy = check_options(options)
    is_ir = compiler is not None and is_llvm_ir(source)
    if compiler and is_ir:
        progress("compiling the IR")
        source = compile_ir(source, options, compiler)
    progress("reading")
    module = _read(source, max_instructions)
    if after is not None:
        _pair(module, _read(after, max_instructions))
        options = replace(options, replay=True)
    elif options.replay and not any(function.after or function.log for function in module.functions):
        message = "There is nothing to replay: give a second file, or a dump with a before and an after."
        raise InputError(message, "invalid-option")
    records = _analyze_functions(module, options, policy, compiler, progress)
    return Analysis(records, module.preamble, "ir" if is_ir else module.form, offered_targets(module))


def _analyze_functions(
    module: Module, options: Options, policy: Policy, compiler: Compiler | None, progress: Progress
) -> list[FunctionRecord]:
    """All are parsed first, so that a compiler can schedule them in one run."""
    sources = _select(module, options.function)
    entries = [_Entry(each, empty_summary(each.name, key, policy)) for key, each in _by_key(sources).items()]
    for number, entry in enumerate(entries, 1):
        progress(f"parsing and liveness, function {number} of {len(entries)}")
        with entry.failing_alone(module):
            _prepare(entry, module, options, policy)
    jobs = [entry.job for entry in entries if entry.job]
    _check_hand_picked(options, jobs)
    runs = _schedule(jobs, module, compiler, progress) if compiler else {}
    for number, entry in enumerate(entries, 1):
        if entry.job:
            progress(f"rematerializing, function {number} of {len(entries)}")
            with entry.failing_alone(module):
                entry.record = entry.job.analyze(compiler, runs.get(entry.job))
    if entries[0].error and all(entry.error for entry in entries):
        raise entries[0].error
    return [entry.record for entry in entries if entry.record]


def _prepare(entry: _Entry, module: Module, options: Options, policy: Policy) -> None:
    source = entry.source
    function = parse_function(source)
    if not any(shape.mentions for shape in function.shapes):
        entry.record = allocated_record(source, function, entry.summary)
        return
    settings = resolve_settings(module, function, options, policy.release)
    if source.log and settings.sources["triple"][1] == ASSUMED:
        with_hsa = resolve_settings(module, function, replace(options, triple="amdgcn-amd-amdhsa"), policy.release)
        if explains_budget(source.log, with_hsa.limits) and not explains_budget(source.log, settings.limits):
            settings = with_hsa
            settings.sources["triple"] = (settings.triple, "the log's SGPR target")
    entry.job = FunctionJob(module, source, Program(function), settings, options, policy, entry.summary)


def _schedule(
    jobs: list[FunctionJob], module: Module, compiler: Compiler, progress: Progress
) -> dict[FunctionJob, CompilerRun | str]:
    wanting = [job for job in jobs if job.wants_compiler]
    if wanting:
        progress(f"scheduling with {compiler.version}")
    runs = run_compiler(compiler, module.ir, [Subject(job.program, job.settings) for job in wanting])
    return dict(zip(wanting, runs, strict=True))


def _read(text: str, max_instructions: int) -> Module:
    """Lines are counted before any is split off, since a short one takes twenty times its size as an object."""
    max_lines = _LINES_PER_INSTRUCTION * max(max_instructions, MAX_INSTRUCTIONS)
    if len(text) > max_lines and max(text.count("\n"), text.count("\r") if "\r" in text else 0) > max_lines:
        raise InputError(f"The input has more than {max_lines:,} lines, which is the limit.", "limit")
    module = read_module(text)
    if sum(len(function.body) for function in module.functions) > max_instructions:
        lines = (line for function in module.functions for line in function.body)
        code = (line for line in lines if line.lstrip()[:1] not in ("", ";", "#"))
        if next(islice(code, max_instructions, None), None):
            raise InputError(f"The input has more than {max_instructions:,} instructions, which is the limit.", "limit")
    return module


def _pair(module: Module, later: Module) -> None:
    """By name; but two files of one function each are a pair whatever their names."""
    by_name = {function.name: function for function in later.functions}
    if len(module.functions) == len(by_name) == 1:
        by_name = {module.functions[0].name: later.functions[0]}
    for function in module.functions:
        function.after = by_name.get(function.name)
    if not any(function.after for function in module.functions):
        raise InputError("The two files have no function name in common.", "not-the-same-function")


def _select(module: Module, name: str | None) -> list[FunctionSource]:
    selected = [function for function in module.functions if name in (None, function.name)]
    if not selected:
        hint = suggest(name or "", (function.name for function in module.functions))
        raise InputError(f"The input has no function {(name or '')[:80]}.{hint}", "invalid-option")
    return selected


def _by_key(sources: list[FunctionSource]) -> dict[str, FunctionSource]:
    """A key is a function's name in URLs."""
    keys: dict[str, FunctionSource] = {}
    repeats: dict[str, int] = {}
    for source in sources:
        key = base = re.sub(r"[^A-Za-z0-9_.-]+", "-", source.name)[:80].strip("-.") or "function"
        while key in keys:
            repeats[base] = repeats.get(base, 1) + 1
            key = f"{base}-{repeats[base]}"
        keys[key] = source
    return keys


def _check_hand_picked(options: Options, jobs: list[FunctionJob]) -> None:
    found = {name for job in jobs for name in job.hand_picked}
    for name in (name.removeprefix("%") for name in (*options.force, *options.forbid)):
        if jobs and name not in found:
            message = f"No function defines %{name[:80]}, so it cannot be forced or forbidden."
            raise InputError(message, "invalid-option")
