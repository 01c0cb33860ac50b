"""Replaying a -debug-only=machine-scheduler log."""

import lzma

import pytest

from rematviz_engine.llvm.log import condense_log
from tests.support import codes, form, message_of, moves, path_of, run


def test_a_log_is_replayed_in_the_order_at_the_stages_entry():
    function = run(form("debug-only"), target="gfx900")
    assert function["order"] == "log"
    assert function["decided_by"] == "log"
    assert moves(function) == ["%63", "%69", "%74", "%86"]
    assert function["compiler"]["agrees"]
    assert function["findings"] == []
    assert function["regions"][3]["seen"] == {"sgpr": 30, "arch_vgpr": 28, "agpr": 0}


def test_a_log_is_condensed_alike_wherever_its_blocks_end():
    packed = path_of("forms", "05-debug-only.log").read_bytes()
    lines = lzma.decompress(packed).decode().splitlines(keepends=True)
    kept = list(condense_log(["".join(lines)]))
    assert list(condense_log(lines)) == kept
    assert sum("** REMAT" in line for line in kept) == 4
    assert len(kept) < len(lines) / 5


def test_where_a_log_leaves_the_policy_the_step_is_marked():
    log = form("debug-only").replace("** REMAT (18/%86)", "** REMAT (22/%91)")
    function = run(log, target="gfx900")
    marks = [
        step["detail"].get("disagreement")
        for step in function["steps"]
        if step["kind"] == "rematerialize"
    ]
    assert marks == [None, None, None, "llvm-24-b010a18d would not move it."]
    assert function["compiler"]["only_compiler"] == ["%91"]
    assert function["compiler"]["only_engine"] == ["%86"]


def test_a_log_that_is_cut_short_says_so():
    log = form("debug-only").partition("Starting scheduling stage: Pre-RA")[0]
    function = run(log, target="gfx900")
    assert function["order"] == "as-is"
    assert codes(function)[0] == "log-incomplete"


@pytest.mark.parametrize(
    ("logged", "changed", "words"),
    [
        (
            "28/24 ArchVGPRs",
            "28/20 ArchVGPRs",
            "its target is 64 SGPRs and 20 VGPRs, ours 64 and 24",
        ),
        (
            "28/24 ArchVGPRs",
            "29/24 ArchVGPRs",
            "it counts (30, 29, 0) SGPRs, VGPRs and AGPRs in R3, we (30, 28, 0)",
        ),
        (
            "increase occupancy from 9",
            "reduce spilling (minimum target occupancy is 4)",
            "its objective is reduce-spilling, the policy's raise-occupancy",
        ),
        ("==== REMAT RESULTS ====", "==== ROLLBACK ====", "it rolls back, and the policy does not"),
    ],
    ids=["target", "count", "objective", "outcome"],
)
def test_a_log_that_differs_from_the_policy_says_in_what(logged, changed, words):
    function = run(form("debug-only").replace(logged, changed), target="gfx900")
    assert words in message_of(function, "log-disagrees")
