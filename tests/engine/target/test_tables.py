import pytest

from rematviz_engine.target.processors import CODE_NAMES, LLVM_22, LLVM_24, PROCESSORS
from rematviz_engine.target.registers import Bank, register_classes, sub_register_indices
from rematviz_engine.target.tables import load_table, opcodes


@pytest.mark.parametrize(
    ("opcode", "traits"),
    [
        ("V_MOV_B32_e32", {"rematerializable", "valu", "vop1"}),
        ("V_ADD_U32_e32", {"rematerializable", "valu", "vop2"}),
        ("V_FMA_F32_e64", {"rematerializable", "valu", "vop3", "fp-exception"}),
        ("V_MOV_B32_sdwa", {"rematerializable", "valu", "sdwa"}),
        ("S_ADD_I32", {"salu", "sop2"}),
        ("S_LOAD_DWORDX8_IMM", {"rematerializable", "load", "smrd"}),
        ("S_BRANCH", {"salu", "terminator", "barrier"}),
    ],
)
def test_the_flag_bits_mean_what_the_table_generator_assumes(opcode, traits):
    assert opcodes(LLVM_22).get(opcode).traits == opcodes(LLVM_24).get(opcode).traits == traits


def test_compares_become_rematerializable_in_llvm_24():
    assert "rematerializable" not in opcodes(LLVM_22).get("V_CMP_EQ_U32_e64").traits
    assert "rematerializable" in opcodes(LLVM_24).get("V_CMP_EQ_U32_e64").traits


def test_classes_and_indices():
    classes = register_classes()
    indices = sub_register_indices()
    assert classes["vreg_128"].lanes == 0xFF
    assert classes["av_64"].is_av
    assert classes["sreg_64_xexec"].bank is Bank.SGPR
    assert indices["hi16"].lanes == 0x1
    assert indices["sub1_sub2"].lanes == 0x3C
    assert classes["vreg_128"].has_index(indices["sub1_sub2"])
    assert not classes["vreg_64"].has_index(indices["sub2"])


def test_every_processor_that_llvm_lists_is_known():
    assert {*PROCESSORS, *CODE_NAMES} == set(load_table("subtargets")["processors"])


def test_a_name_is_found_whole_wherever_it_sorts():
    table = opcodes(LLVM_22)
    assert "ADJCALLSTACKDOWN" in table and "WWM_COPY" in table
    for name in ("", "A", "V_MOV_B32", "V_MOV_B32_e32 1", "V_MOV_B32_e320", "zzz", "\N{SNOWMAN}"):
        assert name not in table
