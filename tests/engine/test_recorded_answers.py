"""LLVM's answers for a fixed set of functions, recorded by tools/differential. See docs/agreement.md."""

from dataclasses import replace

import pytest

from tests.support import DATA, LLVM_24C
from tools.differential.cases import read_answers
from tools.differential.oracles import CHECKS

FUNCTIONS = {
    "pressure": 212,
    "llvm-20": 220,
    "llvm-21": 168,
    "llvm-22": 212,
    "llvm-23": 126,
    "llvm-24-b010a18d": 212,
    "llvm-24-6bc4aaf6": 174,
    "llvm-24-1cc81891": 172,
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


@pytest.mark.parametrize(
    ("check", "other"),
    [("llvm-20", "llvm-21"), ("llvm-21", "llvm-22"), ("llvm-23", "llvm-22"), ("llvm-23", LLVM_24C)],
)
def test_a_recording_tells_its_policy_from_a_neighbour(check, other):
    neighbour = replace(CHECKS[check], policy=other)
    assert any(neighbour.differences(answer) for answer in recorded(check))


def test_llvm_1cc81891_moves_other_registers_than_its_policy_less_multi_region():
    differences = (
        CHECKS[LLVM_24C].differences(answer, disable=("multi-region",))
        for answer in recorded(LLVM_24C)
    )
    assert "moves" in (difference.fact for each in differences for difference in each)
