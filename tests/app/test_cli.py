import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest
from click.testing import CliRunner

from rematviz.cli import main
from tests.support import case, case_path, path_of


def analyze(*arguments, source=None):
    return CliRunner().invoke(
        main, ["analyze", "--order", "as-is", *map(str, arguments)], input=source
    )


def test_the_report_states_the_verdict_and_the_order():
    result = analyze(case_path("occupancy-gain"))
    assert result.exit_code == 0
    assert "Occupancy rises from 9 to 10 waves/EU" in result.stdout
    assert "uploaded instruction order" in result.stdout


def test_json_has_the_documented_keys():
    function = json.loads(
        analyze("-", "--json", "--pressure", source=case("occupancy-gain")).stdout
    )["functions"][0]
    assert function["occupancy"].items() >= {"before": 9, "after": 10, "recorded": 10}.items()
    assert (function["order"], function["decided_by"], function["compiler"]) == (
        "as-is",
        "engine",
        None,
    )
    assert function["pressure"][0] == {"sgpr": 0, "arch_vgpr": 23, "agpr": 0}
    assert [step["index"] for step in function["steps"]] == list(
        range(1, function["step_count"] + 1)
    )


@pytest.mark.parametrize(
    ("name", "flags", "status"),
    [
        ("wide-load-two-users", ["--policy", "llvm-24-6bc4aaf6"], 1),
        ("wide-load-two-users", [], 0),
        ("occupancy-gain", ["--fail-under", 10], 0),
        ("rollback", ["--fail-under", 10], 1),
        ("occupancy-gain", ["--policy", "nope"], 2),
        ("occupancy-gain", ["--json", "--emit-mir"], 2),
        ("occupancy-gain", ["--order", "llc", "--llc", "/no/such/llc"], 2),
    ],
)
def test_exit_status(name, flags, status):
    assert analyze(case_path(name), *flags).exit_code == status


def test_a_broken_rewrite_still_gives_its_output():
    result = analyze(case_path("wide-load-two-users"), "--policy", "llvm-24-6bc4aaf6", "--emit-mir")
    assert "S_LOAD_DWORDX8_IMM" in result.stdout
    assert "Broken rewrite" in result.stderr


def test_a_refusal_goes_to_stderr_with_a_caret():
    result = analyze("-", source=case("occupancy-gain").replace("11, implicit", "11 implicit"))
    assert (result.exit_code, result.stdout) == (2, "")
    place, excerpt, caret = result.stderr.splitlines()
    assert ":14:35: error: Expected" in place
    assert excerpt[caret.index("^") :] == "implicit $exec"


def test_a_name_from_the_upload_stays_text():
    source = case("occupancy-gain").replace(
        "name: occupancy_gain", r'name: "\e[2J [x](http://x) <img> @me"'
    )
    assert "\x1b" not in analyze("-", source=source).stdout
    heading = analyze("-", "--markdown", source=source).stdout.splitlines()[0]
    assert heading.startswith("### \\\\x1b\\[2J \\[x\\](http:\u200b//x) \\<img\\> @\u200bme")


def test_progress_is_shown_on_a_terminal_and_kept_out_of_the_output():
    screen, terminal = pty.openpty()
    command = [
        sys.executable,
        "-m",
        "rematviz",
        "analyze",
        path_of("corpus", "attn_fwd_d64"),
        "--order",
        "as-is",
    ]
    environment = {**os.environ, "TERM": "xterm", "TTY_INTERACTIVE": "1"}
    with subprocess.Popen(
        [*command, "--policy", "best"], stdout=subprocess.PIPE, stderr=terminal, env=environment
    ) as run:
        os.close(terminal)
        shown = b""
        with (
            open(screen, "rb", buffering=0) as reader,
            suppress(OSError),
        ):  # Reading fails once the program has ended.
            while piece := reader.read(4096):
                shown += piece
        assert b"function 1 of 1" in shown
        assert run.stdout.read().startswith(b"attn_fwd (gfx942, best)")
