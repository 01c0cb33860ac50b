"""Find out what a compiler builds from each function."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from rematviz_engine.mir.ir import IrModule
from rematviz_engine.setup.function_settings import Settings
from rematviz_engine.target.releases import release_nearest
from rematviz_engine.toolchain.adapt import Subject
from rematviz_engine.toolchain.assembly import Assembled, Assembly
from rematviz_engine.toolchain.build import DirectBuild
from rematviz_engine.toolchain.compiler import Compiler, CompilerError, llvm_major
from rematviz_engine.toolchain.expressions import UnknownValueError
from rematviz_engine.toolchain.session import Session


@dataclass(frozen=True, slots=True)
class Refused:
    compiler: str
    message: str  # its own


@dataclass(frozen=True, slots=True)
class Unreadable:
    compiler: str
    what: str


@dataclass(frozen=True, slots=True)
class CalleesMissing:
    compiler: str


@dataclass(frozen=True, slots=True)
class CalleesUndefined:
    """The compiler could only guess at their registers, and the linked kernel will have other figures."""

    compiler: str
    names: Sequence[str]


@dataclass(frozen=True, slots=True)
class NotItsCommand:
    """Its RUN line has parts that were not run."""

    parts: Sequence[str]


Unbuilt = Refused | Unreadable | CalleesMissing | CalleesUndefined | NotItsCommand
Finished = Assembled | Unbuilt


class OwnAssembly:
    """What the user's own build made of each function."""

    def __init__(self, own: DirectBuild | Refused, located: str | None) -> None:
        """`located` has the same instructions, each with its line."""
        self._own = own
        self._assembly = Assembly(own.compiler, own.assembly if isinstance(own, DirectBuild) else "")
        self._located = Assembly(own.compiler, located) if located else self._assembly

    def undefined_callees(self, function: str) -> list[str]:
        return self._assembly.undefined_callees(function)

    def read(self, function: str, settings: Settings) -> Finished:
        if isinstance(self._own, Refused):
            return self._own
        found = read_build(self._assembly, function, settings)
        if not isinstance(found, Assembled):
            return found
        return replace(found, code=self._located.code_of(function), command=self._own.command)


def finish(compiler: Compiler, ir: IrModule, subjects: Sequence[Subject]) -> list[Finished]:
    """From MIR. A function with calls is built only if all that the IR defines is among the subjects."""
    session = Session(compiler, ir)
    results = session.for_each(subjects, partial(_finish_together, session))
    return [Refused(compiler.version, str(each)) if isinstance(each, CompilerError) else each for each in results]


def _finish_together(session: Session, batch: list[Subject], keep_ir: bool) -> list[Finished]:
    version = session.compiler.version
    has_callees = keep_ir and session.ir.functions.keys() <= {subject.name for subject in batch}
    if not has_callees and all(subject.has_calls for subject in batch):
        return [CalleesMissing(version)] * len(batch)
    assembly = Assembly(version, session.ask(session.compiler.finish, batch, keep_ir=keep_ir))
    return [
        read_build(assembly, subject.name, subject.settings)
        if has_callees or not subject.has_calls
        else CalleesMissing(version)
        for subject in batch
    ]


def read_build(assembly: Assembly, function: str, settings: Settings) -> Finished:
    if settings.not_followed:
        return NotItsCommand(settings.not_followed)
    if undefined := assembly.undefined_callees(function):
        return CalleesUndefined(assembly.compiler, undefined)
    subtarget = settings.subtarget.as_in(release_nearest(llvm_major(assembly.compiler)))
    try:
        return assembly.read(function, subtarget)
    except UnknownValueError as error:
        return Unreadable(assembly.compiler, str(error))
