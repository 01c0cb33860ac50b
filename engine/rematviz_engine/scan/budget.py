"""A budget: a text file with what each kernel may not get worse than."""

import shlex
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from rematviz_engine.errors import InputError, suggest
from rematviz_engine.explain.built import callee_spills_phrase, spilled_phrase
from rematviz_engine.record.schema import Built
from rematviz_engine.scan.result import Kernel, badness

_HEADING = """\
# The budget of each kernel: its target, its name, the fewest waves, and the most spills and bytes of scratch.
# rematviz scan --budget fails when a kernel is worse than its line, or spills and has none.
# Take a figure off a line to leave it unchecked.
"""
_PERHAPS_RENAMED = (
    "It has no line in the budget, while a line there has no kernel, so it may have been renamed. "
    "Compare its figures with that line, and write the budget again."
)
_LONGEST_COMMENT = 100
_QUALIFIERS = ("variant", "file", "rank")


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
    """The last three are there only where namesakes have other figures. `rank` counts from the worst."""

    target: str
    name: str
    variant: str = ""
    file: str = ""
    rank: str = ""


Budget = dict[Key, dict[str, int]]


class _Keyed(NamedTuple):
    kernel: Kernel
    keys: list[Key]  # the widest first


def _with_keys(kernels: Sequence[Kernel]) -> list[_Keyed]:
    """Static kernels of one name can lie in one library, where only their figures tell them apart."""
    ranks = Counter[Key]()
    keyed = []
    for kernel in sorted(kernels, key=badness):
        wide = Key(kernel.target, kernel.name)
        ranks[wide] += 1
        keys = [wide._replace(file=kernel.file), wide._replace(rank=str(ranks[wide]))]
        if kernel.specialization:
            exact = f"{kernel.variant} {kernel.specialization.digest}"
            keys = [wide._replace(variant=each) for each in (kernel.variant, exact)]
        keyed.append(_Keyed(kernel, [wide, *keys]))
    return keyed


def _figures(kernel: Kernel) -> dict[str, int]:
    found = {word: limit.of(kernel.built) for word, limit in _LIMITS.items()}
    return {word: figure for word, figure in found.items() if figure is not None}


def _entries(keyed: Sequence[_Keyed], depth: int = 0) -> Iterator[tuple[Key, list[Kernel]]]:
    groups: dict[Key, list[_Keyed]] = {}
    for each in keyed:
        groups.setdefault(each.keys[depth], []).append(each)
    for key, members in groups.items():
        kernels = [each.kernel for each in members]
        if members[0].keys[depth + 1 :] and any(
            _figures(each) != _figures(kernels[0]) for each in kernels
        ):
            yield from _entries(members, depth + 1)
        else:
            yield key, kernels


def write_budget(kernels: Sequence[Kernel]) -> str:
    """In the order of the names, so that a change shows as a small diff."""
    lines = []
    for key, members in sorted(
        _entries(_with_keys(kernels)), key=lambda entry: (entry[0].name, entry[0])
    ):
        words = [key.target, key.name]
        for word, limit in _LIMITS.items():
            if figures := [_figures(each)[word] for each in members if word in _figures(each)]:
                words.append(f"{word}={min(figures) if limit.is_a_floor else max(figures)}")
        words += (f"{word}={getattr(key, word)}" for word in _QUALIFIERS if getattr(key, word))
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
            said = str(error)
            message = f"The budget cannot be read: {said}{'' if said.endswith(('.', '?')) else '.'}"
            raise InputError(message, "syntax", number, excerpt=line) from None
    return budget


def _read_line(words: list[str]) -> tuple[Key, dict[str, int]]:
    if len(words) < 2 or "=" in words[0]:
        raise ValueError("a line starts with a target and a name")
    figures = {}
    qualifiers = {}
    for word, _, value in (each.partition("=") for each in words[2:]):
        if word in _QUALIFIERS:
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
    unlisted = []
    for kernel, keys in _with_keys(kernels):
        key = next((each for each in reversed(keys) if each in budget), None)
        if key:
            used.add(key)
            _hold_to(kernel, budget[key], verdict)
        elif kernel.is_spilling:
            own = spilled_phrase(kernel.built)
            spills = f"it spills {own}" if own else callee_spills_phrase(kernel.built)
            verdict.breaches.append((kernel, f"{spills}, and has no line in the budget."))
        elif (kernel.target, kernel.name) in named:
            verdict.unjudged.append((kernel, "The budget has lines of its name, but none fits it."))
        else:
            unlisted.append(kernel)
    verdict.unused.extend(key for key in budget if key not in used)
    # A C++ kernel gets another symbol with each new parameter, and must not escape its line so.
    bereft = {key.target for key in verdict.unused}
    verdict.unjudged.extend(
        (kernel, _PERHAPS_RENAMED) for kernel in unlisted if kernel.target in bereft
    )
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
