"""A fix as it is shown and stored."""

from msgspec import Struct

from rematviz_engine.record.schema import Built


class OtherKernel(Struct, frozen=True, kw_only=True):
    """What a fix does to another kernel of the file."""

    name: str
    title: str
    before: Built
    after: Built
    added_work_percent: float


class Fix(Struct, frozen=True, kw_only=True):
    """What to do, and what the user's own compiler built of that.

    `flags` are added to the user's command, `patch` is a unified diff against the input, and
    `triton_options` are arguments of the launch. `assumes` is what must be true of the program.
    `spills_in_loops` counts the instructions inside loops that spill or reload. With
    `changes_launch`, the binary needs another work-group size or another amount of LDS.
    """

    title: str
    built: Built
    added_work_percent: float
    flags: list[str]
    patch: str | None
    triton_options: dict[str, int | str] | None
    assumes: str | None
    spills_in_loops: int
    changes_launch: bool
    other_kernels: list[OtherKernel]
