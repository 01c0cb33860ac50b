"""LLVM's answers for a fixed set of functions, recorded by tools/differential. See docs/agreement.md."""

import pytest

from tests.support import DATA
from tools.differential.cases import read_answers
from tools.differential.oracles import CHECKS

FUNCTIONS = {
    "pressure": 212,
    "llvm-22": 212,
    "llvm-24-b010a18d": 212,
    "llvm-24-6bc4aaf6": 174,
}


def recorded(check):
    return read_answers(DATA / "recorded" / f"{check}.json.xz")


@pytest.mark.parametrize("check", CHECKS)
def test_the_engine_agrees_with_llvm(check):
    answers = recorded(check)
    assert len(answers) == FUNCTIONS[check]
    differing = {}
    for answer in answers:
        if differences := CHECKS[check].differences(answer):
            differing[answer.label] = differences
    assert differing == {}


@pytest.mark.parametrize("switch", ["multi-user", "multi-def"])
def test_llvm_6bc4aaf6_moves_other_registers_than_its_policy_less_a_switch(switch):
    check = "llvm-24-6bc4aaf6"
    differing_facts = (
        difference.fact
        for answer in recorded(check)
        for difference in CHECKS[check].differences(answer, disable=(switch,))
    )
    assert "moves" in differing_facts
