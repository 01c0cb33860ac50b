"""Turn LLVM IR into the MIR that the scheduler receives, with a real compiler."""

from rematviz_engine.errors import InputError
from rematviz_engine.mir.ir import IrModule
from rematviz_engine.setup.options import Options, check_triple, parse_features, parse_target
from rematviz_engine.target.processors import processor_of_triple
from rematviz_engine.toolchain.compiler import Compiler, CompilerError


def compile_ir(ir: str, options: Options, compiler: Compiler) -> str:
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
