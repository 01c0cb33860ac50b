"""A test's CHECK lines as the output of its compiler."""

import pytest

from rematviz_engine import InputError, Options, analyze
from tests.check_lines import with_check_lines
from tests.engine.llvm.test_stand_in_compilers import StandIn
from tests.support import LLVM_22, case, codes, kernel, message_of, moves, output_of, run, scheduled

GAIN = case("occupancy-gain")
THIRD = "%4:vgpr_32 = V_MOV_B32_e32 12, implicit $exec"
RUN_LINE = GAIN.partition("\n")[0]


def sunk(text, definition, user):
    return text.replace(f"    {definition}\n", "").replace(
        f"    {user}\n", f"    {definition}\n    {user}\n"
    )


def third_sunk(text=GAIN):
    """No policy moves the third constant alone."""
    return sunk(text, THIRD, "S_NOP 0, implicit %4")


CHECKED = with_check_lines(GAIN, third_sunk())


def without_line(text, words):
    return "\n".join(line for line in text.split("\n") if not ("CHECK" in line and words in line))


def test_lines_made_from_llc_replay_its_moves(llc):
    flags = (
        "-mtriple=amdgcn",
        "-mcpu=gfx900",
        "-run-pass=machine-scheduler",
        "-x",
        "mir",
        "-o",
        "-",
    )
    function = run(with_check_lines(GAIN, output_of(llc, *flags, text=GAIN)), after_checks="CHECK")
    assert sorted(moves(function)) == ["%2", "%3"]
    assert (function["decided_by"], codes(function, "error")) == ("diff", [])
    assert next(row for row in function["checks"]["rows"] if row["policy"] == LLVM_22)["agrees"]


def test_each_policy_is_told_where_the_lines_leave_it():
    function = run(CHECKED, after_checks="CHECK")
    row = next(row for row in function["checks"]["rows"] if row["policy"] == LLVM_22)
    assert moves(function) == ["%4"]
    assert (row["agrees"], row["only_checks"], sorted(row["only_policy"])) == (
        False,
        ["%4"],
        ["%2", "%3"],
    )


def test_lines_are_offered_and_not_followed_unasked():
    function = run(CHECKED, policy=LLVM_22)
    assert (function["check_prefixes"], function["checks"], moves(function)) == (
        ["CHECK"],
        None,
        ["%2", "%3"],
    )
    assert run(GAIN)["check_prefixes"] == []


@pytest.mark.parametrize("constant", [10, 12], ids=["stays", "moves"])
def test_a_changed_constant_is_a_broken_rewrite(constant):
    output = third_sunk().replace(f"V_MOV_B32_e32 {constant},", "V_MOV_B32_e32 77,")
    function = run(with_check_lines(GAIN, output), after_checks="CHECK")
    assert function["verdict"].startswith("Broken rewrite")
    assert codes(function, "error")


def test_a_changed_instruction_is_quoted_beside_the_original():
    output = third_sunk().replace("S_ENDPGM 0", "S_ENDPGM 7")
    message = message_of(
        run(with_check_lines(GAIN, output), after_checks="CHECK"), "instruction-changed"
    )
    assert "S_ENDPGM 7" in message
    assert "S_ENDPGM 0" in message


def test_a_prefix_chooses_its_run_line():
    runs = f"{RUN_LINE} | FileCheck -check-prefix=OLD %s\n"
    runs += f"{RUN_LINE.replace('gfx900', 'gfx908')} | FileCheck --check-prefixes=BOTH,NEW %s"
    test = with_check_lines(
        with_check_lines(GAIN.replace(RUN_LINE, runs), GAIN, "OLD"), third_sunk(), "NEW"
    )
    old, new = (run(test, after_checks=prefix) for prefix in ("OLD", "NEW"))
    assert (old["target"], moves(old)) == ("gfx900", [])
    assert (new["target"], moves(new)) == ("gfx908", ["%4"])


@pytest.mark.parametrize(
    ("test", "prefix", "words"),
    [
        (
            CHECKED.replace("CHECK-NEXT: S_BRANCH", "CHECK-DAG: S_BRANCH"),
            "CHECK",
            "written by hand",
        ),
        (
            CHECKED.replace("V_MOV_B32_e32 10, implicit $exec", "{{.*}}", 1),
            "CHECK",
            "written by hand",
        ),
        (
            CHECKED.replace("CHECK-NEXT: S_BRANCH", "CHECK: S_BRANCH"),
            "CHECK",
            "may skip instructions",
        ),
        (without_line(CHECKED, "S_ENDPGM"), "CHECK", "are partial"),
        (without_line(CHECKED, "bb.1:"), "CHECK", "are partial"),
        (CHECKED, "GCN", "No RUN line checks the prefix GCN"),
        (
            GAIN.replace(RUN_LINE, f"{RUN_LINE} | FileCheck %s"),
            "CHECK",
            "no CHECK lines in its body",
        ),
    ],
    ids=["dag", "pattern", "gap", "cut-off", "block-missing", "other-prefix", "none"],
)
def test_lines_that_are_not_the_whole_output_are_refused(test, prefix, words):
    with pytest.raises(InputError, match=words) as refusal:
        run(test, after_checks=prefix)
    assert refusal.value.code == "unusable-checks"


def test_lines_of_a_windows_file_are_read_alike():
    assert moves(run(CHECKED.replace("\n", "\r\n"), after_checks="CHECK")) == ["%4"]


def test_the_replay_writes_what_the_lines_hold():
    written = analyze(CHECKED, Options(after_checks="CHECK")).mir()
    code = [line.strip() for line in written.split("\n") if "CHECK" not in line]
    assert "V_MOV_B32_e32 12," in code[code.index("S_NOP 0, implicit %3") + 1]


def test_a_compiler_that_leaves_the_policy_is_followed_on_request():
    def patched(text):
        return text if "undef" in text else third_sunk(text)

    assert moves(scheduled(GAIN, StandIn(patched))[0]) == ["%2", "%3"]
    followed = scheduled(GAIN, StandIn(patched), follow_compiler=True)[0]
    assert (moves(followed), followed["decided_by"]) == (["%4"], "diff")


def test_the_waves_of_the_lines_own_order_lead_the_verdict(llc):
    """llc-22 records 5 waves for poly_f32. Its scheduler adds pressure that the test's order does not have."""
    source = kernel("poly_f32")
    flags = (
        "-mtriple=amdgcn-amd-amdhsa",
        "-mcpu=gfx900",
        "-run-pass=machine-scheduler",
        "-x",
        "mir",
        "-o",
        "-",
    )
    function = run(
        with_check_lines(source, output_of(llc, *flags, text=source)), after_checks="CHECK"
    )
    assert function["verdict"].startswith(
        "The code in the CHECK lines allows 5 waves/EU. In the order of the test,"
    )
    assert "reschedule-worse" not in codes(function)


def test_lines_for_another_target_say_so():
    assert run(CHECKED, after_checks="CHECK")["checks"]["target_note"] == ""
    note = run(CHECKED, after_checks="CHECK", target="gfx90a")["checks"]["target_note"]
    assert note.startswith("The CHECK lines were written for gfx900.")


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ("%4:vgpr_32 = V_MOV_B32_e32 99, implicit $exec", "it has 99 in place of 12."),
        ("%4:vgpr_32 = V_MOV_B32_e32 12", "it lacks implicit $exec."),
        (
            "%4:sreg_32 = V_MOV_B32_e32 12, implicit $exec",
            "has the class sreg_32, where the original has vgpr_32.",
        ),
        (
            "%4:vreg_64 = V_MOV_B32_e32 12, implicit $exec",
            "has the class vreg_64, where the original has vgpr_32.",
        ),
    ],
)
def test_a_broken_copy_says_what_differs(written, words):
    function = run(
        with_check_lines(GAIN, third_sunk().replace(THIRD, written)), after_checks="CHECK"
    )
    assert function["verdict"].startswith("Broken rewrite")
    assert words in function["verdict"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("V_MOV_B32_e32 11,", "V_MOV_B32_e32 77,"),
        ("%3:vgpr_32", "%3:sreg_32"),
        ("S_NOP 0, implicit %3", "S_NOP 0, implicit %2"),
    ],
)
def test_a_line_that_changed_in_its_place_is_no_move(old, new):
    assert old in third_sunk()
    function = run(with_check_lines(GAIN, third_sunk().replace(old, new)), after_checks="CHECK")
    assert (moves(function), codes(function, "error")) == (["%4"], ["instruction-changed"])


@pytest.mark.parametrize(
    ("right", "wrong", "words"),
    [
        ("%3:vgpr_32 =", "dead %3:vgpr_32 =", "as dead"),
        ("%4:vgpr_32 =", "dead %4:vgpr_32 =", "as dead"),
        ("implicit %3", "implicit undef %3", "as undef"),
        ("bb.0:\n", "bb.0:\n    successors: %bb.0(0x80000000)\n", "other successors"),
    ],
)
def test_a_wrong_flag_or_successor_is_a_broken_rewrite(right, wrong, words):
    output = third_sunk().replace(right, wrong)
    assert output != third_sunk()
    checked = run(with_check_lines(GAIN, output), after_checks="CHECK")
    assert words in message_of(checked, "flawed-output")
    assert checked["verdict"].startswith("Broken rewrite")
    assert run(GAIN, after=output)["verdict"].startswith("Broken rewrite")


def test_an_end_that_moved_up_is_a_broken_rewrite():
    lines = third_sunk().split("\n")
    end = next(at for at, line in enumerate(lines) if "S_ENDPGM" in line)
    lines[end - 1 : end + 1] = reversed(lines[end - 1 : end + 1])
    output = "\n".join(lines)
    assert run(GAIN, after=output)["verdict"].startswith("Broken rewrite")
    assert run(with_check_lines(GAIN, output), after_checks="CHECK")["verdict"].startswith("Broken")
