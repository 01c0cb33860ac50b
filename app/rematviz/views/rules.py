"""The rules as they went for one register, and the switch that would lift the one that failed."""

from typing import Literal

from msgspec import Struct

from rematviz.store.function import StoredFunction
from rematviz_engine.explain.moves import disagreement_sentence
from rematviz_engine.policy_table import POLICIES
from rematviz_engine.remat import events, motives
from rematviz_engine.remat.rules.registry import reasons

_Result = Literal["pass", "fail", "not-run"]


class RuleResult(Struct, frozen=True):
    code: str
    rule: str
    mirrors: str | None
    result: _Result


def rule_results(function: StoredFunction, failed: str | None) -> list[RuleResult]:
    """A rule that is not the policy's own, such as a what-if, comes first."""
    order = function.summary.rules
    policy = POLICIES[function.summary.policy]
    codes = list(order) if failed is None or failed in order else [failed, *order]
    results: list[RuleResult] = []
    has_failed = False
    for code in codes:
        reason = reasons()[code]
        result: _Result = "not-run" if has_failed else "pass"
        if code == failed:
            result = "fail"
            has_failed = True
        results.append(
            RuleResult(code=code, rule=reason.requires, mirrors=policy.where_llvm_asks(reason), result=result)
        )
    return results


def has_passed_the_rules(function: StoredFunction, move: events.Rematerialized) -> bool:
    """False for a forced move, and where the policy and a compiler part."""
    return not isinstance(move.motive, motives.Forced) and not disagreement_sentence(function.summary, move)


def lifting_switch(function: StoredFunction, rejection: events.Rejected) -> str | None:
    """None where there is no such switch, or it is on already."""
    switch = reasons()[rejection.reason].switch_for(rejection.evidence)
    return None if switch in function.summary.switches else switch
