"""The rules as they went for one register, and the switch that would lift the one that failed."""

from collections.abc import Sequence
from typing import Literal

from typing_extensions import TypedDict

from rematviz.views.function import StoredFunction
from rematviz_engine.record.reasons import REASONS
from rematviz_engine.record.tables import Step


class RuleResult(TypedDict):
    code: str
    rule: str
    mirrors: str | None
    result: Literal["pass", "fail", "not-run"]


def rule_results(order: Sequence[str], failed: str) -> list[RuleResult]:
    codes = list(order) if not failed or failed in order else [failed, *order]
    at = codes.index(failed) if failed else len(codes)
    return [
        {
            "code": code,
            "rule": REASONS[code].rule,
            "mirrors": REASONS[code].mirrors,
            "result": "pass" if place < at else "fail" if place == at else "not-run",
        }
        for place, code in enumerate(codes)
    ]


def was_moved_by_the_rules(step: Step | None) -> bool:
    detail = (step and step.detail) or {}
    return not detail.get("forced") and "disagreement" not in detail


def lifting_switch(function: StoredFunction, rejection: Step) -> str | None:
    """None where there is no such switch, or it is on already."""
    switch, uses = REASONS[rejection.reason].switch, function.timeline.register(rejection.reg).uses
    if rejection.reason == "several-users" and len(function.regions_of(uses)) > 1:
        switch = "multi-region"
    elif "sop2" in (rejection.detail or {}).get("note", ""):
        row = function.timeline.row(rejection.evidence[0], 0)
        switch = "dead-scc" if row and "$scc" in row.text else "sop2"
    return None if switch in function.summary["switches"] else switch
