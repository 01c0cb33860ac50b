"""The price of final code, on assembly whose count can be done by hand."""

import pytest

from rematviz_engine.allocation.work import as_price, work_of
from rematviz_engine.llvm.assembly import Assembly

RELOAD = "scratch_load_dword v1, off, off ; 4-byte Folded Reload"


def function(name, *lines):
    code = "".join(f"{line}\n" if line[0] in ".;" else f"\t{line}\n" for line in lines)
    return f"; -- Begin function {name}\n; %bb.0:\n{code}; -- End function\n; NumVgprs: 2\n"


def loop(start, step, end, *body):
    return [
        f"s_mov_b32 s2, {start}",
        ".LBB0_1: ; =>This Inner Loop Header: Depth=1",
        *body,
        f"s_add_i32 s2, s2, {step}",
        f"s_cmp_lg_u32 s2, {end}",
        "s_cbranch_scc1 .LBB0_1",
        "; %bb.2:",
        "s_endpgm",
    ]


def work(*functions):
    return work_of(Assembly("llc", "".join(functions)), "k")


@pytest.mark.parametrize(
    ("start", "step", "end", "trips"),
    [
        (0, 1, 8, 8),
        (0, 8, "0xa0", 20),
        (10, -2, 0, 5),
        ("0xfffffff0", 4, 0, 4),
        (0, 1, "s7", 32),
        ("s7", 1, 8, 32),
    ],
)
def test_a_loop_makes_its_constant_count_of_trips_or_else_32(start, step, end, trips):
    counted = work(function("k", *loop(start, step, end, RELOAD))).counted
    assert counted.instructions == 2 + 4 * trips
    assert counted.spill_code_in_loops == trips


def test_a_call_adds_its_callees_work_on_each_trip():
    call = ["s_add_u32 s4, s4, f@rel32@lo+4", "s_swappc_b64 s[30:31], s[4:5]"]
    callee = function("f", RELOAD, "s_setpc_b64 s[30:31]")
    counted = work(callee, function("k", *loop(0, 1, 8, *call))).counted
    assert counted.instructions == 2 + (5 + 2) * 8
    assert counted.spill_code_in_loops == 8


def test_a_count_that_only_one_build_shows_is_no_change_of_work():
    known, unknown = (work(function("k", *loop(0, 1, end))) for end in (4, "s7"))
    assert unknown.growth_over(known) == 0


@pytest.mark.parametrize(("growth", "price"), [(-40, 0), (0, 0), (0.01, 0.1), (10.0, 10.0)])
def test_a_price_of_0_means_that_nothing_is_added(growth, price):
    assert as_price(growth) == price
