"""What was not judged or not compared never gives exit 0, or "Nothing changes"."""

import json

import pytest

from tests.app.commands import rematviz
from tests.support import BUILDS, LLVM_22, mir, path_of

HELD = (BUILDS / "held.mir").read_text()
KERNEL = """#include "size.h"
extern "C" __global__ __launch_bounds__(256) void k(float *p, int j) {
  __shared__ float s[SIZE];
  s[j] = *p; __builtin_amdgcn_s_barrier(); *p = s[j + 1];
}
"""


def run_lines(*processors):
    return "".join(
        f"# RUN: llc -mtriple=amdgcn -mcpu={each} -run-pass=machine-scheduler %s\n"
        for each in processors
    )


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.mark.parametrize("gate", [["--fail-under", 6], ["--fail-under", 1], ["--fail-on-spill"]])
@pytest.mark.parametrize("dies_at", ["*machine-scheduler*", "*-start-*"])
def test_a_gate_does_not_pass_when_the_compiler_dies(gate, dies_at, llc, tmp_path):
    dying = write(
        tmp_path / "llc", f'#!/bin/sh\ncase "$*" in {dies_at}) kill -9 $$;; esac\nexec {llc} "$@"\n'
    )
    dying.chmod(0o755)
    result = rematviz("analyze", path_of("corpus", "chem."), "--llc", dying, *gate)
    assert (result.exit_code, "cannot be judged" in result.stderr) == (2, True)


def test_a_gate_judges_every_run_line_or_says_that_it_did_not(llc, tmp_path):
    gate = [
        "analyze",
        write(tmp_path / "k.mir", run_lines("gfx90a", "gfx900") + HELD),
        "--order",
        "as-is",
    ]
    unjudged = rematviz(*gate, "--fail-under", 1)
    assert (unjudged.exit_code, "--run-line" in unjudged.stderr) == (2, True)
    assert [
        rematviz(*gate, "--fail-under", 9, "--run-line", number).exit_code for number in (1, 2)
    ] == [1, 0]


@pytest.mark.parametrize("processors", [("gfx90a", "gfx900"), ("gfx900", "gfx90a")])
def test_every_run_line_counts_in_a_diff(processors, tmp_path):
    """27 VGPRs cost a wave on gfx900, where LLVM 22 and 23 move other values, and none on gfx90a."""
    path = write(tmp_path / "k.mir", run_lines(*processors) + HELD)
    sides = ["--both", "--order as-is", "--old", f"--policy {LLVM_22}", "--new", "--policy llvm-23"]
    result = rematviz("diff", path, *sides, "--json")
    compared = json.loads(result.stdout)
    assert (result.exit_code, len(compared["changed"]), compared["same"]) == (1, 1, 1)
    assert f"--run-line {processors.index('gfx900') + 1}" in compared["changed"][0]["command"]


def test_an_edit_of_allocated_code_is_not_called_unchanged(tmp_path, monkeypatch):
    for side, register in (("base", 3), ("new", 200)):
        body = f"bb.0:\n  $vgpr{register} = V_MOV_B32_e32 1, implicit $exec\n  S_ENDPGM 0, implicit $vgpr{register}"
        write(tmp_path / side / "k.mir", mir(body))
    monkeypatch.chdir(tmp_path / "new")
    result = rematviz("diff", "k.mir", "--base", "../base")
    assert result.exit_code != 0 and "Nothing changes" not in result.stdout


def test_a_function_with_no_partner_is_not_called_unchanged(tmp_path, monkeypatch):
    write(tmp_path / "base" / "k.mir", run_lines("gfx900") + HELD)
    write(
        tmp_path / "new" / "k.mir", run_lines("gfx900") + HELD.replace("name: k", "name: renamed")
    )
    monkeypatch.chdir(tmp_path / "new")
    result = rematviz(
        "diff", "k.mir", "--base", "../base", "--both", "--order as-is", "--fail-on-worse"
    )
    assert result.exit_code == 2 and "Nothing changes" not in result.stdout


@pytest.mark.parametrize(("header", "flags"), [("size.h", ""), ("include/size.h", "-Iinclude")])
def test_each_side_of_a_diff_has_its_own_headers(header, flags, clang, tmp_path, monkeypatch):
    for side, size in (("base", 256), ("new", 8192)):  # 32 KiB leave room for two work-groups.
        write(tmp_path / side / "k.hip", KERNEL)
        write(tmp_path / side / header, f"#define SIZE {size}\n")
    monkeypatch.chdir(tmp_path / "new")
    result = rematviz(
        "diff",
        "k.hip",
        "--base",
        "../base",
        "--both",
        f"--target gfx90a -- {flags}",
        "--fail-on-worse",
    )
    assert result.exit_code == 1 and "from 8 to 2" in result.stdout


def test_more_static_lds_beside_dynamic_lds_is_not_passed(clang, tmp_path, monkeypatch):
    for side, size in (("base", 100), ("new", 1500)):
        write(
            tmp_path / side / "k.hip",
            KERNEL.replace("s[j] = *p;", "extern __shared__ float d[]; s[j] = d[j];"),
        )
        write(tmp_path / side / "size.h", f"#define SIZE {size}\n")
    monkeypatch.chdir(tmp_path / "new")
    result = rematviz(
        "diff", "k.hip", "--base", "../base", "--both", "--target gfx90a", "--fail-on-worse"
    )
    assert (result.exit_code, "its total bytes of LDS" in result.stdout) == (2, True)
