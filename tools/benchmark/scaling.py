"""Time and memory for ten times the input."""

import statistics
import time
import tracemalloc
from collections.abc import Iterator

from rematviz.store.format import pack_analysis
from rematviz_engine import analyze
from tools.benchmark.measuring import Figure, fresh_server, post_seconds
from tools.benchmark.synthetic import DIMENSIONS
from tools.server import Server

_PAIRS = 5
_REST_SECONDS = 1.5


def rested_post_seconds(server: Server, source: str) -> float:
    time.sleep(_REST_SECONDS)  # A small job must not pay for collecting the large one before it.
    return post_seconds(server, source)


def allocated_bytes(source: str) -> int:
    """The most that analysing and packing hold at once. A worker's size would hide this under its own."""
    tracemalloc.start()
    pack_analysis(analyze(source))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def scaling() -> Iterator[Figure]:
    analyze(DIMENSIONS["blocks"][0](10))  # loads the tables
    with fresh_server() as server:
        for name, (make, size) in DIMENSIONS.items():
            small, large = make(size), make(10 * size)
            pairs = (
                [rested_post_seconds(server, f"{each}# {run}\n") for each in (small, large)] for run in range(_PAIRS)
            )
            seconds = statistics.median(long / short for short, long in pairs)
            memory = allocated_bytes(large) / allocated_bytes(small)
            measured = f"{seconds:.1f} times the time, {memory:.1f} times the memory"
            yield Figure(f"{size:,} to {10 * size:,} {name}", measured, "at most 13", max(seconds, memory) <= 13)
