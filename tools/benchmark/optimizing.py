"""What `rematviz optimize` gets out of each kernel, and the wall time of that command."""

import json
import lzma
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from rematviz_engine.optimize.plans import OptimizedFunction, Preference
from rematviz_engine.optimize.sentences import percent
from rematviz_engine.record.schema import Built
from tools.benchmark.measuring import CORPUS

_ANY = Preference(100)


def _figures(built: Built) -> str:
    return (
        f"{built.occupancy} ({built.scratch_bytes:,} B)"
        if built.scratch_bytes
        else str(built.occupancy)
    )


def _best_within(function: OptimizedFunction, preference: Preference) -> list[str]:
    chosen = preference.choose(function)
    if chosen is None:
        return ["the same", ""]
    option = function.options[chosen]
    return [_figures(option), percent(option.added_work_percent)]


def optimize_rows() -> Iterator[list[str]]:
    """The heading first. Each output is an object, so it has been assembled."""
    yield [
        "Kernel",
        "The compiler's own",
        "Within 10%",
        "Added work",
        "Within 100%",
        "Added work",
        "Time",
    ]
    with tempfile.TemporaryDirectory() as scratch:
        for name, path in CORPUS.items():
            flags = [
                "--json",
                f"--max-added-work={_ANY.max_added_work}",
                "-o",
                str(Path(scratch, "out.o")),
            ]
            if b"@global_smem" in lzma.decompress(
                path.read_bytes()
            ):  # Triton's MIR does not hold its LDS.
                flags.append("--lds=0")
            start = time.perf_counter()
            printed = subprocess.check_output(
                [sys.executable, "-m", "rematviz", "optimize", path, *flags]
            )
            seconds = f"{time.perf_counter() - start:.0f} s"
            function = json.loads(printed)["functions"][0]
            own = _figures(function["baseline"])
            yield [
                name,
                own,
                *_best_within(function, Preference()),
                *_best_within(function, _ANY),
                seconds,
            ]
