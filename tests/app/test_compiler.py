import os
import sys
from importlib.util import find_spec

import pytest

from rematviz.compilers import discovery
from rematviz.compilers.discovery import find_compiler
from rematviz.compilers.process import Llc
from rematviz_engine import Options
from rematviz_engine.pipeline.upload import analyze_upload
from tests.support import LLVM_22, LLVM_24A, POLY4_FORMS, SMALL_CORPUS, case, codes, kernel, read


def scheduled(source, compiler, **options):
    return analyze_upload(source, Options(policy=LLVM_22, **options), compiler=compiler).functions()


@pytest.fixture(scope="module")
def compiler(llc):
    return find_compiler(llc)


def stand_in(program, **caps):
    return Llc((sys.executable, "-c", program), "LLVM 99.0", **caps)


@pytest.mark.parametrize(("number", "given"), POLY4_FORMS)
def test_in_the_compilers_order_three_moves_are_needed(number, given, compiler):
    function = scheduled(read("forms", number), compiler, **given)[0]
    assert (function["order"], function["regions"][3]["before"]["arch_vgpr"]) == ("llc", 31)
    assert function["moved"] == function["compiler"]["moved"] == ["%50", "%56", "%61"]
    assert function["compiler"]["recorded"] == function["occupancy"]["after"] == 9


@pytest.mark.parametrize("name", [name for name in SMALL_CORPUS if name != "attn_fwd_2waves"])
def test_the_engines_moves_are_the_compilers(name, compiler):
    for function in scheduled(kernel(name), compiler):
        assert sorted(function["moved"]) == sorted(function["compiler"]["moved"])


def test_what_the_compiler_cannot_read_falls_back_with_its_message(compiler):
    function = scheduled(kernel("attn_fwd_2waves"), compiler)[0]
    assert (function["order"], function["compiler"]) == ("as-is", None)
    (failure,) = (each for each in function["findings"] if each["code"] == "compiler-failed")
    assert "unknown machine instruction" in failure["message"]


def test_one_function_that_the_compiler_rejects_does_not_cost_the_others(compiler):
    source = case(1) + case(4).replace("S_NOP 0\n", "S_FUTURE 0\n")
    assert [function["order"] for function in scheduled(source, compiler)] == ["llc", "as-is"]


def test_a_disagreement_is_marked(compiler):
    function = analyze_upload(case(10), Options(), compiler=compiler).functions()[0]
    assert (function["compiler"]["agrees"], function["compiler"]["only_engine"]) == (False, ["%2"])
    assert "compiler-disagrees" in codes(function)


def test_overrides_reach_the_compiler(compiler):
    function = scheduled(read("forms", "01"), compiler, lds=8192)[0]
    assert (function["compiler"]["recorded"], codes(function)) == (2, ["retargeted"])


def test_named_registers_keep_their_names(compiler):
    assert scheduled(case(1).replace("%2", "%ten"), compiler)[0]["compiler"]["moved"] == ["%ten", "%3"]


def test_llvm_ir_is_compiled(compiler):
    function = scheduled(read("forms", "14"), compiler)[0]
    assert (function["name"], function["compiler"]["agrees"]) == ("poly4", True)


@pytest.mark.parametrize(
    ("compiler", "words"),
    [
        (stand_in("import time; time.sleep(60)", seconds=0.3), "stopped after 0.3 seconds"),
        (stand_in("bytearray(2**31)", memory_mib=1024), "could not schedule"),
        (stand_in("import os; os.abort()"), "status -6"),
        (stand_in("print('no MIR')"), "left the function out"),
        # It hands back its input less one instruction, as a build would that moves code in spite of the block.
        (stand_in("import sys; print(open(sys.argv[-1]).read().replace('    S_NOP 0, implicit %2\\n', ''))"), "log"),
    ],
    ids=["time", "memory", "crash", "nonsense", "moves when blocked"],
)
def test_a_failing_compiler_leaves_the_uploaded_order(compiler, words):
    function = scheduled(case(1), compiler)[0]
    assert (function["order"], function["moved"], codes(function)) == ("as-is", ["%2", "%3"], ["compiler-failed"])
    assert words in function["findings"][0]["message"]


def test_a_reschedule_that_makes_things_worse_is_reported():
    # The real run moves the dead def of a wide register up among the live ones; the blocked run changes nothing.
    early, late = "    S_NOP 0, implicit %0, implicit %1\n", "    S_NOP 9, implicit-def %5:vreg_512\n"
    source = case(6).partition("body:")[0] + (
        "body: |\n  bb.0:\n    S_NOP 0, implicit-def %0:vreg_512, implicit-def %1:vgpr_32\n    S_BRANCH %bb.1\n"
        f"  bb.1:\n{early}{late.replace('%5', '%2')}    S_ENDPGM 0\n...\n"
    )
    swap = f"text.replace({early + late.replace('%5', '%2')!r}, {late.replace('%5', '%2') + early!r})"
    compiler = stand_in(f"import sys; text = open(sys.argv[-1]).read(); print(text if 'undef' in text else {swap})")
    assert "takes R1 from 17 to 33 VGPRs" in scheduled(source, compiler)[0]["findings"][0]["message"]


def test_the_newest_llc_with_an_amdgpu_target_is_chosen(tmp_path, monkeypatch):
    for name, said in (("llc", "19.1.0 amdgcn"), ("llc-21", "21.1.0 amdgcn"), ("llc-23", "23.0.0 x86-64")):
        (tmp_path / name).write_text(f"#!/bin/sh\necho LLVM version {said}\n")
        os.chmod(tmp_path / name, 0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert find_compiler(None).version == "LLVM 21.1.0"


@pytest.mark.skipif(not find_spec("triton"), reason="needs the extra `triton`")
def test_with_no_llc_the_llvm_in_triton_gives_the_order(monkeypatch):
    monkeypatch.setattr(discovery, "_programs", list)
    compiler = find_compiler(None)
    function = analyze_upload(read("forms", "01"), Options(policy=LLVM_24A), compiler=compiler).functions()[0]
    assert "Triton" in function["compiler"]["version"]
    assert (function["order"], sorted(function["compiler"]["moved"])) == ("llc", ["%50", "%56", "%61"])
