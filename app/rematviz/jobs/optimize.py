"""From any input to its optimized builds, in the forms in which they are handed out."""

import re
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial

from msgspec import structs

from rematviz.compilers.clang import Source
from rematviz.compilers.objects import Binutils
from rematviz.compilers.toolchain import Toolchain
from rematviz.ids import make_id
from rematviz.inputs.archives import pack_files
from rematviz.inputs.kinds import Input, stored_form
from rematviz.inputs.run import Run, analyze_input, prepare_code
from rematviz.inputs.triton import TritonKernel
from rematviz.jobs.analyze import AnalysisJob, pack_source
from rematviz.jobs.job import FunctionJob, Output, PartAddress, Workplace
from rematviz.store.format import (
    OUTPUTS_PART,
    OWN_BUILD,
    PLANS_SUFFIX,
    Parts,
    PlanOrigin,
    StoredBuild,
    StoredPlans,
    compress,
    pack,
)
from rematviz.store.reader import StoredFunction
from rematviz_engine import InputError
from rematviz_engine.errors import invalid_option
from rematviz_engine.explain.summary import Identity
from rematviz_engine.fixes.bench import Effort
from rematviz_engine.fixes.judge import Outcome
from rematviz_engine.fixes.search import Diagnosis
from rematviz_engine.optimize.fixing import FixRequest
from rematviz_engine.optimize.module import Combination
from rematviz_engine.optimize.optimization import Optimization
from rematviz_engine.optimize.plans import Plans
from rematviz_engine.options.options import AUTO_POLICY, Options
from rematviz_engine.pipeline.upload import Progress
from rematviz_engine.record.schema import FunctionSummary

_SIDE_BY_SIDE = 2
_UNSOUND = "The compiler's own build has a finding."


class Form(StrEnum):
    """Each is its file's suffix."""

    ASSEMBLY = "s"
    OBJECT = "o"
    CODE_OBJECT = "hsaco"
    MIR = "mir"


_OWN_FORMS = (Form.ASSEMBLY, Form.CODE_OBJECT)
_PLAN_FORMS = (*_OWN_FORMS, Form.MIR)


def optimize_input(given: Input, run: Run, fixes: FixRequest | None = None) -> Optimization:
    if not run.toolchain.llcs:
        lack = (
            "None was found: install LLVM's llc, or name one with --llc."
            if run.toolchain.reads_local_files
            else "This server has none."
        )
        raise InputError(f"Only a real compiler can finish a plan. {lack}", "no-compiler")
    if isinstance(given, TritonKernel):
        _check_triton_kernel(given, run)
        given = replace(given, assembly=given.own_assembly)
    prepared = prepare_code(given, run, with_variables=False)
    llcs = run.toolchain.llcs
    return Optimization(
        prepared.code,
        prepared.options,
        llcs,
        prepared.provenance,
        run.progress,
        run.max_instructions,
        fixes,
    )


def diagnose(given: Input, run: Run) -> Diagnosis:
    options = replace(run.options, policy=AUTO_POLICY, goal=None, forbid=(), enable=(), disable=())
    analysis = analyze_input(given, replace(run, options=options, compares_small_functions=False))
    return {record.summary.name: record.summary for record in analysis.records}


def _check_triton_kernel(kernel: TritonKernel, run: Run) -> None:
    if not any(llc.is_tritons for llc in run.toolchain.llcs):
        message = "A Triton kernel is finished by Triton's LLVM. Install that Triton beside rematviz, and name no llc."
        raise InputError(message, "no-compiler")
    if kernel.is_retargeted_by(run.options):
        message = "Triton lays a kernel out for its processor and its work-group. To change those, run Triton again."
        raise invalid_option(message)


def binutils_for(optimization: Optimization, toolchain: Toolchain) -> Binutils:
    llcs = sorted(toolchain.llcs, key=lambda llc: llc is not optimization.compiler)
    return Binutils(llcs, optimization.target, reads_local_files=toolchain.reads_local_files)


def output_in_form(
    form: Form, optimization: Optimization, combination: Combination, tools: Binutils
) -> bytes:
    """Raises `InputError` where this form would be wrong, or its tool is missing."""
    if form is Form.MIR:
        return optimization.mir(combination).encode()
    assembly = optimization.assembly(combination)
    if form is Form.ASSEMBLY:
        return assembly.encode()
    if optimization.why_not_runnable:
        raise InputError(
            f"{optimization.why_not_runnable} So it comes as assembly or MIR only.", "not-runnable"
        )
    relocatable = tools.assemble(assembly)
    return relocatable if form is Form.OBJECT else tools.link(relocatable)


def plans_address(function: StoredFunction) -> PartAddress:
    return PartAddress(function.analysis.id, f"{function.number}{PLANS_SUFFIX}")


def file_part(address: PartAddress, build: str, suffix: str) -> str:
    """`build` is a plan's place, or `OWN_BUILD`."""
    return f"{address.part}/{build}.{suffix}"


def patched_name(filename: str, given: Input) -> str:
    name = re.sub(r"\.(gz|xz|zst)$", "", filename)
    if "." not in name:  # It was pasted, or piped.
        return given.name if isinstance(given, Source) else "input.ll"
    return "".join(filter(str.isprintable, name))


class _ProgressWithFinds:
    """A phase is its first line. Each further one tells of a fix that has been found."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._phase = ""
        self._found: list[str] = []

    def __call__(self, phase: str) -> None:
        self._phase = phase
        self._progress("\n".join([phase, *self._found]))

    def add(self, sentence: str) -> None:
        self._found.append(sentence)
        self(self._phase)


@dataclass(frozen=True)
class OptimizeJob(FunctionJob):
    """It stores each fix with its analysis, and each plan worth choosing with its files and its steps."""

    summary: FunctionSummary
    form: str
    upload: AnalysisJob  # as it is optimized
    own_options: Options  # with which it was analysed
    effort: Effort

    @staticmethod
    def of(function: StoredFunction, toolchain: Toolchain, effort: Effort) -> "OptimizeJob":
        """It takes the analysis's target, and none of its policy."""
        summary = function.summary
        upload = AnalysisJob.of_stored(function.analysis)
        options = upload.options.without_replays().seen_by_compilers
        options = replace(options, policy="best", function=summary.name, order="auto")
        kept = function.analysis.library.store.part(function.analysis.id, OUTPUTS_PART)
        upload = replace(
            upload, after=None, options=options, toolchain=toolchain, kept_outputs=kept
        )
        header = function.analysis.header
        own_options = replace(header.options.without_replays(), force=(), forbid=())
        return OptimizeJob(
            plans_address(function), summary, header.form, upload, own_options, effort
        )

    def run(self, workplace: Workplace) -> Output:
        given, run = self.upload.unpack(workplace)
        run = replace(run, toolchain=run.toolchain.remembering(self.upload.earlier_outputs()))
        progress = _ProgressWithFinds(workplace.progress)
        request = FixRequest(
            filename=patched_name(self.upload.filename, given),
            diagnose=lambda: {self.summary.name: self.summary},
            effort=self.effort,
            announce=progress.add,
        )
        optimization = optimize_input(given, replace(run, progress=progress), request)
        plans = list(optimization.finished_plans(Identity(self.summary.name, self.summary.key)))
        if stopped := optimization.limit_reached:  # A stored result would outlast the cause.
            raise InputError(f"The compiler could not finish a plan: {stopped}.", "limit")

        progress("assembling and linking")
        parts: Parts = {}
        tools = binutils_for(optimization, run.toolchain)
        store = partial(self._store_files, parts, optimization, tools)
        with ThreadPoolExecutor(_SIDE_BY_SIDE) as pool:
            builds = list(
                pool.map(store, map(str, range(len(plans))), (plan.combination for plan in plans))
            )
        own = StoredBuild(None, [], {form.value: _UNSOUND for form in _OWN_FORMS})
        if optimization.is_own_build_sound:
            own = store(OWN_BUILD, optimization.compilers_own)

        source = pack_source(given)
        analyses = {}
        for place, plan in enumerate(plans):
            plan_id = make_id(self.id.encode(), optimization.assembly(plan.combination).encode())
            builds[place] = structs.replace(builds[place], analysis=plan_id)
            origin = PlanOrigin(self.analysis_id, place, plan.option.added_work_percent)
            steps = replace(plan.steps, form=self.form)
            analyses[plan_id] = self.upload.parts_of(steps, source, plan_of=origin)
        trade = optimization.plans(self.summary.name)
        progress("analysing each fix")
        fixed = list(self._analyses_of_fixes(optimization, trade, given, workplace))
        analyses |= dict(filter(None, fixed))
        stored = StoredPlans(
            trade=structs.replace(trade, options=[plan.option for plan in plans]),
            notes=optimization.notes,
            is_runnable=not optimization.why_not_runnable,
            toolchain=self.upload.toolchain.identity,
            is_held_against_own=True,
            own=own,
            plans=builds,
            fix_analyses=[each and each[0] for each in fixed],
        )
        return Output({**parts, self.address.part: pack(stored)}, analyses)

    def _analyses_of_fixes(
        self, optimization: Optimization, trade: Plans, given: Input, workplace: Workplace
    ) -> Iterator[tuple[str, Parts] | None]:
        """With their ids. The best fix has one whatever the time."""
        deadline = time.monotonic() + self.effort.seconds / 2
        for place, fix in enumerate(trade.fixes):
            assert optimization.fixing
            outcome = optimization.fixing.outcome_of(trade.name, fix)
            job = self._with_fix(given, outcome, optimization.fixing.knobs.text)
            parts = None
            if place == 0 or time.monotonic() < deadline:
                with suppress(InputError):
                    parts = job.run(replace(workplace, progress=lambda phase: None)).parts
            yield (make_id(self.id.encode(), job.id.encode()), parts) if parts else None

    def _with_fix(self, given: Input, outcome: Outcome, text: str | None) -> AnalysisJob:
        change = outcome.change
        options = self.own_options
        source = change.applied_to(text).encode() if text else stored_form(given)
        if isinstance(given, TritonKernel):
            left = {
                given.name + suffix: each.encode()
                for suffix, each in outcome.compiled.files.items()
            }
            source = pack_files({**given.files, **left})
        if isinstance(given, Source):
            options = replace(options, clang_flags=(*options.clang_flags, *change.flags))
        else:
            for_llvm = (flag for flag in change.flags if flag != "-mllvm")
            options = replace(options, llc_flags=(*options.llc_flags, *for_llvm))
        return replace(self.upload, source=source, options=options, kept_outputs=None)

    def _store_files(
        self,
        parts: Parts,
        optimization: Optimization,
        tools: Binutils,
        name: str,
        build: Combination,
    ) -> StoredBuild:
        stored = StoredBuild(analysis=None, files=[], withheld={})
        for form in _OWN_FORMS if name == OWN_BUILD else _PLAN_FORMS:
            try:
                content = output_in_form(form, optimization, build, tools)
            except InputError as error:
                stored.withheld[form.value] = error.message
            else:
                parts[file_part(self.address, name, form)] = compress(content)
                stored.files.append(form.value)
        return stored
