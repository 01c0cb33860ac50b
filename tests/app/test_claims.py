"""What a page or an output says is so, and a problem shows wherever its cause does."""

import html
import re

import pytest
from click.testing import CliRunner

from rematviz.cli import main
from tests.support import LLVM_22, LLVM_24B, case, codes, form, kernel, mir, read, run
from tools.server import api_path

CHANGED_INPUT = read("edits", "input-changed")


def text_of(server, path):
    page = server.client.get(path, follow_redirects=True).raise_for_status().text
    return " ".join(html.unescape(re.sub("<[^>]*>", "", page.partition("<main")[2])).split())


def markdown_of(server, path):
    return html.unescape(
        re.search(r'data-key="c"\s+data-text="([^"]*)', server.client.get(path).text)[1]
    )


def analyze(*arguments, source=None):
    return CliRunner().invoke(
        main, ["analyze", "--order", "as-is", *map(str, arguments)], input=source
    )


def test_a_changed_input_is_no_limit_of_the_policy(server):
    text = text_of(server, server.function_path(CHANGED_INPUT) + "/regs/3")
    assert "This rule keeps the code correct." in text
    assert "Try chains" not in text


def test_a_switch_that_needs_another_policy_says_so(server):
    page = server.function_path(case("users-two-regions"), policy=LLVM_22)
    assert "Try multi-region under llvm-24" in text_of(server, f"{page}/regs/2")


@pytest.mark.parametrize("tail", ["regs/3", "regs/2", "regions/0", "source", "steps/1", "compare"])
def test_a_broken_rewrite_shows_on_every_page(tail, server):
    assert "value-changed" in text_of(
        server, server.function_path(CHANGED_INPUT, force="3") + f"/{tail}"
    )


def test_emitted_mir_comes_with_its_warnings():
    result = analyze("-", "--emit-mir", "--target", "gfx90a", source=case("occupancy-gain"))
    assert ("warning (retargeted)" in result.stderr, "warning" in result.stdout) == (True, False)


def test_a_correct_pair_raises_no_warning():
    for function in (
        run(form("stop-before"), after=form("stop-after")),
        run(form("print-before-after"), target="gfx900", work_group_size=64, replay=True),
    ):
        assert (len(function["moved"]), codes(function)) == (3, [])


@pytest.mark.parametrize(
    "later", ["", case("rollback").replace("S_BRANCH", "S_BRANCH =")], ids=["missing", "unreadable"]
)
def test_a_function_that_could_not_be_replayed_does_not_pass(later, tmp_path):
    (tmp_path / "after").write_text(case("occupancy-gain") + later)
    result = analyze(
        "-", "--after", tmp_path / "after", source=case("occupancy-gain") + case("rollback")
    )
    assert result.exit_code == 1
    assert re.search("rollback: Not analysed: .*later version", result.stderr)


@pytest.mark.parametrize("gate", [["--fail-under", 1], ["--fail-on-spill"]])
def test_no_gate_passes_on_a_function_that_was_not_analysed(gate):
    allocated = form("post-ra").partition("\n...\n")[2]
    assert analyze("-", *gate, source=case("occupancy-gain") + allocated).exit_code == 2
    assert analyze("-", source=form("post-ra")).exit_code == 2


def test_a_gain_that_costs_a_spill_says_so():
    source = (
        mir(
            """
        bb.0:
          S_NOP 0, implicit-def %s:sgpr_64
          %0:vgpr_32 = V_MOV_B32_e32 %s.sub0, implicit $exec
          S_BRANCH %bb.1
        bb.1:
          S_NOP 0, implicit-def %1:vreg_1024, implicit-def %2:vreg_512
          S_BRANCH %bb.2
        bb.2:
          S_NOP 0, implicit-def %3:sgpr_1024, implicit-def %4:sgpr_1024
          S_NOP 0, implicit-def %5:sgpr_1024, implicit-def %6:sgpr_320, implicit %3, implicit %4
          S_NOP 0, implicit %0
          S_ENDPGM 0""",
            cpu="gfx1010",
        )
        .replace("vreg_512", "vreg_1024")
        .replace("vreg_256", "vreg_512")
    )
    assert (
        "But it ends 1 SGPR over what the function may use"
        in run(source, policy=LLVM_24B, force=("0",))["verdict"]
    )


def test_each_live_register_is_described_by_one_def(server):
    page = api_path(server.function_path(kernel("attn_fwd_d64")))
    lines = kernel("attn_fwd_d64").split("\n")
    several = [
        each
        for each in server.client.get(f"{page}/regions/3").json()["live"]
        if each["def_count"] > 1
    ]
    assert several
    for live in several:
        assert live["opcode"] in lines[live["definition"]["line"] - 1]
        assert server.client.get(f"{page}/steps/{live['step']}").json()["opcode"] == live["opcode"]


def test_the_verdict_and_the_next_line_name_one_goal_and_one_region():
    function = run(kernel("fft"), policy=LLVM_24B)
    # gfx1201 has 1,536 VGPRs in granules of 24. Five granules are the most that fit 11 times, and
    # they fit 12 times too.
    over = max(region["after"]["arch_vgpr"] for region in function["regions"]) - 5 * 24
    assert "11 waves allow 120" in function["verdict"]
    assert f"11 waves need {over} fewer VGPRs, which would give 12" in function["explanation"]
    assert (
        re.search(r"R\d+", function["verdict"])[0] == re.search(r"R\d+", function["explanation"])[0]
    )


def test_a_sentence_about_sgprs_links_to_their_view(server):
    page = server.function_path(case("wide-load-one-user"))
    for path in (page, f"{page}/steps"):
        heading = re.search(
            "<h1.*?</h1>", server.client.get(path, follow_redirects=True).text, re.S
        )[0]
        assert "SGPRs" in heading
        assert set(re.findall(r'/regions/\d+([^"]*)', heading)) == {"?bank=sgpr"}


def test_only_a_true_peak_is_marked(server):
    page = api_path(server.function_path(kernel("poly_f32")))
    for region in server.client.get(page).json()["regions"]:
        for row in server.client.get(f"{page}/regions/{region['index']}").json()["listing"]["rows"]:
            for side in (side for side in ("before", "after") if row[side]["is_peak"]):
                assert row[side]["pressure"]["arch_vgpr"] == region[side]["arch_vgpr"]
    assert "▲" in text_of(server, server.function_path(kernel("poly_f32")) + "/steps")


def test_a_rollback_shows_the_count_that_missed(server):
    page = server.function_path(kernel("mfma_gelu"), policy=LLVM_24B)
    last = server.client.get(api_path(page)).json()["step_count"]
    card = re.search(
        r"target (\d+)\. LLVM counted (\d+) VGPRs", text_of(server, f"{page}/steps/{last}")
    )
    assert int(card[2]) > int(card[1])


def test_copied_text_says_what_it_leaves_out(server):
    page = server.function_path(kernel("attn_fwd_d64"))
    summary = server.client.get(api_path(page)).json()
    rollback = markdown_of(server, f"{page}/steps/{summary['step_count']}")
    moves = int(re.search(r"Rolled back (\d+)", rollback)[1])
    assert int(re.search(r"and (\d+) more rows", rollback)[1]) >= 2 * moves - 14
    region = markdown_of(server, f"{page}/regions/{summary['limiter']['region']}")
    assert sum(map(int, re.findall(r"(\d+) from", region))) == int(
        re.search(r"peaks at (\d+)", region)[1]
    )


def test_a_score_is_in_the_unit_of_the_other_frequencies(server):
    text = text_of(server, server.function_path(kernel("poly_f32")) + "/steps")
    copy, original = map(
        float,
        re.search(r"at frequency ([\d.]+); the original, at frequency ([\d.]+),", text).groups(),
    )
    assert f" {original - copy:g} " in text.partition("Frequency saved")[2]
