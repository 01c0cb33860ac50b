"""A first POST of each kernel against llc's time for it, and a worker's memory."""

import re
from collections.abc import Iterator
from math import inf
from pathlib import Path

from tools.benchmark.measuring import CORPUS, LARGE, Figure, fresh_server, kernel, llc_seconds, post_seconds
from tools.server import Server

_ROUNDS = 3


def peak_megabytes(server: Server) -> float:
    statuses = "".join(Path(f"/proc/{worker}/status").read_text() for worker in server.workers())
    return max(map(int, re.findall(r"VmHWM:\s*(\d+)", statuses))) * 1024 / 1e6


def analysis() -> Iterator[Figure]:
    """Each side's quickest of three rounds, taken in turns, since a shared machine's speed drifts."""
    theirs: dict[str, float] = {}
    ours: dict[str, float] = {}
    ours_as_llvm_22: dict[str, float] = {}  # The default policy makes more moves than llc-22 does.
    memory = 0.0
    for _ in range(_ROUNDS):
        with fresh_server() as server:
            for name in sorted(CORPUS, key=lambda name: name in LARGE):
                if seconds := llc_seconds(name):
                    theirs[name] = min(theirs.get(name, inf), seconds)
                    ours[name] = min(ours.get(name, inf), post_seconds(server, kernel(name)))
            memory = max(memory, peak_megabytes(server))
        with fresh_server() as server:
            post_seconds(server, kernel("poly_f32"))  # As above, the worker has started.
            for name in LARGE:
                seconds = post_seconds(server, kernel(name), policy="llvm-22")
                ours_as_llvm_22[name] = min(ours_as_llvm_22.get(name, inf), seconds)
    small = [name for name in theirs if name not in LARGE]

    def compare(work: str, names: list[str], most: float, timed: dict[str, float] = ours) -> Figure:
        we, llc = (sum(times[name] for name in names) for times in (timed, theirs))
        return Figure(
            work, f"{we:.2f} s against llc's {llc:.2f} s: {we / llc:.2f}", f"at most {most}", we / llc <= most
        )

    yield from (compare(f"{name} under llvm-22", [name], 0.3, ours_as_llvm_22) for name in LARGE)
    yield from (compare(name, [name], 0.3) for name in LARGE)
    yield compare(f"{len(small)} other kernels, summed", small, 1.5)
    yield Figure("a worker's peak memory on kinetics_100k", f"{memory:.0f} MB", "500 MB", memory <= 500)
