"""What the engine makes of a compiler that fails or does harm."""

import pytest

from rematviz_engine.llvm.compiler import CompilerError
from tests.support import case, codes, message_of, mir, scheduled


class StandIn:
    """A compiler whose scheduler is a function from MIR to MIR."""

    version = "LLVM 99.0"

    def __init__(self, edit):
        self.edit = edit

    def schedule(self, text, target):
        return self.edit(text)

    def finish(self, text, target):
        raise CompilerError("ran out of registers")


def refuse(text):
    raise CompilerError("no such pass")


def print_nonsense(text):
    return "no MIR"


def drop_an_instruction(text):
    """As a build would look that moves code although every move is blocked."""
    return text.replace("    S_NOP 0, implicit %2\n", "")


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (
            refuse,
            "LLVM 99.0 could not schedule this function, so the uploaded order is used: no such pass",
        ),
        (print_nonsense, "left the function out"),
        (drop_an_instruction, "Upload a -debug-only=machine-scheduler log"),
    ],
    ids=["refusal", "nonsense", "moves when blocked"],
)
def test_a_useless_compiler_leaves_the_uploaded_order(edit, words):
    function = scheduled(case("occupancy-gain"), StandIn(edit))[0]
    assert function["order"] == "as-is"
    assert function["moved"] == ["%2", "%3"]
    assert codes(function) == ["compiler-failed"]
    assert words in message_of(function, "compiler-failed")


def test_ir_that_the_compiler_cannot_read_is_replaced_by_a_stub():
    def refuse_real_ir(text):
        return refuse(text) if "ret void" in text else text

    source = case("chain-blocked")
    function = scheduled(source, StandIn(refuse_real_ir))[0]
    assert function["order"] == "llc"
    assert "got a stub" in message_of(function, "ir-replaced")
    assert "ir-replaced" not in codes(scheduled(source, StandIn(lambda text: text))[0])


def test_a_reschedule_that_makes_things_worse_is_reported():
    source = mir("""
        bb.0:
          S_NOP 0, implicit-def %0:vreg_512, implicit-def %1:vgpr_32
          S_BRANCH %bb.1
        bb.1:
          S_NOP 0, implicit %0, implicit %1
          S_NOP 9, implicit-def %2:vreg_512
          S_ENDPGM 0""")
    last_use = "    S_NOP 0, implicit %0, implicit %1\n"
    dead_def = "    S_NOP 9, implicit-def %2:vreg_512\n"

    def hoist_the_dead_def(text):
        is_blocked_run = "undef" in text
        return text if is_blocked_run else text.replace(last_use + dead_def, dead_def + last_use)

    function = scheduled(source, StandIn(hoist_the_dead_def))[0]
    assert "takes R1 from 17 to 33 VGPRs" in message_of(function, "reschedule-worse")
    assert "its final order allows 7 waves/EU" in function["verdict"]  # 256 // 36


def test_a_move_that_no_output_could_show_is_no_disagreement():
    # LLVM 22 puts the copy before the branch under its old name, which looks like no move at all.
    source = mir("""
        bb.0:
          %0:vgpr_32 = V_MOV_B32_e32 1, implicit $exec
          S_NOP 0, implicit-def %1:vreg_1024, implicit-def %2:vreg_1024
          S_BRANCH %bb.1, implicit %0
        bb.1:
          S_NOP 0
          S_ENDPGM 0""")
    function = scheduled(source, StandIn(lambda text: text))[0]
    assert function["moved"] == ["%0"]
    assert function["compiler"]["agrees"]


def test_a_compiler_that_cannot_finish_still_gives_the_order():
    function = scheduled(case("occupancy-gain"), StandIn(lambda text: text))[0]
    assert (function["order"], function["built"]) == ("llc", None)
    assert "ran out of registers" in message_of(function, "not-built")


def test_another_recorded_occupancy_is_reported():
    def record_seven(text):
        return text.replace("isEntryFunction: true", "isEntryFunction: true\n  occupancy: 7")

    function = scheduled(case("occupancy-gain"), StandIn(record_seven))[0]
    assert "records 7 waves/EU after rescheduling, where llvm-22 alone gives 10" in message_of(
        function, "compiler-records-other"
    )
