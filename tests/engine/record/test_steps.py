from tests.support import BALLAST, USE_BALLAST, mir, run


def test_a_move_into_many_regions_counts_them_all():
    uses = "S_NOP 0, implicit %0\nSCHED_BARRIER 0\n" * 30
    constant = "%0:vgpr_32 = V_MOV_B32_e32 7, implicit $exec"
    source = mir("\n".join(["bb.0:", constant, "bb.1:", BALLAST, USE_BALLAST, "bb.2:", uses]))
    function = run(source, policy="proposed")
    (move,) = (step for step in function["steps"] if step["kind"] == "rematerialize")
    assert move["detail"]["copy_count"] == 30
    assert move["detail"]["into_count"] == 30
    assert "and 24 more" in move["message"]
