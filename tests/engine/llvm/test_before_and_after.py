"""Replaying the moves between two versions of a function."""

import pytest

from rematviz_engine import InputError, Options, analyze
from tests.engine.generated import each_seed
from tests.mir.test_mir import FOLDER
from tests.support import BALLAST, LLVM_24A, UNNAMED, USE_BALLAST, case, codes, form, mir, run
from tools.differential.generator import generate


def test_a_second_dump_is_offered_and_replayed():
    assert run(form("print-before-after"), **UNNAMED)["has_later_dump"]
    function = run(form("print-before-after"), replay=True, **UNNAMED)
    assert function["decided_by"] == "diff"
    assert function["moved"] == ["%50", "%56", "%61"]
    assert codes(function, "error") == []


def test_a_compilers_broken_output_is_caught():
    broken = analyze(case("wide-load-two-users"), Options(policy="llvm-24-6bc4aaf6")).mir()
    function = run(case("wide-load-two-users"), after=broken, policy="proposed")
    assert function["decided_by"] == "diff"
    assert codes(function, "error") == ["missing-lanes"]


def test_a_web_is_matched_although_another_of_its_register_has_moved():
    source = mir(f"""
        bb.0:
          %0:vgpr_32 = V_MOV_B32_e32 1, implicit $exec
          %0 = V_MOV_B32_e32 2, implicit $exec
          S_BRANCH %bb.1
        bb.1:
          {BALLAST}
          {USE_BALLAST}
          S_NOP 0, implicit %0
          S_ENDPGM 0""")
    function = run(source, after=analyze(source).mir())
    assert function["moved"] == ["%0"]
    assert function["occupancy"]["after"] == 10
    assert function["findings"] == []


def test_a_copy_that_the_compiler_uses_but_never_defines_is_caught():
    source = case("occupancy-gain")
    broken = analyze(source).mir()
    broken = broken.replace("    %5:vgpr_32 = V_MOV_B32_e32 10, implicit $exec\n", "")
    broken = broken.replace("implicit %5", "implicit %5:vgpr_32")
    assert codes(run(source, after=broken), "error") == ["value-changed"]


def test_two_unrelated_functions_are_not_matched():
    with pytest.raises(InputError, match="differ in more than"):
        run(case("occupancy-gain"), after=case("stale-score"))


@each_seed("policy", [LLVM_24A, "proposed", "best"])
def test_the_moves_are_found_again_between_a_before_and_an_after(seed, policy):
    source = generate(seed)
    analysis = analyze(source, Options(policy=policy))
    decided = analysis.functions()[0]
    replayed = run(source, after=analysis.mir(), policy=policy)
    assert codes(replayed, "error") == []
    assert [region["after"] for region in replayed["regions"]] == [
        region["after"] for region in decided["regions"]
    ]


@pytest.mark.parametrize("name", ["carry-pair", "carry-pair-in-two-registers", "scalar-carry-pair"])
def test_a_carry_pair_that_moved_is_replayed_as_one_move(name):
    source = (FOLDER / "pure" / f"{name}.mir").read_text()
    analysis = analyze(source, Options(policy="best"))
    decided = analysis.functions()[0]
    replayed = run(source, after=analysis.mir(), policy="best")
    assert decided["moved"]
    assert codes(replayed, "error") == []
    assert [region["after"] for region in replayed["regions"]] == [
        region["after"] for region in decided["regions"]
    ]
