"""`rematviz diff`. What should change is known from each case's header, from `analyze`, or from a doctored compiler."""

import json
import shlex
import shutil
import sys
import tarfile
import zipfile

import pytest
from click.testing import CliRunner

from rematviz.cli import main
from rematviz_engine import Options, analyze
from tests.support import DATA, LLVM_22, LLVM_24A, case, case_path, codes, kernel, mir

MODEL = ["--both", f"--order as-is --policy {LLVM_24A}"]


def diff(*arguments):
    return CliRunner().invoke(main, ["diff", *map(str, arguments)], catch_exceptions=False)


def diff_json(*arguments):
    result = diff(*arguments, "--json")
    return result.exit_code, json.loads(result.stdout)


def folder_of(path, **files):
    path.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (path / f"{name}.mir").write_text(text)
    return path


def test_it_lists_exactly_the_functions_whose_mir_differs():
    differing = set()
    for path in (DATA / "cases").iterdir():
        sides = (Options(policy=LLVM_24A), Options(policy=LLVM_24A, enable=("multi-region",)))
        old, new = (analyze(path.read_text(), options).mir() for options in sides)
        if old != new:
            differing.add(str(path))
    status, result = diff_json(DATA / "cases", *MODEL, "--new", "--enable multi-region")
    assert {entry["file"] for entry in result["changed"]} == differing
    assert str(case_path("users-two-regions")) in differing
    assert (status, result["same"], result["failed"]) == (1, 20 - len(differing), [])
    first = result["changed"][0]
    assert first["file"] == str(case_path("wide-load-two-users"))
    assert first["summary"].startswith("The new rewrite is broken")
    assert result["message"].startswith("The new side breaks 1 function.")


def test_the_command_of_a_change_shows_its_first_difference():
    _, result = diff_json(case_path("users-two-regions"), *MODEL, "--new", "--enable multi-region")
    (entry,) = result["changed"]
    first = entry["first_difference"]
    assert (first["old"]["fate"], first["new"]["fate"]) == ("rejected", "rematerialized")
    shown = CliRunner().invoke(main, shlex.split(entry["command"])[1:]).stdout
    assert f"%{first['new']['register']} (vgpr_32) was rematerialized" in shown


def test_the_same_move_under_another_number_is_no_change():
    """LLVM 22 keeps the register's number, and LLVM 24 makes a new one."""
    sides = [
        "--old",
        f"--policy {LLVM_22}",
        "--new",
        f"--policy {LLVM_24A}",
        "--both",
        "--order as-is",
    ]
    source = case("occupancy-gain")
    assert (
        len({analyze(source, Options(policy=policy)).mir() for policy in (LLVM_22, LLVM_24A)}) == 2
    )
    status, result = diff_json(case_path("occupancy-gain"), *sides)
    assert (status, result["same"]) == (0, 1)
    assert "1 function in which only the registers' numbers differ" in result["notes"][1]


def test_a_bad_file_costs_only_itself_and_is_never_called_the_same(tmp_path):
    folder = folder_of(
        tmp_path, good=case("users-two-regions"), bad=case("rollback").replace("= V_", "= = V_", 1)
    )
    (folder / "README.md").write_text("Not an input.")
    status, result = diff_json(folder, *MODEL, "--new", "--enable multi-region")
    assert (status, len(result["changed"]), result["files"]) == (1, 1, 2)
    assert [failure["file"] for failure in result["failed"]] == [str(folder / "bad.mir")]
    assert diff(folder, *MODEL, "--new", "--enable sop2").exit_code == 2


@pytest.mark.parametrize("name", ["tests.zip", "tests.tar.xz"])
def test_an_archive_is_read_like_its_folder(tmp_path, name):
    member = case_path("users-two-regions")
    if name.endswith(".zip"):
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            archive.write(member, "a/one.mir")
            archive.writestr("__MACOSX/a/._one.mir", b"\0\5")
    else:
        with tarfile.open(tmp_path / name, "w:xz") as archive:
            archive.add(member, "./a/one.mir")
    _, result = diff_json(tmp_path / name, *MODEL, "--new", "--enable multi-region")
    assert [entry["file"] for entry in result["changed"]] == [f"{tmp_path / name}/a/one.mir"]
    assert not result["failed"]


def test_a_guard_fails_only_where_a_kernel_is_worse_than_at_the_base(tmp_path, monkeypatch):
    gains = case("occupancy-gain")
    stuck = gains.replace("V_CVT_I32_F64_e32", "V_READFIRSTLANE_LIKE").replace(
        "V_MOV_B32_e32", "V_UNKNOWN"
    )
    folder_of(tmp_path / "good" / "kernels", one=gains, gone=case("rollback"))
    folder_of(tmp_path / "bad" / "kernels", one=stuck)
    monkeypatch.chdir(tmp_path / "bad")
    status, result = diff_json("kernels", "--base", "../good", *MODEL, "--fail-on-worse")
    assert status == 1
    assert [(entry["file"], entry["direction"]) for entry in result["changed"]] == [
        ("kernels/one.mir", "worse"),
        ("kernels/gone.mir", "neutral"),
    ]
    assert "falls from 10 to 9" in result["changed"][0]["summary"]
    monkeypatch.chdir(tmp_path / "good")
    assert (
        diff("kernels", "--base", "../bad", *MODEL, "--fail-on-worse").exit_code == 2
    )  # gone.mir has no partner.
    assert diff("kernels/one.mir", "--base", "../bad", *MODEL, "--fail-on-worse").exit_code == 0
    assert diff("kernels", "--base", "../bad", *MODEL).exit_code == 1


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--enable nothing", "nothing"),
        ("--json", "--json does not choose"),
        ("build/llc", "'--llc build/llc'"),
        ("--policy 'open", "No closing quotation"),
        ("--llc /no/such/llc", "is not an llc"),
    ],
)
def test_wrong_flags_are_refused_with_their_side(flags, words):
    result = diff(case_path("rollback"), "--new", flags)
    assert result.exit_code == 2
    assert "In --new" in result.stderr
    assert words in result.stderr


def test_names_stay_text_in_the_markdown(tmp_path):
    source = case("users-two-regions").replace(
        "users_two_regions", "'a|b <img src=x> @everyone ```'"
    )
    (tmp_path / "[x](y) `z`.mir").write_text(source)
    markdown = diff(tmp_path, *MODEL, "--new", "--enable multi-region", "--markdown").stdout
    prose, _, commands = markdown.partition("```sh\n")
    assert r"a\|b \<img src=x\>" in prose
    assert not any(markup in prose for markup in ("<img src=x>", "@everyone", "[x](y)"))
    assert shlex.split(commands.partition("\n```")[0])[2] == str(tmp_path / "[x](y) `z`.mir")


def doctored(tmp_path, llc, python):
    """llc-22, with `python` run on its output, `text`."""
    script = tmp_path / "llc"
    script.write_text(
        f"#!{sys.executable}\nimport os, re, subprocess, sys\n"
        f"done = subprocess.run([{llc!r}, *sys.argv[1:]], stdout=subprocess.PIPE, text=True)\ntext = done.stdout\n"
        f"if '--version' not in sys.argv:\n    {python}\nprint(text, end='')\nsys.exit(done.returncode)\n"
    )
    script.chmod(0o755)
    return script


def against(tmp_path, llc, python):
    folder = folder_of(tmp_path / "tests", poly=kernel("poly_f32"))
    return diff_json(
        folder, "--old", f"--llc {llc}", "--new", f"--llc {doctored(tmp_path, llc, python)}"
    )


def test_two_builds_that_do_the_same_have_no_change(tmp_path, llc):
    status, result = against(tmp_path, llc, "pass")
    assert (status, result["same"]) == (0, 1)
    assert "each compiler" in result["notes"][0]


def test_the_checker_runs_on_what_a_compiler_really_wrote(tmp_path, llc):
    """The constant is in bb.3 only once it has been moved there."""
    spoil = r"text = re.sub(r'(?s)(\n  bb\.3.*V_MOV_B32_e32 )-1118481066', r'\g<1>7', text)"
    status, result = against(tmp_path, llc, spoil)
    (entry,) = result["changed"]
    assert (status, entry["direction"], entry["new"]["is_broken"], entry["old"]["is_broken"]) == (
        1,
        "worse",
        True,
        False,
    )


def test_what_two_compilers_built_is_compared(tmp_path, llc):
    _, result = against(tmp_path, llc, "text = text.replace('; Occupancy: 5', '; Occupancy: 4')")
    (entry,) = result["changed"]
    assert entry["summary"].startswith("As built, occupancy falls from 5 to 4 waves/EU.")
    assert entry["direction"] == "worse"


def test_a_compiler_that_crashes_is_the_change(tmp_path, llc):
    _, result = against(tmp_path, llc, "sys.exit('error: Assertion failed')")
    (entry,) = result["changed"]
    assert entry["summary"].startswith("Only the old compiler schedules it.")
    assert "Assertion failed" in entry["summary"]


def test_a_compiler_that_is_killed_decides_nothing(tmp_path, llc):
    status, result = against(tmp_path, llc, "os.kill(os.getpid(), 9)")
    assert (status, result["changed"], result["same"]) == (2, [], 0)
    assert result["failed"][0]["may_pass"]


def test_a_triton_kernel_in_a_folder_is_one_file(tmp_path, triton_cache):
    shutil.copytree(triton_cache, tmp_path / "cache" / "kernel")
    _, result = diff_json(tmp_path, "--new", "--enable sop2")
    assert (result["files"], result["same"] + len(result["changed"])) == (1, 1)


def test_a_function_that_is_no_kernel_is_judged_by_its_waves_before_allocation(tmp_path, llc):
    """Its assembly states no occupancy. Without its scheduler, the new compiler moves nothing."""
    source = case_path("occupancy-gain")
    lazy = tmp_path / "llc"
    lazy.write_text(f'#!/bin/sh\nexec {llc} -enable-misched=false "$@"\n')
    lazy.chmod(0o755)
    status, result = diff_json(
        source, "--old", f"--llc {llc}", "--new", f"--llc {lazy}", "--fail-on-worse"
    )
    (change,) = result["changed"]
    assert (change["old"]["built"]["occupancy"], change["new"]["built"]["occupancy"]) == (
        None,
        None,
    )
    assert (status, change["direction"]) == (1, "worse")
    assert "Before allocation, occupancy falls" in change["summary"]


def test_a_warning_is_not_given_as_the_cause_of_a_crash(tmp_path, llc):
    crash = "sys.exit('warning: this will be an error\\nAssertion `x` failed') if 'Occupancy' in text else None"
    _, result = against(tmp_path, llc, crash)
    assert "this function: Assertion `x` failed." in result["changed"][0]["summary"]


def test_a_switch_that_is_on_already_is_pointed_out():
    _, result = diff_json(
        case_path("users-two-regions"), "--both", "--order as-is", "--new", "--enable multi-region"
    )
    assert result["changed"] == []
    assert "disable it on the old side" in result["notes"][-1]


def test_blocks_that_the_compiler_numbers_afresh_are_no_difference(tmp_path, llc):
    body = "bb.0:\n  %0:vgpr_32 = V_MOV_B32_e32 7, implicit $exec\n  S_BRANCH %bb.4\nbb.4:\n  S_ENDPGM 0, implicit %0"
    flags = ["--llc", llc, "--follow-compiler", "--json"]
    (function,) = json.loads(
        CliRunner().invoke(main, ["analyze", "-", *flags], input=mir(body)).stdout
    )["functions"]
    assert function["order"] == "llc"
    assert "unmatched-instructions" not in codes(function)
