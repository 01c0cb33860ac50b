"""Pair two sets of kernels by as much as tells them apart, and never by a guess."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import TypeVar

_Key = TypeVar("_Key", bound=Hashable)
_Item = TypeVar("_Item")


def pair_uniquely(
    old: Mapping[_Key, _Item],
    new: Mapping[_Key, _Item],
    likenesses: Iterable[Callable[[_Item], Hashable]],
) -> dict[_Key, _Key]:
    """For an old key, the new one. Each likeness in turn pairs those that it leaves no choice for."""
    partners: dict[_Key, _Key] = {}
    for likeness in likenesses:
        groups: dict[Hashable, tuple[list[_Key], list[_Key]]] = {}
        for side, (items, taken) in enumerate(((old, partners), (new, set(partners.values())))):
            for key, item in items.items():
                if key not in taken:
                    groups.setdefault(likeness(item), ([], []))[side].append(key)
        for ours, theirs in groups.values():
            if len(ours) == len(theirs) == 1:
                partners[ours[0]] = theirs[0]
    return partners
