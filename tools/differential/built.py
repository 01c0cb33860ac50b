"""Hold `built` against a direct compile, which shares no code with the product.

python -m tools.differential.built --seed 1 --count 40 kernels/*.hip -- -Iinclude
"""

import argparse
import json
import random
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

TARGETS = (
    "gfx803",
    "gfx900",
    "gfx908",
    "gfx90a",
    "gfx942",
    "gfx950",
    "gfx1030",
    "gfx1100",
    "gfx1201",
)
LEVELS = ("-O0", "-O1", "-O2", "-Os", "-O3", "-O3")
FLAGS = (
    (),
    ("-g",),
    ("-ffast-math",),
    ("-ffp-contract=off",),
    ("-fno-slp-vectorize",),
    ("-mllvm", "-amdgpu-sched-strategy=max-ilp"),
    ("-mllvm=-amdgpu-schedule-relaxed-occupancy",),
    ("-Xclang", "-mllvm", "-Xclang", "-enable-misched=false"),
)

_COMMENTS = {
    "vgprs": "NumVgprs",
    "agprs": "NumAgprs",
    "sgprs": "TotalNumSgprs",
    "scratch_bytes": "ScratchSize",
    "lds_bytes": "LDSByteSize",
    "compiler_occupancy": "Occupancy",
}
_METADATA = {"vgpr_spills": "vgpr_spill_count", "sgpr_spills": "sgpr_spill_count"}

Figures = dict[str, int]


class Trial(NamedTuple):
    path: Path
    target: str
    flags: tuple[str, ...]


class Outcome(NamedTuple):
    expected: dict[str, Figures]  # by kernel; none if clang refuses
    differences: list[str]
    undefined: list[str]  # kernels that call what nothing defines, and so have no figure


def draw_trials(
    paths: Sequence[Path], seed: int, count: int, flags: Sequence[str] = ()
) -> list[Trial]:
    """The files take turns."""
    choose = random.Random(seed).choice
    return [
        Trial(paths[index % len(paths)], choose(TARGETS), (choose(LEVELS), *choose(FLAGS), *flags))
        for index in range(count)
    ]


def compile_directly(clang: str, trial: Trial) -> str:
    if trial.path.suffix == ".cl":
        device = ["--target=amdgcn-amd-amdhsa", f"-mcpu={trial.target}"]
    else:
        device = ["-x", "hip", "--cuda-device-only", f"--offload-arch={trial.target}"]
    command = [clang, *device, *trial.flags, "-S", "-o", "-", str(trial.path)]
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout


def figures_by_kernel(assembly: str) -> dict[str, Figures]:
    """A figure that the assembly gives as an expression is left out."""
    figures: dict[str, Figures] = {}
    for name, after in re.findall(r"\.amdhsa_kernel (\S+)(.*?; COMPUTE_PGM_RSRC2)", assembly, re.S):
        stated = {
            key: re.search(rf"; {comment}: (\d+)(?: bytes.*)?\n", after)
            for key, comment in _COMMENTS.items()
        }
        figures[name] = {key: int(found[1]) for key, found in stated.items() if found}
    for entry in assembly.partition("amdhsa.kernels:")[2].split("\n  - ")[1:]:
        if symbol := re.search(r"\.symbol: +(\S+)\.kd", entry):
            stated = {
                key: re.search(rf"\.{field}: +(\d+)", entry) for key, field in _METADATA.items()
            }
            figures[symbol[1]] |= {key: int(found[1]) for key, found in stated.items() if found}
    return figures


def compare(clang: str, trial: Trial) -> Outcome:
    expected = figures_by_kernel(compile_directly(clang, trial))
    if not expected:
        return Outcome({}, [], [])
    analyze = [
        sys.executable,
        "-m",
        "rematviz",
        "analyze",
        "--json",
        "--clang",
        clang,
        "--target",
        trial.target,
    ]
    run = subprocess.run(
        [*analyze, trial.path, "--", *trial.flags], capture_output=True, text=True, check=False
    )
    functions = {each["name"]: each for each in json.loads(run.stdout or "{}").get("functions", [])}
    outcome = Outcome(expected, [], [])
    for name, figures in expected.items():
        function = functions.get(name, {"built": None, "findings": []})
        built = function["built"] or {}
        if not built and any(
            finding["code"] == "undefined-callee" for finding in function["findings"]
        ):
            outcome.undefined.append(name)
        elif not built.items() >= figures.items():
            outcome.differences.append(
                f"{name}: clang has {figures}, and we have {built or run.stderr[-300:]}"
            )
    return outcome


def main() -> int:
    words, flags = sys.argv[1:], []
    if "--" in words:
        words, flags = words[: words.index("--")], words[words.index("--") + 1 :]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=40)
    parser.add_argument("--clang", default="clang-22")
    arguments = parser.parse_args(words)
    differences = 0
    for trial in draw_trials(arguments.paths, arguments.seed, arguments.count, flags):
        outcome = compare(arguments.clang, trial)
        spilling = sum(
            bool(each.get("vgpr_spills") or each.get("sgpr_spills"))
            for each in outcome.expected.values()
        )
        counts = (
            f"{len(outcome.expected)} kernels, {spilling} spilling, {len(outcome.undefined)} "
            "with undefined callees"
        )
        print(
            trial.path,
            trial.target,
            *trial.flags,
            f": {counts}, {len(outcome.differences)} differ",
            flush=True,
        )
        print(*outcome.differences, sep="\n", end="\n" if outcome.differences else "")
        differences += len(outcome.differences)
    return 1 if differences else 0


if __name__ == "__main__":
    sys.exit(main())
