"""Time and memory for ten times the input."""

import statistics
import time
import tracemalloc
from collections.abc import Iterator

from rematviz.store.format import pack_analysis
from rematviz_engine import Options, analyze
from tools.benchmark.measuring import Figure, fresh_server, post_seconds
from tools.benchmark.synthetic import DIMENSIONS, Dimension
from tools.server import Server

_PAIRS = {"auto": 5, "best": 3}  # by policy
_REST_SECONDS = 1.5


def rested_post_seconds(server: Server, source: str, policy: str) -> float:
    time.sleep(_REST_SECONDS)  # A small job must not pay for collecting the large one before it.
    return post_seconds(server, source, policy)


def allocated_bytes(source: str, policy: str) -> int:
    """The most that analysing and packing hold at once. A worker's size would hide this under its own."""
    tracemalloc.start()
    pack_analysis(analyze(source, Options(policy=policy)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def tenfold(server: Server, name: str, dimension: Dimension, policy: str) -> Figure:
    make, size, budget = dimension
    small, large = make(size), make(10 * size)
    pairs = (
        [rested_post_seconds(server, f"{each}# {run}\n", policy) for each in (small, large)]
        for run in range(_PAIRS[policy])
    )
    seconds = statistics.median(long / short for short, long in pairs)
    memory = allocated_bytes(large, policy) / allocated_bytes(small, policy)
    work = f"{size:,} to {10 * size:,} {name}" + ("" if policy == "auto" else f" under {policy}")
    measured = f"{seconds:.1f} times the time, {memory:.1f} times the memory"
    return Figure(work, measured, f"at most {budget}", max(seconds, memory) <= budget)


def scaling() -> Iterator[Figure]:
    with fresh_server() as server:
        for policy in _PAIRS:
            analyze(DIMENSIONS["blocks"].make(10), Options(policy=policy))  # loads the tables
            for name, dimension in DIMENSIONS.items():
                yield tenfold(server, name, dimension, policy)
