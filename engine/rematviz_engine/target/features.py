"""The subtarget features that any LLVM of ours knows."""

from functools import cache

from rematviz_engine.target.generated import load_table


@cache
def known_features() -> frozenset[str]:
    return frozenset(load_table("subtargets")["features"])
