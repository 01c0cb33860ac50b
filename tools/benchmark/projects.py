"""Many kernels at once, beside clang and llvm-readelf."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from tools.benchmark.measuring import Figure

_ROUNDS = 3
_TARGET = "gfx90a"
_KERNEL = """
extern "C" __attribute__((global)) void k{0}(float *p, int n) {{
  int i = __builtin_amdgcn_workitem_id_x();
  float x = p[i];
  for (int j = 0; j < n; ++j) x = x * p[j] + {0};
  p[i] = x;
}}"""
_LONG_KERNEL = """
extern "C" __attribute__((global)) void k(float *p, int n) {
  float x = p[__builtin_amdgcn_workitem_id_x()];
  for (int j = 0; j < n; ++j)
#pragma unroll
    for (int k = 0; k < 1000; ++k) x = __builtin_fmaxf(x * x + k % 37 * 0.3f, p[j]);
  p[__builtin_amdgcn_workitem_id_x()] = x;
}"""
CLANG = ["clang-22", "-x", "hip", "-O3", "-nogpulib", "-nogpuinc", f"--offload-arch={_TARGET}"]
DEVICE = ["--cuda-device-only", "--no-gpu-bundle-output"]
_REMATVIZ = [sys.executable, "-m", "rematviz"]

_Command = Sequence[str | Path]


def _source(path: Path, numbers: range) -> Path:
    path.write_text("".join(map(_KERNEL.format, numbers)))
    return path


def _seconds(command: _Command, cache: str) -> float:
    start = time.perf_counter()
    environment = os.environ | {"XDG_CACHE_HOME": cache}
    subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def _medians(*commands: _Command) -> list[float]:
    """They take turns, and each round begins with nothing cached."""
    rounds = []
    for _ in range(_ROUNDS):
        with tempfile.TemporaryDirectory() as cache:
            rounds.append([_seconds(command, cache) for command in commands])
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def _figure(work: str, ours: float, whose: str, theirs: float, most: float) -> Figure:
    measured = f"{ours:.2f} s against {whose} {theirs:.2f} s: {ours / theirs:.2f}"
    return Figure(work, measured, f"at most {most}", ours / theirs <= most)


def one_file() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        source = _source(Path(scratch, "many.hip"), range(1000))
        fewer = _source(Path(scratch, "fewer.hip"), range(100))
        clang, scan, analyze, analyze_fewer = _medians(
            [*CLANG, *DEVICE, "-S", source, "-o", "-"],
            [*_REMATVIZ, "scan", source, "--target", _TARGET],
            [*_REMATVIZ, "analyze", source, "--target", _TARGET],
            [*_REMATVIZ, "analyze", fewer, "--target", _TARGET],
        )
    yield _figure("`scan` of 1,000 kernels in one file", scan, "clang's", clang, 1.5)
    yield _figure("`analyze` of the same", analyze, "clang's", clang, 3)
    yield _figure("the same against a tenth of it", analyze, "100 kernels'", analyze_fewer, 13)


def passes() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "long.hip")
        source.write_text(_LONG_KERNEL)
        command = [*_REMATVIZ, "analyze", str(source), "--target", _TARGET]
        plain, traced = _medians(command, [*command, "--passes"])
    yield _figure("`--passes` on 2,000 instructions", traced, "the plain analysis's", plain, 5)


def projects() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        sources = [_source(folder / f"{n}.hip", range(250 * n, 250 * n + 250)) for n in range(12)]
        database = folder / "compile_commands.json"
        entries = (
            {"directory": scratch, "file": each.name, "arguments": [*CLANG, "-c", each.name]}
            for each in sources
        )
        database.write_text(json.dumps(list(entries)))
        command = [*_REMATVIZ, "scan", str(database)]
        first, second = _medians(command, command)
        yield _figure("A second `scan` of 12 such files of 250", second, "the first's", first, 0.1)

        whole = _source(folder / "all.hip", range(10_000))
        binary, small = folder / "all.hsaco", folder / "one.hsaco"
        for source, built in ((whole, binary), (_source(folder / "one.hip", range(1)), small)):
            subprocess.run([*CLANG, *DEVICE, "-O1", "-c", source, "-o", built], check=True)
        readelf, scan, start_up = _medians(
            ["llvm-readelf-22", "--notes", binary],
            [*_REMATVIZ, "scan", binary],
            [*_REMATVIZ, "scan", small],
        )
    work = f"`scan` of a binary with 10,000 kernels, less {start_up:.2f} s of start-up"
    yield _figure(work, scan - start_up, "llvm-readelf's", readelf, 3)
