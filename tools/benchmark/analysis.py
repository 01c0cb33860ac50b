"""A first POST of each kernel against llc's time for it, and a worker's memory."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from tools.benchmark.measuring import (
    CORPUS,
    LARGE,
    Figure,
    fresh_server,
    kernel,
    llc_seconds,
    post_seconds,
    ratio_figure,
)
from tools.server import Server

_ROUNDS = 3


def peak_megabytes(server: Server) -> float:
    statuses = "".join(Path(f"/proc/{worker}/status").read_text() for worker in server.workers())
    return max(map(int, re.findall(r"VmHWM:\s*(\d+)", statuses))) * 1024 / 1e6


def analysis() -> Iterator[Figure]:
    theirs = defaultdict[str, list[float]](list)
    ours = defaultdict[str, list[float]](list)
    ours_as_llvm_22 = defaultdict[str, list[float]](
        list
    )  # The default policy makes more moves than llc-22 does.
    memory = 0.0
    for _ in range(_ROUNDS):
        with fresh_server() as server:
            for name in sorted(CORPUS, key=lambda name: name in LARGE):
                if seconds := llc_seconds(name):
                    theirs[name].append(seconds)
                    ours[name].append(post_seconds(server, kernel(name)))
            memory = max(memory, peak_megabytes(server))
        with fresh_server() as server:
            post_seconds(server, kernel("poly_f32"))  # As above, the worker has started.
            for name in LARGE:
                ours_as_llvm_22[name].append(post_seconds(server, kernel(name), policy="llvm-22"))
    small = [name for name in theirs if name not in LARGE]

    def summed(times: dict[str, list[float]]) -> list[float]:
        return list(map(sum, zip(*(times[name] for name in small), strict=True)))

    for name in LARGE:
        yield ratio_figure(f"{name} as-is, under llvm-22", ours_as_llvm_22[name], theirs[name], 0.2)
        yield ratio_figure(f"{name} as-is", ours[name], theirs[name], 0.35)
    yield ratio_figure(
        f"{len(small)} other kernels as-is, summed", summed(ours), summed(theirs), 1.5
    )
    yield Figure(
        "a worker's peak memory on kinetics_100k", f"{memory:.0f} MB", "500 MB", memory <= 500
    )
