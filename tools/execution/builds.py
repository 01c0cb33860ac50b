"""One generated kernel, run as clang builds it and as `optimize` does."""

import random
import re
from collections.abc import Iterator
from typing import NamedTuple

from rematviz.compilers.clang import Source
from rematviz.compilers.discovery import find_clangs, find_llcs
from rematviz.compilers.toolchain import Toolchain
from rematviz.inputs.run import Run
from rematviz.jobs.optimize import optimize_input
from rematviz_engine import Options
from rematviz_engine.explain.summary import Identity
from tools.execution.kernels import generate_kernel
from tools.execution.trials import VGPRS_AT_MOST_WAVES, ComputeTheSame, run_clang


class Build(NamedTuple):
    seed: int
    waves: int | None
    moved: set[str]  # opcodes
    is_same: bool


def crowded_kernel(clang: str, seed: int) -> str:
    """With a peak that takes it over what the most waves allow."""
    assembly = run_clang(clang, generate_kernel(seed, VGPRS_AT_MOST_WAVES))
    held_across = int(re.findall(r"; NumVgprs: (\d+)", assembly)[0]) - VGPRS_AT_MOST_WAVES
    too_many = random.Random(seed).randint(1, held_across * 3 // 4 + 1)
    return generate_kernel(seed, VGPRS_AT_MOST_WAVES - held_across + too_many)


def compare_builds(clang: str, seed: int, compute_the_same: ComputeTheSame) -> Iterator[Build]:
    """Nothing for a kernel that gains nothing, or does not even compute the same as itself."""
    source = crowded_kernel(clang, seed)
    clangs = find_clangs(clang)
    run = Run(
        options=Options(target="gfx1100", order="llc", clang_flags=("-nogpulib",)),
        toolchain=Toolchain(find_llcs(beside=clangs), clangs, reads_local_files=True),
    )
    optimization = optimize_input(Source("k.cl", source, "opencl"), run)
    own = run_clang(clang, source)
    for plan in optimization.finished_plans(Identity("k", "k")):
        is_same = compute_the_same(own, optimization.assembly(plan.combination), ".s")
        if is_same or compute_the_same(own, own, ".s"):
            changes = plan.combination.picks["k"].stage.program.changes
            moved = {
                row.shape.opcode
                for position, row in changes.items()
                if row and position != int(position)
            }
            yield Build(seed, plan.option.occupancy, moved, is_same)
