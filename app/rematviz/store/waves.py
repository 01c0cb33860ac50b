"""How a function's plans are stored: beside its analysis, with each plan's steps as an analysis of their own."""

from msgspec import Struct

from rematviz_engine.record.waves import Trade

OWN_BUILD = "own"
WAVES_SUFFIX = "/waves"


class StoredBuild(Struct, frozen=True):
    """`withheld` gives, by suffix, why there is no such file."""

    analysis: str | None  # None for the compiler's own
    files: list[str]  # their suffixes
    withheld: dict[str, str]


class StoredWaves(Struct, frozen=True, kw_only=True):
    trade: Trade
    notes: list[str]  # about the module
    is_runnable: bool
    toolchain: list[str] = []  # the `identity` of the compilers that made the plans
    is_held_against_own: bool = False  # Format 2 has plans that were not.
    own: StoredBuild
    plans: list[StoredBuild]  # one for each of the trade's options
