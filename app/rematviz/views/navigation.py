"""Where a page's buttons lead: to the neighbouring function, region, peak or step."""

import re
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import quote, urlencode

from msgspec import structs

from rematviz.store.format import COMPILED_FORMS
from rematviz.store.reader import StoredFunction
from rematviz.views.region import RegionView
from rematviz.views.step_list import PAGE, Group, StepList
from rematviz_engine.record.function_record import OutlineEntry
from rematviz_engine.record.schema import FileLine

# One page of a long list, and the offsets of the pages beside it.


@dataclass(frozen=True, slots=True)
class Pager:
    offset: int
    size: int
    total: int

    @property
    def is_needed(self) -> bool:
        return self.total > self.size or self.offset > 0

    @property
    def items(self) -> slice:
        return slice(self.offset, self.offset + self.size)

    @property
    def first(self) -> int:
        """Counts from 1, as `last` does."""
        return min(self.offset + 1, self.total)

    @property
    def last(self) -> int:
        return min(self.offset + self.size, self.total)

    @property
    def previous_offset(self) -> int | None:
        return max(self.offset - self.size, 0) if self.offset else None

    @property
    def next_offset(self) -> int | None:
        following = self.offset + self.size
        return following if following < self.total else None


# Where the search box leads: to a register, a region, a block or a line, and for anything else to
# the step filter.


def destination(function: StoredFunction, query: str) -> str:
    """A path under the function's own."""
    query = re.sub(r"(?i)^why(?: +not)? +|\?$", "", query)
    if not query or not function.summary.step_count:
        return ""
    blocks = {f"bb.{block.number}": block for block in function.summary.blocks}
    if block := blocks.get(query.removeprefix("%")):
        if len(block.regions) == 1:
            return f"/regions/{block.regions[0]}"
        return f"/source?row={block.row}"
    if in_source := _source_line(function, query):
        return f"/code?{urlencode(structs.asdict(in_source))}"
    if re.fullmatch(r"[rR][0-9]{1,9}", query):
        return f"/regions/{query[1:]}"
    line = re.fullmatch(r"(?:line *|:)?([0-9]{1,9})", query, re.I)
    # A bare number is a register if there is one of that name.
    is_register = function.find_register(query) is not None
    row = function.position_of_line(int(line[1])) if line and not is_register else None
    if row is not None:
        region = function.region_at(row)
        return f"/regions/{region.index}?row={row}" if region else f"/source?row={row}"
    if register := re.fullmatch(r"%([\w$~-]+)(?:[.:]\S*)?|(\$\w+|[0-9]+)", query):
        return f"/regs/{quote(register[1] or register[2], safe='~')}"
    return f"/steps/{function.summary.first_change or 1}?{urlencode({'q': query})}"


def _source_line(function: StoredFunction, query: str) -> FileLine | None:
    """`kernel.hip:29`, with or without the file's folders."""
    found = re.fullmatch(r"(.+?):([0-9]{1,9})(:[0-9]+)?", query)
    files = function.summary.source_files
    file = next((name for name in files if found and f"/{name}".endswith(f"/{found[1]}")), None)
    return FileLine(file=file, line=int(found[2])) if found and file else None


class Neighbours(NamedTuple):
    previous: int | None
    next: int | None


def neighbours(index: int, among: range) -> Neighbours:
    return Neighbours(
        previous=index - 1 if index - 1 in among else None,
        next=index + 1 if index + 1 in among else None,
    )


class Tab(NamedTuple):
    name: str
    path: str  # under the function's own
    key: str


@dataclass(frozen=True, slots=True)
class FunctionBar:
    place: int  # counts from 1
    count: int
    previous_key: str | None
    next_key: str | None
    tabs: list[Tab]


def function_bar(function: StoredFunction) -> FunctionBar:
    briefs = function.analysis.header.functions
    beside = neighbours(function.number, range(len(briefs)))
    return FunctionBar(
        place=function.number + 1,
        count=len(briefs),
        previous_key=None if beside.previous is None else briefs[beside.previous].key,
        next_key=None if beside.next is None else briefs[beside.next].key,
        tabs=_tabs(function),
    )


def _tabs(function: StoredFunction) -> list[Tab]:
    """The source is the author's file where that is known, and otherwise the MIR."""
    summary = function.summary
    paths = {"Overview": "", "Steps": f"/steps/{summary.first_change or 1}", "Compare": "/compare"}
    paths |= (
        {"Source": "/code", "MIR": "/source"} if summary.source_files else {"Source": "/source"}
    )
    paths["Fixes"] = "/waves"
    tabs = [Tab(name, path, str(number)) for number, (name, path) in enumerate(paths.items(), 1)]
    if summary.regions:
        tabs.insert(1, Tab("Map", "/map", "0"))
    if summary.allocation:
        tabs.append(Tab("Spills", "/allocation", "7"))
    if function.analysis.header.form in COMPILED_FORMS and not function.analysis.header.plan_of:
        tabs.append(Tab("Passes", "/passes", "8"))
    return tabs


@dataclass(frozen=True, slots=True)
class RegionNavigation:
    regions: Neighbours
    previous_peak: float  # The peaks wrap around.
    next_peak: float
    after_step: int  # the step whose result is the after side; 0 if there is no such side
    after_label: str


def region_navigation(function: StoredFunction, view: RegionView) -> RegionNavigation:
    summary = function.summary
    peaks = view.peaks
    last_change = function.kept_step
    after_step = view.step or last_change
    return RegionNavigation(
        regions=neighbours(view.region.index, range(len(summary.regions))),
        previous_peak=max((row for row in peaks if row < view.row), default=peaks[-1]),
        next_peak=min((row for row in peaks if row > view.row), default=peaks[0]),
        after_step=after_step,
        after_label="after it" if after_step == last_change else f"after step {after_step:,}",
    )


class Gap(NamedTuple):
    """Steps that the list leaves out, and the one that its link opens."""

    steps: int
    target: int | None


class PagedGroup(NamedTuple):
    group: Group
    pager: Pager


class OutlineRow(NamedTuple):
    gap: Gap | None  # above the row
    entry: OutlineEntry
    groups: list[PagedGroup]


def outline_rows(steps: StepList, current: int) -> list[OutlineRow]:
    rows: list[OutlineRow] = []
    for entry, groups in steps.entries:
        skipped = entry.first - rows[-1].entry.last - 1 if rows else 0
        target = steps.earlier if entry.first <= current else steps.later
        paged = [PagedGroup(group, Pager(group.start, PAGE, group.count)) for group in groups]
        rows.append(OutlineRow(Gap(skipped, target) if skipped else None, entry, paged))
    return rows


def match_pager(steps: StepList) -> Pager:
    """The filter stops at the first match past its page, so the total is only a lower bound."""
    return Pager(steps.start, PAGE, steps.start + len(steps.matches) + steps.has_more)
