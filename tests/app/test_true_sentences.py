"""Sentences that a reviewer would quote."""

import json
import lzma
import subprocess

import pytest

from tests.app.commands import only_function, rematviz
from tests.support import DATA, LBM, ROOT, case, case_path, codes, kernel

EXAMPLES = ROOT / "static" / "examples"


def wrapper(tmp_path, llc, after):
    """An llc whose scheduler's output goes through a filter. Its verifier sees the filtered output."""
    program = tmp_path / "patched-llc"
    program.write_text(
        f"""#!/bin/sh
case "$*" in
  *-run-pass*-verify-machineinstrs*|*-verify-machineinstrs*-run-pass*)
    {llc} "$@" | {after} > filtered.mir
    {llc} -mtriple=amdgcn -mcpu=gfx900 -run-pass=none -verify-machineinstrs -o - filtered.mir 2> said && exit
    echo '# After Machine Instruction Scheduler' >&2; cat said >&2; exit 1;;
  *-run-pass*) {llc} "$@" | {after};;
  *) exec {llc} "$@";;
esac
"""
    )
    program.chmod(0o755)
    return program


def test_moves_that_were_rolled_back_do_not_count_beside_a_forced_one():
    function = only_function(
        "analyze", EXAMPLES / "attn_fwd_d64.mir.xz", "--order", "as-is", "--force", "%1704"
    )
    assert function["moved"] == ["%1704"]
    assert " 1 rematerialization " in function["verdict"]


@pytest.mark.parametrize("what_if", [["--force", "%4"], ["--forbid", "%2"]])
def test_a_what_if_is_no_disagreement_and_no_agreement(what_if, llc):
    arguments = [case_path("occupancy-gain"), "--llc", llc, *what_if]
    assert "compiler-disagrees" not in codes(only_function("analyze", *arguments))
    assert "agrees" not in rematviz("analyze", *arguments).stdout


def test_a_forced_move_within_its_block_is_not_said_to_be_the_compilers(clang):
    report = rematviz("analyze", LBM, "--target", "gfx90a", "--force", "%363").stdout
    assert "Moved: %363." in report and "agrees" not in report


def test_an_output_that_only_the_new_verifier_refuses_is_worse(llc, tmp_path):
    patched = wrapper(
        tmp_path,
        llc,
        "sed 's/vgpr_32 = V_MOV_B32_e32 12/sgpr_32 = V_MOV_B32_e32 12/; /id: 4,/s/vgpr_32/sgpr_32/'",
    )
    function = only_function(
        "analyze", case_path("occupancy-gain"), "--llc", patched, "--follow-compiler"
    )
    assert "verifier-fails" in codes(function, "error")

    result = rematviz(
        "diff",
        case_path("occupancy-gain"),
        "--old",
        f"--llc {llc}",
        "--new",
        f"--llc {patched}",
        "--json",
    )
    (entry,) = json.loads(result.stdout)["changed"]
    assert entry["direction"] == "worse"


def test_another_register_class_in_the_output_is_a_change(llc, tmp_path):
    patched = wrapper(tmp_path, llc, "sed 's/sreg_32_xm0_xexec/sgpr_32/'")
    base = DATA / "edits" / "compare-base.mir"
    result = rematviz("diff", base, "--old", f"--llc {llc}", "--new", f"--llc {patched}")
    assert "old: sreg_32_xm0_xexec; new: sgpr_32" in result.stdout


def test_a_row_of_a_diff_and_its_page_say_the_same(server, llc):
    files = {name: kernel(name) for name in ("poly_f32", "nbody")} | {
        "gain": case("occupancy-gain")
    }
    body = {
        "files": {f"{name}.mir": text for name, text in files.items()},
        "new": {"llc_flags": ["-amdgpu-sched-strategy=max-ilp"]},
        "both": {
            "compiler": next(
                each
                for each in server.client.get("/api/v1/catalog").json()["compilers"]
                if "Triton" not in each
            )
        },
    }
    changed = server.client.post("/api/v1/diffs", json=body).json()["changed"]
    assert changed
    for row in changed:
        path = f"/api/v1/compare/{row['old']['analysis']}/{row['new']['analysis']}?function={row['key']}"
        assert server.client.get(path).json()["message"].startswith(row["summary"])


def test_another_order_shows_the_instructions_that_moved(server, llc):
    ids = [
        server.post(kernel("poly_f32"), order=order, policy="llvm-22").json()["id"]
        for order in ("as-is", "llc")
    ]
    comparison = server.client.get(f"/api/v1/compare/{ids[0]}/{ids[1]}").json()
    edits = comparison["function"]["edits"]
    assert "in another order" in comparison["message"]
    assert edits and all(each["a"]["line"] == each["b"]["line"] for each in edits)
    assert any(each["a"]["row"] != each["b"]["row"] for each in edits)


@pytest.fixture
def dumps(llc, tmp_path):
    ir = lzma.decompress((DATA / "ir" / "poly_f32.gfx900.ll.xz").read_bytes())
    flags = [
        "-mcpu=gfx900",
        "-print-before=machine-scheduler",
        "-print-after=machine-scheduler",
        "-o",
        "/dev/null",
    ]
    (tmp_path / "dumps.txt").write_bytes(
        subprocess.run([llc, *flags], input=ir, capture_output=True, check=True).stderr
    )
    return tmp_path / "dumps.txt"


def test_a_dump_is_not_said_to_run_at_the_figures_of_a_guess(dumps, llc):
    verdict = only_function("analyze", dumps, "--target", "gfx900", "--llc", llc)["verdict"]
    assert "for an assumed work-group size" in verdict and " runs at " not in verdict


def test_a_replayed_pair_leads_with_the_waves_of_its_output(dumps):
    """llc builds this kernel with 45 VGPRs, for 5 waves."""
    verdict = only_function("analyze", dumps, "--target", "gfx900", "--replay")["verdict"]
    assert verdict.startswith("The compiler's output allows 5 waves/EU.")


@pytest.mark.parametrize("keep", ["finding:missing-lanes", "moved:%2"])
def test_another_llvms_output_is_not_pinned_for_a_narrowed_load(keep, llc, tmp_path):
    flags = ["--order", "as-is", "--llc", llc, "--policy", "llvm-24-6bc4aaf6", "--keep", keep]
    result = rematviz(
        "reduce", EXAMPLES / "wide-load-two-users.mir", *flags, "-o", tmp_path / "k.mir"
    )
    assert result.exit_code == 0
    assert "CHECK" not in (tmp_path / "k.mir").read_text()


def test_a_switch_that_brings_another_policy_is_not_given_all_the_blame(llc):
    arguments = [
        case_path("users-two-regions"),
        "--both",
        f"--llc {llc}",
        "--new",
        "--enable multi-region",
    ]
    diff = json.loads(rematviz("diff", *arguments, "--json").stdout)
    assert "This is llvm-22 against llvm-23" in diff["message"]
    assert "also turn on multi-user" in " ".join(diff["notes"])


def diff_with(script, llc, tmp_path):
    """From an llc to the same one behind a script."""
    program = tmp_path / "patched-llc"
    program.write_text(f'#!/bin/sh\n{script}\nexec {llc} "$@"\n')
    program.chmod(0o755)
    sides = ["--old", f"--llc {llc}", "--new", f"--llc {program}"]
    return json.loads(rematviz("diff", case_path("occupancy-gain"), *sides, "--json").stdout)


def test_a_compiler_that_reports_an_error_has_built_nothing_whatever_its_status(llc, tmp_path):
    script = 'case "$*" in *-start-before*) echo "error: illegal VGPR to SGPR copy" >&2;; esac'
    (entry,) = diff_with(script, llc, tmp_path)["changed"]
    assert (entry["direction"], entry["new"]["built"]) == ("worse", None)
    assert "Only the old compiler builds it" in entry["summary"]


def test_a_flag_that_one_compiler_lacks_is_no_change_in_the_function(llc, tmp_path):
    script = '[ "$1" = --version ] || set -- -no-such-flag "$@"'
    diff = diff_with(script, llc, tmp_path)
    assert (diff["changed"], diff["same"], len(diff["failed"])) == ([], 0, 1)
