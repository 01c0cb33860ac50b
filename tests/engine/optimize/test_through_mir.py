"""What a compiler forgets on its way through MIR is put back, or the plan is refused."""

import re
from dataclasses import replace

import pytest

from rematviz.compilers.discovery import find_llcs
from rematviz.compilers.toolchain import Llc
from rematviz_engine import InputError, Options
from rematviz_engine.llvm.finish import Finish
from rematviz_engine.optimize.optimization import Optimization
from rematviz_engine.optimize.plans import Preference
from rematviz_engine.pipeline.upload import Provenance
from tests.support import SOURCE, form, output_of, stated_in

ANY_WORK = Preference(1000)
INTERNAL_CALLEE = """
target triple = "amdgcn-amd-amdhsa"
define internal fastcc i32 @mix(i32 %x) noinline norecurse nounwind {
  call void asm sideeffect "v_mov_b32 v40, 0", "~{v40}"()
  ret i32 %x
}
define amdgpu_kernel void @k(ptr addrspace(1) %out) {
  %lane = call i32 @llvm.amdgcn.workitem.id.x()
  %mixed = call fastcc i32 @mix(i32 %lane)
  %place = getelementptr i32, ptr addrspace(1) %out, i32 %lane
  store i32 %mixed, ptr addrspace(1) %place
  ret void
}
"""


def optimize(source, compiler, **options):
    return Optimization(source, Options(**options), [compiler], Provenance())


def best_assembly(optimization):
    return optimization.assembly(optimization.best_within(ANY_WORK))


def editing(llc, old, new, version=None):
    """An llc that gets something wrong whenever it starts from MIR."""

    class Forgetful(Llc):
        def finish(self, mir, target):
            return re.sub(old, new, super().finish(mir, target))

    (real,) = find_llcs([llc])
    return Forgetful(real.command, version or real.version)


def sweeps(clang, processor, *action):
    flags = [
        "-x",
        "hip",
        f"--offload-arch={processor}",
        "--cuda-device-only",
        "-nogpulib",
        "-nogpuinc",
        "-O3",
        "-S",
    ]
    return output_of(clang, *flags, *action, "-o", "-", SOURCE / "sweeps.hip")


def launch_of(assembly):
    """Each kernel's count of user SGPRs, and the list of its arguments, as the assembly spells them."""
    arguments = re.findall(r"\.args:\n((?: {6}.*\n)+)", assembly)
    return re.findall(r"\.amdhsa_user_sgpr_count \d+", assembly), arguments


@pytest.mark.parametrize("processor", ["gfx1100", "gfx942"])
def test_from_mir_alone_the_user_sgprs_and_the_hidden_arguments_are_a_direct_compiles(
    processor, clang, llc
):
    mir = sweeps(clang, processor, "-mllvm", "-stop-before=machine-scheduler")
    optimization = optimize(mir, *find_llcs([llc]), lds=256)
    direct = sweeps(clang, processor)
    assert optimization.best_within(ANY_WORK).picks
    assert "hidden_dynamic_lds_size" in direct
    assert launch_of(best_assembly(optimization)) == launch_of(direct)
    assert launch_of(optimization.assembly(optimization.compilers_own)) == launch_of(direct)
    assert "could not be compared with a direct compile's" in optimization.notes[0]
    with pytest.raises(InputError, match="MIR cannot hold this module's hidden_dynamic_lds_size"):
        optimization.mir(optimization.best_within(ANY_WORK))


def test_an_llvm_whose_mir_cannot_hold_the_padding_gets_it_in_the_assembly(clang, llc):
    mir = sweeps(clang, "gfx1100", "-mllvm", "-stop-before=machine-scheduler")
    (compiler,) = find_llcs([llc])
    optimization = optimize(mir, replace(compiler, version="LLVM 21.1.8"))
    assert launch_of(best_assembly(optimization)) == launch_of(sweeps(clang, "gfx1100"))
    with pytest.raises(InputError, match=r"\.amdhsa_user_sgpr_count"):
        optimization.mir(optimization.best_within(ANY_WORK))


def test_user_sgprs_that_are_no_padding_are_not_patched_over(llc):
    """Then they held preloaded arguments, and the code that loads those is missing too."""
    forgetful = editing(llc, r"user_sgpr_count \d+", "user_sgpr_count 1")
    with pytest.raises(
        InputError, match=r"changes \.amdhsa_user_sgpr_count of poly4 from \d+ to 1"
    ):
        optimize(form("stop-before"), forgetful)


@pytest.mark.parametrize(
    ("old", "new", "field"),
    [
        (r"\.amdhsa_ieee_mode 1", ".amdhsa_ieee_mode 0", ".amdhsa_ieee_mode of poly4 from 1 to 0"),
        (
            r"\.kernarg_segment_align: 8",
            ".kernarg_segment_align: 4",
            ".kernarg_segment_align of poly4 from 8 to 4",
        ),
        (r"\.offset: +0\n", ".offset: 4\n", "the argument at offset 0 of poly4"),
        (r"\.globl\tpoly4\b", ".weak\tpoly4", ".globl poly4 from there to absent"),
    ],
)
def test_an_unknown_loss_refuses_the_plans_and_leaves_the_compilers_own(old, new, field, llc):
    ir = form("llvm-ir")
    assert optimize(ir, *find_llcs([llc])).best_within(ANY_WORK).picks
    optimization = optimize(ir, editing(llc, old, new))
    assert best_assembly(optimization) == output_of(llc, "-mcpu=gfx900", text=ir).replace(
        "<stdin>", "input.ll"
    )
    (note,) = optimization.notes
    assert f"Going through MIR changes {field}" in note


def test_register_counts_may_differ_from_the_direct_compiles(llc):
    direct = output_of(llc, "-mcpu=gfx900", text=form("llvm-ir"))
    ours = best_assembly(optimize(form("llvm-ir"), *find_llcs([llc])))
    assert stated_in(ours)["vgprs"] < stated_in(direct)["vgprs"]
    assert optimize(form("llvm-ir"), *find_llcs([llc])).plans("poly4").notes == []


def test_a_field_that_waits_for_a_callee_is_compared_by_its_value(llc):
    """Without IPRA the kernel is printed above an internal callee, so its descriptor holds expressions."""
    kernel_first = "\ndefine".join(INTERNAL_CALLEE.split("\ndefine")[at] for at in (0, 2, 1)) + "\n"
    optimization = optimize(kernel_first, *find_llcs([llc]), target="gfx1100")
    finished = optimization._start.builder.build({}, Finish.KEPT).assembly
    assert re.search(r"\.amdhsa_uses_dynamic_stack \(", finished)


def test_an_internal_callee_saves_the_registers_that_a_call_in_mir_counts_on(llc):
    mir = output_of(llc, "-mcpu=gfx1100", "-stop-before=machine-scheduler", text=INTERNAL_CALLEE)
    plain = output_of(llc, "-mcpu=gfx1100", "-x=mir", "-start-before=machine-scheduler", text=mir)
    ours = best_assembly(optimize(mir, *find_llcs([llc])))
    saving = "scratch_store_b32 off, v40"
    assert "v40" in plain.partition("\nk:")[2] and saving not in plain  # llc alone gets it wrong.
    assert saving in ours


def test_a_key_that_the_compiler_does_not_know_is_named(llc):
    mir = form("stop-before").replace(
        "machineFunctionInfo:\n", "machineFunctionInfo:\n  fromTheFuture: true\n"
    )
    assert "does not know fromTheFuture" in optimize(mir, *find_llcs([llc])).notes[-1]
