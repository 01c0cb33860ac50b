"""The checker must be able to fail: each test breaks a rewrite on purpose."""

import pytest

from rematviz_engine.remat import rematerializer
from rematviz_engine.remat.rematerializer import Rematerializer
from tests.support import case, codes, mir, read, run


def forced(first, between="S_NOP 0", user="S_NOP 0, implicit %1"):
    return run(
        mir(f"""
        bb.0:
          S_NOP 0, implicit-def %0:vgpr_32, implicit-def %2:vreg_64
          {first}
          S_BRANCH %bb.1
        bb.1:
          {between}
          {user}
          S_ENDPGM 0"""),
        force=("1",),
    )


NOT = "%1:vgpr_32 = V_NOT_B32_e32 %0, implicit $exec"


def test_a_forced_move_that_is_safe_passes():
    assert forced(NOT)["findings"] == []


@pytest.mark.parametrize(
    ("first", "between", "code"),
    [
        (NOT, "%0 = V_NOT_B32_e32 %0, implicit $exec", "value-changed"),
        ("%1:vgpr_32 = GLOBAL_LOAD_DWORD %2, 0, 0, implicit $exec", "S_NOP 0", "unsafe-copy"),
        ("%1:vgpr_32 = COPY $vgpr0", "$vgpr0 = V_MOV_B32_e32 0, implicit $exec", "physical-input-changed"),
        ("%1:sreg_64 = V_CMP_EQ_U32_e64 %0, 1, implicit $exec", "$exec = S_MOV_B64 1", "physical-input-changed"),
        ("S_NOP 0, implicit-def %1:vgpr_32", "S_NOP 0", "unsafe-copy"),
    ],
)
def test_an_unsafe_forced_move_is_an_error(first, between, code):
    function = forced(first, between)
    assert codes(function, "error") == [code]
    assert function["verdict"].startswith("Broken rewrite at step")


def test_an_input_redefined_around_a_loop_is_caught_although_the_same_defs_reach():
    source = mir("""
        bb.0:
          %0:vgpr_32 = IMPLICIT_DEF
        bb.1:
          %1:vgpr_32 = V_NOT_B32_e32 %0, implicit $exec
        bb.2:
          S_NOP 0, implicit %1
          %0 = V_NOT_B32_e32 %0, implicit $exec
          S_CBRANCH_SCC1 %bb.2, implicit undef $scc
        bb.3:
          S_CBRANCH_SCC1 %bb.1, implicit undef $scc
        bb.4:
          S_ENDPGM 0""")
    assert codes(run(source, force=("1",)), "error") == ["value-changed"]


def test_a_live_scc_must_not_be_overwritten():
    assert codes(run(read("reported", "scc-live"), force=("2",)), "error") == ["scc-clobbered"]


def test_a_copy_must_not_follow_a_terminator():
    function = forced(NOT, "S_CBRANCH_SCC1 %bb.1, implicit undef $scc", "S_BRANCH %bb.1, implicit %1")
    assert codes(function, "error") == ["copy-after-terminator"]


def test_the_second_user_of_a_narrowed_load_is_named():
    finding = run(case(16))["findings"][0]
    assert (finding["code"], finding["register"], finding["line"]) == ("missing-lanes", "%2", 19)
    assert finding["operand"] == "%2.sub8_sub9_sub10_sub11_sub12_sub13_sub14_sub15"


def test_a_second_user_whose_index_still_fits_gets_the_wrong_bytes():
    upper, lower = "sub8_sub9_sub10_sub11_sub12_sub13_sub14_sub15", "sub0_sub1_sub2_sub3"
    source = case(15).replace(f"%4.{upper}, implicit %2", f"%4.{upper}, implicit %2\n    S_NOP 0, implicit %4.{lower}")
    assert "needs bytes 16 to 31 of the memory that %4 loads, but gets bytes 48 to 63" in run(source)["verdict"]


def test_on_gfx600_the_offset_counts_dwords():
    # The upper half of a load at 16 dwords is at 24 dwords, or byte 96. LLVM writes 48, which is byte 192.
    function = run(case(17))
    assert "needs bytes 96 to 127 of the memory that %3 loads, but gets bytes 192 to 223" in function["verdict"]
    assert "class-mismatch" in codes(function, "error")


def test_a_copy_with_another_constant_is_caught(monkeypatch):
    rewrite = Rematerializer.rewrite
    monkeypatch.setattr(
        Rematerializer,
        "rewrite",
        lambda self, row, slots, index=None, text=None: rewrite(
            self, row, slots, index, text and text.replace("10", "99")
        ),
    )
    assert codes(run(case(1)), "error") == ["different-instruction"]


def test_a_user_left_on_the_deleted_register_is_caught(monkeypatch):
    placement = rematerializer.Placement
    monkeypatch.setattr("rematviz_engine.remat.stage.Placement", lambda users: placement(users[:1]))
    monkeypatch.setattr(Rematerializer, "_is_unused", lambda *_: True)
    assert codes(run(case(10)), "error") == ["value-changed"]


def test_a_rollback_that_forgets_an_instruction_is_caught(monkeypatch):
    def forgetful(self, *, to_region_end):
        user = self.moves[0].edit.removed[0]
        return self.program.apply([row for row in self.program.changes.values() if row], [user])

    monkeypatch.setattr(Rematerializer, "roll_back", forgetful)
    assert set(codes(run(case(3)), "error")) == {"rollback-incomplete", "value-changed"}
