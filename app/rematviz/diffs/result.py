"""The JSON of a diff."""

from typing import NotRequired

from typing_extensions import TypedDict

from rematviz.views.function_comparison import Decision
from rematviz_engine.facade.changes import Direction
from rematviz_engine.facade.records import Built


class SideOfFunction(TypedDict):
    """`waves` are those before allocation. `analysis` is null where none was stored."""

    analysis: str | None
    target: str | None
    policy: str
    compiler: str | None
    waves: int | None
    moved: int
    built: Built | None
    is_broken: bool


class FirstDifference(TypedDict):
    """The first register that the sides move differently. A side is null where it has no such register."""

    old: Decision | None
    new: Decision | None
    sentence: str


class ChangedFunction(TypedDict):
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
    link: NotRequired[str]
    run_line: NotRequired[str]  # where the file has several: its number and its flags


class FailedComparison(TypedDict):
    """`function` is null for a whole file. With `may_pass`, the cause is a limit or a crash, and not the input."""

    file: str
    function: str | None
    message: str
    may_pass: bool
    run_line: NotRequired[str]


class Diff(TypedDict):
    """`changed` has the largest effect first. `old` and `new` are each side's flags."""

    message: str
    old: str
    new: str
    notes: list[str]
    files: int
    changed: list[ChangedFunction]
    same: int
    failed: list[FailedComparison]


class FileResult(TypedDict):
    changed: list[ChangedFunction]
    sizes: list[list[int]]  # of each change's effect
    same: int
    renumbered: int  # of those
    failed: list[FailedComparison]
    runs: list[tuple[str, str, bool]]  # each pair of policies that was compared, and whether compilers were followed
    source_digests: list[str]


def new_file_result() -> FileResult:
    return {"changed": [], "sizes": [], "same": 0, "renumbered": 0, "failed": [], "runs": [], "source_digests": []}


def failed_file(name: str, message: str, *, may_pass: bool) -> FileResult:
    result = new_file_result()
    result["failed"].append({"file": name, "function": None, "message": message, "may_pass": may_pass})
    return result
