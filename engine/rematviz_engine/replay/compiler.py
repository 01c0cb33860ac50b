"""Ask a real compiler for the order that the stage receives, and for what it makes of it.

How the compiler is started is the caller's business.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from rematviz_engine.analysis.program import Program
from rematviz_engine.errors import InputError
from rematviz_engine.mir.body import parse_function
from rematviz_engine.mir.envelope import split_documents
from rematviz_engine.mir.ir import IrModule
from rematviz_engine.mir.machine_function import Function, Reg
from rematviz_engine.replay.adapt import Subject, adapt
from rematviz_engine.replay.order import OrderMismatchError, Scheduled, reorder

_UNKNOWN_KEY = re.compile(r"unknown key '(\w+)'")
_MOST_UNKNOWN_KEYS = 12
_MOST_SPLITS = 24
# Printed by one LLVM and rejected by another, and of no effect on scheduling.
_CONTESTED_KEYS = (
    "noSignedZerosFPMath",
    "savePoint",
    "restorePoint",
    "hasNoWWMPoolSGPRSpillFallback",
    "framePointerPolicy",
)


class CompilerError(Exception):
    """The compiler's own message."""


class CompilerLimitError(CompilerError):
    """It ran out of time or memory, so another attempt is pointless."""


class Compiler(Protocol):
    @property
    def version(self) -> str: ...

    def schedule(self, mir: str, triple: str, processor: str, features: str) -> str:
        """Run the machine scheduler alone."""

    def compile(self, ir: str, triple: str, processor: str, features: str) -> str:
        """Compile LLVM IR up to the machine scheduler."""


@dataclass(slots=True)
class CompilerRun:
    entry: Function  # as the stage receives it
    occupancy: int | None  # likewise
    output: Function
    registers: dict[Reg, Reg]  # the output's, as ours
    lost_ir: bool


def llvm_major(compiler: Compiler) -> int:
    found = re.search(r"(\d+)\.\d", compiler.version)
    return int(found[1]) if found else 0


def recorded_occupancy(function: Function) -> int | None:
    written = function.info.get("occupancy", "")
    return int(written) or None if written.isdigit() else None


def run_compiler(compiler: Compiler, ir: IrModule, subjects: Sequence[Subject]) -> list[CompilerRun | str]:
    """For each function, the run or why there is none. Functions with the same target share their runs."""
    batches: dict[tuple[str, ...], list[int]] = {}
    repeats: dict[str, int] = {}
    for place, subject in enumerate(subjects):
        name = subject.program.function.name
        repeats[name] = repeats.get(name, 0) + 1
        batches.setdefault((*_target(subject), str(repeats[name])), []).append(place)
    session = _Session(compiler, ir)
    results: dict[int, CompilerRun | str] = {}
    for places in batches.values():
        results.update(zip(places, session.run([subjects[place] for place in places]), strict=True))
    return [results[place] for place in range(len(subjects))]


def _target(subject: Subject) -> tuple[str, str, str]:
    settings = subject.settings
    return settings.triple, settings.subtarget.processor.name, ",".join(settings.features)


class _Session:
    def __init__(self, compiler: Compiler, ir: IrModule) -> None:
        self.compiler = compiler
        self.ir = ir
        self.unknown_keys = set(_CONTESTED_KEYS)
        self.splits_left = _MOST_SPLITS

    def run(self, subjects: list[Subject]) -> list[CompilerRun | str]:
        has_ir = all(subject.program.function.name in self.ir.functions for subject in subjects)
        errors: list[CompilerError] = []
        for keep_ir in (True, False) if has_ir else (False,):
            try:
                entries, outputs = (self._schedule(subjects, keep_ir, blocked) for blocked in (True, False))
            except CompilerLimitError as error:
                return [str(error)] * len(subjects)
            except CompilerError as error:
                errors.append(error)
            else:
                return [_match(subject, entries, outputs, has_ir and not keep_ir) for subject in subjects]
        if len(subjects) == 1 or not self.splits_left:
            return [str(errors[-1])] * len(subjects)
        self.splits_left -= 1  # One function that the compiler rejects should not cost the others their order.
        return self.run(subjects[: len(subjects) // 2]) + self.run(subjects[len(subjects) // 2 :])

    def _schedule(self, subjects: list[Subject], keep_ir: bool, blocked: bool) -> dict[str, Function]:
        triple, processor, features = _target(subjects[0])
        if llvm_major(self.compiler) < 23 or not keep_ir:
            triple = re.sub(r"^amdgpu[^-]*", "amdgcn", triple)
        while True:
            mir = adapt(self.ir, subjects, triple, keep_ir=keep_ir, blocked=blocked, unknown_keys=self.unknown_keys)
            try:
                output = self.compiler.schedule(mir, triple, processor, features)
                wanted = {subject.program.function.name for subject in subjects}
                sources = split_documents(output).functions
                return {source.name: parse_function(source) for source in sources if source.name in wanted}
            except InputError as error:
                raise CompilerError(f"its output could not be read: {error}") from None
            except CompilerError as error:
                unknown = _UNKNOWN_KEY.search(str(error))
                if not unknown or unknown[1] in self.unknown_keys or len(self.unknown_keys) > _MOST_UNKNOWN_KEYS:
                    raise
                self.unknown_keys.add(unknown[1])


def _as_ours(function: Function, count: int) -> dict[Reg, Reg]:
    numbers = enumerate(function.registers.names)
    return {reg: int(name) for reg, name in numbers if name.isdigit() and int(name) < count}


def _match(
    subject: Subject, entries: dict[str, Function], outputs: dict[str, Function], lost_ir: bool
) -> CompilerRun | str:
    program = subject.program
    entry, output = entries.get(program.function.name), outputs.get(program.function.name)
    if not entry or not output:
        return "it left the function out of its output"
    count = len(program.registers.names)
    try:
        return CompilerRun(
            _in_order_of(program, entry), recorded_occupancy(entry), output, _as_ours(output, count), lost_ir
        )
    except OrderMismatchError:
        return (
            "it changed the code although every move was blocked, so the order before the stage is unknown. "
            "Upload a -debug-only=machine-scheduler log from this build instead"
        )


def _in_order_of(program: Program, entry: Function) -> Function:
    ours = _as_ours(entry, len(program.registers.names))
    rows = program.function.rows
    code = [row for row in rows if not row.shape.is_debug]
    scheduled = [row for row in entry.rows if not row.shape.is_debug]
    if len(code) != len(scheduled) or any(a.block != b.block for a, b in zip(code, scheduled, strict=True)):
        raise OrderMismatchError
    in_place_of = {row.position: other for row, other in zip(code, scheduled, strict=True)}
    return reorder(
        program.function,
        {
            region: [
                Scheduled(row.shape, [ours.get(reg, -1) for reg in row.regs], row.text)
                for position in range(region.above + 1, region.below)
                if (row := in_place_of.get(position))
            ]
            for region in program.regions
        },
    )
