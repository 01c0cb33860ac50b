"""Each fix is applied to the input with `git apply`, and built with the plain compiler."""

import json
import lzma
import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.app.commands import functions_of, only_function, rematviz
from tests.support import BUILDS, DATA, HIP, LBM, SOURCE, output_of, stated_in

ASKED = BUILDS / "asked.hip"
OPENCL = ["--target=amdgcn-amd-amdhsa", "-nogpulib", "-O3"]
COUNTS = ("vgprs", "sgprs", "scratch_bytes")


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def plain_build(path, target, flags=(), function=None):
    """What the compiler's assembly states of one kernel."""
    commands = {
        ".hip": ["clang-22", *HIP, f"--offload-arch={target}", "-S"],
        ".cl": ["clang-22", *OPENCL, f"-mcpu={target}", "-S"],
        ".ll": [
            "llc-22",
            f"-mcpu={target}",
            *(["-O3"] if "clang version" in path.read_text() else []),
        ],
    }
    assembly = output_of(*commands[path.suffix], *flags, "-o", "-", path)
    start = assembly.index(f"; -- Begin function {function}\n") if function else 0
    return stated_in(assembly[start:])


def apply(patch):
    subprocess.run(["git", "apply", "-"], input=patch.encode(), check=True)


def check_every_fix(path, target, function):
    saved = path.read_bytes()
    for fix in function["fixes"]:
        if fix["patch"]:
            apply(fix["patch"])
        stated = plain_build(path, target, fix["flags"], function["name"])
        path.write_bytes(saved)
        assert [stated[key] for key in COUNTS] == [fix["built"][key] for key in COUNTS], fix[
            "title"
        ]
        assert stated["occupancy"] == fix["built"]["compiler_occupancy"]


def copied(path, tmp_path):
    shutil.copytree(path.parent, tmp_path, dirs_exist_ok=True)
    return tmp_path / path.name


@pytest.mark.parametrize(
    ("path", "target", "name", "waves", "words", "assumes"),
    [
        (LBM, "gfx90a", "lbm", 4, '"+v"(x)', False),
        (ASKED, "gfx906", "twice", 5, '"+v"(step)', False),
        (ASKED, "gfx906", "filter", 8, "__restrict__ taps", True),
        (SOURCE / "filter.cl", "gfx900", "filter", 10, '"+v"(own)', False),
        (BUILDS / "scaled-accumulator.ll", "gfx942", "scaled", 8, "-amdgpu-mfma-vgpr-form", False),
    ],
)
def test_every_fix_gives_the_figures_that_it_promises(
    path, target, name, waves, words, assumes, clang, tmp_path
):
    path = copied(path, tmp_path)

    function = only_function("optimize", path.name, "--target", target, "--function", name)

    check_every_fix(path, target, function)
    (fix, *_) = (each for each in function["fixes"] if words in f"{each['patch']}{each['flags']}")
    assert fix["built"]["occupancy"] >= waves
    assert bool(fix["assumes"]) == assumes


@pytest.mark.parametrize(
    ("name", "waves"), [("chem", 8), ("stencil", 10), ("mfma_gelu", 7), ("poly_f32_wg1024", 8)]
)
def test_ir_gets_what_one_attribute_or_flag_is_known_to_give(name, waves, llc, tmp_path):
    (packed,) = (DATA / "ir").glob(f"{name}.*")
    path = tmp_path / "k.ll"
    path.write_bytes(lzma.decompress(packed.read_bytes()))

    function, *_ = functions_of("optimize", "k.ll", "--llc", llc).values()

    check_every_fix(path, packed.name.split(".")[1], function)
    assert max(fix["built"]["occupancy"] for fix in function["fixes"]) >= waves


def test_a_fix_that_assumes_something_is_written_only_on_request(clang, tmp_path):
    path = copied(ASKED, tmp_path)
    arguments = [path.name, "--target", "gfx906", "--function", "filter", "--patch", "k.diff"]
    own = plain_build(path, "gfx906", function="filter")["occupancy"]

    cautious = only_function("optimize", *arguments, "-o", "k.s")
    assert "__restrict__" not in (tmp_path / "k.diff").read_text()
    assert cautious["result"]["occupancy"] == own
    assert "That is right only if no other pointer reaches" in cautious["verdict"]

    bold = only_function("optimize", *arguments, "--allow-assumptions")
    apply((tmp_path / "k.diff").read_text())
    assert (
        plain_build(path, "gfx906", function="filter")["occupancy"]
        == bold["result"]["occupancy"]
        > own
    )


def test_a_variable_leaves_scratch_for_lds_and_no_fix_puts_one_there(clang, tmp_path):
    path = copied(ASKED, tmp_path)
    histogram = only_function(
        "optimize", path.name, "--target", "gfx90a", "--function", "histogram"
    )
    twice = only_function("optimize", path.name, "--target", "gfx906", "--function", "twice")

    check_every_fix(path, "gfx90a", histogram)
    assert any(fix["built"]["scratch_bytes"] == 0 for fix in histogram["fixes"])
    assert histogram["result"]["occupancy"] == histogram["baseline"]["occupancy"]
    assert not any(fix["built"]["scratch_bytes"] for fix in twice["fixes"])


def test_the_call_that_sets_the_count_is_named(clang):
    checked = only_function("optimize", ASKED, "--target", "gfx90a", "--function", "checked")
    line = next(
        at for at, text in enumerate(ASKED.read_text().split("\n"), 1) if "complain(p)" in text
    )
    assert f"line {line}" in checked["notes"][0]


def test_waves_bought_with_spills_in_the_loop_are_not_offered(clang, tmp_path):
    bounded = LBM.read_text().replace(
        "void lbm", "__attribute__((amdgpu_waves_per_eu(3))) void lbm"
    )
    (tmp_path / "k.hip").write_text(bounded)
    bought = plain_build(tmp_path / "k.hip", "gfx90a")
    assert bought["occupancy"] == 3 and bought["scratch_bytes"]

    fixes = only_function("optimize", LBM, "--target", "gfx90a")["fixes"]

    assert fixes and not any(fix["built"]["scratch_bytes"] for fix in fixes)


@pytest.mark.parametrize(("start", "line_end"), [(b"", b"\r\n"), (b"\xef\xbb\xbf", b"\n")])
def test_the_patch_applies_to_the_file_as_it_was_saved(start, line_end, clang, tmp_path):
    text = (
        LBM.read_bytes()
        .replace(b"  int x =", b"  const int x =")
        .replace(b"    asm volatile", b"//")
    )
    path = tmp_path / "my kernel.hip"
    path.write_bytes(start + text.rstrip().replace(b"\n", line_end))

    rematviz(
        "optimize", path.name, "--target", "gfx90a", "--max-added-work", 50, "--patch", "k.diff"
    )

    subprocess.run(["git", "apply", "--whitespace=nowarn", "k.diff"], check=True)
    assert plain_build(path, "gfx90a")["occupancy"] == 4
    assert path.read_bytes().count(b"\n") == path.read_bytes().count(line_end)


def test_several_kernels_get_one_patch_and_a_flag_tells_of_the_others(clang, tmp_path):
    head, _, kernel = LBM.read_text().partition('extern "C"')
    path = tmp_path / "k.hip"
    path.write_text(
        head + "".join(f'extern "C"{kernel}'.replace("lbm(", f"{name}(") for name in "ab")
    )

    arguments = ["k.hip", "--target", "gfx90a", "--max-added-work", 50, "--patch", "k.diff"]
    for function in functions_of("optimize", *arguments).values():
        check_every_fix(path, "gfx90a", function)
        assert not any(fix["other_kernels"] for fix in function["fixes"] if not fix["flags"])

    apply((tmp_path / "k.diff").read_text())
    assert [plain_build(path, "gfx90a", function=name)["occupancy"] for name in "ab"] == [4, 4]


def test_a_flag_that_changes_another_kernel_says_so(llc, tmp_path):
    text = (BUILDS / "scaled-accumulator.ll").read_text()
    kernel = re.search(r"(?ms)^define .*?^}\n", text)[0]
    (tmp_path / "k.ll").write_text(text + kernel.replace("@scaled", "@twin"))

    scaled = only_function("optimize", "k.ll", "--llc", llc, "--function", "scaled")

    (other,) = next(fix for fix in scaled["fixes"] if fix["flags"])["other_kernels"]
    assert (other["name"], other["before"]["occupancy"], other["after"]["occupancy"]) == (
        "twin",
        7,
        8,
    )


def test_where_lds_stands_in_the_way_it_says_how_much_must_go(clang, tmp_path):
    (tmp_path / "k.hip").write_text(
        """extern "C" __global__ __launch_bounds__(256) void k(int *p) {
          __shared__ volatile int tile[10000];
          tile[p[0]] = 1; p[1] = tile[p[2]];
        }"""
    )
    verdict = only_function("optimize", "k.hip", "--target", "gfx90a")["verdict"]
    assert "40,000 bytes of LDS. With at most 32,768 bytes, LDS would allow 2." in verdict


FILTER = """extern "C" __global__ __launch_bounds__(256) void k(const float *__restrict__ taps,
    const float *__restrict__ in, float *__restrict__ out, int n) {
  int tid = __builtin_amdgcn_workitem_id_x();
  int warp = tid / WAVE;
  float w[64];
  _Pragma("unroll") for (int i = 0; i < 64; ++i) w[i] = taps[warp * 64 + i];
  for (int j = 0; j < n; ++j) {
    float x = in[j * 256 + tid], y = 0;
    _Pragma("unroll") for (int i = 0; i < 64; ++i) y = y * x + w[i];
    out[j * 256 + tid] = y;
  }
}
"""


@pytest.mark.parametrize(("divisor", "is_offered"), [("64", True), ("32", False)])
def test_only_the_number_of_a_whole_wave_is_read_from_its_first_lane(
    divisor, is_offered, clang, tmp_path
):
    (tmp_path / "k.hip").write_text(FILTER.replace("WAVE", divisor))
    fixes = only_function("optimize", "k.hip", "--target", "gfx906")["fixes"]
    assert any("readfirstlane" in (fix["patch"] or "") for fix in fixes) == is_offered


def test_a_change_that_halves_what_a_trip_does_is_not_called_free(clang, tmp_path):
    """On gfx90a the loop takes two elements on each trip, until something stops the vectorizer."""
    path = tmp_path / "k.hip"
    path.write_text(FILTER.replace("WAVE", "1"))
    own = output_of("clang-22", *HIP, "--offload-arch=gfx90a", "-S", "-o", "-", path)
    assert own.count("v_pk_fma_f32") == 64

    function = only_function("optimize", "k.hip", "--target", "gfx90a")

    assert all(
        fix["built"]["vgprs"] > 128 or fix["added_work_percent"] for fix in function["fixes"]
    )
    assert "its price is unknown" in " ".join(function["notes"])


def test_only_text_can_be_patched(llc, tmp_path):
    result = rematviz("optimize", next((DATA / "corpus").glob("chem.*")), "--patch", "k.diff")
    assert result.exit_code == 2 and "can be patched" in result.stderr
    assert not list(tmp_path.iterdir())


def test_each_option_for_triton_gives_its_figures_when_triton_is_run_with_it(
    triton_cache, tmp_path
):
    function = only_function("optimize", triton_cache)
    script = (SOURCE / "softmax_rows.py").read_text()
    (options,) = re.findall(r"options=(\{.*?\})", script)

    assert (
        max(fix["built"]["occupancy"] for fix in function["fixes"])
        > function["baseline"]["occupancy"]
    )
    for number, fix in enumerate(function["fixes"]):
        changed = f"{options} | {json.dumps(fix['triton_options'])}"
        (tmp_path / "k.py").write_text(script.replace(options, changed))
        cache = tmp_path / f"cache{number}"
        subprocess.run(
            [sys.executable, "k.py"], env={**os.environ, "TRITON_CACHE_DIR": str(cache)}, check=True
        )
        (scanned,) = json.loads(rematviz("scan", "--json", cache).stdout)["kernels"]
        keys = ("occupancy", "lds_bytes", *COUNTS)
        assert [scanned["built"][key] for key in keys] == [fix["built"][key] for key in keys]
        assert bool(fix["assumes"]) == ("num_warps" in fix["triton_options"])
