"""The JSON of a diff."""

from msgspec import Struct

from rematviz.views.function_comparison import Decision
from rematviz_engine.record.changes import Direction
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
    runs: list[tuple[str, str, bool]] = []  # each pair of policies, and whether compilers were followed
    source_digests: list[str] = []
