"""The path that anyone with a compiler takes, against llc's whole compile from the scheduler on."""

import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from tools.benchmark.measuring import (
    TO_ASSEMBLY,
    Figure,
    fresh_server,
    kernel,
    llc_seconds,
    post_seconds,
    ratio_figure,
)

_LARGE = "mechanism_20k"
_SMALL = "poly_f32_wg1024"  # 456 instructions
_ROUNDS = 3
_COMMANDS = 11


def compiled() -> Iterator[Figure]:
    times = defaultdict[str, list[float]](list)
    for _ in range(_ROUNDS):
        with fresh_server() as server:
            post_seconds(server, kernel("poly_f32"))  # The worker has started.
            times["llc"].append(llc_seconds(_LARGE, TO_ASSEMBLY) or 0)
            times["first"].append(post_seconds(server, kernel(_LARGE), order="llc"))
            times["policy"].append(
                post_seconds(server, kernel(_LARGE), order="llc", policy="llvm-23")
            )
            times["switch"].append(
                post_seconds(server, kernel(_LARGE), order="llc", enable="multi-region")
            )
    yield ratio_figure(f"{_LARGE} with a compiler, to `built`", times["first"], times["llc"], 1.4)
    yield ratio_figure("the same upload under another policy", times["policy"], times["llc"], 0.5)
    yield ratio_figure("the same upload with a switch", times["switch"], times["llc"], 0.5)
    yield _whole_command()


def _whole_command() -> Figure:
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "kernel.mir")
        path.write_bytes(kernel(_SMALL))
        command = [sys.executable, "-m", "rematviz", "analyze", str(path)]
        subprocess.run(
            [sys.executable, "-m", "compileall", "-q", "app", "engine"], check=True
        )  # as pip does
        for _ in range(_COMMANDS):
            start = time.perf_counter()
            subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
            ours.append(time.perf_counter() - start)
            theirs.append(llc_seconds(_SMALL, TO_ASSEMBLY) or 0)
    return ratio_figure(f"`rematviz analyze` on {_SMALL}, the whole process", ours, theirs, 5)
