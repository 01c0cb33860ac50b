"""The `rematviz analyze` command that repeats an analysis."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from rematviz.compilers.source import SourceOptions
from rematviz_engine import Options
from rematviz_engine.facade.catalog import AUTO_POLICY

_FLAG_NAMES = {"llc_flags": "llc-flag"}


def flags_for(options: Options, order: str, source_options: SourceOptions) -> list[str]:
    """All but the compiler, whose place differs between machines. Those for clang come last."""
    chosen = {**asdict(options), "order": order, "language": source_options.language}
    flags = [word for name, value in chosen.items() for word in _words(name, value)]
    return [*flags, "--", *source_options.flags] if source_options.flags else flags


def _words(name: str, value: object) -> Iterator[str]:
    flag = f"--{_FLAG_NAMES.get(name, name.replace('_', '-'))}"
    if value is True:
        yield flag
    elif isinstance(value, tuple):
        yield from (word for each in value for word in _words(name, each))
    elif value is not None and value is not False and (name not in ("policy", "order") or value != AUTO_POLICY):
        yield from [f"{flag}={value}"] if str(value).startswith("-") else [flag, str(value)]


def analyze_command(file: str, flags: Sequence[str]) -> str:
    path = f"./{file}" if file.startswith("-") else file
    return shlex.join(["rematviz", "analyze", path, *flags])
