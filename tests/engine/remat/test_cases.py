"""The outcomes of the files in data/cases are those of llc-22 and LLVM 24, or follow from each patch's text."""

from typing import NamedTuple

import pytest

from rematviz_engine import Options, analyze
from tests.support import (
    BALLAST,
    CASES,
    LLVM_22,
    LLVM_24A,
    LLVM_24B,
    LLVM_24C,
    LLVM_POLICIES,
    USE_BALLAST,
    case,
    codes,
    mir,
    moves,
    reasons,
    reported,
    run,
)


class Outcome(NamedTuple):
    moved: list
    recorded_waves: int
    rolled_back: bool = False
    is_broken: bool = False


ALL = LLVM_POLICIES
SINCE_24C = (LLVM_24C, "proposed")
SINCE_24B = (LLVM_24B, *SINCE_24C)
SINCE_24A = ("llvm-23", LLVM_24A, *SINCE_24B)
UNTIL_24A = (LLVM_22, "llvm-23", LLVM_24A)
UNTIL_24B = (*UNTIL_24A, LLVM_24B)
OUTCOMES = {
    "occupancy-gain": {ALL: Outcome(moved=["%2", "%3"], recorded_waves=10)},
    "spill-reduction": {
        (LLVM_22,): Outcome(moved=["%2", "%3"], recorded_waves=10),
        SINCE_24A: Outcome(moved=["%2", "%3"], recorded_waves=4),
    },
    "rollback": {ALL: Outcome(moved=["%0"], recorded_waves=9, rolled_back=True)},
    "score-loop-order": {
        (LLVM_22,): Outcome(moved=["%2"], recorded_waves=10),
        SINCE_24A: Outcome(moved=["%3"], recorded_waves=10),
    },
    "stale-score": {ALL: Outcome(moved=["%0", "%4"], recorded_waves=10)},
    "operand-unavailable": {ALL: Outcome(moved=["%3"], recorded_waves=10)},
    "chain-blocked": {
        (LLVM_22,): Outcome(moved=["%2"], recorded_waves=9),
        SINCE_24A: Outcome(moved=["%2"], recorded_waves=4),
    },
    "convergent-user": {ALL: Outcome(moved=["%2"], recorded_waves=10, is_broken=True)},
    "convergent-def": {ALL: Outcome(moved=[], recorded_waves=9)},
    "users-one-region": {
        UNTIL_24A: Outcome(moved=[], recorded_waves=9),
        SINCE_24B: Outcome(moved=["%2"], recorded_waves=10),
    },
    "users-two-regions": {
        UNTIL_24B: Outcome(moved=[], recorded_waves=9),
        SINCE_24C: Outcome(moved=["%2"], recorded_waves=10),
    },
    "multi-def": {
        UNTIL_24A: Outcome(moved=[], recorded_waves=9),
        SINCE_24B: Outcome(moved=["%2"], recorded_waves=10),
    },
    "scc-dead": {
        (LLVM_22,): Outcome(moved=[], recorded_waves=9),
        SINCE_24A: Outcome(moved=[], recorded_waves=8),
    },
    "scc-live": {
        (LLVM_22,): Outcome(moved=[], recorded_waves=9),
        SINCE_24A: Outcome(moved=[], recorded_waves=8),
    },
    "wide-load-one-user": {
        (LLVM_22,): Outcome(moved=["%4"], recorded_waves=10),
        SINCE_24A: Outcome(moved=["%4"], recorded_waves=9),
    },
    "wide-load-two-users": {
        UNTIL_24A: Outcome(moved=[], recorded_waves=9),
        (LLVM_24B,): Outcome(moved=["%2"], recorded_waves=10, is_broken=True),
        SINCE_24C: Outcome(moved=["%2"], recorded_waves=10),
    },
    "wide-load-rollback": {
        UNTIL_24B: Outcome(moved=["%3"], recorded_waves=8, rolled_back=True, is_broken=True),
        SINCE_24C: Outcome(moved=["%3"], recorded_waves=8, rolled_back=True),
    },
    "agpr-gfx90a": {ALL: Outcome(moved=["%4", "%5"], recorded_waves=8)},
    "untouched-region": {
        (LLVM_22,): Outcome(moved=[], recorded_waves=9),
        SINCE_24A: Outcome(moved=["%2"], recorded_waves=10),
    },
    "ghost-live-in": {
        (LLVM_22, *SINCE_24C): Outcome(moved=[], recorded_waves=10),
        ("llvm-23", LLVM_24A, LLVM_24B): Outcome(moved=["%1"], recorded_waves=8),
    },
}


@pytest.mark.parametrize("policy", LLVM_POLICIES)
@pytest.mark.parametrize("name", CASES)
def test_case(name, policy):
    (expected,) = (outcome for policies, outcome in OUTCOMES[name].items() if policy in policies)
    function = run(case(name), policy=policy)
    found = Outcome(
        moved=moves(function),
        recorded_waves=function["occupancy"]["recorded"],
        rolled_back=function["outcome"] == "rolled-back",
        is_broken=bool(codes(function, "error")),
    )
    assert found == expected


@pytest.mark.parametrize(
    ("name", "options", "register", "reason"),
    [
        ("operand-unavailable", {}, "%2", "input-unavailable"),
        ("chain-blocked", {}, "%3", "input-is-marked"),
        ("convergent-def", {"policy": LLVM_22}, "%3", "several-users"),
        ("convergent-def", {"policy": LLVM_24A}, "%3", "several-users"),
        ("convergent-def", {}, "%3", "convergent-def"),
        ("users-two-regions", {"policy": LLVM_24B}, "%2", "users-in-several-regions"),
        ("multi-def", {"policy": LLVM_24A}, "%2", "multiple-defs"),
        ("scc-dead", {}, "%5", "not-rematerializable"),
        ("scc-dead", {"policy": "proposed"}, "%5", "writes-physical-register"),
        ("scc-live", {"enable": ("dead-scc",)}, "%5", "scc-live"),
        ("wide-load-two-users", {"policy": LLVM_24A}, "%2", "several-users"),
        ("users-one-region", {"disable": ("multi-user",)}, "%2", "several-users"),
        ("occupancy-gain", {"forbid": ("%2",)}, "%2", "forbidden"),
    ],
)
def test_reason(name, options, register, reason):
    function = run(case(name), **options)
    assert reasons(function)[register] == reason


def test_a_stale_score_ends_the_round():
    function = run(case("stale-score"))
    steps = [
        (step["kind"], step.get("register"))
        for step in function["steps"]
        if step["kind"] != "reject"
    ]
    assert steps[1:7] == [
        ("round", None),
        ("rematerialize", "%0"),
        ("stale", "%1"),
        ("recount", None),
        ("round", None),
        ("rematerialize", "%4"),
    ]


def test_an_undef_input_is_no_dependency_in_llvm_24():
    source = mir(f"""
        bb.0:
          %0:vgpr_32 = V_MOV_B32_e32 7, implicit $exec
          %1:vgpr_32 = V_NOT_B32_e32 undef %0, implicit $exec
          S_BRANCH %bb.1
        bb.1:
          {BALLAST}
          {USE_BALLAST}
          S_NOP 0, implicit %1
          S_ENDPGM 0""")
    assert run(source, policy=LLVM_24A)["moved"] == ["%1"]


def test_llvms_stale_live_ins_are_shown_beside_the_true_pressure():
    function = run(case("ghost-live-in"), policy=LLVM_24B)
    assert function["regions"][2]["before"]["arch_vgpr"] == 17
    assert function["regions"][2]["seen"]["arch_vgpr"] == 33
    assert codes(function) == ["stale-live-ins"]


def test_an_occupancy_that_llvm_only_records_is_shown_beside_the_true_one():
    function = run(case("untouched-region"))
    assert function["occupancy"]["after"] == 9
    assert codes(function) == ["occupancy-not-reached"]


@pytest.mark.parametrize("policy", UNTIL_24A)
def test_more_than_256_arch_vgprs_spill_even_in_a_unified_file(policy):
    function = run(reported("arch-vgprs-over-256-in-unified-file"), policy=policy)
    assert function["objective"] == "reduce-spilling"


@pytest.mark.parametrize("policy", UNTIL_24A)
def test_a_move_to_a_cross_lane_user_under_a_narrower_exec_gets_a_warning(policy):
    function = run(reported("cross-lane-user-under-narrower-exec"), policy=policy)
    assert codes(function) == ["exec-changed"]


@pytest.mark.parametrize("policy", UNTIL_24A)
def test_an_input_lane_that_changes_before_the_user_stops_the_move(policy):
    functions = analyze(
        reported("operand-lane-changed-before-use"), Options(policy=policy)
    ).functions()
    assert [function["moved"] for function in functions] == [["%1"], []]
