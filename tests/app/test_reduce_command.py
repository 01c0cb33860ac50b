"""`rematviz reduce`. What it claims is held against the file that it wrote, by `analyze` and by LLVM's own tools."""

import json
import re
import shutil
import subprocess

import pytest
from click.testing import CliRunner

from rematviz.cli import main
from tests.conftest import require
from tests.support import LLVM_24C, kernel, mir, output_of, path_of

POLY = path_of("corpus", "poly_f32.")
# 24 VGPRs are all that gfx900 allows at 10 waves, and %constant is one more.
TWO_USERS = """
    bb.0:
      %constant:vgpr_32 = V_MOV_B32_e32 7, implicit $exec
    bb.1:
      S_NOP 0, implicit-def %a:vreg_512, implicit-def %b:vreg_256
      S_NOP 0, implicit %a, implicit %b
    bb.2:
      S_NOP 0, implicit %constant
      S_NOP 1, implicit %constant
      S_ENDPGM 0
"""


def invoke(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.mir"


@pytest.fixture
def reduce(llc, out):
    def reduce(path, keep, *flags):
        result = invoke("reduce", path, "--keep", keep, "-o", out, "--llc", llc, "--json", *flags)
        assert result.exit_code == 0, result.stderr
        reduction = json.loads(result.stdout)
        assert out.read_text() == reduction["mir"]
        return reduction

    return reduce


@pytest.fixture
def passes(llc):
    """Run a test's RUN line, as lit would."""
    file_check = require(shutil.which("FileCheck-22"), "FileCheck-22")

    def passes(path):
        (command,) = re.findall(r"RUN: (.*)", path.read_text())
        command = (
            command.replace("llc", llc, 1).replace("FileCheck", file_check).replace("%s", str(path))
        )
        return not subprocess.run(
            ["bash", "-o", "pipefail", "-c", command], capture_output=True
        ).returncode

    return passes


def steps_of(path, *flags):
    return json.loads(invoke("analyze", path, "--json", *flags).stdout)["functions"][0]["steps"]


def block_of(opcode, text):
    return re.findall(r"(?m)^ *bb\.(\d+)", text.partition("\nbody:")[2].partition(opcode)[0])[-1]


def test_llc_makes_the_kept_move(reduce, passes, llc, out):
    reduction = reduce(POLY, "moved:50")
    assert (reduction["keep"], reduction["is_confirmed"]) == ("moved:%50", True)
    assert (
        out.read_text().partition("\nbody: |\n")[2].count("\n") - 1 == reduction["body_lines"] <= 40
    )
    definition = re.search(r"%50:vgpr_32 = (.*)", kernel("poly_f32"))[1]
    output = output_of(
        llc,
        "-mtriple=amdgcn-amd-amdhsa",
        "-mcpu=gfx900",
        "-run-pass=machine-scheduler",
        out,
        "-o",
        "-",
    )
    assert block_of(definition, output) != block_of(definition, out.read_text())
    assert passes(out)
    moved = [
        step["register"] for step in steps_of(out, "--llc", llc) if step["kind"] == "rematerialize"
    ]
    assert moved == [reduction["register"]]


def test_the_checks_fail_once_the_move_is_not_made(reduce, passes, out):
    out.write_text(re.sub(r"vreg_\d+(?=[,\n])", "vreg_64", reduce(POLY, "moved:%50")["mir"]))
    assert not passes(out)


def test_a_rollback_of_another_llvm_is_verified_but_not_confirmed(reduce, passes, out):
    flags = ("--policy", LLVM_24C, "--order", "as-is")
    reduction = reduce(path_of("corpus", "stencil_g."), "rolled-back", *flags)
    assert (reduction["is_verified"], reduction["is_confirmed"]) == (True, False)
    assert "onfirmed" not in reduction["mir"]
    assert passes(out)
    assert steps_of(out, *flags)[-1]["kind"] == "rollback"


def test_a_disagreement_keeps_what_causes_it(reduce, passes, tmp_path, out):
    """LLVM 22 moves a register with one user only."""
    (path := tmp_path / "in.mir").write_text(mir(TWO_USERS))
    reduction = reduce(path, "disagreement", "--policy", LLVM_24C)
    assert re.fullmatch(rf"{LLVM_24C} moves %0, and LLVM 22\S+ does not\.", reduction["sentence"])
    assert passes(out)


def test_a_move_that_llc_does_not_make_gets_no_checks(reduce, passes, tmp_path, out):
    (path := tmp_path / "in.mir").write_text(
        mir(TWO_USERS.replace("V_MOV_B32_e32 7", "V_READFIRSTLANE_B32 $vgpr0"))
    )
    path.write_text(path.read_text().replace("%constant:vgpr_32", "%constant:sreg_32_xm0"))
    reduction = reduce(path, "moved:%constant", "--force", "%constant")
    assert not reduction["is_confirmed"]
    assert "leaves %0 in place" in reduction["confirmation"]
    assert "CHECK" not in reduction["mir"]
    assert passes(out)


@pytest.mark.parametrize(
    ("keep", "name", "message"),
    [
        ("moved", "out.mir", "must be moved:%N, rejected:%N"),
        ("finding:value-change", "out.mir", "Did you mean value-changed?"),
        ("rejected:%constant", "out.mir", "it is moved. Use --keep moved:%constant."),
        ("disagreement", "out.mir", "No compiler has scheduled"),
        ("moved:%constant", "in.mir", "OUT is the input itself"),
        ("moved:%constant", "out.s", "ends in .mir"),
        ("moved:%constant", "absent/out.mir", "There is no folder"),
    ],
)
def test_a_refusal_leaves_every_file_alone(tmp_path, out, keep, name, message):
    (path := tmp_path / "in.mir").write_text(mir(TWO_USERS))
    out.write_text("earlier")
    result = invoke(
        "reduce",
        path,
        "--keep",
        keep,
        "-o",
        tmp_path / name,
        "--order",
        "as-is",
        "--policy",
        LLVM_24C,
    )
    assert result.exit_code == 2
    assert message in result.stderr
    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == {
        "in.mir": mir(TWO_USERS),
        "out.mir": "earlier",
    }
