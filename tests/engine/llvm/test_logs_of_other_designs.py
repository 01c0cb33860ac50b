"""Logs of LLVM 22's design and of 1cc81891, as those builds printed them for files of data/cases."""

import pytest

from rematviz_engine import Options, analyze
from tests.support import LLVM_22, LLVM_24C, codes, message_of, moves, read, run


def replayed(name, **options):
    return run(read("logs", f"{name}."), target="gfx900", **options)


@pytest.mark.parametrize(
    ("name", "policy", "moved", "outcome", "waves"),
    [
        ("planned-stale-score", LLVM_22, ["%0", "%4"], "kept", 10),
        ("planned-rollback", LLVM_22, ["%0"], "rolled-back", 9),
        ("both-types-stale-score", LLVM_24C, ["%0", "%4"], "kept", 10),
        ("both-types-rollback", LLVM_24C, ["%0"], "rolled-back", 9),
    ],
)
def test_the_log_is_replayed_under_the_policy_that_printed_it(name, policy, moved, outcome, waves):
    function = replayed(name)
    assert (function["policy"], function["decided_by"], function["order"]) == (policy, "log", "log")
    assert (moves(function), function["outcome"], function["occupancy"]["after"]) == (
        moved,
        outcome,
        waves,
    )
    assert function["compiler"]["agrees"]
    assert "log-disagrees" not in codes(function)
    assert f"{policy} is assumed" in function["policy_note"]


def test_a_plan_that_the_log_drops_makes_no_move():
    log = read("logs", "planned-stale-score.").partition("[PreRARemat] Achieved")[0]
    function = run(log + "[PreRARemat] Cannot increase occupancy\n", target="gfx900")
    assert (function["decided_by"], moves(function)) == ("log", [])


def test_the_strategys_log_alone_gives_the_order_and_the_moves_and_says_what_it_lacks():
    function = replayed("strategy-stale-score")
    assert (function["decided_by"], moves(function)) == ("log", ["%0", "%4"])
    assert "neither their objective nor whether they were rolled back" in message_of(
        function, "log-incomplete"
    )
    assert "does not say whether LLVM keeps them" in function["steps"][-1]["message"]


def test_a_verdict_says_whose_moves_it_tells_where_the_log_and_the_policy_part():
    assert replayed("planned-stale-score", policy="llvm-22", enable=("sop2",))[
        "verdict"
    ].startswith("Occupancy rises")
    assert replayed("scheduler-stale-score")["verdict"].startswith(
        "Not from the log, but under llvm-24-1cc81891"
    )
    log = read("logs", "planned-stale-score.").replace(
        "remat instruction %0:", "remat instruction %1:"
    )
    assert run(log, target="gfx900")["verdict"].startswith("In the logged LLVM,")


def test_the_schedulers_log_alone_never_says_that_the_compiler_moved_nothing():
    function = replayed("scheduler-stale-score")
    assert (function["order"], function["decided_by"], function["compiler"]) == (
        "log",
        "engine",
        None,
    )
    assert "gcn-rematerialization-strategy" in message_of(function, "log-incomplete")


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (
            lambda log: log.replace("[PreRARemat] Analyzing", "[PreRARemat] Pondering"),
            "none of the stage's decisions",
        ),
        (lambda log: log.partition("[PreRARemat] Region 2")[0], "ends among the stage's moves"),
    ],
    ids=["unknown lines", "cut short"],
)
def test_a_log_that_cannot_be_followed_says_so(edit, words):
    function = run(edit(read("logs", "planned-stale-score.")), target="gfx900")
    assert function["decided_by"] == "engine"
    assert words in message_of(function, "log-incomplete")


@pytest.mark.parametrize("kind", ["planned", "both-types", "strategy"])
def test_each_function_of_a_log_has_its_own_moves(kind):
    log = read("logs", f"{kind}-stale-score.")
    functions = analyze(
        log + log.replace("stale_score", "other"), Options(target="gfx900")
    ).functions()
    assert [(each["name"], moves(each)) for each in functions] == [
        ("stale_score", ["%0", "%4"]),
        ("other", ["%0", "%4"]),
    ]
