"""Options as flags, and the `rematviz analyze` command that repeats an analysis."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace

from rematviz_engine import Options
from rematviz_engine.options.options import ABOUT, AUTO_POLICY
from rematviz_engine.remat.policy_table import POLICIES
from rematviz_engine.remat.stage_input import Switch
from rematviz_engine.target.processors import PROCESSORS


def flag_of(option: str) -> str:
    return "--llc-flag" if option == "llc_flags" else f"--{option.replace('_', '-')}"


NAMES_OF: dict[str, Iterable[str]] = {
    "target": PROCESSORS,
    "policy": (AUTO_POLICY, *POLICIES),
    "enable": Switch,
    "disable": Switch,
}


def help_of(option: str) -> str:
    among = f" One of {', '.join(NAMES_OF[option])}." if option in ("policy", "enable") else ""
    return ABOUT[option].help + among


def flags_for(options: Options) -> list[str]:
    """All but the compiler, whose place differs between machines. Those for clang come last."""
    chosen = asdict(replace(options, compiler=None, clang_flags=()))
    flags = [word for name, value in chosen.items() for word in _words(name, value)]
    return [*flags, "--", *options.clang_flags] if options.clang_flags else flags


def _words(name: str, value: object) -> Iterator[str]:
    flag = flag_of(name)
    if value is True:
        yield flag
    elif isinstance(value, tuple):
        yield from (word for each in value for word in _words(name, each))
    elif (
        value is not None
        and value is not False
        and (name not in ("policy", "order") or value != AUTO_POLICY)
    ):
        yield from [f"{flag}={value}"] if str(value).startswith("-") else [flag, str(value)]


def compiler_flags(llcs: Sequence[str], clang: str | None) -> list[str]:
    flags = [word for llc in llcs for word in ("--llc", llc)]
    return [*flags, "--clang", clang] if clang else flags


def analyze_command(file: str, flags: Sequence[str]) -> str:
    path = f"./{file}" if file.startswith("-") else file
    return shlex.join(["rematviz", "analyze", path, *flags])
