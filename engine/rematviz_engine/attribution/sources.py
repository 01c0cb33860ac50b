"""Build a function's source map from its debug information."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache, partial

import msgspec
from msgspec import Struct

from rematviz_engine.analysis.cfg import Loop
from rematviz_engine.analysis.program import Program
from rematviz_engine.attribution.roles import is_address_of
from rematviz_engine.mir.debug_info import (
    DebugFile,
    DebugInfo,
    SourceLine,
    SourceLocation,
    Variable,
    is_of_a_library,
)
from rematviz_engine.mir.machine_function import Instruction, Reg
from rematviz_engine.record.function_record import CodeLine
from rematviz_engine.record.source_map import (
    NO_LOCATION,
    Charge,
    LoopExtent,
    SourceFile,
    SourceMap,
)
from rematviz_engine.remat.result import StageResult

# Charge each register to a line of the source.
#
# The line is that of its def. A hoisted def has lost its location, or has the loop's own, and so
# has a pointer that the compiler advances with the loop. Those are charged to the line that uses
# them.

_FURTHEST_USER = 200  # instructions looked at for one register


class Charger:
    """For the unedited program."""

    def __init__(self, program: Program, debug: DebugInfo, loops: Sequence[LoopExtent]) -> None:
        self._program = program
        self.of_rows = [
            None if row.shape.is_debug else debug.location(row.text)
            for row in program.function.rows
        ]
        self._loops = {loop.start: loop for loop in loops if loop.start}
        self._loop_starts = debug.loop_starts
        self.variables = _find_variables(program, debug)

    def charge(self, reg: Reg) -> tuple[SourceLocation | None, bool]:
        """The location, and whether it is a user's."""
        own = self._own_location(reg)
        is_loops_line = own and (own.innermost in self._loops or own.innermost in self._loop_starts)
        access = self._access_through(reg) if is_loops_line else None
        if own and access and access.innermost != own.innermost:
            return access, True
        loop = self._loops.get(own.innermost) if own else None
        is_loops_counter = loop and any(
            each.line == own.line for each in self.variables.get(reg, ()) if own
        )
        if own and (not loop or is_loops_counter):
            return own, False
        if users := self._users_location(reg, loop):
            return users, True
        return own, False

    def _access_through(self, reg: Reg) -> SourceLocation | None:
        """Of a load or a store that takes it as a pointer. The compiler can turn a loop's counter
        into one, which then still has the counter's line and name.
        """
        users = self._program.users[reg][:_FURTHEST_USER]
        accesses = (user for user in users if is_address_of(user, reg))
        return next(filter(None, map(self._location, accesses)), None)

    def _location(self, row: Instruction) -> SourceLocation | None:
        return self.of_rows[int(row.position)]

    def _own_location(self, reg: Reg) -> SourceLocation | None:
        """What computes a value tells more than what copies it, and a def in a loop more than its start value."""

        def weight(row: Instruction) -> tuple[bool, bool, int]:
            location = self._location(row)
            is_telling = location is not None and location.innermost not in self._loops
            return is_telling, row.shape.opcode != "COPY", self._depth(row)

        located = filter(self._location, self._program.defs[reg])
        best = max(located, key=weight, default=None)
        return self._location(best) if best else None

    def _depth(self, row: Instruction) -> int:
        loop = self._program.flow.innermost_loop.get(row.block)
        return loop.depth if loop else 0

    def _users_location(self, reg: Reg, within: LoopExtent | None) -> SourceLocation | None:
        """Breadth first through users that have no telling location themselves; the most deeply nested first."""
        pending = [reg]
        budget = _FURTHEST_USER
        for value in pending:
            users = self._program.users[value][:budget]
            budget -= len(users)
            for user in sorted(users, key=self._depth, reverse=True):
                location = self._location(user)
                if location is None or location.innermost in self._loops:
                    pending += (
                        user.regs[slot]
                        for slot in user.shape.defs
                        if user.regs[slot] not in pending
                    )
                elif within is None or within.holds(user.position):
                    return location
        return None


def _find_variables(program: Program, debug: DebugInfo) -> dict[Reg, list[Variable]]:
    found: defaultdict[Reg, list[Variable]] = defaultdict(list)
    for row in program.function.rows:
        variable = debug.variable(row.text) if row.shape.is_debug and row.regs else None
        if variable and variable not in found[row.regs[0]]:
            found[row.regs[0]].append(variable)
    return dict(found)


# Each loop's rows, and the line of the source on which it starts.

_LOOP_KEYWORD = re.compile(r"\b(for|while)\b")

TextOf = Callable[[SourceLine], str | None]


def find_loops(program: Program, debug: DebugInfo, text_of: TextOf) -> list[LoopExtent]:
    blocks = program.function.blocks
    spans: dict[int, list[tuple[int, int]]] = {loop.header: [] for loop in program.flow.loops}
    for place, block in enumerate(blocks):
        loop = program.flow.innermost_loop.get(place)
        while loop:
            _extend(spans[loop.header], block.start, block.end)
            loop = loop.parent

    def is_start_of_a_loop(line: SourceLine) -> bool:
        return line in debug.loop_starts or bool(_LOOP_KEYWORD.search(text_of(line) or ""))

    def start(loop: Loop) -> SourceLine | None:
        return (
            next(filter(is_start_of_a_loop, _lines_of_branches(program, loop, debug)), None)
            if debug.files
            else None
        )

    return [
        LoopExtent(blocks[loop.header].start, spans[loop.header], loop.depth, start(loop))
        for loop in program.flow.loops
    ]


def _extend(spans: list[tuple[int, int]], start: int, end: int) -> None:
    if spans and spans[-1][1] == start:
        start, _ = spans.pop()
    spans.append((start, end))


def _lines_of_branches(program: Program, loop: Loop, debug: DebugInfo) -> Iterator[SourceLine]:
    """Of those that go round again, then of those that leave. Any other may belong to an inner loop."""
    flow = program.flow
    latches = [block for block in loop.blocks if loop.header in flow.successors[block]]
    exits = [
        block
        for block in loop.blocks
        if not all(flow.is_in_loop(each, loop) for each in flow.successors[block])
    ]
    for block in map(program.function.blocks.__getitem__, [*latches, *exits]):
        for row in reversed(program.function.rows[block.start : block.end]):
            if "terminator" not in row.shape.traits:
                break
            if location := debug.location(row.text):
                yield location.innermost


_LONGEST_LINE = 400

# Gives the file at a path, if the caller is willing to.
ReadFile = Callable[[str], bytes | None]
ReadLines = Callable[[DebugFile], list[str]]


class Sources(Struct, frozen=True):
    loops: Sequence[LoopExtent]
    map: SourceMap = msgspec.field(default_factory=SourceMap)
    files: Sequence[SourceFile] = ()
    variables: Mapping[Reg, Sequence[Variable]] = {}
    name: str | None = None  # the function's, as its author wrote it


def map_sources(stage: StageResult, debug: DebugInfo, read_lines: ReadLines) -> Sources:
    original = stage.given.program
    if not debug.files:
        return Sources(find_loops(original, debug, lambda line: None))
    subprogram = debug.subprogram(original.function.name)
    files = _read_files(original, debug, read_lines, subprogram)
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
    return Sources(
        loops=loops,
        map=source_map,
        files=list(files.values()),
        variables=charger.variables,
        name=subprogram[0] if subprogram else None,
    )


def _read_files(
    program: Program,
    debug: DebugInfo,
    read_lines: ReadLines,
    subprogram: tuple[str, SourceLine] | None,
) -> dict[str, SourceFile]:
    """Those that the function's locations name, its own first."""
    locations = set(filter(None, (debug.location(row.text) for row in program.function.rows)))
    names = sorted({line.file for each in locations for line in (each.innermost, *each.inlined_at)})
    own = [subprogram[1].file] if subprogram else []
    files = {
        name: SourceFile(name, read_lines(debug.files[name])) for name in dict.fromkeys(own + names)
    }
    if subprogram and not _is_as_compiled(debug, files[own[0]], *subprogram):
        return {
            name: file if _is_verified(debug.files[name]) else SourceFile(name, ())
            for name, file in files.items()
        }
    return files


def _is_verified(file: DebugFile) -> bool:
    return bool(file.text or file.md5)


def reader_of_lines(read_file: ReadFile) -> ReadLines:
    """It reads a file once, however many functions that holds."""
    return cache(partial(_lines, read_file=read_file))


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


# The code of the phases before and after the stage, each line with its place in the source.

_FRAME = re.compile(r"(?:; |@\[ )([^\[\]]+?):(\d{1,9})(?::\d+)?(?= |$)")
_NOT_CODE = re.compile(r"\s*(\.(?!LBB)|;DEBUG_|; kill:|; implicit-def:(?!.*spill)|$)")
_END_OF_CODE = re.compile(r"\n(\.Lfunc_end|\s*\.section\s+\.rodata)")


def mir_listing(program: Program, debug: DebugInfo) -> list[CodeLine]:
    """Of an unedited program, without its debug instructions."""
    pressures = zip(*(peaks.at for peaks in program.peaks), strict=True)
    lines = []
    for row, pressure in zip(program.function.rows, pressures, strict=False):
        if not row.shape.opcode:
            lines.append(CodeLine(row.text.partition("\n")[0]))
        elif not row.shape.is_debug:
            location = debug.location(row.text)
            lines.append(CodeLine(row.text, location.innermost if location else None, pressure))
    return lines


def assembly_listing(code: str, files: Collection[str]) -> Iterator[CodeLine]:
    """Its labels and instructions. `files` are the author's own."""
    source = None
    for line in _END_OF_CODE.split(code)[0].split("\n"):
        if line.startswith("\t.loc\t"):
            source = innermost_own(line, files)
        elif not _NOT_CODE.match(line):
            is_instruction = line.startswith("\t")
            yield CodeLine(line.expandtabs(2).rstrip(), source if is_instruction else None)


def files_named_in(code: str) -> list[str]:
    """The author's own, in the comments of assembly."""
    directives = (line for line in code.split("\n") if line.startswith("\t.loc\t"))
    paths = dict.fromkeys(path for line in directives for path, _ in _FRAME.findall(line))
    return [path.removeprefix("./") for path in paths if not is_of_a_library(path)]


def innermost_own(directive: str, files: Collection[str]) -> SourceLine | None:
    """The comment of a directive, or of an instruction in a dump, lists the inlined frames outwards."""
    for path, line in _FRAME.findall(directive):
        name = path.removeprefix("./")
        if name in files and int(line):
            return SourceLine(name, int(line))
    return None
