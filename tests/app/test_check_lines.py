"""CHECK lines on the command line and in the API."""

import json

from click.testing import CliRunner

from rematviz.cli import main
from tests.engine.llvm.test_check_lines import CHECKED, GAIN
from tests.support import moves


def analyze(test, *flags):
    return CliRunner().invoke(main, ["analyze", "-", "--order", "as-is", *flags], input=test)


def test_the_command_offers_the_lines_and_replays_them():
    assert "add --after-checks CHECK" in analyze(CHECKED).stderr
    replayed = analyze(CHECKED, "--after-checks", "CHECK", "--json")
    assert (replayed.exit_code, moves(json.loads(replayed.stdout)["functions"][0])) == (0, ["%4"])


def test_a_changed_constant_fails_the_command():
    stale = CHECKED.replace("V_MOV_B32_e32 11,", "V_MOV_B32_e32 77,", 1)
    assert analyze(stale, "--after-checks", "CHECK").exit_code == 1


def test_the_api_refuses_a_test_without_lines(server):
    answer = server.post(GAIN, after_checks="CHECK")
    assert answer.status_code == 422
    assert "unusable-checks" in answer.text
