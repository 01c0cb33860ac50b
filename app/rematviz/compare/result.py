"""The JSON of a diff."""

from urllib.parse import quote

from msgspec import Struct, field, structs

from rematviz.compare.functions import Decision
from rematviz_engine.compare.changes import Direction
from rematviz_engine.record.passes import Regression
from rematviz_engine.record.schema import Built


class SideOfFunction(Struct, frozen=True):
    """`waves` are those before allocation. `analysis` is null where none was stored."""

    analysis: str | None
    target: str | None
    policy: str
    compiler: str | None
    waves: int | None
    moved: int
    built: Built | None
    is_broken: bool


class FirstDifference(Struct, frozen=True):
    """The first register that the sides move differently. A side is null where it has no such register."""

    old: Decision | None
    new: Decision | None
    sentence: str


class ChangedFunction(Struct, frozen=True, omit_defaults=True):
    """`command` shows the first difference, or else the function, without a server. `link` shows it on one."""

    file: str
    function: str
    key: str
    summary: str
    direction: Direction
    old: SideOfFunction | None
    new: SideOfFunction | None
    first_difference: FirstDifference | None
    command: str
    link: str = ""
    run_line: str = ""  # where the file has several: its number and its flags
    cause: Regression | None = field(default_factory=lambda: None)  # so it is never omitted


class FailedComparison(Struct, frozen=True, omit_defaults=True):
    """`function` is null for a whole file. With `may_pass`, the cause is a limit or a crash, and not the input."""

    file: str
    function: str | None
    message: str
    may_pass: bool
    run_line: str = ""


class Diff(Struct, frozen=True):
    """`changed` has the largest effect first. `old` and `new` are each side's flags."""

    message: str
    old: str
    new: str
    notes: list[str]
    files: int
    changed: list[ChangedFunction]
    same: int
    failed: list[FailedComparison]


class FileResult(Struct):
    """It is added to as the file is compared."""

    changed: list[ChangedFunction] = []
    sizes: list[list[int]] = []  # of each change's effect
    same: int = 0
    renumbered: int = 0  # of those
    failed: list[FailedComparison] = []
    runs: list[
        tuple[str, str, bool]
    ] = []  # each pair of policies, and whether compilers were followed
    source_digests: list[str] = []


# A stored diff, with the link of each function that changes.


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
    page = (
        f"steps/{decision.step}" if decision.step else f"regs/{quote(decision.register, safe='~')}"
    )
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
