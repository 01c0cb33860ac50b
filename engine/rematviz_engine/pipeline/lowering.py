"""From any input to the MIR that the scheduler receives, and to the build whose figures count."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from rematviz_engine.assess.sources import ReadFile
from rematviz_engine.errors import InputError
from rematviz_engine.mir.dumps import wrap_body
from rematviz_engine.mir.envelope import split_documents
from rematviz_engine.mir.forms import is_llvm_ir
from rematviz_engine.mir.ir import IrModule
from rematviz_engine.mir.run_lines import find_run_lines
from rematviz_engine.mir.source import FunctionSource, Module, in_compiled_mir
from rematviz_engine.pipeline.reading import MAX_INSTRUCTIONS, read_within_limits
from rematviz_engine.policy_choice import NO_GUESS, Guess, choose_policy, guess_from_compiler
from rematviz_engine.remat.policies.policy import Policy
from rematviz_engine.setup.options import Options, check_options
from rematviz_engine.toolchain.compiler import Compiler, best_fit_first, llvm_major
from rematviz_engine.toolchain.finishing import OwnAssembly
from rematviz_engine.toolchain.from_ir import IrCompile, Optimizer
from rematviz_engine.toolchain.lowering import Lowered, Need, UsersBuild, lower

Progress = Callable[[str], None]
Code = str | bytes | UsersBuild  # Bytes are bitcode.

# At -O0 there is no scheduler to stop at, and a call in the final MIR lists over a megabyte of registers.
_LISTED_MASK = re.compile(r"(?<=CustomRegMask\()[^)]+")
_EMPTY_BODY = ["bb.0:", "  S_ENDPGM 0"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Provenance:
    """What came with the upload, from whatever made it."""

    is_from_source: bool = False
    dynamic_lds_bytes: int | None = None
    read_file: ReadFile = lambda path: None
    optimizer: Optimizer | None = None  # for IR that is as a front end left it


@dataclass(frozen=True)
class Upload:
    module: Module
    options: Options
    lowered: Lowered | None  # None for MIR
    compilers: Sequence[Compiler]  # the best fit first
    keeps_order: bool

    @property
    def schedulers(self) -> Sequence[Compiler]:
        return () if self.keeps_order else self.compilers

    @property
    def guess(self) -> Guess:
        return guess_from_compiler(self.lowered.maker) if self.lowered else NO_GUESS

    @cached_property
    def own_assembly(self) -> OwnAssembly | None:
        return OwnAssembly(self.lowered.own, self.lowered.located) if self.lowered else None

    @cached_property
    def scheduled(self) -> Module:
        """As the build's own scheduler left it. It has no function where that is unknown."""
        with suppress(InputError):
            if self.lowered and self.lowered.scheduled:
                read = split_documents(self.lowered.scheduled)
                return replace(self.module, functions=read.functions, ir=read.ir)
        return replace(self.module, functions=[])

    @cached_property
    def scheduled_functions(self) -> dict[str, FunctionSource]:
        return {source.name: source for source in self.scheduled.functions}


def check_choices(options: Options) -> Policy:
    """Refuse what is wrong whatever the input."""
    check_options(options)
    return choose_policy(options).policy


def read_upload(
    code: Code,
    options: Options,
    compilers: Sequence[Compiler],
    provenance: Provenance,
    progress: Progress,
    max_instructions: int = MAX_INSTRUCTIONS,
    *,
    keeps_order: bool = False,
    is_whole: bool = False,
) -> Upload:
    """With `is_whole`, every function matters although `options` chooses one, and no schedule is checked."""
    policy = check_choices(options)
    need = Need(
        scheduled=bool(compilers) and not (keeps_order or is_whole),
        function="" if is_whole else options.function or "",
    )
    lowered = None
    if isinstance(code, UsersBuild):
        progress("compiling")
        lowered = lower(code, need)
    elif isinstance(code, bytes) or (compilers and is_llvm_ir(code)):
        progress("compiling the IR")
        compiling = IrCompile(
            options=options, compilers=compilers, release=policy.release, optimizer=provenance.optimizer, need=need
        )
        lowered = compiling.lower(code)
    progress("reading")
    module = _module_of(lowered, max_instructions) if lowered else read_within_limits(str(code), max_instructions)
    if lowered:
        module.run_lines = find_run_lines(code) if isinstance(code, str) else []
    module.dynamic_lds_bytes = provenance.dynamic_lds_bytes
    ranked = best_fit_first(compilers, module.ir, policy.release)
    if lowered:
        ranked.sort(key=lambda compiler: _likeness(compiler, lowered.maker), reverse=True)
    return Upload(module, options, lowered, ranked, keeps_order)


def _likeness(compiler: Compiler, maker: str) -> tuple[bool, bool, bool]:
    version = compiler.version
    is_its_llc = version.startswith(maker.replace("clang", "LLVM"))
    return version == maker, is_its_llc, llvm_major(version) == llvm_major(maker)


def _module_of(lowered: Lowered, max_instructions: int) -> Module:
    if lowered.explaining is None:
        module = _without_code(IrModule(f"\n{lowered.ir}"))
    elif "\nbody:" not in lowered.mir:
        raise InputError("This defines no kernel. A template is compiled only where it is instantiated.", "no-function")
    else:
        try:
            module = read_within_limits(_LISTED_MASK.sub("", lowered.mir), max_instructions)
        except InputError as error:
            raise in_compiled_mir(error) from None
    module.is_compiled = True
    module.build_flags = lowered.llc_flags
    module.assumed_flags = lowered.assumed_flags
    module.sized_kernels = lowered.sized_kernels
    return module


def _without_code(ir: IrModule) -> Module:
    """Each kernel still has its settings."""
    kernels = [name for name, function in ir.functions.items() if function.convention]
    if not kernels:
        raise InputError("The IR defines no kernel.", "no-function")
    return Module(form="mir", preamble="", functions=[empty_function(name) for name in kernels], ir=ir)


def empty_function(name: str) -> FunctionSource:
    return wrap_body(name, _EMPTY_BODY, 1, numbered_by_llvm=False)
