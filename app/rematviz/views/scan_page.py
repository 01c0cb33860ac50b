"""A project's page: the histogram of waves, and the rows that a sort and a filter leave."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from rematviz_engine.scan.changes import EFFECTS, ChangedKernel, Effect, ScanDiff
from rematviz_engine.scan.result import Kernel, Scan, limiter_of

Column = Literal[
    "kernel", "target", "waves", "limit", "vgprs", "agprs", "sgprs", "spills", "scratch", "lds"
]


@dataclass(frozen=True, slots=True)
class ScanQuery:
    sort: Column | None = None  # None ranks the worst first, after any that changed
    reverse: bool = False
    q: str = ""
    target: str = ""
    waves: int | None = None
    spilling: bool = False
    effect: Effect | None = None
    family: str = ""  # lists the instantiations of this template, which otherwise share a row


class Row(NamedTuple):
    number: int | None  # None for a kernel that is gone
    kernel: Kernel
    change: ChangedKernel | None = None
    folded: int = 0  # other instantiations, which the sort puts after this one


class Bar(NamedTuple):
    waves: int
    kernels: int
    spilling: int


# Each puts the worst first.
_SORT_KEYS: dict[Column, Callable[[Kernel], str | int | tuple[int, int]]] = {
    "kernel": lambda kernel: kernel.title.casefold(),
    "target": lambda kernel: kernel.target,
    "waves": lambda kernel: kernel.built.occupancy or 0,
    "limit": lambda kernel: limiter_of(kernel.built).casefold(),
    "vgprs": lambda kernel: -kernel.built.vgprs,
    "agprs": lambda kernel: -kernel.built.agprs,
    "sgprs": lambda kernel: -kernel.built.sgprs,
    "spills": lambda kernel: (-(kernel.built.vgpr_spills or 0), -kernel.spills),
    "scratch": lambda kernel: -kernel.built.scratch_bytes,
    "lds": lambda kernel: -kernel.built.lds_bytes,
}
ASCENDING: tuple[Column, ...] = ("kernel", "target", "waves", "limit")


def histogram(scan: Scan, target: str) -> list[Bar]:
    kernels = [each for each in scan.kernels if target in ("", each.target)]
    counts = Counter(each.built.occupancy or 0 for each in kernels)
    spilling = Counter(each.built.occupancy or 0 for each in kernels if each.is_spilling)
    shown = range(0 if counts[0] else 1, max(counts, default=0) + 1)
    return [Bar(waves, counts[waves], spilling[waves]) for waves in shown]


def matching_rows(scan: Scan, diff: ScanDiff | None, query: ScanQuery) -> list[Row]:
    words = query.q.casefold().split()
    rows = [row for row in _all_rows(scan, diff) if _matches(row, query, words)]
    if query.sort:
        key = _SORT_KEYS[query.sort]
        rows.sort(key=lambda row: key(row.kernel), reverse=query.reverse)
    return rows


def _all_rows(scan: Scan, diff: ScanDiff | None) -> list[Row]:
    changed = diff.changed if diff else []
    changes = {each.number: each for each in changed}
    rows = [Row(number, kernel, changes.get(number)) for number, kernel in enumerate(scan.kernels)]
    rows += (
        Row(None, Kernel(each.name, each.title, each.file, each.target, each.old), each)
        for each in changed
        if each.old and not each.new
    )
    rows.sort(key=lambda row: EFFECTS.index(row.change.effect) if row.change else len(EFFECTS))
    return rows


def _matches(row: Row, query: ScanQuery, words: Sequence[str]) -> bool:
    kernel = row.kernel
    if words:
        text = f"{kernel.title} {kernel.name} {kernel.variant} {kernel.file} {kernel.target}"
        if not all(word in text.casefold() for word in words):
            return False
    return (
        query.target in ("", kernel.target)
        and query.waves in (None, kernel.built.occupancy)
        and (not query.spilling or kernel.is_spilling)
        and query.effect in (None, row.change and row.change.effect)
        and (not query.family or query.family == kernel.family)
    )


def fold(rows: Sequence[Row]) -> list[Row]:
    """A kernel that changed keeps a row apart from those of its family that did not."""
    families: dict[tuple[str, Effect | None], list[Row]] = {}
    for row in rows:
        effect = row.change.effect if row.change else None
        families.setdefault((row.kernel.family, effect), []).append(row)
    return [first._replace(folded=len(rest)) for first, *rest in families.values()]
