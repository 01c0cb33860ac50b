"""One generated kernel, run before and after `best`'s moves, and before and after moves forced at random."""

import random
import re
import subprocess
from collections.abc import Callable, Iterator
from typing import NamedTuple

from rematviz_engine import Options, analyze
from rematviz_engine.record.function_record import RegisterRecord
from tools.execution.kernels import generate_kernel

_CLANG_FLAGS = "-x cl --target=amdgcn-amd-amdhsa -mcpu=gfx1100 -nogpulib -O3 -S -w"
VGPRS_AT_MOST_WAVES = 96
_SGPRS_WITHOUT_SPILLING = 106
_FORCED_MOVES = 3
_TUPLE_SIZES = (32, 16, 8, 4, 2, 1)

ComputeTheSame = Callable[
    [str, str, str], bool
]  # of two versions of a kernel, and the suffix that their files take


class Trial(NamedTuple):
    seed: int
    forced: str | None  # None for the moves of `best`
    findings: list[str]  # the checker's
    is_same: bool


def run_clang(clang: str, source: str, *flags: str) -> str:
    command = [clang, *_CLANG_FLAGS.split(), *flags, "-o", "-", "-"]
    return subprocess.run(
        command, input=source, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def compile_kernel(clang: str, seed: int) -> str:
    mir = run_clang(clang, generate_kernel(seed), "-mllvm", "-stop-before=machine-scheduler")
    # llc reads neither of these as it prints them.
    mir = re.sub(r"(implicit(?:-def)?(?: \w+)*) \$vcc_lo\b", r"\1 $vcc", mir)
    return re.sub(r"(?m)^ +(noSignedZerosFPMath|savePoint|restorePoint):.*\n", "", mir)


def with_ballast(mir: str, registers: int, single: str = "vgpr_32", tuples: str = "vreg") -> str:
    """That many more are live from the first instruction to the last."""
    classes = []
    for size in _TUPLE_SIZES:
        count, registers = divmod(registers, size)
        classes += [single if size == 1 else f"{tuples}_{32 * size}"] * count
    defs = "".join(f", implicit-def %ballast{number}:{name}" for number, name in enumerate(classes))
    uses = "".join(f", implicit %ballast{number}" for number in range(len(classes)))
    head, body = mir.split("\nbody:", 1)
    body = re.sub(r"(?m)^( +)(?=%\d+\S* = )", rf"\1S_NOP 0{defs}\n\1", body, count=1)
    return f"{head}\nbody:{body.replace('S_ENDPGM 0', f'S_ENDPGM 0{uses}', 1)}"


def run_trials(clang: str, seed: int, compute_the_same: ComputeTheSame) -> Iterator[Trial]:
    """Nothing for a kernel that does not even compute the same as itself."""
    chance = random.Random(seed)
    mir = compile_kernel(clang, seed)
    if not compute_the_same(mir, mir, ".mir"):
        return

    def trial(source: str, forced: str | None = None) -> Iterator[Trial]:
        analysis = analyze(
            source, Options(policy="best", force=(f"%{forced}@k",) if forced else ())
        )
        summary = analysis.records[0].summary
        if summary.moved:
            findings = [finding.code for finding in summary.findings if finding.step]
            yield Trial(seed, forced, findings, compute_the_same(source, analysis.mir(), ".mir"))

    record = analyze(mir, Options(function="k")).records[0]
    peak = max(region.before.arch_vgpr for region in record.summary.regions)
    ballast = max(VGPRS_AT_MOST_WAVES - peak + chance.randint(1, 16), 1)
    yield from trial(with_ballast(mir, ballast))
    movable = [
        register.name for register in record.registers if register and _is_worth_forcing(register)
    ]
    for name in chance.sample(movable, min(len(movable), _FORCED_MOVES)):
        yield from trial(mir, name)
    scalar_peak = max(region.before.sgpr for region in record.summary.regions)
    scalar_ballast = _SGPRS_WITHOUT_SPILLING - scalar_peak + chance.randint(1, 6)
    yield from trial(with_ballast(mir, scalar_ballast, "sgpr_32", "sgpr"))


def _is_worth_forcing(register: RegisterRecord) -> bool:
    """One def, and a user well below it. Most of the others are harmless, or wrong for any lane."""
    return (
        len(register.defs) == 1 and bool(register.uses) and register.uses[-1] - register.defs[0] > 8
    )
