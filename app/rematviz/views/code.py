"""The author's file, with what each line holds at one instruction, and one line's registers and instructions."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec import Struct

from rematviz.problems import not_found
from rematviz.store.reader import Place, StoredFunction
from rematviz.views.listing import Listing, Window, build_listing
from rematviz.views.live import Census, LiveRegister, describe_live, take_census
from rematviz.views.live_map import LiveMap, MapQuery
from rematviz_engine.explain.causes import holders_sentence
from rematviz_engine.mir.debug_info import SourceLine, SourceLocation
from rematviz_engine.mir.machine_function import Position, Reg
from rematviz_engine.record.schema import BankKey, FileLine, Source
from rematviz_engine.record.source_map import SourceFile, is_of_line, line_json
from rematviz_engine.remat import events

LINES_PER_PAGE = 300
INSTRUCTIONS_PER_PAGE = 40

_REGISTERS_SHOWN = 60
_MOVES_SHOWN = 20


class FileRow(Struct, frozen=True):
    """`held` is what the line itself answers for, and `held_by_calls` what the code that it inlines does."""

    line: int
    text: str | None
    held: int
    held_across_loop: int
    held_by_calls: int
    variables: list[str]
    has_code: bool


class Selection(Struct, frozen=True):
    """One line, with the code that it inlines.

    `live` has the largest of its registers that are live at the view's row, and `moves` the first
    steps that move any of its registers. `listing` has a page of its instructions, with the hoisted
    defs that are charged to it.
    """

    line: int
    sources: list[Source]
    live: list[LiveRegister]
    live_count: int
    moves: list[int]
    move_count: int
    instruction_count: int
    listing: Listing


class Band(Struct, frozen=True):
    """`source` is null for all other lines together."""

    source: FileLine | None
    counts: list[int]


class Stack(Struct, frozen=True):
    """The map by line. A band has a count for each of `rows`."""

    rows: list[float]
    bands: list[Band]


class CodeView(Struct, frozen=True):
    """`total` registers of `bank` are live at `place`. `lines` is one page of `file`."""

    message: str
    held_across_loop: str
    file: str
    files: list[str]
    has_text: bool
    bank: BankKey
    place: Place
    is_peak: bool
    total: int
    loop: FileLine | None
    sources: list[Source]
    lines: list[FileRow]
    first_line: int
    last_line: int
    stack: Stack | None
    selection: Selection | None


@dataclass(frozen=True, slots=True)
class CodeQuery:
    file: str | None = None
    line: int | None = None
    row: float | None = None
    bank: BankKey | None = None
    start: int | None = None
    offset: int = 0
    before: bool = False  # count before the stage, and not after it


@dataclass(slots=True)
class _Tally:
    held: int = 0
    held_across_loop: int = 0
    held_by_calls: int = 0
    variables: Counter[str] = field(default_factory=Counter)


def build_code(function: StoredFunction, query: CodeQuery) -> CodeView:
    file = _choose_file(function, query.file)
    bank = query.bank or function.limiting_bank
    state = 0 if query.before else function.kept_state
    peak_row = function.peak_row(bank, state)
    row = peak_row if query.row is None else _nearest_instruction(function, query.row, state)
    census = take_census(function, row, state, bank)
    with_code = _lines_with_code(function, file.name)
    numbers = range(1, len(file.lines) + 1) if file.lines else sorted(with_code)
    if query.line and query.line not in numbers:
        raise not_found(
            f"{file.name} has no line {query.line}{'' if file.lines else ' with code'}."
        )
    tallies = _tally(census.sources, file.name)
    focus = query.line or max(
        tallies, key=lambda line: tallies[line].held, default=min(with_code, default=1)
    )
    selected = SourceLine(file.name, query.line) if query.line else None
    selection = (
        _select(function, selected, census, row, state, bank, query.offset) if selected else None
    )
    return CodeView(
        message=holders_sentence(
            census.sources, bank, function.source_map.files[0], selected, row == peak_row
        ),
        held_across_loop=census.sentence,
        file=file.name,
        files=list(function.source_map.files),
        has_text=bool(file.lines),
        bank=bank,
        place=function.place(row, state),
        is_peak=row == peak_row,
        total=sum(holding.registers for holding in census.holdings),
        loop=line_json(census.loop_start) if census.loop_start else None,
        sources=census.sources,
        lines=[
            _row(file, line, tallies[line], line in with_code)
            for line in _page(numbers, query.start, focus)
        ],
        first_line=numbers[0] if numbers else 1,
        last_line=numbers[-1] if numbers else 1,
        stack=_stack(LiveMap(function, map_query(bank, query))),
        selection=selection,
    )


def map_query(bank: BankKey, query: CodeQuery) -> MapQuery:
    return MapQuery(bank, "before" if query.before else "after", "line")


def _stack(shown: LiveMap) -> Stack:
    bands = [
        Band(line_json(group.source) if group.source else None, list(counts))
        for group, counts in zip(shown.groups, shown.frame.groups, strict=True)
    ]
    return Stack(list(map(shown.row_of, range(len(shown.pressure)))), bands)


def _choose_file(function: StoredFunction, name: str | None) -> SourceFile:
    names = function.source_map.files
    if not names or not function.summary.regions:
        raise not_found(
            "It has no source locations. Upload its source, or compile it with -gline-tables-only."
        )
    if name is not None and name not in names:
        raise not_found(f"No instruction of this function comes from {name[:200]}.")
    return function.record.files[names.index(name) if name else 0]


def _nearest_instruction(function: StoredFunction, row: float, state: int) -> Position:
    states = [state]
    row = min(row, len(function.record.rows) - 1)
    if function.timeline.positions(row, row, states) and not function.is_debug(row, states):
        return row
    return next(function.code_below(row, states), None) or next(function.code_above(row, states))


def _lines_of(location: SourceLocation) -> tuple[SourceLine, ...]:
    return location.innermost, *location.inlined_at


def _lines_with_code(function: StoredFunction, file: str) -> set[int]:
    return {
        line.line
        for each in function.source_map.locations
        for line in _lines_of(each)
        if line.file == file
    }


def _tally(sources: Sequence[Source], file: str) -> defaultdict[int, _Tally]:
    tallies = defaultdict[int, _Tally](_Tally)
    for source in sources:
        if source.file == file and source.line:
            tally = tallies[source.line]
            tally.held += source.count
            tally.held_across_loop += source.held_across_loop
            tally.variables.update(source.variables)
        for line in {call.line for call in source.inlined_at if call.file == file}:
            tallies[line].held_by_calls += source.count
    return tallies


def _page(numbers: Sequence[int], start: int | None, focus: int) -> Sequence[int]:
    """From `start`, or else the page that has `focus`."""
    if start is None:
        first = bisect_left(numbers, focus) // LINES_PER_PAGE * LINES_PER_PAGE
    else:
        first = min(bisect_left(numbers, start), max(len(numbers) - 1, 0))
    return numbers[first : first + LINES_PER_PAGE]


def _row(file: SourceFile, line: int, tally: _Tally, has_code: bool) -> FileRow:
    return FileRow(
        line=line,
        text=file.lines[line - 1] if file.lines else None,
        held=tally.held,
        held_across_loop=tally.held_across_loop,
        held_by_calls=tally.held_by_calls,
        variables=list(tally.variables),
        has_code=has_code,
    )


def _select(
    function: StoredFunction,
    line: SourceLine,
    census: Census,
    place: Position,
    state: int,
    bank: BankKey,
    offset: int,
) -> Selection:
    source_map = function.source_map
    locations = {
        index for index, each in enumerate(source_map.locations) if line in _lines_of(each)
    }
    charged = {
        Reg(reg) for reg, charge in enumerate(source_map.charges) if charge.location in locations
    }
    live = [holding for holding in census.holdings if holding.reg in charged]
    changes = ((index, function.step(index)) for index in function.timeline.changing_steps)
    moves = [
        at
        for at, event in changes
        if isinstance(event, events.Rematerialized) and event.register.reg in charged
    ]
    rows: set[Position] = {
        row for row, location in enumerate(source_map.of_rows) if location in locations
    }
    for holding in live:
        rows.update(function.timeline.mentions(holding.reg, state).defs)
    shown = sorted(rows)[offset : offset + INSTRUCTIONS_PER_PAGE]
    return Selection(
        line=line.line,
        sources=[source for source in census.sources if is_of_line(source, line)],
        live=[
            describe_live(function, holding.reg, holding.lanes, state, place)
            for holding in live[:_REGISTERS_SHOWN]
        ],
        live_count=len(live),
        moves=moves[:_MOVES_SHOWN],
        move_count=len(moves),
        instruction_count=len(rows),
        listing=build_listing(function, Window(0, state, bank, has_folds=False), shown),
    )


@dataclass(frozen=True, slots=True)
class FilePane:
    largest: int
    earlier_start: int | None
    later_start: int | None


def file_pane(view: CodeView) -> FilePane:
    numbers = [row.line for row in view.lines] or [1]
    return FilePane(
        largest=max((row.held for row in view.lines), default=0),
        earlier_start=max(numbers[0] - LINES_PER_PAGE, 1) if numbers[0] > view.first_line else None,
        later_start=numbers[-1] + 1 if numbers[-1] < view.last_line else None,
    )
