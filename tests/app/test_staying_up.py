"""Input past a limit, clients that leave, and what a stopped job leaves behind."""

import gzip
import io
import os
import resource
import signal
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import httpx2
import pytest

from rematviz.compilers import discovery
from rematviz.inputs.archives import list_files
from rematviz_engine import InputError
from tests.app.test_faults import Gate, is_running
from tests.support import case, case_path, kernel, poll, wait_until
from tools.server import running_server

pytestmark = pytest.mark.slow
COMMAND = [sys.executable, "-m", "rematviz"]
DIFF = [*COMMAND, "diff", "--both", "--order as-is", "--new", "--policy best"]


@pytest.fixture(autouse=True)
def as_users_run_it(monkeypatch):
    monkeypatch.delenv("REMATVIZ_TRACEBACK")


def bzip2_bomb():
    packed = io.BytesIO()
    with (
        zipfile.ZipFile(packed, "w", zipfile.ZIP_BZIP2) as archive,
        archive.open("k.mir", "w") as member,
    ):
        for _ in range(160):
            member.write(b"\n" * 2**20)
    return packed.getvalue()


def empty_functions():
    return gzip.compress(
        b"".join(b"---\nname: f%d\nbody: |\n  bb.0:\n...\n" % at for at in range(200_000))
    )


def test_input_past_a_limit_is_refused_outside_the_web_process(tmp_path):
    with running_server(tmp_path / "db") as server:

        def peak_mib():
            status = Path(f"/proc/{server.process.pid}/status").read_text()
            return int(status.partition("VmHWM:")[2].split()[0]) / 1024

        bomb, before = bzip2_bomb(), peak_mib()
        for path, data in (("analyses", {}), ("diffs", {"new.policy": "best"}), ("scans", {})):
            answer = server.client.post(
                f"/api/v1/{path}", files={"file": ("k.zip", bomb)}, data=data
            )
            assert answer.status_code in (413, 422) and "128 MiB" in answer.json()["detail"]
        assert (
            "20,000 functions"
            in server.post(empty_functions(), "k.mir.gz", target="gfx900").json()["detail"]
        )
        assert peak_mib() < before + 100


def test_folders_do_not_count_as_files():
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for number in range(1100):
            folder = tarfile.TarInfo(f"d{number}")
            folder.type = tarfile.DIRTYPE
            archive.addfile(folder)
            archive.addfile(tarfile.TarInfo(f"d{number}/k.mir"))
    assert len(list_files(packed.getvalue())) == 1100


def test_a_heavy_comparison_is_a_job_and_is_kept(tmp_path):
    source = kernel("mechanism_20k")
    edited = source.replace("S_ENDPGM 0", "S_ENDPGM 1")
    with running_server(tmp_path / "db") as server:
        a, b = (server.post(text).json()["id"] for text in (source, edited))
        for worker in server.workers():
            os.kill(worker, signal.SIGSTOP)
        assert server.client.get(f"/compare/{a}/{b}").status_code == 202
        for worker in server.workers():
            os.kill(worker, signal.SIGCONT)
        assert "B changes 1 line" in poll(server, f"/compare/{a}/{b}").text
    with running_server(tmp_path / "db") as server:
        for worker in server.workers():
            os.kill(worker, signal.SIGSTOP)
        assert server.client.get(f"/compare/{a}/{b}").status_code == 200


def test_a_job_ends_when_its_only_client_leaves(tmp_path):
    gate = Gate(tmp_path)
    with running_server(tmp_path / "db", llc=gate.program) as server:
        with pytest.raises(httpx2.ReadTimeout):
            server.client.post(
                "/api/v1/analyses", files={"file": ("k.mir", case("rollback"))}, timeout=2
            )
        worker = gate.held_worker()
        wait_until(lambda: not is_running(worker))
        assert server.post(case("rollback")).status_code == 201


class Wrapper:
    """A script that starts the compiler as its child, and that child hangs."""

    def __init__(self, folder):
        self.program, self._pids = folder / "llc", folder / "pids"
        self.program.write_text(
            '#!/bin/sh\n[ "$1" = --version ] && echo LLVM version 22.1 amdgcn && exit\n'
            f"sleep 600 &\necho $! >> {self._pids}\nwait\n"
        )
        self.program.chmod(0o755)

    def children(self):
        return list(map(int, self._pids.read_text().split())) if self._pids.exists() else []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("command", ["analyze", "diff"])
def test_a_stopped_command_leaves_no_child_and_no_file(command, number, tmp_path):
    wrapper = Wrapper(tmp_path)
    (scratch := tmp_path / "tmp").mkdir()
    flags = (
        ["--llc", wrapper.program]
        if command == "analyze"
        else ["--new", f"--llc {wrapper.program}"]
    )
    with subprocess.Popen(
        [*COMMAND, command, case_path("rollback"), *flags],
        env={**os.environ, "TMPDIR": str(scratch)},
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as process:
        wait_until(lambda: len(wrapper.children()) >= 3)
        process.send_signal(number)
        assert process.wait(30) == 128 + number
    wait_until(lambda: not any(map(is_running, wrapper.children())))
    assert not list(scratch.iterdir())


def test_a_job_past_its_time_leaves_no_child(tmp_path):
    wrapper = Wrapper(tmp_path)
    with running_server(tmp_path / "db", llc=wrapper.program, job_seconds=3) as server:
        assert server.post(case("rollback"), order="llc").json()["code"] == "time-limit"
        assert wrapper.children()
        wait_until(lambda: not any(map(is_running, wrapper.children())))


def test_a_compiler_that_hangs_on_its_version_is_refused(tmp_path, monkeypatch):
    (tmp_path / "llc").write_text("#!/bin/sh\nsleep 600\n")
    (tmp_path / "llc").chmod(0o755)
    monkeypatch.setattr(discovery, "_PROBE_SECONDS", 0.2)
    with pytest.raises(InputError, match="does not say so within"):
        discovery.find_llcs([str(tmp_path / "llc")])


def test_a_long_temporary_folder_and_a_latin_1_name_are_no_failure(tmp_path, monkeypatch):
    (scratch := tmp_path / ("t" * 120)).mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    (tmp_path / os.fsdecode(b"caf\xe9.mir")).write_text(case("occupancy-gain"))
    for form in ([], ["--json"], ["--markdown"]):
        finished = subprocess.run([*DIFF, tmp_path, *form], capture_output=True, check=False)
        assert (finished.stderr, b"caf" in finished.stdout) == (b"", True)
    with running_server(tmp_path / "db") as server:
        assert server.post(case("rollback")).status_code == 201


@pytest.mark.parametrize("is_capped", [False, True], ids=["disk full", "ulimit -f"])
def test_a_failed_write_is_one_line_and_status_2(is_capped, tmp_path):
    with open(tmp_path / "out" if is_capped else "/dev/full", "w") as output:
        finished = subprocess.run(
            [*COMMAND, "analyze", case_path("rollback"), "--order", "as-is", "--json"],
            stdout=output,
            stderr=subprocess.PIPE,
            preexec_fn=lambda: is_capped and resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
            check=False,
        )
    assert (finished.returncode, finished.stderr.count(b"\n")) == (2, 1)
