"""A stored diff, with the link of each function that changes."""

from urllib.parse import quote

from msgspec import structs

from rematviz.diffs.result import ChangedFunction, Diff


class DiffView(Diff, frozen=True):
    id: str
    permalink: str


def build_diff(diff_id: str, diff: Diff, base_url: str) -> DiffView:
    changed = [structs.replace(entry, link=base_url + _first_path(entry)) for entry in diff.changed]
    linked = structs.asdict(structs.replace(diff, changed=changed))
    return DiffView(**linked, id=diff_id, permalink=f"{base_url}/diffs/{diff_id}")


def _first_path(entry: ChangedFunction) -> str:
    """The first decision that parts, or else both sides together, or else the only one."""
    return decision_path(entry, "new") or decision_path(entry, "old") or comparison_path(entry)


def decision_path(entry: ChangedFunction, side_name: str) -> str | None:
    first = entry.first_difference
    if not first:
        return None
    side, decision = (entry.old, first.old) if side_name == "old" else (entry.new, first.new)
    if not side or not decision:
        return None
    page = f"steps/{decision.step}" if decision.step else f"regs/{quote(decision.register, safe='~')}"
    return f"/a/{side.analysis}/f/{entry.key}/{page}"


def comparison_path(entry: ChangedFunction) -> str:
    old, new = entry.old, entry.new
    if old and new:
        return f"/compare/{old.analysis}/{new.analysis}?function={entry.key}"
    only = old or new
    assert only is not None
    return f"/a/{only.analysis}/f/{entry.key}"


def matches(entry: ChangedFunction, query: str) -> bool:
    text = " ".join((entry.file, entry.function, entry.direction, entry.summary)).lower()
    return all(word in text for word in query.lower().split())
