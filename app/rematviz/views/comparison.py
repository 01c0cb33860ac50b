"""Two analyses side by side: differences first, down to the first decision where they part.

The same upload matches by register name. Two uploads match by block, then by each def's opcode and operands with
the register numbers set aside.
"""

from collections import Counter
from itertools import zip_longest

from typing_extensions import TypedDict

from rematviz.reports import policy_phrase
from rematviz.store.format import FunctionBrief
from rematviz.store.reader import StoredAnalysis
from rematviz.views.function import StoredFunction
from rematviz_engine.mir.lexing import fingerprint
from rematviz_engine.record.phrases import plural, region_list, waves_phrase
from rematviz_engine.record.reasons import FATES
from rematviz_engine.record.schema import Counts
from rematviz_engine.record.tables import NO_REG

PAGE = 100

_MOVED = ("rematerialized", "rolled-back")


class Decision(TypedDict):
    register: str
    fate: str
    reason: str | None
    step: int | None
    text: str


class RegisterDifference(TypedDict):
    """A side is null where the register has no match."""

    a: Decision | None
    b: Decision | None


class RegionDifference(TypedDict):
    index: int
    block: int
    a: Counts | None
    b: Counts | None
    waves_a: int | None
    waves_b: int | None


class FunctionPair(TypedDict):
    name: str
    a: FunctionBrief | None
    b: FunctionBrief | None
    differs: bool


class FunctionComparison(TypedDict):
    key_a: str
    key_b: str
    first_difference: RegisterDifference | None
    registers: list[RegisterDifference]
    differing_registers: int
    offset: int
    agreeing_registers: int
    unmatched_registers: int
    regions: list[RegionDifference]
    agreeing_regions: int


class Comparison(TypedDict):
    """`function` is filled for the function asked for, or for the only one."""

    a: str
    b: str
    label_a: str
    label_b: str
    differs_in: list[str]
    message: str
    functions: list[FunctionPair]
    function: FunctionComparison | None


def build_comparison(a: StoredAnalysis, b: StoredAnalysis, key: str | None, offset: int = 0) -> Comparison:
    is_same_upload = a.header["source_digest"] == b.header["source_digest"]
    pairs = _pair_functions(a.header["functions"], b.header["functions"], is_same_upload)
    wanted = key and a.header["functions"][a.number_of(key)]
    chosen = (
        next((pair for pair in pairs if pair["a"] == wanted or len(pairs) == 1), None)
        if wanted or len(pairs) == 1
        else None
    )
    shown = chosen or pairs[0]
    first, second = (
        StoredFunction(side, (brief or side.header["functions"][0])["key"])
        for side, brief in ((a, shown["a"]), (b, shown["b"]))
    )
    differing = sum(pair["differs"] for pair in pairs)
    message = f"{differing:,} of {plural(len(pairs), 'function')} {'differs' if differing == 1 else 'differ'}."
    detail = None
    if chosen and chosen["a"] and chosen["b"] and chosen["a"]["status"] == chosen["b"]["status"] == "analysed":
        detail = _compare_functions(first, second, is_same_upload, offset)
        message = _message(first, second, detail)
    return {
        "a": a.id,
        "b": b.id,
        "label_a": _label(first),
        "label_b": _label(second),
        "differs_in": _differs_in(first, second, is_same_upload),
        "message": message,
        "functions": sorted(pairs, key=lambda pair: not pair["differs"]),
        "function": detail,
    }


def _label(function: StoredFunction) -> str:
    header, summary = function.analysis.header, function.summary
    options = header["options"]
    by_hand = [f"{verb} {' '.join(options[verb])}" for verb in ("force", "forbid") if options[verb]]
    by_hand += [f"goal {options['goal']}"] if options["goal"] else []
    return ", ".join(
        filter(
            None, [header["filename"], summary["target"], policy_phrase(summary), f"order {summary['order']}", *by_hand]
        )
    )


def _differs_in(a: StoredFunction, b: StoredFunction, is_same_upload: bool) -> list[str]:
    ours, theirs = a.analysis.header["options"], b.analysis.header["options"]
    names = [name for name in ours if ours[name] != theirs.get(name) and name not in ("target", "enable", "disable")]
    differences = {
        "upload": not is_same_upload,
        "target": a.summary["target"] != b.summary["target"],
        **dict.fromkeys((name.replace("_", " ") for name in names), True),
        "switches": "policy" not in names and a.summary["switches"] != b.summary["switches"],
        "order": a.summary["order"] != b.summary["order"],
        "rematviz's model": a.analysis.header["model_version"] != b.analysis.header["model_version"],
    }
    return [name for name, differs in differences.items() if differs]


def _pair_functions(ours: list[FunctionBrief], theirs: list[FunctionBrief], is_same_upload: bool) -> list[FunctionPair]:
    def gist(brief: FunctionBrief) -> object:
        moved = brief["moved"] if is_same_upload else len(brief["moved"])
        return brief["outcome"], brief["occupancy"]["after"], moved, brief["errors"], brief["verdict"] * is_same_upload

    unpaired = {brief["key"]: brief for brief in theirs}
    matched = [
        (brief, unpaired.pop(theirs[0]["key"] if len(ours) == len(theirs) == 1 else brief["key"], None))
        for brief in ours
    ]
    pairs: list[FunctionPair] = [
        {"name": a["name"], "a": a, "b": b, "differs": not b or gist(a) != gist(b)} for a, b in matched
    ]
    for b in unpaired.values():
        pairs.append({"name": b["name"], "a": None, "b": b, "differs": True})
    return pairs


def _decisions(function: StoredFunction, by_name: bool) -> dict[object, Decision]:
    reasons = {member[0]: group.reason for group in function.record.rejections for member in group.members}
    decisions: dict[object, Decision] = {}
    repeats = Counter[object]()
    records = [record for record in function.record.registers if record and record.origin == NO_REG and record.defs]
    for record in records if by_name else sorted(records, key=lambda record: record.defs[0]):
        key: object = record.name
        if not by_name:
            shape = (
                function.block_at(record.defs[0])["number"],
                fingerprint(function.record.rows[int(record.defs[0])].text),
            )
            repeats[shape] += 1
            key = (shape, repeats[shape])
        reason = reasons.get(record.step) if record.fate == "rejected" else None
        text = f"rejected: {reason}" if reason else FATES[record.fate]
        if record.fate in _MOVED and (into := (function.step(record.step).detail or {}).get("into")):
            text = text.replace("moved", f"moved into {region_list(into)}")
        decisions[key] = {
            "register": record.name,
            "fate": record.fate,
            "reason": reason,
            "step": record.step or None,
            "text": text,
        }
    return decisions


def _compare_functions(a: StoredFunction, b: StoredFunction, is_same_upload: bool, offset: int) -> FunctionComparison:
    ours, theirs = _decisions(a, is_same_upload), _decisions(b, is_same_upload)
    pairs: list[RegisterDifference] = [{"a": ours.get(key), "b": theirs.get(key)} for key in ours | theirs]
    differing = [pair for pair in pairs if not pair["a"] or not pair["b"] or pair["a"]["text"] != pair["b"]["text"]]

    def importance(pair: RegisterDifference) -> tuple[bool, bool, bool, int]:
        """Different moves first, in the order that they were made."""
        sides = list(filter(None, (pair["a"], pair["b"])))
        moved = [
            (function, side) for function, side in ((a, pair["a"]), (b, pair["b"])) if side and side["fate"] in _MOVED
        ]
        turns = [function.indexes.changes.index(side["step"] or 0) for function, side in moved]
        return not moved, len(moved) == 2, len(sides) < 2, min(turns or [side["step"] or 0 for side in sides])

    differing.sort(key=importance)
    regions: list[RegionDifference] = [
        {
            "index": (one or other)["index"],
            "block": (one or other)["block"],
            "a": one and one["after"],
            "b": other and other["after"],
            "waves_a": one and one["waves_after"],
            "waves_b": other and other["waves_after"],
        }
        for one, other in zip_longest(a.summary["regions"], b.summary["regions"])
    ]
    changed = [region for region in regions if region["a"] != region["b"] or region["waves_a"] != region["waves_b"]]
    changed.sort(key=lambda region: -max(side["arch_vgpr"] for side in (region["a"], region["b"]) if side))
    return {
        "key_a": a.summary["key"],
        "key_b": b.summary["key"],
        "first_difference": differing[0] if differing else None,
        "registers": differing[offset : offset + PAGE],
        "differing_registers": len(differing),
        "offset": offset,
        "agreeing_registers": len(pairs) - len(differing),
        "unmatched_registers": sum(not pair["a"] or not pair["b"] for pair in pairs),
        "regions": changed,
        "agreeing_regions": len(regions) - len(changed),
    }


def _message(a: StoredFunction, b: StoredFunction, detail: FunctionComparison) -> str:
    waves_a, waves_b = (side.summary["occupancy"]["after"] for side in (a, b))
    reach = (
        f"Both reach {waves_phrase(waves_a)}."
        if waves_a == waves_b
        else f"A reaches {waves_phrase(waves_a)}, B reaches {waves_b}."
    )
    sentences = [reach]
    for name, side in (("A", a), ("B", b)):
        if any(finding["severity"] == "error" for finding in side.summary["findings"]):
            sentences.insert(0, f"{name} has a broken rewrite.")
    deeds = [_deed(side) for side in (a, b)]
    sentences.append(f"Each {deeds[0]}." if deeds[0] == deeds[1] else f"B {deeds[1]} where A {deeds[0]}.")
    excess_a, excess_b = (side.summary["spill_excess"][1] for side in (a, b))
    if excess_a != excess_b:
        sentences.append(f"The excess that spills is {excess_a} in A and {excess_b} in B.")
    first = detail["first_difference"]
    decision = first and (first["a"] or first["b"])
    sentences.append(
        f"They first disagree about %{decision['register']}." if decision else "They agree on every register."
    )
    return " ".join(sentences)


def _deed(function: StoredFunction) -> str:
    if function.summary["outcome"] == "rolled-back" and not function.summary["moved"]:
        return f"rolls back {plural(function.timeline.final - 1, 'move')}"
    return f"moves {plural(len(function.summary['moved']), 'register')}"
