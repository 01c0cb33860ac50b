"""The list of a file's functions."""

from collections.abc import Callable, Sequence
from typing import Literal

from rematviz.store.format import FunctionBrief
from rematviz_engine.explain.comparisons import FileCounts, file_message

SortKey = Literal["name", "waves", "vgprs", "outcome", "moved", "warnings"]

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


def _waves(brief: FunctionBrief) -> float:
    built = brief.built
    if built and built.occupancy is not None:
        return built.occupancy
    return brief.occupancy.after or float("inf")


_ORDERS: dict[SortKey, Callable[[FunctionBrief], tuple[object, ...]]] = {
    "name": lambda brief: (brief.name,),
    "waves": lambda brief: (_waves(brief),),
    "vgprs": lambda brief: (-built.vgprs if (built := brief.built) else 0,),
    "outcome": lambda brief: (_OUTCOMES.index(outcome_of(brief)),),
    "moved": lambda brief: (-len(brief.moved),),
    "warnings": lambda brief: (-brief.warnings,),
}


def list_functions(briefs: Sequence[FunctionBrief], query: str, sort: SortKey | None) -> list[FunctionBrief]:
    """Each word of the query must be part of the name, the outcome or the verdict."""

    def matches(brief: FunctionBrief) -> bool:
        text = f"{brief.name} {outcome_of(brief)} {brief.verdict}".lower()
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
