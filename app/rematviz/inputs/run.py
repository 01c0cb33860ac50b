"""Take any kind of input through the compilers that it needs, to its analysis."""

import os
import shlex
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from msgspec import Struct

from rematviz.compilers.clang import Compilation, Folders, Source, optimizing_build, processor_in
from rematviz.compilers.toolchain import Toolchain
from rematviz.inputs.kinds import MAX_SOURCE_BYTES, AssemblyText, Binary, Bitcode, Input
from rematviz.inputs.text import MAX_UNPACKED_BYTES
from rematviz.inputs.triton import TritonKernel
from rematviz_engine import Analysis, InputError, Options
from rematviz_engine.binary.assembly import read_assembly
from rematviz_engine.binary.code_object import read_binary
from rematviz_engine.errors import invalid_option
from rematviz_engine.llvm.compiler import CompileTarget, DirectBuild, TritonBuild
from rematviz_engine.llvm.users_build import FUSION, UsersBuild
from rematviz_engine.mir.ir import IrModule
from rematviz_engine.options.options import check_triple, parse_target
from rematviz_engine.pipeline.analyze import analyze_upload
from rematviz_engine.pipeline.built import analyze_built
from rematviz_engine.pipeline.upload import (
    MAX_INSTRUCTIONS,
    Code,
    Progress,
    Provenance,
    check_choices,
)

_HSA = "amdgcn-amd-amdhsa"
_NO_FUSION = "-fp-contract=on"
_IR_COMMANDS = {
    "hip": "clang -x hip --offload-arch={target} --cuda-device-only",
    "opencl": "clang --target=amdgcn-amd-amdhsa -mcpu={target}",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Run:
    options: Options
    toolchain: Toolchain
    folders: Folders = Folders()
    after: str | None = None
    progress: Progress = lambda phase: None
    max_instructions: int = MAX_INSTRUCTIONS
    compares_small_functions: bool = True
    builds: bool = True


class Prepared(Struct, frozen=True):
    """An input as the engine takes it."""

    code: Code
    options: Options
    provenance: Provenance
    form: str | None = None  # None leaves it to the engine.


def analyze_input(given: Input, run: Run) -> Analysis:
    if isinstance(given, Binary):
        kernels = read_binary(given.content, MAX_UNPACKED_BYTES, run.options.target)
        return analyze_built((kernel for _, kernel in kernels), run.options, "binary")
    if isinstance(given, AssemblyText):
        return analyze_built(read_assembly(given.text, run.options.target), run.options, "assembly")
    prepared = prepare_code(given, run)
    analysis = analyze_upload(
        prepared.code,
        prepared.options,
        after=run.after,
        compilers=()
        if isinstance(given, str) and run.options.order == "as-is"
        else run.toolchain.llcs,
        keeps_order=run.options.order == "as-is",
        builds=run.builds,
        compares_small_functions=run.compares_small_functions,
        provenance=prepared.provenance,
        progress=run.progress,
        max_instructions=run.max_instructions,
    )
    return replace(analysis, form=prepared.form or analysis.form)


def prepare_code(given: Input, run: Run, *, with_variables: bool = True) -> Prepared:
    check_choices(run.options)
    if run.options.clang_flags and not isinstance(given, Source):
        raise invalid_option("Flags for clang go with HIP or OpenCL source, and this is none.")
    clang = run.toolchain.clang
    provenance = Provenance(optimizer=partial(optimizing_build, clang) if clang else None)
    if run.toolchain.reads_local_files:
        provenance = replace(provenance, read_file=_read_local_file)
    match given:
        case str():
            return Prepared(given, run.options, provenance)
        case Source():
            return _build_of_source(given, run, with_variables)
        case Binary() | AssemblyText():
            raise InputError("This is built already. Give its source or its IR.", "not-analysed")
        case Bitcode():
            _require_llc(run, "Bitcode needs an llc, of its own LLVM or a later one.")
            return Prepared(given.content, run.options, provenance, "bitcode")
    return _build_of_triton_kernel(given, run)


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


def compilation_of(source: Source, run: Run) -> Compilation:
    options = run.options
    options = replace(options, target=options.target or processor_in(run.options.clang_flags))
    clang = run.toolchain.clang
    if not run.toolchain.reads_local_files:
        raise _strangers_refusal(source, options)
    if clang is None:
        message = (
            "Source needs a clang of LLVM 19 or later with an AMDGPU target, and none was found."
        )
        raise InputError(
            f"{message} Install ROCm or clang, or name one when you start rematviz.", "no-compiler"
        )
    run.progress(f"compiling with {clang.version}")
    return Compilation(clang, source, run.folders, options)


def _build_of_source(source: Source, run: Run, with_variables: bool) -> Prepared:
    compilation = compilation_of(source, run)
    options = compilation.options
    build = compilation.users_build(with_variables=with_variables)
    provenance = Provenance(
        is_from_source=True, read_file=partial(_read_source_file, source, run.folders)
    )
    # The build's own command has the user's flags for LLVM now.
    return Prepared(build, replace(options, llc_flags=()), provenance, source.language)


def _read_source_file(source: Source, chosen: Folders, path: str) -> bytes | None:
    """A header is named as from the source's folder, or from where the flags were given."""
    if path == source.name:
        return source.text.encode()
    places = (os.path.join(folder, path) for folder in (chosen.folder, chosen.directory) if folder)
    return next(
        filter(None, map(_read_local_file, [path] if os.path.isabs(path) else places)), None
    )


def _strangers_refusal(source: Source, options: Options) -> InputError:
    compiler = _IR_COMMANDS[source.language].format(
        target=parse_target(options.target or "gfx90a").processor
    )
    message = (
        "Source can include any file of this server, so only its owner may compile it. If that is you, open the link "
        "that the server printed as it started, or send the token that rematviz token prints, and try again. "
        "If not, make IR that carries the source, and upload kernel.ll: "
        f"{compiler} -O3 -gline-tables-only -gdwarf-5 -gembed-source -S -emit-llvm {shlex.quote(source.name)} "
        "-o kernel.ll"
    )
    return InputError(message, "source-not-compiled")


def _build_of_triton_kernel(kernel: TritonKernel, run: Run) -> Prepared:
    options = replace(run.options, target=run.options.target or kernel.processor)
    fusion = FUSION if kernel.fuses_multiply_add else _NO_FUSION
    provenance = Provenance(
        dynamic_lds_bytes=kernel.dynamic_lds_bytes,
        read_file=partial(_read_python_file, kernel, run.toolchain),
    )
    if (
        not kernel.assembly
        or kernel.is_retargeted_by(options)
        or options.waves_per_eu
        or options.llc_flags
    ):
        _require_llc(
            run,
            "To compile a Triton kernel anew takes Triton's LLVM (the extra `triton`), or an llc as new.",
        )
        return Prepared(
            kernel.ir,
            replace(options, llc_flags=(fusion, *options.llc_flags)),
            provenance,
            "triton",
        )
    ir = IrModule(f"\n{kernel.ir}")
    target = CompileTarget(
        check_triple(ir.triple or _HSA), parse_target(kernel.processor).processor, flags=(fusion,)
    )
    llcs = [llc for llc in run.toolchain.llcs if llc.is_tritons] or run.toolchain.llcs
    compiler = (
        f"{kernel.compiler} and rematviz optimize" if kernel.is_optimized else kernel.compiler
    )
    ttir = kernel.files.get(f"{kernel.name}.ttir")
    if ttir and llcs and llcs[0].is_tritons:
        again = TritonBuild(
            version=kernel.compiler,
            options=kernel.metadata,
            of_ttir=llcs[0].build_of_ttir(ttir),
            of_llir=partial(llcs[0].build, target=target),
        )
        provenance = replace(provenance, triton=again)
    build = UsersBuild(
        own=DirectBuild(compiler, kernel.assembly),
        second_compiles=[]
        if kernel.is_optimized
        else [llc.build(kernel.ir, target) for llc in llcs],
        read_ir=lambda: kernel.ir,
        why_unexplained=_why_unexplained(kernel, run.toolchain),
        find_sized_kernels=lambda assembly: ir.functions,
    )
    return Prepared(build, options, provenance, "triton")


def _why_unexplained(kernel: TritonKernel, toolchain: Toolchain) -> str:
    if kernel.is_optimized:
        return (
            "This is the binary that Triton will load, which rematviz optimize wrote. To see inside Triton's own, "
            "bring that back with rematviz optimize --max-added-work 0."
        )
    if tritons := [llc.version for llc in toolchain.llcs if llc.is_tritons]:
        return f"{tritons[0]} compiles this kernel's IR to other instructions, so it cannot tell what fills these."
    return (
        f"To see what fills the registers, install {kernel.compiler} beside rematviz, name no llc, and restart any "
        "server."
    )


def _read_python_file(kernel: TritonKernel, toolchain: Toolchain, path: str) -> bytes | None:
    content = kernel.python_file(path)
    if content is None and toolchain.reads_local_files:
        content = _read_local_file(path)
    return content if content and kernel.was_compiled_from(path, content) else None
