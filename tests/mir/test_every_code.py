"""Each reason, fate and finding has a file that is named after it and expects it."""

import re

import pytest

from rematviz_engine.explain.catalog import FINDING_CODES
from rematviz_engine.remat.facts import Fate
from rematviz_engine.remat.rules.registry import reasons
from tests.mir.test_mir import FOLDER

# No MIR file can provoke these: they take a compiler, a log or a broken mechanism.
TESTED_IN_PYTHON = {
    "compiler-failed": "engine/llvm/test_stand_in_compilers.py",
    "ir-replaced": "engine/llvm/test_stand_in_compilers.py",
    "early-dump": "engine/mir/test_pasted.py",
    "compiler-disagrees": "engine/llvm/test_llc.py",
    "compiler-records-other": "engine/llvm/test_stand_in_compilers.py",
    "several-builds": "engine/mir/test_pasted.py",
    "hunks-left-out": "engine/mir/test_pasted.py",
    "not-built": "engine/llvm/test_stand_in_compilers.py",
    "undefined-callee": "engine/llvm/test_built.py",
    "cannot-launch": "app/test_own_build.py",
    "stage-not-shown": "app/test_own_build.py",
    "flawed-output": "engine/llvm/test_check_lines.py",
    "verifier-fails": "app/test_true_sentences.py",
    "log-disagrees": "engine/llvm/test_logs.py",
    "log-incomplete": "engine/llvm/test_logs.py",
    "rollback-incomplete": "engine/checker/test_broken_mechanism.py",
}
FINDINGS = [(severity, code) for severity, codes in FINDING_CODES.items() for code in codes]


def expects(path, pattern):
    return re.search(rf"^# EXPECT: {pattern}( |$)", (FOLDER / path).read_text(), re.MULTILINE)


@pytest.mark.parametrize("reason", sorted(reasons()))
def test_every_reason_has_its_file(reason):
    assert expects(f"reasons/{reason}.mir", rf"%\S+ is rejected: {reason}")


@pytest.mark.parametrize("fate", list(Fate))
def test_every_fate_has_its_file(fate):
    assert expects(f"fates/{fate}.mir", rf"%\S+ has the fate {fate}")


@pytest.mark.parametrize(("severity", "code"), FINDINGS)
def test_every_finding_has_its_test(severity, code):
    if code in TESTED_IN_PYTHON:
        assert f'"{code}"' in (FOLDER.parent / TESTED_IN_PYTHON[code]).read_text()
    else:
        assert expects(f"findings/{code}.mir", f"{severity} {code}")
