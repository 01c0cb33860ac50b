"""Two scans, kernel by kernel: helped, hurt, new and gone."""

import posixpath
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Literal

from msgspec import Struct

from rematviz_engine.compare.changes import Direction, built_trends, gains_as_built
from rematviz_engine.compare.pairing import pair_uniquely
from rematviz_engine.explain.built import figures_phrase
from rematviz_engine.explain.text import agreeing, join, listed, plural
from rematviz_engine.record.schema import Built
from rematviz_engine.scan.result import Kernel, Scan, Skipped, Specialization, badness

Effect = Literal["hurt", "helped", "changed", "new", "gone"]

EFFECTS: tuple[Effect, ...] = ("hurt", "new", "gone", "helped", "changed")  # in the order shown
_EFFECT_OF: dict[Direction, Effect] = {
    "worse": "hurt",
    "mixed": "hurt",
    "better": "helped",
    "neutral": "changed",
}

# The strictest first. Each is what two compiles of one Triton function may have in common.
SPECIALIZATION_TRAITS: Sequence[Callable[[Specialization], Hashable]] = (
    lambda each: (each.digest, *each.options.items()),
    lambda each: (each.arguments, *each.blocks, *each.options.items()),
    lambda each: each.digest,
    lambda each: (each.arguments, *each.blocks),
)


class ChangedKernel(Struct, frozen=True):
    """A kernel is `hurt` if it loses waves, spills more or has more scratch, whatever else it gains."""

    effect: Effect
    direction: Direction
    name: str
    title: str
    file: str
    target: str
    summary: str
    old: Built | None
    new: Built | None
    number: int | None = None  # its place among the new side's kernels, from 0


class Total(Struct, frozen=True):
    """Over the kernels that both sides have."""

    old: int
    new: int


class ScanDiff(Struct, frozen=True):
    message: str
    counts: dict[str, int]  # by effect, and `same`
    totals: dict[str, Total]
    changed: list[ChangedKernel]
    skipped: list[Skipped]


def _likenesses() -> Iterator[Callable[[Kernel], Hashable]]:
    yield lambda kernel: (kernel.name, kernel.target)
    for trait in SPECIALIZATION_TRAITS:

        def by_trait(
            kernel: Kernel, trait: Callable[[Specialization], Hashable] = trait
        ) -> Hashable:
            return (
                kernel.name,
                kernel.target,
                kernel.specialization and trait(kernel.specialization),
            )

        yield by_trait
    for depth in (64, 3, 2, 1):  # Two builds seldom lie in folders of one name.

        def by_file(kernel: Kernel, depth: int = depth) -> Hashable:
            tail = posixpath.normpath(kernel.file).split("/")[-depth:]
            return kernel.name, kernel.target, kernel.variant, *tail

        yield by_file


def pair(old: Sequence[Kernel], new: Sequence[Kernel]) -> dict[int, int]:
    """For the place of an old kernel, that of the new one."""
    partners = pair_uniquely(dict(enumerate(old)), dict(enumerate(new)), _likenesses())
    # Namesakes that nothing tells apart need no telling apart if their figures stayed.
    taken = set(partners.values())
    free: dict[Hashable, list[int]] = {}
    for place, kernel in enumerate(new):
        if place not in taken:
            free.setdefault(_with_figures(kernel), []).append(place)
    for place, kernel in enumerate(old):
        if place not in partners and (alike := free.get(_with_figures(kernel))):
            partners[place] = alike.pop()
    # Of those that are left, the worst goes with the worst, so that no loss hides as a new kernel.
    taken = set(partners.values())
    free = {}
    for place in sorted(set(range(len(new))) - taken, key=lambda at: badness(new[at])):
        free.setdefault(_without_figures(new[place]), []).append(place)
    for place in sorted(set(range(len(old))) - partners.keys(), key=lambda at: badness(old[at])):
        if namesakes := free.get(_without_figures(old[place])):
            partners[place] = namesakes.pop(0)
    return partners


def _without_figures(kernel: Kernel) -> Hashable:
    return kernel.name, kernel.target, kernel.variant


def _with_figures(kernel: Kernel) -> Hashable:
    return kernel.name, kernel.target, kernel.variant, kernel.spills, figures_phrase(kernel.built)


def _change(old: Kernel | None, new: Kernel | None, number: int | None) -> ChangedKernel | None:
    """None where no figure changes."""
    kernel = new or old
    assert kernel
    effect: Effect = "new" if new else "gone"
    direction: Direction = "neutral"
    summary = f"It {'has' if new else 'had'} {figures_phrase(kernel.built)}."
    if old and new:
        trends = built_trends(old.built, new.built)
        if not trends:
            return None
        gains = gains_as_built(old.built, new.built)
        if min(gains) < 0:
            direction = "mixed" if max(gains) > 0 else "worse"
        elif max(gains) > 0:
            direction = "better"
        effect = _EFFECT_OF[direction]
        summary = f"{trends[0].upper()}{trends[1:]}."
    sides = old.built if old else None, new.built if new else None
    names = kernel.name, kernel.title, kernel.file, kernel.target
    return ChangedKernel(effect, direction, *names, summary, *sides, number)


def compare_scans(old: Scan, new: Scan) -> ScanDiff:
    partners = pair(old.kernels, new.kernels)
    earlier = {theirs: old.kernels[ours] for ours, theirs in partners.items()}
    found = [_change(earlier.get(place), kernel, place) for place, kernel in enumerate(new.kernels)]
    found += (
        _change(kernel, None, None)
        for place, kernel in enumerate(old.kernels)
        if place not in partners
    )
    changed = sorted(filter(None, found), key=lambda each: EFFECTS.index(each.effect))
    effects = Counter(each.effect for each in changed)
    counts: dict[str, int] = {effect: effects[effect] for effect in EFFECTS}
    counts["same"] = found.count(None)

    pairs = [(kernel.built, new.kernels[place].built) for place, kernel in earlier.items()]
    totals = {
        name: Total(*(sum(getattr(each[side], name) or 0 for each in pairs) for side in (0, 1)))
        for name in ("occupancy", "vgprs", "vgpr_spills", "sgpr_spills", "scratch_bytes")
    }
    skipped = [
        Skipped(each.file, f"On the {side} side: {each.reason}")
        for side, scan in (("old", old), ("new", new))
        for each in scan.skipped
    ]
    return ScanDiff(_message(counts, len(pairs), skipped), counts, totals, changed, skipped)


def _message(counts: dict[str, int], paired: int, skipped: Sequence[Skipped]) -> str:
    shares = [
        f"{counts[effect]:,} {agreeing(counts[effect], 'is', 'are')} {effect}"
        for effect in ("hurt", "helped")
        if counts[effect]
    ]
    if not paired:
        outcome = "No kernel is on both sides."
    elif shares:
        outcome = f"Of {plural(paired, 'kernel')} on both sides, {listed(shares)}."
    elif counts["changed"]:
        outcome = f"None of {plural(paired, 'kernel')} on both sides is helped or hurt."
    else:
        outcome = f"No figure changes in the {plural(paired, 'kernel')} on both sides."
    lone = [
        f"{counts[effect]:,} {agreeing(counts[effect], 'is', 'are')} {effect}"
        for effect in ("new", "gone")
        if counts[effect]
    ]
    files = len({each.file for each in skipped})
    unread = f"The comparison is incomplete: {plural(files, 'file')} could not be read."
    return str(join([outcome, f"{listed(lone)}." if lone else "", unread if files else ""]))
