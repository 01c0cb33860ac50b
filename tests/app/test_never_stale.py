"""What is kept is used again only while it is still the answer, and goes when its upload is deleted."""

import lzma
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from click.testing import CliRunner

from rematviz.cli import main
from rematviz.compilers.discovery import find_llcs
from rematviz.compilers.toolchain import Toolchain
from tests.support import case, case_path, codes, kernel
from tools.server import running_server


class Counted:
    """llc-22 behind a script that counts its runs."""

    def __init__(self, folder, llc):
        self.program, self._log, self._llc = folder / "llc", folder / "runs", llc
        self._log.touch()
        self.build("")

    def build(self, first):
        self.program.write_text(
            f'#!/bin/sh\n[ "$1" = --version ] && exec {self._llc} "$1"\n'
            f'echo >> {self._log}\n{first}\nexec {self._llc} "$@"\n'
        )
        self.program.chmod(0o755)
        os.utime(self.program, (0, 0))  # as a reproducible build leaves it

    @property
    def runs(self):
        return len(self._log.read_text())


@pytest.fixture
def counted(tmp_path, llc):
    return Counted(tmp_path, llc)


def analysed(server, source, **options):
    return server.post(source, order="auto", **options).raise_for_status().json()


def test_another_policy_runs_no_compiler_and_gets_the_same_answer(tmp_path, counted):
    source = lzma.compress(kernel("poly_f32").encode())
    changes = [
        {"policy": "llvm-20"},
        {"policy": "proposed"},
        {"enable": ["multi-region"]},
        {"goal": 6},
    ]
    with running_server(tmp_path / "db", llc=counted.program) as server:
        first = analysed(server, source)
        runs = counted.runs
        posted = [analysed(server, source, **change)["functions"] for change in changes]
        rerun = server.client.post(
            f"/api/v1/analyses/{first['id']}/reruns", json={"policy": "llvm-23"}
        )
        assert (rerun.status_code, counted.runs) == (201, runs)
        analysed(server, source, target="gfx906")
        assert counted.runs == 2 * runs
    with running_server(tmp_path / "other", llc=counted.program) as server:
        assert analysed(server, source, **changes[1])["functions"] == posted[1]


def test_a_compiler_rebuilt_under_a_running_server_gives_its_own_answer(tmp_path, counted):
    counted.build("true  ")
    with running_server(tmp_path / "db", llc=counted.program) as server:
        before = analysed(server, case("occupancy-gain"))
        counted.build("exit 1")  # The version, the size and the time stay the same.
        same, other = (
            analysed(server, case("occupancy-gain"), **each) for each in ({}, {"policy": "llvm-23"})
        )
        assert [each["functions"][0]["order"] for each in (before, same, other)] == [
            "llc",
            "as-is",
            "as-is",
        ]
        assert server.client.get(f"/api/v1/analyses/{before['id']}").json() == before


def test_a_compiler_is_also_the_program_behind_its_wrapper_and_its_libraries(tmp_path, llc):
    real = shutil.copy(os.path.realpath(llc), tmp_path / "real")
    toolchain = Toolchain(find_llcs([str(Counted(tmp_path, real).program)]))
    assert any("libLLVM" in file for file in toolchain.llcs[0].files)
    assert not toolchain.is_rebuilt
    shutil.copy2(os.path.realpath(llc), real)
    assert toolchain.is_rebuilt


def test_a_compiler_that_was_killed_once_is_asked_again(tmp_path, counted):
    counted.build(f"[ -e {tmp_path}/kill ] && kill -9 $$")
    (tmp_path / "kill").touch()
    with running_server(tmp_path / "db", llc=counted.program) as server:
        fallback = analysed(server, case("occupancy-gain"))
        assert "compiler-failed" in codes(fallback["functions"][0])
        assert "Try again" in server.client.get(fallback["permalink"]).text
        (tmp_path / "kill").unlink()
        mended = analysed(server, case("occupancy-gain"))
        assert mended["functions"][0]["built"]
        assert server.post(case("occupancy-gain"), order="auto").status_code == 200
        assert (
            server.client.post(f"/a/{fallback['id']}/rerun", data={"page": ""}).headers["location"][
                3:
            ]
            == mended["id"]
        )


def test_a_changed_header_is_another_analysis(server, clang, tmp_path):
    source = '#include "size.h"\n__kernel void k(__global int *p) { p[0] = VALUE; }'
    assemblies = []
    for value in (1234567, 7654321):
        (tmp_path / "size.h").write_text(f"#define VALUE {value}\n")
        body = analysed(
            server, source, filename="k.cl", target="gfx900", clang_flags=f"-I{tmp_path}"
        )
        assemblies.append(server.client.get(f"/api/v1/analyses/{body['id']}/functions/k/mir").text)
    assert ["7654321" in each for each in assemblies] == [False, True]


def test_nobody_sees_the_name_under_which_another_uploaded_the_same_bytes(server):
    server.post(case("rollback"), "secret-project.mir")
    second = server.post(case("rollback"), "mine.mir").json()
    assert second["filename"] == "mine.mir"
    assert "secret-project" not in server.client.get(second["permalink"]).text


def test_deleting_an_upload_takes_the_compilers_outputs_and_its_failed_runs(tmp_path, counted):
    with running_server(tmp_path / "db", llc=counted.program) as server:
        first = analysed(server, case("occupancy-gain"))
        analysed(server, case("occupancy-gain"), policy="llvm-23")
        failing = server.post(case("occupancy-gain"), wait=False, function="absent")
        assert failing.status_code == 202
        CliRunner().invoke(
            main, ["delete", first["id"], "--same-upload", f"--database={tmp_path}/db"]
        )
        with closing(sqlite3.connect(tmp_path / "db")) as database:
            assert [
                database.execute(f"SELECT * FROM {table}").fetchall() for table in ("parts", "jobs")
            ] == [[], []]
        runs = counted.runs
        analysed(server, case("occupancy-gain"))
        assert counted.runs == 2 * runs


@pytest.mark.parametrize("flags", [["--markdown"], ["--why", "2"], []])
def test_a_terminal_that_is_not_unicode_gets_the_report(flags):
    command = [
        sys.executable,
        "-m",
        "rematviz",
        "analyze",
        case_path("occupancy-gain"),
        "--order=as-is",
        *flags,
    ]
    finished = subprocess.run(
        command, env={**os.environ, "PYTHONIOENCODING": "cp1252"}, capture_output=True, check=True
    )
    assert b"occupancy_gain" in finished.stdout


@pytest.mark.parametrize("failure", ["kill -SEGV $$", "exit 1"])
def test_a_crash_that_does_not_repeat_leaves_no_trace(tmp_path, counted, llc, failure):
    counted.build(f"mkdir {tmp_path}/crashed 2>/dev/null && {failure}")
    flaky, sound = (
        CliRunner()
        .invoke(main, ["analyze", "-", "--llc", str(each)], input=kernel("poly_f32"))
        .stdout
        for each in (counted.program, llc)
    )
    assert (tmp_path / "crashed").exists()
    assert flaky == sound


def test_a_compiler_that_is_killed_behind_its_wrapper_is_asked_again(tmp_path, counted):
    counted.build(f"[ -e {tmp_path}/kill ] && exit 137")
    (tmp_path / "kill").touch()
    with running_server(tmp_path / "db", llc=counted.program) as server:
        assert not analysed(server, case("occupancy-gain"))["functions"][0]["built"]
        (tmp_path / "kill").unlink()
        assert analysed(server, case("occupancy-gain"))["functions"][0]["built"]


def test_a_compiler_is_also_the_script_behind_its_wrapper(tmp_path, counted):
    outer = tmp_path / "outer"
    outer.write_text(f'#!/bin/sh\nexec {counted.program} "$@"\n')
    outer.chmod(0o755)
    toolchain = Toolchain(find_llcs([str(outer)]))
    assert not toolchain.is_rebuilt
    counted.build("true")
    assert toolchain.is_rebuilt


def test_plans_say_when_another_build_made_them(tmp_path, counted):
    with running_server(tmp_path / "db", llc=counted.program) as server:
        waves = f"/api/v1/analyses/{analysed(server, kernel('poly_f64'))['id']}/functions/poly_f64/waves"
        counted.build("true")
        assert (
            "changed between the analysis and these plans"
            in server.client.post(waves).json()["module_notes"][0]
        )
        counted.build("true; true")
        assert "Upload again" in server.client.post(waves).json()["module_notes"][0]
        waves = f"/api/v1/analyses/{analysed(server, kernel('poly_f64'))['id']}/functions/poly_f64/waves"
        assert not any("files" in note for note in server.client.post(waves).json()["module_notes"])
