"""Finish MIR to assembly: for each function's figures, or for a module that can be launched."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from msgspec import Struct

from rematviz_engine.analysis.program import Program
from rematviz_engine.llvm.adapt import Subject
from rematviz_engine.llvm.assembly import Assembled, Assembly, UnknownValueError
from rematviz_engine.llvm.compiler import Compiler, CompileTarget, DirectBuild, llvm_major
from rematviz_engine.llvm.launch import (
    Fields,
    Launch,
    Loss,
    Mismatch,
    pads_user_sgprs,
    user_sgprs,
    with_dynamic_lds_size,
    with_user_sgpr_count,
)
from rematviz_engine.llvm.likeness import but_for_allocation, differing_functions
from rematviz_engine.llvm.session import Session, target_of
from rematviz_engine.mir.body import parse_function
from rematviz_engine.mir.forms import split_documents
from rematviz_engine.mir.ir import IrModule
from rematviz_engine.options.settings import Settings
from rematviz_engine.target.processors import release_nearest


class Refused(Struct, frozen=True):
    compiler: str
    message: str  # its own


class Unreadable(Struct, frozen=True):
    compiler: str
    what: str


class CalleesMissing(Struct, frozen=True):
    compiler: str


class CalleesUndefined(Struct, frozen=True):
    """The compiler could only guess at their registers, and the linked kernel will have other figures."""

    compiler: str
    names: Sequence[str]


class NotItsCommand(Struct, frozen=True):
    """Its RUN line has parts that were not run."""

    parts: Sequence[str]


Unbuilt = Refused | Unreadable | CalleesMissing | CalleesUndefined | NotItsCommand
Finished = Assembled | Unbuilt


class OwnAssembly:
    """What the user's own build made of each function."""

    def __init__(self, own: DirectBuild | Refused, located: str | None) -> None:
        """`located` has the same instructions, each with its line."""
        self._own = own
        self.assembly = Assembly(own.compiler, own.assembly if isinstance(own, DirectBuild) else "")
        self._located = Assembly(own.compiler, located) if located else self.assembly

    def read(self, function: str, settings: Settings) -> Finished:
        if isinstance(self._own, Refused):
            return self._own
        found = read_build(self.assembly, function, settings)
        if not isinstance(found, Assembled):
            return found
        return replace(found, code=self._located.code_of(function), command=self._own.command)


def finish(compiler: Compiler, ir: IrModule, subjects: Sequence[Subject]) -> list[Finished]:
    """From MIR. A function with calls is built only if all that the IR defines is among the subjects."""
    session = Session(compiler, ir)
    version = compiler.version

    def together(batch: list[Subject], keep_ir: bool) -> list[Finished]:
        has_callees = keep_ir and ir.functions.keys() <= {subject.name for subject in batch}
        results: list[Finished] = [CalleesMissing(version)] * len(batch)
        if has_callees or not all(subject.has_calls for subject in batch):
            assembly = Assembly(version, session.ask(compiler.finish, batch, keep_ir=keep_ir))
            for place, subject in enumerate(batch):
                if has_callees or not subject.has_calls:
                    results[place] = read_build(assembly, subject.name, subject.settings)
        return results

    return session.for_each(subjects, together, lambda error: Refused(version, str(error)))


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


_NO_SCHEDULER = "-enable-misched=false"
# A call in MIR counts on the standard saved registers, which an internal callee skips with IPRA.
_CALLEES_SAVE_REGISTERS = "-enable-ipra=false"


class Finish(StrEnum):
    """What the compiler does with the order of the instructions. Neither way always wins."""

    RESCHEDULED = "rescheduled"
    KEPT = "kept"


class LossError(Exception):
    """Going through MIR changed something that a launch relies on, and that cannot be put back."""

    def __init__(self, mismatch: Mismatch) -> None:
        super().__init__(mismatch)
        self.mismatch = mismatch


@dataclass(frozen=True, slots=True, kw_only=True)
class ModuleBuild:
    mir: str
    target: CompileTarget  # with the flags that finish it
    assembly: str
    restored: Sequence[Loss] = ()  # in the assembly alone, so the MIR still lacks them


class Builder:
    """Its methods may run side by side."""

    def __init__(
        self, compiler: Compiler, ir: IrModule, subjects: Sequence[Subject], direct: str | None
    ) -> None:
        """`subjects` are all of the module's functions, and `direct` the assembly that never went through MIR."""
        self.compiler = compiler
        self.target = target_of(subjects[0])
        self._session = Session(compiler, ir)
        self._subjects = {subject.name: subject for subject in subjects}
        self._keeps_ir = self._session.has_ir(subjects)
        self._subtarget = subjects[0].settings.subtarget
        self._direct_assembly = direct or ""
        self._direct = Launch(direct, self._subtarget) if direct else None

    @property
    def unknown_keys(self) -> list[str]:
        return self._session.unknown_keys

    def build(
        self, versions: Mapping[str, Program], finish: Finish, only: str | None = None
    ) -> ModuleBuild:
        """A function that `versions` lacks is built as it was given. With `only`, the others are left empty."""

        def run(mir: str, target: CompileTarget) -> ModuleBuild:
            flags = [*target.flags, *([_NO_SCHEDULER] if finish is Finish.KEPT else [])]
            if any(subject.has_calls for subject in batch):
                flags.append(_CALLEES_SAVE_REGISTERS)
            target = target._replace(flags=tuple(flags))
            return ModuleBuild(mir=mir, target=target, assembly=self.compiler.finish(mir, target))

        batch = self._batch(versions, only)
        build = self._session.ask(run, batch, keep_ir=self._keeps_ir)
        launch = Launch(build.assembly, self._subtarget)
        for subject in batch if self._keeps_ir else ():
            build = self._restored(build, subject, launch.kernels.get(subject.name, {}))
        if build.restored:
            launch = Launch(build.assembly, self._subtarget)
        if self._direct and (mismatch := next(launch.mismatches(self._direct, only), None)):
            raise LossError(mismatch)
        return build

    def differing_from_direct(self) -> list[str]:
        """The functions whose instructions change on the way through MIR, with no move at all."""
        unmoved = self.build({}, Finish.RESCHEDULED).assembly
        return differing_functions(self._direct_assembly, unmoved, but_for_allocation)

    def reschedule(self, program: Program) -> tuple[Program, Program]:
        """A function as the compiler reads it, and as its scheduler leaves it."""
        name = program.function.name

        def read(mir: str) -> Program:
            (source,) = (each for each in split_documents(mir).functions if each.name == name)
            return program.other_version(parse_function(source))

        def run(mir: str, target: CompileTarget) -> tuple[Program, Program]:
            return read(mir), read(self.compiler.schedule(mir, target))

        return self._session.ask(run, self._batch({name: program}, name), keep_ir=self._keeps_ir)

    def _batch(self, versions: Mapping[str, Program], only: str | None) -> list[Subject]:
        subjects = [self._subjects[only]] if only else self._subjects.values()
        return [replace(each, program=versions.get(each.name, each.program)) for each in subjects]

    def _restored(self, build: ModuleBuild, subject: Subject, stated: Fields) -> ModuleBuild:
        function = self._session.ir.functions[subject.name]
        sgprs = user_sgprs(subject.program.function.layout.head)
        found = stated.get(Loss.USER_SGPR_COUNT)
        if sgprs and found and found != str(sgprs.needed):
            if not pads_user_sgprs(self._subtarget.processor.generation):
                # Then they held preloaded arguments, and more than a count is missing.
                mismatch = Mismatch(subject.name, Loss.USER_SGPR_COUNT, str(sgprs.needed), found)
                raise LossError(mismatch)
            assembly = with_user_sgpr_count(build.assembly, subject.name, sgprs.needed)
            build = _with_assembly(build, assembly, Loss.USER_SGPR_COUNT)
        if self._session.ir.uses_dynamic_lds(function):
            assembly = with_dynamic_lds_size(build.assembly, subject.name)
            build = _with_assembly(build, assembly, Loss.DYNAMIC_LDS_SIZE)
        return build


def _with_assembly(build: ModuleBuild, assembly: str, loss: Loss) -> ModuleBuild:
    if assembly == build.assembly:
        return build
    restored = list(dict.fromkeys([*build.restored, loss]))
    return replace(build, assembly=assembly, restored=restored)
