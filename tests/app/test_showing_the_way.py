"""Each link, figure and name on a page leads to what it speaks of."""

import html
import re

import msgspec
import pytest
from click.testing import CliRunner
from msgspec import structs

from rematviz.cli import main
from rematviz.views.overview import built_figures
from rematviz_engine.names import demangled, short_title
from rematviz_engine.record.schema import Built
from tests.app.commands import functions_of, only_function, rematviz
from tests.support import SOURCE, case, case_path, kernel, mir, run
from tools.server import api_path, running_server


def words(response):
    return html.unescape(re.sub(r"\s+", " ", re.sub("<[^>]*>", "", response.text)))


@pytest.mark.parametrize("query", ["why not %2", "Why not %2?", "why %2"])
def test_the_search_box_takes_its_own_hint(query, server):
    page = server.function_path(case("occupancy-gain"))
    found = server.client.get(f"{page}/find", params={"q": query})
    assert found.headers["location"].endswith("/regs/2")


def test_a_broken_step_is_on_the_overview_and_marked_in_the_list(server):
    page = server.function_path(case("wide-load-two-users"), policy="llvm-24-6bc4aaf6")
    (error,) = server.client.get(api_path(page)).json()["findings"][:1]
    assert re.search(r'<tr class="added".*?S_LOAD_DWORDX8_IMM', server.client.get(page).text, re.S)
    steps = server.client.get(f"{page}/steps/1").text
    assert re.findall(r'broken" id="step-(\d+)"', steps) == [str(error["step"])]


@pytest.mark.parametrize(
    ("policy", "lead"),
    [("llvm-24-6bc4aaf6", "**Broken rewrite"), ("llvm-22", "**llvm-24-6bc4aaf6 breaks")],
)
def test_a_post_leads_with_the_broken_rewrite(policy, lead):
    flags = ["--order", "as-is", "--policy", policy, "--versions", "--markdown"]
    post = rematviz("analyze", case_path("wide-load-two-users"), *flags).stdout
    assert post.split("\n\n")[1].startswith(lead)


def test_a_function_that_is_no_kernel_is_not_said_to_have_no_occupancy_and_then_one(clang):
    callee = SOURCE.parent / "builds" / "callee-spills.hip"
    functions = functions_of("analyze", callee, "--target", "gfx90a").values()
    verdict = next(each["verdict"] for each in functions if each["built"]["occupancy"] is None)
    assert "its caller sets the occupancy" in verdict
    assert "Taken alone" in verdict


def test_names_are_demangled_as_cxxfilt_does():
    title = demangled("_Z6gatherILi32EfEvPKT0_PS0_")
    assert title == "void gather<32, float>(float const*, float*)"
    assert short_title("_Z6gather", title) == "gather<32, float>"
    assert [demangled(name) for name in ("lbm", "_Zfoo")] == ["lbm", "_Zfoo"]


def test_the_list_the_bar_and_the_comparison_show_demangled_names(server):
    source = "".join(
        case("occupancy-gain").replace("name: occupancy_gain", f"name: _Z4stepILi{size}EEvPf")
        for size in (1, 2)
    )
    page = server.function_path(source)
    analysis = page.split("/")[2]
    for path in (f"/a/{analysis}", page, f"/compare/{analysis}/{analysis}"):
        text = words(server.client.get(path))
        assert ("step<1>" in text, "_Z4step" in text) == (True, False)


def test_a_list_of_built_functions_has_their_spills(clang, server):
    source = (SOURCE / "templates.hip").read_bytes()
    body = server.post(source, "templates.hip", target="gfx90a", order="auto").json()
    spilling = max(body["functions"], key=lambda each: each["built"]["vgpr_spills"])
    listed = server.client.get(f"/a/{body['id']}?sort=spills").text
    first_row = listed.partition("<tbody>")[2].partition("</tr>")[0]
    assert (
        f'over">{spilling["built"]["vgpr_spills"] + spilling["built"]["sgpr_spills"]}<' in first_row
    )

    page = f"/a/{body['id']}/f/{spilling['key']}"
    assert not server.client.post(f"{api_path(page)}/waves").json()["options"]
    reason = words(server.client.get(f"{page}/waves")).partition("What stands in the way")[2]
    assert spilling["causes"][0]["advice"] in reason


def test_a_point_of_the_chart_offers_its_files_and_a_deleted_plan_leaves_no_link(llc, tmp_path):
    with running_server(tmp_path / "db") as server:
        page = server.function_path(kernel("poly_f32"), order="auto")
        first = server.client.post(f"{api_path(page)}/waves").json()["builds_of_options"][0]
        assert (
            f'<a href="{page}/waves?plan=1" aria-label' in server.client.get(f"{page}/waves").text
        )
        chosen = server.client.get(f"{page}/waves?plan=1").text
        assert re.search(r'class="button[^>]*/waves/0\.s"', chosen)
        assert chosen.count('<svg class="map"') == 2
        assert (
            f"{page}/waves?plan=1" in server.client.get(first["steps"], follow_redirects=True).text
        )

        CliRunner().invoke(main, ["delete", first["steps"], "--database", str(tmp_path / "db")])
        assert first["steps"] not in server.client.get(f"{page}/waves?plan=1").text


def test_pages_name_no_flag_of_the_command_line(server):
    files = [("file", (name, case("rollback"))) for name in ("a.mir", "b.mir")]
    refused = server.client.post("/analyses", files=files, follow_redirects=True)
    assert "one file at a time" in refused.text
    sides = {"both.order": "as-is", "both.policy": "proposed", "new.enable": "multi-region"}
    diff = server.client.post("/api/v1/diffs", files=files, data=sides).json()
    assert "is on already" in diff["notes"][-1]
    assert "--" not in diff["notes"][-1] + words(refused).partition("Paste")[0]


@pytest.mark.parametrize(
    "source", [case("wide-load-one-user"), kernel("poly_f32_sgpr")], ids=range(2)
)
def test_where_the_moves_are_about_sgprs_every_view_is(source, server):
    api = api_path(server.function_path(source, policy="llvm-22"))
    summary = server.client.get(api).json()
    assert summary["moved"]
    banks = [server.client.get(f"{api}/{view}").json()["bank"] for view in ("map", "regions/0")]
    assert {*banks, summary["peak"]["bank"], summary["limiter"]["bank"]} == {"sgpr"}


def test_the_whole_file_shows_the_registers_of_the_table_that_leads_to_it(server):
    page = server.function_path(kernel("raymarch_g"), policy="best")
    summary = server.client.get(api_path(page)).json()
    region = f"{page}/regions/{summary['limiter']['region']}"
    (link,) = re.findall(r'href="([^"]*)">These in the whole', server.client.get(region).text)
    table, file = (server.client.get(api_path(html.unescape(at))).json() for at in (region, link))
    assert table["total"] == file["total"] > summary["peak"]["count"]


def test_the_figure_beside_a_terminator_is_no_link_to_another_row(server):
    listing = server.client.get(f"{server.function_path(case('rollback'))}/source").text
    (row,) = (each for each in listing.split("<tr") if "S_BRANCH</b>" in each)
    assert "/regions/" not in row


def test_of_several_defs_the_one_shown_reaches_the_place(server):
    source = mir("""
        bb.0:
          %0:vgpr_32 = V_MOV_B32_e32 1, implicit $exec
          S_NOP 0
          S_CBRANCH_SCC1 %bb.2, implicit undef $scc
        bb.1:
          %0:vgpr_32 = V_NOT_B32_e32 %0, implicit $exec
          S_NOP 0, implicit %0
          S_ENDPGM 0
        bb.2:
          S_NOP 0
          S_NOP 0, implicit %0
          S_ENDPGM 0""")
    api = api_path(server.function_path(source))
    shown = [server.client.get(f"{api}/regions/{index}").json()["live"][0] for index in range(3)]
    assert [live["opcode"] for live in shown] == ["V_MOV_B32_e32", "V_NOT_B32_e32", "V_MOV_B32_e32"]


def test_a_pointer_with_the_loops_line_is_charged_to_the_load_that_uses_it():
    function = run((SOURCE.parent / "pasted" / "pointer-on-the-for-line.mir").read_text())
    assert {each["line"]: each["count"] for each in function["peak"]["sources"]} == {4: 3}


def test_where_the_vector_banks_have_a_file_each_only_the_fuller_is_the_limit(clang):
    function = only_function(
        "analyze", SOURCE / "templates.hip", "--target", "gfx908", "--function", "bigacc"
    )
    built = structs.replace(msgspec.convert(function["built"], Built), vgprs=48, agprs=32)
    built = structs.replace(built, limit=structs.replace(built.limit, resource="vgpr"))

    def limits(target):
        return [each.label for each in built_figures(built, target) if each.is_limit]

    assert (limits("gfx908"), limits("gfx90a")) == (["VGPRs"], ["VGPRs", "AGPRs"])


def test_under_best_the_figures_say_whose_they_are_and_best_is_not_advised(server, llc):
    page = server.function_path(kernel("chem"), order="llc", policy="best")
    text = server.client.get(page).text
    assert "own build, and not of the moves below" in text
    assert "Choose the policy best" not in text
