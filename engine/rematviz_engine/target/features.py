"""The subtarget features that any LLVM of ours knows."""

from collections.abc import Sequence
from functools import cache

from rematviz_engine.target.generated import load_table


@cache
def known_features() -> frozenset[str]:
    return frozenset(load_table("subtargets")["features"])


def is_on(name: str, features: Sequence[str], default: bool = False) -> bool:
    """The last mention wins."""
    for feature in reversed(features):
        if feature[1:] == name:
            return feature.startswith("+")
    return default
