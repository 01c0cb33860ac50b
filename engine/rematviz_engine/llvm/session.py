"""Hand functions to a compiler as MIR, in as few runs as it will take them, and schedule them.

The scheduler runs twice, side by side: once with every move blocked, which gives the order that the
stage receives, and once as it is.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from typing import TypeVar

from msgspec import Struct

from rematviz_engine.analysis.program import Program
from rematviz_engine.errors import InputError
from rematviz_engine.llvm.adapt import Adaptation, Subject, adapt, without_blocking_uses
from rematviz_engine.llvm.compiler import (
    VERIFY,
    Compiler,
    CompilerError,
    CompilerLimitError,
    CompileTarget,
    llvm_major,
    plain_triple,
    readable_triple,
)
from rematviz_engine.llvm.order import OrderMismatchError, Scheduled, recorded_occupancy, reorder
from rematviz_engine.mir.body import parse_function
from rematviz_engine.mir.forms import split_documents
from rematviz_engine.mir.ir import IrModule
from rematviz_engine.mir.machine_function import Function, Reg
from rematviz_engine.target.processors import as_llc_names_it

_UNKNOWN_KEY = re.compile(r"unknown key '(\w+)'")
_AFTER_SCHEDULING = re.compile(r"^# After Machine Instruction Scheduler", re.M)
_BAD_CODE = re.compile(r"Bad machine code: (.*?)\.? \*\*\*")
_MOST_UNKNOWN_KEYS = 12
_MOST_SPLITS = 24
# Printed by one LLVM and rejected by another, and of no effect on registers.
_CONTESTED_KEYS = (
    "noSignedZerosFPMath",
    "savePoint",
    "restorePoint",
    "hasNoWWMPoolSGPRSpillFallback",
    "framePointerPolicy",
)

_Result = TypeVar("_Result")
_Work = Callable[[list[Subject], bool], list[_Result]]  # on a batch, with its IR or with a stub
_Refuse = Callable[[CompilerError], _Result]  # gives the result of a function that was rejected


class Session:
    def __init__(self, compiler: Compiler, ir: IrModule) -> None:
        self.compiler = compiler
        self.ir = ir
        self._unknown_keys = set(_CONTESTED_KEYS)
        self._unknown_flags: set[str] = set()
        self._splits_left = _MOST_SPLITS

    def for_each(
        self, subjects: Sequence[Subject], work: _Work[_Result], refuse: _Refuse[_Result]
    ) -> list[_Result]:
        """Functions with the same target and different names share their runs."""
        batches: dict[tuple[CompileTarget, int], list[int]] = {}
        namesakes = Counter[str]()
        for place, subject in enumerate(subjects):
            namesakes[subject.name] += 1
            target = target_of(subject)._replace(features="")  # Its attributes carry its own.
            batches.setdefault((target, namesakes[subject.name]), []).append(place)

        def halving(batch: list[Subject]) -> list[_Result]:
            """One function that the compiler rejects should not cost the others their result."""
            try:
                return self._with_ir_or_stub(batch, work)
            except CompilerError as error:
                is_final = isinstance(error, CompilerLimitError) or not self._splits_left
                if is_final or len(batch) == 1:
                    return [refuse(error)] * len(batch)
            self._splits_left -= 1
            half = len(batch) // 2
            return halving(batch[:half]) + halving(batch[half:])

        results: dict[int, _Result] = {}
        for places in batches.values():
            results.update(zip(places, halving([subjects[place] for place in places]), strict=True))
        return [results[place] for place in range(len(subjects))]

    @property
    def unknown_keys(self) -> list[str]:
        """Those that the compiler has refused so far, and that are left out of the MIR since."""
        return sorted(self._unknown_keys.difference(_CONTESTED_KEYS))

    def has_ir(self, batch: Sequence[Subject]) -> bool:
        return all(subject.name in self.ir.functions for subject in batch)

    def _with_ir_or_stub(self, batch: list[Subject], work: _Work[_Result]) -> list[_Result]:
        if self.has_ir(batch):
            try:
                return work(batch, True)
            except CompilerLimitError:
                raise
            except CompilerError:
                pass
        return work(batch, False)

    def ask(
        self,
        run: Callable[[str, CompileTarget], _Result],
        batch: list[Subject],
        *,
        keep_ir: bool,
        blocked: bool = False,
    ) -> _Result:
        """`run` is one of the compiler's methods, or calls one."""
        target = target_of(batch[0])
        triple = target.triple
        triple = readable_triple(triple, self.compiler) if keep_ir else plain_triple(triple)
        while True:
            dropped = frozenset(self._unknown_keys)  # Another thread may be learning one.
            flags = tuple(flag for flag in target.flags if flag not in self._unknown_flags)
            how = Adaptation(llvm_major(self.compiler.version), dropped, keep_ir, blocked)
            mir = adapt(self.ir, batch, triple, how)
            try:
                return run(mir, target._replace(triple=triple, flags=flags))
            except CompilerError as error:
                flag = error.unknown_flag
                key = _UNKNOWN_KEY.search(str(error))
                if flag in flags and flag in batch[0].settings.build_flags:
                    self._unknown_flags.add(flag)  # It is for the optimizer, which llc lacks.
                elif key and key[1] not in dropped and len(dropped) <= _MOST_UNKNOWN_KEYS:
                    self._unknown_keys.add(key[1])
                else:
                    raise


def target_of(subject: Subject) -> CompileTarget:
    settings = subject.settings
    features = ",".join(settings.features)
    processor = as_llc_names_it(settings.subtarget.processor.name, settings.triple)
    return CompileTarget(settings.triple, processor, features, tuple(settings.flags))


_LONGEST_EXCERPT = 160


@dataclass(frozen=True, slots=True, kw_only=True)
class CompilerRun:
    compiler: Compiler
    entry: Function  # as the stage receives it
    occupancy: int | None  # likewise
    output: Function
    output_ir: IrModule
    registers: dict[Reg, Reg]  # the output's, as ours
    lost_ir: bool
    verifiers_message: str = ""  # if it was asked, and refuses the output alone


class Failure(Enum):
    REFUSED = auto()
    OVER_LIMIT = auto()
    LEFT_OUT = auto()
    MOVED_WHEN_BLOCKED = auto()
    OTHER_CODE = auto()  # than the scheduler of the user's own build gave


class FailedRun(Struct, frozen=True):
    version: str
    failure: Failure
    message: str = ""  # the compiler's own


Attempt = CompilerRun | FailedRun


def schedule(
    compilers: Sequence[Compiler], ir: IrModule, subjects: Sequence[Subject]
) -> list[Attempt]:
    """For each function, the first compiler's run that succeeds, or else the first one's failure."""
    attempts = _schedule_with(compilers[0], ir, subjects)
    for compiler in compilers[1:]:
        failed = [
            place
            for place, attempt in enumerate(attempts)
            if isinstance(attempt, FailedRun) and attempt.failure is not Failure.OVER_LIMIT
        ]
        retried = _schedule_with(compiler, ir, [subjects[place] for place in failed])
        for place, attempt in zip(failed, retried, strict=True):
            if isinstance(attempt, CompilerRun):
                attempts[place] = attempt
    return attempts


def _schedule_with(compiler: Compiler, ir: IrModule, subjects: Sequence[Subject]) -> list[Attempt]:
    def refuse(error: CompilerError) -> Attempt:
        failure = Failure.OVER_LIMIT if isinstance(error, CompilerLimitError) else Failure.REFUSED
        quoted = f", in: {error.excerpt[:_LONGEST_EXCERPT]}" if error.excerpt else ""
        return FailedRun(compiler.version, failure, f"{error}{quoted}")

    session = Session(compiler, ir)
    return session.for_each(subjects, partial(_run_twice, session), refuse)


def _run_twice(session: Session, batch: list[Subject], keep_ir: bool) -> list[Attempt]:
    compiler = session.compiler
    wanted = {subject.name for subject in batch}
    with ThreadPoolExecutor(1) as pool:
        unblocked = pool.submit(session.ask, compiler.schedule, batch, keep_ir=keep_ir)
        blocked = session.ask(compiler.schedule, batch, keep_ir=keep_ir, blocked=True)
        _, entries = _read_output(without_blocking_uses(blocked), wanted)
    output_ir, outputs = _read_output(unblocked.result(), wanted)

    def match(subject: Subject) -> Attempt:
        entry = entries.get(subject.name)
        output = outputs.get(subject.name)
        if not entry or not output:
            return FailedRun(compiler.version, Failure.LEFT_OUT)
        try:
            reordered = _in_order_of(subject.program, entry)
        except OrderMismatchError:
            return FailedRun(compiler.version, Failure.MOVED_WHEN_BLOCKED)
        return CompilerRun(
            compiler=compiler,
            entry=reordered,
            occupancy=recorded_occupancy(entry),
            output=output,
            output_ir=output_ir,
            registers=_as_ours(output, subject.program),
            lost_ir=session.has_ir(batch) and not keep_ir,
        )

    return list(map(match, batch))


def _read_output(output: str, wanted: set[str]) -> tuple[IrModule, dict[str, Function]]:
    try:
        module = split_documents(output)
        sources = (each for each in module.functions if each.name in wanted)
        return module.ir, {source.name: parse_function(source) for source in sources}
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
    block_count = len(program.function.blocks)  # The one that blocks the moves is left out.
    theirs = [row for row in entry.rows if not row.shape.is_debug and row.block < block_count]
    if [row.block for row in ours] != [row.block for row in theirs]:
        raise OrderMismatchError
    in_place_of = {
        place.position: Scheduled(row.shape, [as_ours.get(reg) for reg in row.regs], row.text)
        for place, row in zip(ours, theirs, strict=True)
    }
    schedules = {}
    for region in program.regions:
        inside = range(region.above + 1, region.below)
        schedules[region] = [in_place_of[at] for at in inside if at in in_place_of]
    return reorder(program.function, schedules)


def verify(compiler: Compiler, ir: IrModule, subjects: Sequence[Subject]) -> list[str]:
    """For each function, what the verifier says against the scheduler's output, if anything."""
    session = Session(compiler, ir)

    def run(mir: str, target: CompileTarget) -> str:
        return compiler.schedule(mir, target._replace(flags=(*target.flags, VERIFY)))

    def together(batch: list[Subject], keep_ir: bool) -> list[str]:
        session.ask(run, batch, keep_ir=keep_ir)
        return [""] * len(batch)

    def refuse(error: CompilerError) -> str:
        if not _AFTER_SCHEDULING.search(error.output):
            return ""
        found = _BAD_CODE.search(error.output)
        return found[1] if found else str(error).rstrip(".")

    return session.for_each(subjects, together, refuse)
