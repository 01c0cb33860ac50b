"""The record's pressure at any step is that of the code at that step."""

from rematviz_engine import Options, analyze
from rematviz_engine.record.schema import pressure_of
from rematviz_engine.target.registers import Bank, count_dwords
from tests.engine.generated import SETUPS, each_seed
from tools.differential.generator import generate


@each_seed("options", SETUPS)
def test_pressure_after_each_edit_equals_a_recount_of_the_printed_mir(seed, options):
    analysis = analyze(generate(seed), options)
    timeline = analysis.timelines[0]
    for state in {
        min(1, timeline.final),
        timeline.final // 2,
        max(timeline.final - 1, 0),
        timeline.final,
    }:
        as_printed = Options(policy=options.policy, already_scheduled=True)
        recounted = analyze(analysis.preamble + timeline.mir(state), as_printed).timelines[0]
        positions = timeline.positions(0, len(timeline.record.rows), [state])
        rows = recounted.record.rows
        assert [timeline.row(position, state).text.partition("%")[0] for position in positions] == [
            row.text.partition("%")[0] for row in rows
        ]
        assert timeline.pressures(positions, state) == [
            tuple(map(max, row.at, row.above)) for row in rows
        ]


@each_seed("options", SETUPS)
def test_region_peaks_kept_incrementally_equal_those_of_the_rows(seed, options):
    timeline = analyze(generate(seed), options).timelines[0]
    for region in timeline.record.summary.regions:
        above, below = region.rows
        positions = [
            at for at in timeline.positions(above, below, [timeline.final]) if above < at < below
        ]
        peaks = tuple(
            map(
                max,
                zip(*timeline.pressures([*positions, below - 1e-9], timeline.final), strict=True),
            )
        )
        assert peaks == pressure_of(region.after)


@each_seed("options", SETUPS)
def test_the_live_registers_add_up_to_the_pressure(seed, options):
    timeline = analyze(generate(seed), options).timelines[0]
    positions = timeline.positions(0, len(timeline.record.rows), [timeline.final])
    for position, pressure in zip(
        positions, timeline.pressures(positions, timeline.final), strict=True
    ):
        counted = (timeline.counted_at(position, timeline.final, bank) for bank in Bank)
        assert tuple(sum(map(count_dwords, lanes.values())) for lanes in counted) == pressure


@each_seed("options", SETUPS)
def test_the_sources_of_the_peak_add_up_to_its_regions_pressure(seed, options):
    summary = analyze(generate(seed), options).records[0].summary
    peak = summary.peak
    assert peak.count == summary.regions[peak.region].after[peak.bank]
