"""A budget: a text file with what each kernel may not get worse than."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from rematviz_engine.errors import InputError, suggest
from rematviz_engine.explain.built import callee_spills_phrase, spilled_phrase
from rematviz_engine.record.schema import Built
from rematviz_engine.scan.result import Kernel

_HEADING = """\
# The budget of each kernel: its target, its name, the fewest waves, and the most spills and bytes of scratch.
# rematviz scan --budget fails when a kernel is worse than its line, or spills and has none.
# Take a figure off a line to leave it unchecked.
"""
_LONGEST_COMMENT = 100


class _Limit(NamedTuple):
    of: Callable[[Built], int | None]
    noun: str
    is_a_floor: bool = False


_LIMITS = {
    "waves": _Limit(lambda built: built.occupancy, "waves/EU", is_a_floor=True),
    "spills": _Limit(lambda built: built.vgpr_spills, "spilled VGPRs"),
    "sgpr-spills": _Limit(lambda built: built.sgpr_spills, "spilled SGPRs"),
    "scratch": _Limit(lambda built: built.scratch_bytes, "bytes of scratch"),
}


class Key(NamedTuple):
    """`variant` and `file` are there only where namesakes have other figures."""

    target: str
    name: str
    variant: str = ""
    file: str = ""


Budget = dict[Key, dict[str, int]]


def _keys_of(kernel: Kernel) -> list[Key]:
    """The widest first."""
    target, name = kernel.target, kernel.name
    if not kernel.specialization:
        return [Key(target, name), Key(target, name, file=kernel.file)]
    exact = f"{kernel.variant} {kernel.specialization.digest}"
    return [Key(target, name), Key(target, name, kernel.variant), Key(target, name, exact)]


def _figures(kernel: Kernel) -> dict[str, int]:
    found = {word: limit.of(kernel.built) for word, limit in _LIMITS.items()}
    return {word: figure for word, figure in found.items() if figure is not None}


def _entries(kernels: Sequence[Kernel], depth: int = 0) -> Iterator[tuple[Key, list[Kernel]]]:
    groups: dict[Key, list[Kernel]] = {}
    for kernel in kernels:
        groups.setdefault(_keys_of(kernel)[depth], []).append(kernel)
    for key, members in groups.items():
        differ = any(_figures(each) != _figures(members[0]) for each in members)
        if differ and all(_keys_of(each)[depth + 1 :] for each in members):
            yield from _entries(members, depth + 1)
        else:
            yield key, members


def write_budget(kernels: Sequence[Kernel]) -> str:
    """In the order of the names, so that a change shows as a small diff."""
    lines = []
    for key, members in sorted(_entries(kernels), key=lambda entry: (entry[0].name, entry[0])):
        words = [key.target, key.name]
        for word, limit in _LIMITS.items():
            if figures := [_figures(each)[word] for each in members if word in _figures(each)]:
                words.append(f"{word}={min(figures) if limit.is_a_floor else max(figures)}")
        words += (
            f"{word}={getattr(key, word)}" for word in ("variant", "file") if getattr(key, word)
        )
        label = " ".join(members[0].label.split())[:_LONGEST_COMMENT]
        lines.append(shlex.join(words) + (f"  # {label}" if label != key.name else ""))
    return _HEADING + "".join(f"{line}\n" for line in lines)


def read_budget(text: str) -> Budget:
    budget: Budget = {}
    for number, line in enumerate(text.splitlines(), 1):
        try:
            if words := shlex.split(line, comments=True):
                key, figures = _read_line(words)
                if key in budget:
                    raise ValueError(f"{key.name[:_LONGEST_COMMENT]} has a line already")
                budget[key] = figures
        except ValueError as error:
            message = f"The budget cannot be read: {str(error).rstrip('.')}."
            raise InputError(message, "syntax", number, excerpt=line) from None
    return budget


def _read_line(words: list[str]) -> tuple[Key, dict[str, int]]:
    if len(words) < 2 or "=" in words[0]:
        raise ValueError("a line starts with a target and a name")
    figures = {}
    qualifiers = {}
    for word, _, value in (each.partition("=") for each in words[2:]):
        if word in ("variant", "file"):
            qualifiers[word] = value
        elif word not in _LIMITS:
            raise ValueError(f"there is no figure {word[:40]}.{suggest(word, _LIMITS)}")
        elif not (value.isascii() and value.isdigit()):
            raise ValueError(f"give a whole number, as in {word}=4")
        else:
            figures[word] = int(value)
    return Key(words[0].lower(), words[1], **qualifiers), figures


class Verdict(NamedTuple):
    breaches: list[tuple[Kernel, str]]
    unjudged: list[tuple[Kernel, str]]
    unused: list[Key]  # lines that no kernel answers to


def check_budget(kernels: Sequence[Kernel], budget: Budget) -> Verdict:
    verdict = Verdict([], [], [])
    named = {(key.target, key.name) for key in budget}
    used = set()
    for kernel in kernels:
        key = next((each for each in reversed(_keys_of(kernel)) if each in budget), None)
        if key:
            used.add(key)
            _hold_to(kernel, budget[key], verdict)
        elif kernel.is_spilling:
            own = spilled_phrase(kernel.built)
            spills = f"it spills {own}" if own else callee_spills_phrase(kernel.built)
            verdict.breaches.append((kernel, f"{spills}, and has no line in the budget."))
        elif (kernel.target, kernel.name) in named:
            verdict.unjudged.append((kernel, "The budget has lines of its name, but none fits it."))
    verdict.unused.extend(key for key in budget if key not in used)
    return verdict


def _hold_to(kernel: Kernel, allowed: dict[str, int], verdict: Verdict) -> None:
    over = []
    for word, bound in allowed.items():
        limit = _LIMITS[word]
        figure = limit.of(kernel.built)
        if figure is None:
            verdict.unjudged.append((kernel, f"Its build does not state its {limit.noun}."))
        elif figure < bound if limit.is_a_floor else figure > bound:
            over.append(f"{figure:,} {limit.noun}, where the budget has {bound:,}")
    if over:
        verdict.breaches.append((kernel, f"{'; '.join(over)}."))
