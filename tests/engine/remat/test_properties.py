"""What must hold for any function, tried on generated ones."""

import re

import pytest

from rematviz_engine import Options, analyze
from tests.engine.generated import SEEDS, each_seed
from tests.support import LLVM_22, moves, reasons, run
from tools.differential.generator import generate


@each_seed("policy", [LLVM_22, "proposed"])
def test_debug_instructions_change_no_decision(seed, policy):
    # LLVM schedules a region of one instruction only if a debug one stands beside it, so give each
    # a neighbour.
    with_debug = re.sub(
        r"(?m)^(    (?!successors|DBG|S_ENDPGM|S_C?BRANCH|\}).*)$",
        r"    S_NOP 0\n    S_NOP 0\n\1",
        generate(seed),
    )
    first, second = (
        run(source, policy=policy)
        for source in (with_debug, re.sub(r" *DBG_VALUE.*\n", "", with_debug))
    )
    assert moves(first) == moves(second)
    assert reasons(first) == reasons(second)
    assert first["outcome"] == second["outcome"]
    assert first["pressure"] == second["pressure"]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_rollback_of_llvm_24_gives_the_text_back(seed):
    analysis = analyze(generate(seed), Options(policy="proposed"))
    assert (analysis.mir() == generate(seed)) == (analysis.functions()[0]["outcome"] != "kept")
