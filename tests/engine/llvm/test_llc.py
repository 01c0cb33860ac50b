"""The engine's decisions beside those of llc-22."""

import pytest

from rematviz.compilers.discovery import find_llcs
from rematviz_engine.llvm.adapt import without_blocking_uses
from tests.support import (
    LLVM_24B,
    POLY4_FORMS,
    SMALL_CORPUS,
    case,
    codes,
    form,
    kernel,
    message_of,
    scheduled,
)


@pytest.fixture(scope="module")
def compiler(llc):
    return find_llcs([llc])[0]


@pytest.mark.parametrize(("name", "given"), POLY4_FORMS)
def test_in_the_compilers_order_three_moves_are_needed(name, given, compiler):
    function = scheduled(form(name), compiler, **given)[0]
    assert function["order"] == "llc"
    assert function["regions"][3]["before"]["arch_vgpr"] == 31
    assert function["moved"] == function["compiler"]["moved"] == ["%50", "%56", "%61"]
    assert function["compiler"]["recorded"] == function["occupancy"]["after"] == 9


@pytest.mark.parametrize("name", [name for name in SMALL_CORPUS if name != "attn_fwd_2waves"])
def test_the_engines_moves_are_the_compilers(name, compiler):
    for function in scheduled(kernel(name), compiler):
        assert sorted(function["moved"]) == sorted(function["compiler"]["moved"])


def test_what_the_compiler_cannot_read_falls_back_with_its_message(compiler):
    function = scheduled(kernel("attn_fwd_2waves"), compiler)[0]
    assert function["order"] == "as-is"
    assert function["compiler"] is None
    assert "unknown machine instruction" in message_of(function, "compiler-failed")


def test_one_function_that_the_compiler_rejects_does_not_cost_the_others(compiler):
    source = case("occupancy-gain") + case("score-loop-order").replace("S_NOP 0\n", "S_FUTURE 0\n")
    assert [function["order"] for function in scheduled(source, compiler)] == ["llc", "as-is"]


def test_a_disagreement_is_marked(compiler):
    function = scheduled(case("users-one-region"), compiler, policy=LLVM_24B)[0]
    assert not function["compiler"]["agrees"]
    assert function["compiler"]["only_engine"] == ["%2"]
    assert "compiler-disagrees" in codes(function)


def test_overrides_reach_the_compiler(compiler):
    function = scheduled(form("stop-before"), compiler, lds=8192)[0]
    assert function["compiler"]["recorded"] == 2
    assert function["built"]["occupancy"] == 2


def test_named_registers_keep_their_names(compiler):
    source = case("occupancy-gain").replace("%2", "%ten")
    function = scheduled(source, compiler)[0]
    assert function["compiler"]["moved"] == ["%ten", "%3"]


def test_llvm_ir_is_compiled(compiler):
    function = scheduled(form("llvm-ir"), compiler)[0]
    assert function["name"] == "poly4"
    assert function["compiler"]["agrees"]


def test_the_uses_that_block_the_stage_are_dropped_with_or_without_their_types():
    output = "  bb.9:\n    S_ENDPGM 0, implicit undef %0(s32), implicit undef %1\n...\n"
    assert without_blocking_uses(output) == "  bb.9:\n    S_ENDPGM 0\n...\n"
