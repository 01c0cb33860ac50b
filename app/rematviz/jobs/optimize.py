"""From any input to its optimized builds, in the forms in which they are handed out."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial

from msgspec import structs

from rematviz.compilers.objects import Binutils
from rematviz.compilers.toolchain import Toolchain
from rematviz.ids import make_id
from rematviz.inputs.kinds import Input
from rematviz.inputs.run import Run, prepare_code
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
from rematviz_engine.optimize.module import Combination
from rematviz_engine.optimize.optimization import Optimization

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


def optimize_input(given: Input, run: Run) -> Optimization:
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
    )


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


@dataclass(frozen=True)
class OptimizeJob(FunctionJob):
    """It stores each plan worth choosing, with its files and its steps."""

    identity: Identity
    form: str
    upload: AnalysisJob

    @staticmethod
    def of(function: StoredFunction, toolchain: Toolchain) -> "OptimizeJob":
        """It takes the analysis's target, and none of its policy."""
        summary = function.summary
        upload = AnalysisJob.of_stored(function.analysis)
        options = upload.options.without_replays().seen_by_compilers
        options = replace(options, policy="best", function=summary.name, order="auto")
        kept = function.analysis.library.store.part(function.analysis.id, OUTPUTS_PART)
        upload = replace(
            upload, after=None, options=options, toolchain=toolchain, kept_outputs=kept
        )
        identity = Identity(summary.name, summary.key)
        return OptimizeJob(plans_address(function), identity, function.analysis.header.form, upload)

    def run(self, workplace: Workplace) -> Output:
        given, run = self.upload.unpack(workplace)
        run = replace(run, toolchain=run.toolchain.remembering(self.upload.earlier_outputs()))
        optimization = optimize_input(given, run)
        plans = list(optimization.finished_plans(self.identity))
        if stopped := optimization.limit_reached:  # A stored result would outlast the cause.
            raise InputError(f"The compiler could not finish a plan: {stopped}.", "limit")

        workplace.progress("assembling and linking")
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
        trade = optimization.plans(self.identity.name)
        stored = StoredPlans(
            trade=structs.replace(trade, options=[plan.option for plan in plans]),
            notes=optimization.notes,
            is_runnable=not optimization.why_not_runnable,
            toolchain=self.upload.toolchain.identity,
            is_held_against_own=True,
            own=own,
            plans=builds,
        )
        return Output({**parts, self.address.part: pack(stored)}, analyses)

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
