"""Take any kind of input through the compilers that it needs, to its analysis."""

import os
import shlex
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from rematviz.compilers.clang import Compilation, Language, Source, SourceOptions, processor_in
from rematviz.compilers.toolchain import Toolchain
from rematviz.compilers.triton_llc import NO_FUSION
from rematviz.inputs.kinds import MAX_SOURCE_BYTES, Bitcode, Input
from rematviz.inputs.triton import TritonKernel
from rematviz_engine import Analysis, InputError, Options
from rematviz_engine.facade.running import (
    MAX_INSTRUCTIONS,
    DirectBuild,
    Progress,
    Provenance,
    analyze_upload,
    check_choices,
    parse_target,
)

_IR_COMMANDS = {
    Language.HIP: "clang -x hip --offload-arch={target} --cuda-device-only",
    Language.OPENCL: "clang --target=amdgcn-amd-amdhsa -mcpu={target}",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Run:
    options: Options
    order: str
    toolchain: Toolchain
    source_options: SourceOptions
    after: str | None = None
    progress: Progress = lambda phase: None
    max_instructions: int = MAX_INSTRUCTIONS
    compares_small_functions: bool = True
    builds: bool = True


@dataclass(frozen=True, slots=True)
class Code:
    """An input as the engine reads it."""

    content: str | bytes
    options: Options
    provenance: Provenance
    form: str | None = None  # None leaves it to the engine.


def analyze_input(given: Input, run: Run) -> Analysis:
    if isinstance(given, TritonKernel) and given.is_optimized:  # Triton no longer loads the build that we explain.
        given = replace(given, compiler=f"{given.compiler} (before rematviz optimize replaced that binary)")
    code = prepare_code(given, run)
    analysis = analyze_upload(
        code.content,
        code.options,
        after=run.after,
        compilers=() if isinstance(given, str) and run.order == "as-is" else run.toolchain.llcs,
        keeps_order=run.order == "as-is",
        builds=run.builds,
        compares_small_functions=run.compares_small_functions,
        provenance=code.provenance,
        progress=run.progress,
        max_instructions=run.max_instructions,
    )
    return replace(analysis, form=code.form or analysis.form)


def prepare_code(given: Input, run: Run, *, as_ir: bool = False) -> Code:
    """Source becomes MIR or, with `as_ir`, IR."""
    check_choices(run.options)
    if run.source_options.flags and not isinstance(given, Source):
        raise InputError("Flags for clang go with HIP or OpenCL source, and this is none.", "invalid-option")
    provenance = Provenance(read_file=_read_local_file if run.toolchain.reads_local_files else None)
    match given:
        case str():
            return Code(given, run.options, provenance)
        case Source():
            return _compile_source(given, run, provenance, as_ir)
        case Bitcode():
            _require_llc(run, "Bitcode needs an llc, of its own LLVM or a later one.")
            return Code(given.content, run.options, provenance, "bitcode")
    return _code_of_triton_kernel(given, run)


def _read_local_file(path: str) -> bytes | None:
    try:
        is_plausible = os.path.isfile(path) and os.path.getsize(path) <= MAX_SOURCE_BYTES
        return Path(path).read_bytes() if is_plausible else None
    except (OSError, ValueError):
        return None


def _require_llc(run: Run, need: str) -> None:
    if not run.toolchain.llcs:
        lack = "None was found." if run.toolchain.reads_local_files else "This server has none."
        raise InputError(f"{need} {lack}", "no-compiler")


def _compile_source(source: Source, run: Run, provenance: Provenance, as_ir: bool) -> Code:
    options = run.options
    options = replace(options, target=options.target or processor_in(run.source_options.flags))
    clang = run.toolchain.clang
    if not run.toolchain.reads_local_files:
        raise _strangers_refusal(source, options)
    if clang is None:
        message = "Source needs a clang of LLVM 19 or later with an AMDGPU target, and none was found."
        raise InputError(f"{message} Install ROCm or clang, or name one with --clang.", "no-compiler")
    if [flag for flag in run.source_options.flags if flag.startswith("-O")][-1:] == ["-O0"]:
        raise InputError(
            "At -O0 LLVM runs no scheduler, so there is nothing to show. Use -O1 or above.", "invalid-option"
        )
    run.progress(f"compiling with {clang.version}")
    compilation = Compilation(clang, source, run.source_options, options)
    provenance = replace(provenance, clang=clang.version)
    form = source.language.value
    if options.work_group_size or options.waves_per_eu or options.triple:  # Clang has no flags for these.
        _require_llc(run, "To set the work-group size, the waves per EU or the triple of source takes an llc.")
        return Code(compilation.ir(), options, provenance, form)
    if run.order != "as-is":  # This goes first, as it settles which flags clang can take.
        provenance = replace(provenance, build=DirectBuild(clang.version, compilation.assembly()))
    content = compilation.ir() if as_ir else compilation.mir()
    if ("\ndefine " if as_ir else "\nbody:") not in content:
        message = f"{source.name} defines no kernel. A template is compiled only where it is instantiated."
        raise InputError(message, "no-function")
    return Code(content, options, provenance, form)


def _strangers_refusal(source: Source, options: Options) -> InputError:
    compiler = _IR_COMMANDS[source.language].format(target=parse_target(options.target or "gfx90a").processor)
    message = (
        "Source can include any file of this server, so only its owner may compile it. If that is you, open the link "
        "that `rematviz serve` printed, or send the token that `rematviz token` prints, and try again. "
        "If not, make IR that carries the source, and upload kernel.ll: "
        f"{compiler} -O3 -gline-tables-only -gdwarf-5 -gembed-source -S -emit-llvm {shlex.quote(source.name)} "
        "-o kernel.ll"
    )
    return InputError(message, "source-not-compiled")


def _code_of_triton_kernel(kernel: TritonKernel, run: Run) -> Code:
    _require_llc(run, "A Triton kernel needs Triton's LLVM (the extra `triton`), or an llc at least as new.")
    options = replace(run.options, target=run.options.target or kernel.processor)
    is_as_built = not (kernel.is_retargeted_by(options) or options.waves_per_eu or options.llc_flags)
    if not kernel.fuses_multiply_add:
        options = replace(options, llc_flags=(*options.llc_flags, NO_FUSION))
    provenance = Provenance(
        build=DirectBuild(kernel.compiler, kernel.assembly) if kernel.assembly and is_as_built else None,
        dynamic_lds_bytes=kernel.dynamic_lds_bytes,
        read_file=partial(_read_python_file, kernel, run.toolchain),
    )
    return Code(kernel.ir, options, provenance, "triton")


def _read_python_file(kernel: TritonKernel, toolchain: Toolchain, path: str) -> bytes | None:
    content = kernel.python_file(path)
    if content is None and toolchain.reads_local_files:
        content = _read_local_file(path)
    return content if content and kernel.was_compiled_from(path, content) else None
