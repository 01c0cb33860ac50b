"""Build a function's source map from its debug information."""

import hashlib
import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from math import inf, nextafter

from msgspec import structs

from rematviz_engine.analysis.program import Program
from rematviz_engine.assess.charging import Charger
from rematviz_engine.assess.loops import find_loops
from rematviz_engine.mir.debug_info import DebugFile, DebugInfo, SourceLine, SourceLocation, Variable
from rematviz_engine.mir.machine_function import Position, Reg
from rematviz_engine.record.source_map import (
    NO_LOCATION,
    Band,
    Charge,
    LoopExtent,
    SourceFile,
    SourceMap,
    StackedPressure,
)
from rematviz_engine.remat.result import StageResult
from rematviz_engine.target.banks import Bank

_SAMPLES = 240
_BANDS = 6
_LONGEST_LINE = 400

# Gives the file at a path, if the caller is willing to.
ReadFile = Callable[[str], bytes | None]


@dataclass(frozen=True, slots=True)
class Sources:
    loops: Sequence[LoopExtent]
    map: SourceMap = field(default_factory=SourceMap)
    files: Sequence[SourceFile] = ()
    variables: Mapping[Reg, Sequence[Variable]] = field(default_factory=dict)
    name: str | None = None  # the function's, as its author wrote it


def map_sources(stage: StageResult, debug: DebugInfo, read_file: ReadFile) -> Sources:
    original = stage.given.program
    if not debug.files:
        return Sources(find_loops(original, debug, lambda line: None))
    subprogram = debug.subprogram(original.function.name)
    files = _read_files(original, debug, read_file, subprogram)
    loops = find_loops(original, debug, lambda line: files[line.file].text_of(line.line))
    charger = Charger(original, debug, loops)
    indexes: dict[SourceLocation, int] = {}

    def index_of(location: SourceLocation | None) -> int:
        return indexes.setdefault(location, len(indexes)) if location else NO_LOCATION

    def charge(reg: Reg) -> Charge:
        location, is_users_line = charger.charge(reg)
        names = dict.fromkeys(variable.name for variable in charger.variables.get(reg, ()))
        return Charge(index_of(location), is_users_line, tuple(names))

    of_rows = list(map(index_of, charger.of_rows))
    if not indexes:
        return Sources(loops)
    charges = [charge(Reg(reg)) for reg in range(len(original.defs))]
    charges += (charges[origin] for origin in stage.origins.values())
    source_map = SourceMap(list(files), list(indexes), of_rows, charges, loops)
    stacks = [_stack(stage.program, source_map, bank) for bank in Bank if any(original.peaks[bank].of_region)]
    return Sources(
        loops=loops,
        map=structs.replace(source_map, stacks=stacks),
        files=list(files.values()),
        variables=charger.variables,
        name=subprogram[0] if subprogram else None,
    )


def _read_files(
    program: Program, debug: DebugInfo, read_file: ReadFile, subprogram: tuple[str, SourceLine] | None
) -> dict[str, SourceFile]:
    """Those that the function's locations name, its own first."""
    locations = set(filter(None, (debug.location(row.text) for row in program.function.rows)))
    names = sorted({line.file for each in locations for line in (each.innermost, *each.inlined_at)})
    own = [subprogram[1].file] if subprogram else []
    files = {name: SourceFile(name, _lines(debug.files[name], read_file)) for name in dict.fromkeys(own + names)}
    if subprogram and not _is_as_compiled(debug, files[own[0]], *subprogram):
        return {name: file if _is_verified(debug.files[name]) else SourceFile(name, ()) for name, file in files.items()}
    return files


def _is_verified(file: DebugFile) -> bool:
    return bool(file.text or file.md5)


def _lines(file: DebugFile, read_file: ReadFile) -> list[str]:
    """A file that is not embedded must have its checksum. Triton writes none, and its files are Python."""
    text = file.text
    if text is None and (file.md5 or file.path.endswith(".py")):
        content = read_file(file.path)
        if content and file.md5 in (None, hashlib.md5(content, usedforsecurity=False).hexdigest()):
            text = content.decode("utf-8-sig", errors="replace")
    lines = re.split(r"\r\n|\r|\n", text.removeprefix("\ufeff").rstrip()) if text else []
    return [line[:_LONGEST_LINE] for line in lines]


def _is_as_compiled(debug: DebugInfo, file: SourceFile, name: str, declared: SourceLine) -> bool:
    """With no checksum, the least to ask is that the kernel still starts on its line."""
    return _is_verified(debug.files[file.name]) or name in (file.text_of(declared.line) or "")


def _stack(program: Program, source_map: SourceMap, bank: Bank) -> StackedPressure:
    code = [
        row for row in program.between(-1, len(program.function.rows)) if row.shape.opcode and not row.shape.is_debug
    ]
    regs = [Reg(reg) for reg, each in enumerate(program.registers.classes) if each.bank is bank and program.defs[reg]]
    positions = _on_the_fuller_side(program, regs, [row.position for row in code])
    totals = _counts_at(program, regs, positions)
    count = min(_SAMPLES, len(positions))
    stretches = (range(at * len(positions) // count, (at + 1) * len(positions) // count) for at in range(count))
    fullest = [max(stretch, key=totals.__getitem__) for stretch in stretches]
    rows = [positions[at] for at in fullest]

    by_line: dict[SourceLine | None, list[Reg]] = {}
    for reg in regs:
        by_line.setdefault(source_map.line_of(reg), []).append(reg)
    counts = {line: _counts_at(program, members, rows) for line, members in by_line.items() if line}
    highest = max(range(count), key=lambda at: totals[fullest[at]])
    # Those that matter at the peak come first, and then those that matter anywhere.
    sizes = Counter({line: 2 * values[highest] + max(values) for line, values in counts.items()})
    bands = [Band(line, counts[line]) for line, size in sizes.most_common(_BANDS) if size]
    rest = [totals[fullest[at]] - sum(band.counts[at] for band in bands) for at in range(count)]
    return StackedPressure(bank, [code[at].position for at in fullest], [*bands, Band(None, rest)])


def _on_the_fuller_side(program: Program, regs: Sequence[Reg], rows: list[Position]) -> list[Position]:
    """Each row's position, or the gap above it where more goes in than comes out."""
    if not program.reuses_inputs:
        return rows
    gaps = [nextafter(row, -inf) for row in rows]
    sides = zip(_counts_at(program, regs, rows), rows, _counts_at(program, regs, gaps), gaps, strict=True)
    return [gap if going_in > coming_out else row for coming_out, row, going_in, gap in sides]


def _counts_at(program: Program, regs: Sequence[Reg], positions: Sequence[Position]) -> list[int]:
    """What some registers add to the pressure at each of the sorted positions."""
    steps = [0] * (len(positions) + 1)
    for reg in regs:
        for start, end, count in program.spans(reg):
            first = bisect_left(positions, start) if start == end else bisect_right(positions, start)
            steps[first] += count
            steps[bisect_right(positions, end)] -= count
    return list(accumulate(steps[:-1]))
