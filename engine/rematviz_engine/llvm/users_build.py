"""Run the user's build untouched, and find a second compile that explains it.

To explain a build we stop it between passes, and add debug information. Either can change the code.
So the figures come from the user's build alone, and a second compile is used only where it gives
the same instructions.

IR and bitcode are built by their RUN line, or else as the compiler that made them would go on.
"""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace

from msgspec import Struct

from rematviz_engine.errors import InputError, invalid_option
from rematviz_engine.llvm.adapt import with_attributes
from rematviz_engine.llvm.compiler import (
    Build,
    Compiler,
    CompilerError,
    CompilerLimitError,
    CompileTarget,
    DirectBuild,
    best_fit_first,
    is_tritons,
    plain_triple,
    readable_triple,
)
from rematviz_engine.llvm.finish import Refused
from rematviz_engine.llvm.likeness import differing_functions, exactly, have_the_same_flow
from rematviz_engine.mir.forms import split_documents
from rematviz_engine.mir.ir import IrModule
from rematviz_engine.mir.source import run_lines_of_ir
from rematviz_engine.options.options import (
    Options,
    check_triple,
    flag_name,
    is_harmless_flag,
    merge_flags,
    parse_features,
    parse_target,
)
from rematviz_engine.options.run_lines import (
    chosen_run_lines,
    leave_it_to_llvm,
    processor_of,
    run_lines_for,
    triple_for,
)
from rematviz_engine.target.limits import WAVES_PER_EU, WORK_GROUP_SIZE, integers
from rematviz_engine.target.processors import (
    DEFAULT_PROCESSOR,
    Release,
    as_llc_names_it,
    processor_of_triple,
)

SCHEDULER = "machine-scheduler"
# -stop-after would also run the passes tied to the scheduler. Which is first depends on the level.
_AFTER_SCHEDULER = "amdgpu-pre-ra-optimizations"
_AFTER_SCHEDULER_AT_O1 = "si-wqm"


class UsersBuild(Struct, frozen=True, kw_only=True):
    own: Build | DirectBuild  # It can be run, or its assembly came with the input.
    second_compiles: Iterable[Build] = ()  # Each is held against its assembly, in turn.
    with_variables: Callable[[], Build] | None = None  # held against the code its scheduler leaves
    llc_flags: tuple[str, ...] = ()  # with which an llc goes on as this build does
    read_ir: Callable[[], str] | None = None  # for its kernels' settings, where it gives no MIR
    why_unexplained: str = ""  # what to say if no second compile agrees with that assembly
    find_sized_kernels: Callable[[str], Collection[str]] = lambda assembly: ()
    refusal: Callable[[CompilerError], InputError] | None = None  # words a failure of `own`


@dataclass(frozen=True, slots=True, kw_only=True)
class Lowered:
    own: DirectBuild | Refused
    own_build: Build | None = None  # None where its assembly came with the input
    explaining: Build | None = None  # None where no compile gives the same instructions
    mir: str = ""  # of that one, as its scheduler receives it
    scheduled: str = ""  # and as its scheduler leaves it, if that was asked for
    located: str | None = None  # its assembly, if it is not the user's own build
    is_less_detailed: bool = False  # Fuller debug information gave other instructions.
    fuller_mir: str = ""  # with variables, which it names in scratch whatever its order
    llc_flags: tuple[str, ...] = ()
    assumed_flags: tuple[str, ...] = ()
    sized_kernels: Collection[str] = ()
    ir: str = ""
    why_unexplained: str = ""

    @property
    def maker(self) -> str:
        return self.explaining.compiler.version if self.explaining else self.own.compiler


class Need(Struct, frozen=True, kw_only=True):
    """What the explaining compile is wanted for."""

    scheduled: bool  # to check another run of the scheduler against
    function: str = ""  # Only the functions with this in their symbols must agree.


def pass_after_scheduler(llc_flags: Collection[str]) -> str:
    return _AFTER_SCHEDULER_AT_O1 if "-O1" in llc_flags else _AFTER_SCHEDULER


def lower(users: UsersBuild, need: Need) -> Lowered:
    try:
        with ThreadPoolExecutor(2) as pool:
            return _lower(users, need, pool)
    except CompilerError as error:
        if users.refusal:
            raise users.refusal(error) from None
        raise


def _lower(users: UsersBuild, need: Need, pool: ThreadPoolExecutor) -> Lowered:
    build = users.own
    own = pool.submit(build.whole if isinstance(build, Build) else lambda: build)
    agreeing, located = _first_that_agrees(users.second_compiles, own, need.function)
    explaining = agreeing or (build if isinstance(build, Build) else None)
    if explaining is None:
        return _figures_alone(users, own.result(), users.why_unexplained)

    following = pass_after_scheduler(users.llc_flags)
    scheduling = None
    if need.scheduled or users.with_variables:
        scheduling = pool.submit(_mir_if_any, explaining, following)
    fuller = users.with_variables() if users.with_variables else None
    with_variables = ""
    if fuller and scheduling:
        with_variables = _mir_if_any(fuller, following)
        if _schedule_alike(with_variables, scheduling.result(), need.function):
            explaining = fuller
    mir = pool.submit(explaining.mir_before, SCHEDULER)
    outcome: DirectBuild | Refused
    try:
        outcome = own.result()
    except CompilerError as error:  # A failure after the scheduler leaves something to explain.
        outcome = Refused(explaining.compiler.version, str(error))
    sized_kernels: Collection[str] = ()
    if isinstance(outcome, DirectBuild):
        if isinstance(failure := mir.exception(), CompilerError) and users.read_ir:
            reason = str(failure).rstrip(".")
            why = f"{outcome.compiler} cannot stop this build at its scheduler: {reason}."
            return _figures_alone(users, outcome, why)
        sized_kernels = users.find_sized_kernels(outcome.assembly)
    return Lowered(
        own=outcome,
        own_build=build if isinstance(build, Build) else None,
        explaining=explaining,
        sized_kernels=sized_kernels,
        mir=mir.result(),
        scheduled=scheduling.result() if scheduling else "",
        located=located,
        is_less_detailed=fuller is not None and explaining is not fuller,
        fuller_mir=with_variables,
        llc_flags=users.llc_flags,
    )


def _figures_alone(users: UsersBuild, own: DirectBuild, why: str) -> Lowered:
    ir = users.read_ir() if users.read_ir else ""
    sized_kernels = users.find_sized_kernels(own.assembly)
    build = users.own if isinstance(users.own, Build) else None
    return Lowered(
        own=own, own_build=build, ir=ir, why_unexplained=why, sized_kernels=sized_kernels
    )


def _first_that_agrees(
    builds: Iterable[Build], own: "Future[DirectBuild]", function: str
) -> tuple[Build, str] | tuple[None, None]:
    """With its assembly."""
    for build in builds:
        try:
            assembly = build.run()
        except CompilerError:
            assembly = ""  # Some passes crash on debug information, and old LLVMs refuse new IR.
        differing = differing_functions(own.result().assembly, assembly, exactly)
        if assembly and not any(function in name for name in differing):
            return build, assembly
    return None, None


def _mir_if_any(build: Build, pass_name: str) -> str:
    try:
        return build.mir_before(pass_name)
    except CompilerError:
        return ""


def _schedule_alike(first: str, second: str, function: str) -> bool:
    """Debug values often change the order after allocation alone, and no page takes that from them."""
    try:
        ours, theirs = (split_documents(mir).functions for mir in (first, second))
    except InputError:
        return False
    if not ours or [each.name for each in ours] != [each.name for each in theirs]:
        return False
    pairs = zip(ours, theirs, strict=True)
    return all(have_the_same_flow(a.body, b.body) for a, b in pairs if function in a.name)


FUSION = "-fp-contract=fast"  # Triton's `enable_fp_fusion`, which its IR does not show

_DEFAULT_TRIPLE = "amdgcn-amd-amdhsa"
_FIRST_PASS = "pre-isel-intrinsic-lowering"
_PROCESSOR_ATTRIBUTES = re.compile(r' "target-(?:cpu|features)"="[^"\n]*"')
_TRITON_HINT = " The Triton that made it can: install that beside rematviz (the extra `triton`)."
_NEEDS_OPTIMIZER = (
    "This IR is as clang's front end left it, and is not optimized yet. To go on from there takes a clang, and none "
    "is in use. Give the IR of clang -O3 -S -emit-llvm."
)

# Gives the build that optimizes a front end's IR, and compiles it.
Optimizer = Callable[[str | bytes, CompileTarget], UsersBuild]


class IrCompile(Struct, frozen=True, kw_only=True):
    options: Options
    compilers: Sequence[Compiler]
    release: Release
    optimizer: Optimizer | None
    need: Need

    def lower(self, ir: str | bytes) -> Lowered:
        """With the first compiler that can."""
        if not self.compilers:
            raise InputError("IR and bitcode need a compiler, and none is in use.", "no-compiler")
        module = IrModule("\n" + ir if isinstance(ir, str) else "")
        refusals = []
        ranked = best_fit_first(self.compilers, module, self.release)
        if run_lines_of_ir(module.text) and not module.is_from_triton:  # A test is for a real llc.
            ranked.sort(key=is_tritons)
        for compiler in ranked:
            try:
                if isinstance(ir, bytes):
                    return self._of_bitcode(ir, compiler)
                return self._of_text(module, compiler)
            except CompilerError as error:
                refusals.append((compiler, error))
                if isinstance(error, CompilerLimitError):
                    break
        lacks_triton = module.is_from_triton and not any(map(is_tritons, self.compilers))
        raise _refusal(*refusals[0], ir, _TRITON_HINT if lacks_triton else "")

    def _of_text(self, module: IrModule, compiler: Compiler) -> Lowered:
        target = _choose_target(module, self.options)
        text = module.text
        if own_processor(module) not in (None, parse_target(target.processor).processor):
            text = _PROCESSOR_ATTRIBUTES.sub("", text)
        text = with_chosen_attributes(text, self.options)
        target = target._replace(triple=readable_triple(target.triple, compiler))
        return self._compile(text.removeprefix("\n"), module, compiler, target)

    def _of_bitcode(self, bitcode: bytes, compiler: Compiler) -> Lowered:
        """Only a compiler can say what bitcode is for, so a first run is there to show its IR."""
        shown = compiler.build(bitcode, CompileTarget("", "")).mir_before(_FIRST_PASS)
        module = split_documents(shown).ir
        target = _choose_target(module, self.options)
        if (own := own_processor(module)) not in (None, parse_target(target.processor).processor):
            raise invalid_option(
                f"This bitcode is for {own}. For another target, give the source or IR as text."
            )
        if with_chosen_attributes(module.text, self.options) != module.text:
            raise invalid_option(
                "Bitcode cannot be given another work-group size or waves per EU. "
                "Give the source or IR as text."
            )
        llcs = [each for each in self.compilers if not is_tritons(each)]
        if llcs and module.clang_major:
            compiler = best_fit_first(llcs, module, self.release)[0]
        return self._compile(bitcode, module, compiler, target)

    def _compile(
        self, ir: str | bytes, module: IrModule, compiler: Compiler, target: CompileTarget
    ) -> Lowered:
        has_command = any(run.is_lit_directive for run in run_lines_of_ir(module.text))
        given = set(map(flag_name, target.flags))
        defaults = () if has_command else _makers_flags(module)
        assumed = tuple(flag for flag in defaults if flag_name(flag) not in given)
        if module.is_unoptimized and not has_command:
            if self.optimizer is None:
                raise InputError(_NEEDS_OPTIMIZER, "no-compiler")
            users = self.optimizer(ir, target._replace(flags=(*assumed, *target.flags)))
            return replace(lower(users, self.need), assumed_flags=assumed)
        while True:
            flags = (*assumed, *target.flags)
            users = UsersBuild(
                own=compiler.build(ir, target._replace(flags=flags)), llc_flags=flags
            )
            try:
                return replace(lower(users, self.need), assumed_flags=assumed)
            except CompilerError as error:
                if error.unknown_flag not in assumed:
                    raise
                assumed = tuple(flag for flag in assumed if flag != error.unknown_flag)


def _makers_flags(module: IrModule) -> tuple[str, ...]:
    """IR does not say how its maker would have gone on. These are the makers' defaults, where llc's is -O2."""
    if module.is_from_triton:
        return (FUSION,)
    if not module.clang_major:
        return ()
    kernels = [function for function in module.functions.values() if function.convention]
    is_unoptimized = kernels and all("optnone" in kernel.attributes for kernel in kernels)
    return ("-O0",) if is_unoptimized else ("-O3",)


def _refusal(compiler: Compiler, error: CompilerError, ir: str | bytes, hint: str) -> InputError:
    """The compiler's copy of the IR has the upload's lines."""
    message = f"{compiler.version} could not compile this IR: {str(error).rstrip('.')}.{hint}"
    if error.place is None or isinstance(ir, bytes):
        return InputError(message, "compiler-failed")
    line, column = error.place
    excerpt = next(iter(ir.split("\n", line)[line - 1 : line]), None)
    return InputError(message, "compiler-failed", line, column, excerpt)


def own_processor(module: IrModule) -> str | None:
    named = (function.attributes.get("target-cpu") for function in module.functions.values())
    name = next(filter(None, named), None) or processor_of_triple(module.triple or "")
    return parse_target(name).processor if name else None


def _choose_target(module: IrModule, options: Options) -> CompileTarget:
    """The user's choice, else the IR's, else its first RUN line's. As in llc, that line's triple wins over the IR's."""
    runs = chosen_run_lines(run_lines_of_ir(module.text), options)
    named = (processor_of(run) for run in runs)
    name = options.target or own_processor(module) or next(filter(None, named), None)
    name = name or processor_of_triple(options.triple or "")
    if not name and not leave_it_to_llvm(runs):
        message = "The IR names no processor. Choose a target, such as gfx90a."
        raise InputError(message, "target-needed")
    processor, features = parse_target(name or DEFAULT_PROCESSOR)
    run = next(iter(run_lines_for(processor, runs)), None)
    triples = (each.triple for each in ([run] if run else runs))
    overriding = options.triple or triple_for(processor, runs)
    fallback = next(filter(None, triples), _DEFAULT_TRIPLE)
    triple = check_triple(overriding or module.triple or fallback)
    if processor_of_triple(triple) not in (None, processor):
        triple = plain_triple(triple)
    features += parse_features(options.features or (run and run.features) or "")
    if options.wave_size:
        for size in (32, 64):
            features.append(f"{'+' if size == options.wave_size else '-'}wavefrontsize{size}")
    flags = merge_flags([*filter(is_harmless_flag, run.flags if run else ()), *options.llc_flags])
    return CompileTarget(triple, as_llc_names_it(processor, triple), ",".join(features), flags)


def with_chosen_attributes(ir: str, options: Options) -> str:
    """A kernel that has them already is left as it is. In a front end's IR, callees inherit them later."""
    if not (options.work_group_size or options.waves_per_eu):
        return ir
    module = IrModule(ir)
    added = {}
    for name, function in module.functions.items():
        attributes = {}
        size = options.work_group_size
        if size and integers(function.attributes.get(WORK_GROUP_SIZE))[1:] != [size]:
            attributes[WORK_GROUP_SIZE] = f"{size},{size}"
        if options.waves_per_eu and function.attributes.get(WAVES_PER_EU) != options.waves_per_eu:
            attributes[WAVES_PER_EU] = options.waves_per_eu
        if attributes and (function.convention or not module.is_unoptimized):
            added[name] = attributes
    return with_attributes(module, added) if added else ir
