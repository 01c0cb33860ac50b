"""A window of rows in two states, aligned on instruction identity, with live ranges and pressure."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice, pairwise, takewhile
from math import ceil
from operator import gt
from typing import Literal, NamedTuple

from msgspec import Struct

from rematviz.store.reader import StoredFunction
from rematviz_engine.analysis.live_range import LiveRange, lanes_after, lanes_before, lanes_between
from rematviz_engine.mir.lexing import find_operands
from rematviz_engine.mir.machine_function import Position, Reg
from rematviz_engine.record.function_record import Row
from rematviz_engine.record.schema import BankKey, Counts, counts
from rematviz_engine.remat import events
from rematviz_engine.target.registers import LaneMask, count_dwords

MOST_TRACKS = 6
MORE_ROWS = 20
MOST_OPENED = 15

_SHOWN_WHOLE = 40
_SMALLEST_FOLD = 3


class Liveness(Struct, frozen=True):
    """One track at one row: its live 32-bit registers above and below the row, and what the row does with it."""

    above: int
    below: int
    defined: bool
    used: bool


class Side(Struct, frozen=True):
    """A row in one state. `text` is null where that state has no such instruction."""

    text: str | None
    registers: list[str]
    pressure: Counts
    liveness: list[Liveness]
    is_peak: bool  # of its region, in this state


class Fold(Struct, frozen=True):
    """Rows left out above a row.

    `change` is null unless their pressure all changes alike. `before` and `after` give, for each
    track, the 32-bit registers that are live anywhere in these rows.
    """

    first_row: int
    count: int
    change: Counts | None
    before: list[int]
    after: list[int]


Change = Literal["added", "removed", "changed"] | None


class ListingRow(Struct, frozen=True):
    row: float
    line: int
    source_line: int
    source_file: str | None
    block: int
    region: int | None
    change: Change
    is_peak: bool
    is_evidence: bool
    fold: Fold | None
    before: Side
    after: Side


class Track(Struct, frozen=True):
    register: str
    register_class: str
    size: int
    copies: list[str]


class Listing(Struct, frozen=True):
    tracks: list[Track]
    banks: list[BankKey]
    bank: BankKey
    two_sided: bool
    rows: list[ListingRow]
    last_fold: Fold | None
    total_rows: int


@dataclass(slots=True)
class Window:
    before: int
    after: int
    bank: BankKey
    tracks: list[list[Reg]] = field(default_factory=list)  # a register, then its copies
    peaks: Collection[Position] = ()
    evidence: Collection[Position] = ()
    has_folds: bool = True
    heights: dict[int, int] = field(
        default_factory=dict
    )  # of the peaks in each state, where the caller knows them

    def track(self, regs: Iterable[Reg]) -> None:
        for reg in regs:
            is_tracked = any(reg in track for track in self.tracks)
            if len(self.tracks) < MOST_TRACKS and not is_tracked:
                self.tracks.append([reg])

    def show_evidence(self, rejection: events.Rejected) -> None:
        self.evidence = rejection.evidence.rows
        if other := rejection.evidence.other:
            self.track([other.reg])


def _context_rows(focus_count: int) -> int:
    if focus_count == 1:
        return 12
    return 3 if focus_count <= 8 else 1


def rows_around(
    function: StoredFunction, window: Window, foci: Sequence[Position], opened: Sequence[int]
) -> list[Position]:
    """A few rows around each focus, and `MORE_ROWS` from each opened place. A debug row shows only as a focus."""
    total = len(function.record.rows)
    states = (window.before, window.after)
    shown = {
        at
        for at in foci
        if 0 <= at < total and any(function.timeline.row(at, state) for state in states)
    }
    if total <= _SHOWN_WHOLE:
        return sorted(shown.union(function.code_below(-1, states)))
    context = _context_rows(len(foci))
    for focus in foci:
        shown.update(islice(function.code_above(focus, states), context))
        shown.update(islice(function.code_below(focus, states), context))
    for first in opened:
        shown.update(islice(function.code_below(first - 1, states), MORE_ROWS))
    for above, below in pairwise([-1, *sorted(shown), total]):
        between = list(
            islice(
                takewhile(partial(gt, below), function.code_below(above, states)), _SMALLEST_FOLD
            )
        )
        if len(between) < _SMALLEST_FOLD:
            shown.update(between)
    return sorted(shown)


def build_listing(
    function: StoredFunction, window: Window, positions: Sequence[Position]
) -> Listing:
    return _Builder(function, window).build(positions)


def _change(old: Row | None, new: Row | None) -> Change:
    if old and new:
        return "changed" if old.text != new.text else None
    return "added" if new else "removed"


class _Builder:
    def __init__(self, function: StoredFunction, window: Window) -> None:
        self.function = function
        self.timeline = function.timeline
        self.window = window
        self.states = (window.before, window.after)
        self._count = self.timeline.counter(*self.states)
        self.ranges: dict[int, list[list[LiveRange]]] = {
            state: [
                [self.timeline.live_range(reg, state) for reg in track] for track in window.tracks
            ]
            for state in set(self.states)
        }

    def build(self, positions: Sequence[Position]) -> Listing:
        function = self.function
        window = self.window
        timeline = self.timeline
        pressures = {state: timeline.pressures(positions, state) for state in set(self.states)}
        rows: list[ListingRow] = []
        previous: Position = -1
        for at, position in enumerate(positions):
            old, new = (timeline.row(position, state) for state in self.states)
            row = new or old
            assert row is not None
            before = self._side(old, position, window.before, counts(pressures[window.before][at]))
            after = before
            if window.after != window.before:
                after = self._side(new, position, window.after, counts(pressures[window.after][at]))
            region = function.region_at(position)
            rows.append(
                ListingRow(
                    row=position,
                    line=row.line,
                    source_line=row.source_line,
                    source_file=row.source_file or None,
                    block=function.block_at(position).number,
                    region=region.index if region else None,
                    change=_change(old, new),
                    is_peak=position in window.peaks,
                    is_evidence=position in window.evidence,
                    fold=self._fold(previous, position),
                    before=before,
                    after=after,
                )
            )
            previous = position
        total = len(function.record.rows)
        return Listing(
            tracks=list(map(self._track, window.tracks)),
            banks=function.banks,
            bank=window.bank,
            two_sided=window.before != window.after,
            rows=rows,
            last_fold=self._fold(previous, total),
            total_rows=total,
        )

    def _track(self, regs: list[Reg]) -> Track:
        record, *copies = map(self.timeline.register, regs)
        return Track(
            register=record.name,
            register_class=record.register_class,
            size=count_dwords(record.lanes),
            copies=[copy.name for copy in copies],
        )

    def _live(self, state: int, lanes_of: Callable[[LiveRange], LaneMask]) -> list[int]:
        """For each track, the most that its register or one of its copies holds."""
        return [max(count_dwords(lanes_of(live)) for live in track) for track in self.ranges[state]]

    def _side(self, row: Row | None, position: Position, state: int, pressure: Counts) -> Side:
        names = []
        defined = set()
        used = set()
        if row and row.regs:
            aliases = self.function.indexes.aliases
            operands = zip(row.regs, find_operands(row.text), strict=False)
            names = [aliases.get(reg, operand["name"][1:]) for reg, operand in operands]
            defined = {row.regs[slot] for slot, _ in row.defs}
            used = {
                reg
                for slot, reg in enumerate(row.regs)
                if not row.defines(slot) and not row.is_debug
            }
        aboves = self._live(state, lambda live: lanes_before(live, position))
        belows = self._live(state, lambda live: lanes_after(live, position))
        liveness: list[Liveness] = [
            Liveness(
                above=above,
                below=below,
                defined=not defined.isdisjoint(track),
                used=not used.isdisjoint(track),
            )
            for track, above, below in zip(self.window.tracks, aboves, belows, strict=True)
        ]
        return Side(
            text=row.text if row else None,
            registers=names,
            pressure=pressure,
            liveness=liveness,
            is_peak=position in self.window.peaks
            and pressure[self.window.bank] == self._height(position, state),
        )

    def _height(self, position: Position, state: int) -> int | None:
        region = self.function.region_at(position)
        if state in self.window.heights or region is None:
            return self.window.heights.get(state)
        peak = self.function.region_peak(region, state)
        return peak[self.window.bank] if peak else None

    def _fold(self, above: Position, below: Position) -> Fold | None:
        if not self.window.has_folds or not (count := self._count(above, below)):
            return None
        if (
            next(self.function.code_below(above, self.states), below) >= below
        ):  # They are all debug instructions.
            return None
        change = self.timeline.even_change(above, below, *self.states)

        def lanes_within(live: LiveRange) -> LaneMask:
            return lanes_between(live, above, below)

        return Fold(
            first_row=max(ceil(above + 0.5), 0),
            count=count,
            change=counts(change) if change else None,
            before=self._live(self.window.before, lanes_within),
            after=self._live(self.window.after, lanes_within),
        )


# A page of the whole function, with the stage's net changes.

PAGE = 200


class SourceView(Struct, frozen=True):
    first_row: int
    earlier_row: int | None
    later_row: int | None
    listing: Listing


class RowSpan(NamedTuple):
    """Counts from 1."""

    first: int
    last: int
    total: int


def row_span(view: SourceView) -> RowSpan:
    total = view.listing.total_rows
    return RowSpan(view.first_row + 1, view.later_row or total, total)


def build_source(function: StoredFunction, row: int, *, with_debug: bool) -> SourceView:
    timeline = function.timeline
    total = len(function.record.rows)
    first = max(min(row, total - 1), 0)
    states = (0, timeline.final)
    earlier, stop = (first - PAGE, first + PAGE) if with_debug else _page_of_code(function, first)
    window = Window(*states, function.limiting_bank, has_folds=False)
    positions = [at for at in timeline.positions(first, stop, states) if at < stop]
    shown = [at for at in positions if with_debug or not function.is_debug(at, states)]
    return SourceView(
        first_row=first,
        earlier_row=max(earlier, 0) if first else None,
        later_row=stop if stop < total else None,
        listing=build_listing(function, window, shown),
    )


def _page_of_code(function: StoredFunction, first: int) -> tuple[int, int]:
    """Where the pages before and after start, if debug rows take no room."""
    earlier = next(islice(function.code_above(first, [0]), PAGE - 1, None), 0)
    later = next(islice(function.code_below(first - 1, [0]), PAGE, None), len(function.record.rows))
    return int(earlier), int(later)
