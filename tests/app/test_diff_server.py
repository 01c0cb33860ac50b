"""A diff through the API and its pages."""

import html
import io
import os
import random
import zipfile

import pytest
from click.testing import CliRunner

from rematviz.cli import main
from rematviz.inputs.archives import pack_files
from tests.app.test_diff_command import doctored
from tests.support import LLVM_24A, case, kernel, poll
from tools.server import api_path, running_server

FILES = {
    "a/two.mir": case("users-two-regions"),
    "b/same.mir": case("rollback"),
    "bad.mir": "no MIR at all",
}
SIDES = {"both": {"order": "as-is", "policy": LLVM_24A}, "new": {"enable": ["multi-region"]}}
FORM = {"both.order": "as-is", "both.policy": LLVM_24A, "new.enable": "multi-region"}


def post(server, **body):
    return server.client.post("/api/v1/diffs", json={"files": FILES, **SIDES, **body})


def test_each_change_links_to_the_step_where_the_sides_part(server):
    body = post(server).raise_for_status().json()
    (entry,) = body["changed"]
    assert (entry["file"], body["same"], body["failed"][0]["file"]) == ("a/two.mir", 1, "bad.mir")
    step = server.client.get(api_path(entry["link"])).json()
    assert (step["kind"], step["register"]) == (
        "rematerialize",
        f"%{entry['first_difference']['new']['register']}",
    )
    assert entry["summary"] in html.unescape(server.client.get(body["permalink"]).text)
    assert entry["summary"] in server.client.get(f"/api/v1/diffs/{body['id']}/markdown").text


def test_json_an_archive_and_several_files_give_one_diff(server):
    archive = pack_files({name: text.encode() for name, text in FILES.items()})
    by_archive = server.client.post(
        "/api/v1/diffs", files={"file": ("tests.tar", archive)}, data=FORM
    )
    by_files = server.client.post(
        "/api/v1/diffs", files=[("file", each) for each in FILES.items()], data=FORM
    )
    assert by_files.json()["id"] == post(server).json()["id"]
    rows = (
        [(each["file"], each["summary"]) for each in answer.json()["changed"]]
        for answer in (by_archive, by_files)
    )
    assert next(rows) == next(rows) != []


def test_it_can_be_polled_and_run_again_on_its_own_files(server):
    body = {"files": FILES, "both": {"order": "as-is"}, "new": {"policy": "llvm-22"}}
    accepted = server.client.post("/api/v1/diffs", json=body, headers={"Prefer": "respond-async"})
    assert accepted.status_code == 202
    first = poll(server, accepted.headers["location"]).json()
    assert first["permalink"] == accepted.json()["permalink"]
    assert post(server, files=None, files_of=first["id"]).json()["id"] == post(server).json()["id"]


def test_earlier_versions_pair_up_below_their_top_folders(server):
    old = {"v1/k.mir": case("occupancy-gain"), "v1/same.mir": case("rollback")}
    new = {
        "v2/k.mir": case("occupancy-gain").replace("S_ENDPGM", "S_NOP 0\n    S_ENDPGM"),
        "v2/same.mir": case("rollback"),
    }
    body = post(server, files=new, base_files=old, new=None).json()
    assert ([entry["file"] for entry in body["changed"]], body["same"]) == (["k.mir"], 1)
    assert "1 line longer" in body["changed"][0]["summary"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"new": {}}, "The two sides are the same"),
        ({"new": {"target": "gfx9000"}}, "New: Unknown processor"),
        ({"new": {"llc_flags": ["-load=x.so"]}}, "New: "),
        ({"new": "--enable multi-region"}, "give an object"),
        ({"files": None}, "nothing to compare"),
        ({"policy": "llvm-22"}, "Settings go under"),
        ({"files_of": "0" * 32}, "no such diff"),
    ],
)
def test_a_wrong_request_is_refused_with_its_cause(server, change, words):
    response = post(server, **change)
    assert response.status_code == 422
    assert words in response.json()["detail"]


def test_an_archive_without_input_is_refused(server):
    archive = pack_files({"a.txt": b"", "b.txt": b""})
    response = server.client.post("/api/v1/diffs", files={"file": ("t.tar", archive)}, data=FORM)
    assert response.status_code == 422 and "no file ends in" in response.json()["detail"]


def test_an_archive_past_the_limit_is_refused(server):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for number in range(2001):
            archive.writestr(f"{number}.mir", "")
    response = server.client.post(
        "/api/v1/diffs", files={"file": ("many.zip", packed.getvalue())}, data=FORM
    )
    assert (response.status_code, response.json()["code"]) == (413, "limit")


def test_a_damaged_archive_is_never_our_fault(server):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("two.mir", case("users-two-regions"))
    generator = random.Random(0)
    for whole in (packed.getvalue(), pack_files({"two.mir": case("users-two-regions").encode()})):
        for _ in range(25):
            damaged = bytearray(whole)
            damaged[generator.randrange(min(len(whole), 1200))] = generator.randrange(256)
            response = server.client.post(
                "/api/v1/diffs", files={"file": ("t", bytes(damaged))}, data=FORM
            )
            assert response.status_code < 500
            assert "fault in rematviz" not in response.text


def test_names_stay_text_on_the_page(server):
    body = post(
        server, files={"<script>x</script>.mir": case("users-two-regions"), "<b>.mir": "<i>"}
    ).json()
    page = server.client.get(body["permalink"]).text
    assert "&lt;script&gt;x" in page
    assert not any(markup in page for markup in ("<script>x", "<b>.mir"))


def test_a_passing_failure_is_tried_again_and_a_deleted_diff_takes_its_analyses(tmp_path, llc):
    marker = tmp_path / "kill"
    flaky = doctored(tmp_path, llc, f"os.path.exists({str(marker)!r}) and os.kill(os.getpid(), 9)")
    database = tmp_path / "own.db"
    body = {"files": {"poly.mir": kernel("poly_f32")}, "new": {"goal": 6}}
    with running_server(database, llc=flaky) as server:
        marker.touch()
        failed = server.client.post("/api/v1/diffs", json=body).json()
        os.remove(marker)
        mended = server.client.post("/api/v1/diffs", json=body).json()
        assert (failed["failed"][0]["may_pass"], mended["failed"]) == (True, [])
        assert server.client.get(f"/api/v1/diffs/{failed['id']}").json() == failed

        link = mended["changed"][0]["link"]
        assert server.client.get(link).status_code == 200
        said = CliRunner().invoke(
            main, ["delete", mended["permalink"], "--database", str(database), "--same-upload"]
        )
        assert said.exit_code == 0
        gone = (link, mended["permalink"], failed["permalink"])
        assert [server.client.get(address).status_code for address in gone] == [404] * 3


def test_a_command_names_the_compiler_that_its_reader_must_give(server, llc, triton):
    old, new = server.client.get("/api/v1/catalog").json()["compilers"][:2]
    body = {
        "files": {"nbody.mir": kernel("nbody")},
        "old": {"compiler": old},
        "new": {"compiler": new},
    }
    (change,) = server.client.post("/api/v1/diffs", json=body).json()["changed"]
    assert change["command"].endswith(f"# and --llc with the path of {new}")
