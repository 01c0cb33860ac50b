"""Generated functions, and the setups to try them under."""

import pytest

from rematviz_engine import Options
from tests.support import LLVM_22, LLVM_24A, LLVM_24B

SEEDS = range(70)
SETUPS = [
    Options(policy="llvm-20"),
    Options(policy="llvm-21"),
    Options(policy=LLVM_22),
    Options(policy=LLVM_24A),
    Options(policy=LLVM_24B),
    Options(),
    Options(policy="proposed"),
    Options(policy="proposed", enable=("chains", "dead-scc")),
    Options(enable=("chains",)),
    Options(policy="best"),
]


def each_seed(name, choices):
    """Every seed once, with the choices taken in turn."""
    return pytest.mark.parametrize(
        ("seed", name), [(seed, choices[seed % len(choices)]) for seed in SEEDS]
    )
