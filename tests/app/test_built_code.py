"""What spills and where, what is in scratch, which pass did it, and why it regressed."""

import json
import lzma
import random
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from rematviz_engine.allocation.code import AllocatedCode
from rematviz_engine.binary.assembly import read_assembly
from rematviz_engine.errors import InputError
from rematviz_engine.options.options import Options
from rematviz_engine.pipeline.built import analyze_built
from tests.app.commands import functions_of, only_function, rematviz
from tests.projects import WITHOUT_ROCM
from tests.support import BUILDS, SOURCE, output_of, path_of, stated_in
from tools.server import api_path

TOP_K = BUILDS / "top-k.hip"
ASKED = BUILDS / "asked.hip"


def assembly_of(source, target, *flags):
    device = ("--cuda-device-only", f"--offload-arch={target}", "-S", "-o", "-")
    return output_of("clang-22", "-x", "hip", *WITHOUT_ROCM, *device, *flags, source)


def in_loops(assembly, comment):
    """By the compiler's own comment on each block."""
    blocks = re.split(r"(?m)^(?=\.LBB|; %bb\.)", assembly)
    return sum(each.count(comment) for each in blocks if re.search("in Loop|Loop Header", each))


def line_of(path, words):
    return next(at for at, text in enumerate(path.read_text().split("\n"), 1) if words in text)


def cause(function, kind):
    (found,) = (each for each in function["causes"] if each["kind"] == kind)
    return found


@pytest.fixture(scope="module")
def asked(clang):
    return functions_of("analyze", ASKED, "--target", "gfx906")


@pytest.mark.parametrize("target", ["gfx900", "gfx942", "gfx1100"])
def test_the_spills_of_a_loop_are_those_of_the_assembly(clang, target):
    flags = ["-mwavefrontsize64", "-mcumode"] if target == "gfx1100" else []
    assembly = assembly_of(TOP_K, target, *flags)
    allocation = only_function("analyze", TOP_K, "--target", target, "--", *flags)["allocation"]
    (loop,) = allocation["loops"]
    assert (loop["line"], loop["depth"]) == (line_of(TOP_K, "int round ="), 1)
    # It has no variable in scratch. A clause of several has one comment, so these are the opcodes.
    unit = "buffer" if target == "gfx900" else "scratch"
    assert loop["spills"] == in_loops(assembly, f"{unit}_store")
    assert loop["reloads"] == in_loops(assembly, f"{unit}_load") > 0
    assert allocation["spills"] == assembly.count(f"{unit}_store")
    assert (
        sum(each["bytes"] for each in allocation["scratch"]) == stated_in(assembly)["scratch_bytes"]
    )
    # Every reload of the loop belongs to some value, and the two arrays are most of them.
    hot = [each for each in allocation["values"] if each["loop"] == 0]
    of_arrays = [each for each in hot if {"score", "key"} & set(each["variables"])]
    assert sum(each["reloads"] for each in hot) >= loop["reloads"]
    assert sum(each["reloads"] for each in of_arrays) > 0.8 * loop["reloads"]


def test_a_spill_that_runs_once_is_not_said_to_be_in_a_loop(clang):
    function = only_function("analyze", BUILDS / "late.hip", "--target", "gfx942")
    assert in_loops(assembly_of(BUILDS / "late.hip", "gfx942"), "Folded") == 0
    assert "none is in a loop" in cause(function, "spills")["sentence"]
    assert function["allocation"]["values"][0]["variables"] == ["held"]


def test_a_loop_is_not_named_after_one_that_was_unrolled_into_it(asked):
    inner = max(asked["nested"]["allocation"]["loops"], key=lambda loop: loop["depth"])
    assert inner["line"] == line_of(ASKED, "int inner")


def test_a_reload_on_a_rare_branch_does_not_look_hot(asked):
    values = asked["seldom"]["allocation"]["values"]
    assert {each["is_rare"] for each in values if each["variables"] == ["cold"]} == {True}
    assert not any(each["is_rare"] for each in asked["nested"]["allocation"]["values"])


def test_sgprs_in_lanes_are_counted_apart_and_each_value_once(asked):
    allocation = asked["scalars"]["allocation"]
    (masks,) = (each for each in allocation["values"] if each["variables"] == ["mask"])
    assert (masks["bank"], allocation["spills"], allocation["scratch"]) == ("sgpr", 0, [])
    assert 120 - 102 <= masks["count"] <= 120
    assert allocation["sgpr_spills"] == asked["scalars"]["built"]["sgpr_spills"]


def test_a_callee_has_its_own_spills(clang):
    source = BUILDS / "callee-spills.hip"
    functions = functions_of("analyze", source, "--target", "gfx942").values()
    spills = [
        each["allocation"]["spills"] for each in functions if each["built"]["occupancy"] is None
    ]
    assert sum(spills) == assembly_of(source, "gfx942").count("Folded Spill") > 0


def test_scratch_names_its_variable_and_why(asked):
    (tally, *_) = asked["histogram"]["allocation"]["scratch"]
    assert tally["name"] == "tally"
    for kernel, words, size, why in (
        ("histogram", "tally[40]", 160, "index"),
        ("lent", "float mine", 4, "address"),
        ("flagged", "volatile int flag", 4, "volatile"),
    ):
        parts = asked[kernel]["allocation"]["scratch"]
        (variable,) = (each for each in parts if each["kind"] == "variable")
        assert (variable["line"], variable["bytes"]) == (line_of(ASKED, words), size)
        assert why in variable["why"]
        assert sum(each["bytes"] for each in parts) == asked[kernel]["built"]["scratch_bytes"]


def test_the_callee_that_sets_the_count_is_named_with_its_call(asked):
    callee = asked["checked"]["allocation"]["callee"]
    assert (callee["title"], callee["line"]) == (
        "complain(float volatile*)",
        line_of(ASKED, "complain(p)"),
    )
    assert asked["filter"]["allocation"]["callee"] is None


def test_uniform_loads_and_values_kept_for_reuse_are_causes(asked):
    assert cause(asked["filter"], "uniform-in-vgprs")["count"] == 64
    assert 36 <= cause(asked["twice"], "kept-for-reuse")["count"] <= 40
    others = {each["kind"] for name in ("histogram", "checked") for each in asked[name]["causes"]}
    assert not others & {"uniform-in-vgprs", "kept-for-reuse", "vectorizer-pairs"}


def test_the_vectorizers_pairs_are_a_cause_only_where_it_ran(clang):
    def kinds(*flags):
        function = only_function("analyze", BUILDS / "lto.hip", "--target", "gfx942", "--", *flags)
        return {each["kind"] for each in function["causes"]}

    assert "vectorizer-pairs" in kinds() - kinds("-fno-slp-vectorize")


def test_a_tiles_accumulators_are_not_taken_for_copies(compiled_tile):
    assert cause(compiled_tile, "matrix-accumulators")["count"] == 128 * 128 // 256


@pytest.fixture
def compiled_tile(triton, tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    built = output_of(sys.executable, SOURCE / "triton_kernels.py", "tile_mm", "gfx950", "4", "2")
    return only_function("analyze", Path(built.strip()).parent)


def test_agpr_copies_are_counted_and_a_comments_flag_is_not_the_build(llc):
    source = BUILDS / "scaled-accumulator.ll"
    assembly = output_of(llc, source, "-o", "-")
    function = only_function("analyze", source, "--llc", llc)
    assert function["built"]["agprs"] == 32
    assert (
        function["allocation"]["loops"][0]["agpr_copies"] == in_loops(assembly, "v_accvgpr_") == 64
    )
    assert "-amdgpu-mfma-vgpr-form" in cause(function, "agpr-copies")["advice"]


@pytest.mark.parametrize("kernel", ["chem", "poly_f32", "poly_f64_deg50"])
def test_the_passes_agree_with_print_rp_and_name_the_second_licm(llc, kernel, tmp_path):
    source = tmp_path / "k.ll"
    source.write_bytes(lzma.decompress(path_of("ir", f"{kernel}.").read_bytes()))
    function = only_function("analyze", source, "--llc", llc, "--passes")
    assert "early-machinelicm (run 2)" in function["passes_message"]
    passes = {(each["name"], each["occurrence"]): each["vgprs"] for each in function["passes"]}
    for name, run in (("si-peephole-sdwa", 1), ("early-machinelicm", 2), ("machine-scheduler", 1)):
        mir = output_of(llc, "-O3", source, f"-stop-after={name},{run - 1}", "-o", "-")
        command = [llc, "-x", "mir", "-run-pass=amdgpu-print-rp", "-filetype=null"]
        printed = subprocess.run(command, input=mir, capture_output=True, text=True, check=True)
        assert passes[name, run] == max(
            map(int, re.findall(r"(?m)^ +\d+ +(\d+)\b", printed.stderr))
        )


def changed(*arguments):
    (entry,) = json.loads(rematviz("diff", *arguments, "--json").stdout)["changed"]
    return entry


def test_a_regression_in_scratch_names_the_pass_the_variable_and_an_undo(llc, tmp_path):
    as_llvm_21 = tmp_path / "llc"
    as_llvm_21.write_text(
        '#!/bin/sh\ncase "$*" in *max-regs*) exec llc-22 "$@";; esac\n'
        'exec llc-22 -amdgpu-promote-alloca-to-vector-max-regs=16 "$@"\n'
    )
    as_llvm_21.chmod(0o755)
    source = BUILDS / "indexed-array.ll"
    found = changed(source, "--old", f"--llc {llc}", "--new", f"--llc {as_llvm_21}")["cause"]
    assert (found["pass"], "%ring" in found["sentence"]) == ("amdgpu-promote-alloca", True)
    assert stated_in(output_of(as_llvm_21, source, *found["undo"], "-o", "-"))["scratch_bytes"] == 0
    assert changed(source, "--new", f"--llc {llc}", "--old", f"--llc {as_llvm_21}")["cause"] is None


def test_a_regression_in_pressure_names_the_pass(llc):
    sides = "--old", f"--llc {llc} --llc-flag=-disable-machine-licm", "--new", f"--llc {llc}"
    found = changed(path_of("ir", "chem."), *sides)["cause"]
    assert (found["pass"], found["undo"]) == ("early-machinelicm", ["-disable-machine-licm"])


def test_a_regression_from_the_optimizer_says_that_the_ir_differs(clang):
    sides = "--old", "--target gfx942 -- -fno-slp-vectorize", "--new", "--target gfx942"
    found = changed(BUILDS / "lto.hip", *sides)["cause"]
    assert "The IR already differs" in found["sentence"]
    assert found["undo"] == ["-fno-slp-vectorize"]


def test_text_and_pages_tell_the_same_and_bare_assembly_has_them_too(server, clang):
    assembly = assembly_of(TOP_K, "gfx942")
    said = f"{in_loops(assembly, 'Folded Reload')} reloads"
    assert said in rematviz("analyze", TOP_K, "--target", "gfx942").stdout
    for page in (
        server.function_path(TOP_K.read_text(), "k.hip", order="auto", target="gfx942"),
        server.function_path(assembly, "k.s"),
    ):
        assert said in server.client.get(f"{page}/allocation").text
        shown = server.client.get(f"{api_path(page)}/allocation").json()["map"]
        # It spills, so at some instruction nearly every register must be live.
        assert 120 < shown["peak"] <= shown["registers"] == stated_in(assembly)["vgprs"]
        assert server.client.get(f"{page}/phases/allocated").status_code == 200


def test_a_step_says_which_pass_put_its_value_there(server, llc):
    source = path_of("ir", "poly_f32.").read_bytes()
    page = server.function_path(source, "k.ll.xz", order="auto", passes="true")
    step = server.client.get(api_path(page)).json()["first_change"]
    assert "early-machinelicm" in server.client.get(f"{page}/steps/{step}").text
    assert "from 30 to 50 VGPRs" in server.client.get(f"{page}/passes").text
    above, _, key = page.partition("/f/")
    changes = {"page": f"/f/{key}/passes", "policy": "best"}
    assert (
        server.client.post(f"{above}/rerun", data=changes).headers["location"].endswith("/passes")
    )


def test_edited_assembly_gives_a_result_or_a_clear_error(clang):
    lines = assembly_of(TOP_K, "gfx1100", "-mwavefrontsize64", "-mcumode").split("\n")
    end = next(at for at, line in enumerate(lines) if "s_endpgm" in line)
    chance = random.Random(1)
    accounted = 0
    for _ in range(30):
        edited = list(lines)
        for at in chance.sample(range(8, end), 60):
            words = edited[at].split(" ")
            del words[chance.randrange(len(words))]
            edited[at] = chance.choice([" ".join(words), chance.choice(lines[8:end]), ""])
        with suppress(InputError):
            (record,) = analyze_built(
                read_assembly("\n".join(edited)), Options(), "assembly"
            ).records
            AllocatedCode(record.allocated).live_registers()
            accounted += bool(record.summary.allocation)
    assert accounted > 20
