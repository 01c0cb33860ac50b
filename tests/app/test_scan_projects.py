"""Compilation databases, Triton caches, the budget, and the diff of two projects."""

import json
import os
import re
import shlex
import subprocess
import sys

import pytest

from rematviz_engine.binary.metadata import compiler_named_in
from tests import projects
from tests.app.commands import rematviz
from tests.projects import SPILLS, TARGETS, build, entry, figures_of, write_database
from tests.support import SOURCE, output_of


def scanned(*arguments):
    return json.loads(rematviz("scan", "--json", *arguments).stdout)


def spills_of(*arguments):
    return {each["name"]: each["built"]["vgpr_spills"] for each in scanned(*arguments)["kernels"]}


def script(path, body):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


@pytest.fixture
def folder(clang, tmp_path):
    return projects.write_project(tmp_path / "project")


@pytest.fixture
def database(folder):
    return write_database(folder, entry("rows.hip"), entry("tiles.hip"))


def test_each_entry_is_built_with_its_own_flags(folder, linker):
    (folder / "flags.rsp").write_text("-O1 '-DA=two words'")
    words = ["ccache", *projects.clang_words("@flags.rsp", "-MD", "-MF", "rows.d", "-o", "rows.o")]
    path = write_database(
        folder,
        {"file": "rows.hip", "command": shlex.join([*words, "-c", "rows.hip"])},
        {"file": "host.c", "command": "gcc -c host.c"},
    )
    before = sorted(folder.rglob("*"))
    scan = scanned(path)
    assert sorted(folder.rglob("*")) == before
    bare = ("-O1", "--cuda-device-only", "--no-gpu-bundle-output", "-c")
    assert {(each["target"], each["name"]): figures_of(each) for each in scan["kernels"]} == {
        (target, name): figures
        for target in TARGETS
        for name, figures in projects.stated_by_readelf(
            build(folder, "rows.hip", "k.hsaco", *bare, targets=[target])
        ).items()
    }
    assert scan["skipped"] == []


def test_a_command_with_no_level_is_built_unoptimized_unless_it_is_hipccs(folder):
    def scratch(program):
        words = [word for word in entry("rows.hip")["arguments"][1:] if word != "-O3"]
        scan = scanned(write_database(folder, {"file": "rows.hip", "arguments": [program, *words]}))
        return {bool(each["built"]["scratch_bytes"]) for each in scan["kernels"]}, scan["notes"]

    assert scratch("clang-22")[0] == {True}
    found, notes = scratch("/no/rocm/bin/hipcc")
    assert found == {False}
    assert "hipcc is not on this machine" in notes[0]


def test_hipcc_is_only_asked_for_its_clang(folder, tmp_path, monkeypatch):
    log = tmp_path / "log"
    body = f'echo "$@" >> {log}; exec clang-22 -nogpulib -nogpuinc "$@"'
    monkeypatch.setenv(
        "PATH", f"{script(tmp_path / 'bin/hipcc', body).parent}:{os.environ['PATH']}"
    )
    words = ["hipcc", *entry("rows.hip", "-DA=$(true)")["arguments"][1:]]
    assert len(spills_of(write_database(folder, {"file": "rows.hip", "arguments": words}))) == 2
    assert "$(true)" not in log.read_text()


@pytest.mark.parametrize(
    "change",
    [
        lambda words: ["./clang", *words[1:]],
        lambda words: ["./build.sh", *words[1:]],
        lambda words: [*words, "-fplugin=./clang"],
        lambda words: [*words, "-Xclang", "-load", "-Xclang", "./clang"],
        lambda words: [*words, "-B."],
        lambda words: [*words, "--config=./clang"],
    ],
)
def test_no_program_that_a_database_names_is_run(folder, change):
    for name in ("clang", "build.sh"):
        script(folder / name, f"touch {folder}/ran")
    odd = {"file": "rows.hip", "arguments": change(entry("rows.hip")["arguments"])}
    scan = scanned(write_database(folder, odd, entry("tiles.hip")))
    assert [each["file"] for each in scan["skipped"]] == ["rows.hip"]
    assert len(scan["kernels"]) == 2
    assert not (folder / "ran").exists()


def test_a_second_scan_builds_only_what_changed(folder, database, tmp_path):
    log = tmp_path / "log"
    counting = script(tmp_path / "bin/clang", f'echo "$@" >> {log}; exec clang-22 "$@"')

    def built_again():
        log.write_text("")
        spills = spills_of(database, "--clang", counting)
        return set(re.findall(r"(rows|tiles)\.hip", log.read_text())), spills["grows"] > 0

    assert built_again() == ({"rows", "tiles"}, False)
    assert built_again() == (set(), False)
    (folder / "include/size.h").write_text(f"#define HELD {SPILLS}")
    assert built_again() == ({"rows"}, True)
    (folder / "size.h").write_text("#define HELD 8")  # It hides the other.
    assert built_again() == ({"rows"}, False)


def test_one_changed_header_fails_the_budget_and_the_diff_for_one_kernel(
    folder, database, tmp_path
):
    budget = tmp_path / "kernels.budget"
    assert rematviz("scan", database, "--write-budget", budget).exit_code == 0
    assert rematviz("scan", database, "--budget", budget).exit_code == 0
    later = projects.write_project(tmp_path / "later", SPILLS)
    newer = write_database(later, entry("rows.hip"), entry("tiles.hip"))

    gated = rematviz("scan", newer, "--budget", budget)
    assert gated.exit_code == 1
    assert [line.split()[0] for line in gated.stderr.splitlines() if "budget" in line] == ["grows"]
    compared = rematviz("diff", newer, "--against", database, "--fail-on-worse", "--json")
    assert compared.exit_code == 1
    changed = json.loads(compared.stdout)["changed"]
    assert [(each["name"], each["effect"]) for each in changed] == [("grows", "hurt")]
    assert rematviz("diff", database, "--against", newer, "--fail-on-worse").exit_code == 0


def test_a_budget_fails_a_new_spill_and_refuses_a_typo(clang, tmp_path):
    path = write_database(projects.write_project(tmp_path, SPILLS), entry("rows.hip"))
    budget = tmp_path / "budget"
    budget.write_bytes("\ufeffgfx942 steady waves=1  # by hand\r\n".encode())
    result = rematviz("scan", path, "--budget", budget)
    assert (result.exit_code, "has no line in the budget" in result.stderr) == (1, True)
    budget.write_text("gfx942 steady wave=1")
    result = rematviz("scan", path, "--budget", budget)
    assert (result.exit_code, "waves" in result.stderr) == (2, True)


def test_a_file_that_does_not_compile_passes_no_gate(folder, database, tmp_path):
    budget = tmp_path / "budget"
    rematviz("scan", database, "--write-budget", budget)
    written = budget.read_text()
    (folder / "include/size.h").write_text("#error not today")
    assert rematviz("scan", database, "--budget", budget).exit_code == 2
    assert rematviz("scan", database, "--write-budget", budget).exit_code == 2
    assert budget.read_text() == written
    assert rematviz("diff", database, "--against", database, "--fail-on-worse").exit_code == 2


def test_real_headers_and_libraries_need_no_flag(rocm, tmp_path):
    (tmp_path / "a.hip").write_text(
        "#include <hip/hip_runtime.h>\n__global__ void a(float *p) { p[threadIdx.x] = expf(*p); }"
    )
    (tmp_path / "b.cl").write_text(
        "kernel void b(global float *p) { p[get_global_id(0)] = exp(*p); }"
    )
    # In a new process, since this one's workers keep the environment that they started with.
    command = [sys.executable, "-m", "rematviz", "scan", "--json", tmp_path, "--target", "gfx90a"]
    scan = json.loads(output_of(*command))
    waves = {each["title"]: each["built"]["occupancy"] for each in scan["kernels"]}
    assert (waves, scan["skipped"]) == ({"a(float*)": 8, "b": 8}, [])
    assert rematviz("analyze", tmp_path / "a.hip", "--target", "gfx90a").exit_code == 0


def test_two_triton_caches_pair_their_kernels_under_other_hashes(triton, tmp_path):
    for cache, waves in (("old", "2"), ("new", "4")):
        environment = {**os.environ, "TRITON_CACHE_DIR": str(tmp_path / cache)}
        subprocess.run(
            [sys.executable, SOURCE / "triton_kernels.py", "tile_mm", "gfx950", "4", waves],
            env=environment,
            check=True,
        )
    (assembly,) = tmp_path.glob("new/*/*.amdgcn")
    spills = int(re.search(r"vgpr_spill_count: +(\d+)", assembly.read_text())[1])
    (kernel,) = scanned(tmp_path / "new")["kernels"]
    assert kernel["specialization"]["options"]["waves_per_eu"] == "4"
    result = rematviz(
        "diff", tmp_path / "new", "--against", tmp_path / "old", "--fail-on-worse", "--json"
    )
    (changed,) = json.loads(result.stdout)["changed"]
    assert (changed["old"]["vgpr_spills"], changed["new"]["vgpr_spills"]) == (0, spills)
    assert (result.exit_code, changed["effect"], spills > 0) == (1, "hurt", True)


def test_a_static_kernel_cannot_hide_behind_its_namesake(folder, linker, tmp_path):
    def library(name, *sizes):
        for source, size in zip(("rows", "tiles"), sizes, strict=True):
            kernel = f"static __global__ __launch_bounds__(64) void same(float *p) {{ hold<{size}>(p); }}"
            use = f"void *{source}() {{ return (void *)same; }}"
            (folder / f"{source}.hip").write_text(f'#include "hold.h"\n{kernel}\n{use}')
        return projects.build_library(folder).rename(tmp_path / name)

    old, new = library("old.so", 200, 20), library("new.so", 200, 200)
    rematviz("scan", old, "--write-budget", tmp_path / "budget")
    assert (
        rematviz(
            "scan", old.rename(tmp_path / "moved.so"), "--budget", tmp_path / "budget"
        ).exit_code
        == 0
    )
    gated = rematviz("scan", new, "--budget", tmp_path / "budget", "--markdown")
    assert (gated.exit_code, "budget" in gated.stdout) == (1, True)
    assert (
        rematviz("diff", new, "--against", tmp_path / "moved.so", "--fail-on-worse").exit_code == 1
    )


def test_a_binary_does_not_vouch_for_its_callees(folder, linker):
    callee = "__device__ __attribute__((noinline)) void f(float *p) { hold<280>(p); }"
    (folder / "k.hip").write_text(
        f'#include "hold.h"\n{callee}\n__global__ void k(float *p) {{ f(p); }}'
    )
    built = build(folder, "k.hip", "k.hipfb", "--cuda-device-only", "-c", targets=["gfx942"])
    assert rematviz("scan", built, "--fail-on-spill").exit_code == 2


def test_a_failed_gate_writes_no_budget_and_an_empty_one_passes_nothing(database, tmp_path):
    budget = tmp_path / "budget"
    budget.write_text("")
    assert rematviz("scan", database, "--budget", budget).exit_code == 2
    budget.write_text("gfx942 steady waves=8")
    assert rematviz("scan", database, "--budget", budget, "--write-budget", budget).exit_code == 1
    assert budget.read_text() == "gfx942 steady waves=8"


def test_a_binary_names_its_compiler_and_not_that_of_the_device_libraries():
    assert (
        compiler_named_in("clang version 19.1.7 (x) Debian clang version 22.1.8") == "clang 22.1.8"
    )


def test_a_kernel_does_not_escape_its_budget_by_a_new_parameter(clang, tmp_path):
    source, budget = tmp_path / "k.hip", tmp_path / "budget"

    def scan(kernels, flag):
        source.write_text("".join(f"__global__ void {each} {{}}\n" for each in kernels))
        return rematviz("scan", source, "--target", "gfx90a", flag, budget)

    scan(["a(int)", "b(int)"], "--write-budget")
    renamed = scan(["a(int)", "b(int, int)"], "--budget")
    assert renamed.exit_code == 2 and "_Z1bi on gfx90a" in renamed.stderr
    assert scan(["a(int)", "b(int)", "c()"], "--budget").exit_code == 0
    assert scan(["a(int)"], "--budget").exit_code == 0
