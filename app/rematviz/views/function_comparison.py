"""One function in two analyses: the decisions and regions that differ, the first place where they part first.

The same upload matches by register name. Two uploads match by block, then by each def's opcode and operands with
the register numbers set aside.
"""

from bisect import bisect_left
from collections import Counter
from itertools import zip_longest

from typing_extensions import TypedDict

from rematviz.views.function import StoredFunction
from rematviz_engine.mir.lexing import fingerprint
from rematviz_engine.record.phrases import into_phrase, plural, waves_phrase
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


def _decisions(function: StoredFunction, by_name: bool) -> dict[object, Decision]:
    reasons = {member[0]: group.reason for group in function.record.rejections for member in group.members}
    decisions: dict[object, Decision] = {}
    repeats = Counter[object]()
    records = [record for record in function.record.registers if record and record.origin == NO_REG and record.defs]
    for record in records if by_name else sorted(records, key=lambda record: record.defs[0]):
        key: object = record.name
        if not by_name:
            definition = int(record.defs[0])
            shape = (function.block_at(definition)["number"], fingerprint(function.record.rows[definition].text))
            repeats[shape] += 1
            key = (shape, repeats[shape])
        reason = reasons.get(record.step) if record.fate == "rejected" else None
        text = f"rejected: {reason}" if reason else FATES[record.fate]
        if record.fate in _MOVED and (into := into_phrase(function.step(record.step).detail or {})):
            text = text.replace("moved", f"moved into {into}")
        decisions[key] = {
            "register": record.name,
            "fate": record.fate,
            "reason": reason,
            "step": record.step or None,
            "text": text,
        }
    return decisions


def compare_functions(a: StoredFunction, b: StoredFunction, is_same_upload: bool, offset: int) -> FunctionComparison:
    ours, theirs = _decisions(a, is_same_upload), _decisions(b, is_same_upload)
    pairs: list[RegisterDifference] = [{"a": ours.get(key), "b": theirs.get(key)} for key in ours | theirs]
    differing = [pair for pair in pairs if not pair["a"] or not pair["b"] or pair["a"]["text"] != pair["b"]["text"]]

    def importance(pair: RegisterDifference) -> tuple[bool, bool, bool, int]:
        """Different moves first, in the order that they were made."""
        sides = list(filter(None, (pair["a"], pair["b"])))
        moved = [
            (function, side) for function, side in ((a, pair["a"]), (b, pair["b"])) if side and side["fate"] in _MOVED
        ]
        turns = [bisect_left(function.indexes.changes, side["step"] or 0) for function, side in moved]
        return not moved, len(moved) == 2, len(sides) < 2, min(turns or [side["step"] or 0 for side in sides])

    differing.sort(key=importance)
    regions = _pair_regions(a, b)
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


def _pair_regions(a: StoredFunction, b: StoredFunction) -> list[RegionDifference]:
    return [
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


def comparison_message(a: StoredFunction, b: StoredFunction, detail: FunctionComparison) -> str:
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
