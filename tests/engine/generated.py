"""Generated functions, and the setups to try them under."""

import pytest

from rematviz_engine import Options
from tests.support import LLVM_22, LLVM_24A

SEEDS = range(56)
SETUPS = [
    Options(policy=LLVM_22),
    Options(policy=LLVM_24A),
    Options(),
    Options(policy="proposed"),
    Options(policy="proposed", enable=("chains", "dead-scc")),
    Options(enable=("chains",)),
    Options(policy="best"),
]


def each_seed(name, choices):
    """Every seed once, with the choices taken in turn."""
    return pytest.mark.parametrize(("seed", name), [(seed, choices[seed % len(choices)]) for seed in SEEDS])
