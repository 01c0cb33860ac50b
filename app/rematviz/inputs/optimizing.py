"""Take any kind of input through the compilers that it needs, to its optimized builds."""

from dataclasses import replace

from rematviz.compilers.objects import Binutils
from rematviz.compilers.toolchain import Toolchain
from rematviz.inputs.analysing import Run, prepare_code
from rematviz.inputs.kinds import Input
from rematviz.inputs.triton import TritonKernel
from rematviz_engine import InputError
from rematviz_engine.facade.optimizing import Optimization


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
    return Optimization(prepared.code, prepared.options, llcs, prepared.provenance, run.progress, run.max_instructions)


def _check_triton_kernel(kernel: TritonKernel, run: Run) -> None:
    if not any(llc.is_tritons for llc in run.toolchain.llcs):
        message = "A Triton kernel is finished by Triton's LLVM. Install that Triton beside rematviz, and name no llc."
        raise InputError(message, "no-compiler")
    if kernel.is_retargeted_by(run.options):
        message = "Triton lays a kernel out for its processor and its work-group. To change those, run Triton again."
        raise InputError(message, "invalid-option")


def binutils_for(optimization: Optimization, toolchain: Toolchain) -> Binutils:
    llcs = sorted(toolchain.llcs, key=lambda llc: llc is not optimization.compiler)
    return Binutils(llcs, optimization.target, reads_local_files=toolchain.reads_local_files)
