"""Everything that is given is used, or the answer says what was not."""

import gzip
import io
import lzma
import re

import pytest

from rematviz.inputs.archives import pack_files
from rematviz.inputs.kinds import read_input
from rematviz_engine import InputError
from tests.app.commands import rematviz
from tests.check_lines import with_check_lines
from tests.support import SOURCE, case, kernel, poll, read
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


FILTER = (SOURCE / "filter.cl").read_text()


@pytest.mark.parametrize(
    "remark", ["// The peak is in bb.4 now.", "/* Ported from a __global__ kernel. */"]
)
@pytest.mark.parametrize("name", ["k.cl", "pasted text"])
def test_a_comment_does_not_decide_what_a_file_is(remark, name):
    assert read_input(io.BytesIO(f"{remark}\n{FILTER}".encode()), name).language == "opencl"


def test_a_suffix_decides_what_a_file_is():
    assert isinstance(read_input(io.BytesIO(b"; from a __global__ kernel\nS_NOP 0"), "k.mir"), str)


def test_mir_that_is_pasted_over_source_is_mir(server):
    fields = {"source": case("occupancy-gain"), "filename": "k.hip", "order": "as-is"}
    assert (
        "rises from 9 to 10"
        in server.client.post("/analyses", data=fields, follow_redirects=True).text
    )


def test_each_file_that_is_chosen_for_a_diff_counts_and_the_rest_is_named(server):
    archive = pack_files({"t/b.mir": case("rollback").encode(), "t/README.md": b"words"})
    files = [
        ("file", each)
        for each in [("a.txt", case("occupancy-gain")), ("b.tar", archive), ("c.tar", archive)]
    ]
    diff = server.client.post(
        "/api/v1/diffs", files=files, data={"new.policy": "best", "both.order": "as-is"}
    ).json()
    assert (diff["files"], diff["failed"]) == (3, [])
    assert "b.tar/t/README.md" in diff["notes"][-1]


def test_the_same_tests_under_a_new_name_are_shown_under_that(server):
    archive = pack_files({"b.mir": case("rollback").encode()})
    for name in ("first.tar", "second.tar"):
        diff = server.client.post(
            "/api/v1/diffs", files={"file": (name, archive)}, data={"new.policy": "best"}
        ).json()
        assert name in server.client.get(diff["permalink"]).text


def test_a_command_in_a_comment_is_whole(tmp_path):
    name = "f" * 900
    text = case("occupancy-gain")
    (tmp_path / "k.mir").write_text(
        text + text[text.index("---") :].replace("occupancy_gain", name)
    )
    flags = ["--both", "--order as-is", "--new", "--forbid %2", "--markdown"]
    assert f"--function {name} " in rematviz("diff", tmp_path / "k.mir", *flags).stdout


def test_what_macos_adds_is_no_second_kernel(server, triton_cache):
    files = [("file", (each.name, each.read_bytes())) for each in triton_cache.iterdir()]
    answer = server.client.post(
        "/api/v1/analyses", files=[("file", ("._k.llir", b"\0\5")), *files]
    ).json()
    assert not answer["filename"].startswith(".")


def follow_rerun(server, page, **fields):
    answer = server.client.post(f"{page.partition('/f/')[0]}/rerun", data=fields)
    location = answer.headers["location"].partition("?")[0]
    return location, poll(server, api_path(location).partition("/functions/")[0]).json()


def test_a_forced_register_waits_for_the_compile_that_numbered_it(server, llc):
    page = server.function_path(read("ir", "poly_f32."), "k.ll", order="auto", force="50")
    other, there = follow_rerun(server, page, target="gfx1100")
    assert (there["options"]["force"], there["set_aside"]["picked_registers"]["force"]) == (
        [],
        ["50"],
    )
    assert "force %50" in server.client.get(other).text
    _, back = follow_rerun(server, other, target="gfx900")
    assert (back["options"]["force"], back["set_aside"]) == (["50"], {})


def test_a_mode_of_the_target_survives_the_menu(server):
    page = server.function_path(case("occupancy-gain"), target="gfx900:xnack-")
    other, _ = follow_rerun(server, page, target="gfx906", now="target|gfx900|")
    assert (
        follow_rerun(server, other, target="gfx900", now="target|gfx906|")[1]["options"]["target"]
        == "gfx900:xnack-"
    )


def test_analyzing_again_keeps_a_switch_that_was_set_aside(server):
    page = server.function_path(case("occupancy-gain"), policy="llvm-23", enable="multi-region")
    other, there = follow_rerun(server, page, policy="llvm-22")
    _, again = follow_rerun(server, other, order="as-is", reset="enable disable lds", lds="64")
    assert there["set_aside"] == again["set_aside"] == {"enable": ["multi-region"]}


@pytest.mark.parametrize(
    ("path", "field"), [("/analyses", "llc_flags"), ("/diffs", "new.llc_flags")]
)
def test_an_unclosed_quote_keeps_the_form(path, field, server, llc):
    answer = server.client.post(
        path, data={field: "-O2 'open"}, files={"file": ("mine.mir", case("rollback"))}
    )
    assert answer.status_code == 422 and "No closing quotation" in answer.text
    assert "-O2 &#39;open" in answer.text and "mine.mir" in answer.text


def test_a_slow_refusal_keeps_what_it_was_to_be_compared_with(server):
    earlier = server.post(case("rollback")).json()["id"]
    failing = server.post("body: |\n  bb.0:\n    %0 = ???", wait=False).json()["id"]
    assert f'name="against" value="{earlier}"' in poll(server, f"/compare/{earlier}/{failing}").text


def test_a_replay_of_check_lines_is_compared_with_another(server):
    checked = with_check_lines(case("occupancy-gain"), case("occupancy-gain"))
    page = server.function_path(checked, after_checks="CHECK")
    assert 'name="after_checks" value="CHECK"' in server.client.get(f"{page}/compare").text
