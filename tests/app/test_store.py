import json
import lzma
import re
import sqlite3
import struct
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from click.testing import CliRunner

from rematviz.cli import main
from rematviz.store.database import UnusableDatabaseError, metadata, open_database
from rematviz_engine.record.codec import FORMAT
from tests.support import DATA, case, poll
from tools.server import api_path, running_server


def test_the_migrations_build_the_declared_tables(tmp_path):
    engine = open_database(str(tmp_path / "db"))
    with engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
    engine.dispose()


def test_a_database_from_a_newer_release_is_refused_untouched(tmp_path):
    open_database(str(tmp_path / "db")).dispose()
    with closing(sqlite3.connect(tmp_path / "db")) as database, database:
        database.execute("UPDATE alembic_version SET version_num = '9999'")
    before = (tmp_path / "db").read_bytes()
    with pytest.raises(UnusableDatabaseError, match="newer rematviz"):
        open_database(str(tmp_path / "db"))
    assert (tmp_path / "db").read_bytes() == before


def test_a_file_that_is_no_database_is_refused_with_a_message(tmp_path):
    (tmp_path / "db").write_text("notes\n" * 100)
    result = CliRunner().invoke(main, ["serve", "--database", str(tmp_path / "db")])
    assert (result.exit_code, "cannot be opened" in result.stderr) == (2, True)


def test_delete_takes_effect_on_a_running_server(tmp_path):
    with running_server(tmp_path / "db") as server:
        gone, kept = (
            server.function_path(case("occupancy-gain")),
            server.function_path(case("spill-reduction")),
        )
        server.client.get(gone)
        delete = ["delete", server.url + gone, "--database", str(tmp_path / "db")]
        assert [CliRunner().invoke(main, delete).exit_code for _ in range(2)] == [0, 2]
        assert [server.client.get(page).status_code for page in (gone, kept)] == [404, 200]
        assert (
            server.post(case("occupancy-gain"), "renamed.mir").json()["filename"] == "renamed.mir"
        )


def test_delete_refuses_a_database_that_does_not_exist_and_creates_nothing(tmp_path):
    mistyped = tmp_path / "dtaa" / "db"
    result = CliRunner().invoke(main, ["delete", "a" * 22, "--database", str(mistyped)])
    assert result.exit_code == 2
    assert f"There is no database at {mistyped}." in result.stderr
    assert list(tmp_path.iterdir()) == []


def test_delete_names_the_other_copies_of_an_upload_and_removes_them_if_asked(any_database):
    def delete(*arguments):
        return CliRunner().invoke(main, ["delete", *arguments, "--database", any_database]).stdout

    with running_server(any_database) as server:
        copies = [
            server.function_path(case("occupancy-gain"), target=target)
            for target in ("gfx900", "gfx906", "gfx90a")
        ]
        unrelated = server.function_path(case("spill-reduction"))
        advice = delete(copies[0]).splitlines()[1]
        assert advice.startswith("2 other analyses hold the same text")
        assert delete(*advice.partition("rematviz delete ")[2].split()).count("Deleted") == 2
        assert [server.client.get(page).status_code for page in (*copies, unrelated)] == [
            404,
            404,
            404,
            200,
        ]


def test_an_analysis_in_a_newer_format_is_refused_and_the_others_are_served(tmp_path):
    with running_server(tmp_path / "db") as server:
        newer, current = (
            server.post(case(name)).json()["id"] for name in ("occupancy-gain", "spill-reduction")
        )
        with closing(sqlite3.connect(tmp_path / "db")) as database, database:
            database.execute("UPDATE analyses SET format = 99 WHERE id = ?", (newer,))
        assert server.client.get(f"/api/v1/analyses/{newer}").json()["code"] == "newer-format"
        assert server.client.get(f"/api/v1/analyses/{current}").status_code == 200


@pytest.mark.parametrize(
    "fixture", sorted((DATA / "databases").glob("*.xz")), ids=lambda path: path.name
)
@pytest.mark.slow
def test_a_database_of_a_released_format_opens_whole(fixture, tmp_path):
    """Each fixture holds the three cases below, in one file, on gfx600. Never regenerate one."""
    (tmp_path / "db").write_bytes(lzma.decompress(fixture.read_bytes()))
    with closing(sqlite3.connect(tmp_path / "db")) as database:
        (analysis,) = database.execute("SELECT id FROM analyses").fetchone()
    with running_server(tmp_path / "db") as server:
        functions = server.client.get(f"/api/v1/analyses/{analysis}").json()["functions"]
        assert [(each["outcome"], each["moved"]) for each in functions] == [
            ("rolled-back", []),
            ("kept", ["%0", "%4"]),
            ("kept", ["%2"]),
        ]
        uploaded = case("rollback") + case("stale-score") + case("wide-load-two-users")
        assert server.client.get(f"/api/v1/analyses/{analysis}/upload").text == uploaded
        for function in functions:
            page = f"/a/{analysis}/f/{function['key']}"
            tails = [
                "",
                "/source",
                "/regs/0",
                *(f"/steps/{index + 1}" for index in range(function["step_count"])),
            ]
            for path in (
                page + tail
                for tail in [*tails, *(f"/regions/{each['index']}" for each in function["regions"])]
            ):
                assert (
                    server.client.get(path).status_code
                    == server.client.get(api_path(path)).status_code
                    == 200
                )
            assert "S_ENDPGM" in server.client.get(f"{api_path(page)}/mir").text
        overview = server.client.get(f"/a/{analysis}/f/rollback").text
        assert re.search(r"/regions/1[^>]*>R1</a> stopped at", overview)
        assert "Re-run and compare" in overview or fixture.name == f"format-{FORMAT}.db.xz"
        assert "gfx1201" in server.client.get(f"/a/{analysis}/f/rollback/targets").text
        assert (
            server.client.post(
                f"/api/v1/analyses/{analysis}/reruns", json={"policy": "proposed"}
            ).status_code
            == 201
        )


def test_an_upload_that_format_2_kept_for_a_failed_job_can_be_tried_again(tmp_path):
    """That release framed it as two lengths, JSON, and the source."""
    (tmp_path / "db").write_bytes(lzma.decompress((DATA / "databases/format-2.db.xz").read_bytes()))
    source = case("occupancy-gain").encode()
    more = {"compiler": None, "source_options": {"language": None, "flags": []}}
    about = json.dumps(["k.mir", {"target": "gfx906", "force": []}, "as-is", False, more]).encode()
    framed = struct.pack("<QQ", len(about), len(source)) + about + source
    with closing(sqlite3.connect(tmp_path / "db")) as database, database:
        database.execute("INSERT INTO jobs VALUES (?, 'failed', 0, NULL, ?)", ("a" * 32, framed))
    with running_server(tmp_path / "db") as server:
        page = server.client.post(f"/a/{'a' * 32}/retry").headers["location"]
        body = poll(server, api_path(page)).json()
        assert (body["filename"], body["functions"][0]["target"]) == ("k.mir", "gfx906")
        assert server.client.get(f"{api_path(page)}/upload").content == source
