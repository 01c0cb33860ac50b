import random
import re
from itertools import product

import pytest

from rematviz_engine import Options, analyze
from rematviz_engine.remat.planner import best, styles
from tests.support import BALLAST, CASES, LLVM_POLICIES, USE_BALLAST, case, codes, kernel, mir, run
from tools.differential.generator import generate
from tools.differential.oracles import printed_pressures, run_llc


def standing(function):
    return function["occupancy"]["after"], -function["spill_excess"][1]


def assert_no_worse_than_llvm(source, policies=LLVM_POLICIES[1:]):
    ours = run(source, policy="best")
    assert codes(ours, "error") == []
    for theirs in (run(source, policy=policy) for policy in policies):
        assert codes(theirs, "error") or standing(ours) >= standing(theirs)
    gains = standing(ours) > (ours["occupancy"]["before"], -ours["spill_excess"][0])
    assert gains == (ours["outcome"] == "kept")


@pytest.mark.parametrize("name", CASES)
def test_no_worse_than_llvm_on_the_cases_and_no_move_without_gain(name):
    assert_no_worse_than_llvm(case(name))


@pytest.mark.parametrize("seed", range(40))
def test_no_worse_than_llvm_on_generated_functions(seed):
    assert_no_worse_than_llvm(generate(seed))


def few_candidates(seed, recomputed=()):
    """Five values live across a peak. Those in `recomputed` are written out before each use, by this function alone."""
    chance = random.Random(seed)
    definitions = {}
    for reg in range(2, 7):
        source = chance.choice([None, 0, 0, 1, *range(2, reg)])
        definitions[reg] = (
            (f"V_XOR_B32_e32 {reg}, %{{}}", source)
            if source is not None
            else (f"V_MOV_B32_e32 {reg}", None)
        )
    names = iter(range(100, 999))

    def define(reg, name):
        text, source = definitions[reg]
        lines, read = operand(source)
        return [*lines, f"%{name}:vgpr_32 = {text.format(read)}, implicit $exec"]

    def operand(reg):
        name = next(names) if reg in recomputed else reg
        return define(reg, name) if reg in recomputed else [], name

    lines = ["bb.0:", "S_NOP 0, implicit-def %0:vgpr_32, implicit-def %1:vgpr_32"]
    lines += (line for reg in definitions if reg not in recomputed for line in define(reg, reg))
    spike = ", ".join(f"implicit-def %{70 + at}:vgpr_32" for at in range(chance.randint(4, 11)))
    lines += [
        "S_BRANCH %bb.1",
        "bb.1:",
        f"S_NOP 0, implicit-def %90:vreg_512, {spike}",
        "S_BRANCH %bb.2",
        "bb.2:",
    ]
    for reg in [*definitions, *chance.sample([0, 1, *definitions], 2)]:
        before, name = operand(reg)
        lines += [*before, f"S_NOP 0, implicit %{name}"]
    return mir("\n".join(lines) + "\nS_ENDPGM 0")


@pytest.mark.parametrize("searches_only", [False, True], ids=["as shipped", "search alone"])
@pytest.mark.parametrize("seed", range(25))
def test_equal_to_exhaustive_search(seed, searches_only, monkeypatch):
    if searches_only:
        monkeypatch.setattr(best, "MOST_FOR_EXHAUSTIVE_SEARCH", 0)
    subsets = (
        [reg for reg, chosen in enumerate(choice, 2) if chosen]
        for choice in product((0, 1), repeat=5)
    )
    reachable = max(
        run(few_candidates(seed, each), already_scheduled=True)["occupancy"]["before"]
        for each in subsets
    )
    assert run(few_candidates(seed), policy="best")["occupancy"]["after"] == reachable


def test_one_input_is_kept_alive_in_place_of_the_many_values_computed_from_it():
    values = range(1, 9)
    source = mir(
        "bb.0:\nS_NOP 0, implicit-def %0:vgpr_32\n"
        + "".join(f"%{reg}:vgpr_32 = V_XOR_B32_e32 {reg}, %0, implicit $exec\n" for reg in values)
        + "S_BRANCH %bb.1\nbb.1:\nS_NOP 0, implicit-def %90:vreg_512, implicit-def %91:vreg_224\n"
        + "".join(f"S_NOP 0, implicit %{reg}\n" for reg in values)
    )
    assert run(source)["occupancy"]["after"] == 8
    assert run(source, policy="best")["occupancy"]["after"] == 10


def test_of_equal_results_it_takes_the_one_outside_the_loop():
    assert run(case("score-loop-order"), policy="best")["moved"] == ["%3"]


def test_a_scalar_that_varies_in_a_loop_is_not_read_again_after_it():
    source = mir(f"""
        bb.0:
          S_NOP 0
        bb.1:
          S_NOP 0, implicit-def %0:sreg_32
          %1:vgpr_32 = V_MOV_B32_e32 %0, implicit $exec
          $exec = S_ANDN2_B64_term $exec, undef $vcc, implicit-def $scc
          S_CBRANCH_EXECNZ %bb.1, implicit $exec
        bb.2:
          $exec = S_MOV_B64 -1
          {BALLAST}
          {USE_BALLAST}
          S_NOP 0, implicit %1
          S_ENDPGM 0""")
    assert run(source, policy="best")["moved"] == []


def test_it_says_what_stands_in_the_way():
    function = run(case("spill-reduction"), policy="best")
    others = [{"opcode": "S_NOP", "registers": 24}]
    assert function["obstacle"] == {
        "region": 0,
        "bank": "arch_vgpr",
        "allowed": 20,
        "live": 24,
        "recomputable": 0,
        "others": others,
    }
    assert "none can safely be recomputed; they come from S_NOP (24)" in function["explanation"]


def test_a_goal_stops_it_early():
    assert run(kernel("poly_f32"), policy="best", goal=6)["occupancy"]["after"] == 6


@pytest.mark.parametrize("name", ["hash", "stencil", "raymarch", "mfma_gelu", "chem"])
def test_llc_verifies_its_mir_and_confirms_a_wave_over_6bc4aaf6(name, llc):
    source = kernel(name)
    analysis = analyze(source, Options(policy="best"))
    function = analysis.functions()[0]
    assert (
        function["occupancy"]["after"]
        > run(source, policy="llvm-24-6bc4aaf6")["occupancy"]["after"]
    )
    runnable = f"# RUN: llc -mtriple=amdgcn-amd-amdhsa -mcpu={function['target']}\n{analysis.mir()}"
    flags = (
        "-run-pass=amdgpu-print-rp",
        "-amdgpu-print-rp-downward",
        "-verify-machineinstrs",
        "-filetype=null",
    )
    log = re.split(r"\n---\n", run_llc(llc, runnable, *flags)[1])[0]
    # llc counts an input that dies beside the result, and `best` does not.
    recounted = run(runnable, policy="llvm-22", already_scheduled=True)
    assert printed_pressures(log) == [
        [row["sgpr"], max(row["arch_vgpr"], row["agpr"])] for row in recounted["pressure"]
    ]
    assert (
        run(runnable, already_scheduled=True)["occupancy"]["before"]
        == function["occupancy"]["after"]
    )


@pytest.mark.parametrize("half", ["sub0", "sub1"])
def test_a_copy_leaves_out_the_half_that_its_user_does_not_read(half, llc):
    """A dead half would be wasted work, and after scheduling LLVM's verifier refuses it."""
    source = mir(f"""
        bb.0:
          undef %1.sub0:vreg_64 = V_MOV_B32_e32 100, implicit $exec
          %1.sub1:vreg_64 = V_MOV_B32_e32 101, implicit $exec
          S_NOP 0, implicit %1
        bb.1:
          {BALLAST}
          {USE_BALLAST}
          S_NOP 0, implicit %1.{half}
          S_ENDPGM 0""")
    output = analyze(source, Options(policy="best")).mir()
    copies = re.findall(
        r"(undef )?%\d+\.(sub\d)\S* = V_MOV_B32_e32 10(\d)", output.partition("bb.1:")[2]
    )
    assert copies == [("undef ", half, half[-1])]
    run_llc(llc, output, "-run-pass=machine-scheduler", "-verify-machineinstrs")


def test_a_large_function_at_twice_its_registers_gets_the_newest_plan_and_no_search(monkeypatch):
    monkeypatch.delattr(styles, "Search")
    source = kernel("mechanism_20k")
    assert (
        run(source, policy="best")["spill_excess"] == run(source, policy="proposed")["spill_excess"]
    )
