"""What the overview of a function, or of a file of several, shows beyond the stored summary."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rematviz.reports import worst_first
from rematviz.store.function import StoredFunction
from rematviz.views.excerpt import Excerpt, build_excerpt
from rematviz.views.paging import Pager
from rematviz.views.phases import PhaseLink, phase_strip
from rematviz.views.stack import StackChart, stack_chart, stack_of
from rematviz_engine.policy_table import POLICIES
from rematviz_engine.record.schema import Finding, FunctionSummary, Reference, RegionInfo

_REGIONS_PER_PAGE = 25
_REASONS_NAMED = 2


class Sentence(NamedTuple):
    text: str
    references: Sequence[Reference] | None


@dataclass(frozen=True, slots=True)
class Overview:
    headline: str
    story: Sentence  # the rest of the verdict
    phases: list[PhaseLink]
    excerpt: Excerpt | None
    stack: StackChart | None
    source_spans: dict[int, tuple[int, int]]  # each region's first and last line in the function's own file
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
    stack = stack_of(function, peak.bank) if peak else None
    return Overview(
        headline=summary.headline,
        story=_story(summary),
        phases=phase_strip(function),
        excerpt=build_excerpt(function, peak) if peak else None,
        stack=stack_chart(function, stack, peak.bank, peak.row) if peak and stack else None,
        source_spans=_source_spans(function, regions) if peak else {},
        first_error=next(errors, None),
        rejected=sum(summary.rejections.values()),
        commonest_reasons=list(summary.rejections)[:_REASONS_NAMED],
        rollback_step=function.timeline.changing_steps[-1] if summary.outcome == "rolled-back" else None,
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


def _source_spans(function: StoredFunction, regions: Sequence[RegionInfo]) -> dict[int, tuple[int, int]]:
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
    return bool(built.vgpr_spills or (has_room and not built.has_unknown_lds))


def _has_room_to_improve(summary: FunctionSummary) -> bool:
    limiter = summary.limiter
    return bool(limiter and (limiter.next_waves or summary.spill_excess[1]))
