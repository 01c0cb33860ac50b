"""What `rematviz optimize` gets out of each kernel, and how long it takes."""

import json
import lzma
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from math import inf
from pathlib import Path
from typing import NamedTuple

import msgspec

from rematviz.render.templates import STATIC
from rematviz_engine.binary.assembly import read_assembly
from rematviz_engine.binary.metadata import BuiltKernel
from rematviz_engine.optimize.plans import OptimizedFunction, Preference, is_no_worse
from rematviz_engine.optimize.sentences import percent
from rematviz_engine.record.schema import Built
from tools.benchmark.measuring import CORPUS, Figure, ratio_figure
from tools.benchmark.projects import CLANG, DEVICE

_ANY = Preference(inf)
_OPTIMIZE = (sys.executable, "-m", "rematviz", "optimize")
_IR = {
    path.name.split(".")[0]: path for path in sorted((CORPUS["chem"].parents[1] / "ir").iterdir())
}
_FLAGS: tuple[list[str], ...] = (
    [],
    ["-disable-machine-licm"],
    ["-sink-insts-to-avoid-spills"],
    ["-amdgpu-use-amdgpu-trackers"],
    ["-amdgpu-sched-strategy=iterative-minreg"],
    ["-amdgpu-sched-strategy=iterative-maxocc"],
)
_ROUNDS = 3


def _figures(built: Built) -> str:
    return (
        f"{built.occupancy} ({built.scratch_bytes:,} B)"
        if built.scratch_bytes
        else str(built.occupancy)
    )


def _cells(answers: Iterable[tuple[Built, float]], own: Built, preference: Preference) -> str:
    """The best of them, with its price."""
    cheap = [
        each
        for each in answers
        if each[1] <= preference.max_added_work and is_no_worse(each[0], own)
    ]
    built, price = max(cheap, key=lambda each: preference.merit(*each), default=(own, 0))
    return (
        f"{_figures(built)}, +{percent(price)}"
        if preference.merit(built) > preference.merit(own)
        else ""
    )


def _optimize(path: Path, *flags: str) -> OptimizedFunction:
    printed = subprocess.check_output(
        [*_OPTIMIZE, path, "--json", *flags], stderr=subprocess.DEVNULL
    )
    return msgspec.convert(json.loads(printed)["functions"][0], OptimizedFunction)


def _best_single_flag(path: Path) -> int:
    ir = lzma.decompress(path.read_bytes())
    command = ["llc-22", "-O3", f"-mcpu={path.name.split('.')[1]}"]
    runs = (
        subprocess.run([*command, *flag], input=ir, capture_output=True, check=False)
        for flag in _FLAGS
    )
    firsts = (next(read_assembly(run.stdout.decode())) for run in runs if not run.returncode)
    own, *others = (each.built for each in firsts if isinstance(each, BuiltKernel))
    return max(
        each.occupancy or 0 for each in (own, *others) if each.scratch_bytes <= own.scratch_bytes
    )


def optimize_rows() -> Iterator[list[str]]:
    """The heading first. A cell is empty where nothing is gained."""
    yield [
        "Kernel",
        "Its own",
        "Best single flag",
        "Fix within 10%",
        "Any fix",
        "Plan within 10%",
        "Any plan",
    ]
    for name, path in _IR.items():
        function = _optimize(path, "--llc=llc-22")
        own = function.baseline
        fixes = [(fix.built, fix.added_work_percent) for fix in function.fixes if not fix.assumes]
        plans: list[tuple[Built, float]] = [
            (plan, plan.added_work_percent) for plan in function.options
        ]
        cells = (
            _cells(answers, own, cap) for answers in (fixes, plans) for cap in (Preference(), _ANY)
        )
        yield [name, _figures(own), str(_best_single_flag(path)), *cells]


class _Timed(NamedTuple):
    first_fix: float
    whole: float


def _timed(*command: str | Path) -> _Timed:
    start = time.perf_counter()
    first_fix = inf
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        for line in process.stderr or ():
            if line.startswith(b"Found: "):
                first_fix = min(first_fix, time.perf_counter() - start)
    if process.returncode:
        sys.exit(f"{command[0]} failed.")
    return _Timed(first_fix, time.perf_counter() - start)


def fixes() -> Iterator[Figure]:
    """MIR gets no fixes, so the same kernel as MIR takes the time of the plans alone."""
    with tempfile.TemporaryDirectory() as scratch:
        ir = Path(scratch, "chem.ll")
        ir.write_bytes(lzma.decompress(_IR["chem"].read_bytes()))
        lbm = (STATIC / "examples/lbm.hip").read_text()
        unrolled = Path(scratch, "unrolled.hip")  # 2,090 instructions
        unrolled.write_text(lbm.replace("  for (int z", "#pragma unroll 2\n  for (int z"))
        head, _, body = lbm.partition('extern "C"')
        sources = {count: Path(scratch, f"lbm{count}.hip") for count in (1, 10)}
        for count, path in sources.items():
            copies = (f'extern "C"{body}'.replace("lbm(", f"lbm{each}(") for each in range(count))
            path.write_text(head + "".join(copies))
        commands: list[list[str | Path]] = [
            [*CLANG, *DEVICE, "-S", "-o", "-", unrolled],
            [*_OPTIMIZE, ir],
            [*_OPTIMIZE, CORPUS["chem"]],
            [*_OPTIMIZE, sources[1], "--target=gfx90a"],
            [*_OPTIMIZE, sources[10], "--target=gfx90a"],
            [*_OPTIMIZE, unrolled, "--target=gfx90a"],
        ]
        rounds = [[_timed(*command) for command in commands] for _ in range(_ROUNDS)]
    clang, search, plans, one, ten, _whole = (
        [each.whole for each in runs] for runs in zip(*rounds, strict=True)
    )
    first = [each[-1].first_fix for each in rounds]
    yield ratio_figure("2,090 instructions, to the first fix", first, clang, 15, against="clang")
    yield ratio_figure("chem, fixes and plans", search, plans, 2, against="the plans alone")
    yield ratio_figure("`optimize` of ten copies of lbm in one file", ten, one, 10, against="one")
