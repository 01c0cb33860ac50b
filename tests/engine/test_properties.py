"""What must hold for any function, tried on generated ones."""

import re

import pytest

from rematviz_engine import Options, analyze
from rematviz_engine.target.tables import count_dwords
from tests.support import LLVM_22, LLVM_24A, codes, moves, reasons, run
from tools.differential.generator import generate

SEEDS = range(56)
SETUPS = [
    Options(policy=LLVM_22),
    Options(policy=LLVM_24A),
    Options(),
    Options(policy="proposed"),
    Options(policy="proposed", enable=("chains", "dead-scc")),
    Options(enable=("chains",)),
    Options(policy="best"),
]


def each_seed(name, choices):
    """Every seed once, with the choices taken in turn."""
    return pytest.mark.parametrize(("seed", name), [(seed, choices[seed % len(choices)]) for seed in SEEDS])


@each_seed("options", SETUPS)
def test_pressure_after_each_edit_equals_a_recount_of_the_printed_mir(seed, options):
    analysis = analyze(generate(seed), options)
    timeline = analysis.timelines[0]
    for state in {1, timeline.final // 2, timeline.final - 1, timeline.final} & set(range(1, timeline.final + 1)):
        recounted = analyze(analysis.preamble + timeline.mir(state), Options(already_scheduled=True)).timelines[0]
        positions = timeline.positions(0, len(timeline.record.rows), [state])
        rows = recounted.record.rows
        assert [timeline.row(position, state).text.partition("%")[0] for position in positions] == [
            row.text.partition("%")[0] for row in rows
        ]
        assert timeline.pressures(positions, state) == [tuple(row.at) for row in rows]


@each_seed("options", SETUPS)
def test_region_peaks_kept_incrementally_equal_those_of_the_rows(seed, options):
    timeline = analyze(generate(seed), options).timelines[0]
    for region in timeline.record.summary["regions"]:
        above, below = region["rows"]
        positions = [at for at in timeline.positions(above, below, [timeline.final]) if above < at < below]
        peaks = tuple(map(max, zip(*timeline.pressures([*positions, below - 1e-9], timeline.final), strict=True)))
        assert peaks == tuple(region["after"].values())


@each_seed("options", SETUPS)
def test_the_live_registers_add_up_to_the_pressure(seed, options):
    timeline = analyze(generate(seed), options).timelines[0]
    positions = timeline.positions(0, len(timeline.record.rows), [timeline.final])
    for position, pressure in zip(positions, timeline.pressures(positions, timeline.final), strict=True):
        assert sum(map(count_dwords, timeline.counted_at(position, timeline.final).values())) == sum(pressure)


@each_seed("options", SETUPS)
def test_the_checker_passes_where_no_copied_bug_is_in_play(seed, options):
    assert codes(analyze(generate(seed), options).functions()[0], "error") == []


@each_seed("policy", ["proposed", "best"])
def test_loads_that_llvm_would_narrow_are_safe_with_the_fix(seed, policy):
    assert codes(run(generate(seed, narrows_loads=True), policy=policy), "error") == []


@each_seed("policy", [LLVM_22, "proposed"])
def test_debug_instructions_change_no_decision(seed, policy):
    # LLVM schedules a region of one instruction only if a debug one stands beside it, so give each a neighbour.
    with_debug = re.sub(
        r"(?m)^(    (?!successors|DBG|S_ENDPGM|S_C?BRANCH|\}).*)$", r"    S_NOP 0\n    S_NOP 0\n\1", generate(seed)
    )
    first, second = (run(source, policy=policy) for source in (with_debug, re.sub(r" *DBG_VALUE.*\n", "", with_debug)))
    assert (moves(first), reasons(first), first["outcome"]) == (moves(second), reasons(second), second["outcome"])
    assert first["pressure"] == second["pressure"]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_rollback_of_llvm_24_gives_the_text_back(seed):
    analysis = analyze(generate(seed), Options(policy="proposed"))
    assert (analysis.mir() == generate(seed)) == (analysis.functions()[0]["outcome"] != "kept")


@each_seed("policy", [LLVM_24A, "proposed", "best"])
def test_the_moves_are_found_again_between_a_before_and_an_after(seed, policy):
    source = generate(seed)
    analysis = analyze(source, Options(policy=policy))
    decided, replayed = analysis.functions()[0], run(source, after=analysis.mir(), policy=policy)
    assert codes(replayed, "error") == []
    assert [region["after"] for region in replayed["regions"]] == [region["after"] for region in decided["regions"]]
