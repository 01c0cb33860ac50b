"""What `auto` stands for."""

from dataclasses import replace

import pytest

from rematviz.compilers.discovery import find_llcs
from rematviz_engine import InputError, Options
from rematviz_engine.explain.notes import policy_note
from rematviz_engine.remat.policy_table import choose_policy, guess_from_compiler
from tests.support import LLVM_22, LLVM_24A, LLVM_24B, LLVM_24C, case, message_of, run, scheduled


@pytest.fixture
def compiler(llc):
    return find_llcs([llc])[0]


@pytest.mark.parametrize(
    ("version", "policy", "is_assumed"),
    [
        ("LLVM 19.1.7", "llvm-20", True),
        ("LLVM 20.1.8", "llvm-20", False),
        ("AMD LLVM 20.0.0git", "llvm-20", True),
        ("clang 21.1.0", "llvm-21", False),
        ("LLVM 22.1.8 (patched)", LLVM_22, False),
        ("LLVM 23.0.0git", "llvm-23", True),
        ("LLVM 23.0.0git (Triton 3.7.1)", LLVM_22, True),
        ("LLVM 24.0.0git (Triton 3.9.0)", LLVM_24A, False),
        ("LLVM 24.0.0git", LLVM_24C, True),
        ("LLVM 25.1.0", LLVM_24C, True),
    ],
)
def test_a_version_gives_a_policy_and_says_whether_that_is_assumed(version, policy, is_assumed):
    choice = choose_policy(Options(), guess_from_compiler(version))
    assert choice.policy.name == policy
    assert ("is assumed" in policy_note(choice)) == is_assumed


def test_with_no_compiler_it_is_the_newest():
    function = run(case("occupancy-gain"))
    assert function["policy"] == LLVM_24C
    assert "no compiler or log" in function["policy_note"]


def test_a_named_policy_needs_no_note():
    assert run(case("occupancy-gain"), policy=LLVM_22)["policy_note"] == ""


@pytest.mark.parametrize(
    ("version", "switches", "policy"),
    [
        ("LLVM 22.1.8", {"enable": ("multi-region",)}, "llvm-23"),
        ("LLVM 22.1.8", {"enable": ("sop2",)}, LLVM_22),
        ("LLVM 24.0.0git", {"disable": ("multi-user",)}, LLVM_24B),
    ],
)
def test_switches_get_the_nearest_policy_that_takes_them(version, switches, policy):
    assert choose_policy(Options(**switches), guess_from_compiler(version)).policy.name == policy


def test_switches_that_no_policy_takes_are_refused():
    with pytest.raises(InputError, match="both enabled and disabled"):
        choose_policy(
            Options(enable=("chains",), disable=("chains",)), guess_from_compiler("LLVM 20.1.8")
        )


def test_the_verdict_is_about_the_compiler_in_use(compiler):
    (function,) = scheduled(case("score-loop-order"), compiler, policy="auto")
    assert (function["policy"], function["moved"], function["compiler"]["agrees"]) == (
        LLVM_22,
        ["%2"],
        True,
    )


def test_where_a_snapshot_makes_another_policys_moves_that_one_is_offered(compiler):
    """llc 22 takes %2 where the scores of 23 take %3, and an early snapshot of 23 has the stage of 22."""
    (function,) = scheduled(
        case("score-loop-order"), replace(compiler, version="LLVM 23.0.0git"), policy="auto"
    )
    assert (function["policy"], function["matching_policy"]) == ("llvm-23", LLVM_22)


def test_a_policy_with_switches_is_never_called_by_its_bare_name(compiler):
    (function,) = scheduled(case("scc-dead"), compiler, enable=("dead-scc", "sop2"))
    assert "only llvm-22 +dead-scc +sop2 moves" in message_of(function, "compiler-disagrees")
