"""More waves over HTTP: the JSON, the files, each plan's steps, and what becomes of them."""

import pytest
from click.testing import CliRunner

from rematviz.cli import main
from tests.support import BUILDS, SOURCE, form, kernel, output_of, poll, stated_in
from tools.server import api_path, running_server


@pytest.fixture(scope="module")
def page(server, llc):
    return server.function_path(
        kernel("poly_f32"), "poly.mir", order="auto", policy="llvm-22", goal=6
    )


@pytest.fixture(scope="module")
def waves(server, page):
    assert server.client.get(f"{api_path(page)}/waves").status_code == 404
    accepted = server.client.post(
        f"{api_path(page)}/waves?max_added_work=5", headers={"Prefer": "respond-async"}
    )
    assert accepted.status_code == 202
    return poll(server, accepted.headers["location"]).json()


def test_each_option_has_the_figures_of_its_own_file(waves, server, llc):
    own = output_of(
        llc, "-mcpu=gfx900", "-x=mir", "-start-before=machine-scheduler", text=kernel("poly_f32")
    )
    assert waves["baseline"].items() >= stated_in(own).items()
    assert stated_in(server.client.get(waves["own_build"]["files"]["s"]).text) == stated_in(own)
    assert waves["options"][-1]["occupancy"] == 10  # The analysis's goal and policy have no say.
    for option, build in zip(waves["options"], waves["builds_of_options"], strict=True):
        assert option.items() >= stated_in(server.client.get(build["files"]["s"]).text).items()
        assert server.client.get(build["files"]["mir"]).text.startswith("# RUN: llc ")


def test_the_cap_chooses_among_the_same_options(waves, server, page):
    def with_cap(cap):
        return server.client.get(f"{api_path(page)}/waves?max_added_work={cap}").json()

    within = [option for option in waves["options"] if option["added_work_percent"] <= 5]
    assert waves["max_added_work"] == 5
    assert waves["result"] == within[-1] == waves["options"][waves["chosen"]]
    assert (with_cap(0)["chosen"], with_cap(0)["result"]) == (None, waves["baseline"])
    assert with_cap(100)["result"] == waves["options"][-1]
    assert with_cap(-1)["code"] == with_cap("nan")["code"] == "invalid-parameter"


def test_a_plans_steps_are_an_analysis_that_says_it_is_a_plan(waves, server, page):
    option = waves["options"][-1]
    plan = waves["builds_of_options"][-1]["steps"].removeprefix(server.url).removesuffix("/steps")
    summary = server.client.get(api_path(plan)).json()
    moves = server.client.get(f"{api_path(plan)}/steps?kind=rematerialize").json()
    assert summary["verdict"].startswith("With this plan, ")
    assert option.items() >= summary["built"].items()
    assert moves["total"] == option["moves"]
    assert server.client.get(f"{plan}/waves").headers["location"] == f"{page}/waves"
    for below in (
        "",
        "/steps/1",
        "/compare",
        "/source",
        "/versions",
        "/phases/allocated",
        "/phases/given",
        "/targets",
    ):
        assert "A plan, not the compiler" in server.client.get(plan + below).raise_for_status().text


@pytest.mark.parametrize("name", ["9.s", "own.mir", "0.o", "-1.s", "x%00.s"])
def test_a_file_that_was_not_made_is_not_found(name, waves, server, page):
    assert server.client.get(f"{api_path(page)}/waves/{name}").status_code == 404


def test_a_refusal_is_shown_on_the_page_and_is_not_stored(server, llc):
    page = server.function_path(form("stop-before"), target="gfx90a")
    assert server.client.post(f"{api_path(page)}/waves").json()["code"] == "cannot-finish"
    assert server.client.get(f"{api_path(page)}/waves").status_code == 404
    assert server.client.post(f"{page}/waves").headers["location"] == f"{page}/waves"
    shown = poll(server, f"{page}/waves").text
    assert "compiled for another target" in shown and "Try again" in shown


def test_a_broken_own_build_is_withheld_and_a_safe_one_offered(server, clang):
    page = server.function_path(
        (SOURCE / "neighbours.cl").read_text(), "neighbours.cl", target="gfx1100", order="auto"
    )
    waves = server.client.post(f"{api_path(page)}/waves?max_added_work=100").json()
    assert waves["own_build"]["files"] == {}
    assert server.client.get(f"{api_path(page)}/waves/own.s").status_code == 404
    safe = waves["builds_of_options"][waves["chosen"]]["files"]["s"]
    assert stated_in(server.client.get(safe).text)["occupancy"] == waves["baseline"]["occupancy"]


def test_a_shared_server_with_no_compiler_offers_the_command(tmp_path):
    with running_server(tmp_path / "db", public_url="https://tools.example.com") as server:
        page = server.function_path(form("stop-before"), "my kernel.mir")
        assert (
            "rematviz optimize &#39;my kernel.mir&#39; --target gfx900"
            in server.client.get(f"{page}/waves").text
        )
        assert server.client.post(f"{api_path(page)}/waves").json()["code"] == "no-compiler"


def test_plans_are_deleted_with_their_analysis(any_database, llc):
    with running_server(any_database) as server:
        page = server.function_path(form("stop-before"))
        (build,) = server.client.post(f"{api_path(page)}/waves").json()["builds_of_options"]
        assert server.client.get(build["assembly"]).status_code == 200
        deleted = CliRunner().invoke(main, ["delete", page, "--database", any_database])
        assert "other" not in deleted.stdout
        assert [
            server.client.get(url).status_code for url in (build["assembly"], build["files"]["s"])
        ] == [404, 404]


def test_each_fix_has_an_analysis_with_its_figures_that_is_deleted_with_the_upload(clang, tmp_path):
    with running_server(tmp_path / "db") as server:
        source = (BUILDS / "asked.hip").read_text()
        page = server.function_path(
            source, "k.hip", target="gfx906", order="auto", function="twice"
        )
        waves = server.client.post(f"{api_path(page)}/waves").json()

        assert {bool(fix["flags"]) for fix in waves["fixes"]} == {True, False}
        for fix, links in zip(waves["fixes"], waves["links_of_fixes"], strict=True):
            analysed = server.client.get(api_path(links["analysis"].removeprefix(server.url)))
            assert analysed.json()["built"] == fix["built"]
            assert fix["patch"] == (links["patch"] and server.client.get(links["patch"]).text)
        assert server.client.get(f"{api_path(page)}/fixes/99.diff").status_code == 404

        CliRunner().invoke(main, ["delete", page, "--database", str(tmp_path / "db")])
        assert server.client.get(links["analysis"]).status_code == 404
