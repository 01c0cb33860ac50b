"""One step: its reason card, and the listing before and after it."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from typing_extensions import TypedDict

from rematviz.views.function import StoredFunction
from rematviz.views.listing import Listing, Window, build_listing, rows_around
from rematviz.views.rules import RuleResult, lifting_switch, rule_results, was_moved_by_the_rules
from rematviz_engine.analysis.live_range import LiveRange
from rematviz_engine.mir.machine_function import Position, Reg
from rematviz_engine.record.reasons import REASONS
from rematviz_engine.record.schema import BANKS, Counts, Finding, StepInfo
from rematviz_engine.record.tables import NO_REG, NO_REGION, Step
from rematviz_engine.record.wording import changes_code, deciding_component, describe_step, state_before
from rematviz_engine.target.lanes import count_dwords

_MOST_FOCI = 20


class LiveSegment(TypedDict):
    """Live from just after row `start` through the reads of row `end`. Each 32-bit register has two bits of `lanes`."""

    start: float
    end: float
    lanes: str
    registers: int


class State(TypedDict):
    """The function's peak pressure, and the live ranges of the registers that the step is about."""

    pressure: Counts
    liveness: dict[str, list[LiveSegment]]


class StepView(StepInfo):
    of: int
    before: State
    after: State
    why: str
    cost: str
    rules: list[RuleResult]
    findings: list[Finding]
    previous_change: int | None
    next_change: int | None
    listing: Listing


def segments(live: LiveRange) -> list[LiveSegment]:
    return [
        {"start": start, "end": end, "lanes": f"{lanes:#x}", "registers": count_dwords(lanes)}
        for start, end, lanes in live
    ]


def build_step(function: StoredFunction, index: int, pins: Sequence[str] = (), opened: Sequence[int] = ()) -> StepView:
    step, timeline, summary = function.step(index), function.timeline, function.summary
    window, foci = _window(function, step, pins)
    changes = function.indexes.changes
    earlier, later = bisect_left(changes, index), bisect_right(changes, index)
    by_rules = step.kind == "rematerialize" and was_moved_by_the_rules(step)

    def state(number: int) -> State:
        ranges = {
            f"%{timeline.register(reg).name}": timeline.live_range(reg, number)
            for track in window.tracks
            for reg in track
        }
        return {
            "pressure": _peak_pressure(function, number),
            "liveness": {name: segments(live) for name, live in ranges.items()},
        }

    return {
        **describe_step(timeline, index),
        "of": len(function.record.steps),
        "before": state(window.before),
        "after": state(window.after),
        "why": _why(function, step),
        "cost": _cost(step),
        "rules": rule_results(summary["rules"], step.reason) if step.reason or by_rules else [],
        "findings": [finding for finding in summary["findings"] if finding.get("step") == index],
        "previous_change": changes[earlier - 1] if earlier else None,
        "next_change": changes[later] if later < len(changes) else None,
        "listing": build_listing(function, window, rows_around(function, window, foci, opened)),
    }


def _peak_pressure(function: StoredFunction, state: int) -> Counts:
    if not state:
        return function.indexes.peak_pressure
    return (function.step(function.indexes.changes[state - 1]).detail or {})["peak_after"]


def _window(function: StoredFunction, step: Step, pins: Sequence[str]) -> tuple[Window, list[Position]]:
    timeline, detail = function.timeline, step.detail or {}
    bank = BANKS[timeline.register(step.reg).bank] if step.reg != NO_REG else function.limiting_bank
    window = Window(state_before(step), step.edits, detail.get("bank", bank))
    foci: list[Position] = list(step.evidence)
    if changes_code(step):
        edit = function.record.edits[step.edits - 1]
        touched = sorted({*edit.removed, *(position for position, _ in edit.added)})
        half = _MOST_FOCI // (2 if step.reg != NO_REG else 5)
        foci = touched if len(touched) <= 2 * half else touched[:half] + touched[-half:]
        window.tracks = _with_copies(function, step, [reg for reg, _ in edit.ranges])
        window.peaks = [detail["peak_row"]] if "peak_row" in detail else []
    elif step.reg != NO_REG:
        window.evidence = step.evidence
        foci = foci[:_MOST_FOCI] or list(timeline.register(step.reg).defs[:1])
        window.track([step.reg, step.other])
    elif function.summary["limiter"]:
        region = function.region(step.region if step.region != NO_REGION else function.summary["limiter"]["region"])
        window.peaks = [region["peak_rows"][window.bank]]
    window.track(function.find_registers(pins))
    if step.kind == "rematerialize":
        window.track(function.record.rows[int(step.evidence[0])].regs)
    return window, [*foci, *window.peaks]


def _with_copies(function: StoredFunction, step: Step, changed: list[Reg]) -> list[list[Reg]]:
    """A copy stays in its origin's track."""
    tracks: dict[Reg, list[Reg]] = {step.reg: [step.reg]} if step.reg != NO_REG else {}
    for reg in changed[-64:]:
        origin = function.timeline.register(reg).origin
        if origin != NO_REG and (origin in tracks or len(tracks) < 4):
            tracks.setdefault(origin, [origin]).append(reg)
    return list(tracks.values())


def _why(function: StoredFunction, step: Step) -> str:
    detail = step.detail or {}
    if step.reason:
        if switch := lifting_switch(function, step):
            return f"This rule is a limit of the policy, not of correctness: {switch} relaxes it."
        return "This rule keeps the code correct." if REASONS[step.reason].is_about_safety else ""
    if step.kind != "rematerialize":
        return ""
    if detail.get("forced"):
        return "It was forced by hand, so no rule was asked."
    if "runner_up" in detail:
        return deciding_component(detail["score"], detail["runner_up"])
    return detail.get("note") or ("It is the only candidate left." if "score" in detail else "The compiler chose it.")


def _cost(step: Step) -> str:
    detail = step.detail or {}
    if step.kind != "rematerialize":
        return ""
    count = detail.get("copy_count", len(detail["copies"]))
    original = "is deleted" if detail["original_deleted"] else "stays for its other users"
    narrowed = " The load is narrowed to what its first user reads." if detail.get("narrowed") else ""
    return (
        f"{count:,} {'copy' if count == 1 else 'copies'} at frequency {detail['copy_frequency']:g}; "
        f"the original, at frequency {detail['original_frequency']:g}, {original}.{narrowed}"
    )
