"""`rematviz optimize`. What it claims is held against the file that it wrote, as LLVM's own tools read that."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest
from click.testing import CliRunner

from rematviz.cli import main
from rematviz.compilers.discovery import find_llcs
from tests.support import HIP, LBM, SOURCE, form, kernel, output_of, path_of, stated_in
from tools.execution.builds import crowded_kernel

POLY = path_of("corpus", "poly_f32.")


def optimize(*arguments):
    return CliRunner().invoke(main, ["optimize", *map(str, arguments)])


def functions_of(*arguments):
    result = optimize("--json", *arguments)
    assert result.exit_code == 0, result.stderr
    return {function["name"]: function for function in json.loads(result.stdout)["functions"]}


def occupancies(assembly):
    return dict(
        zip(
            re.findall(r"\.amdhsa_kernel (\w+)", assembly),
            map(int, re.findall(r"; Occupancy: (\d+)", assembly)),
            strict=True,
        )
    )


def noted(binary, key):
    return re.findall(rf"\.{key}: +(\S+)", output_of("llvm-readelf-22", "--notes", binary))


def test_hoisted_addresses_give_a_third_wave_within_the_cap_and_a_fourth_beyond(clang, tmp_path):
    lbm = functions_of(LBM, "--target", "gfx90a", "-o", tmp_path / "lbm.s")["lbm"]
    written = (tmp_path / "lbm.s").read_text()
    own = output_of(clang, *HIP, "--offload-arch=gfx90a", "-S", "-o", "-", LBM)
    assert lbm["baseline"].items() >= stated_in(own).items()
    assert lbm["result"].items() >= stated_in(written).items()
    assert (stated_in(own)["occupancy"], stated_in(written)["occupancy"]) == (2, 3)
    assert lbm["fixes"][lbm["chosen_fix"]]["added_work_percent"] == lbm["added_work_percent"] <= 10
    assert [(each["occupancy"], each["scratch_bytes"]) for each in lbm["options"]][:2] == [
        (3, 0),
        (4, 0),
    ]
    assert "lattice Boltzmann" not in written  # The source's text stays out of the binary.


@pytest.mark.parametrize("name", ["chem", "nbody", "stencil", "raymarch_g", "fft", "poly_f64"])
def test_the_output_is_no_worse_than_llcs_own_and_assembles(name, llc, tmp_path):
    path = path_of("corpus", f"{name}.")
    processor = f"-mcpu={path.name.split('.')[1]}"
    own = stated_in(
        output_of(llc, processor, "-x=mir", "-start-before=machine-scheduler", text=kernel(name))
    )
    first, *_ = functions_of(
        path, "--llc", llc, "--max-added-work", "100", "-o", tmp_path / "out.s"
    ).values()
    ours = stated_in((tmp_path / "out.s").read_text())
    assert first["baseline"].items() >= own.items() and first["result"].items() >= ours.items()
    assert (ours["occupancy"] > own["occupancy"]) == (
        name != "poly_f64"
    )  # That one has all 10 already.
    assert ours["scratch_bytes"] == 0
    output_of(
        "llvm-mc-22", "-triple=amdgcn-amd-amdhsa", processor, "-filetype=null", tmp_path / "out.s"
    )


def test_with_no_room_for_work_it_writes_the_compilers_own(llc, tmp_path):
    result = optimize(POLY, "--llc", llc, "--max-added-work", "0%", "-o", tmp_path / "out.s")
    own = output_of(
        llc, "-mcpu=gfx900", "-x=mir", "-start-before=machine-scheduler", text=kernel("poly_f32")
    )
    assert result.exit_code == 0
    assert stated_in((tmp_path / "out.s").read_text()) == stated_in(own)
    assert "stays at 5 waves/EU: no plan gains anything within 0% more work" in result.stdout
    assert "which is the compiler's own build" in result.stdout
    assert "More waves are not always faster" in result.stdout


def test_a_goal_and_lds_each_stop_it(llc, tmp_path):
    def reached(*flags):
        (function,) = functions_of(
            POLY, "--llc", llc, "--max-added-work", 100, "-o", tmp_path / "o.s", *flags
        ).values()
        return function["result"]["occupancy"]

    assert reached() == stated_in((tmp_path / "o.s").read_text())["occupancy"] > 7
    assert reached("--goal", 7) == 7
    # 64 KiB hold 21 work-groups of one wave, and a compute unit shares those among four SIMDs.
    assert reached("--lds", 3072) == 6
    assert ".amdhsa_group_segment_fixed_size 0" in (tmp_path / "o.s").read_text()


def test_another_policys_moves_are_finished_as_they_are(llc, tmp_path):
    path = path_of("corpus", "poly_f64_deg50.")
    flags = [path, "--llc", llc, "--policy", "llvm-24-1cc81891"]
    (analysed,) = json.loads(
        CliRunner().invoke(main, ["analyze", "--json", *map(str, flags)]).stdout
    )["functions"]
    (function,) = functions_of(*flags, "-o", tmp_path / "out.s").values()
    assert [(each["occupancy"], each["moves"]) for each in function["options"]] == [
        (5, len(analysed["moved"]))
    ]


def test_its_mir_finishes_to_the_same_figures_and_keeps_the_user_sgprs_of_gfx1100(
    clang, llc, tmp_path
):
    (tmp_path / "k.cl").write_text(crowded_kernel(clang, seed=1))
    flags = [
        "--target",
        "gfx1100",
        "--max-added-work",
        100,
        "-o",
        tmp_path / "k.mir",
        "--",
        "-gline-tables-only",
    ]
    result = functions_of(tmp_path / "k.cl", *flags)["k"]["result"]
    command = shlex.split(
        (tmp_path / "k.mir").read_text().partition("\n")[0].removeprefix("# RUN: llc")
    )
    finished = output_of(llc, "-verify-machineinstrs", *command[:-1], tmp_path / "k.mir")
    assert result.items() >= stated_in(finished).items()
    assert result["occupancy"] == 16
    assert ".amdhsa_user_sgpr_count 15" in finished  # With the work-group's ID, gfx1100 needs 16.
    assert "s_setpc_b64" in finished  # The kernel's callable twin is there, and is no stub.


def test_every_kernel_of_a_module_gains_or_stays_as_good(clang, tmp_path):
    source = SOURCE / "sweeps.hip"
    own = occupancies(output_of(clang, *HIP, "--offload-arch=gfx942", "-S", "-o", "-", source))
    flags = [
        source,
        "--target",
        "gfx942",
        "--lds",
        256,
        "--max-added-work",
        100,
        "-o",
        tmp_path / "out.s",
    ]
    functions = functions_of(*flags)
    ours = occupancies((tmp_path / "out.s").read_text())
    assert ours == {name: function["result"]["occupancy"] for name, function in functions.items()}
    assert [ours[name] > own[name] for name in ("wide", "narrow", "plain")] == [True, True, False]

    assert list(functions_of(*flags, "--function", "narrow")) == ["narrow"]
    alone = occupancies((tmp_path / "out.s").read_text())
    assert alone["narrow"] == ours["narrow"]
    assert all(alone[name] >= own[name] for name in own)


def test_the_code_object_is_linked_and_launches_like_clangs_own(clang, linker, tmp_path):
    source = SOURCE / "sweeps.hip"
    own = tmp_path / "own.hsaco"
    output_of(
        clang, *HIP, "--offload-arch=gfx942:xnack-", "--no-gpu-bundle-output", "-o", own, source
    )
    flags = [
        source,
        "--target",
        "gfx942:xnack-",
        "--lds",
        256,
        "--max-added-work",
        100,
        "--function",
        "narrow",
    ]
    result = functions_of(*flags, "-o", tmp_path / "ours.hsaco")["narrow"]["result"]
    ours = tmp_path / "ours.hsaco"

    def loader_sees(binary):
        header = re.findall(
            r"(?:OS/ABI|ABI Version|Type|Machine|Flags): +(.*)",
            output_of("llvm-readelf-22", "-h", binary),
        )
        symbols = set(
            re.findall(r" (\w+\.kd)\n", output_of("llvm-readelf-22", "--dyn-syms", binary))
        )
        return (
            header,
            symbols,
            [
                noted(binary, key)
                for key in ("name", "offset", "value_kind", "kernarg_segment_size")
            ],
        )

    assert loader_sees(ours) == loader_sees(own)
    assert int(noted(ours, "vgpr_count")[1]) == result["vgprs"] < int(noted(own, "vgpr_count")[1])


def test_an_object_is_relocatable(llc, tmp_path):
    (function,) = functions_of(POLY, "--llc", llc, "-o", tmp_path / "out.o").values()
    assert "REL (Relocatable file)" in output_of("llvm-readelf-22", "-h", tmp_path / "out.o")
    assert noted(tmp_path / "out.o", "vgpr_count") == [str(function["result"]["vgprs"])]


def test_source_gets_no_plan_from_another_llvms_llc(clang, triton, tmp_path, monkeypatch):
    tritons = tuple(llc for llc in find_llcs() if llc.is_tritons)
    monkeypatch.setattr("rematviz.cli.inputs.find_llcs", lambda *_, **__: tritons)
    result = optimize(
        LBM, "--target", "gfx90a", "--goal", 3, "--max-added-work", 100, "-o", tmp_path / "out.s"
    )
    assert "No plan is offered" in result.stdout and "a plan:" not in result.stdout


def test_a_triton_kernel_whose_waits_change_through_mir_stays_tritons_own(triton, tmp_path):
    environment = {**os.environ, "TRITON_CACHE_DIR": str(tmp_path / "cache")}
    subprocess.run([sys.executable, SOURCE / "moe.py"], env=environment, cwd=tmp_path, check=True)
    result = optimize(tmp_path / "cache", "-o", tmp_path / "cache")
    assert (
        "No plan is offered, because it would differ from your build by more than its moves"
        in result.stdout
    )
    assert "It spills to leave room for 2 waves/EU, which its LDS rules out" in " ".join(
        result.stdout.split()
    )
    assert "Wrote" not in result.stdout
    assert (
        next(tmp_path.glob("cache/*/*.hsaco")).read_bytes()
        == (tmp_path / "loaded.hsaco").read_bytes()
    )


def test_a_triton_kernel_goes_into_no_other_folder_and_onto_no_other_target(triton_cache, tmp_path):
    other = shutil.copytree(triton_cache, tmp_path / "other")
    (ir,) = other.glob("*.llir")
    ir.write_text(ir.read_text() + "\n")
    assert "is not this kernel's folder" in optimize(triton_cache, "-o", other).stderr
    assert (
        "run Triton again" in optimize(ir, "--work-group-size", 64, "-o", tmp_path / "out.s").stderr
    )
    assert (
        "run Triton again"
        in optimize(triton_cache, "--target", "gfx90a", "-o", tmp_path / "out.s").stderr
    )


@pytest.mark.parametrize(
    ("name", "flags", "output", "cause"),
    [
        ("stop-before", [], "out.exe", "OUT must end in .s, .o, .hsaco, .mir"),
        ("stop-before", [], "missing/out.s", "There is no folder"),
        ("stop-before", ["--max-added-work", "-1"], "out.s", "a percentage of 0 or more"),
        ("stop-before", ["--max-added-work", "lots"], "out.s", "lots is no percentage"),
        ("stop-before", ["--function", "poly5"], "out.s", "Did you mean poly4?"),
        ("stop-before", ["--target", "gfx90a"], "out.s", "compiled for another target"),
        (
            "stop-before",
            ["--work-group-size", "1024"],
            "out.s",
            "compiled for another work-group size",
        ),
        ("stop-before", ["--features", "+xnack"], "out.s", "other features"),
        ("llvm-ir", ["--target", "gfx1100"], "out.s", "This IR was compiled for another target"),
        (
            "llvm-ir",
            ["--work-group-size", "1024"],
            "out.s",
            "made for another work-group size than 1024",
        ),
        ("post-ra", [], "out.s", "already allocated"),
        ("ssa", [], "out.s", "still in SSA form"),
        ("print-before-after", ["--target", "gfx900"], "out.o", "do not run it"),
    ],
)
def test_a_refusal_names_its_cause_and_leaves_the_old_file(
    name, flags, output, cause, llc, tmp_path
):
    (tmp_path / "out.s").write_text("old")
    result = optimize(
        path_of("forms", f"??-{name}."), "--llc", llc, *flags, "-o", tmp_path / output
    )
    assert result.exit_code == 2
    assert cause in result.stderr
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.s", "old")]


@pytest.mark.parametrize("suffix", [".ll", ".bc"])
@pytest.mark.parametrize(
    "flags", [["--wave-size", "64"], ["--features", "+wavefrontsize64,-wavefrontsize32"]]
)
def test_ir_keeps_the_wave_size_that_is_folded_into_it(suffix, flags, clang, tmp_path):
    ir = tmp_path / f"filter{suffix}"
    device = ["--target=amdgcn-amd-amdhsa", "-mcpu=gfx1100", "-nogpulib", "-O3", "-emit-llvm"]
    output_of(clang, *device, "-S" if suffix == ".ll" else "-c", "-o", ir, SOURCE / "filter.cl")
    assert "compiled for another wave size" in optimize(ir, *flags, "-o", tmp_path / "out.s").stderr
    assert optimize(ir, "--wave-size", 32, "-o", tmp_path / "out.s").exit_code == 0


def test_lds_is_the_total_so_it_is_no_less_than_the_static(llc, tmp_path):
    (tmp_path / "k.mir").write_text(re.sub(r"ldsSize: +0", "ldsSize: 4096", form("stop-before")))
    result = optimize(tmp_path / "k.mir", "--llc", llc, "--lds", 100, "-o", tmp_path / "out.s")
    assert "has 4,096 bytes of static LDS" in result.stderr


def test_a_safe_build_takes_the_place_of_one_that_the_compilers_own_stage_breaks(clang, tmp_path):
    flags = [SOURCE / "neighbours.cl", "--target", "gfx1100", "-o", tmp_path / "out.s"]
    refused = optimize(*flags, "--max-added-work", 0)
    assert refused.exit_code == 2 and "which is over the cap of 0%" in refused.stderr
    function = functions_of(*flags, "--max-added-work", 100)["k"]
    assert "must not be used. A safe build runs at 16 waves/EU" in function["verdict"]
    assert "reads across lanes" in function["notes"][0]
    assert function["result"].items() >= stated_in((tmp_path / "out.s").read_text()).items()


def test_it_does_not_write_over_its_input(llc, tmp_path):
    (tmp_path / "k.mir").write_text(form("stop-before"))
    assert (
        "OUT is the input itself"
        in optimize(tmp_path / "k.mir", "--llc", llc, "-o", tmp_path / "k.mir").stderr
    )


def test_mir_whose_ir_the_compiler_cannot_read_is_refused(llc, tmp_path):
    result = optimize(path_of("corpus", "matmul."), "--llc", llc, "-o", tmp_path / "out.s")
    assert result.exit_code == 2
    assert "The Triton that made it can" in result.stderr


def test_a_dump_gives_assembly_that_says_it_is_for_reading(llc, tmp_path):
    dump = path_of("forms", "??-print-before-after.")
    result = optimize(dump, "--llc", llc, "--target", "gfx900", "--json", "-o", tmp_path / "out.s")
    assert json.loads(result.stdout)["runnable"] is False
    assert "do not run it" in result.stderr
    assert "do not run it" in (tmp_path / "out.s").read_text().partition("\n")[0]


def test_a_build_that_the_compilers_own_stage_breaks_is_never_written(llc, tmp_path):
    result = optimize(
        path_of("unsafe", "scc-read-as-source"), "--llc", llc, "-o", tmp_path / "out.s"
    )
    assert result.exit_code == 2
    assert "own build of k fails the checker, and must not be used. No safe build" in result.stderr
    assert "The copy of %x reads $src_scc" in result.stderr
    assert not (tmp_path / "out.s").exists()


def test_waves_that_no_whole_work_group_can_use_are_no_gain(llc, tmp_path):
    """1,024 threads are 16 waves on 4 EUs, so an EU holds 4 or 8 of them, and never 5, 6 or 7."""
    arguments = [
        "optimize",
        "-",
        "--llc",
        llc,
        "-o",
        str(tmp_path / "out.s"),
        "--json",
        "--max-added-work",
        "100",
    ]
    result = CliRunner().invoke(main, [*arguments, "--goal", "5"], input=kernel("poly_f32_wg1024"))
    (function,) = json.loads(result.stdout)["functions"]
    assert [each["occupancy"] for each in (function["baseline"], *function["options"])] == [4, 8]
    analysed = CliRunner().invoke(
        main, ["analyze", "-", "--llc", llc], input=kernel("poly_f32_wg1024")
    )
    assert (
        "A work-group takes 4 waves of each EU at once, so only multiples of 4 gain anything."
        in analysed.stdout
    )
