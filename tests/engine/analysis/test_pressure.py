import pytest

from rematviz_engine.target.pressure import Pressure
from tests.support import LLVM_22, LLVM_24C, codes, mir, program_of, reported, run


def vgprs(body, policy=LLVM_22):
    return [row["arch_vgpr"] for row in run(mir(body), policy=policy)["pressure"]]


@pytest.mark.parametrize(
    ("instruction", "pressure"),
    [
        ("%2:vgpr_32 = V_ADD_U32_e32 %0, %1, implicit $exec", 2),
        ("early-clobber %2:vgpr_32 = V_ADD_U32_e32 %0, %1, implicit $exec", 3),
        ("S_NOP 0, implicit-def %2:vreg_128, implicit %0, implicit %1", 4),
    ],
    ids=["more going in", "early-clobber", "a dead def"],
)
def test_in_1cc81891_a_result_reuses_the_inputs_that_die(instruction, pressure):
    body = f"bb.0:\n  %0:vgpr_32 = IMPLICIT_DEF\n  %1:vgpr_32 = IMPLICIT_DEF\n  {instruction}\n  S_ENDPGM 0"
    assert vgprs(body, LLVM_24C) == [1, 2, pressure, 0]


def test_results_are_counted_before_the_sources_die():
    assert vgprs("""
        bb.0:
          %0:vgpr_32 = IMPLICIT_DEF
          %1:vgpr_32 = IMPLICIT_DEF
          %2:vgpr_32 = V_ADD_U32_e32 %0, %1, implicit $exec
          S_ENDPGM 0""") == [1, 2, 3, 0]


def test_reading_a_whole_tuple_keeps_only_its_written_lanes_alive():
    assert vgprs("""
        bb.0:
          undef %0.sub0:vreg_128 = IMPLICIT_DEF
        bb.1:
          S_ENDPGM 0, implicit %0""") == [1, 1]


def test_a_lane_written_on_one_arm_is_not_live_on_the_other():
    assert vgprs("""
        bb.0:
          undef %0.sub0:vreg_64 = IMPLICIT_DEF
          S_CBRANCH_SCC1 %bb.2, implicit undef $scc
        bb.1:
          %0.sub1 = IMPLICIT_DEF
          S_BRANCH %bb.3
        bb.2:
          S_NOP 0
        bb.3:
          S_ENDPGM 0, implicit %0""") == [1, 1, 2, 2, 1, 2]


def test_a_phi_reads_each_input_at_the_end_of_its_predecessor():
    assert vgprs("""
        bb.0:
          %0:vgpr_32 = IMPLICIT_DEF
          S_CBRANCH_SCC1 %bb.2, implicit undef $scc
        bb.1:
          %1:vgpr_32 = IMPLICIT_DEF
        bb.2:
          %2:vgpr_32 = PHI %0, %bb.0, %1, %bb.1
          S_ENDPGM 0, implicit %2""") == [1, 1, 1, 1, 1]


def test_vgpr_and_av_classes_peak_separately_for_llvm_only():
    function = run(
        mir(
            """
        bb.0:
          S_NOP 0, implicit-def %0:vreg_128
          S_NOP 0, implicit-def %1:av_64
          S_ENDPGM 0""",
            "gfx908",
        ),
        policy=LLVM_22,
    )
    assert function["regions"][0]["before"]["arch_vgpr"] == 4
    assert function["regions"][0]["seen"]["arch_vgpr"] == 6
    assert "separate-peaks" in codes(function)


def test_the_unread_lanes_of_a_wide_def_count_at_the_def_only():
    function = run(reported("wide-def-with-one-lane-used"))
    assert [row["arch_vgpr"] for row in function["pressure"][1:3]] == [6, 3]


def test_a_register_that_is_read_and_redefined_in_a_loop_counts_once_throughout():
    function = run(reported("read-and-redefine-in-loop"))
    assert {(row["sgpr"], row["arch_vgpr"]) for row in function["pressure"][4:9]} == {(1, 2)}


def test_a_debug_value_at_the_top_of_a_region_changes_no_pressure():
    program = program_of(reported("debug-value-opens-region"))
    # At the XOR: the address, two inputs and one result.
    assert program.pressure(program.regions.by_index[0]) == Pressure(0, 5, 0)


def test_physical_registers_are_reported_but_not_counted():
    function = run(reported("physical-registers-live-through"))
    assert function["regions"][0]["before"]["arch_vgpr"] == 16
    assert "16 physical VGPRs" in function["findings"][0]["message"]
