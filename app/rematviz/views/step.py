"""One step: its reason card, and the listing before and after it."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct, structs

from rematviz.store.reader import StoredFunction
from rematviz.views.listing import Listing, Window, build_listing, rows_around
from rematviz.views.listing_table import ListingTable, TableOptions, build_table
from rematviz.views.live import RegisterSource, source_of
from rematviz_engine.analysis.live_range import LiveRange
from rematviz_engine.explain.moves import (
    cost_sentence,
    disagreement_sentence,
    live_ins_sentence,
    motive_sentence,
    nature_of_rule,
)
from rematviz_engine.explain.notes import is_known_to_differ
from rematviz_engine.explain.registers import charge_sentence
from rematviz_engine.explain.step_json import describe_step
from rematviz_engine.mir.machine_function import Position, Reg
from rematviz_engine.record.function_record import NO_REG, EditRecord
from rematviz_engine.record.schema import BANK_KEYS, Counts, Finding, StepInfo, counts
from rematviz_engine.remat import events, motives
from rematviz_engine.remat.facts import Fate
from rematviz_engine.remat.policy_table import POLICIES
from rematviz_engine.remat.rules.registry import reasons
from rematviz_engine.target.registers import count_dwords

# The rules as they went for one register, and the switch that would lift the one that failed.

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
            RuleResult(
                code=code,
                rule=reason.requires,
                mirrors=policy.where_llvm_asks(reason),
                result=result,
            )
        )
    return results


def has_passed_the_rules(function: StoredFunction, move: events.Rematerialized) -> bool:
    """False for a forced move, and where the policy and a compiler part."""
    return not isinstance(move.motive, motives.Forced) and not disagreement_sentence(
        function.summary, move
    )


def lifting_switch(function: StoredFunction, rejection: events.Rejected) -> str | None:
    """None where there is no such switch, or it is on already."""
    switch = reasons()[rejection.reason].switch_for(rejection.evidence)
    return None if switch in function.summary.switches else switch


_FOCI_OF_A_MOVE = 20
_FOCI_OF_A_ROLLBACK = 8
_MOST_COPIES = 64
_MOST_ORIGINS = 4


class LiveSegment(Struct, frozen=True):
    """Live from just after row `start` through the reads of row `end`. Each 32-bit register has two bits of `lanes`."""

    start: float
    end: float
    lanes: str
    registers: int


class State(Struct, frozen=True):
    """The function's peak pressure, and the live ranges of the registers that the step is about."""

    pressure: Counts
    liveness: dict[str, list[LiveSegment]]


class StepView(StepInfo, frozen=True, kw_only=True):
    of: int
    before: State
    after: State
    why: str
    cost: str
    source: RegisterSource | None
    source_message: str
    rules: list[RuleResult]
    findings: list[Finding]
    previous_change: int | None
    next_change: int | None
    listing: Listing


def segments(live: LiveRange) -> list[LiveSegment]:
    return [
        LiveSegment(start=start, end=end, lanes=f"{lanes:#x}", registers=count_dwords(lanes))
        for start, end, lanes in live
    ]


def build_step(
    function: StoredFunction, index: int, pins: Sequence[str] = (), opened: Sequence[int] = ()
) -> StepView:
    event = function.step(index)
    timeline = function.timeline
    window, foci = _frame(function, index, pins)
    changes = timeline.changing_steps
    reg = (
        event.register.reg
        if isinstance(event, events.Rejected | events.Rematerialized | events.ScoreWentStale)
        else None
    )
    return StepView(
        **structs.asdict(describe_step(timeline, index)),
        of=len(function.record.steps),
        before=_state(function, window, window.before),
        after=_state(function, window, window.after),
        why=_why(function, event),
        cost=cost_sentence(event) if isinstance(event, events.Rematerialized) else "",
        source=None if reg is None else source_of(function, reg),
        source_message="" if reg is None else charge_sentence(function.source_map, reg),
        rules=_rules(function, event),
        findings=[finding for finding in function.summary.findings if finding.step == index],
        previous_change=changes[window.before - 1] if window.before else None,
        next_change=changes[window.after] if window.after < len(changes) else None,
        listing=build_listing(function, window, rows_around(function, window, foci, opened)),
    )


def _state(function: StoredFunction, window: Window, state: int) -> State:
    timeline = function.timeline
    tracked = (reg for track in window.tracks for reg in track)
    return State(
        pressure=_peak_pressure(function, state),
        liveness={
            f"%{timeline.register(reg).name}": segments(timeline.live_range(reg, state))
            for reg in tracked
        },
    )


def _peak_pressure(function: StoredFunction, state: int) -> Counts:
    if not state:
        return function.indexes.peak_pressure
    change = function.step(function.timeline.changing_steps[state - 1])
    assert isinstance(change, events.Change)
    return counts(change.effect.peak_after)


class _Frame(NamedTuple):
    window: Window
    foci: list[Position]  # the rows to show, each with a few around it


def _frame(function: StoredFunction, index: int, pins: Sequence[str]) -> _Frame:
    timeline = function.timeline
    event = function.step(index)
    window = Window(
        timeline.state_before(index), timeline.state_after(index), function.limiting_bank
    )
    foci: list[Position] = []
    if isinstance(event, events.Change):
        foci = _show_change(function, event, window)
    elif isinstance(event, events.Rejected | events.ScoreWentStale):
        foci = _show_register(function, event, window)
    elif limiter := function.summary.limiter:
        region = events.region_of(event)
        window.peaks = [
            function.region(limiter.region if region is None else region).peak_rows[window.bank]
        ]
    window.track(function.find_registers(pins))
    if isinstance(event, events.Rematerialized):
        window.track(function.record.rows[int(event.defs[0])].regs)
    return _Frame(window, [*foci, *window.peaks])


def _show_change(function: StoredFunction, change: events.Change, window: Window) -> list[Position]:
    edit = function.record.edits[window.after - 1]
    moved = [change.register.reg] if isinstance(change, events.Rematerialized) else []
    window.bank = BANK_KEYS[change.effect.bank]
    window.tracks = _with_copies(function, moved, [reg for reg, _ in edit.ranges])
    if change.effect.peak_row is not None:
        window.peaks = [change.effect.peak_row]
    touched = sorted({*edit.removed, *(position for position, _ in edit.added)})
    touched = [at for at in touched if not function.is_debug(at, (window.before, window.after))]
    at_each_end = _FOCI_OF_A_MOVE // 2 if moved else _FOCI_OF_A_ROLLBACK // 2
    if len(touched) <= 2 * at_each_end:
        return touched
    return touched[:at_each_end] + touched[-at_each_end:]


def _show_register(
    function: StoredFunction, event: events.Rejected | events.ScoreWentStale, window: Window
) -> list[Position]:
    record = function.timeline.register(event.register.reg)
    window.bank = BANK_KEYS[record.bank]
    window.track([event.register.reg])
    if isinstance(event, events.Rejected):
        window.show_evidence(event)
    return list(window.evidence)[:_FOCI_OF_A_MOVE] or list(record.defs[:1])


def _with_copies(function: StoredFunction, moved: list[Reg], changed: list[Reg]) -> list[list[Reg]]:
    """A copy stays in its origin's track."""
    tracks = {reg: [reg] for reg in moved}
    for reg in changed[-_MOST_COPIES:]:
        origin = function.timeline.register(reg).origin
        if origin != NO_REG and (origin in tracks or len(tracks) < _MOST_ORIGINS):
            tracks.setdefault(origin, [origin]).append(reg)
    return list(tracks.values())


def _why(function: StoredFunction, event: events.Event) -> str:
    match event:
        case events.Rejected():
            return nature_of_rule(event, lifting_switch(function, event))
        case events.Rematerialized():
            return motive_sentence(event.motive)
    return ""


def _rules(function: StoredFunction, event: events.Event) -> list[RuleResult]:
    if isinstance(event, events.Rejected):
        return rule_results(function, event.reason)
    if isinstance(event, events.Rematerialized) and has_passed_the_rules(function, event):
        return rule_results(function, failed=None)
    return []


class StepCard(NamedTuple):
    """What the page shows of a step beyond its JSON."""

    register: str | None  # its name in URLs
    marked: list[str]  # the registers that stand out in the evidence
    live_ins: str = ""
    disagreement: str = ""


def step_card(function: StoredFunction, index: int) -> StepCard:
    match event := function.step(index):
        case events.Rejected():
            at_fault = event.evidence.other or event.register
            return StepCard(event.register.name, [at_fault.name])
        case events.Rematerialized():
            disagreement = disagreement_sentence(function.summary, event)
            return StepCard(event.register.name, [], live_ins_sentence(event), disagreement)
        case events.ScoreWentStale():
            return StepCard(event.register.name, [])
    return StepCard(None, [])


def step_table(
    function: StoredFunction,
    step: StepView,
    card: StepCard,
    pins: Sequence[str] = (),
    *,
    is_split: bool = False,
) -> ListingTable:
    options = TableOptions(
        before_step=step.previous_change or 0,
        after_step=step.index,
        pins=pins,
        marked=card.marked,
        is_split=is_split,
    )
    return build_table(function, step.listing, options)


def touched_by(edits: Iterable[EditRecord]) -> list[float]:
    positions: set[float] = set()
    for edit in edits:
        positions.update(edit.removed, (position for position, _ in edit.added))
    return sorted(positions)


def changed_rows(function: StoredFunction, index: int) -> int:
    """How many instructions a step adds, removes or changes."""
    states = (function.timeline.state_before(index), function.timeline.state_after(index))
    if states[0] == states[1]:
        return 0
    touched = touched_by([function.record.edits[states[0]]])
    return sum(not function.is_debug(position, states) for position in touched)


# What a page offers to cut down to a small test, as `--keep` spells it.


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
    return (
        can_reduce(function)
        and function.summary.order == "llc"
        and is_known_to_differ(function.summary)
    )
