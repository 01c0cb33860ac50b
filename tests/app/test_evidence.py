"""`--why`, `--step`, `--markdown` and `--html`, and their routes."""

import json
import re
import shlex

import pytest
from click.testing import CliRunner

from rematviz.cli import main
from tests.support import LLVM_24A, LLVM_24B, case, case_path, moves, reasons, run
from tools.server import api_path

GAIN = case_path("occupancy-gain")


def analyze(path, *flags):
    return CliRunner().invoke(main, ["analyze", str(path), "--order", "as-is", *map(str, flags)])


def command_in(markdown):
    return shlex.split(re.search(r"`sh\n(?:#.*\n)*(.*)\n`", markdown)[1])[1:]


def test_why_and_step_print_what_their_pages_show(server):
    function = run(case("occupancy-gain"))
    page = api_path(server.function_path(case("occupancy-gain")))
    moved, step = moves(function)[0], function["first_change"]
    for flags, path in (
        (("--why", moved), f"/regs/{moved[1:]}"),
        (("--step", step), f"/steps/{step}"),
    ):
        view = server.client.get(page + path).json()
        assert json.loads(analyze(GAIN, *flags, "--json").stdout) == view
        text = analyze(GAIN, *flags).stdout
        assert view["message"] in text
        assert all(rule["rule"] in text for rule in view["rules"])
        assert re.search(rf" - {moved}:vgpr_32 = .*\n(.*\n)*.* \+ %\d+:vgpr_32 = ", text)


def test_why_names_the_rule_that_failed_and_the_switch_that_lifts_it():
    path = case_path("users-two-regions")
    rejected = reasons(run(case("users-two-regions"), policy=LLVM_24B))
    register = next(
        name for name, reason in rejected.items() if reason == "users-in-several-regions"
    )
    text = analyze(path, "--policy", LLVM_24B, "--why", register.lstrip("%")).stdout
    assert re.search(r"FAIL .* users-in-several-regions", text)
    assert "--enable multi-region lifts this rule" in text


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--why", "%999"), "%999 does not appear"),
        (("--step", 0), "There is no step 0"),
        (("--step", 1, "--why", "1"), "Choose one of"),
        (("--html", GAIN), "OUT is the input itself"),
        (("--html", "/no/such/folder/a.html"), "There is no folder"),
    ],
)
def test_what_cannot_be_shown_is_refused(flags, words):
    result = analyze(GAIN, *flags)
    assert (result.exit_code, result.stdout) == (2, "")
    assert words in result.stderr


def test_of_several_functions_one_must_be_chosen(tmp_path):
    path = tmp_path / "two.mir"
    path.write_text(case("occupancy-gain") + case("rollback"))
    assert (
        "Choose one with --function: occupancy_gain and rollback"
        in analyze(path, "--step", 1).stderr
    )
    assert analyze(path, "--step", 1, "--function", "rollback").stdout.startswith("rollback (")


@pytest.mark.parametrize("asking", [(), ("--step", 1), ("--why", "%1")])
def test_the_command_in_the_markdown_gives_the_same_markdown(tmp_path, asking):
    path = tmp_path / "-it's $(a) `b`.mir"
    path.write_text(case("users-two-regions"))
    flags = [
        "--policy",
        LLVM_24A,
        "--enable",
        "multi-region",
        "--lds",
        "1024",
        "--features=-xnack",
        *asking,
    ]
    markdown = analyze(path, *flags, "--markdown").stdout
    assert CliRunner().invoke(main, [*command_in(markdown), "--markdown"]).stdout == markdown


def test_the_markdown_shows_each_step_that_it_cites():
    markdown = analyze(case_path("wide-load-two-users"), "--policy", LLVM_24B, "--markdown").stdout
    cited = re.search(r"Broken rewrite at step (\d+)", markdown)[1]
    assert re.search(
        rf"\*\*Step {cited}\.\*\*.*\n\n```diff\n(.*\n)*-.*S_LOAD_DWORDX16_IMM(.*\n)*\+.*S_LOAD_DWORDX",
        markdown,
    )


def test_the_markdown_has_the_moves_that_were_rolled_back():
    markdown = analyze(case_path("rollback"), "--policy", LLVM_24A, "--markdown").stdout
    removed = re.findall(
        r"^- +\d+ \| (%\d+)", markdown.partition("before they were rolled back")[2], re.M
    )
    assert set(moves(run(case("rollback"), policy=LLVM_24A))) <= set(removed)
    assert removed


def test_the_routes_give_the_same_evidence(server, tmp_path):
    page = api_path(server.function_path(case("occupancy-gain"), GAIN.name, lds=64))
    served = server.client.get(f"{page}/markdown", params={"step": 2}).text
    assert served == analyze(GAIN, "--lds", 64, "--step", 2, "--markdown").stdout.replace(
        str(GAIN), GAIN.name
    )
    analyze(GAIN, "--lds", 64, "--html", tmp_path / "a.html")
    file = server.client.get(page.partition("/functions/")[0] + "/html")
    assert file.headers["content-disposition"].startswith("attachment")
    assert file.text == (tmp_path / "a.html").read_text().replace(str(GAIN), GAIN.name)


def test_the_file_links_only_within_itself(tmp_path):
    analyze(case_path("wide-load-rollback"), "--policy", LLVM_24B, "--html", tmp_path / "a.html")
    page = (tmp_path / "a.html").read_text()
    targets = set(re.findall(r'(?:href|src|action)="([^"]*)"', page))
    assert len(targets) > 2
    assert targets <= {f"#{name}" for name in re.findall(r' id="([^"]*)"', page)}
