"""Find out what a compiler builds from each function."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from rematviz_engine.mir.ir import IrModule
from rematviz_engine.setup.function_settings import Settings
from rematviz_engine.target.releases import release_nearest
from rematviz_engine.toolchain.adapt import Subject
from rematviz_engine.toolchain.assembly import Assembled, Assembly
from rematviz_engine.toolchain.compiler import Compiler, CompilerError, DirectBuild, llvm_major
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


Unbuilt = Refused | Unreadable | CalleesMissing
Build = Assembled | Unbuilt


def read_direct_build(build: DirectBuild, subjects: Sequence[Subject]) -> list[Build]:
    assembly = Assembly(build.compiler, build.assembly)
    return [read_build(assembly, subject.name, subject.settings) for subject in subjects]


def finish(compiler: Compiler, ir: IrModule, subjects: Sequence[Subject]) -> list[Build]:
    """From MIR. A function with calls is built only if all that the IR defines is among the subjects."""
    session = Session(compiler, ir)
    results = session.for_each(subjects, partial(_finish_together, session))
    return [Refused(compiler.version, str(each)) if isinstance(each, CompilerError) else each for each in results]


def _finish_together(session: Session, batch: list[Subject], keep_ir: bool) -> list[Build]:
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


def read_build(assembly: Assembly, function: str, settings: Settings) -> Assembled | Unreadable:
    subtarget = settings.subtarget.as_in(release_nearest(llvm_major(assembly.compiler)))
    try:
        return assembly.read(function, subtarget)
    except UnknownValueError as error:
        return Unreadable(assembly.compiler, str(error))
