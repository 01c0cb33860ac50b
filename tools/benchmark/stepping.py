"""How long a step's partial takes: alone, and for many clients beside large uploads."""

import random
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2

from tools.benchmark.measuring import Figure, fresh_server, kernel, llc_seconds, post_seconds
from tools.server import Server, api_path, running_server

_PARTIAL = {"HX-Request-Type": "partial"}
_STEP_SAMPLES = 300
_WAITING_CLIENTS = 20
_DELAY_SECONDS = 2
_CLIENTS = 20
_LOAD_SECONDS = 60
_THINK_SECONDS = 0.5


def sample_steps(server: Server, page: str) -> list[str]:
    """Half of them moves, which cost most; the others any step."""
    chance, steps = random.Random(0), f"{api_path(page)}/steps"
    total = server.client.get(steps, params={"limit": 1}).json()["total"]
    listed = server.client.get(steps, params={"kind": "rematerialize", "limit": 1000}).json()[
        "items"
    ]
    moves = [step["index"] for step in listed]
    indexes = (
        chance.choice(moves) if number % 2 else chance.randint(1, total)
        for number in range(_STEP_SAMPLES)
    )
    return [f"{page}/steps/{index}" for index in indexes]


def step_seconds(client: httpx2.Client, path: str) -> float:
    start = time.perf_counter()
    client.get(path, headers=_PARTIAL).raise_for_status()
    return time.perf_counter() - start


def p95_milliseconds(times: list[float]) -> float:
    return statistics.quantiles(times, n=20)[-1] * 1000


def steps() -> Iterator[Figure]:
    llc = (llc_seconds("poly_f64") or sys.exit("llc-22 rejects poly_f64.")) * 1000
    with tempfile.TemporaryDirectory() as scratch:
        with running_server(Path(scratch, "benchmark.db")) as server:
            large, small = (
                sample_steps(server, server.function_path(kernel(name)))
                for name in ("kinetics_100k", "poly_f32")
            )
        with running_server(Path(scratch, "benchmark.db")) as server:
            cold, warm, reference = (
                p95_milliseconds([step_seconds(server.client, path) for path in paths])
                for paths in (large, large, small)
            )
    target = (
        f"under {llc:.0f} ms (llc on poly_f64), and at most twice {reference:.1f} ms (poly_f32)"
    )
    for label, p95 in (("right after a restart", cold), ("later", warm)):
        is_met = p95 < llc and p95 <= 2 * reference
        yield Figure(f"a step of kinetics_100k, p95, {label}", f"{p95:.1f} ms", target, is_met)


def live_map() -> Iterator[Figure]:
    with fresh_server() as server:
        page = server.function_path(kernel("kinetics_100k"))
        for label, path in (("page", page), ("JSON", api_path(page))):
            start = time.perf_counter()
            size = len(server.client.get(f"{path}/map").raise_for_status().content)
            measured = f"{size / 1000:.0f} KB in {time.perf_counter() - start:.2f} s"
            yield Figure(f"the map of kinetics_100k, {label}", measured, "300 KB", size < 300_000)


def load() -> Iterator[Figure]:
    with fresh_server() as server:
        source = kernel("kinetics_100k")
        paths = sample_steps(server, server.function_path(source))
        for (
            path
        ) in paths:  # A cold cache would raise the idle figure, and so flatter the comparison.
            step_seconds(server.client, path)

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
                return [each for client in clients for each in client.result()], sum(
                    each.result() for each in uploads
                )

        (idle, _), (busy, uploads) = measure(0), measure(2)
    quiet, loaded = p95_milliseconds(idle), p95_milliseconds(busy)
    measured = f"{loaded:.0f} ms against {quiet:.0f} ms idle; {len(busy):,} steps, {uploads} uploads, no error"
    work = f"step p95 of {_CLIENTS} clients beside two large uploads"
    yield Figure(work, measured, "at most 3 times idle", loaded <= 3 * quiet)


def waiting() -> Iterator[Figure]:
    """Each client polls as the page does: a second after its last answer, which comes 2 s late."""
    with fresh_server() as server:
        source = kernel("mechanism_20k")
        ids = [
            server.post(each).json()["id"]
            for each in (source, source.replace(b"S_ENDPGM 0", b"S_ENDPGM 1"))
        ]

        def wait_for_result() -> float:
            start = time.monotonic()
            with httpx2.Client(base_url=server.url, trust_env=False, timeout=60) as client:
                while (
                    client.get(f"/compare/{ids[0]}/{ids[1]}").raise_for_status().status_code == 202
                ):
                    time.sleep(_DELAY_SECONDS + 1)
            return time.monotonic() - start + _DELAY_SECONDS

        def landing() -> float:
            time.sleep(0.05)
            return step_seconds(server.client, "/")

        idle = [landing() for _ in range(40)]
        with ThreadPoolExecutor(_WAITING_CLIENTS) as pool:
            clients = [pool.submit(wait_for_result) for _ in range(_WAITING_CLIENTS)]
            busy = [landing()]
            while not all(client.done() for client in clients):
                busy.append(landing())
    quiet, loaded = (1000 * statistics.median(times) for times in (idle, busy))
    last = max(client.result() for client in clients)
    measured = (
        f"{loaded:.1f} ms against {quiet:.1f} ms idle, and {1000 * max(busy):.0f} ms at worst; "
        f"the last result after {last:.0f} s"
    )
    work = f"`/` while {_WAITING_CLIENTS} clients wait for a comparison of mechanism_20k"
    yield Figure(work, measured, "at most 3 times idle", loaded <= 3 * quiet)
