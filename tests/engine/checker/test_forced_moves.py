"""A forced move asks no rule, so the checker alone judges it. tests/mir/findings has a file for each finding."""

import pytest

from tests.support import codes, mir, reported, run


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
        (
            "%1:vgpr_32 = COPY $vgpr0",
            "$vgpr0 = V_MOV_B32_e32 0, implicit $exec",
            "physical-input-changed",
        ),
        (
            "%1:sreg_64 = V_CMP_EQ_U32_e64 %0, 1, implicit $exec",
            "$exec = S_MOV_B64 1",
            "physical-input-changed",
        ),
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
    assert codes(run(reported("scc-live-at-use"), force=("2",)), "error") == ["scc-clobbered"]


def test_a_copy_must_not_follow_a_terminator():
    function = forced(
        NOT, "S_CBRANCH_SCC1 %bb.1, implicit undef $scc", "S_BRANCH %bb.1, implicit %1"
    )
    assert codes(function, "error") == ["copy-after-terminator"]
