"""What the user chose."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from rematviz_engine.errors import InputError, suggest
from rematviz_engine.target.limits import MAX_WORK_GROUP_SIZE, integers
from rematviz_engine.target.processors import CODE_NAMES, PROCESSORS

AUTO_POLICY = "auto"
DEFAULT_POLICY = AUTO_POLICY

_TRIPLE = re.compile(r"(amdgcn|amdgpu[0-9a-z.]{0,10})(-[A-Za-z0-9_.]{0,20}){0,3}")
_FEATURES = re.compile(r"[+-]?[A-Za-z0-9][A-Za-z0-9_.-]{0,60}")
_MOST_WAVES = max(processor.max_waves for processor in PROCESSORS.values())


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    """A setting left at None comes from the file, or is assumed; the result says which."""

    target: str | None = None
    triple: str | None = None
    features: str | None = None
    policy: str = DEFAULT_POLICY
    enable: tuple[str, ...] = ()
    disable: tuple[str, ...] = ()
    wave_size: int | None = None
    lds: int | None = None
    work_group_size: int | None = None
    waves_per_eu: str | None = None
    goal: int | None = None
    force: tuple[str, ...] = ()
    forbid: tuple[str, ...] = ()
    function: str | None = None
    replay: bool = False
    already_scheduled: bool = False
    llc_flags: tuple[str, ...] = ()
    versions: bool = False  # Also run each LLVM on each function.
    after_checks: str | None = None  # Replay the moves in the CHECK lines of this prefix.
    follow_compiler: bool = False  # Replay the compiler's moves, where they or their faults are not the policy's.
    run_line: int | None = None  # Follow this one of a test's llc commands, counting from 1.


def asks_for_a_policy(options: Options) -> bool:
    """And so for what the stage would do, and not for what a compiler did."""
    what_ifs = options.enable or options.disable or options.goal or options.force or options.forbid
    return options.policy != AUTO_POLICY or bool(what_ifs)


def check_options(options: Options) -> None:
    """All but the policy and its switches, and what depends on the function."""
    if options.target:
        parse_target(options.target)
    if options.triple:
        check_triple(options.triple)
    parse_features(options.features or "")
    _require(options.wave_size in (None, 32, 64), "The wave size must be 32 or 64.")
    _require(0 <= (options.lds or 0) < 2**32, "LDS must be a number of bytes.")
    _require(_within(options.work_group_size, MAX_WORK_GROUP_SIZE), "The work-group size must be from 1 to 1024.")
    _require(_within(options.goal, _MOST_WAVES), f"The goal must be from 1 to {_MOST_WAVES} waves.")
    _require(_is_wave_range(options.waves_per_eu), "Waves per EU must be MIN or MIN,MAX, such as 2,4.")
    _require(
        all(flag.startswith("-") for flag in options.llc_flags), "A flag for llc must be one word, as -NAME=VALUE."
    )
    _require(options.run_line is None or options.run_line >= 1, "RUN lines count from 1.")
    both = set(register_names(options.force)) & set(register_names(options.forbid))
    _require(not both, f"%{min(both, default='')} is both forced and forbidden.")


def register_names(given: Iterable[str]) -> list[str]:
    """Each once, and without its `%`."""
    return list(dict.fromkeys(name.removeprefix("%") for name in given))


def _require(is_valid: bool, message: str) -> None:
    if not is_valid:
        raise InputError(message, "invalid-option")


def _within(value: int | None, most: int) -> bool:
    return value is None or 1 <= value <= most


def _is_wave_range(text: str | None) -> bool:
    if text is None:
        return True
    waves = integers(text)
    return len(waves) in (1, 2) and 1 <= waves[0] <= waves[-1] <= _MOST_WAVES


class Target(NamedTuple):
    processor: str
    features: list[str]


def parse_target(target: str) -> Target:
    """`GFX90A:xnack+` gives `gfx90a` and `+xnack`."""
    name, *flags = target.strip().lower().split(":")
    name = CODE_NAMES.get(name, name)
    if name not in PROCESSORS:
        hint = suggest(name, PROCESSORS) or " Name one such as gfx90a."
        raise InputError(f"Unknown processor {name[:60]}.{hint}", "unknown-target")
    if not all(re.fullmatch(r"(xnack|sramecc)[+-]", flag) for flag in flags):
        raise InputError("A target takes only xnack and sramecc, as in gfx90a:xnack+.", "unknown-target")
    return Target(name, [flag[-1] + flag[:-1] for flag in flags])


def check_triple(triple: str) -> str:
    if not _TRIPLE.fullmatch(triple):
        message = f"{triple[:60]} is not an AMDGPU triple. Expected one such as amdgcn-amd-amdhsa."
        raise InputError(message, "unknown-target")
    return triple


def parse_features(features: str) -> list[str]:
    listed = [feature.strip() for feature in features.split(",") if feature.strip()]
    if len(listed) > 500 or not all(map(_FEATURES.fullmatch, listed)):
        raise InputError("Features must be a list such as +wavefrontsize64,-xnack.", "invalid-option")
    return [feature if feature[0] in "+-" else f"+{feature}" for feature in listed]
