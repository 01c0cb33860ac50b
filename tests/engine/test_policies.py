"""The expected outcomes of the numbered cases are those of llc-22 and LLVM 24, or follow from each patch's text."""

import pytest

from rematviz_engine import InputError, Options, analyze
from tests.support import (
    BALLAST,
    LLVM_22,
    LLVM_24A,
    LLVM_24B,
    LLVM_POLICIES,
    USE_BALLAST,
    case,
    codes,
    instructions,
    mir,
    moves,
    read,
    reasons,
    run,
)

# For each of LLVM_POLICIES: the registers that move, ! if they are rolled back, and the recorded occupancy.
OUTCOMES = {
    1: ["%2 %3 10"] * 4,
    2: ["%2 %3 10", *["%2 %3 4"] * 3],
    3: ["%0 ! 9"] * 4,
    4: ["%2 10", *["%3 10"] * 3],
    5: ["%0 %4 10"] * 4,
    6: ["%3 10"] * 4,
    7: ["%2 9", *["%2 4"] * 3],
    8: ["%2 10"] * 4,
    9: ["9"] * 4,
    10: ["9", "9", "%2 10", "%2 10"],
    11: ["9", "9", "9", "%2 10"],
    12: ["9", "9", "%2 10", "%2 10"],
    13: ["9", "8", "8", "8"],
    14: ["9", "8", "8", "8"],
    15: ["%4 10", *["%4 9"] * 3],
    16: ["9", "9", "%2 10", "%2 10"],
    17: ["%3 ! 8"] * 4,
    18: ["%4 %5 8"] * 4,
    19: ["9", *["%2 10"] * 3],
    20: ["10", *["%1 8"] * 3],
}


@pytest.mark.parametrize("policy", LLVM_POLICIES)
@pytest.mark.parametrize("number", OUTCOMES)
def test_case(number, policy):
    function = run(case(number), policy=policy)
    outcome = [
        *moves(function),
        *["!"] * (function["outcome"] == "rolled-back"),
        str(function["occupancy"]["recorded"]),
    ]
    assert " ".join(outcome) == OUTCOMES[number][LLVM_POLICIES.index(policy)]
    is_broken = (number, policy) in {(16, LLVM_24B), (17, LLVM_22), (17, LLVM_24A), (17, LLVM_24B)}
    assert bool(codes(function, "error")) == is_broken


@pytest.mark.parametrize(
    ("number", "options", "register", "reason"),
    [
        (6, {}, "%2", "input-unavailable"),
        (7, {}, "%3", "input-is-marked"),
        (9, {"policy": LLVM_22}, "%3", "several-users"),
        (9, {"policy": LLVM_24A}, "%3", "several-users"),
        (9, {}, "%3", "convergent-def"),
        (11, {}, "%2", "users-in-several-regions"),
        (12, {"policy": LLVM_24A}, "%2", "multiple-defs"),
        (13, {}, "%5", "not-rematerializable"),
        (13, {"policy": "proposed"}, "%5", "writes-physical-register"),
        (14, {"enable": ("dead-scc",)}, "%5", "scc-live"),
        (16, {"policy": LLVM_24A}, "%2", "several-users"),
        (10, {"disable": ("multi-user",)}, "%2", "several-users"),
        (1, {"forbid": ("%2",)}, "%2", "forbidden"),
    ],
)
def test_reason(number, options, register, reason):
    assert reasons(run(case(number), **options))[register] == reason


def after(number, **options):
    return instructions(analyze(case(number), Options(**options)).mir())


def test_a_copy_gets_the_next_number_in_24_and_keeps_its_own_in_22():
    assert after(1)[-6:-4] == ["%5:vgpr_32 = V_MOV_B32_e32 10, implicit $exec", "S_NOP 0, implicit %5"]
    assert after(1, policy=LLVM_22)[-6:-4] == ["%2:vgpr_32 = V_MOV_B32_e32 10, implicit $exec", "S_NOP 0, implicit %2"]


def test_24_rolls_back_to_the_old_place_and_22_to_the_end_of_the_region():
    assert analyze(case(3)).mir() == case(3)
    original = instructions(case(3))
    assert after(3, policy=LLVM_22) == [original[0], original[2], original[1], *original[3:]]
    assert codes(run(case(3), policy=LLVM_22)) == ["rollback-moved"]


def test_a_stale_score_ends_the_round():
    steps = [(step["kind"], step.get("register")) for step in run(case(5))["steps"] if step["kind"] != "reject"]
    assert steps[1:7] == [
        ("round", None),
        ("rematerialize", "%0"),
        ("stale", "%1"),
        ("recount", None),
        ("round", None),
        ("rematerialize", "%4"),
    ]


def test_a_wide_load_is_narrowed_unless_whole_load_is_on():
    narrow = "%5:sgpr_256 = S_LOAD_DWORDX8_IMM %2, 48, 0 :: (invariant load (s256), addrspace 4)"
    assert after(15)[-3:-1] == [narrow, "S_NOP 0, implicit %5, implicit %2"]
    assert after(15, enable=("whole-load",))[-3].startswith("%5:sgpr_512 = S_LOAD_DWORDX16_IMM %2, 16, 0")


def test_each_region_gets_its_own_copy_with_multi_region():
    assert sum("V_MOV_B32" in line for line in after(11, enable=("multi-region",))) == 2


def test_dead_scc_moves_an_add_where_scc_is_dead():
    function = run(case(13), enable=("dead-scc",))
    assert (function["moved"], function["findings"]) == (["%5"], [])


def test_chains_copies_an_unavailable_input_along():
    source = mir(f"""
        bb.0:
          %0:vgpr_32 = V_MOV_B32_e32 7, implicit $exec
          %1:vgpr_32 = V_NOT_B32_e32 %0, implicit $exec
          S_BRANCH %bb.1
        bb.1:
          {BALLAST}
          {USE_BALLAST}
          S_NOP 0, implicit %1
          S_ENDPGM 0""")
    assert reasons(run(source))["%1"] == "input-is-marked"
    function = run(source, enable=("chains",))
    assert (function["occupancy"]["after"], sorted(function["moved"]), function["findings"]) == (10, ["%0", "%1"], [])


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


def test_llvms_wrong_beliefs_are_shown_beside_the_truth():
    ghost, untouched = run(case(20)), run(case(19))
    assert (ghost["regions"][2]["before"]["arch_vgpr"], ghost["regions"][2]["seen"]["arch_vgpr"]) == (17, 33)
    assert codes(ghost) == ["stale-live-ins"]
    assert (untouched["occupancy"]["after"], codes(untouched)) == (9, ["occupancy-not-reached"])


@pytest.mark.parametrize("policy", [LLVM_22, LLVM_24A])
def test_reported_decisions(policy):
    assert run(read("reported", "arch-vgprs"), policy=policy)["objective"] == "reduce-spilling"
    assert codes(run(read("reported", "cross-lane"), policy=policy)) == ["exec-changed"]
    lanes = analyze(read("reported", "operand-lane"), Options(policy=policy)).functions()
    assert [function["moved"] for function in lanes] == [["%1"], []]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"policy": LLVM_22, "enable": ("multi-region",)}, "LLVM 24"),
        ({"policy": "best", "enable": ("chains",)}, "takes no switch"),
        ({"policy": "proposed", "disable": ("multi-user",)}, "multi-region needs multi-user"),
        ({"enable": ("sop2",), "disable": ("sop2",)}, "both"),
        ({"enable": ("multi-regoin",)}, "Did you mean multi-region"),
        ({"target": "gfx900", "wave_size": 32}, "no wave size 32"),
        ({"target": "gfx9000"}, "Unknown processor"),
        ({"triple": "x86_64-linux"}, "not an AMDGPU triple"),
        ({"features": "+a -o/etc"}, "Features"),
        ({"force": ("77",)}, "No function defines %77"),
        ({"goal": 11}, "at most 10"),
    ],
)
def test_options_that_make_no_sense_get_a_message(options, words):
    with pytest.raises(InputError, match=words):
        run(case(1), **options)


def test_another_target_discards_the_files_occupancy_and_warns():
    source = case(1).replace("isEntryFunction: true", "isEntryFunction: true\n  occupancy: 5")
    own, other = run(source, target="GFX900"), run(source, target="gfx90a:xnack+")
    assert (own["occupancy"]["start"], codes(own)) == (5, [])
    assert (other["occupancy"]["start"], codes(other)) == (8, ["retargeted"])


def test_lds_caps_occupancy_and_is_named():
    function = run(case(1), lds=32768, work_group_size=256)
    assert (function["occupancy"]["after"], function["limiter"]["resource"]) == (2, "lds")
    assert "capped by LDS" in function["verdict"]
    assert {"name": "LDS bytes", "value": "32768", "source": "chosen"} in function["settings"]


def test_a_move_into_many_regions_counts_them_all():
    uses = "S_NOP 0, implicit %0\nSCHED_BARRIER 0\n" * 30
    source = mir(f"bb.0:\n%0:vgpr_32 = V_MOV_B32_e32 7, implicit $exec\nbb.1:\n{BALLAST}\n{USE_BALLAST}\nbb.2:\n{uses}")
    (move,) = (step for step in run(source, policy="proposed")["steps"] if step["kind"] == "rematerialize")
    assert (move["detail"]["copy_count"], move["detail"]["into_count"]) == (30, 30)
    assert "and 24 more" in move["message"]


def test_a_wave_size_from_the_ir_is_not_credited_to_other_features():
    ir = '--- |\n  define amdgpu_kernel void @f() "target-features"="+wavefrontsize64" { ret void }\n...\n'
    source = ir + mir("bb.0:\n  %0:vgpr_32 = IMPLICIT_DEF", "gfx1030")
    wave_size = {"name": "wave size", "value": "64", "source": "the IR's target-features"}
    assert wave_size in run(source, features="+cumode")["settings"]
