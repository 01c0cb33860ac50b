"""Figures and binaries are those of the user's own build. Each file's first line has its right values."""

import re
import shutil
from collections import Counter

import pytest

from tests.app.commands import functions_of, only_function, rematviz
from tests.support import BUILDS, HIP, LBM, SOURCE, codes, moves, output_of, stated_in
from tools.differential.built import Trial, compare, draw_trials

NO_ROCM = ("-nogpulib", "-nogpuinc", "-include", str(BUILDS / "hip-words.h"))
SPILLING = BUILDS / "debug-changes-spills.hip"
KERNELS = [
    LBM,
    SOURCE / "sweeps.hip",
    *(BUILDS / f"{name}.hip" for name in ("level", "lto", "granule", "bounds")),
]
TRIALS = [
    *draw_trials(KERNELS, seed=1, count=12, flags=NO_ROCM),
    *draw_trials([SOURCE / "filter.cl", BUILDS / "fixed.cl"], seed=2, count=4, flags=["-nogpulib"]),
]


def built_of(path, target, *arguments):
    return only_function("analyze", path, "--target", target, *arguments)["built"]


def opcodes(assembly):
    return Counter(re.findall(r"^\t([a-z]\w+)", assembly, re.M))


@pytest.mark.parametrize(
    "trial", TRIALS, ids=lambda trial: " ".join([trial.path.name, trial.target, *trial.flags[:2]])
)
def test_built_is_what_a_direct_compile_gives(trial, clang):
    outcome = compare(clang, trial)
    assert outcome.expected and (outcome.differences, outcome.undefined) == ([], [])


def test_spills_are_those_of_a_direct_compile(clang):
    outcome = compare(clang, Trial(SPILLING, "gfx908", ("-O3", *NO_ROCM)))
    spills = {name[:15]: figures["vgpr_spills"] for name, figures in outcome.expected.items()}
    assert (spills["_Z5blendILi48Ed"], spills["_Z5blendILi64Ed"], outcome.differences) == (
        0,
        153,
        [],
    )


def test_our_debug_information_changes_no_figure(clang):
    built = built_of(BUILDS / "debug-info.hip", "gfx1030")
    assert (built["occupancy"], built["vgprs"]) == (12, 79)
    assert built_of(BUILDS / "debug-info.hip", "gfx1030", "--", "-g")["vgprs"] == 89


def test_clangs_level_holds_for_a_chosen_size_and_for_its_ir(clang, tmp_path):
    output_of(
        clang,
        *HIP,
        "--offload-arch=gfx942",
        "-S",
        "-emit-llvm",
        "-o",
        tmp_path / "k.ll",
        BUILDS / "level.hip",
    )
    for path, flags in (
        (BUILDS / "level.hip", ["--work-group-size", 256]),
        (tmp_path / "k.ll", []),
    ):
        built = built_of(path, "gfx942", *flags)
        assert (built["occupancy"], built["vgprs"]) == (7, 66)


def test_the_bitcode_of_save_temps_is_optimized_first(clang, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    output_of(clang, *HIP, "--offload-arch=gfx90a", "-save-temps", "-S", BUILDS / "plain.hip")
    (bitcode,), (assembly,) = tmp_path.glob("*gfx90a.bc"), tmp_path.glob("*.s")
    built = only_function("analyze", bitcode)["built"]
    assert built.items() >= stated_in(assembly.read_text()).items() and built["occupancy"] == 5


def test_with_lto_the_linker_builds_it(clang, linker):
    built = built_of(BUILDS / "lto.hip", "gfx942", "--", "-foffload-lto")
    assert (built["occupancy"], built["vgprs"]) == (4, 116)


@pytest.mark.parametrize(
    ("flags", "header", "key", "expected"),
    [
        ("-global-isel -mcpu=gfx900", "", "vgprs", 29),
        ("-O0 -mcpu=gfx900", "", "occupancy", 7),
        ("-mcpu=gfx900", 'target triple = "amdgcn--"', "sgprs", 14),
        ("", "", "vgprs", 32),
    ],
)
def test_a_test_is_built_by_its_run_line(flags, header, key, expected, llc, tmp_path):
    run_line = f"; RUN: llc -mtriple=amdgcn-amd-amdhsa {flags} < %s | FileCheck %s"
    (tmp_path / "k.ll").write_text(
        "\n".join([run_line, header, (BUILDS / "divide.ll").read_text()])
    )
    function = only_function("analyze", tmp_path / "k.ll", "--llc", llc)
    assert function["built"][key] == expected
    assert not flags or "RUN" in function["settings"][0]["source"]


@pytest.mark.parametrize(("feature", "count"), [("", 4), ("-mattr=+si-scheduler", 0)])
def test_the_si_scheduler_has_no_such_stage(feature, count, tmp_path):
    run_line = f"# RUN: llc -mtriple=amdgcn -mcpu=gfx900 {feature} -run-pass=machine-scheduler %s\n"
    (tmp_path / "k.mir").write_text(run_line + (BUILDS / "held.mir").read_text())
    assert len(moves(only_function("analyze", tmp_path / "k.mir", "--order", "as-is"))) == count


def test_calls_that_nothing_defines_give_no_figure_and_no_binary(clang, tmp_path):
    flags = [BUILDS / "saxpy.cl", "--target", "gfx900"]
    for command in (["analyze"], ["optimize", "-o", tmp_path / "k.s"]):
        result = rematviz(*command, *flags, "--", "-nogpulib")
        assert (result.exit_code, result.stdout, "rematviz setup" in result.stderr) == (
            2,
            "",
            True,
        )
    assert list(tmp_path.iterdir()) == []


def test_a_callees_spills_are_told(clang):
    arguments = [BUILDS / "callee-spills.hip", "--target", "gfx942"]
    at = functions_of("analyze", *arguments)["_ZNK6Spline2atEPKdi"]
    assert at["built"]["vgpr_spills"] > 0 and "spills" in at["verdict"]
    assert rematviz("analyze", *arguments, "--fail-on-spill").exit_code == 1


@pytest.mark.parametrize("spelling", ["-mllvm FLAG", "-mllvm=FLAG", "-Xclang -mllvm -Xclang FLAG"])
def test_a_plan_keeps_a_flag_for_llvm_however_it_is_spelled(spelling, clang, tmp_path):
    flags = spelling.replace("FLAG", "-amdgpu-waitcnt-forcezero").split()
    arguments = [
        BUILDS / "plain.hip",
        "--target",
        "gfx90a",
        "--max-added-work",
        100,
        "-o",
        tmp_path / "k.s",
    ]
    function = only_function("optimize", *arguments, "--", *flags)
    assert function["result"]["occupancy"] > function["baseline"]["occupancy"]
    assert opcodes((tmp_path / "k.s").read_text())["s_waitcnt"] >= 264


def test_a_fence_keeps_its_scope_through_mir(clang, tmp_path):
    """MIR holds a scope as a number, which depends on the order in which the module first names each."""
    fence = '__builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "{}");'.format
    folded_away = f"int never = 0; if (never) {fence('wavefront')}"
    fences = f"{folded_away} out[n] = x; {fence('agent')} out[0] = x; {fence('workgroup')}"
    source = (BUILDS / "plain.hip").read_text().replace("out[i] = acc;", f"{fences} out[i] = acc;")
    (tmp_path / "k.hip").write_text(source)
    own = opcodes(
        output_of(clang, *HIP, "--offload-arch=gfx90a", "-S", "-o", "-", tmp_path / "k.hip")
    )
    flags = [
        "--target",
        "gfx90a",
        "--max-added-work",
        100,
        "-o",
        tmp_path / "k.s",
        "--policy",
        "proposed",
    ]
    assert only_function("optimize", tmp_path / "k.hip", *flags)["chosen"] is not None
    ours = opcodes((tmp_path / "k.s").read_text())
    assert ours["buffer_wbinvl1_vol"] == own["buffer_wbinvl1_vol"] == 1


def test_no_plan_is_offered_where_the_route_through_mir_gives_other_instructions(
    clang, llc, tmp_path
):
    """This llc turns each multiply into an add when it finishes MIR."""
    doctored = tmp_path / "llc"
    doctored.write_text(f'#!/bin/sh\n{llc} "$@" | sed s/v_mul_f32/v_add_f32/\n')
    doctored.chmod(0o755)
    flags = [
        "--target",
        "gfx90a",
        "--max-added-work",
        100,
        "--llc",
        doctored,
        "-o",
        tmp_path / "k.s",
    ]
    result = rematviz("optimize", BUILDS / "plain.hip", *flags, "--policy", "llvm-22")
    own = output_of(clang, *HIP, "--offload-arch=gfx90a", "-S", "-o", "-", BUILDS / "plain.hip")
    assert "to other instructions than clang" in result.stdout
    assert opcodes((tmp_path / "k.s").read_text()) == opcodes(own)


@pytest.mark.parametrize("suffix", [".s", ".hsaco"])
def test_a_binary_holds_source_text_only_if_the_users_flags_put_it_there(
    suffix, clang, linker, tmp_path
):
    source = shutil.copy(BUILDS / "plain.hip", tmp_path)
    ir = tmp_path / "k.ll"
    output_of(
        clang,
        *HIP,
        "--offload-arch=gfx90a",
        "-gline-tables-only",
        "-S",
        "-emit-llvm",
        "-o",
        ir,
        source,
    )

    def written(path, *flags):
        out = tmp_path / f"out{suffix}"
        only_function(
            "optimize", path, "--target", "gfx90a", "--max-added-work", 100, "-o", out, *flags
        )
        return out.read_bytes()

    assert b"__builtin_fmaxf" not in written(source) + written(ir) + written(source, "--", "-g")
    assert b"debug_line" not in written(source)


def test_no_steps_are_shown_from_an_llc_that_schedules_otherwise(clang, llc, tmp_path):
    other = tmp_path / "llc"
    other.write_text(f'#!/bin/sh\nexec {llc} -amdgpu-sched-strategy=max-ilp "$@"\n')
    other.chmod(0o755)
    function = only_function("analyze", LBM, "--target", "gfx90a", "--llc", other)
    assert "stage-not-shown" in codes(function) and moves(function) == []
    assert function["built"] == built_of(LBM, "gfx90a")


def test_lds_comes_in_granules(clang):
    built = built_of(BUILDS / "granule.hip", "gfx90a")
    assert (built["occupancy"], built["compiler_occupancy"]) == (4, 5)


def test_only_whole_work_groups_are_resident(clang):
    arguments = [BUILDS / "fixed.cl", "--target", "gfx90a"]
    built = functions_of("analyze", *arguments)["k"]["built"]
    assert (built["occupancy"], built["compiler_occupancy"]) == (4, 6)
    assert [
        rematviz("analyze", *arguments, "--fail-under", waves).exit_code for waves in (4, 5)
    ] == [0, 1]


def test_waves_that_fill_no_further_work_group_are_no_gain(clang, tmp_path):
    function = only_function(
        "optimize", BUILDS / "bounds.hip", "--target", "gfx90a", "-o", tmp_path / "k.s"
    )
    assert (function["baseline"]["occupancy"], function["result"]["occupancy"]) == (4, 4)
    assert {option["occupancy"] for option in function["options"]} <= {8}


def test_a_kernel_that_cannot_be_launched_has_no_waves(clang):
    arguments = [BUILDS / "cannot-launch.hip", "--target", "gfx942", "--function", "apply"]
    function = only_function("analyze", *arguments)
    assert function["built"]["occupancy"] == 0 and "cannot-launch" in codes(function)
    assert "cannot be launched" in function["verdict"]
    assert rematviz("analyze", *arguments, "--fail-under", 1).exit_code == 1


def test_nothing_is_claimed_until_the_size_of_dynamic_lds_is_given(clang, tmp_path):
    arguments = [BUILDS / "dynamic.hip", "--target", "gfx90a"]

    def optimized(*flags):
        return only_function("optimize", *arguments, "-o", tmp_path / "k.s", *flags)

    unknown = optimized()
    assert unknown["options"] == [] and "the size of its LDS is unknown" in unknown["verdict"]
    assert optimized("--lds", 16384)["result"]["occupancy"] == 4
    assert optimized("--lds", 1024)["result"]["occupancy"] > 5
    gate = ["analyze", *arguments, "--fail-under", 5]
    assert [
        rematviz(*gate, *flags).exit_code for flags in ([], ["--lds", 16384], ["--lds", 1024])
    ] == [2, 1, 0]


def with_static_lds(tmp_path, floats, declarations=""):
    source = f"""extern "C" __global__ void k(float *p, int j) {{
      __shared__ float s[{floats}]; {declarations or "float *d = p;"}
      s[j] = d[j]; __builtin_amdgcn_s_barrier(); *p = s[j + 1];
    }}"""
    (tmp_path / "k.hip").write_text(source)
    return tmp_path / "k.hip"


def test_the_lds_that_is_given_is_the_total(clang, tmp_path):
    gate = [
        "analyze",
        with_static_lds(tmp_path, 8000, "extern __shared__ float d[];"),
        "--target",
        "gfx90a",
    ]
    result = rematviz(*gate, "--lds", 1024, "--fail-under", 2)
    assert (result.exit_code, "32,000 bytes of static LDS" in result.stderr) == (2, True)


def test_a_gate_does_not_pass_on_the_best_of_the_sizes_that_lds_tells_apart(clang, tmp_path):
    """64 KiB hold two work-groups: 8 waves/EU if they have 1,024 threads, and 2 if they have 256."""
    gate = ["analyze", with_static_lds(tmp_path, 6000), "--target", "gfx90a", "--fail-under"]
    assert [rematviz(*gate, waves).exit_code for waves in (2, 8)] == [0, 2]


def test_registers_that_llvm_pads_for_its_own_estimate_are_not_blamed_on_the_size_of_the_lds(
    clang, tmp_path
):
    (cause,) = only_function("analyze", with_static_lds(tmp_path, 896), "--target", "gfx906")[
        "causes"
    ]
    assert (
        "pads the kernel's registers" in cause["sentence"]
        and "__launch_bounds__" in cause["advice"]
    )


def test_a_chosen_size_is_told_as_a_rebuild(clang, tmp_path):
    arguments = [BUILDS / "plain.hip", "--target", "gfx90a", "--work-group-size", 256]
    assert only_function("analyze", *arguments)["verdict"].startswith(
        "Rebuilt for the chosen work-group size"
    )
    assert "were compiled in" in rematviz("optimize", *arguments, "-o", tmp_path / "k.s").stdout


def test_a_build_that_cannot_be_stopped_keeps_its_figures(clang):
    function = only_function(
        "analyze", BUILDS / "plain.hip", "--target", "gfx90a", "--", "-fembed-bitcode"
    )
    assert (function["status"], function["built"]["occupancy"]) == ("built", 5)


def test_a_plan_has_the_kernels_written_name_and_the_users_debug_information(clang, tmp_path):
    (tmp_path / "k.hip").write_text((BUILDS / "plain.hip").read_text().replace('extern "C"', ""))
    flags = [
        "--max-added-work",
        100,
        "-o",
        tmp_path / "k.s",
        "--",
        "-g",
        "-gdwarf-5",
        "-gembed-source",
    ]
    assert only_function("optimize", tmp_path / "k.hip", "--target", "gfx90a", *flags)[
        "verdict"
    ].startswith("k goes")
    assert "\t.loc\t" in (tmp_path / "k.s").read_text()
