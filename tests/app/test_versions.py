"""The table of LLVM's versions, and the policy `auto`, through the server and the command."""

import pytest

from tests.app.test_cli import analyze
from tests.support import LLVM_22, LLVM_24B, LLVM_24C, case, case_path, kernel, poll
from tools.server import api_path


def test_a_small_function_has_its_table_unasked(server):
    page = server.function_path(case("wide-load-two-users"))
    assert "llvm-24-6bc4aaf6 breaks this function" in server.client.get(page).text
    rows = server.client.get(f"{api_path(page)}/versions").json()["rows"]
    assert [row["policy"] for row in rows if row["errors"]] == [LLVM_24B]


def test_a_large_one_gets_it_on_request(server):
    first = server.post(kernel("hash")).json()
    address = "/api/v1/analyses/{}/functions/" + first["functions"][0]["key"] + "/versions"
    assert '{"versions": true}' in server.client.get(address.format(first["id"])).json()["detail"]
    second = server.client.post(
        f"/api/v1/analyses/{first['id']}/reruns", json={"versions": True}
    ).json()
    assert len(server.client.get(address.format(second["id"])).json()["rows"]) == 8


@pytest.mark.parametrize(
    "chosen", [{}, {"enable": ["chains"], "forbid": ["3"], "goal": 9}], ids=["plain", "what-ifs"]
)
def test_each_row_leads_to_the_analysis_that_it_stands_for(chosen, server):
    page = server.function_path(case("score-loop-order"), **chosen)
    for row in server.client.get(f"{api_path(page)}/versions").json()["rows"]:
        opened = server.client.get(f"{page}/versions/{row['policy']}").headers["location"]
        summary = poll(server, api_path(opened)).json()
        assert [summary[key] for key in ("policy", "moved", "occupancy")] == [
            row["policy"],
            row["moved"],
            row["occupancy"],
        ]


def test_a_replayed_pair_says_why_it_has_no_table(server):
    page = server.function_path(case("occupancy-gain"), after=case("occupancy-gain"))
    assert "does not show the order" in server.client.get(f"{page}/versions").text
    assert server.client.get(f"{api_path(page)}/versions").status_code == 404


def test_auto_and_the_policy_that_it_stands_for_do_not_differ(server):
    ids = [
        server.post(case("rollback"), policy=policy).json()["id"]
        for policy in ("auto", LLVM_24C, LLVM_22)
    ]
    assert server.client.get(f"/api/v1/compare/{ids[0]}/{ids[1]}").json()["differs_in"] == []
    assert server.client.get(f"/api/v1/compare/{ids[0]}/{ids[2]}").json()["differs_in"] == [
        "policy"
    ]


def test_the_command_prints_the_table_when_asked():
    assert "Changed by" not in analyze(case_path("multi-def")).stdout
    assert (
        "PR 197580"
        in analyze(case_path("multi-def"), "--versions").stdout.partition("Changed by")[2]
    )


def test_pages_say_how_their_policy_counts(server):
    pages = [
        server.function_path(case("chain-blocked"), policy=policy)
        for policy in (LLVM_24B, LLVM_24C)
    ]
    assert "its inputs and its results" in server.client.get(f"{pages[0]}/regions/1").text
    assert "what goes in and what comes out" in server.client.get(f"{pages[1]}/regions/1").text
    comparison = server.client.get(
        "/api/v1/compare/{}/{}".format(*(page.split("/")[2] for page in pages))
    ).json()
    assert "B counts less for the same code" in comparison["message"]
