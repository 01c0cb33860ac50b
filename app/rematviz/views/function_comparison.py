"""One function in two analyses: the decisions and regions that differ, the first place where they part first.

The same upload matches by register name. Two uploads match by block, then by each def's opcode and operands with
the register numbers set aside.
"""

from bisect import bisect_left
from collections import Counter
from itertools import zip_longest
from typing import NamedTuple

from typing_extensions import TypedDict

from rematviz.views.function import StoredFunction
from rematviz_engine.facade.records import NO_REG, Counts, Fate, fingerprint
from rematviz_engine.facade.sentences import decision_phrase

PAGE = 100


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
    reasons = {member.step: group.reason for group in function.record.rejections for member in group.members}
    decisions: dict[object, Decision] = {}
    repeats = Counter[object]()
    registers = filter(None, function.record.registers)
    records = [record for record in registers if record.origin == NO_REG and record.defs]
    if not by_name:
        records.sort(key=lambda record: record.defs[0])
    for record in records:
        key: object = record.name
        if not by_name:
            definition = int(record.defs[0])
            block = function.block_at(definition)["number"]
            shape = (block, fingerprint(function.record.rows[definition].text))
            repeats[shape] += 1
            key = (shape, repeats[shape])
        reason = reasons.get(record.step) if record.fate is Fate.REJECTED else None
        decisions[key] = {
            "register": record.name,
            "fate": record.fate,
            "reason": reason,
            "step": record.step or None,
            "text": decision_phrase(function.timeline, record, reason),
        }
    return decisions


class _Importance(NamedTuple):
    """Sorts different moves first, in the order that they were made."""

    neither_moved: bool
    both_moved: bool
    is_unmatched: bool
    turn: int


def _importance(a: StoredFunction, b: StoredFunction, pair: RegisterDifference) -> _Importance:
    steps = []
    turns = []
    for function, decision in ((a, pair["a"]), (b, pair["b"])):
        if decision:
            steps.append(decision["step"] or 0)
            if Fate(decision["fate"]).was_moved:
                turns.append(bisect_left(function.timeline.changing_steps, steps[-1]))
    return _Importance(not turns, len(turns) == 2, len(steps) < 2, min(turns or steps))


def _differs(pair: RegisterDifference) -> bool:
    return not pair["a"] or not pair["b"] or pair["a"]["text"] != pair["b"]["text"]


def _ends_differently(region: RegionDifference) -> bool:
    return region["a"] != region["b"] or region["waves_a"] != region["waves_b"]


def _most_vgprs(region: RegionDifference) -> int:
    return max(side["arch_vgpr"] for side in (region["a"], region["b"]) if side)


def compare_functions(
    a: StoredFunction,
    b: StoredFunction,
    is_same_upload: bool,
    offset: int,
) -> FunctionComparison:
    ours = _decisions(a, is_same_upload)
    theirs = _decisions(b, is_same_upload)
    pairs: list[RegisterDifference] = [{"a": ours.get(key), "b": theirs.get(key)} for key in ours | theirs]
    differing = [pair for pair in pairs if _differs(pair)]
    differing.sort(key=lambda pair: _importance(a, b, pair))
    regions = _pair_regions(a, b)
    changed = sorted(filter(_ends_differently, regions), key=_most_vgprs, reverse=True)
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


def first_differing_register(detail: FunctionComparison) -> str | None:
    first = detail["first_difference"]
    decision = first and (first["a"] or first["b"])
    return decision["register"] if decision else None
