"""Everything that is given is used, or the answer says what was not."""

import gzip
import io
import lzma
import re

import pytest

from rematviz.inputs.archives import pack_files
from rematviz.inputs.kinds import read_input
from rematviz_engine import InputError
from tests.support import case, kernel, poll
from tools.server import api_path

FIRST, SECOND = (lzma.compress(case(name).encode()) for name in ("occupancy-gain", "rollback"))


def rerun(server, body, **changes):
    return (
        server.client.post(f"/api/v1/analyses/{body['id']}/reruns", json=changes)
        .raise_for_status()
        .json()
    )


def test_padding_between_xz_streams_loses_nothing():
    assert read_input(io.BytesIO(FIRST + bytes(8) + SECOND), "k.xz") == case(
        "occupancy-gain"
    ) + case("rollback")


@pytest.mark.parametrize(
    "second", [b"X" + SECOND[1:], SECOND[:-20], SECOND[:40] + b"XX" + SECOND[42:]]
)
def test_a_damaged_second_stream_is_refused(second):
    with pytest.raises(InputError, match="could not be unpacked"):
        read_input(io.BytesIO(FIRST + second), "k.xz")


def test_an_archive_of_one_file_is_that_file():
    packed = gzip.compress(pack_files({"tests/k.mir": case("rollback").encode()}))
    assert read_input(io.BytesIO(packed), "k.tar.gz") == case("rollback")


def test_a_misspelt_file_field_is_refused(server):
    files = {name: ("k.mir", case("rollback")) for name in ("file", "afer")}
    assert (
        server.client.post("/api/v1/analyses", files=files)
        .json()["detail"]
        .startswith("afer: there is no such")
    )


def test_two_files_are_told_where_the_second_goes(server):
    files = [("file", (name, case("rollback"))) for name in ("a.mir", "b.mir")]
    assert (
        "has an option of its own"
        in server.client.post("/api/v1/analyses", files=files).json()["detail"]
    )


@pytest.mark.parametrize("size", ["32K", "32 KiB", "32,768"])
def test_lds_is_read_as_people_type_it(size, server):
    assert server.post(case("rollback"), lds=size).json()["options"]["lds"] == 32768


def test_lds_that_is_no_size_gets_plain_words(server):
    assert (
        server.post(case("rollback"), lds="lots").json()["detail"]
        == "lds: give a number of bytes, such as 32768 or 32K."
    )


@pytest.mark.parametrize(
    ("chosen", "there", "back", "aside"),
    [
        (
            {"wave_size": 64, "features": "+cumode"},
            {"target": "gfx1030"},
            {"target": "gfx1100"},
            [],
        ),
        (
            {"wave_size": 32, "goal": 12},
            {"target": "gfx900"},
            {"target": "gfx1100"},
            ["goal", "wave_size"],
        ),
        (
            {"features": "+wavefrontsize64"},
            {"target": "gfx1250"},
            {"target": "gfx1100"},
            ["features"],
        ),
        (
            {"enable": ["chains", "sop2"]},
            {"policy": "llvm-22"},
            {"policy": "llvm-24-6bc4aaf6"},
            ["enable"],
        ),
        (
            {"disable": ["multi-user"]},
            {"policy": "proposed"},
            {"policy": "llvm-24-6bc4aaf6"},
            ["disable"],
        ),
        ({"enable": ["chains"]}, {"policy": "best"}, {"policy": "llvm-24-6bc4aaf6"}, ["enable"]),
    ],
)
def test_there_and_back_loses_no_setting(chosen, there, back, aside, server):
    start = server.post(
        kernel("layernorm"), target="gfx1100", policy="llvm-24-6bc4aaf6", **chosen
    ).json()
    away = rerun(server, start, **there)
    assert sorted(away["set_aside"]) == aside
    assert ("Set aside" in server.client.get(f"/a/{away['id']}").text) == bool(aside)
    assert rerun(server, away, **back)["id"] == start["id"]


def test_a_row_of_the_table_of_targets_opens_as_it_reads(server, llc):
    page = server.function_path(kernel("mfma_gelu"), order="auto", goal=9)
    rows = {
        row["target"]: row
        for row in server.client.post(f"{api_path(page)}/targets").json()["items"]
    }
    assert (rows["gfx600"]["occupancy"]["goal"], rows["gfx90a"]["occupancy"]["goal"] == 9) == (
        9,
        False,
    )
    opened = server.client.post(f"{page}/targets/gfx600").headers["location"]
    assert (
        poll(server, api_path(opened)).json()["functions"][0]["verdict"]
        == rows["gfx600"]["verdict"]
    )


@pytest.mark.parametrize("query", ["R1 moved", "%2:vgpr_32", "%5", "%2.sub0 r1"])
def test_the_filter_finds_a_move_by_what_it_lowers_and_by_its_copy(query, server):
    page = server.function_path(case("occupancy-gain"))
    listed = server.client.get(f"{page}/steps/1", params={"q": query}).text.partition(
        'id="step-list"'
    )[2]
    assert re.search(r"\+ %2 ", listed.partition("</ul>")[0])


def test_a_permalink_may_end_in_a_slash(server):
    assert server.client.get(server.function_path(case("rollback")) + "/").status_code == 200


def test_the_docs_page_says_what_to_upload(server):
    assert "-stop-before=machine-scheduler" in server.client.get("/help").text
