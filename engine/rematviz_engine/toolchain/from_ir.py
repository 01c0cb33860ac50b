"""Compile LLVM IR or bitcode twice: to the MIR that the scheduler receives, and straight to assembly."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from rematviz_engine.errors import InputError
from rematviz_engine.mir.envelope import split_documents
from rematviz_engine.mir.ir import IrModule
from rematviz_engine.mir.run_lines import find_run_lines
from rematviz_engine.setup.options import Options, check_triple, parse_features, parse_target
from rematviz_engine.setup.processor_choice import leave_it_to_llvm, processor_of, run_lines_for
from rematviz_engine.setup.scheduler_flags import is_scheduler_flag, merge_flags
from rematviz_engine.target.limits import WAVES_PER_EU, WORK_GROUP_SIZE
from rematviz_engine.target.processors import DEFAULT_PROCESSOR, processor_of_triple
from rematviz_engine.target.releases import Release
from rematviz_engine.toolchain.adapt import with_attributes
from rematviz_engine.toolchain.compiler import (
    Compiler,
    CompilerError,
    CompilerLimitError,
    CompileTarget,
    DirectBuild,
    best_fit_first,
    plain_triple,
    readable_triple,
)

_DEFAULT_TRIPLE = "amdgcn-amd-amdhsa"
_PROCESSOR_ATTRIBUTES = re.compile(r' "target-(?:cpu|features)"="[^"\n]*"')
_TRITON_HINT = " The Triton that made it can: install that beside rematviz (the extra `triton`)."


@dataclass(frozen=True, slots=True)
class Lowered:
    compiler: Compiler
    ir: str | bytes
    target: CompileTarget
    mir: str

    def build(self) -> DirectBuild:
        return DirectBuild(self.compiler.version, self.compiler.compile(self.ir, self.target))


def lower_ir(ir: str | bytes, options: Options, compilers: Sequence[Compiler], release: Release) -> Lowered:
    """With the first compiler that can."""
    if not compilers:
        raise InputError("IR and bitcode need a compiler, and none is in use.", "no-compiler")
    module = IrModule("\n" + ir if isinstance(ir, str) else "")
    refusals = []
    for compiler in best_fit_first(compilers, module, release):
        try:
            if isinstance(ir, bytes):
                return _lower_bitcode(ir, options, compiler, compilers, release)
            return _lower_text(module, options, compiler)
        except CompilerError as error:
            refusals.append((compiler, error))
            if isinstance(error, CompilerLimitError):
                break
    lacks_triton = module.is_from_triton and not any("Triton" in compiler.version for compiler in compilers)
    raise _refusal(*refusals[0], ir, _TRITON_HINT if lacks_triton else "")


def _refusal(compiler: Compiler, error: CompilerError, ir: str | bytes, hint: str) -> InputError:
    """The compiler's copy of the IR has the upload's lines."""
    message = f"{compiler.version} could not compile this IR: {str(error).rstrip('.')}.{hint}"
    if error.place is None or isinstance(ir, bytes):
        return InputError(message, "compiler-failed")
    line, column = error.place
    excerpt = next(iter(ir.split("\n", line)[line - 1 : line]), None)
    return InputError(message, "compiler-failed", line, column, excerpt)


def _lower_text(module: IrModule, options: Options, compiler: Compiler) -> Lowered:
    target = _choose_target(module, options)
    text = module.text
    if own_processor(module) not in (None, target.processor):
        text = _PROCESSOR_ATTRIBUTES.sub("", text)
    if attributes := _chosen_attributes(options):
        patched = IrModule(text)
        text = with_attributes(patched, dict.fromkeys(patched.functions, attributes))
    target = target._replace(triple=readable_triple(target.triple, compiler))
    ir = text.removeprefix("\n")
    return Lowered(compiler, ir, target, compiler.lower(ir, target))


def _lower_bitcode(
    bitcode: bytes, options: Options, compiler: Compiler, compilers: Sequence[Compiler], release: Release
) -> Lowered:
    """Only a compiler can say what bitcode is for, so a first run is there to show its IR."""
    module = split_documents(compiler.lower(bitcode, CompileTarget("", ""))).ir
    target = _choose_target(module, options)
    if own_processor(module) not in (None, target.processor):
        message = f"This bitcode is for {own_processor(module)}. For another target, give the source or IR as text."
        raise InputError(message, "invalid-option")
    if _chosen_attributes(options):
        message = "Bitcode cannot be given another work-group size or waves per EU. Give the source or IR as text."
        raise InputError(message, "invalid-option")
    maker = best_fit_first([each for each in compilers if "Triton" not in each.version], module, release)
    compiler = maker[0] if maker and module.clang_major else compiler
    return Lowered(compiler, bitcode, target, compiler.lower(bitcode, target))


def own_processor(module: IrModule) -> str | None:
    named = (function.attributes.get("target-cpu") for function in module.functions.values())
    name = next(filter(None, named), None) or processor_of_triple(module.triple or "")
    return parse_target(name).processor if name else None


def _choose_target(module: IrModule, options: Options) -> CompileTarget:
    """The user's choice, else the IR's, else its first RUN line's."""
    runs = find_run_lines(module.text)
    named = (processor_of(run) for run in runs)
    name = options.target or own_processor(module) or next(filter(None, named), None)
    name = name or processor_of_triple(options.triple or "")
    if not name and not leave_it_to_llvm(runs):
        raise InputError("The IR names no processor. Choose a target, such as gfx90a.", "target-needed")
    processor, features = parse_target(name or DEFAULT_PROCESSOR)
    run = next(iter(run_lines_for(processor, runs)), None)
    triples = (each.triple for each in ([run] if run else runs))
    triple = check_triple(options.triple or module.triple or next(filter(None, triples), _DEFAULT_TRIPLE))
    if processor_of_triple(triple) not in (None, processor):
        triple = plain_triple(triple)
    features += parse_features(options.features or (run and run.features) or "")
    if options.wave_size:
        features += (f"{'+' if size == options.wave_size else '-'}wavefrontsize{size}" for size in (32, 64))
    written = filter(is_scheduler_flag, run.flags if run else ())
    return CompileTarget(triple, processor, ",".join(features), merge_flags([*written, *options.llc_flags]))


def _chosen_attributes(options: Options) -> dict[str, str]:
    attributes = {}
    if size := options.work_group_size:
        attributes[WORK_GROUP_SIZE] = f"{size},{size}"
    if options.waves_per_eu:
        attributes[WAVES_PER_EU] = options.waves_per_eu
    return attributes
