"""What the overview of a function, or of a file of several, shows beyond the stored summary."""

from collections.abc import Sequence
from dataclasses import dataclass

from rematviz.reports import worst_first
from rematviz.store.format import FunctionBrief
from rematviz.views.function import StoredFunction
from rematviz.views.paging import Pager
from rematviz_engine.facade.catalog import POLICIES
from rematviz_engine.facade.records import Finding, FunctionSummary, RegionInfo
from rematviz_engine.facade.sentences import file_message

_REGIONS_PER_PAGE = 25
_REASONS_NAMED = 2


@dataclass(frozen=True, slots=True)
class Overview:
    first_error: Finding | None
    rejected: int
    commonest_reasons: list[str]
    rollback_step: int | None
    offers_best: bool
    offers_replay: bool
    regions: list[RegionInfo]  # one page, worst first
    pager: Pager


def build_overview(function: StoredFunction, offset: int) -> Overview:
    summary = function.summary
    errors = (finding for finding in summary["findings"] if finding["severity"] == "error")
    pager = Pager(offset, _REGIONS_PER_PAGE, len(summary["regions"]))
    return Overview(
        first_error=next(errors, None),
        rejected=sum(summary["rejections"].values()),
        commonest_reasons=list(summary["rejections"])[:_REASONS_NAMED],
        rollback_step=function.timeline.changing_steps[-1] if summary["outcome"] == "rolled-back" else None,
        offers_best=POLICIES[summary["policy"]].models_llvm and _has_room_to_improve(summary),
        offers_replay=summary["has_later_dump"] and summary["decided_by"] != "diff",
        regions=worst_first(summary["regions"])[pager.items],
        pager=pager,
    )


def _has_room_to_improve(summary: FunctionSummary) -> bool:
    limiter = summary["limiter"]
    return bool(limiter and (limiter["next_waves"] or summary["spill_excess"][1]))


def functions_message(briefs: Sequence[FunctionBrief]) -> str:
    return file_message(
        functions=len(briefs),
        broken=sum(bool(brief["errors"]) for brief in briefs),
        changed=sum(brief["outcome"] == "kept" for brief in briefs),
        gaining=sum(map(_gains_occupancy, briefs)),
    )


def _gains_occupancy(brief: FunctionBrief) -> bool:
    occupancy = brief["occupancy"]
    return (occupancy["after"] or 0) > (occupancy["before"] or 0)
