import re

import pytest

from rematviz_engine.target.pressure import Pressure
from tests.support import codes, mir, program_of, read, run
from tools.differential.generator import generate
from tools.differential.oracles import run_llc


def vgprs(body):
    return [row["arch_vgpr"] for row in run(mir(body))["pressure"]]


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


def test_regions_are_numbered_bottom_up_within_a_block_and_empty_ones_not_at_all():
    function = run(
        mir("""
        bb.0:
          %0:vgpr_32 = IMPLICIT_DEF
          SCHED_BARRIER 0
          $exec = S_MOV_B64 -1
          S_NOP 0
          SCHED_BARRIER 1
        bb.1:
          S_BRANCH %bb.2
        bb.2:
          S_NOP 0, implicit %0
          S_ENDPGM 0""")
    )
    assert [(region["block"], region["instructions"]) for region in function["regions"]] == [(0, 2), (0, 1), (2, 1)]


def test_vgpr_and_av_classes_peak_separately_for_llvm_only():
    function = run(
        mir(
            """
        bb.0:
          S_NOP 0, implicit-def %0:vreg_128
          S_NOP 0, implicit-def %1:av_64
          S_ENDPGM 0""",
            "gfx908",
        )
    )
    assert (function["regions"][0]["before"]["arch_vgpr"], function["regions"][0]["seen"]["arch_vgpr"]) == (4, 6)
    assert "separate-peaks" in codes(function)


def test_a_register_with_a_dead_def_is_split_into_its_webs():
    program = program_of(
        mir("""
        bb.0:
          %0:vgpr_32 = V_MOV_B32_e32 1, implicit $exec
          S_NOP 0, implicit %0
          %0:vgpr_32 = V_MOV_B32_e32 2, implicit $exec
          S_ENDPGM 0""")
    )
    assert [[row.line for row in defs] for defs in program.defs] == [[11], [9]]


def test_reported_pressure_shapes():
    wide = run(read("reported", "wide-def"))
    assert [row["arch_vgpr"] for row in wide["pressure"][1:3]] == [6, 3]
    loop = run(read("reported", "read-and-redefine"))
    assert {(row["sgpr"], row["arch_vgpr"]) for row in loop["pressure"][4:9]} == {(1, 2)}
    debug = program_of(read("reported", "debug-value-opens"))
    # At the XOR: the address, two inputs and one result.
    assert debug.pressure(debug.regions.by_index[0]) == Pressure(0, 5, 0)
    physical = run(read("reported", "physical-registers"))
    assert physical["regions"][0]["before"]["arch_vgpr"] == 16
    assert "16 physical VGPRs" in physical["findings"][0]["message"]


@pytest.mark.parametrize(
    ("successors", "frequencies"),
    [
        (["%bb.1", "%bb.2(0x04000000), %bb.1(0x7c000000)", ""], [2**49, 2**54, 2**49]),
        (["%bb.3, %bb.1", "%bb.1, %bb.3", "%bb.3", ""], [2**54, 2**54 - 1, 0, 2**54]),
    ],
)
def test_block_frequencies_to_the_last_integer(successors, frequencies):
    body = "".join(f"bb.{number}:\n  successors: {listed}\n" for number, listed in enumerate(successors))
    assert program_of(mir(body)).frequencies == frequencies


def test_block_frequencies_equal_llvms_on_generated_graphs(llc):
    for source in map(generate, range(40)):
        log = run_llc(llc, source, "-passes=print<machine-block-freq>", "-filetype=null")[1]
        assert program_of(source).frequencies == [int(number) for number in re.findall(r"int = (\d+)", log)]
