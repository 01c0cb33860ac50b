"""A listing laid out as a table: its columns, and the class, text and link of each cell."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple
from urllib.parse import urlencode

from rematviz.store.reader import StoredFunction
from rematviz.views.listing import MORE_ROWS, Fold, Listing, ListingRow, Liveness, Side, Track
from rematviz_engine.explain.text import BANK_NAMES, plural
from rematviz_engine.record.schema import BankKey

_GOAL_STEP = 15  # of the steps of a pressure cell's bar
_BAR_STEPS = 20
_NO_SIGN = "  "
_SIGNS: dict[str | None, str] = {"added": "+ ", "removed": "- ", "changed": "~ "}

SideName = Literal["before", "after"]


@dataclass(frozen=True, slots=True)
class TableOptions:
    before_step: int = 0  # the step whose result each side shows, for its links
    after_step: int = 0
    pins: Sequence[str] = ()
    marked: Collection[str] = ()  # registers that stand out in the rows of evidence
    selected: float | None = None  # the row that a region page explains
    is_split: bool = False
    is_whole: bool = False  # no instruction's tail folds away


class BankColumn(NamedTuple):
    heading: str
    is_other: bool  # than the listing's own bank


class SideColumns(NamedTuple):
    name: SideName
    gutter_heading: str
    banks: list[BankColumn]
    query: str  # ends the links of its figures

    def of(self, row: ListingRow) -> Side:
        return row.before if self.name == "before" else row.after


class Figure(NamedTuple):
    css_class: str
    text: str = ""
    path: str = ""  # under the function's own


class SideCells(NamedTuple):
    liveness: list[Liveness]
    figures: list[Figure]


class Instruction(NamedTuple):
    sign: str
    side: Side
    compared_with: Side | None = None
    marked: Collection[str] = ()
    is_whole: bool = False


class FoldRow(NamedTuple):
    fold: Fold
    text: str
    more_rows: int


class RegionHeading(NamedTuple):
    region: int
    text: str


@dataclass(frozen=True, slots=True)
class TableRow:
    fold: FoldRow | None  # above the row, as `heading` is
    heading: RegionHeading | None
    css_class: str
    line: str
    source_line: int
    source_file: str | None  # Results of format 1 have lines alone.
    sides: list[SideCells]
    instructions: list[Instruction]  # two in a split table, else one
    liveness_after: list[Liveness]
    has_unknown_opcode: bool


@dataclass(frozen=True, slots=True)
class ListingTable:
    tracks: list[Track]
    sides: list[SideColumns]
    rows: list[TableRow]
    last_fold: FoldRow | None
    has_source: bool
    own_file: str | None  # Its lines go by their numbers alone.
    is_two_sided: bool
    is_split: bool

    @property
    def line_columns(self) -> int:
        return 2 if self.has_source else 1

    @property
    def text_columns(self) -> int:
        return 2 if self.is_split else 1

    @property
    def columns(self) -> int:
        gutters = len(self.sides) if self.tracks else 0
        figures = sum(len(side.banks) for side in self.sides)
        return self.line_columns + gutters + figures + self.text_columns


def build_table(function: StoredFunction, listing: Listing, options: TableOptions) -> ListingTable:
    return _Builder(function, listing, options).build()


def _pressure_class(value: int, goal: int) -> str:
    bar = min(round(_GOAL_STEP * value / max(goal, 1)), _BAR_STEPS)
    return f"p p{bar} over" if value > goal else f"p p{bar}"


def _text_of(row: ListingRow) -> str:
    return row.after.text or row.before.text or ""


class _Builder:
    def __init__(self, function: StoredFunction, listing: Listing, options: TableOptions) -> None:
        self.function = function
        self.listing = listing
        self.options = options
        self.bank = listing.bank
        budget = function.summary.budget
        self.goal = budget[self.bank] if budget else 0
        self.unknown_opcodes = set(function.summary.unknown_opcodes)
        self.is_split = options.is_split and listing.two_sided
        self.sides = [self._columns("before", options.before_step)]
        if listing.two_sided:
            self.sides.append(self._columns("after", options.after_step))

    def build(self) -> ListingTable:
        rows = []
        region_above = None
        for row in self.listing.rows:
            rows.append(self._row(row, region_above))
            region_above = row.region
        return ListingTable(
            tracks=self.listing.tracks,
            sides=self.sides,
            rows=rows,
            last_fold=self._fold(self.listing.last_fold),
            has_source=any(row.source_line for row in self.listing.rows),
            own_file=next(iter(self.function.summary.source_files), None),
            is_two_sided=self.listing.two_sided,
            is_split=self.is_split,
        )

    def _columns(self, name: SideName, step: int) -> SideColumns:
        prime = "\N{PRIME}" if name == "after" else ""
        banks = self.listing.banks
        columns = [BankColumn(BANK_NAMES[bank][0] + prime, bank != self.bank) for bank in banks]
        heading = name if self.listing.two_sided else "live"
        return SideColumns(name, heading, columns, self._query(step))

    def _query(self, step: int) -> str:
        query = [("pin", pin) for pin in self.options.pins]
        if step:
            query.append(("step", str(step)))
        if self.bank != self.function.limiting_bank:
            query.append(("bank", self.bank))
        return f"&{urlencode(query)}" if query else ""

    def _row(self, row: ListingRow, region_above: int | None) -> TableRow:
        return TableRow(
            fold=self._fold(row.fold),
            heading=self._heading(row) if row.region != region_above else None,
            css_class=self._row_class(row),
            line="" if row.change == "added" else str(row.line),
            source_line=row.source_line,
            source_file=row.source_file,
            sides=[self._cells(row, side) for side in self.sides],
            instructions=self._both_sides(row) if self.is_split else [self._aligned(row)],
            liveness_after=row.after.liveness,
            has_unknown_opcode=not self.unknown_opcodes.isdisjoint(_text_of(row).split()),
        )

    def _row_class(self, row: ListingRow) -> str:
        classes: list[str] = [row.change] if row.change else []
        if row.is_evidence:
            classes.append("evidence")
        if row.row == self.options.selected:
            classes.append("selected")
        return " ".join(classes)

    def _heading(self, row: ListingRow) -> RegionHeading | None:
        if row.region is None:
            return None
        region = self.function.region(row.region)
        text = f"bb.{row.block}"
        if region.loop_depth:
            text += ", in a loop"
        if region.is_target:
            text += f", goal {self.goal} {BANK_NAMES[self.bank]}s"
        return RegionHeading(row.region, text)

    def _cells(self, row: ListingRow, side: SideColumns) -> SideCells:
        figures = [self._figure(row, side, bank) for bank in self.listing.banks]
        return SideCells(side.of(row).liveness, figures)

    def _figure(self, row: ListingRow, side: SideColumns, bank: BankKey) -> Figure:
        state = side.of(row)
        if not state.text or _text_of(row).startswith("bb."):
            return Figure("" if bank == self.bank else "other")
        value = state.pressure[bank]
        if bank != self.bank:
            return Figure("n other", str(value))
        css_class = _pressure_class(value, self.goal)
        if row.region is None or row.row in self.function.region(row.region).rows:
            return Figure(css_class, str(value))
        text = f"▲{value}" if state.is_peak else str(value)
        return Figure(css_class, text, f"/regions/{row.region}?row={row.row:.17g}{side.query}")

    def _both_sides(self, row: ListingRow) -> list[Instruction]:
        sign = _SIGNS.get(row.change, _NO_SIGN)
        is_removed = row.change == "removed"
        return [
            Instruction(sign if is_removed else _NO_SIGN, row.before),
            Instruction(_NO_SIGN if is_removed else sign, row.after, row.before),
        ]

    def _aligned(self, row: ListingRow) -> Instruction:
        is_evidence = row.is_evidence
        return Instruction(
            sign=_SIGNS.get(row.change, "› " if is_evidence else _NO_SIGN),
            side=row.after if row.after.text else row.before,
            compared_with=row.before if row.change == "changed" else None,
            marked=self.options.marked if is_evidence else (),
            is_whole=self.options.is_whole or is_evidence,
        )

    def _fold(self, fold: Fold | None) -> FoldRow | None:
        if fold is None:
            return None
        text = plural(fold.count, "row")
        if self.listing.two_sided:
            text += f", {self._change_within(fold)}"
        return FoldRow(fold, text, min(fold.count, MORE_ROWS))

    def _change_within(self, fold: Fold) -> str:
        change = fold.change
        if change is None:
            return "pressure changes in part"
        changed = [bank for bank in self.listing.banks if change[bank]]
        phrases = [f"{BANK_NAMES[bank]} {change[bank]:+d} throughout" for bank in changed]
        return ", ".join(phrases) or "pressure unchanged"
