"""The code that a move or a rollback leaves."""

from rematviz_engine import Options, analyze
from tests.support import (
    BALLAST,
    LLVM_22,
    LLVM_24B,
    USE_BALLAST,
    case,
    codes,
    instructions,
    mir,
    reasons,
    run,
)


def code_after(name, **options):
    return instructions(analyze(case(name), Options(**options)).mir())


def test_a_copy_gets_the_next_number_in_24_and_keeps_its_own_in_22():
    in_24 = code_after("occupancy-gain")
    in_22 = code_after("occupancy-gain", policy=LLVM_22)
    assert in_24[-6:-4] == ["%5:vgpr_32 = V_MOV_B32_e32 10, implicit $exec", "S_NOP 0, implicit %5"]
    assert in_22[-6:-4] == ["%2:vgpr_32 = V_MOV_B32_e32 10, implicit $exec", "S_NOP 0, implicit %2"]


def test_24_rolls_back_to_the_old_place_and_22_to_the_end_of_the_region():
    source = case("rollback")
    assert analyze(source).mir() == source
    label, constant, ballast, *rest = instructions(source)
    assert code_after("rollback", policy=LLVM_22) == [label, ballast, constant, *rest]
    assert codes(run(source, policy=LLVM_22)) == ["rollback-moved"]


def test_a_wide_load_is_narrowed_unless_whole_load_is_on():
    *_, load, user, _ = code_after("wide-load-one-user", policy=LLVM_24B)
    assert (
        load == "%5:sgpr_256 = S_LOAD_DWORDX8_IMM %2, 48, 0 :: (invariant load (s256), addrspace 4)"
    )
    assert user == "S_NOP 0, implicit %5, implicit %2"
    *_, load, user, _ = code_after("wide-load-one-user", policy=LLVM_24B, enable=("whole-load",))
    assert load.startswith("%5:sgpr_512 = S_LOAD_DWORDX16_IMM %2, 16, 0")


def test_each_region_gets_its_own_copy_with_multi_region():
    code = code_after("users-two-regions", enable=("multi-region",))
    assert sum("V_MOV_B32" in line for line in code) == 2


def test_dead_scc_moves_an_add_where_scc_is_dead():
    function = run(case("scc-dead"), enable=("dead-scc",))
    assert function["moved"] == ["%5"]
    assert function["findings"] == []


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
    assert reasons(run(source, policy=LLVM_24B))["%1"] == "input-is-marked"
    function = run(source, enable=("chains",))
    assert function["occupancy"]["after"] == 10
    assert sorted(function["moved"]) == ["%0", "%1"]
    assert function["findings"] == []
