"""Take any kind of input through the compilers that it needs, to its optimized builds."""

from dataclasses import replace
from itertools import pairwise

from rematviz.compilers.clang import Source
from rematviz.compilers.llc import Llc
from rematviz.compilers.objects import Binutils
from rematviz.compilers.toolchain import Toolchain
from rematviz.inputs.analysing import Run, prepare_code
from rematviz.inputs.kinds import Input
from rematviz.inputs.triton import TritonKernel
from rematviz_engine import InputError
from rematviz_engine.facade.optimizing import Optimization
from rematviz_engine.facade.running import llvm_major


def optimize_input(given: Input, run: Run) -> Optimization:
    if not run.toolchain.llcs:
        lack = (
            "None was found: install LLVM's llc, or name one with --llc."
            if run.toolchain.reads_local_files
            else "This server has none."
        )
        raise InputError(f"Only a real compiler can finish a plan. {lack}", "no-compiler")
    llcs = run.toolchain.llcs
    own = _llcs_of_its_maker(given, run.toolchain)
    if isinstance(given, TritonKernel):
        _check_triton_kernel(given, run, has_triton=bool(own))
    # No other LLVM can be trusted to read clang's MIR, so failing its own the source goes by way of IR.
    code = prepare_code(given, replace(run, order="llc"), as_ir=isinstance(given, Source) and not own)
    for_the_back_end = [value for flag, value in pairwise(run.source_options.flags) if flag == "-mllvm"]
    options = replace(code.options, llc_flags=(*code.options.llc_flags, *for_the_back_end))
    return Optimization(code.content, options, own or llcs, code.provenance, run.progress, run.max_instructions)


def _llcs_of_its_maker(given: Input, toolchain: Toolchain) -> list[Llc]:
    if isinstance(given, TritonKernel):
        return [llc for llc in toolchain.llcs if llc.is_tritons]
    if isinstance(given, Source) and (clang := toolchain.clang):
        alike = (llc for llc in toolchain.llcs if llvm_major(llc.version) == llvm_major(clang.version))
        number = clang.version.replace("clang", "LLVM")
        return sorted((llc for llc in alike if not llc.is_tritons), key=lambda llc: not llc.version.startswith(number))
    return []


def _check_triton_kernel(kernel: TritonKernel, run: Run, has_triton: bool) -> None:
    if not has_triton:
        message = "A Triton kernel is finished by Triton's LLVM. Install that Triton beside rematviz, and name no llc."
        raise InputError(message, "no-compiler")
    if kernel.is_retargeted_by(run.options):
        message = "Triton lays a kernel out for its processor and its work-group. To change those, run Triton again."
        raise InputError(message, "invalid-option")


def binutils_for(optimization: Optimization, toolchain: Toolchain) -> Binutils:
    llcs = sorted(toolchain.llcs, key=lambda llc: llc is not optimization.compiler)
    return Binutils(llcs, optimization.target, reads_local_files=toolchain.reads_local_files)
