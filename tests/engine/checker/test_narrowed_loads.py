"""LLVM's own faults in narrowing a wide scalar load, which the policies copy."""

from tests.support import LLVM_24B, case, codes, run


def test_the_second_user_of_a_narrowed_load_is_named():
    finding = run(case("wide-load-two-users"), policy=LLVM_24B)["findings"][0]
    assert finding["code"] == "missing-lanes"
    assert finding["register"] == "%2"
    assert finding["line"] == 19
    assert finding["operand"] == "%2.sub8_sub9_sub10_sub11_sub12_sub13_sub14_sub15"


def test_a_second_user_whose_index_still_fits_gets_the_wrong_bytes():
    first_user = "%4.sub8_sub9_sub10_sub11_sub12_sub13_sub14_sub15, implicit %2\n"
    second_user = "    S_NOP 0, implicit %4.sub0_sub1_sub2_sub3\n"
    function = run(
        case("wide-load-one-user").replace(first_user, first_user + second_user), policy=LLVM_24B
    )
    assert (
        "needs bytes 16 to 31 of the memory that %4 loads, but gets bytes 48 to 63"
        in function["verdict"]
    )


def test_on_gfx600_the_offset_counts_dwords():
    # The upper half of a load at 16 dwords is at 24 dwords, or byte 96. LLVM writes 48, which is
    # byte 192.
    function = run(case("wide-load-rollback"), policy=LLVM_24B)
    assert (
        "needs bytes 96 to 127 of the memory that %3 loads, but gets bytes 192 to 223"
        in function["verdict"]
    )
    assert "class-mismatch" in codes(function, "error")
