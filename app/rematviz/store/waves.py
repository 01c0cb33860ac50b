"""How a function's plans are stored: beside its analysis, with each plan's steps as an analysis of their own."""

from typing import NotRequired

from typing_extensions import TypedDict

from rematviz_engine.facade.optimizing import Trade

OWN_BUILD = "own"
WAVES_SUFFIX = "/waves"


class StoredBuild(TypedDict):
    """`withheld` gives, by suffix, why there is no such file."""

    analysis: str | None  # None for the compiler's own
    files: list[str]  # their suffixes
    withheld: dict[str, str]


class StoredWaves(TypedDict):
    trade: Trade
    notes: list[str]  # about the module
    is_runnable: bool
    toolchain: NotRequired[list[str]]  # the `identity` of the compilers that made the plans
    is_held_against_own: NotRequired[bool]  # Format 2 has plans that were not.
    own: StoredBuild
    plans: list[StoredBuild]  # one for each of the trade's options


def waves_part(function_number: int) -> str:
    return f"{function_number}{WAVES_SUFFIX}"


def file_part(function_number: int, build: str, suffix: str) -> str:
    """`build` is a plan's place, or `OWN_BUILD`."""
    return f"{waves_part(function_number)}/{build}.{suffix}"
