"""Analyse every function of an upload. One that cannot be read does not hide the others."""

import re
from collections.abc import Callable
from dataclasses import replace

from rematviz_engine.analysis.program import Program
from rematviz_engine.errors import InputError, suggest
from rematviz_engine.mir.body import parse_function
from rematviz_engine.mir.forms import is_llvm_ir, read_module
from rematviz_engine.mir.ir import IrModule
from rematviz_engine.mir.model import Function, Layout
from rematviz_engine.mir.source import FunctionSource, Module
from rematviz_engine.pipeline.function import FunctionJob
from rematviz_engine.pipeline.result import Analysis
from rematviz_engine.record.schema import Finding, FunctionSummary
from rematviz_engine.record.tables import FunctionRecord, RegisterIndex
from rematviz_engine.replay.adapt import Subject
from rematviz_engine.replay.compiler import Compiler, CompilerError, run_compiler
from rematviz_engine.replay.log import explains_budget
from rematviz_engine.report.summary import empty_summary
from rematviz_engine.setup.options import Options, check_options, check_triple, parse_features, parse_target
from rematviz_engine.setup.policies import Policy
from rematviz_engine.setup.settings import ASSUMED, offered_targets, resolve_settings
from rematviz_engine.target.processors import processor_of_triple

# Raise this with any change that can alter a result: it is part of an analysis's id.
MODEL_VERSION = 1
MAX_INSTRUCTIONS = 1_000_000

Progress = Callable[[str], None]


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
    from_ir = compiler is not None and is_llvm_ir(source)
    if compiler and from_ir:
        progress("compiling the IR")
        source = _compile(source, options, compiler)
    progress("reading")
    module = read_module(source)
    _check_size(module, max_instructions)
    if after is not None:
        _pair(module, read_module(after), max_instructions)
        options = replace(options, replay=True)
    elif options.replay and not any(function.after or function.log for function in module.functions):
        raise InputError(
            "There is nothing to replay: give a second file, or a dump with a before and an after.", "invalid-option"
        )
    sources = _select(module, options.function)
    summaries = [empty_summary(each.name, key, policy, "") for each, key in zip(sources, _keys(sources), strict=True)]
    results: list[FunctionJob | FunctionRecord | InputError] = []
    for number, (function, summary) in enumerate(zip(sources, summaries, strict=True), 1):
        progress(f"parsing and liveness, function {number} of {len(sources)}")
        results.append(_attempt(module, lambda: _prepare(module, function, options, policy, summary)))  # noqa: B023
    jobs = {place: job for place, job in enumerate(results) if isinstance(job, FunctionJob)}
    _check_hand_picked(options, list(jobs.values()))
    runs = {}
    if compiler and (scheduled := [place for place, job in jobs.items() if job.wants_compiler]):
        progress(f"scheduling with {compiler.version}")
        subjects = [Subject(jobs[place].program, jobs[place].settings) for place in scheduled]
        runs = dict(zip(scheduled, run_compiler(compiler, module.ir, subjects), strict=True))
    for place, job in jobs.items():
        progress(f"rematerializing, function {place + 1} of {len(sources)}")
        results[place] = _attempt(module, lambda: job.analyze(compiler, runs.get(place)))  # noqa: B023
    errors = [result for result in results if isinstance(result, InputError)]
    if len(errors) == len(results):
        raise errors[0]
    records = [
        _failed(function, summary, result) if isinstance(result, InputError) else result
        for function, summary, result in zip(sources, summaries, results, strict=True)
        if not isinstance(result, FunctionJob)
    ]
    return Analysis(records, module.preamble, "ir" if from_ir else module.form, offered_targets(module))


def _attempt(
    module: Module, work: Callable[[], FunctionJob | FunctionRecord]
) -> FunctionJob | FunctionRecord | InputError:
    try:
        return work()
    except InputError as error:
        return module.locate(error)


def _prepare(
    module: Module, source: FunctionSource, options: Options, policy: Policy, summary: FunctionSummary
) -> FunctionJob | FunctionRecord:
    function = parse_function(source)
    if not any(row.regs for row in function.rows if not row.shape.is_debug):
        return _allocated(source, function, summary)
    settings = resolve_settings(module, function, options, policy.formulas)
    if source.log and settings.sources["triple"][1] == ASSUMED:
        with_hsa = resolve_settings(module, function, replace(options, triple="amdgcn-amd-amdhsa"), policy.formulas)
        if explains_budget(source.log, with_hsa.limits) and not explains_budget(source.log, settings.limits):
            settings = with_hsa
            settings.sources["triple"] = (settings.triple, "the log's SGPR target")
    return FunctionJob(module, source, Program(function), settings, options, policy, summary)


def _verbatim(source: FunctionSource, summary: FunctionSummary) -> FunctionRecord:
    layout = Layout(source.text(), [], "")
    return FunctionRecord(summary, [], [], [], [], [], [], [], [layout], [RegisterIndex([], [], [], [])])


def _allocated(source: FunctionSource, function: Function, summary: FunctionSummary) -> FunctionRecord:
    names = " ".join(
        operand.physical or "" for shape in {row.shape for row in function.rows} for operand in shape.physical
    )
    highest = {
        bank: max(map(int, re.findall(rf"{bank.lower()}(\d+)", names)), default=-1) for bank in ("SGPR", "VGPR", "AGPR")
    }
    used = ", ".join(f"{number + 1} {bank}s" for bank, number in highest.items() if number >= 0)
    summary["status"] = "allocated"
    summary["verdict"] = (
        "Already allocated: the function has no virtual registers, so the stage has nothing to count or move."
    )
    summary["explanation"] = (
        f"Its instructions name physical registers up to {used}. " * bool(used)
        + "Upload MIR from -stop-before=machine-scheduler."
    )
    return _verbatim(source, summary)


def _failed(source: FunctionSource, summary: FunctionSummary, error: InputError) -> FunctionRecord:
    finding: Finding = {"severity": "warning", "code": error.code, "message": error.message}
    if error.line:
        finding["line"], finding["column"] = error.line, error.column or 1
    summary["status"], summary["findings"] = "failed", [finding]
    summary["verdict"] = f"Not analysed: {error}"
    return _verbatim(source, summary)


def _check_size(module: Module, most: int) -> None:
    lines = [line for function in module.functions for line in function.body]
    if len(lines) > most and sum(line.lstrip()[:1] not in ";#" for line in lines) > most:
        raise InputError(f"The input has more than {most:,} instructions, which is the limit.", "limit")


def _pair(module: Module, later: Module, most: int) -> None:
    _check_size(later, most)
    by_name = {function.name: function for function in later.functions}
    for function in module.functions:
        function.after = (
            later.functions[0] if len(module.functions) == len(by_name) == 1 else by_name.get(function.name)
        )
    if not any(function.after for function in module.functions):
        raise InputError("The two files have no function name in common.", "not-the-same-function")


def _select(module: Module, name: str | None) -> list[FunctionSource]:
    selected = [function for function in module.functions if name in (None, function.name)]
    if not selected:
        hint = suggest(name or "", (function.name for function in module.functions))
        raise InputError(f"The input has no function {(name or '')[:80]}.{hint}", "invalid-option")
    return selected


def _keys(sources: list[FunctionSource]) -> list[str]:
    keys: dict[str, None] = {}
    repeats: dict[str, int] = {}
    for source in sources:
        key = base = re.sub(r"[^A-Za-z0-9_.-]+", "-", source.name)[:80].strip("-.") or "function"
        while key in keys:
            repeats[base] = repeats.get(base, 1) + 1
            key = f"{base}-{repeats[base]}"
        keys[key] = None
    return list(keys)


def _check_hand_picked(options: Options, jobs: list[FunctionJob]) -> None:
    found = {name for job in jobs for name in job.hand_picked}
    for name in (name.removeprefix("%") for name in (*options.force, *options.forbid)):
        if jobs and name not in found:
            raise InputError(
                f"No function defines %{name[:80]}, so it cannot be forced or forbidden.", "invalid-option"
            )


def _compile(ir: str, options: Options, compiler: Compiler) -> str:
    module = IrModule("\n" + ir)
    triple = check_triple(options.triple or module.triple or "amdgcn-amd-amdhsa")
    named = (function.attributes.get("target-cpu") for function in module.functions.values())
    target = next(filter(None, named), None) or processor_of_triple(triple) or options.target
    if not target:
        raise InputError("The IR names no processor. Choose a target, such as gfx90a.", "target-needed")
    try:
        return compiler.compile(ir, triple, parse_target(target)[0], ",".join(parse_features(options.features or "")))
    except CompilerError as error:
        raise InputError(f"{compiler.version} could not compile this IR: {error}", "compiler-failed") from None
