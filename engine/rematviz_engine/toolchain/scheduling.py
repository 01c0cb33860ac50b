"""Ask a real compiler for the order that the stage receives, and for what it makes of it.

It runs twice: once with every move blocked, which gives that order, and once as it is.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from rematviz_engine.analysis.program import Program
from rematviz_engine.errors import InputError
from rematviz_engine.mir.body import parse_function
from rematviz_engine.mir.envelope import split_documents
from rematviz_engine.mir.ir import IrModule
from rematviz_engine.mir.machine_function import Function, Reg
from rematviz_engine.toolchain.adapt import Subject, adapt
from rematviz_engine.toolchain.compiler import Compiler, CompilerError, CompilerLimitError, llvm_major
from rematviz_engine.toolchain.order import OrderMismatchError, Scheduled, reorder
from rematviz_engine.toolchain.outcome import recorded_occupancy

_UNKNOWN_KEY = re.compile(r"unknown key '(\w+)'")
_MOST_UNKNOWN_KEYS = 12
_MOST_SPLITS = 24
_FIRST_WITH_AMDGPU_TRIPLE = 23
# Printed by one LLVM and rejected by another, and of no effect on scheduling.
_CONTESTED_KEYS = (
    "noSignedZerosFPMath",
    "savePoint",
    "restorePoint",
    "hasNoWWMPoolSGPRSpillFallback",
    "framePointerPolicy",
)


@dataclass(frozen=True, slots=True, kw_only=True)
class CompilerRun:
    version: str
    entry: Function  # as the stage receives it
    occupancy: int | None  # likewise
    output: Function
    registers: dict[Reg, Reg]  # the output's, as ours
    lost_ir: bool


class Failure(Enum):
    REFUSED = auto()
    LEFT_OUT = auto()
    MOVED_WHEN_BLOCKED = auto()


@dataclass(frozen=True, slots=True)
class FailedRun:
    version: str
    failure: Failure
    message: str = ""  # the compiler's own


Attempt = CompilerRun | FailedRun


class _Target(NamedTuple):
    triple: str
    processor: str
    features: str


def run_compiler(compiler: Compiler, ir: IrModule, subjects: Sequence[Subject]) -> list[Attempt]:
    """One for each function. Those with the same target and different names share their runs."""
    batches: dict[tuple[_Target, int], list[int]] = {}
    namesakes = Counter[str]()
    for place, subject in enumerate(subjects):
        namesakes[subject.name] += 1
        batches.setdefault((_target(subject), namesakes[subject.name]), []).append(place)
    session = _Session(compiler, ir)
    attempts: dict[int, Attempt] = {}
    for places in batches.values():
        batch = [subjects[place] for place in places]
        attempts.update(zip(places, session.run(batch), strict=True))
    return [attempts[place] for place in range(len(subjects))]


def _target(subject: Subject) -> _Target:
    settings = subject.settings
    return _Target(settings.triple, settings.subtarget.processor.name, ",".join(settings.features))


class _Session:
    def __init__(self, compiler: Compiler, ir: IrModule) -> None:
        self.compiler = compiler
        self.ir = ir
        self.unknown_keys = set(_CONTESTED_KEYS)
        self.splits_left = _MOST_SPLITS

    def run(self, subjects: list[Subject]) -> list[Attempt]:
        """One function that the compiler rejects should not cost the others their order."""
        try:
            return self._run_together(subjects)
        except CompilerError as error:
            if isinstance(error, CompilerLimitError) or len(subjects) == 1 or not self.splits_left:
                return [FailedRun(self.compiler.version, Failure.REFUSED, str(error))] * len(subjects)
        self.splits_left -= 1
        half = len(subjects) // 2
        return self.run(subjects[:half]) + self.run(subjects[half:])

    def _run_together(self, subjects: list[Subject]) -> list[Attempt]:
        """With the upload's IR if the compiler can read it, else with a stub."""
        has_ir = all(subject.name in self.ir.functions for subject in subjects)
        if has_ir:
            try:
                return self._run_twice(subjects, keep_ir=True, lost_ir=False)
            except CompilerLimitError:
                raise
            except CompilerError:
                pass
        return self._run_twice(subjects, keep_ir=False, lost_ir=has_ir)

    def _run_twice(self, subjects: list[Subject], *, keep_ir: bool, lost_ir: bool) -> list[Attempt]:
        entries = self._schedule(subjects, keep_ir=keep_ir, blocked=True)
        outputs = self._schedule(subjects, keep_ir=keep_ir, blocked=False)
        return [
            self._match(subject.program, entries.get(subject.name), outputs.get(subject.name), lost_ir)
            for subject in subjects
        ]

    def _schedule(self, subjects: list[Subject], *, keep_ir: bool, blocked: bool) -> dict[str, Function]:
        triple, processor, features = _target(subjects[0])
        if llvm_major(self.compiler.version) < _FIRST_WITH_AMDGPU_TRIPLE or not keep_ir:
            triple = re.sub(r"^amdgpu[^-]*", "amdgcn", triple)
        while True:
            mir = adapt(self.ir, subjects, triple, keep_ir=keep_ir, blocked=blocked, unknown_keys=self.unknown_keys)
            try:
                output = self.compiler.schedule(mir, triple, processor, features)
            except CompilerError as error:
                if not self._learn_unknown_key(error):
                    raise
            else:
                return _read_output(output, {subject.name for subject in subjects})

    def _learn_unknown_key(self, error: CompilerError) -> bool:
        unknown = _UNKNOWN_KEY.search(str(error))
        if not unknown or unknown[1] in self.unknown_keys or len(self.unknown_keys) > _MOST_UNKNOWN_KEYS:
            return False
        self.unknown_keys.add(unknown[1])
        return True

    def _match(self, program: Program, entry: Function | None, output: Function | None, lost_ir: bool) -> Attempt:
        version = self.compiler.version
        if not entry or not output:
            return FailedRun(version, Failure.LEFT_OUT)
        try:
            reordered = _in_order_of(program, entry)
        except OrderMismatchError:
            return FailedRun(version, Failure.MOVED_WHEN_BLOCKED)
        return CompilerRun(
            version=version,
            entry=reordered,
            occupancy=recorded_occupancy(entry),
            output=output,
            registers=_as_ours(output, program),
            lost_ir=lost_ir,
        )


def _read_output(output: str, wanted: set[str]) -> dict[str, Function]:
    try:
        sources = split_documents(output).functions
        return {source.name: parse_function(source) for source in sources if source.name in wanted}
    except InputError as error:
        raise CompilerError(f"its output could not be read: {error}") from None


def _as_ours(theirs: Function, program: Program) -> dict[Reg, Reg]:
    """The compiler was given each register under its `Reg`. Higher numbers are its copies."""
    count = len(program.registers.names)
    names = enumerate(theirs.registers.names)
    return {Reg(reg): Reg(int(name)) for reg, name in names if name.isdigit() and int(name) < count}


def _in_order_of(program: Program, entry: Function) -> Function:
    as_ours = _as_ours(entry, program)
    ours = [row for row in program.function.rows if not row.shape.is_debug]
    theirs = [row for row in entry.rows if not row.shape.is_debug]
    if [row.block for row in ours] != [row.block for row in theirs]:
        raise OrderMismatchError
    in_place_of = {
        place.position: Scheduled(row.shape, [as_ours.get(reg) for reg in row.regs], row.text)
        for place, row in zip(ours, theirs, strict=True)
    }
    schedules = {
        region: [in_place_of[at] for at in range(region.above + 1, region.below) if at in in_place_of]
        for region in program.regions
    }
    return reorder(program.function, schedules)
