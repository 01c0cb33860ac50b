"""From any input to the MIR that the scheduler receives, and to the build whose figures count."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

from msgspec import Struct

from rematviz_engine.attribution.sources import ReadFile
from rematviz_engine.errors import InputError, invalid_option, suggest
from rematviz_engine.explain.summary import Identity
from rematviz_engine.llvm.compiler import Compiler, TritonBuild, best_fit_first, llvm_major
from rematviz_engine.llvm.finish import OwnAssembly
from rematviz_engine.llvm.users_build import IrCompile, Lowered, Need, Optimizer, UsersBuild, lower
from rematviz_engine.mir.debug_info import KERNEL_TWIN
from rematviz_engine.mir.dumps import wrap_body
from rematviz_engine.mir.forms import is_llvm_ir, read_module, split_documents
from rematviz_engine.mir.ir import IrModule
from rematviz_engine.mir.source import (
    FunctionSource,
    Module,
    in_compiled_mir,
    run_lines_of_ir,
)
from rematviz_engine.options.options import Options, check_options
from rematviz_engine.remat.policies.policy import Policy
from rematviz_engine.remat.policy_table import NO_GUESS, Guess, choose_policy, guess_from_compiler

# From an upload's text to the functions that are to be analysed.

MAX_INSTRUCTIONS = 1_000_000
MAX_FUNCTIONS = 20_000
_FUNCTION_OPENINGS = ("\nbody:", "\ndefine ", "# Machine code for function")

_LINES_PER_INSTRUCTION = (
    5  # A compiled kernel, with its IR and its list of registers, has three or four.
)
_LONGEST_NAME = 80
_TWIN_SYMBOL = re.compile(rf"@({KERNEL_TWIN}\w+)")


def read_within_limits(text: str, max_instructions: int) -> Module:
    _check_line_count(text, _LINES_PER_INSTRUCTION * max(max_instructions, MAX_INSTRUCTIONS))
    _check_function_count(text)
    module = read_module(text)
    if _has_more_instructions(module, max_instructions):
        raise InputError(
            f"The input has more than {max_instructions:,} instructions, which is the limit.",
            "limit",
        )
    return module


def _check_line_count(text: str, most: int) -> None:
    """Before any line is split off, since a short one takes twenty times its size as an object."""
    if len(text) > most and any(ending in text and text.count(ending) > most for ending in "\n\r"):
        raise InputError(f"The input has more than {most:,} lines, which is the limit.", "limit")


def _check_function_count(text: str) -> None:
    """Each costs some milliseconds, however empty it is."""
    if any(text.count(opening) > MAX_FUNCTIONS for opening in _FUNCTION_OPENINGS):
        message = f"The input has more than {MAX_FUNCTIONS:,} functions, which is the limit."
        raise InputError(message, "limit")


def _has_more_instructions(module: Module, most: int) -> bool:
    if sum(len(function.body) for function in module.functions) <= most:
        return False
    lines = (line for function in module.functions for line in function.body)
    code = (line for line in lines if line.lstrip()[:1] not in ("", ";", "#"))
    return any(islice(code, most, None))


def pair_with_later(module: Module, later: Module) -> None:
    """By name; but two files of one function each are a pair whatever their names."""
    by_name = {function.name: function for function in later.functions}
    if len(module.functions) == len(by_name) == 1:
        by_name = {module.functions[0].name: later.functions[0]}
    for function in module.functions:
        function.after = by_name.get(function.name)
    if not any(function.after for function in module.functions):
        raise InputError("The two files have no function name in common.", "not-the-same-function")


def leave_out_kernel_twins(module: Module) -> None:
    """Clang gives each OpenCL kernel a callable twin. The author wrote none, and mostly nothing calls it."""
    called = {
        name
        for function in module.functions
        for line in function.body
        for name in _TWIN_SYMBOL.findall(line)
    }
    module.functions = [
        each
        for each in module.functions
        if each.name in called or not each.name.startswith(KERNEL_TWIN)
    ]


def select_functions(module: Module, name: str | None) -> dict[Identity, FunctionSource]:
    """All, or those of one name. That is their symbol or, failing that, their name in the source."""
    selected = [function for function in module.functions if name in (None, function.name)]
    if not selected:
        debug = module.ir.debug
        written = ((function, debug.subprogram(function.name)) for function in module.functions)
        selected = [
            function
            for function, found in written
            if found and name in (found[0], found[0].partition("<")[0])
        ]
    if not selected:
        hint = suggest(name or "", (function.name for function in module.functions))
        raise invalid_option(f"The input has no function {(name or '')[:_LONGEST_NAME]}.{hint}")
    return {Identity(source.name, key): source for key, source in by_key(selected).items()}


def by_key(sources: list[FunctionSource]) -> dict[str, FunctionSource]:
    keyed: dict[str, FunctionSource] = {}
    repeats = Counter[str]()
    for source in sources:
        base = (
            re.sub(r"[^A-Za-z0-9_.-]+", "-", source.name)[:_LONGEST_NAME].strip("-.") or "function"
        )
        key = base
        while key in keyed:
            repeats[base] += 1
            key = f"{base}-{repeats[base] + 1}"
        keyed[key] = source
    return keyed


Progress = Callable[[str], None]
Code = str | bytes | UsersBuild  # Bytes are bitcode.

# At -O0 there is no scheduler to stop at, and a call in the final MIR lists over a megabyte of
# registers.
_LISTED_MASK = re.compile(r"(?<=CustomRegMask\()[^)]+")
_EMPTY_BODY = ["bb.0:", "  S_ENDPGM 0"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Provenance:
    """What came with the upload, from whatever made it."""

    is_from_source: bool = False
    dynamic_lds_bytes: int | None = None
    read_file: ReadFile = lambda path: None
    optimizer: Optimizer | None = None  # for IR that is as a front end left it
    triton: TritonBuild | None = None


class Upload(Struct, frozen=True, dict=True):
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
    def fuller(self) -> Module | None:
        with suppress(InputError):
            if self.lowered and self.lowered.fuller_mir:
                return split_documents(self.lowered.fuller_mir)
        return None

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
        _check_function_count(code if isinstance(code, str) else "")
        progress("compiling the IR")
        compiling = IrCompile(
            options=options,
            compilers=compilers,
            release=policy.release,
            optimizer=provenance.optimizer,
            need=need,
        )
        lowered = compiling.lower(code)
    progress("reading")
    module = (
        _module_of(lowered, max_instructions)
        if lowered
        else read_within_limits(str(code), max_instructions)
    )
    if lowered:
        module.run_lines = run_lines_of_ir(code) if isinstance(code, str) else []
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
        raise InputError(
            "This defines no kernel. A template is compiled only where it is instantiated.",
            "no-function",
        )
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
    return Module(
        form="mir", preamble="", functions=[empty_function(name) for name in kernels], ir=ir
    )


def empty_function(name: str) -> FunctionSource:
    return wrap_body(name, _EMPTY_BODY, 1, numbered_by_llvm=False)
