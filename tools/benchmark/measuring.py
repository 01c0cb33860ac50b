"""The kernels, and how one run of llc or one POST is timed."""

import lzma
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tools.server import Server, running_server

CORPUS = {
    path.name.split(".")[0]: path
    for path in sorted((Path(__file__).parents[2] / "tests/data/corpus").iterdir())
}
LARGE = ("mechanism_20k", "kinetics_100k")
SCHEDULER_ALONE = "-run-pass=machine-scheduler"
TO_ASSEMBLY = "-start-before=machine-scheduler"


class Figure(NamedTuple):
    work: str
    measured: str
    target: str
    is_met: bool


def ratio_figure(
    work: str, ours: Sequence[float], theirs: Sequence[float], most: float, against: str = "llc"
) -> Figure:
    """Each has a time for each round. They take turns, since a machine's speed drifts."""
    we, llc = statistics.median(ours), statistics.median(theirs)
    return Figure(
        work,
        f"{we:.2f} s against {llc:.2f} s for {against}: {we / llc:.2f}",
        f"at most {most}",
        we / llc <= most,
    )


def kernel(name: str) -> bytes:
    return lzma.decompress(CORPUS[name].read_bytes())


@contextmanager
def fresh_server() -> Iterator[Server]:
    with (
        tempfile.TemporaryDirectory() as scratch,
        running_server(Path(scratch, "benchmark.db")) as server,
    ):
        yield server


def llc_seconds(name: str, action: str = SCHEDULER_ALONE) -> float | None:
    """None where llc rejects the file, which takes it no time at all."""
    with tempfile.NamedTemporaryFile(suffix=".mir") as source:
        source.write(kernel(name))
        source.flush()
        processor = CORPUS[name].name.split(".")[1]
        command = ["llc-22", f"-mcpu={processor}", action, "-o", "-", source.name]
        times = []
        for _ in range(1 if name in LARGE else 3):
            start = time.perf_counter()
            if subprocess.run(
                command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=False
            ).returncode:
                return None
            times.append(time.perf_counter() - start)
        return statistics.median(times)


def post_seconds(
    server: Server, source: bytes | str, policy: str = "auto", **options: str
) -> float:
    start = time.perf_counter()
    if (
        status := server.post(source, "kernel.mir", True, policy=policy, **options).status_code
    ) != 201:
        sys.exit(f"Expected a new analysis, got status {status}.")
    return time.perf_counter() - start
