"""Why not %N: every register has an answer."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec import Struct

from rematviz.problems import not_found
from rematviz.store.reader import Place, StoredFunction
from rematviz.views.listing import Listing, Window, build_listing, rows_around
from rematviz.views.live import RegisterSource, source_of
from rematviz.views.step import (
    LiveSegment,
    RuleResult,
    has_passed_the_rules,
    lifting_switch,
    rule_results,
    segments,
)
from rematviz_engine.analysis.live_range import LiveRange, lanes_before
from rematviz_engine.explain.moves import nature_of_rule
from rematviz_engine.explain.registers import (
    HeldAtPeak,
    charge_sentence,
    physical_register_message,
    register_explanation,
    register_message,
)
from rematviz_engine.mir.machine_function import Position, Reg
from rematviz_engine.record.function_record import NO_REG, RegisterRecord
from rematviz_engine.record.schema import BANK_KEYS, BANK_OF_KEY, Finding, excess_in_bank
from rematviz_engine.remat import events
from rematviz_engine.remat.facts import Fate
from rematviz_engine.remat.policy_table import NEWEST, POLICIES
from rematviz_engine.target.registers import NO_LANES, LaneMask, count_dwords, physical_register

_MOST_USES = 20
_MOST_REGIONS = 16


class Passage(Struct, frozen=True):
    """A region that the register's live range touches. `at_peak` and `over_goal` are about the register's own bank."""

    region: int
    defined: bool
    used: bool
    at_peak: int
    over_goal: int


class RegisterView(Struct, frozen=True, kw_only=True):
    """`switch` names the one that lifts the failed rule, where there is one. The defaults are a physical register's."""

    register: str
    llvm_register: str | None = None
    register_class: str | None = None
    fate: str
    reason: str | None = None
    step: int | None = None
    message: str
    explanation: str = ""
    switch: str | None = None
    source: RegisterSource | None = None
    source_message: str = ""
    origin: str | None = None
    copies: list[str] = []
    rules: list[RuleResult] = []
    findings: list[Finding] = []
    defs: list[Place] = []
    uses: list[Place] = []
    use_count: int = 0
    liveness: list[LiveSegment] = []
    passages: list[Passage] = []
    passage_count: int = 0
    listing: Listing | None = None


def build_register(function: StoredFunction, name: str, opened: Sequence[int] = ()) -> RegisterView:
    reg = function.find_register(name)
    if reg is None:
        return _not_virtual(function, name)
    timeline = function.timeline
    record = timeline.register(reg)
    rejection = function.rejection_of(record)
    is_changed = record.fate.was_moved or record.fate is Fate.COPY
    after = timeline.state_after(record.step) if is_changed else 0
    state = after if record.fate is Fate.COPY else 0
    defs, uses = timeline.mentions(reg, state)
    passages = _passages(function, reg, state, defs, uses)
    held = _held_at_worst_peak(passages)
    copies = _copies(function, reg, after) if is_changed else []

    window = Window(state, after, BANK_KEYS[record.bank], [[reg, *copies]])
    if rejection:
        window.show_evidence(rejection)
    if held:
        window.peaks = [function.region(held.region).peak_rows[window.bank]]
    mentions = list(dict.fromkeys([*window.evidence, *defs, *uses]))
    foci = [*mentions[:_MOST_USES], *window.peaks]
    spelled = f"%{record.name}"
    using_regions = sorted(function.regions_of(record.uses))
    return RegisterView(
        register=spelled,
        fate=record.fate,
        message=register_message(timeline, record),
        llvm_register=record.llvm_name,
        register_class=record.register_class,
        reason=rejection.reason if rejection else None,
        step=record.step or None,
        explanation=register_explanation(timeline, record, using_regions, held),
        switch=lifting_switch(function, rejection) if rejection else None,
        source=source_of(function, reg),
        source_message=charge_sentence(function.source_map, reg),
        origin=f"%{timeline.register(record.origin).name}" if record.origin != NO_REG else None,
        copies=[f"%{timeline.register(copy).name}" for copy in copies],
        rules=_rules(function, record),
        findings=[each for each in function.summary.findings if _is_about(each, record)],
        defs=[function.place(position, state) for position in defs[:_MOST_USES]],
        uses=[function.place(position, state) for position in uses[:_MOST_USES]],
        use_count=len(uses),
        liveness=segments(timeline.live_range(reg, state)),
        passages=_most_telling(passages),
        passage_count=len(passages),
        listing=build_listing(function, window, rows_around(function, window, foci, opened)),
    )


def _is_about(finding: Finding, record: RegisterRecord) -> bool:
    """It names the register, or arose in the step that moved or made it."""
    is_changed = record.fate.was_moved or record.fate is Fate.COPY
    return finding.register == f"%{record.name}" or (is_changed and finding.step == record.step)


def _not_virtual(function: StoredFunction, name: str) -> RegisterView:
    if physical_register(name.removeprefix("$")):
        name = f"${name.removeprefix('$')}"
        return RegisterView(register=name, fate="physical", message=physical_register_message(name))
    hint = (
        " LLVM's log renumbers registers; rematviz takes the names in the uploaded file."
        if name.isdigit()
        else ""
    )
    raise not_found(
        f"%{name.removeprefix('%')[:80]} does not appear in {function.summary.name}.{hint}"
    )


def _copies(function: StoredFunction, reg: Reg, state: int) -> list[Reg]:
    """Those made by the edit that led to a state."""
    changed = (each for each, _ in function.record.edits[state - 1].ranges)
    return [each for each in changed if function.timeline.register(each).origin == reg]


def _rules(function: StoredFunction, record: RegisterRecord) -> list[RuleResult]:
    """Empty where the rules were never asked."""
    if rejection := function.rejection_of(record):
        return rule_results(function, rejection.reason)
    return rule_results(function, failed=None) if _has_passed(function, record) else []


def _has_passed(function: StoredFunction, record: RegisterRecord) -> bool:
    policy = POLICIES[function.summary.policy]
    match record.fate:
        case Fate.REMATERIALIZED | Fate.ROLLED_BACK:
            move = function.step(record.step)
            return isinstance(move, events.Rematerialized) and has_passed_the_rules(function, move)
        case Fate.NOT_NEEDED:
            return policy.asks_every_register
        case Fate.NOT_CHOSEN:
            return not policy.models_llvm
    return record.fate in (Fate.OUTRANKED, Fate.PLAN_DROPPED)


def _passages(
    function: StoredFunction, reg: Reg, state: int, defs: list[Position], uses: list[Position]
) -> list[Passage]:
    live = function.timeline.live_range(reg, state)
    bank = BANK_KEYS[function.timeline.register(reg).bank]
    defining = function.regions_of(defs)
    using = function.regions_of(uses)
    touched = map(function.region, defining | using | _regions_crossed(function, live))

    def lanes_at(position: Position) -> LaneMask:
        if (
            position in uses
        ):  # Whether an input that dies there counts hangs on the other registers.
            return function.timeline.counted_at(position, state, BANK_OF_KEY[bank]).get(
                reg, NO_LANES
            )
        defined = function.timeline.defined_at(position, state) if position in defs else {}
        return lanes_before(live, position) | defined.get(reg, NO_LANES)

    return [
        Passage(
            region=region.index,
            defined=region.index in defining,
            used=region.index in using,
            at_peak=count_dwords(lanes_at(region.peak_rows[bank])),
            over_goal=excess_in_bank(function.summary, region.before, bank),
        )
        for region in sorted(touched, key=lambda region: region.rows)
    ]


def _regions_crossed(function: StoredFunction, live: LiveRange) -> set[int]:
    aboves = function.indexes.aboves
    crossed = set()
    for start, end, _ in live:
        first = max(bisect_right(aboves, start) - 1, 0)
        for region in function.indexes.regions[first : bisect_right(aboves, end)]:
            above, below = region.rows
            if start < below and end > above:
                crossed.add(region.index)
    return crossed


def _held_at_worst_peak(passages: list[Passage]) -> HeldAtPeak | None:
    tight = [each for each in passages if each.at_peak and each.over_goal]
    worst = max(tight, key=lambda each: (each.over_goal, not each.defined), default=None)
    return HeldAtPeak(worst.region, worst.at_peak, worst.over_goal) if worst else None


def _most_telling(passages: list[Passage]) -> list[Passage]:
    kept = sorted(passages, key=lambda each: (not each.defined, not each.used, -each.over_goal))
    return [passage for passage in passages if passage in kept[:_MOST_REGIONS]]


# The re-runs that a register's page offers, each as the fields of its form.


class Rerun(NamedTuple):
    label: str
    changes: dict[str, str]


@dataclass(frozen=True, slots=True)
class WhatIf:
    nature: str  # of the rule that failed
    lifts: list[Rerun]  # with the switch that lifts it
    is_movable: bool
    overrides: list[Rerun]


def build_what_if(function: StoredFunction, view: RegisterView) -> WhatIf:
    event = function.step(view.step) if view.reason and view.step else None
    switch = view.switch
    return WhatIf(
        nature=nature_of_rule(event, switch) if isinstance(event, events.Rejected) else "",
        lifts=_lifts(function.summary.policy, switch) if event and switch else [],
        is_movable=view.fate not in (Fate.COPY, Fate.UNDEFINED),
        overrides=_overrides(function, view),
    )


def _lifts(policy: str, switch: str) -> list[Rerun]:
    changes = {"enable": switch}
    under = ""
    if switch not in POLICIES[policy].takes:
        changes["policy"] = NEWEST.name
        under = f" under {NEWEST.name}"
    return [
        Rerun(f"Try {switch}{under} ›", changes),
        Rerun("Compare the two ›", changes | {"then": "compare"}),
    ]


def _overrides(function: StoredFunction, view: RegisterView) -> list[Rerun]:
    header = function.analysis.header
    options = header.options
    bare = view.register.lstrip("%")
    name = f"{bare}@{function.summary.key}" if len(header.functions) > 1 else bare
    reruns = []
    if {bare, name}.isdisjoint(options.force) and view.use_count:
        reruns.append(Rerun("Force its move", {"force": name, "undo": bare}))
    if {bare, name}.isdisjoint(options.forbid):
        reruns.append(Rerun("Forbid its move", {"forbid": name, "undo": bare}))
    return reruns
