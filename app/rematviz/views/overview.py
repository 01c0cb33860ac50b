"""What the overview of a function, or of a file of several, shows beyond the stored summary."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from rematviz.store.format import FunctionBrief
from rematviz.store.reader import StoredFunction
from rematviz.views.navigation import Pager
from rematviz.views.phases import PhaseLink, phase_strip
from rematviz_engine.compare.sentences import FileCounts, file_message
from rematviz_engine.explain.text import BANK_NAMES, CAP_NAMES
from rematviz_engine.mir.debug_info import SourceLine
from rematviz_engine.record.schema import (
    Built,
    Cause,
    Finding,
    FunctionSummary,
    Peak,
    Reference,
    RegionInfo,
    Source,
    worst_first,
)
from rematviz_engine.remat.policy_table import POLICIES
from rematviz_engine.target.processors import PROCESSORS

# The few lines of the source that tell the peak's story.

_SOURCES_SHOWN = 7


@dataclass(frozen=True, slots=True)
class Excerpt:
    sources: list[
        Source
    ]  # the largest and the loop's own line, in the order of the files; then all others as one
    largest: int


def build_excerpt(function: StoredFunction, peak: Peak) -> Excerpt:
    shown = [source for source in peak.sources if source.line][:_SOURCES_SHOWN]
    if loop := peak.loop:
        start = SourceLine(loop.file, loop.line)
        of_loop = [each for each in peak.sources if (each.file, each.line) == start]
        if not any(each in shown for each in of_loop):
            shown += of_loop[:1] or [_together([], start, _text_of(function, start))]
    files = function.source_map.files
    shown.sort(key=lambda source: (files.index(source.file or ""), source.line))
    rest = [source for source in peak.sources if source not in shown]
    sources = [*shown, _together(rest, None, None)] if rest else shown
    return Excerpt(sources, max((source.count for source in sources), default=0))


def _text_of(function: StoredFunction, line: SourceLine) -> str | None:
    return function.record.files[function.source_map.files.index(line.file)].text_of(line.line)


def _together(sources: list[Source], line: SourceLine | None, text: str | None) -> Source:
    return Source(
        file=line.file if line else None,
        line=line.line if line else None,
        text=text,
        inlined_at=[],
        variables=[],
        count=sum(source.count for source in sources),
        held_across_loop=sum(source.held_across_loop for source in sources),
        charged_to_users=sum(source.charged_to_users for source in sources),
    )


_REGIONS_PER_PAGE = 25
_REASONS_NAMED = 2


class Sentence(NamedTuple):
    text: str
    references: Sequence[Reference] | None


class Figure(NamedTuple):
    value: str
    label: str
    before: str = ""  # if the stage changed it
    is_limit: bool = False
    is_bad: bool = False


def _figures(function: StoredFunction) -> list[Figure]:
    summary = function.summary
    if summary.built:
        return built_figures(summary.built, summary.target)
    if not summary.limiter:
        return []

    def changed(before: int | None, after: int | None, label: str, is_limit: bool) -> Figure:
        return Figure(str(after), label, "" if before == after else str(before), is_limit)

    figures = [changed(summary.occupancy.before, summary.occupancy.after, "waves/EU", False)]
    for bank in function.banks:
        after = max(region.after[bank] for region in summary.regions)
        is_limit = bank == summary.limiter.bank and summary.limiter.resource not in CAP_NAMES
        label = f"{BANK_NAMES[bank]}s live"
        figures.append(changed(function.indexes.peak_pressure[bank], after, label, is_limit))
    return figures


def built_figures(built: Built, target: str | None) -> list[Figure]:
    limit = built.limit.resource if built.limit else None
    processor = PROCESSORS.get((target or "").partition(":")[0])
    # Where each vector bank has a file of its own, the fuller one limits.
    limiting = 0 if processor and processor.unified else max(built.vgprs, built.agprs)
    figures = []
    if built.occupancy is not None:
        is_a_bound = built.has_unknown_lds or built.occupancy_in_groups_of_256
        waves = f"≤ {built.occupancy}" if is_a_bound else str(built.occupancy)
        figures.append(Figure(waves, "waves/EU", is_bad=not built.occupancy))
    for count, label in ((built.vgprs, "VGPRs"), (built.agprs, "AGPRs")):
        if count or label == "VGPRs":
            is_limit = limit == "vgpr" and count >= limiting
            figures.append(Figure(str(count), label, is_limit=is_limit))
    figures.append(Figure(str(built.sgprs), "SGPRs", is_limit=limit == "sgpr"))
    spills = {"VGPRs spilled": built.vgpr_spills, "SGPRs spilled": built.sgpr_spills}
    spilled = [Figure(f"{count:,}", label, is_bad=True) for label, count in spills.items() if count]
    figures += spilled or [Figure("0", "spills of its own" if built.spilling_callees else "spills")]
    scratch = f"{'≥ ' if built.has_dynamic_stack else ''}{built.scratch_bytes:,} B"
    figures.append(Figure(scratch, "scratch", is_bad=bool(built.scratch_bytes)))
    if built.lds_bytes:
        figures.append(Figure(f"{built.lds_bytes:,} B", "LDS", is_limit=limit == "lds"))
    return figures


def leads_with_cause(function: StoredFunction) -> bool:
    """Where the stage changed nothing, what fills the registers is the news."""
    summary = function.summary
    is_quiet = not function.timeline.final and not summary.errors
    return is_quiet and bool(summary.causes) and bool(summary.source_files or summary.built)


@dataclass(frozen=True, slots=True)
class Overview:
    figures: list[Figure]
    headline: str
    lead: Cause | None  # Without one, the story leads.
    story: Sentence  # the rest of the verdict
    phases: list[PhaseLink]
    excerpt: Excerpt | None
    source_spans: dict[
        int, tuple[int, int]
    ]  # each region's first and last line in the function's own file
    first_error: Finding | None
    rejected: int
    commonest_reasons: list[str]
    rollback_step: int | None
    offers_best: bool
    offers_replay: bool
    offers_waves: bool
    regions: list[RegionInfo]  # one page, worst first
    pager: Pager


def build_overview(function: StoredFunction, offset: int) -> Overview:
    summary = function.summary
    errors = (finding for finding in summary.findings if finding.severity == "error")
    pager = Pager(offset, _REGIONS_PER_PAGE, len(summary.regions))
    regions = worst_first(summary.regions)[pager.items]
    peak = summary.peak if summary.source_files else None
    return Overview(
        figures=_figures(function),
        headline=summary.headline,
        lead=next(iter(summary.causes), None) if leads_with_cause(function) else None,
        story=_story(summary),
        phases=phase_strip(function),
        excerpt=build_excerpt(function, peak) if peak else None,
        source_spans=_source_spans(function, regions) if peak else {},
        first_error=next(errors, None),
        rejected=sum(summary.rejections.values()),
        commonest_reasons=list(summary.rejections)[:_REASONS_NAMED],
        rollback_step=function.timeline.changing_steps[-1]
        if summary.outcome == "rolled-back"
        else None,
        offers_best=POLICIES[summary.policy].models_llvm and _has_room_to_improve(summary),
        offers_replay=summary.has_later_dump and summary.decided_by != "diff",
        offers_waves=not function.analysis.header.plan_of and _has_waves_to_gain(summary),
        regions=regions,
        pager=pager,
    )


def _story(summary: FunctionSummary) -> Sentence:
    references = summary.verdict_references
    start = len(summary.headline)
    if not start:
        return Sentence(summary.verdict, references)
    return Sentence(summary.verdict[start:], [each.shifted(-start) for each in references])


def _source_spans(
    function: StoredFunction, regions: Sequence[RegionInfo]
) -> dict[int, tuple[int, int]]:
    """Inlined code counts at its outermost call."""
    source_map = function.source_map
    spans = {}
    for region in regions:
        above, below = region.rows
        locations = filter(None, map(source_map.location_of_row, range(above + 1, below)))
        outermost = {(location.innermost, *location.inlined_at)[-1] for location in set(locations)}
        if lines := [each.line for each in outermost if each.file == source_map.files[0]]:
            spans[region.index] = min(lines), max(lines)
    return spans


def _has_waves_to_gain(summary: FunctionSummary) -> bool:
    """Or scratch to lose, in what the compiler built."""
    built = summary.built
    if not built or built.occupancy is None:
        return False
    has_room = not built.limit or built.limit.next_waves
    spills = built.vgpr_spills or built.sgpr_spills or built.scratch_bytes
    return bool(spills or (has_room and not built.has_unknown_lds))


def _has_room_to_improve(summary: FunctionSummary) -> bool:
    limiter = summary.limiter
    return bool(limiter and (limiter.next_waves or summary.spill_excess[1]))


# The list of a file's functions.

SortKey = Literal["name", "waves", "vgprs", "spills", "outcome", "moved", "warnings"]

_OUTCOMES = (
    "broken",
    "failed",
    "rolled-back",
    "kept",
    "unchanged",
    "built",
    "allocated",
)  # what most needs a look first


def outcome_of(brief: FunctionBrief) -> str:
    if brief.errors:
        return "broken"
    return brief.outcome if brief.status == "analysed" else brief.status


def spills_of(brief: FunctionBrief) -> int:
    built = brief.built
    return (built.vgpr_spills or 0) + (built.sgpr_spills or 0) if built else 0


def _waves(brief: FunctionBrief) -> float:
    built = brief.built
    if built and built.occupancy is not None:
        return built.occupancy
    return brief.occupancy.after or float("inf")


_ORDERS: dict[SortKey, Callable[[FunctionBrief], tuple[object, ...]]] = {
    "name": lambda brief: (brief.label,),
    "waves": lambda brief: (_waves(brief),),
    "vgprs": lambda brief: (-built.vgprs if (built := brief.built) else 0,),
    "spills": lambda brief: (-spills_of(brief),),
    "outcome": lambda brief: (_OUTCOMES.index(outcome_of(brief)),),
    "moved": lambda brief: (-len(brief.moved),),
    "warnings": lambda brief: (-brief.warnings,),
}


def list_functions(
    briefs: Sequence[FunctionBrief], query: str, sort: SortKey | None
) -> list[FunctionBrief]:
    """Each word of the query must be part of the name, the outcome or the verdict."""

    def matches(brief: FunctionBrief) -> bool:
        text = f"{brief.name} {brief.title} {outcome_of(brief)} {brief.verdict}".lower()
        return all(word in text for word in query.lower().split())

    matching = list(filter(matches, briefs))
    return sorted(matching, key=_ORDERS[sort]) if sort else matching


def functions_message(briefs: Sequence[FunctionBrief]) -> str:
    builds = [built for brief in briefs if (built := brief.built)]
    counts = FileCounts(
        functions=len(briefs),
        broken=sum(bool(brief.errors) for brief in briefs),
        changed=sum(brief.outcome == "kept" for brief in briefs),
        gaining=sum(map(_gains_occupancy, briefs)),
        rolled_back=sum(brief.outcome == "rolled-back" for brief in briefs),
        unanalysed=sum(brief.status in ("failed", "allocated") for brief in briefs),
        spilling=sum(bool(built.vgpr_spills or built.sgpr_spills) for built in builds),
    )
    return file_message(counts)


def _gains_occupancy(brief: FunctionBrief) -> bool:
    occupancy = brief.occupancy
    return (occupancy.after or 0) > (occupancy.before or 0)
