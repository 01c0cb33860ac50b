"""The trade of waves and scratch against added work, in plain JSON types."""

from typing import Literal

from msgspec import Struct

from rematviz_engine.record.schema import Built


class WavesOption(Built, frozen=True, kw_only=True):
    """A plan, with the figures of the compiler that finished it.

    `added_work_percent` is how many more instructions run than in the compiler's own code, by block frequency.
    It is never below 0. `repeated_loads` counts the copies that load memory, which cost more than they count.
    """

    added_work_percent: float
    moves: int
    repeated_loads: int
    order: Literal["kept", "rescheduled"]


class Trade(Struct, frozen=True, kw_only=True):
    """`options` has each plan that no other beats, cheapest first. `notes` say what else was found.

    The baseline is not safe if the checker finds an error in the moves of the compiler's own stage. `was_refused` says
    that some plan could not be finished, or changed what a launch relies on.
    """

    name: str
    title: str = ""  # its name in the source
    baseline: Built
    is_baseline_safe: bool
    options: list[WavesOption]
    builds: int
    was_refused: bool
    notes: list[str]


class OptimizedFunction(Trade, frozen=True, kw_only=True):
    """`result` is what was written. `chosen` is its place among the options, or null if it is none of them."""

    result: Built
    added_work_percent: float
    chosen: int | None
    verdict: str
