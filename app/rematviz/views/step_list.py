"""The list beside the stepper: a run of rejections is one row, which opens by reason."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from rematviz.views.function import StoredFunction
from rematviz_engine.record.tables import OutlineEntry, Rejected

PAGE = 50

_NEIGHBOURS = 20
_SYNONYMS = {**dict.fromkeys(("move", "moved", "rematerialized"), "rematerialize"), "rolled-back": "rollback"}


@dataclass(slots=True)
class Item:
    index: int
    kind: str
    label: str
    note: str = ""


@dataclass(slots=True)
class Group:
    reason: str
    count: int
    members: list[Item] = field(default_factory=list)  # empty while closed
    start: int = 0


@dataclass(slots=True)
class StepList:
    entries: list[tuple[OutlineEntry, list[Group]]] = field(default_factory=list)
    earlier: int | None = None
    later: int | None = None
    matches: list[Item] = field(default_factory=list)
    start: int = 0
    has_more: bool = False


def _item(rejected: Rejected, reason: str = "") -> Item:
    held = f"{rejected.held_at_peak} at peak" if rejected.held_at_peak else ""
    return Item(rejected.step, "reject", f"%{rejected.name} {reason or rejected.opcode}", held)


def build_step_list(function: StoredFunction, index: int, reason: str | None, start: int | None) -> StepList:
    """`reason` names the group to open; by default that of the current step, at its page."""
    outline, place = function.indexes.outline, function.outline_place(index)
    if reason is None and (reason := function.step(index).reason) and start is None:
        start = function.indexes.rejection_places[index] // PAGE * PAGE
    first, stop = max(place - _NEIGHBOURS, 0), place + _NEIGHBOURS + 1
    # The objective and the rejections stay in sight wherever the window is.
    shown = sorted({*range(min(2, len(outline))), *range(first, min(stop, len(outline))), len(outline) - 1})
    listed = StepList(earlier=outline[first - 1].first if first > 2 else None)
    listed.later = outline[stop].first if stop < len(outline) - 1 else None
    for entry in map(outline.__getitem__, shown):
        groups = [Group(code, count) for code, count in entry.reasons]
        for group in groups:
            if group.reason == reason:
                members = next(each.members for each in function.record.rejections if each.reason == reason)
                if len(members) != group.count:
                    members = [member for member in members if entry.first <= member[0] <= entry.last]
                group.start = start if start and start < len(members) else 0
                group.members = [_item(Rejected(*member)) for member in members[group.start : group.start + PAGE]]
        listed.entries.append((entry, groups))
    return listed


def filter_steps(function: StoredFunction, query: str, start: int) -> StepList:
    found = list(islice(_matching_steps(function, query), start, start + PAGE + 1))
    return StepList(matches=found[:PAGE], start=start, has_more=len(found) > PAGE)


def _matching_steps(function: StoredFunction, query: str) -> Iterator[Item]:
    """Each word must match: a register or a region exactly, or part of an opcode, a reason or a kind."""
    words = query.lower().split()
    exact = {word for word in words if re.fullmatch(r"%\S+|r\d+", word)}
    loose = [_SYNONYMS.get(word, word) for word in words if word not in exact]

    def matches(names: tuple[str, ...], text: str) -> bool:
        return exact.issubset(names) and all(word in text for word in loose)

    for entry in function.indexes.outline:
        if entry.kind != "reject":
            step = function.step(entry.first)
            regions = (f"r{index}" for index in (step.region, *(step.detail or {}).get("into", ())))
            if matches((f"%{step.name.lower()}", *regions), f"{step.kind} {step.opcode} {entry.label}".lower()):
                yield Item(entry.first, entry.kind, entry.label)
    for group in function.record.rejections:
        for step_index, name, opcode, region, held in group.members:
            if matches((f"%{name.lower()}", f"r{region}"), f"rejected {group.reason} {opcode.lower()}"):
                yield _item(Rejected(step_index, name, opcode, region, held), group.reason)
