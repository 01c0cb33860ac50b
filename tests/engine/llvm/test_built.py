"""`built` against the assembly and the objects that llc-22 makes when it is run by hand."""

import re
import subprocess

import pytest

from rematviz.compilers.discovery import find_llcs
from rematviz_engine import Options
from rematviz_engine.pipeline.analyze import analyze_upload
from tests.support import codes, form, kernel, message_of, output_of, read, scheduled, stated_in

TRIPLE = 'target triple = "amdgcn-amd-amdhsa"\n'
CALLER = """
define amdgpu_kernel void @launcher(ptr addrspace(1) %out, i32 %value) {
  %sum = call i32 @body(i32 %value)
  store i32 %sum, ptr addrspace(1) %out
  ret void
}
"""
CALLEE = """
define i32 @body(i32 %value) noinline {
  call void asm sideeffect "", "~{v150},~{s70}"()
  %sum = add i32 %value, 1
  ret i32 %sum
}
"""
NAMES_A_REGISTER = """
define amdgpu_kernel void @k(ptr addrspace(1) %out) "amdgpu-flat-work-group-size"="1,256" {
  call void asm sideeffect "", "~{v200}"()
  store i32 1, ptr addrspace(1) %out
  ret void
}
"""


@pytest.fixture(scope="module")
def compiler(llc):
    return find_llcs([llc])[0]


@pytest.mark.parametrize(
    "name", ["stencil", "stencil_g", "poly_f32_wg1024", "raymarch", "mfma_gelu"]
)
def test_from_mir_it_is_what_llc_finishes_that_file_to(name, compiler, llc):
    """These have allocation hints, some of them for registers further down the list."""
    (function,) = scheduled(kernel(name), compiler)
    by_hand = [llc, "-x=mir", f"-mcpu={function['target']}", "-start-before=machine-scheduler"]
    assert function["built"].items() >= stated_in(output_of(*by_hand, text=kernel(name))).items()


def test_from_ir_it_is_a_direct_compile(compiler, llc):
    """Through MIR, this kernel gets two VGPRs fewer and a wave more."""
    (function,) = scheduled(read("ir", "fft."), compiler)
    assert (
        function["built"].items()
        >= stated_in(output_of(llc, "-mcpu=gfx1201", text=read("ir", "fft."))).items()
    )
    assert function["verdict"].startswith(
        "fft_batch runs at 7 waves/EU with 193 VGPRs and no scratch"
    )


@pytest.mark.parametrize("target", ["gfx803", "gfx90a", "gfx942", "gfx1100"])
def test_expressions_come_out_as_in_the_object_file(target, compiler, llc, tmp_path):
    ir = TRIPLE + CALLER + CALLEE
    subprocess.run(
        [llc, f"-mcpu={target}", "-filetype=obj", "-o", tmp_path / "o"],
        input=ir,
        text=True,
        check=True,
    )
    notes = output_of(llc.replace("llc-22", "llvm-readelf-22"), "--notes", tmp_path / "o")
    (function,) = scheduled(ir, compiler, target=target, function="launcher")
    assert function["built"]["vgprs"] == 151
    assert function["built"]["sgprs"] == int(re.search(r"\.sgpr_count: +(\d+)", notes)[1])
    assert "includes what its callees use" in function["phases"][-1]["note"]


def test_a_callee_that_is_only_declared_gives_no_figure(compiler):
    (function,) = scheduled(f"{TRIPLE}declare i32 @body(i32){CALLER}", compiler, target="gfx90a")
    assert "calls body" in message_of(function, "undefined-callee")
    assert function["built"] is None and function["verdict"].startswith(
        "There are no final figures"
    )


def test_a_register_that_inline_asm_names_counts(compiler):
    (function,) = scheduled(TRIPLE + NAMES_A_REGISTER, compiler, target="gfx90a")
    assert (function["built"]["vgprs"], function["built"]["occupancy"]) == (201, 2)  # 512 // 208
    assert "names VGPR 200" in function["phases"][-1]["note"]


def test_without_a_build_a_named_register_is_a_warning(llc):
    mir = output_of(
        llc, "-mcpu=gfx90a", "-stop-before=machine-scheduler", text=TRIPLE + NAMES_A_REGISTER
    )
    (function,) = analyze_upload(mir, Options(target="gfx90a")).functions()
    assert function["built"] is None
    assert codes(function) == ["physical-registers"]


def test_the_phases_end_in_the_build(compiler):
    (function,) = scheduled(form("stop-before"), compiler)
    peaks = {phase["name"]: phase["peak"]["arch_vgpr"] for phase in function["phases"]}
    assert list(peaks) == ["given", "scheduled", "rematerialized", "rescheduled", "allocated"]
    assert (peaks["scheduled"], peaks["rematerialized"]) == (31, 28)  # three moves of one VGPR each
    assert peaks["allocated"] == function["built"]["vgprs"]


def test_a_scheduler_flag_reaches_the_compiler(compiler, llc):
    flag = "-amdgpu-sched-strategy=max-ilp"
    expected = stated_in(output_of(llc, "-mcpu=gfx803", flag, text=read("ir", "nbody.")))
    assert expected != stated_in(output_of(llc, "-mcpu=gfx803", text=read("ir", "nbody.")))
    (chosen,) = scheduled(read("ir", "nbody."), compiler, llc_flags=(flag,))
    (on_run_line,) = scheduled(
        f"; RUN: llc -mcpu=gfx803 {flag} < %s\n" + read("ir", "nbody."), compiler
    )
    assert chosen["built"].items() >= expected.items()
    assert on_run_line["built"] == chosen["built"]
