"""The command with which a reader of the evidence gets the same result."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from rematviz.commands import analyze_command, flags_for
from rematviz.store.format import COMPILED_FORMS, Header
from rematviz.store.function import StoredFunction

_UNNAMED = ("pasted text", "standard input")
_SUFFIXES = {"hip": ".hip", "opencl": ".cl", "ir": ".ll", "bitcode": ".bc"}


class Invocation(NamedTuple):
    """What a command knows, and a stored analysis does not: where its files and compilers are."""

    path: str | None = None
    flags: Sequence[str] = ()


ON_A_SERVER = Invocation()


def reproduction(function: StoredFunction, invocation: Invocation, *asking: str) -> list[str]:
    """Lines for a shell. They name what `auto` stood for, which depends on the machine."""
    header = function.analysis.header
    summary = function.summary
    if header.plan_of:
        return []
    options = header.options
    named = summary.name if header.functions[1:] else options.function
    options = replace(options, policy=summary.policy, function=named)
    is_uncompiled = summary.order == "as-is" and not summary.checks and header.form not in COMPILED_FORMS
    order = "as-is" if is_uncompiled else options.order
    after = ["--after", "after.mir"] if header.has_after and "--after" not in invocation.flags else []
    flags = [*asking, *after, *invocation.flags, *flags_for(replace(options, order=order))]
    needs = [f"# The compiler was {summary.scheduler}."] if summary.scheduler else []
    return [*needs, analyze_command(invocation.path or _file_name(header), flags)]


def _file_name(header: Header) -> str:
    name = header.filename
    return f"kernel{_SUFFIXES.get(header.form, '.mir')}" if name in _UNNAMED else name
