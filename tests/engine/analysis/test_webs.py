from tests.support import mir, program_of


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
