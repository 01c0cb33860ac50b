import pytest

from rematviz_engine import InputError, Options, analyze
from rematviz_engine.mir.instruction_parser import parse_instruction, parse_shape
from rematviz_engine.mir.lexing import mask_literals
from tests.support import codes, kernel, mir, program_of, reasons, run


@pytest.mark.parametrize(
    ("text", "opcode", "names", "defs"),
    [
        (
            "undef %1.sub0:vreg_64, dead %c:sreg_64 = V_ADD_CO_U32_e64 %a, 4, 0",
            "V_ADD_CO_U32_e64",
            "1 c a",
            2,
        ),
        ("%2:sgpr_64(p4) = nuw nsw COPY killed $sgpr4_sgpr5 ; was %9", "COPY", "2", 1),
        (
            'INLINEASM &"v_nop ; %7 :: $0", 1 /* sideeffect */, 10, def %3:vgpr_32, %4(tied-def 3)',
            "INLINEASM",
            "3 4",
            1,
        ),
        (
            "DBG_VALUE %5, $noreg, !7, !DIExpression(DW_OP_constu, 1), debug-location !9",
            "DBG_VALUE",
            "5",
            0,
        ),
        (
            "$sgpr4 = S_ADD_U32 $sgpr4, target-flags(amdgpu-rel32-lo) @g + 4, implicit-def $scc",
            "S_ADD_U32",
            "",
            0,
        ),
        (
            "%6:vreg_64 = REG_SEQUENCE %1, %subreg.sub0, %2, %subreg.sub1",
            "REG_SEQUENCE",
            "6 1 2",
            1,
        ),
        (
            "SI_SPILL_V32_SAVE %1, %stack.0.x, 0 :: (store (s32) into %ir.7, addrspace 5)",
            "SI_SPILL_V32_SAVE",
            "1",
            0,
        ),
        ("CFI_INSTRUCTION offset $sgpr30, 4", "CFI_INSTRUCTION", "", 0),
        ("S_NOP 0, implicit %1,", "S_NOP", "1", 0),
    ],
)
def test_operands(text, opcode, names, defs):
    shape, found = parse_instruction(text)
    assert shape.opcode == opcode
    assert found == names.split()
    assert len(shape.defs) == defs


@pytest.mark.parametrize(
    ("line", "column", "words"),
    [
        ("%1234:vgpr_32 = V_NOT_B32_e32 %0 implicit $exec", 38, "Expected a comma"),
        ("%1:vgpr_33 = COPY %0", 7, "Unknown register class"),
        ("S_NOP 0, implicit %0.sub1", 23, "has no sub-register sub1"),
        ("S_NOP 0, implicit %7", 23, "%7 has no register class"),
        ("%0:sreg_32 = S_MOV_B32 0", 5, "already has the class vgpr_32"),
        ("S_NOP 0, implicit $eax", 23, "not an AMDGPU register"),
        ("S_NOP 0, implict %0", 22, "found `%0`"),
        ("S_BRANCH %bb.9", 1, "%bb.9 is not defined"),
    ],
)
def test_an_error_says_where_and_what_was_expected(line, column, words):
    with pytest.raises(InputError) as caught:
        analyze(mir(f"bb.0:\n  %0:vgpr_32 = IMPLICIT_DEF\n  {line}\n  S_ENDPGM 0"))
    assert caught.value.line == 10
    assert caught.value.column == column
    assert caught.value.excerpt.strip() == line
    assert words in caught.value.message


def facts(shape):
    return shape.opcode, shape.flags, shape.slots, shape.physical, shape.is_boundary


@pytest.mark.parametrize("name", ["raymarch_g", "attn_fwd_d64"])
def test_a_cached_shape_is_the_one_that_lark_gives_the_line_itself(name):
    for row in program_of(kernel(name)).function.rows:
        if row.shape.opcode:
            assert facts(row.shape) == facts(
                parse_shape(mask_literals(row.text).partition("::")[0])
            )


@pytest.mark.parametrize("gap", [" ", "   ", " /* mask */ "])
def test_a_barriers_mask_is_part_of_its_shape(gap):
    boundaries = [
        parse_instruction(f"SCHED_BARRIER{gap}{mask}")[0].is_boundary for mask in (1, 0, 2047)
    ]
    assert boundaries == [False, True, False]


def test_registers_are_numbered_as_llvms_parser_does():
    declared = "registers:\n  - { id: 7, class: vgpr_32, preferred-register: '%9' }\n  - {id: 8, class: vgpr_32}\nbody:"
    source = mir(
        "bb.0:\n  %x:vgpr_32 = IMPLICIT_DEF\n  %9:vgpr_32 = COPY %x\n  S_ENDPGM 0"
    ).replace("body:", declared)
    assert program_of(source).registers.names == ["7", "9", "8", "x"]


def test_an_unknown_opcode_is_not_rematerializable_and_the_result_says_so():
    function = run(
        mir("""
        bb.0:
          S_NOP 0, implicit-def %0:vreg_1024
          %1:vgpr_32 = V_FUTURE_B32 1, implicit $exec
        bb.1:
          S_NOP 0, implicit %0, implicit %1
          S_ENDPGM 0""")
    )
    assert reasons(function)["%1"] == "not-rematerializable"
    assert "unknown-opcode" in codes(function)


def test_functions_may_be_parted_by_dots_alone_and_unknown_keys_are_ignored():
    one = "name: {}\nnewKey: [1, 2]\nbody: |\n  bb.0:\n    %0:vgpr_32 = IMPLICIT_DEF\n...\n"
    functions = analyze(
        one.format("no") + one.format("'a b/c'") * 2, Options(target="gfx900")
    ).functions()
    assert [(each["name"], each["key"]) for each in functions] == [
        ("no", "no"),
        ("a b/c", "a-b-c"),
        ("a b/c", "a-b-c-2"),
    ]


@pytest.mark.parametrize(
    "change",
    [
        ("  isEntryFunction: true", "  a: &x [1]\n  b: *x"),
        ("  isEntryFunction: true", "  a: " + "[" * 50_000),
        ("S_ENDPGM 0", "S_ENDPGM foo" + "(" * 100),
        ("S_ENDPGM 0", "S_ENDPGM 0 ;" + "x" * 1_000_001),
        ("S_ENDPGM 0", "S_ENDPGM 0" + "\n" * 5_000_000),
    ],
    ids=["alias", "nested YAML", "nested operand", "long line", "many lines"],
)
def test_input_past_a_bound_is_refused(change):
    with pytest.raises(InputError) as caught:
        analyze(mir("bb.0:\n  %0:vgpr_32 = IMPLICIT_DEF\n  S_ENDPGM 0").replace(*change))
    assert caught.value.code == "limit"
