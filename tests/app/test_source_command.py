"""`rematviz analyze` on what a kernel's author holds: HIP, OpenCL, bitcode and Triton's cache."""

import json
import os
import re
import signal
import subprocess
import sys

import httpx2
import pytest
from click.testing import CliRunner

from rematviz.cli import main
from tests.support import LBM, SOURCE, output_of, stated_in
from tools.server import free_port

OPENCL = ["--target=amdgcn-amd-amdhsa", "-mcpu=gfx900", "-nogpulib", "-O3", "-g"]
THREE_WAVES = "-DBOUNDS=__attribute__((amdgpu_waves_per_eu(3)))"


def analyze(*arguments):
    return CliRunner().invoke(main, ["analyze", *map(str, arguments)])


def function_of(path, *arguments):
    (function,) = json.loads(analyze(path, "--json", *arguments).stdout)["functions"]
    return function


def test_the_lines_held_across_the_loop_are_named_and_add_up(clang):
    peak = function_of(LBM, "--target", "gfx90a")["peak"]
    held = {source["line"]: source["held_across_loop"] for source in peak["sources"]}
    assert (held[29], held[50]) == (2 * 19, 2 * 19)  # a 64-bit address for each direction
    assert sum(source["count"] for source in peak["sources"]) == peak["count"]
    report = analyze(LBM, "--target", "gfx90a").stdout
    assert (
        "addresses for lines 29 and 50, computed before the loop at line 19 and held across it"
        in report
    )
    assert re.search(r"lbm\.hip:50 +38 +38 +.*dst\[", report)


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["--fail-under", 3], 1),
        (["--fail-on-spill"], 0),
        (["--fail-under", 3, "--", THREE_WAVES], 0),
        (["--fail-on-spill", "--", THREE_WAVES], 1),
    ],
)
def test_the_gates_judge_the_binary(arguments, status, clang):
    assert analyze(LBM, "--target", "gfx90a", *arguments).exit_code == status


def test_inlined_code_has_its_chain(clang):
    largest = function_of(SOURCE / "particles.hip", "--target", "gfx90a")["peak"]["sources"][0]
    assert (largest["file"], largest["line"]) == ("vector.h", 5)
    assert largest["inlined_at"] == [
        {"file": "particles.hip", "line": 6},
        {"file": "particles.hip", "line": 18},
    ]


def test_an_opencl_kernel_is_one_function_with_no_call_of_itself(clang):
    largest = function_of(SOURCE / "filter.cl", "--target", "gfx900")["peak"]["sources"][0]
    assert (largest["line"], largest["held_across_loop"], largest["inlined_at"]) == (14, 48, [])


def test_bitcode_is_built_at_clangs_level_and_finds_its_source(clang, llc, tmp_path):
    output_of(
        clang, *OPENCL, "-c", "-emit-llvm", "-o", tmp_path / "filter.bc", SOURCE / "filter.cl"
    )
    function = function_of(tmp_path / "filter.bc", "--function", "filter")
    assert (
        function["built"].items()
        >= stated_in(
            output_of(llc, "-mcpu=gfx900", "-O3", "-o", "-", tmp_path / "filter.bc")
        ).items()
    )
    assert function["peak"]["sources"][0]["text"] == "sum += own[k] * stream[at + k];"


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\n"), ("utf-8", "\r")]
)
def test_source_as_editors_save_it_keeps_its_lines(encoding, newline, clang, tmp_path):
    (tmp_path / "my filter.CL").write_text(
        (SOURCE / "filter.cl").read_text(), encoding, newline=newline
    )
    assert (
        function_of(tmp_path / "my filter.CL", "--target", "gfx900")["peak"]["sources"][0]["line"]
        == 14
    )


def test_clangs_error_has_its_line(clang, tmp_path):
    (tmp_path / "k.cl").write_text(
        (SOURCE / "filter.cl").read_text().replace("best = 0;", "best = nought;")
    )
    result = analyze(tmp_path / "k.cl", "--target", "gfx900")
    assert result.exit_code == 2
    assert re.search(r"k\.cl:9:16: error: .*undeclared identifier 'nought'", result.stderr)


CRASH = """\
PLEASE submit a bug report to LLVM and include the crash backtrace.
Stack dump:
0.\tProgram arguments: clang -Werror k.cl
3.\tRunning pass 'CallGraph Pass Manager' on module 'k.cl'.
4.\tRunning pass 'SI Whole Quad Mode' on function '@k'
 #0 0x00007f1e47ab8786 llvm::report_fatal_error()
clang-22: error: clang frontend command failed with exit code 139 (use -v to see invocation)
"""


def test_a_crash_names_its_pass(tmp_path):
    (tmp_path / "said").write_text(CRASH)
    crashing = tmp_path / "clang"
    answers = '[ "$1" = --version ] && echo clang version 22.1.8 && exit\n'
    answers += '[ "$1" = -print-targets ] && echo amdgcn && exit\n'
    crashing.write_text(f"#!/bin/sh\n{answers}cat {tmp_path / 'said'} >&2\nexit 139\n")
    crashing.chmod(0o755)
    result = analyze(SOURCE / "filter.cl", "--target", "gfx900", "--clang", crashing)
    assert result.exit_code == 2
    assert "it crashed in the pass 'SI Whole Quad Mode'" in result.stderr


@pytest.mark.parametrize(("crashes_on", "line"), [("-g", 14), ("-gdwarf-5", None)])
def test_a_crash_on_our_debug_information_costs_only_detail(crashes_on, line, clang, tmp_path):
    crashing = tmp_path / "clang"
    crashing.write_text(
        f'#!/bin/sh\ncase " $* " in *" {crashes_on} "*) kill -SEGV $$;; esac\nexec {clang} "$@"\n'
    )
    crashing.chmod(0o755)
    function = function_of(SOURCE / "filter.cl", "--target", "gfx900", "--clang", crashing)
    own = output_of(clang, *OPENCL[:-1], "-S", "-o", "-", SOURCE / "filter.cl")
    assert function["built"].items() >= stated_in(own).items()
    assert [each["line"] for each in function["peak"]["sources"] if each["line"]][:1] == (
        [line] if line else []
    )


def test_python_is_never_run(tmp_path):
    (tmp_path / "k.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    result = analyze(tmp_path / "k.py")
    assert (result.exit_code, (tmp_path / "ran").exists()) == (2, False)
    assert "TRITON_CACHE_DIR" in result.stderr


def test_a_triton_folder_gives_python_lines_its_lds_and_its_own_assembly(triton_cache):
    function = function_of(triton_cache)
    assert (
        function["built"].items()
        >= stated_in((triton_cache / "softmax_rows.amdgcn").read_text()).items()
    )
    assert (
        function["built"]["lds_bytes"]
        == json.loads((triton_cache / "softmax_rows.json").read_text())["shared"]
        > 0
    )
    largest = function["peak"]["sources"][0]
    assert (largest["text"], largest["count"]) == (
        "scores = tl.dot(x, w, scores)",
        128 * 128 // (2 * 64),
    )
    assert {"lds", "matrix-accumulators"} <= {cause["kind"] for cause in function["causes"]}


def test_open_starts_one_server_and_shows_the_result(clang, tmp_path):
    opened = tmp_path / "opened"
    browser = tmp_path / "browser"
    browser.write_text(f'#!/bin/sh\necho "$1" >> {opened}\n')
    browser.chmod(0o755)
    settings = {"REMATVIZ_DATABASE": str(tmp_path / "db"), "REMATVIZ_PORT": str(free_port())}
    environment = {
        **os.environ,
        **settings,
        "BROWSER": str(browser),
        "XDG_STATE_HOME": str(tmp_path),
    }

    def run(name):
        command = [
            sys.executable,
            "-m",
            "rematviz",
            "analyze",
            SOURCE / name,
            "--target",
            "gfx900",
            "--open",
        ]
        return subprocess.run(
            command, env=environment, capture_output=True, text=True, check=True
        ).stderr

    server = int(re.search(r"kill (\d+)", run("filter.cl"))[1])
    try:
        assert "Started" not in run("particles.hip")
        pages = [
            httpx2.get(url, trust_env=False, follow_redirects=True).text
            for url in opened.read_text().split()
        ]
    finally:
        os.kill(server, signal.SIGTERM)
    assert "filter runs at" in pages[0]
    assert "vector.h:5" in pages[1]


SPILLS = """
__global__ BOUNDS void horner(const float *w, float *o, int n) {
  float r[160];
  int t = __builtin_amdgcn_workitem_id_x();
#pragma unroll
  for (int i = 0; i < 160; i++) r[i] = w[i * 1024 + t];
  for (int k = 0; k < n; k++) {
    float x = o[k * 1024 + t];
#pragma unroll
    for (int i = 0; i < 160; i++) x = x * r[i] + 1.f;
    o[k * 1024 + t] = x;
  }
}
"""


def test_a_spill_is_put_down_to_its_causes_and_the_advice_ends_it(clang, tmp_path):
    (tmp_path / "k.hip").write_text(SPILLS)
    arguments = [tmp_path / "k.hip", "--target", "gfx90a", "--function", "horner", "--"]
    causes = {cause["kind"]: cause for cause in function_of(*arguments, "-DBOUNDS=")["causes"]}
    assert (causes["loaded-before-loop"]["count"], causes["duplicates"]["count"]) == (160, 160)
    assert causes["loaded-before-loop"]["advice"].startswith("A guess: Load them inside the loop")
    assert "work-groups of 256" in causes["register-budget"]["advice"]
    assert function_of(*arguments, "-DBOUNDS=__launch_bounds__(256)")["built"]["scratch_bytes"] == 0
