"""What a page offers to cut down to a small test, as `--keep` spells it."""

from rematviz.store.function import StoredFunction
from rematviz_engine.explain.notes import is_known_to_differ
from rematviz_engine.remat import events
from rematviz_engine.remat.fates import Fate


def can_reduce(function: StoredFunction) -> bool:
    """A test is cut to fit a policy's decisions. A plan's and a replay's are not those."""
    return function.summary.decided_by != "diff" and not function.analysis.header.plan_of


def keep_of_step(function: StoredFunction, index: int) -> str | None:
    if not can_reduce(function):
        return None
    findings = (each for each in function.summary.findings if each.step == index)
    if error := next((each for each in findings if each.severity == "error"), None):
        return f"finding:{error.code}"
    match event := function.step(index):
        case events.Rejected():
            is_final = function.timeline.register(event.register.reg).fate is Fate.REJECTED
            return f"rejected:%{event.register.name}" if is_final else None
        case events.Rematerialized():
            is_undone = function.timeline.register(event.register.reg).fate is Fate.ROLLED_BACK
            return f"{'rolled-back' if is_undone else 'moved'}:%{event.register.name}"
        case events.RolledBack():
            return "rolled-back"
    return None


def offers_disagreement(function: StoredFunction) -> bool:
    return can_reduce(function) and function.summary.order == "llc" and is_known_to_differ(function.summary)
