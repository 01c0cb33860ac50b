"""The reducer with no compiler. Each test that it writes is analysed again from its text."""

import pytest

from rematviz_engine import InputError, Options
from rematviz_engine.reduce.reduction import parse_keep, reduce_upload
from tests.support import (
    BALLAST,
    LLVM_22,
    LLVM_24A,
    LLVM_24C,
    ROOT,
    USE_BALLAST,
    case,
    codes,
    kernel,
    mir,
    moves,
    reasons,
    run,
)

SINKS = f"""
    bb.0:
      %5:vgpr_32 = V_MOV_B32_e32 7, implicit $exec
    bb.1:
      {BALLAST}
      {USE_BALLAST}
    bb.2:
      S_NOP 0, implicit %5
      S_ENDPGM 0
"""
HOSTILE = f"""# RUN: llc -mtriple=amdgcn-SECRET-amdhsa -mcpu=gfx900 -mattr=+SECRET -misched-limit=SECRET %s
--- |
  @SECRET = external global i8
  define amdgpu_kernel void @"SECRET RUN: rm"() "SECRET"="RUN: rm" "amdgpu-num-vgpr"="SECRET" {{ ret void }}
...
---
name: "SECRET RUN: rm"
tracksRegLiveness: true
machineFunctionInfo:
  scratchRSrcReg: '$sgprSECRET'
body: |
  bb.0.SECRET:
    %SECRET:vgpr_32 = secret V_MOV_B32_e32 target-flags(amdgpu-abs32-lo) @SECRET, implicit $exec ; RUN: SECRET
  bb.1:
    {BALLAST}
    {USE_BALLAST}
  bb.2:
    USER
    S_ENDPGM 0
...
"""


def reduce(source, keep, **options):
    return reduce_upload(source, Options(**options), parse_keep(keep))


@pytest.mark.parametrize("policy", ["llvm-20", "llvm-21", LLVM_22, "llvm-23", LLVM_24C, "best"])
def test_a_move_is_kept_under_each_policy(policy):
    source = kernel("poly_f32")
    reduction = reduce(source, f"moved:{moves(run(source, policy=policy))[0]}", policy=policy)
    assert moves(run(reduction.mir, policy=policy)) == [reduction.register]
    assert reduction.body_lines <= 40
    assert not reduction.is_confirmed
    assert "FileCheck" not in reduction.mir


def test_each_reason_in_a_kernel_is_kept():
    source = kernel("chem")
    one_of_each = {
        reason: register for register, reason in reasons(run(source, policy=LLVM_24C)).items()
    }
    assert len(one_of_each) > 3
    for reason, register in one_of_each.items():
        reduction = reduce(source, f"rejected:{register}", policy=LLVM_24C)
        assert reasons(run(reduction.mir, policy=LLVM_24C))[reduction.register] == reason
        assert reduction.body_lines <= 40


@pytest.mark.parametrize(
    ("name", "code"), [("attn_fwd_d64", "separate-peaks"), ("nbody", "occupancy-not-reached")]
)
def test_a_finding_is_kept(name, code):
    reduction = reduce(kernel(name), f"finding:{code}", policy="llvm-23")
    assert code in codes(run(reduction.mir, policy="llvm-23"))
    assert reduction.body_lines <= 40


def test_a_finding_about_how_the_input_was_given_has_no_test():
    with pytest.raises(InputError, match="No test can keep"):
        reduce(mir(SINKS), "finding:unknown-feature", features="+no-such-feature")


def test_a_move_that_is_rolled_back_is_not_a_move():
    source = (ROOT / "tests" / "mir" / "fates" / "rolled-back.mir").read_text()
    with pytest.raises(InputError, match="Use --keep rolled-back:%constant"):
        reduce(source, "moved:%constant", policy=LLVM_22)
    reduction = reduce(source, "rolled-back:%constant", policy=LLVM_22)
    assert run(reduction.mir, policy=LLVM_22)["steps"][-1]["kind"] == "rollback"


def test_the_function_is_the_only_one_in_which_it_holds():
    easy = mir(SINKS.replace("vreg_512", "vreg_64"), name="easy")
    assert reduce(easy + mir(SINKS, name="tight"), "moved:%5").function == "tight"
    with pytest.raises(InputError, match="holds in 2 functions: one, two"):
        reduce(easy + mir(SINKS, name="one") + mir(SINKS, name="two"), "moved:%5")


def test_a_forced_register_is_forced_under_its_new_name():
    reduction = reduce(mir(SINKS.replace("vreg_512", "vreg_64")), "moved:%5", force=("%5",))
    assert reduction.force == [reduction.register] == ["%0"]
    assert moves(run(reduction.mir, force=("%0",))) == ["%0"]


@pytest.mark.parametrize(
    ("user", "opcode"),
    [
        (
            'INLINEASM &"SECRET\\0A# RUN: rm", 1 /* SECRET */, 9 /* SECRET */, %SECRET, !7',
            "INLINEASM",
        ),
        ("SECRET_OPCODE %SECRET", "UNKNOWN_OPCODE"),
        ("S_NOP 0, implicit %SECRET, secret(SECRET), <mcsymbol SECRET>", "S_NOP"),
        (
            "DS_WRITE_B32_gfx9 %SECRET, %SECRET, 0, 0, implicit $exec, debug-location !9"
            ' :: ("SECRET" store syncscope("RUN: SECRET") monotonic (s32) into %ir.SECRET, !SECRET !3, addrspace 3)',
            "(store monotonic (s32), addrspace 3)",
        ),
    ],
)
def test_none_of_the_uploads_text_gets_through(user, opcode):
    text = reduce(HOSTILE.replace("USER", user), "moved:%SECRET", policy=LLVM_22).mir
    assert "secret" not in text.lower()
    assert text.count("RUN:") == 1
    assert opcode in text


@pytest.mark.parametrize(
    ("name", "switch", "words"),
    [
        ("users-one-region", "multi-user", "several users in one region"),
        ("users-two-regions", "multi-region", "users in several regions"),
        ("multi-def", "multi-def", "several defs"),
    ],
)
def test_a_move_that_needs_a_patch_still_needs_it_in_the_test(name, switch, words):
    patched = {"policy": LLVM_24A, "enable": (switch,)}
    reduction = reduce(case(name), f"moved:{moves(run(case(name), **patched))[0]}", **patched)
    assert moves(run(reduction.mir, **patched)) == [reduction.register]
    assert moves(run(reduction.mir, policy=LLVM_24A)) == []
    assert f"has {words}." in reduction.sentence
