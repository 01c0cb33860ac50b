"""Why not %N: every register has an answer."""

from bisect import bisect_right
from collections.abc import Sequence

from typing_extensions import TypedDict

from rematviz.problems import not_found
from rematviz.views.function import Place, StoredFunction
from rematviz.views.listing import Listing, Window, build_listing, rows_around
from rematviz.views.rules import RuleResult, lifting_switch, rule_results, was_moved_by_the_rules
from rematviz.views.step import LiveSegment, segments
from rematviz_engine.analysis.live_range import lanes_before
from rematviz_engine.mir.machine_function import Position, Reg
from rematviz_engine.record.phrases import bank_excess, into_phrase, listed, plural, region_list
from rematviz_engine.record.schema import BANK_NAMES, BANKS, Finding, RegionInfo
from rematviz_engine.record.tables import NO_REG, RegisterRecord, Step
from rematviz_engine.record.wording import failure_phrase
from rematviz_engine.target.lanes import count_dwords
from rematviz_engine.target.registers import physical_register

_MOST_USES = 20
_MOST_REGIONS = 16


class Passage(TypedDict):
    """A region that the register's live range touches. `at_peak` and `over_goal` are about the register's own bank."""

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
    if reg is None:
        return _not_virtual(function, name)
    timeline = function.timeline
    record = timeline.register(reg)
    step = function.step(record.step) if record.step else None
    rejection = step if record.fate == "rejected" else None
    move = step if record.fate in ("rematerialized", "rolled-back", "copy") else None
    state = move.edits if move and record.fate == "copy" else 0
    defs, uses = timeline.mentions(reg, state)
    passages = _passages(function, reg, state, defs, uses)
    tight = [each for each in passages if each["at_peak"] and each["over_goal"]]
    worst = max(tight, key=lambda each: (each["over_goal"], not each["defined"]), default=None)
    copies = _copies(function, reg, move) if move else []

    window = Window(state, move.edits if move else state, BANKS[record.bank], [[reg, *copies]])
    if rejection:
        window.evidence = rejection.evidence
        window.track([rejection.other])
    if worst:
        window.peaks = [function.region(worst["region"])["peak_rows"][window.bank]]
    foci = [*list(dict.fromkeys([*window.evidence, *defs, *uses]))[:_MOST_USES], *window.peaks]
    message = f"%{record.name} ({record.register_class}) {_fate(function, record, step)}"
    return {
        **_bare(f"%{record.name}", record.fate, message),
        "llvm_register": record.llvm_name,
        "register_class": record.register_class,
        "reason": rejection.reason if rejection else None,
        "step": record.step or None,
        "explanation": _explanation(function, record, rejection, worst),
        "switch": lifting_switch(function, rejection) if rejection else None,
        "origin": f"%{timeline.register(record.origin).name}" if record.origin != NO_REG else None,
        "copies": [f"%{timeline.register(copy).name}" for copy in copies],
        "rules": _rules(function, record, step),
        "findings": [each for each in function.summary["findings"] if each.get("register") == f"%{record.name}"],
        "defs": [function.place(position, state) for position in defs[:_MOST_USES]],
        "uses": [function.place(position, state) for position in uses[:_MOST_USES]],
        "use_count": len(uses),
        "liveness": segments(timeline.live_range(reg, state)),
        "passages": _most_telling(passages),
        "passage_count": len(passages),
        "listing": build_listing(function, window, rows_around(function, window, foci, opened)),
    }


def _not_virtual(function: StoredFunction, name: str) -> RegisterView:
    if physical_register(name.removeprefix("$")):
        name = f"${name.removeprefix('$')}"
        message = f"{name} is a physical register. The stage counts and moves virtual registers only."
        return _bare(name, "physical", message)
    hint = " LLVM's log renumbers registers; this page takes the names in the uploaded file." if name.isdigit() else ""
    raise not_found(f"%{name.removeprefix('%')[:80]} does not appear in {function.summary['name']}.{hint}")


def _copies(function: StoredFunction, reg: Reg, step: Step) -> list[Reg]:
    changed = (each for each, _ in function.record.edits[step.edits - 1].ranges)
    return [each for each in changed if function.timeline.register(each).origin == reg]


def _rules(function: StoredFunction, record: RegisterRecord, step: Step | None) -> list[RuleResult]:
    """Empty where the rules were never asked. LLVM 22 stops asking once the goal is met."""
    summary = function.summary
    passed = record.fate in ("rematerialized", "rolled-back", "outranked", "plan-dropped")
    passed |= record.fate == "not-needed" and summary["policy"] != "llvm-22"
    passed |= record.fate == "not-chosen" and summary["policy"] == "best"
    if step and record.fate == "rejected":
        return rule_results(summary["rules"], step.reason)
    return rule_results(summary["rules"], "") if passed and was_moved_by_the_rules(step) else []


def _passages(
    function: StoredFunction, reg: Reg, state: int, defs: list[Position], uses: list[Position]
) -> list[Passage]:
    live, bank = function.timeline.live_range(reg, state), BANKS[function.timeline.register(reg).bank]
    indexes, defining, using = function.indexes, function.regions_of(defs), function.regions_of(uses)
    touched: dict[int, RegionInfo] = {index: function.region(index) for index in defining | using}
    for start, end, _ in live:
        nearby = indexes.regions[max(bisect_right(indexes.aboves, start) - 1, 0) : bisect_right(indexes.aboves, end)]
        touched.update((each["index"], each) for each in nearby if start < each["rows"][1] and end > each["rows"][0])

    def lanes_at(position: Position) -> int:
        defined = function.timeline.defined_at(position, state) if position in defs else {}
        return lanes_before(live, position) | defined.get(reg, 0)

    return [
        {
            "region": region["index"],
            "defined": region["index"] in defining,
            "used": region["index"] in using,
            "at_peak": count_dwords(lanes_at(region["peak_rows"][bank])),
            "over_goal": bank_excess(function.summary, region["before"], bank),
        }
        for region in sorted(touched.values(), key=lambda region: region["rows"])
    ]


def _most_telling(passages: list[Passage]) -> list[Passage]:
    kept = sorted(passages, key=lambda each: (not each["defined"], not each["used"], -each["over_goal"]))
    return [passage for passage in passages if passage in kept[:_MOST_REGIONS]]


def _movers_before(function: StoredFunction, index: int) -> str:
    changes = function.indexes.changes
    count = bisect_right(changes, index)
    return listed([f"%{function.step(each).name}" for each in changes[max(count - 4, 0) : count]][::-1], count)


def _fate(function: StoredFunction, record: RegisterRecord, step: Step | None) -> str:
    at, summary = f"at step {record.step:,}", function.summary
    match record.fate:
        case "rejected" if step:
            return f"was rejected {at}: {failure_phrase(step)}."
        case "rematerialized" | "rolled-back" if step:
            into = f" into {regions}" if (regions := into_phrase(step.detail or {})) else ""
            along = f" along with %{step.name}" if step.name != record.name else ""
            undone = ", and rolled back with the other moves" if record.fate == "rolled-back" else ""
            return f"was rematerialized{into}{along} {at}{undone}."
        case "copy":
            return f"is a copy of %{function.timeline.register(record.origin).name}, made {at}."
        case "outranked":
            by = f" by {movers}" if (movers := _movers_before(function, record.step)) else ""
            return f"was outranked{by}: the regions that it would help were met first."
        case "not-needed":
            by = f" by moving {movers}" if (movers := _movers_before(function, record.step)) else ""
            return f"stayed because the goal was already met{by} before its turn."
        case "plan-dropped":
            return f"was chosen, but the whole plan was dropped {at} because it could not reach the goal."
        case "undefined":
            return "has no def, so there is nothing to recompute."
        case "not-chosen" if summary["decided_by"] != "engine":
            return f"was left in place by the compiler, although {summary['policy']} would move it."
        case "not-chosen":
            return "could be recomputed, but the best plan found does not move it."
    return "was not considered: the stage had nothing to do in this function."


def _explanation(
    function: StoredFunction, record: RegisterRecord, rejection: Step | None, worst: Passage | None
) -> str:
    sentences, unit = [], BANK_NAMES[BANKS[record.bank]]
    if rejection:
        sentences.append((rejection.detail or {}).get("note", ""))
        if rejection.reason in ("users-in-several-regions", "load-in-several-regions"):
            sentences.append(f"Its users are in {region_list(sorted(function.regions_of(record.uses)))}.")
    if worst:
        held, over = plural(worst["at_peak"], unit), worst["over_goal"]
        sentences.append(f"It holds {held} at the peak of R{worst['region']}, which began {over} over the goal.")
    elif function.summary["objective"] != "none" and record.fate != "copy":
        sentences.append(f"It is not live at the peak of any region that is over the goal in {unit}s.")
    if record.llvm_name != f"%{record.name}":
        sentences.append(f"LLVM's log numbers it {record.llvm_name[1:]}.")
    return " ".join(filter(None, sentences))
