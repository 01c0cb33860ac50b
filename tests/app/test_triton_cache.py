"""Triton's own code generator and metadata decide the figures, and its cache gets only what it will load."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.app.commands import only_function, rematviz
from tests.support import SOURCE, output_of, stated_in

POINT_THREE, POINT_SEVEN = "0x3e99999a", "0x3f333333"


@pytest.fixture
def compile_kernel(triton, tmp_path):
    """Gives the code object that Triton loads."""

    def run(*arguments, cache="cache", **variables):
        environment = {**os.environ, "TRITON_CACHE_DIR": str(tmp_path / cache), **variables}
        command = [sys.executable, SOURCE / "triton_kernels.py", *map(str, arguments)]
        return Path(subprocess.check_output(command, env=environment, text=True).strip())

    return run


def assembly_of(code_object):
    return code_object.with_suffix(".amdgcn").read_text()


def optimize_in_place(code_object, *flags):
    return only_function("optimize", code_object.parent, "-o", code_object.parent, *flags)


def test_a_plan_keeps_every_fusion_and_the_gate_judges_what_triton_loads(compile_kernel, linker):
    loaded = compile_kernel("horner", "gfx942", 4, 86)
    own = assembly_of(loaded)
    gate = ["analyze", loaded.parent, "--fail-under", 8]
    assert rematviz(*gate).exit_code == 1

    function = optimize_in_place(loaded, "--max-added-work", 100)
    assert compile_kernel("horner", "gfx942", 4, 86) == loaded
    assert output_of("llvm-objdump-22", "-d", loaded).count("v_fma") == own.count("v_fma") == 86
    assert function["baseline"].items() >= stated_in(own).items()
    assert function["result"]["occupancy"] == stated_in(assembly_of(loaded))["occupancy"] == 8
    assert rematviz(*gate).exit_code == 0

    # A second run is still measured against Triton's own, and can bring that back.
    assert optimize_in_place(loaded, "--max-added-work", 0)["baseline"] == function["baseline"]
    assert assembly_of(loaded) == own and rematviz(*gate).exit_code == 1


def test_a_plan_fuses_the_product_that_tritons_code_generator_fuses(compile_kernel, tmp_path):
    loaded = compile_kernel("heldsum", "gfx942", 4, 86)
    function = only_function(
        "optimize", loaded.parent, "--max-added-work", 100, "-o", tmp_path / "k.s"
    )
    assert function["result"]["occupancy"] > function["baseline"]["occupancy"]
    for assembly in (assembly_of(loaded), (tmp_path / "k.s").read_text()):
        assert re.search(rf"v_fmac_f32.*{POINT_THREE}", assembly)


def test_the_pressure_is_that_of_the_llvm_that_built_it(compile_kernel):
    loaded = compile_kernel("summed", "gfx942", 4, 86)
    function = only_function("analyze", loaded.parent)
    assert function["built"]["vgprs"] == stated_in(assembly_of(loaded))["vgprs"] == 9
    assert function["peak"]["count"] <= 9 and function["outcome"] != "rolled-back"


def test_a_kernel_that_triton_compiled_again_is_not_replaced_by_a_stale_one(
    compile_kernel, linker, tmp_path
):
    kernel = ("held", "gfx942", 4, 86)
    dumps = tmp_path / "dumps"
    loaded = compile_kernel(*kernel, TRITON_KERNEL_DUMP="1", TRITON_DUMP_DIR=str(dumps))
    optimize_in_place(loaded, "--max-added-work", 100)
    assert loaded.with_suffix(".own.amdgcn").exists()
    for dump in dumps.glob("*/*"):
        if dump.suffix == ".ttir":
            dump.write_text(dump.read_text().replace("3.000000e-01", "7.000000e-01"))
        else:
            dump.unlink()
    compile_kernel(
        *kernel,
        TRITON_ALWAYS_COMPILE="1",
        TRITON_KERNEL_OVERRIDE="1",
        TRITON_OVERRIDE_DIR=str(dumps),
    )
    for cap in (100, 0):
        optimize_in_place(loaded, "--max-added-work", cap)
        code = output_of("llvm-objdump-22", "-d", loaded)
        assert POINT_SEVEN in code and POINT_THREE not in code


def test_a_copy_of_a_cache_is_refused_since_triton_would_load_the_original(
    compile_kernel, tmp_path
):
    loaded = compile_kernel("held", "gfx942", 4, 86)
    copy = shutil.copytree(loaded.parent, tmp_path / "copy")
    result = rematviz("optimize", copy, "-o", copy)
    assert (
        result.exit_code,
        "Triton would not load" in result.stderr,
        "Wrote" in result.output,
    ) == (2, True, False)
    assert (copy / loaded.name).read_bytes() == loaded.read_bytes()


def test_sixteen_warps_are_resident_by_fours(compile_kernel, tmp_path):
    loaded = compile_kernel("held", "gfx942", 16, 136)
    function = only_function("optimize", loaded.parent, "-o", tmp_path / "k.s")
    assert function["baseline"]["occupancy"] == 4
    assert {option["occupancy"] for option in function["options"]} <= {4, 8}


def test_the_target_is_the_one_that_triton_built_for(compile_kernel):
    loaded = compile_kernel("held", "gfx942", 4, 4, TRITON_OVERRIDE_ARCH="gfx950")
    assert "gfx950" in assembly_of(loaded)
    assert only_function("analyze", loaded.parent)["target"] == "gfx950"


def test_the_metadata_beside_the_ir_counts(triton, tmp_path):
    """48 KiB of LDS leave room for one work-group of four waves."""
    environment = {**os.environ, "TRITON_CACHE_DIR": str(tmp_path / "cache")}
    subprocess.run([sys.executable, SOURCE / "moe.py"], env=environment, cwd=tmp_path, check=True)
    (ir,) = tmp_path.glob("cache/*/*.llir")
    for path in (ir, ir.parent):
        result = rematviz("analyze", path, "--fail-under", 2)
        assert (result.exit_code, "1 wave/EU is under" in result.stderr) == (1, True)


def test_a_folder_gives_its_figures_with_no_triton_and_no_plan_from_another_llvm(
    compile_kernel, llc, tmp_path
):
    loaded = compile_kernel("summed", "gfx942", 4, 86)
    for flags in (["--llc", llc], ["--order", "as-is"]):
        built = only_function("analyze", loaded.parent, *flags)["built"]
        assert built.items() >= stated_in(assembly_of(loaded)).items()
    result = rematviz("optimize", loaded.parent, "--llc", llc, "-o", tmp_path / "k.s")
    assert "Triton" in result.stderr and not (tmp_path / "k.s").exists()


def test_conversions_that_pack_are_no_copies_of_accumulators(compile_kernel):
    function = only_function("analyze", compile_kernel("tile_mm", "gfx950", 4, 2).parent)
    counts = {cause["kind"]: cause["count"] for cause in function["causes"]}
    assert counts["matrix-accumulators"] == 128 * 128 // 256 and "duplicates" not in counts


def test_two_caches_are_paired_by_kernel_and_not_by_folder(compile_kernel, tmp_path, monkeypatch):
    old, new = (
        compile_kernel("tile_mm", "gfx950", 4, waves, cache=side)
        for side, waves in (("old", 2), ("new", 4))
    )
    assert old.parent.name != new.parent.name
    spills = [
        int(re.search(r"\.vgpr_spill_count: (\d+)", assembly_of(each))[1]) for each in (old, new)
    ]
    monkeypatch.chdir(tmp_path / "new")
    result = rematviz("diff", ".", "--base", "../old", "--fail-on-worse", "--json")
    (changed,) = json.loads(result.stdout)["changed"]
    assert (result.exit_code, spills) == (1, [0, 77])
    assert "77" in changed["summary"]
