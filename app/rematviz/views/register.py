"""Why not %N: every register has an answer."""

from bisect import bisect_right
from collections.abc import Sequence

from typing_extensions import TypedDict

from rematviz.problems import not_found
from rematviz.views.function import StoredFunction
from rematviz.views.listing import Listing, Window, build_listing, rows_around
from rematviz.views.region import Place, place
from rematviz.views.step import LiveSegment, RuleResult, rule_results, segments
from rematviz_engine.analysis.live_range import lanes_before
from rematviz_engine.mir.model import Position, Reg
from rematviz_engine.record.phrases import listed, plural, region_list
from rematviz_engine.record.reasons import REASONS
from rematviz_engine.record.schema import BANK_NAMES, BANKS, Finding, RegionInfo
from rematviz_engine.record.tables import NO_REG, RegisterRecord, Step
from rematviz_engine.record.wording import failure_phrase
from rematviz_engine.target.tables import count_dwords, physical_register

_MOST_USES = 20
_MOST_REGIONS = 16


class Passage(TypedDict):
    """A region that the register's live range touches."""

    region: int
    defined: bool
    used: bool
    at_peak: int
    over_goal: int


class RegisterView(TypedDict):
    """`switch` names the one that lifts the failed rule, where there is one."""

    register: str
    llvm_register: str | None
    register_class: str | None
    fate: str
    reason: str | None
    step: int | None
    message: str
    explanation: str
    switch: str | None
    origin: str | None
    copies: list[str]
    rules: list[RuleResult]
    findings: list[Finding]
    defs: list[Place]
    uses: list[Place]
    use_count: int
    liveness: list[LiveSegment]
    passages: list[Passage]
    passage_count: int
    listing: Listing | None


def _bare(register: str, fate: str, message: str) -> RegisterView:
    return {
        "register": register,
        "llvm_register": None,
        "register_class": None,
        "fate": fate,
        "reason": None,
        "step": None,
        "message": message,
        "explanation": "",
        "switch": None,
        "origin": None,
        "copies": [],
        "rules": [],
        "findings": [],
        "defs": [],
        "uses": [],
        "use_count": 0,
        "liveness": [],
        "passages": [],
        "passage_count": 0,
        "listing": None,
    }


def build_register(function: StoredFunction, name: str, opened: Sequence[int] = ()) -> RegisterView:
    reg = function.find_register(name)
    if reg is None and physical_register(name.removeprefix("$")):
        name = f"${name.removeprefix('$')}"
        return _bare(
            name, "physical", f"{name} is a physical register. The stage counts and moves virtual registers only."
        )
    if reg is None:
        hint = " LLVM's log renumbers registers; this page takes the names in the uploaded file." * name.isdigit()
        raise not_found(f"%{name.removeprefix('%')[:80]} does not appear in {function.summary['name']}.{hint}")
    timeline = function.timeline
    record = timeline.register(reg)
    step = function.step(record.step) if record.step else None
    is_moved = record.fate in ("rematerialized", "rolled-back", "copy")
    state = step.edits if step and record.fate == "copy" else 0
    defs, uses = timeline.mentions(reg, state)
    live = timeline.live_range(reg, state)
    passages = _passages(function, record, reg, state, defs, uses)
    shown = sorted(passages, key=lambda each: (not each["defined"], not each["used"], -each["over_goal"]))[
        :_MOST_REGIONS
    ]
    copies = _copies(function, reg, step) if step and is_moved else []

    window = Window(state, step.edits if step and is_moved else state, BANKS[record.bank], [[reg, *copies]])
    window.evidence = step.evidence if step and step.reason else ()
    window.track([step.other] if step else [])
    worst = max((each for each in passages if each["at_peak"]), key=lambda each: each["over_goal"], default=None)
    window.peaks = [function.region(worst["region"])["peak_rows"][window.bank]] if worst and worst["over_goal"] else []
    foci = list(dict.fromkeys([*window.evidence, *defs, *uses]))[:_MOST_USES]
    return {
        **_bare(
            f"%{record.name}", record.fate, f"%{record.name} ({record.register_class}) {_fate(function, record, step)}"
        ),
        "llvm_register": record.llvm_name,
        "register_class": record.register_class,
        "reason": step.reason or None if step else None,
        "step": record.step or None,
        "explanation": _explanation(function, record, step, worst),
        "switch": _lifting_switch(function, step, sum(each["used"] for each in passages))
        if step and step.reason
        else None,
        "origin": f"%{timeline.register(record.origin).name}" if record.origin != NO_REG else None,
        "copies": [f"%{timeline.register(copy).name}" for copy in copies],
        "rules": _rules(function, record, step),
        "findings": [each for each in function.summary["findings"] if each.get("register") == f"%{record.name}"],
        "defs": [place(function, position, state) for position in defs[:_MOST_USES]],
        "uses": [place(function, position, state) for position in uses[:_MOST_USES]],
        "use_count": len(uses),
        "liveness": segments(live),
        "passages": [passage for passage in passages if passage in shown],
        "passage_count": len(passages),
        "listing": build_listing(function, window, rows_around(function, window, [*foci, *window.peaks], opened)),
    }


def _copies(function: StoredFunction, reg: Reg, step: Step) -> list[Reg]:
    changed = (each for each, _ in function.record.edits[step.edits - 1].ranges)
    return [each for each in changed if function.timeline.register(each).origin == reg]


def _rules(function: StoredFunction, record: RegisterRecord, step: Step | None) -> list[RuleResult]:
    summary, detail = function.summary, (step and step.detail) or {}
    passed = record.fate in ("rematerialized", "rolled-back", "outranked", "plan-dropped")
    passed |= record.fate == "not-needed" and summary["policy"] != "llvm-22"
    passed |= record.fate == "not-chosen" and summary["policy"] == "best"
    if record.fate == "rejected" or (passed and not detail.get("forced") and "disagreement" not in detail):
        return rule_results(summary["rules"], step.reason if step else "")
    return []


def _passages(
    function: StoredFunction, record: RegisterRecord, reg: Reg, state: int, defs: list[Position], uses: list[Position]
) -> list[Passage]:
    live, indexes = function.timeline.live_range(reg, state), function.indexes
    defining, using = ({region["index"] for region in map(function.region_at, rows) if region} for rows in (defs, uses))
    touched: dict[int, RegionInfo] = {index: function.region(index) for index in defining | using}
    for start, end, _ in live:
        nearby = indexes.regions[max(bisect_right(indexes.aboves, start) - 1, 0) : bisect_right(indexes.aboves, end)]
        touched.update((each["index"], each) for each in nearby if start < each["rows"][1] and end > each["rows"][0])
    return [
        {
            "region": region["index"],
            "defined": region["index"] in defining,
            "used": region["index"] in using,
            "at_peak": count_dwords(lanes_before(live, region["peak_rows"][BANKS[record.bank]])),
            "over_goal": region["excess_before"],
        }
        for region in sorted(touched.values(), key=lambda region: region["rows"])
    ]


def _movers_before(function: StoredFunction, index: int) -> str:
    changes = function.indexes.changes
    count = bisect_right(changes, index)
    return listed([f"%{function.step(each).name}" for each in changes[max(count - 4, 0) : count]][::-1], count)


def _fate(function: StoredFunction, record: RegisterRecord, step: Step | None) -> str:
    at, summary = f"at step {record.step:,}", function.summary
    into = region_list((step.detail or {}).get("into", [])) if step else ""
    match record.fate:
        case "rejected" if step:
            return f"was rejected {at}: {failure_phrase(step)}."
        case "rematerialized" | "rolled-back" if step:
            along = f" along with %{step.name}" * (step.name != record.name)
            undone = ", and rolled back with the other moves" * (record.fate == "rolled-back")
            return f"was rematerialized{f' into {into}' * bool(into)}{along} {at}{undone}."
        case "copy":
            return f"is a copy of %{function.timeline.register(record.origin).name}, made {at}."
        case "outranked":
            movers = _movers_before(function, record.step)
            return f"was outranked{f' by {movers}' * bool(movers)}: the regions that it would help were met first."
        case "not-needed":
            movers = _movers_before(function, record.step)
            return f"stayed because the goal was already met{f' by moving {movers}' * bool(movers)} before its turn."
        case "plan-dropped":
            return f"was chosen, but the whole plan was dropped {at} because it could not reach the goal."
        case "undefined":
            return "has no def, so there is nothing to recompute."
        case "not-chosen" if summary["decided_by"] != "engine":
            return f"was left in place by the compiler, although {summary['policy']} would move it."
        case "not-chosen":
            return "could be recomputed, but the best plan found does not move it."
    return "was not considered: the stage had nothing to do in this function."


def _explanation(function: StoredFunction, record: RegisterRecord, step: Step | None, worst: Passage | None) -> str:
    sentences = [(step.detail or {}).get("note", "")] if step and step.reason else []
    if step and step.reason.endswith("in-several-regions") and step.reason != "defs-in-several-regions":
        using = sorted({region["index"] for region in map(function.region_at, record.uses) if region})
        sentences.append(f"Its users are in {region_list(using)}.")
    if worst and worst["over_goal"]:
        held = plural(worst["at_peak"], BANK_NAMES[BANKS[record.bank]])
        sentences.append(
            f"It holds {held} at the peak of R{worst['region']}, which began {worst['over_goal']} over the goal."
        )
    elif function.summary["objective"] != "none" and record.fate != "copy":
        sentences.append("It is not live at the peak of any region that is over the goal.")
    if record.llvm_name != f"%{record.name}":
        sentences.append(f"LLVM's log numbers it {record.llvm_name[1:]}.")
    return " ".join(filter(None, sentences))


def _lifting_switch(function: StoredFunction, step: Step, using_regions: int) -> str | None:
    switch = REASONS[step.reason].switch
    if step.reason == "several-users" and using_regions > 1:
        switch = "multi-region"
    elif "sop2" in (step.detail or {}).get("note", ""):
        row = function.timeline.row(step.evidence[0], 0)
        switch = "dead-scc" if row and "$scc" in row.text else "sop2"
    return None if switch in function.summary["switches"] else switch
