"""A mistake in a file's directives must not let the file pass."""

import pytest

from tests.mir.test_mir import check_file

FUNCTION = """\
# RUN: llc -mtriple=amdgcn -mcpu=gfx900 %s
---
name: f
body: |
  bb.0:
    %unused:vgpr_32 = V_MOV_B32_e32 1, implicit $exec
    %constant:vgpr_32 = V_MOV_B32_e32 2, implicit $exec
    S_BRANCH %bb.1
  bb.1:
    S_NOP 0, implicit-def %peak0:vreg_1024, implicit-def %peak1:vreg_1024
    S_NOP 0, implicit %constant
    S_ENDPGM 0
...
"""
SOUND = "# WITH: policy=llvm-22\n# EXPECT: %unused is rejected: no-users\n"


@pytest.mark.parametrize(
    ("directives", "words"),
    [
        ("", "needs a WITH"),
        (SOUND + "# WITH: policy=best\n", "each WITH an EXPECT"),
        ("# EXPECT: no findings\n" + SOUND, "misplaced directive"),
        (SOUND + "# CHECK: no findings\n", "unknown or misplaced directive"),
        (SOUND + "# EXPECT no findings\n", "unknown or misplaced directive"),
        (SOUND + "# expect: no findings\n", "unknown or misplaced directive"),
        (SOUND + "# EXPECT: all is well\n", "unknown expectation"),
    ],
)
def test_malformed_directives_are_refused(directives, words):
    with pytest.raises(ValueError, match=words):
        check_file(directives + FUNCTION)


@pytest.mark.parametrize(
    "sentence",
    [
        "%unused is rejected: several-users",
        "%unused is offered the switch chains",
        "%constant has the fate outranked",
        'the step of %unused says "is rematerialized"',
        'the evidence for %unused is "S_NOP"',
        'the verdict says "Broken"',
        'the output has "V_NOT_B32"',
        '"%unused:vgpr_32" comes from source line 3',
        "error value-changed",
    ],
)
def test_a_false_expectation_fails(sentence):
    with pytest.raises(AssertionError) as caught:
        check_file(f"{SOUND}# EXPECT: {sentence}\n{FUNCTION}")
    assert f"EXPECT: {sentence}" in caught.value.__notes__


def test_a_finding_that_is_not_expected_fails():
    with pytest.raises(AssertionError, match="retargeted"):
        check_file(SOUND.replace("llvm-22", "llvm-22 target=gfx906") + FUNCTION)
