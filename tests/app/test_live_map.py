"""The map's bands add up to the pressure, which the timeline counts by another route."""

import random
import re
from xml.etree import ElementTree

import pytest

from rematviz.jobs.analyze import AnalysisJob, pack_source
from rematviz.store.reader import StoredFunction, read_unsaved
from rematviz.views import live_map
from rematviz.views.live_map import LiveMap, MapQuery, map_view
from rematviz.views.map_colours import REASON_GROUPS, ROLE_LABELS
from rematviz_engine import Options, analyze
from rematviz_engine.attribution.causes import CauseKind
from rematviz_engine.record.schema import BANK_KEYS, BANK_OF_KEY
from rematviz_engine.remat.rules.registry import reasons
from rematviz_engine.target.registers import count_dwords
from tests.engine.generated import SETUPS, each_seed
from tests.support import CORPUS, SMALL_CORPUS, case, kernel, poll
from tools import draw_examples
from tools.differential.generator import generate
from tools.server import api_path


def stored(source, options):
    job = AnalysisJob(source.encode(), None, "k.mir", options)
    analysis = read_unsaved(
        job.id, job.parts_of(analyze(source, options), pack_source(source), None)
    )
    return StoredFunction(analysis, analysis.header.functions[0].key)


def sums(view):
    totals = [0] * len(view.rows)
    for band in view.bands:
        for segment in band.segments:
            assert segment.count > 0
            for position in range(segment.start, segment.end):
                totals[position] += segment.count
    return totals


def check(function, bank, at, **more):
    """Each position has its row's pressure, and none of the rows that it stands for has more."""
    shown = LiveMap(function, MapQuery(bank, at, **more))
    view = map_view(shown)
    place = BANK_KEYS.index(bank)
    at_rows = [each[place] for each in function.timeline.pressures(view.rows, shown.state)]
    assert sums(view) == view.pressure == at_rows
    slots = shown.slots[view.first - 1 : view.last]
    assert view.peak == max(each[place] for each in function.timeline.pressures(slots, shown.state))
    assert sum(group.at_peak for group in view.groups) == view.peak
    return view


@each_seed("options", SETUPS)
def test_the_bands_add_up_at_every_position_and_step(seed, options, monkeypatch):
    chance = random.Random(seed)
    if seed % 2:  # as in a long function
        monkeypatch.setattr(live_map, "_EACH_INSTRUCTION_UP_TO", 8)
        monkeypatch.setattr(live_map, "_COLUMNS", 5)
    function = stored(generate(seed), options)
    steps = [*function.timeline.changing_steps, chance.randint(1, function.summary.step_count)]
    for bank in BANK_KEYS:
        for at in ("before", "after", *map(str, steps)):
            view = check(function, bank, at, colour=chance.choice(["fate", "role"]))
        first = chance.randint(1, view.instructions)
        check(function, bank, at, zoom=f"{first}-{chance.randint(first, view.instructions)}")


@pytest.mark.parametrize("seed", range(10))
def test_each_band_is_as_thick_as_its_registers_lanes(seed):
    function = stored(generate(seed), Options(policy="proposed"))
    timeline = function.timeline
    view = map_view(LiveMap(function, MapQuery("arch_vgpr", "after")))
    for position, row in enumerate(view.rows):
        counted = timeline.counted_at(row, timeline.final, BANK_OF_KEY["arch_vgpr"])
        assert {
            band.register: segment.count
            for band in view.bands
            for segment in band.segments
            if segment.start <= position < segment.end
        } == {
            f"%{timeline.register(reg).name}": count_dwords(each) for reg, each in counted.items()
        }


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=() if name in SMALL_CORPUS else pytest.mark.slow) for name in CORPUS],
)
def test_the_peak_is_that_of_the_regions(name):
    function = stored(kernel(name), Options())
    for bank in function.banks:
        for at in ("before", "after"):
            peak = max(getattr(region, at)[bank] for region in function.summary.regions)
            assert check(function, bank, at).peak == peak


def test_every_reason_and_role_that_it_names_exists():
    assert REASON_GROUPS.keys() <= reasons().keys()
    assert ROLE_LABELS.keys() == set(CauseKind)


def test_the_json_follows_a_move_and_its_rollback(server):
    page = api_path(server.function_path(case("rollback"), policy="llvm-24-b010a18d"))
    move, *_ = server.client.get(f"{page}/steps", params={"kind": "rematerialize"}).json()["items"]
    before, moved, after = (
        server.client.get(f"{page}/map", params={"bank": "vgpr", "at": at}).json()
        for at in ("before", move["index"], "after")
    )

    def fates(view):
        return {band["register"]: band["fate"] for band in view["bands"]}

    assert fates(before)[move["register"]] == "rolled-back"
    assert (move["register"] in fates(moved), "copy" in fates(moved).values()) == (False, True)
    # Its user is the peak, so the move lowers every other instruction and leaves that one.
    assert (before["peak"], moved["peak"], moved["pressure"][:3]) == (25, 25, [0, 24, 24])
    assert after["bands"] == before["bands"]
    assert before["rows"] == moved["rows"]  # The axis holds still.
    # gfx900 has 256 VGPRs in granules of 4.
    assert before["levels"][:2] == [{"registers": 24, "waves": 10}, {"registers": 28, "waves": 9}]


def test_the_roles_have_the_counts_of_the_overviews_sentences(server):
    analysis = server.client.get("/examples/source").headers["location"]
    (function,) = poll(server, api_path(analysis)).json()["functions"]
    view = server.client.get(f"{api_path(analysis)}/functions/lbm/map?colour=role&at=after").json()
    at_peak = {group["key"]: group["at_peak"] for group in view["groups"]}
    assert function["causes"]
    assert all(at_peak[cause["kind"]] == cause["count"] for cause in function["causes"])


@pytest.mark.parametrize("query", ["at=9999", "at=later", "zoom=9-2", "zoom=x", "bank=q"])
def test_a_bad_query_is_refused(query, server):
    page = server.function_path(case("rollback"))
    for path in (page, api_path(page)):
        assert server.client.get(f"{path}/map?{query}").status_code in (404, 422)


def test_the_download_is_a_whole_svg_in_which_names_stay_text(server):
    source = case("rollback").replace("name: rollback", 'name: "</text><script>\\x01"')
    response = server.client.get(f"{api_path(server.function_path(source))}/map.svg")
    svg = ElementTree.fromstring(response.content)
    assert not svg.findall(".//{*}script")
    assert svg.find("{*}text").text.startswith("</text><script>")
    assert len(svg.findall(".//{*}path/{*}title")) > 4


def test_the_offline_file_has_a_map_for_the_function_and_for_each_step(server):
    analysis = api_path(server.function_path(case("occupancy-gain"))).partition("/functions")[0]
    text = server.client.get(f"{analysis}/html").text
    assert len(re.findall('<svg class="map"', text)) == 2 + 2  # before, after, and the two moves


@pytest.mark.slow
def test_the_landing_pages_maps_are_up_to_date():
    """`make examples` draws them."""
    on_disk = {path.name: path.read_text() for path in draw_examples.FOLDER.iterdir()}
    assert on_disk == dict(draw_examples.drawings())
