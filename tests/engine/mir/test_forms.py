"""The forms that an upload can take.

Most hold poly4. Both LLVMs sink %50, %56 and %61 from 31 VGPRs; in the file's order, one is enough.
"""

import textwrap

import pytest

from rematviz_engine import InputError, Options, analyze
from tests.support import LLVM_22, POLY4_FORMS, case, codes, form, run


@pytest.mark.parametrize(("name", "given"), POLY4_FORMS)
def test_in_the_uploaded_order_one_move_is_enough(name, given):
    function = run(form(name), policy=LLVM_22, **given)
    assert function["moved"] == ["%50"]
    assert function["regions"][3]["before"]["arch_vgpr"] == 29
    assert function["order"] == "as-is"
    assert function["occupancy"]["after"] == 9


def test_a_lit_test_offers_its_run_lines_with_their_features():
    analysis = analyze(form("lit-test"), Options(policy="llvm-24-6bc4aaf6"))
    functions = analysis.functions()
    assert analysis.offered_targets == ["gfx900", "gfx1030"]
    assert [each["occupancy"]["before"] for each in functions] == [8, 9, 9, 10]
    assert [each["occupancy"]["after"] for each in functions] == [9, 10, 9, 10]
    assert [each["outcome"] for each in functions] == ["kept", "kept", "rolled-back", "unchanged"]
    (move,) = (step for step in functions[0]["steps"] if step["kind"] == "rematerialize")
    assert move["llvm_register"] == "%16"

    other = analyze(form("lit-test"), Options(target="gfx1030")).functions()
    assert [each["occupancy"]["after"] for each in other] == [16] * 4
    assert [each["findings"] for each in other] == [[]] * 4
    assert {"name": "wave size", "value": "64", "source": "RUN line"} in other[0]["settings"]


@pytest.mark.parametrize("name", ["print-before-after", "bare-body", "debug-only"])
def test_a_form_that_names_no_processor_asks_for_one(name):
    with pytest.raises(InputError) as caught:
        run(form(name))
    assert caught.value.code == "target-needed"


@pytest.mark.parametrize(
    ("name", "code", "words"),
    [
        ("debug-only-excerpt", "log-without-function", "holds no function"),
        ("gisel-generic", "generic-mir", "-stop-before=machine-scheduler"),
        ("llvm-ir", "llvm-ir", "llc -mcpu=gfx900 -stop-before=machine-scheduler"),
    ],
)
def test_a_refusal_names_the_way_out(name, code, words):
    with pytest.raises(InputError, match=words) as caught:
        run(form(name))
    assert caught.value.code == code


def test_tritons_dump_is_read_unedited():
    assert {"name": "target", "value": "gfx942", "source": "the triple"} in run(
        form("triton-dump")
    )["settings"]


def test_ssa_form_is_analysed_under_a_warning():
    assert "ssa-form" in codes(run(form("ssa")))


def test_allocated_code_is_labelled_and_printed_back():
    analysis = analyze(form("post-ra"))
    function = analysis.functions()[0]
    assert function["status"] == "allocated"
    assert function["steps"] == []
    assert function["occupancy"]["after"] is None
    assert analysis.mir() == form("post-ra")


@pytest.mark.parametrize("name", ["llc19", "llvm24"])
def test_mir_of_other_releases_is_read(name):
    function = run(form(name))
    assert function["status"] == "analysed"
    assert function["target"] == "gfx900"
    assert function["unknown_opcodes"] == []


def test_scheduled_code_can_be_shown_without_running_the_stage():
    function = run(form("stop-after"), already_scheduled=True)
    assert function["outcome"] == "unchanged"
    assert function["occupancy"]["after"] == 9


def test_one_broken_function_does_not_hide_the_others():
    source = form("lit-test").replace("    %21:sgpr_32 = COPY $sgpr6", "    %21:sgpr_32 = = COPY")
    analysis = analyze(source)
    assert [each["status"] for each in analysis.functions()] == [
        "failed",
        "analysed",
        "analysed",
        "analysed",
    ]
    assert "= = COPY" in analysis.mir()


def test_an_error_in_quoted_text_points_into_the_upload():
    without_comma = case("occupancy-gain").replace("V_MOV_B32_e32 11,", "V_MOV_B32_e32 11")
    with pytest.raises(InputError) as caught:
        run(textwrap.indent(without_comma, "> "))
    assert caught.value.excerpt[caught.value.column - 1 :] == "implicit $exec"
