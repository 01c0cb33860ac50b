"""Run the user's build untouched, and find a second compile that explains it.

To explain a build we stop it between passes, and add debug information. Either can change the code. So the figures
come from the user's build alone, and a second compile is used only where it gives the same instructions.
"""

from collections.abc import Callable, Collection, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from rematviz_engine.errors import InputError
from rematviz_engine.mir.envelope import split_documents
from rematviz_engine.toolchain.build import Build, DirectBuild
from rematviz_engine.toolchain.compiler import CompilerError
from rematviz_engine.toolchain.finishing import Refused
from rematviz_engine.toolchain.likeness import differing_functions, exactly, have_the_same_flow

_SCHEDULER = "machine-scheduler"
# -stop-after would also run the passes that are tied to the scheduler. The first of those depends on the level.
_AFTER_SCHEDULER = "amdgpu-pre-ra-optimizations"
_AFTER_SCHEDULER_AT_O1 = "si-wqm"


@dataclass(frozen=True, slots=True, kw_only=True)
class UsersBuild:
    own: Build | DirectBuild  # It can be run, or its assembly came with the input.
    second_compiles: Iterable[Build] = ()  # Each is held against its assembly, in turn.
    with_variables: Callable[[], Build] | None = None  # It is held against the code that its scheduler leaves.
    llc_flags: tuple[str, ...] = ()  # with which an llc goes on as this build does
    read_ir: Callable[[], str] | None = None  # for its kernels' settings, where it gives no MIR
    why_unexplained: str = ""  # what to say if no second compile agrees with that assembly
    find_sized_kernels: Callable[[str], Collection[str]] = lambda assembly: ()
    refusal: Callable[[CompilerError], InputError] | None = None  # words a failure of `own`


@dataclass(frozen=True, slots=True, kw_only=True)
class Lowered:
    own: DirectBuild | Refused
    explaining: Build | None = None  # None where no compile gives the same instructions
    mir: str = ""  # of that one, as its scheduler receives it
    scheduled: str = ""  # and as its scheduler leaves it, if that was asked for
    located: str | None = None  # its assembly, if it is not the user's own build
    is_less_detailed: bool = False  # Fuller debug information gave other instructions.
    llc_flags: tuple[str, ...] = ()
    assumed_flags: tuple[str, ...] = ()
    sized_kernels: Collection[str] = ()
    ir: str = ""
    why_unexplained: str = ""

    @property
    def maker(self) -> str:
        return self.explaining.compiler.version if self.explaining else self.own.compiler


@dataclass(frozen=True, slots=True, kw_only=True)
class Need:
    """What the explaining compile is wanted for."""

    scheduled: bool  # to check another run of the scheduler against
    function: str = ""  # Only the functions with this in their symbols must agree.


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

    following = _AFTER_SCHEDULER_AT_O1 if "-O1" in users.llc_flags else _AFTER_SCHEDULER
    scheduling = pool.submit(_mir_if_any, explaining, following) if need.scheduled or users.with_variables else None
    fuller = users.with_variables() if users.with_variables else None
    if fuller and scheduling and _schedule_alike(_mir_if_any(fuller, following), scheduling.result(), need.function):
        explaining = fuller
    mir = pool.submit(explaining.mir_before, _SCHEDULER)
    outcome = _outcome(own, explaining)
    failure = mir.exception()
    if isinstance(failure, CompilerError) and isinstance(outcome, DirectBuild) and users.read_ir:
        why = f"{outcome.compiler} cannot stop this build at its scheduler: {str(failure).rstrip('.')}."
        return _figures_alone(users, outcome, why)
    return Lowered(
        own=outcome,
        explaining=explaining,
        sized_kernels=users.find_sized_kernels(outcome.assembly) if isinstance(outcome, DirectBuild) else (),
        mir=mir.result(),
        scheduled=scheduling.result() if scheduling else "",
        located=located,
        is_less_detailed=fuller is not None and explaining is not fuller,
        llc_flags=users.llc_flags,
    )


def _figures_alone(users: UsersBuild, own: DirectBuild, why: str) -> Lowered:
    ir = users.read_ir() if users.read_ir else ""
    return Lowered(own=own, ir=ir, why_unexplained=why, sized_kernels=users.find_sized_kernels(own.assembly))


def _first_that_agrees(
    builds: Iterable[Build], own: "Future[DirectBuild]", function: str
) -> tuple[Build, str] | tuple[None, None]:
    """With its assembly."""
    for build in builds:
        try:
            assembly = build.run()
        except CompilerError:  # Some passes crash only on debug information, and an old LLVM cannot read new IR.
            assembly = ""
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
    return all(have_the_same_flow(a.body, b.body) for a, b in zip(ours, theirs, strict=True) if function in a.name)


def _outcome(own: "Future[DirectBuild]", build: Build) -> DirectBuild | Refused:
    """A compiler that fails after its scheduler still leaves something to explain."""
    try:
        return own.result()
    except CompilerError as error:
        return Refused(build.compiler.version, str(error))
