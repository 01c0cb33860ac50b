from tests.support import mir, run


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
    assert [(region["block"], region["instructions"]) for region in function["regions"]] == [
        (0, 2),
        (0, 1),
        (2, 1),
    ]
