"""The peak pressure after each machine pass, from one compile that prints every change."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from msgspec import structs

from rematviz_engine.analysis.program import Program
from rematviz_engine.attribution.sources import innermost_own
from rematviz_engine.errors import InputError
from rematviz_engine.llvm.compiler import Build, CompilerError, llvm_major
from rematviz_engine.mir.body import parse_function
from rematviz_engine.mir.debug_info import SourceLine
from rematviz_engine.mir.forms import DUMP_START, read_module
from rematviz_engine.mir.machine_function import Instruction, Position, Reg
from rematviz_engine.record.passes import Pass, Stretched
from rematviz_engine.target.processors import Release, release_nearest
from rematviz_engine.target.registers import Bank, count_dwords

_BANNER = re.compile(r"(?m)^\*\*\* IR Dump After (.+) \(([\w-]+)\) on .*\*\*\*\n")
_FIRST_COUNTED = "si-fix-sgpr-copies"  # Before it, a value may still be in the wrong bank.
_SCHEDULER = "machine-scheduler"
_ANALYSIS = re.compile(
    r"Analysis|Construction|[Nn]umbering|Remark Emitter|Register (Map|Matrix)$|CFG Edges|Info|Metrics"
)
_IR_BLOCK = re.compile(r"bb\.\d+(?:\.(\S+?)| \(%ir-block\.([^,)]+))(?:[ :,)]|$)")
_SAMPLES = 240
_REGISTERS_NAMED = 4
_GROUPS_SHOWN = 12


class Trace(NamedTuple):
    passes: list[Pass]
    placed_by: dict[str, str]


class _Snapshot:
    """A register keeps its name from pass to pass."""

    def __init__(self, dump: str, release: Release) -> None:
        (source,) = read_module(dump).functions
        self.program = program = Program(parse_function(source), splits_webs=False, release=release)
        pressures = program.pressures()
        self.peak = [max((each[bank] for each in pressures), default=0) for bank in Bank]
        self.regs = {name: Reg(reg) for reg, name in enumerate(program.registers.names)}

    @cached_property
    def homes(self) -> dict[str, str]:
        """For each register with one def, the block of the IR that this lies in."""
        program = self.program
        rows = program.function.rows
        labels = [_IR_BLOCK.search(rows[block.start].text) for block in program.function.blocks]
        return {
            name: label[1] or label[2]
            for name, reg in self.regs.items()
            if len(program.defs[reg]) == 1 and (label := labels[program.defs[reg][0].block])
        }

    @cached_property
    def code(self) -> list[Instruction]:
        program = self.program
        rows = (row for each in program.regions for row in program.between(each.above, each.below))
        return [row for row in rows if not row.shape.is_debug]

    def live_at(self, position: Position, bank: Bank) -> dict[str, int]:
        names = self.program.registers.names
        counted = self.program.counted_at(position, bank)
        return {names[reg]: count_dwords(lanes) for reg, lanes in counted.items()}

    def samples(self, bank: Bank) -> list[tuple[int, Position]]:
        """The fullest instruction of each stretch."""
        at = list(self.program.peaks[bank].at)
        points = [(at[int(row.position)], row.position) for row in self.code]
        count = min(len(points), _SAMPLES)
        cuts = [len(points) * each // count for each in range(count + 1)] if count else [0]
        return [max(points[first:end]) for first, end in pairwise(cuts)]


def trace_passes(build: Build, function: str, bank: Bank, files: Collection[str]) -> Trace:
    """Raises `CompilerError`. `files` are the author's own."""
    # As amdgpu-print-rp counts, whatever the release: a result may take the place of a last use.
    release = replace(release_nearest(llvm_major(build.compiler.version)), reuses_inputs=True)
    trace = Trace([], {})
    runs = Counter[str]()
    before = None
    for title, name, dump in _dumps(build.changes_to(function)):
        runs[name] += 1
        if not runs[_FIRST_COUNTED] or _ANALYSIS.search(title):
            continue
        try:
            now = _Snapshot(dump, release) if dump or not before else before
        except InputError as error:
            raise CompilerError(f"its code after {name} could not be read: {error}") from None
        sgprs, vgprs, agprs = now.peak
        entry = Pass(name, runs[name], title, vgprs, agprs, sgprs)
        if before and before.peak[bank] != now.peak[bank]:
            entry = _with_change(entry, before, now, bank, files)
        if before and now is not before and not runs[_SCHEDULER]:
            homes = before.homes
            moved = (reg for reg, home in now.homes.items() if homes.get(reg, home) != home)
            trace.placed_by.update((f"%{reg}", entry.label) for reg in moved)
        trace.passes.append(entry)
        before = now
    if not trace.passes:
        raise CompilerError("it printed no machine code")
    return trace


def _dumps(log: str) -> Iterator[tuple[str, str, str]]:
    """Each pass's title and name, and its code if that changed. The first counted always has code."""
    _, *parts = _BANNER.split(log)
    unread = ""
    is_counting = False
    for title, name, text in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        unread = text if text.startswith(DUMP_START) else unread
        yield title, name, unread
        is_counting |= name == _FIRST_COUNTED
        unread = "" if is_counting and not _ANALYSIS.search(title) else unread


def _with_change(
    entry: Pass, before: _Snapshot, now: _Snapshot, bank: Bank, files: Collection[str]
) -> Pass:
    samples = now.samples(bank)
    has_risen = now.peak[bank] > before.peak[bank]
    stretched = _stretched(before, now, max(samples)[1], bank) if has_risen else {}

    def share_at(position: Position) -> int:
        return sum(
            count_dwords(now.program.lanes_before(now.regs[each], position)) for each in stretched
        )

    return structs.replace(
        entry,
        stretched=_by_line(now, stretched, files),
        pressure_before=[count for count, _ in before.samples(bank)],
        pressure=[count for count, _ in samples],
        share=[min(share_at(position), count) for count, position in samples],
    )


def _stretched(before: _Snapshot, now: _Snapshot, peak: Position, bank: Bank) -> dict[str, int]:
    """The two are held together at the instruction nearest the peak that both have in one block."""
    names = now.program.registers.names
    for row in sorted(now.code, key=lambda each: abs(each.position - peak)):
        name = names[row.regs[row.shape.defs[0]]] if row.shape.defs else ""
        if name in now.homes and before.homes.get(name) == now.homes[name]:
            earlier = before.live_at(before.program.defs[before.regs[name]][0].position, bank)
            later, at_peak = now.live_at(row.position, bank), now.live_at(peak, bank)
            return {
                each: at_peak[each] for each in later if each in at_peak and each not in earlier
            }
    return {}


def _by_line(now: _Snapshot, counts: dict[str, int], files: Collection[str]) -> list[Stretched]:
    """A hoisted def has lost its line, so its user's stands in."""
    groups = defaultdict[tuple[SourceLine | None, str], list[str]](list)
    for name in counts:
        defs, users = now.program.defs[now.regs[name]], now.program.users[now.regs[name]]
        lines = (innermost_own(row.text, files) for row in (*defs, *users))
        groups[next(filter(None, lines), None), defs[0].shape.opcode if defs else ""].append(name)
    found = [
        Stretched(
            file=line.file if line else None,
            line=line.line if line else None,
            opcode=opcode,
            count=sum(counts[name] for name in names),
            registers=[f"%{name}" for name in names[:_REGISTERS_NAMED]],
        )
        for (line, opcode), names in groups.items()
    ]
    return sorted(found, key=lambda each: -each.count)[:_GROUPS_SHOWN]
