"""The list beside the stepper: a run of rejections is one row, which opens by reason."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

from rematviz.store.reader import StoredFunction
from rematviz_engine.record.function_record import BankSpan, OutlineEntry, RejectionBrief
from rematviz_engine.record.schema import RegionInfo
from rematviz_engine.remat import events

PAGE = 50

_NEIGHBOURS = 20
_ALWAYS_SHOWN = 2  # the objective and the rejections
_NAME = re.compile(r"(?P<register>%[^.:]+)(?:[.:]\S*)?|(?P<region>r\d+)")
_SYNONYMS = {
    **dict.fromkeys(("move", "moved", "rematerialized"), "rematerialize"),
    "rolled-back": "rollback",
}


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


def _item(rejected: RejectionBrief, reason: str = "") -> Item:
    held = f"{rejected.held_at_peak} at peak" if rejected.held_at_peak else ""
    return Item(
        rejected.step, events.StepKind.REJECT, f"%{rejected.name} {reason or rejected.opcode}", held
    )


def build_step_list(
    function: StoredFunction, index: int, reason: str | None, start: int | None
) -> StepList:
    """`reason` names the group to open; by default that of the current step, at its page."""
    event = function.step(index)
    if reason is None and isinstance(event, events.Rejected):
        reason = event.reason
        if start is None:
            start = function.indexes.rejection_places[index] // PAGE * PAGE
    outline = function.indexes.outline
    place = function.outline_place(index)
    near = range(len(outline))[max(place - _NEIGHBOURS, 0) : place + _NEIGHBOURS + 1]
    last = len(outline) - 1
    shown = sorted({*range(len(outline))[:_ALWAYS_SHOWN], *near, last})
    return StepList(
        entries=[(outline[at], _groups(function, outline[at], reason, start or 0)) for at in shown],
        earlier=outline[near.start - 1].first if near.start > _ALWAYS_SHOWN else None,
        later=outline[near.stop].first if near.stop < last else None,
    )


def _groups(
    function: StoredFunction, entry: OutlineEntry, opened: str | None, start: int
) -> list[Group]:
    groups = [Group(reason, count) for reason, count in entry.reasons]
    for group in groups:
        if group.reason == opened:
            members = next(
                each.members for each in function.record.rejections if each.reason == opened
            )
            if len(members) != group.count:  # Other runs have this reason too.
                members = [member for member in members if entry.first <= member.step <= entry.last]
            group.start = start if start < len(members) else 0
            group.members = list(map(_item, members[group.start : group.start + PAGE]))
    return groups


def filter_steps(function: StoredFunction, query: str, start: int) -> StepList:
    found = list(islice(_matching_steps(function, query), start, start + PAGE + 1))
    return StepList(matches=found[:PAGE], start=start, has_more=len(found) > PAGE)


def _matching_steps(function: StoredFunction, query: str) -> Iterator[Item]:
    """Each word must match: a register or a region exactly, or part of an opcode, a reason or a kind."""
    words = query.lower().split()
    named = {word: _NAME.fullmatch(word) for word in words}
    exact = {found["register"] or found["region"] for found in named.values() if found}
    loose = [_SYNONYMS.get(word, word) for word, found in named.items() if not found]
    regions = [region for region in function.summary.regions if f"r{region.index}" in exact]

    def matches(names: Sequence[str], text: str) -> bool:
        return exact.issubset(names) and all(word in text for word in loose)

    for entry in function.indexes.outline:
        if entry.kind is not events.StepKind.REJECT:
            event = function.step(entry.first)
            opcode = event.opcode if isinstance(event, events.Rematerialized) else ""
            if matches(
                _names_in(event) + _changed_by(function, entry.first, regions),
                f"{event.kind} {opcode} {entry.label}".lower(),
            ):
                yield Item(entry.first, entry.kind, entry.label)
    for group in function.record.rejections:
        for member in group.members:
            names = (f"%{member.name.lower()}", f"r{member.region}")
            if matches(names, f"rejected {group.reason} {member.opcode.lower()}"):
                yield _item(member, group.reason)


def _names_in(event: events.Event) -> list[str]:
    """Its register and regions, as a query spells them."""
    register = events.register_of(event)
    into = event.into.indexes if isinstance(event, events.Rematerialized) else ()
    names = [f"r{index}" for index in (events.region_of(event), *into) if index is not None]
    others = [*event.copies, *event.chain] if isinstance(event, events.Rematerialized) else []
    return [
        *names,
        *(f"%{name.lower()}" for name in ([register.name] if register else []) + others),
    ]


def _changed_by(function: StoredFunction, step: int, regions: Sequence[RegionInfo]) -> list[str]:
    """Those of the regions in which a step changes the pressure."""
    state = function.timeline.state_after(step)
    if not regions or state == function.timeline.state_before(step):
        return []
    spans = function.record.edits[state - 1].spans
    return [
        f"r{region.index}"
        for region in regions
        if any(_overlaps(span, *region.rows) for span in spans)
    ]


def _overlaps(span: BankSpan, above: int, below: int) -> bool:
    _, start, end, _ = span
    return start < below and end > above
