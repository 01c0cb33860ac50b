"""All forms but 06 hold poly4. Both LLVMs sink %50, %56 and %61 from 31 VGPRs; in the file's order, one is enough."""

import gzip
import io
import lzma
import textwrap

import pytest
import zstandard

from rematviz.uploads import read_upload
from rematviz_engine import InputError, Options, analyze
from rematviz_engine.replay.log import condense_log
from tests.support import (
    BALLAST,
    LLVM_22,
    POLY4_FORMS,
    UNNAMED,
    USE_BALLAST,
    case,
    codes,
    kernel,
    mir,
    moves,
    path_of,
    read,
    run,
)


def form(number):
    return read("forms", number)


@pytest.mark.parametrize(("number", "given"), POLY4_FORMS)
def test_in_the_uploaded_order_one_move_is_enough(number, given):
    function = run(form(number), policy=LLVM_22, **given)
    assert (function["moved"], function["regions"][3]["before"]["arch_vgpr"]) == (["%50"], 29)
    assert (function["order"], function["occupancy"]["after"]) == ("as-is", 9)


def test_a_lit_test_offers_its_run_lines_with_their_features():
    analysis = analyze(form("03"))
    assert analysis.offered_targets == ["gfx900", "gfx1030"]
    waves = [
        (each["occupancy"]["before"], each["occupancy"]["after"], each["outcome"]) for each in analysis.functions()
    ]
    assert waves == [(8, 9, "kept"), (9, 10, "kept"), (9, 9, "rolled-back"), (10, 10, "unchanged")]
    assert [step["llvm_register"] for step in analysis.functions()[0]["steps"] if step["kind"] == "rematerialize"] == [
        "%16"
    ]
    other = analyze(form("03"), Options(target="gfx1030")).functions()
    assert [(each["occupancy"]["after"], each["findings"]) for each in other] == [(16, [])] * 4
    assert {"name": "wave size", "value": "64", "source": "RUN line"} in other[0]["settings"]


@pytest.mark.parametrize("number", ["04", "08", "05-debug-only.log"])
def test_a_form_that_names_no_processor_asks_for_one(number):
    with pytest.raises(InputError) as caught:
        run(form(number))
    assert caught.value.code == "target-needed"


def test_a_second_dump_is_offered_and_replayed():
    assert run(form("04"), **UNNAMED)["has_later_dump"]
    function = run(form("04"), replay=True, **UNNAMED)
    assert (function["decided_by"], function["moved"], codes(function, "error")) == ("diff", ["%50", "%56", "%61"], [])


def test_a_log_is_replayed_in_the_order_at_the_stages_entry():
    function = run(form("05-debug-only.log"), target="gfx900")
    assert (function["order"], function["decided_by"]) == ("log", "log")
    assert (moves(function), function["compiler"]["agrees"], function["findings"]) == (
        ["%63", "%69", "%74", "%86"],
        True,
        [],
    )
    assert function["regions"][3]["seen"] == {"sgpr": 30, "arch_vgpr": 28, "agpr": 0}


def test_a_log_is_condensed_alike_wherever_its_blocks_end():
    lines = lzma.decompress(path_of("forms", "05-debug-only.log").read_bytes()).decode().splitlines(keepends=True)
    kept = list(condense_log(["".join(lines)]))
    assert list(condense_log(lines)) == kept
    assert sum("** REMAT" in line for line in kept) == 4
    assert len(kept) < len(lines) / 5


def test_where_a_log_leaves_the_policy_the_step_is_marked():
    function = run(form("05-debug-only.log").replace("** REMAT (18/%86)", "** REMAT (22/%91)"), target="gfx900")
    marks = [step["detail"].get("disagreement") for step in function["steps"] if step["kind"] == "rematerialize"]
    assert marks == [None, None, None, "llvm-24-6bc4aaf6 would not move it."]
    assert (function["compiler"]["only_compiler"], function["compiler"]["only_engine"]) == (["%91"], ["%86"])


def test_a_log_that_is_cut_short_says_so():
    function = run(form("05-debug-only.log").partition("Starting scheduling stage: Pre-RA")[0], target="gfx900")
    assert (function["order"], codes(function)[0]) == ("as-is", "log-incomplete")


@pytest.mark.parametrize(
    ("number", "code", "words"),
    [
        ("05-debug-only-excerpt", "log-without-function", "holds no function"),
        ("10", "generic-mir", "-stop-before=machine-scheduler"),
        ("14", "llvm-ir", "llc -mcpu=gfx900 -stop-before=machine-scheduler"),
    ],
)
def test_a_refusal_names_the_way_out(number, code, words):
    with pytest.raises(InputError, match=words) as caught:
        run(form(number))
    assert caught.value.code == code


def test_tritons_dump_is_read_unedited():
    assert {"name": "target", "value": "gfx942", "source": "the triple"} in run(form("06"))["settings"]


def test_ssa_form_is_analysed_under_a_warning():
    assert "ssa-form" in codes(run(form("09")))


def test_allocated_code_is_labelled_and_printed_back():
    analysis = analyze(form("11"))
    function = analysis.functions()[0]
    assert (function["status"], function["steps"], function["occupancy"]["after"]) == ("allocated", [], None)
    assert analysis.mir() == form("11")


@pytest.mark.parametrize("number", ["12", "13"])
def test_mir_of_other_releases_is_read(number):
    function = run(form(number))
    assert (function["status"], function["target"], function["unknown_opcodes"]) == ("analysed", "gfx900", [])


def test_scheduled_code_can_be_shown_without_running_the_stage():
    function = run(form("15"), already_scheduled=True)
    assert (function["outcome"], function["occupancy"]["after"]) == ("unchanged", 9)


def test_one_broken_function_does_not_hide_the_others():
    source = form("03").replace("    %21:sgpr_32 = COPY $sgpr6", "    %21:sgpr_32 = = COPY")
    analysis = analyze(source)
    assert [each["status"] for each in analysis.functions()] == ["failed", "analysed", "analysed", "analysed"]
    assert "= = COPY" in analysis.mir()


def test_a_compilers_broken_output_is_caught():
    broken = analyze(case(16)).mir()
    function = run(case(16), after=broken, policy="proposed")
    assert (function["decided_by"], codes(function, "error")) == ("diff", ["missing-lanes"])


def test_a_web_is_matched_although_another_of_its_register_has_moved():
    source = mir(f"""
        bb.0:
          %0:vgpr_32 = V_MOV_B32_e32 1, implicit $exec
          %0 = V_MOV_B32_e32 2, implicit $exec
          S_BRANCH %bb.1
        bb.1:
          {BALLAST}
          {USE_BALLAST}
          S_NOP 0, implicit %0
          S_ENDPGM 0""")
    function = run(source, after=analyze(source).mir())
    assert (function["moved"], function["occupancy"]["after"], function["findings"]) == (["%0"], 10, [])


def test_a_copy_that_the_compiler_uses_but_never_defines_is_caught():
    broken = analyze(case(1)).mir().replace("    %5:vgpr_32 = V_MOV_B32_e32 10, implicit $exec\n", "")
    function = run(case(1), after=broken.replace("implicit %5", "implicit %5:vgpr_32"))
    assert codes(function, "error") == ["value-changed"]


def test_two_unrelated_functions_are_not_matched():
    with pytest.raises(InputError, match="differ in more than"):
        run(case(1), after=case(5))


SAVED_AS = {
    "gzip": lambda text: gzip.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode()),
    "zstd in two frames": lambda text: (
        zstandard.compress(text[:999].encode()) + zstandard.compress(text[999:].encode())
    ),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "tabs for two spaces": lambda text: text.replace("  ", "\t").encode(),
    "tabs for four spaces": lambda text: text.replace("    ", "\t").encode(),
    "non-breaking spaces": lambda text: text.replace(" ", "\u00a0").encode(),
    "quoted": lambda text: "".join(f"> {line}".rstrip() + "\n" for line in text.splitlines()).encode(),
    "quoted twice, in a reply": lambda text: f"She wrote:\n{textwrap.indent(text, '> > ')}\nThanks".encode(),
    "indented": lambda text: textwrap.indent(text, "    ").encode(),
    "fenced": lambda text: f"See:\n```yaml\n{text}```\nWhy?".encode(),
    "trailing spaces": lambda text: text.replace("\n", "  \n").encode(),
    "coloured by grep": lambda text: text.replace("COPY", "\x1b[01;31m\x1b[KCOPY\x1b[m\x1b[K").encode(),
    "no final newline": lambda text: text.rstrip().encode(),
}


def gist(source):
    return [
        (each["name"], each["settings"], each["moved"], each["occupancy"], each["pressure"], each["rejections"])
        for each in analyze(source).functions(pressure=True)
    ]


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize("source", [form("03"), kernel("poly_f32")], ids=["lit test", "compiled kernel"])
def test_a_file_saved_another_way_gives_the_same_result(source, saved_as):
    assert gist(read_upload(io.BytesIO(SAVED_AS[saved_as](source)))) == gist(source)


@pytest.mark.parametrize("compress", [gzip.compress, lzma.compress, zstandard.compress])
def test_a_cut_off_archive_is_refused(compress):
    with pytest.raises(InputError, match="could not be unpacked"):
        read_upload(io.BytesIO(compress(form("01").encode())[:-20]))


def test_an_error_in_quoted_text_points_into_the_upload():
    with pytest.raises(InputError) as caught:
        run(textwrap.indent(case(1).replace("V_MOV_B32_e32 11,", "V_MOV_B32_e32 11"), "> "))
    assert caught.value.excerpt[caught.value.column - 1 :] == "implicit $exec"
