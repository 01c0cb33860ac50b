"""Liveness and spilled values in assembly, against what one works out by hand."""

import pytest

from rematviz_engine.allocation.code import AllocatedCode
from rematviz_engine.allocation.instruction import decode, registers_in
from rematviz_engine.allocation.spilled import find_spilled
from rematviz_engine.record.function_record import CodeLine


def code_of(text):
    return AllocatedCode([CodeLine(line.strip()) for line in text.strip().split("\n")])


@pytest.mark.parametrize(
    ("line", "writes", "reads"),
    [
        ("v_fmac_f32_e32 v0, v1, v2", "v0", "v[0:2]"),
        ("v_mad_u64_u32 v[0:1], s[4:5], v2, s0, 0", "v[0:1] s[4:5]", "v2 s0"),
        ("global_store_dword v[0:1], v2, off offset:4", "", "v[0:2]"),
        ("global_atomic_add v0, v1, s[0:1]", "", "v[0:1] s[0:1]"),
        ("global_atomic_add v2, v0, v1, s[0:1] glc", "v2", "v[0:1] s[0:1]"),
        ("ds_add_u32 v0, v1", "", "v[0:1]"),
        ("ds_add_rtn_u32 v2, v0, v1", "v2", "v[0:1]"),
        ("v_dual_mov_b32 v0, v2 :: v_dual_fmac_f32 v1, s0, v3", "v[0:1]", "v[1:3] s0"),
        ("v_mfma_f32_4x4x1f32 a[0:3], v0, v1, a[0:3]", "a[0:3]", "v[0:1] a[0:3]"),
        ("s_cmp_lt_i32 s0, s1", "", "s[0:1]"),
        ("s_add_u32 s8, s8, v1@rel32@lo+4", "s8", "s8"),
    ],
)
def test_operands(line, writes, reads):
    decoded = decode(line)
    assert (decoded.writes, decoded.reads) == (registers_in(writes), registers_in(reads))


LOOP = """
; %bb.0:
v_mov_b32_e32 v40, 1
global_load_dword v41, v40, s[0:1]
scratch_store_dword off, v41, off offset:8 ; 4-byte Folded Spill
.LBB0_1: ; =>This Inner Loop Header: Depth=1
scratch_load_dword v42, off, off offset:8 ; 4-byte Folded Reload
v_add_f32_e32 v42, v42, v40
v_mov_b32_e32 v43, v42
scratch_store_dword off, v43, off offset:8 ; 4-byte Folded Spill
s_cbranch_scc1 .LBB0_1
; %bb.2:
s_endpgm
"""


def test_a_register_that_the_next_trip_reads_is_live_to_the_branch():
    live = code_of(LOOP).live_registers()
    assert [live[row] for row in (6, 9, 11)] == [
        registers_in(each) for each in ("v40 v42", "v40", "")
    ]


def test_two_stores_that_reach_one_reload_are_one_value_made_in_the_loop():
    (value,) = find_spilled(code_of(LOOP))
    assert (sorted(value.stores), value.reloads, value.origin.row) == ([3, 8], [5], 6)


def test_lanes_that_skip_a_masked_block_keep_their_value():
    live = code_of("""
; %bb.0:
v_mov_b32_e32 v40, 0
s_and_saveexec_b64 s[50:51], vcc
; %bb.1:
v_mov_b32_e32 v40, 1
; %bb.2:
s_or_b64 exec, exec, s[50:51]
global_store_dword v40, v40, off
""").live_registers()
    assert live[2] == registers_in("v40 s[50:51]")
