"""Measure rematviz beside llc-22, and print Markdown tables. Linux only; run it on an idle machine.

    python -m tools.benchmark [analysis] [steps] [scaling] [load] [policies]

Our side is the wall time of a first POST to a running server, with order=as-is, checker and storing included.
"""

import argparse
import gc
import lzma
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from math import inf
from pathlib import Path

import httpx2

from rematviz.store.format import pack_analysis
from rematviz_engine import Options, analyze
from rematviz_engine.setup.policies import POLICIES
from tools.benchmark.synthetic import DIMENSIONS
from tools.server import Server, api_path, running_server

CORPUS = {path.name.split(".")[0]: path for path in sorted((Path(__file__).parents[2] / "tests/data/corpus").iterdir())}
LARGE = ("mechanism_20k", "kinetics_100k")
PARTIAL = {"HX-Request-Type": "partial"}

_ROUNDS = 3
_STEP_SAMPLES = 300
_CLIENTS = 20
_LOAD_SECONDS = 60
_THINK_SECONDS = 0.5

Rows = Iterator[tuple[str, str, str, bool]]  # what, measured, target, whether it is met


def kernel(name: str) -> bytes:
    return lzma.decompress(CORPUS[name].read_bytes())


@contextmanager
def fresh_server() -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as scratch, running_server(Path(scratch, "benchmark.db")) as server:
        yield server


def llc_seconds(name: str) -> float | None:
    """None where llc rejects the file, which takes it no time at all."""
    with tempfile.NamedTemporaryFile(suffix=".mir") as source:
        source.write(kernel(name))
        source.flush()
        processor = CORPUS[name].name.split(".")[1]
        command = ["llc-22", f"-mcpu={processor}", "-run-pass=machine-scheduler", "-o", "-", source.name]
        times = []
        for _ in range(1 if name in LARGE else 3):
            start = time.perf_counter()
            if subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=False).returncode:
                return None
            times.append(time.perf_counter() - start)
        return statistics.median(times)


def post_seconds(server: Server, source: bytes | str) -> float:
    start = time.perf_counter()
    if (status := server.post(source).status_code) != 201:
        sys.exit(f"Expected a new analysis, got status {status}.")
    return time.perf_counter() - start


def peak_megabytes(server: Server) -> float:
    statuses = (Path(f"/proc/{worker}/status").read_text() for worker in server.workers())
    return (
        max(int(kilobytes) for status in statuses for kilobytes in re.findall(r"VmHWM:\s*(\d+)", status)) * 1024 / 1e6
    )


def analysis() -> Rows:
    """Each side's quickest of three rounds, taken in turns, since a shared machine's speed drifts."""
    theirs: dict[str, float] = {}
    ours: dict[str, float] = {}
    memory = 0.0
    for _ in range(_ROUNDS):
        with fresh_server() as server:
            for name in sorted(CORPUS, key=lambda name: name in LARGE):
                if seconds := llc_seconds(name):
                    theirs[name] = min(theirs.get(name, inf), seconds)
                    ours[name] = min(ours.get(name, inf), post_seconds(server, kernel(name)))
            memory = max(memory, peak_megabytes(server))
    small = [name for name in theirs if name not in LARGE]
    for label, names, most in (
        *((name, [name], 0.3) for name in LARGE),
        (f"{len(small)} other kernels, summed", small, 1.5),
    ):
        we, llc = (sum(times[name] for name in names) for times in (ours, theirs))
        yield label, f"{we:.2f} s against llc's {llc:.2f} s: {we / llc:.2f}", f"at most {most}", we / llc <= most
    yield "a worker's peak memory on kinetics_100k", f"{memory:.0f} MB", "500 MB", memory <= 500


def sample_steps(server: Server, page: str) -> list[str]:
    """Half of them moves, which cost most; the others any step."""
    chance, steps = random.Random(0), f"{api_path(page)}/steps"
    total = server.client.get(steps, params={"limit": 1}).json()["total"]
    moves = [
        step["index"]
        for step in server.client.get(steps, params={"kind": "rematerialize", "limit": 1000}).json()["items"]
    ]
    indexes = (chance.choice(moves) if number % 2 else chance.randint(1, total) for number in range(_STEP_SAMPLES))
    return [f"{page}/steps/{index}" for index in indexes]


def step_seconds(client: httpx2.Client, path: str) -> float:
    start = time.perf_counter()
    client.get(path, headers=PARTIAL).raise_for_status()
    return time.perf_counter() - start


def p95_milliseconds(times: list[float]) -> float:
    return statistics.quantiles(times, n=20)[-1] * 1000


def steps() -> Rows:
    llc = (llc_seconds("poly_f64") or sys.exit("llc-22 rejects poly_f64.")) * 1000
    with tempfile.TemporaryDirectory() as scratch:
        with running_server(Path(scratch, "benchmark.db")) as server:
            large, small = (
                sample_steps(server, server.function_path(kernel(name))) for name in ("kinetics_100k", "poly_f32")
            )
        with running_server(Path(scratch, "benchmark.db")) as server:
            cold, warm, reference = (
                p95_milliseconds([step_seconds(server.client, path) for path in paths])
                for paths in (large, large, small)
            )
    target = f"under {llc:.0f} ms (llc on poly_f64), and at most twice {reference:.1f} ms (poly_f32)"
    for label, p95 in (("right after a restart", cold), ("later", warm)):
        yield f"a step of kinetics_100k, p95, {label}", f"{p95:.1f} ms", target, p95 < llc and p95 <= 2 * reference


def allocated_bytes(source: str) -> int:
    """The most that analysing and packing hold at once. A worker's size would hide this under its own."""
    tracemalloc.start()
    pack_analysis(analyze(source))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def scaling() -> Rows:
    analyze(DIMENSIONS["blocks"][0](10))  # loads the tables
    with fresh_server() as server:
        for name, (make, size) in DIMENSIONS.items():
            small, large = make(size), make(10 * size)
            runs = [[post_seconds(server, f"{source}# {run}\n") for source in (small, large)] for run in range(3)]
            seconds, memory = statistics.median(b / a for a, b in runs), allocated_bytes(large) / allocated_bytes(small)
            measured = f"{seconds:.1f} times the time, {memory:.1f} times the memory"
            yield f"{size:,} to {10 * size:,} {name}", measured, "at most 13", max(seconds, memory) <= 13


def load() -> Rows:
    with fresh_server() as server:
        source = kernel("kinetics_100k")
        paths = sample_steps(server, server.function_path(source))

        def step_for(seed: int, end: float) -> list[float]:
            chance, times = random.Random(seed), []
            with httpx2.Client(base_url=server.url, trust_env=False, timeout=60) as client:
                while time.monotonic() < end:
                    time.sleep(chance.uniform(0, 2 * _THINK_SECONDS))
                    times.append(step_seconds(client, chance.choice(paths)))
            return times

        def upload_for(seed: int, end: float) -> int:
            count = 0
            while time.monotonic() < end:
                post_seconds(server, source + f"# {seed} {count}\n".encode())
                count += 1
            return count

        def measure(uploaders: int) -> tuple[list[float], int]:
            end = time.monotonic() + _LOAD_SECONDS
            with ThreadPoolExecutor(_CLIENTS + uploaders) as pool:
                uploads = [pool.submit(upload_for, seed, end) for seed in range(uploaders)]
                clients = [pool.submit(step_for, seed, end) for seed in range(_CLIENTS)]
                return [each for client in clients for each in client.result()], sum(each.result() for each in uploads)

        (idle, _), (busy, uploads) = measure(0), measure(2)
    quiet, loaded = p95_milliseconds(idle), p95_milliseconds(busy)
    measured = f"{loaded:.0f} ms against {quiet:.0f} ms idle; {len(busy):,} steps, {uploads} uploads, no error"
    yield (
        f"step p95 of {_CLIENTS} clients beside two large uploads",
        measured,
        "at most 3 times idle",
        loaded <= 3 * quiet,
    )


def print_policies() -> None:
    """Waves, then +excess where the function spills. Times are the engine's CPU time."""
    print(
        "| Kernel | Before | "
        + " | ".join(POLICIES)
        + " | Default's time | best's time |\n"
        + "|---" * (len(POLICIES) + 4)
        + "|"
    )
    gc.disable()
    for name in CORPUS:
        source, cells, times = kernel(name).decode(), [], {}
        for policy in POLICIES:
            gc.collect()
            start = time.process_time()
            summary = analyze(source, Options(policy=policy)).records[0].summary
            times[policy] = time.process_time() - start
            waves, excess = (summary["occupancy"]["before"], summary["occupancy"]["after"]), summary["spill_excess"]
            before, after = (f"{each}{f' +{over}' * bool(over)}" for each, over in zip(waves, excess, strict=True))
            cells.append(after + " (broken)" * any(finding["severity"] == "error" for finding in summary["findings"]))
        print(
            f"| {name} | {before} | {' | '.join(cells)} | {times['llvm-24-6bc4aaf6']:.2f} s | {times['best']:.2f} s |",
            flush=True,
        )


SECTIONS: dict[str, Callable[[], Rows]] = {"analysis": analysis, "steps": steps, "scaling": scaling, "load": load}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help="default: all")
    chosen = parser.parse_args().sections or [*SECTIONS, "policies"]
    if unknown := set(chosen) - {*SECTIONS, "policies"}:
        parser.error(f"unknown section {unknown.pop()}")
    missed = 0
    if sections := [SECTIONS[name] for name in chosen if name in SECTIONS]:
        print("| Work | Measured | Target | Met |\n|---|---|---|---|")
    for what, measured, target, is_met in (row for section in sections for row in section()):
        missed += not is_met
        print(f"| {what} | {measured} | {target} | {'yes' if is_met else 'NO'} |", flush=True)
    if "policies" in chosen:
        print_policies()
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
