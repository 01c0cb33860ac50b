"""How a function's registers and rows stand to the author's source, and who is charged for a pressure."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from math import inf
from typing import NamedTuple

from msgspec import Struct

from rematviz_engine.analysis.live_range import LiveRange, lanes_after
from rematviz_engine.mir.debug_info import SourceLine, SourceLocation
from rematviz_engine.mir.machine_function import Position, Reg
from rematviz_engine.record import schema
from rematviz_engine.target.registers import LaneMask, count_dwords

NO_LOCATION = -1

_VARIABLES_LISTED = 8


class _Packed(Struct, frozen=True, gc=False, array_like=True, omit_defaults=True):
    """Stored as an array, so a new field goes last and has a default."""


class SourceFile(_Packed, frozen=True):
    name: str
    lines: Sequence[str]  # none where its text is not at hand

    def text_of(self, line: int) -> str | None:
        return self.lines[line - 1].strip() if 1 <= line <= len(self.lines) else None


class Charge(_Packed, frozen=True):
    """The line that answers for a register."""

    location: int = NO_LOCATION  # an index into the map's
    is_users_line: bool = False  # Its own def has lost its location, as a hoisted one does.
    variables: tuple[str, ...] = ()


class LoopExtent(_Packed, frozen=True):
    header: int  # the row of its label
    spans: Sequence[tuple[int, int]]  # of rows, each from its first up to its end; in order
    depth: int
    start: SourceLine | None = None

    def holds(self, position: Position) -> bool:
        at = bisect_right(self.spans, (position, inf))
        return bool(at) and position < self.spans[at - 1][1]

    def is_crossed(self, live: LiveRange, defs: Iterable[Position]) -> bool:
        """Whether a register is computed before the loop, and held all through it."""
        return bool(lanes_after(live, self.header)) and not any(map(self.holds, defs))


class SourceMap(_Packed, frozen=True):
    """Empty for a function without debug information."""

    files: Sequence[str] = ()  # their names, the function's own first
    locations: Sequence[SourceLocation] = ()
    of_rows: Sequence[int] = ()  # indexes into `locations`
    charges: Sequence[Charge] = ()  # by `Reg`
    loops: Sequence[LoopExtent] = ()
    # Format 2 has a chart after these, which nothing reads. A new field must go after that.

    def charge(self, reg: Reg) -> Charge:
        return self.charges[reg] if self.charges else _UNCHARGED

    def location_of(self, reg: Reg) -> SourceLocation | None:
        index = self.charge(reg).location
        return None if index == NO_LOCATION else self.locations[index]

    def location_of_row(self, row: int) -> SourceLocation | None:
        index = self.of_rows[row] if self.of_rows else NO_LOCATION
        return None if index == NO_LOCATION else self.locations[index]

    def line_of(self, reg: Reg) -> SourceLine | None:
        location = self.location_of(reg)
        return location.innermost if location else None


_UNCHARGED = Charge()


class Holding(NamedTuple):
    """One register's part in the pressure at an instruction."""

    reg: Reg
    lanes: LaneMask
    crosses_loop: bool

    @property
    def registers(self) -> int:
        return count_dwords(self.lanes)


def loop_at(loops: Iterable[LoopExtent], position: Position) -> LoopExtent | None:
    """The innermost loop around a row, or else the next one below it, for which values may be waiting."""
    around = [loop for loop in loops if loop.holds(position)]
    if around:
        return max(around, key=lambda loop: loop.depth)
    return min(
        (loop for loop in loops if loop.header > position),
        key=lambda loop: loop.header,
        default=None,
    )


def by_source(
    holdings: Iterable[Holding], source_map: SourceMap, files: Sequence[SourceFile]
) -> list[schema.Source]:
    """Largest first. The counts add up to those of the holdings."""
    groups: dict[int, list[Holding]] = {}
    for holding in holdings:
        groups.setdefault(source_map.charge(holding.reg).location, []).append(holding)
    sources = [_describe(members, source_map, files) for members in groups.values()]
    return sorted(sources, key=lambda each: (-each.count, each.line is None, each.line or 0))


def _describe(
    members: list[Holding], source_map: SourceMap, files: Sequence[SourceFile]
) -> schema.Source:
    location = source_map.location_of(members[0].reg)
    variables = Counter[str]()
    for member in members:
        variables.update(dict.fromkeys(source_map.charge(member.reg).variables, member.registers))
    return schema.Source(
        file=location.file if location else None,
        line=location.line if location else None,
        text=files[source_map.files.index(location.file)].text_of(location.line)
        if location
        else None,
        inlined_at=list(map(line_json, location.inlined_at)) if location else [],
        variables=[name for name, _ in variables.most_common(_VARIABLES_LISTED)],
        count=sum(member.registers for member in members),
        held_across_loop=sum(member.registers for member in members if member.crosses_loop),
        charged_to_users=sum(
            member.registers for member in members if source_map.charge(member.reg).is_users_line
        ),
    )


def line_json(line: SourceLine) -> schema.FileLine:
    return schema.FileLine(file=line.file, line=line.line)


def is_of_line(source: schema.Source, line: SourceLine) -> bool:
    """Whether it is that line, or code that the line inlines."""
    return (source.file, source.line) == line or line_json(line) in source.inlined_at
