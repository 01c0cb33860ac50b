"""Workers, servers, disks and databases that fail. A stand-in compiler holds a job still."""

import asyncio
import multiprocessing
import os
import re
import resource
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import product
from pathlib import Path

import pytest
from click.testing import CliRunner
from sqlalchemy import make_url

from rematviz.cli import main
from rematviz.jobs.job import JobLimits, Output
from rematviz.jobs.pool import Pool
from tests.support import case, case_path, path_of, poll, wait_until
from tools.server import children_of, running_server

pytestmark = pytest.mark.slow  # Each starts servers of its own, and waits for them to fail.


class Gate:
    def __init__(self, folder):
        self.runs, self._open, self.program = folder / "runs", folder / "open", folder / "llc"
        self.program.write_text(
            '#!/bin/sh\n[ "$1" = --version ] && echo LLVM version 22.1 amdgcn && exit\n'
            f"echo $PPID >> {self.runs}\nwhile [ ! -e {self._open} ]; do sleep 0.05; done\ncat input.mir\n"
        )
        self.program.chmod(0o755)

    def held_worker(self, count=1):
        wait_until(lambda: len(self._workers()) >= count)
        return int(self._workers()[count - 1])

    def _workers(self):
        return list(dict.fromkeys(self.runs.read_text().split())) if self.runs.exists() else []

    def open(self):
        self._open.touch()


@pytest.fixture
def gate(tmp_path):
    return Gate(tmp_path)


def hold(server, name):
    return server.post(case(name), wait=False, order="llc")


def test_a_killed_worker_fails_its_own_job_only(tmp_path, gate):
    with running_server(tmp_path / "db", llc=gate.program, workers=2) as server:
        doomed = hold(server, "occupancy-gain")
        worker = gate.held_worker()
        spared = hold(server, "spill-reduction")
        gate.held_worker(2)
        assert (
            server.client.get(spared.headers["location"]).json()["phase"]
            == "scheduling with LLVM 22.1"
        )
        assert "Analysing: scheduling" in server.client.get(spared.json()["permalink"]).text
        os.kill(worker, signal.SIGKILL)
        failure = poll(server, doomed.headers["location"])
        assert (failure.status_code, failure.json()["code"]) == (503, "worker-died")
        gate.open()
        assert poll(server, spared.headers["location"]).status_code == 200
        assert "%2:vgpr_32 = V_MOV_B32_e32 10" in server.client.get(doomed.json()["permalink"]).text
        server.client.post(f"/a/{doomed.json()['id']}/retry")
        assert poll(server, doomed.headers["location"]).status_code == 200


def test_identical_requests_run_once_and_a_full_queue_says_when_to_return(tmp_path, gate):
    with running_server(tmp_path / "db", llc=gate.program, workers=1, queue_length=1) as server:
        first, twin = hold(server, "occupancy-gain"), hold(server, "occupancy-gain")
        queued, refused = (
            server.post(case("spill-reduction"), wait=False),
            server.post(case("rollback"), wait=False),
        )
        assert [each.status_code for each in (first, twin, queued, refused)] == [202, 202, 202, 429]
        assert int(refused.headers["retry-after"]) > 0
        gate.open()
        assert poll(server, twin.headers["location"]).status_code == 200
        assert (
            len(gate.runs.read_text().split()) == 3
        )  # one blocked run, one real, and one to assembly


def test_a_job_past_its_time_or_its_memory_is_stopped(tmp_path, gate):
    with running_server(tmp_path / "db", llc=gate.program, job_seconds=2) as server:
        assert server.post(case("occupancy-gain"), order="llc").json()["code"] == "time-limit"
        assert server.post(case("occupancy-gain")).status_code == 201
    with running_server(tmp_path / "db", job_memory_mib=300) as server:
        workers = set(server.workers())
        assert (
            server.post(path_of("corpus", "kinetics").read_bytes()).json()["code"] == "memory-limit"
        )
        assert len(workers - set(server.workers())) == 1
        assert server.post(case("spill-reduction")).status_code == 201


def test_kill_9_keeps_what_was_acknowledged_and_leaves_nobody_polling(tmp_path, gate):
    with running_server(tmp_path / "db", llc=gate.program) as server:
        acknowledged, cut_short = (
            server.post(case("spill-reduction")).json(),
            hold(server, "occupancy-gain").json(),
        )
        worker = gate.held_worker()
        wait_until(lambda: len(children_of(worker)) == 3)
        leftovers = [*server.workers(), *children_of(worker)]
        server.process.kill()
    wait_until(lambda: not any(map(is_running, leftovers)))
    with running_server(tmp_path / "db") as server:
        assert (
            server.client.get(f"/api/v1/analyses/{acknowledged['id']}").json()["functions"]
            == acknowledged["functions"]
        )
        assert poll(server, f"/api/v1/analyses/{cut_short['id']}").json()["code"] == "interrupted"
    with closing(sqlite3.connect(tmp_path / "db")) as database:
        assert database.execute("SELECT DISTINCT analysis_id FROM parts").fetchall() == [
            (acknowledged["id"],)
        ]


def is_running(pid):
    try:
        return "(zombie)" not in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return False


def test_a_full_disk_is_a_503_and_what_is_stored_stays_readable(tmp_path, gate):
    def small_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))

    long_function = case("occupancy-gain").replace(
        "    S_ENDPGM", "    S_NOP 0\n" * 50_000 + "    S_ENDPGM"
    )
    with running_server(tmp_path / "db", prepare=small_disk, llc=gate.program) as server:
        page = server.function_path(case("occupancy-gain"))
        refusals = {
            "the database": server.post(path_of("corpus", "mechanism").read_bytes()),
            "the upload's scratch file": server.post(
                case("occupancy-gain") + "# padding\n" * 200_000
            ),
            "the compiler's input": server.post(long_function, order="llc"),
        }
        for what, refused in refusals.items():
            assert (refused.status_code, refused.json()["code"]) == (503, "disk-full"), what
        assert server.client.get(page).status_code == 200


def test_a_server_that_is_told_to_stop_leaves_no_scratch_files(tmp_path_factory, monkeypatch):
    database, scratch = tmp_path_factory.mktemp("db") / "db", tmp_path_factory.mktemp("t")
    monkeypatch.setenv("TMPDIR", str(scratch))
    with running_server(database) as server:
        server.post(case("occupancy-gain"))
        assert list(scratch.iterdir())
    assert (server.process.returncode, list(scratch.iterdir())) == (0, [])


def test_a_lost_database_is_a_503(tmp_path):
    with running_server(tmp_path / "db") as server:
        page = server.function_path(case("occupancy-gain"))
        (tmp_path / "db").unlink()
        responses = [
            server.client.get(page),
            server.client.get("/healthz"),
            server.post(case("spill-reduction")),
        ]
        assert [response.status_code for response in responses] == [503] * 3
        assert all("database" in response.text for response in responses)


def start_together(database):
    servers = [running_server(database) for _ in range(2)]
    with ThreadPoolExecutor(2) as pool:
        return servers, list(pool.map(lambda server: server.__enter__(), servers))


def test_two_servers_start_at_once_and_serve_each_others_permalinks(any_database):
    managers, (first, second) = start_together(any_database)
    try:
        page = first.function_path(case("occupancy-gain"))
        assert "is rematerialized" in second.client.get(f"{page}/steps/5").text
        with ThreadPoolExecutor(2) as pool:
            racing = list(
                pool.map(lambda server: server.post(case("stale-score")), (first, second))
            )
        assert racing[0].json()["functions"] == racing[1].json()["functions"]
        accepted = second.post(path_of("corpus", "attn_bwd").read_bytes(), wait=False)
        assert poll(first, f"/api/v1/analyses/{accepted.json()['id']}").status_code == 200
    finally:
        for manager in managers:
            manager.__exit__(None, None, None)


def test_a_dropped_postgresql_database_is_a_503(postgres_database, postgres_admin):
    with running_server(postgres_database) as server:
        page = server.function_path(case("occupancy-gain"))
        postgres_admin.execute(f"DROP DATABASE {make_url(postgres_database).database} WITH (FORCE)")
        assert [server.client.get(path).status_code for path in (page, "/healthz")] == [503, 503]


def test_a_silent_postgresql_is_a_503_and_then_recovers(postgres_database, postgres_admin):
    with running_server(postgres_database) as server:
        page = server.function_path(case("occupancy-gain"))
        backends = postgres_admin.execute(
            "SELECT pid FROM pg_stat_activity WHERE datname = %s",
            [make_url(postgres_database).database],
        ).fetchall()
        status = Path(f"/proc/{backends[0][0]}/status")
        if not status.exists() or "postgres" not in status.read_text():
            pytest.skip("needs a PostgreSQL on this machine")
        stopped = [
            int(re.search(r"PPid:\s*(\d+)", status.read_text())[1]),
            *(pid for (pid,) in backends),
        ]
        try:
            for pid in stopped:
                os.kill(pid, signal.SIGSTOP)
            with ThreadPoolExecutor(2) as pool:
                assert [
                    each.status_code for each in pool.map(server.client.get, (page, "/healthz"))
                ] == [503, 503]
        finally:
            for pid in stopped:
                os.kill(pid, signal.SIGCONT)
        assert server.client.get(page).status_code == 200


def test_an_analysis_deleted_while_it_runs_never_appears(tmp_path, gate):
    with running_server(tmp_path / "db", llc=gate.program) as server:
        for name, opens_at_once in (("occupancy-gain", False), ("rollback", True)):
            held = hold(server, name)
            assert (
                CliRunner()
                .invoke(main, ["delete", held.json()["id"], f"--database={tmp_path}/db"])
                .exit_code
                == 0
            )
            if opens_at_once:
                gate.open()
            assert poll(server, held.headers["location"]).status_code == 404
    with closing(sqlite3.connect(tmp_path / "db")) as database:
        assert [
            database.execute(f"SELECT * FROM {table}").fetchall() for table in ("parts", "jobs")
        ] == [[], []]


def copies_in(folder):
    return list(folder.rglob("input.mir"))


@pytest.fixture
def scratch(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("t")
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


@pytest.mark.parametrize(
    "ending", ["time limit", "worker killed", "server stopped", "server killed", "all killed"]
)
def test_no_copy_of_an_upload_outlives_its_worker(tmp_path, gate, scratch, ending):
    with running_server(
        tmp_path / "db", llc=gate.program, job_seconds=5 if ending == "time limit" else 600
    ) as server:
        hold(server, "occupancy-gain")
        worker = gate.held_worker()
        assert copies_in(scratch)
        if ending == "all killed":
            everyone = [server.process.pid, *server.workers()]
            for number, pid in product((signal.SIGSTOP, signal.SIGKILL), everyone):
                os.kill(pid, number)
            with running_server(tmp_path / "db"):
                pass
        elif ending != "time limit":
            victim = worker if ending == "worker killed" else server.process.pid
            os.kill(victim, signal.SIGTERM if ending == "server stopped" else signal.SIGKILL)
        wait_until(lambda: not any("input.mir" in names for _, _, names in os.walk(scratch)))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_command_that_is_stopped_ends_its_compilers_and_leaves_no_copy(gate, scratch, number):
    command = [
        sys.executable,
        "-m",
        "rematviz",
        "analyze",
        case_path("occupancy-gain"),
        "--llc",
        gate.program,
    ]
    with subprocess.Popen(
        command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        wait_until(lambda: gate.runs.exists() and len(gate.runs.read_text().split()) == 3)
        compilers = children_of(process.pid)
        process.send_signal(number)
        assert process.wait(30) != 0
    assert (copies_in(scratch), any(map(is_running, compilers))) == ([], False)


def test_a_worker_that_dies_in_the_middle_of_its_answer_stalls_nothing(monkeypatch):
    """It has announced a long message, and sent the start of it."""

    def half_an_answer(pipe, limits, folder):
        pipe.recv()
        os.write(pipe.fileno(), (10**6).to_bytes(4, "big") + b"start")
        os.kill(os.getpid(), signal.SIGKILL)

    with closing(Pool(1, JobLimits(8192, 1, 1, 1))) as pool:
        (healthy,) = pool._idle.queue
        healthy.dispose()
        pool._idle.queue[:] = [None]
        with monkeypatch.context() as patch:
            patch.setattr(pool, "_context", multiprocessing.get_context("fork"))
            patch.setattr("rematviz.jobs.pool.serve_jobs", half_an_answer)
            assert asyncio.run(pool.run(None, 30)).code == "worker-died"
        assert asyncio.run(pool.run(None, 30)) == Output({})


def _threads_of(pid):
    return len(list(Path(f"/proc/{pid}/task").glob("*")))


def test_killing_idle_workers_loses_no_job_and_leaks_no_process(tmp_path):
    with running_server(tmp_path / "db", workers=2) as server:
        for name in ("occupancy-gain", "rollback", "stale-score"):
            victim = next(filter(is_running, reversed(server.workers())))
            os.kill(victim, signal.SIGKILL)
            wait_until(lambda pid=victim: not is_running(pid) and _threads_of(pid) <= 1)
            assert server.post(case(name)).status_code == 201
            assert len(server.workers()) <= 2
