"""`--open`: store an analysis where this machine's server reads it, and show its page."""

import hashlib
import http.client
import socket
import subprocess
import sys
import time
import webbrowser
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

import click
from platformdirs import user_state_path

from rematviz.cli.service import open_store
from rematviz.inputs.analysing import Run
from rematviz.inputs.kinds import Input, stored_form
from rematviz.jobs.request import AnalysisRequest
from rematviz.jobs.work import pack_source, parts_of
from rematviz.problems import ProblemError
from rematviz_engine import Analysis

_HOST = "127.0.0.1"
_START_SECONDS = 60
_ANSWER_SECONDS = 5


def open_in_browser(
    analysis: Analysis, given: Input, run: Run, filename: str, llcs: Sequence[str], clang: str | None
) -> None:
    request = AnalysisRequest(
        source=stored_form(given),
        after=None if run.after is None else run.after.encode(),
        filename=filename,
        options=run.options,
        order=run.order,
        toolchain=run.toolchain,
        source_options=run.source_options,
        includes_digest=hashlib.sha256(analysis.mir().encode(errors="replace")).hexdigest(),
    )
    settings, store = open_store({})
    with closing(store):
        try:
            store.save(request.id, request.id, parts_of(analysis, request, pack_source(given), run.after))
        except ProblemError as error:
            raise click.ClickException(error.problem["detail"]) from None
    ports = [settings.port, *_port_last_started()]
    port = next((port for port in ports if _serves(port, request.id)), None)
    if port is None:
        compilers = [*(f"--llc={llc}" for llc in llcs), *([f"--clang={clang}"] if clang else [])]
        port = _start_server(settings.port, compilers, request.id)
    url = f"http://{_HOST}:{port}/a/{request.id}"
    click.echo(url, err=True)
    webbrowser.open(url)


def _serves(port: int, analysis_id: str) -> bool:
    """Another program may listen there, or a server with another database."""
    connection = http.client.HTTPConnection(_HOST, port, timeout=_ANSWER_SECONDS)
    with suppress(OSError, http.client.HTTPException), closing(connection):
        connection.request("GET", f"/api/v1/analyses/{analysis_id}")
        response = connection.getresponse()
        return response.status == 200 and response.read(100).startswith(f'{{"id":"{analysis_id}"'.encode())
    return False


def _port_file() -> Path:
    return user_state_path("rematviz") / "port"


def _port_last_started() -> list[int]:
    with suppress(OSError, ValueError):
        return [int(_port_file().read_text(encoding="ascii"))]
    return []


def _free_port(wanted: int) -> int:
    try:
        probe = socket.create_server((_HOST, wanted))
    except OSError:
        probe = socket.create_server((_HOST, 0))
    with probe:
        return int(probe.getsockname()[1])


def _start_server(wanted_port: int, flags: list[str], analysis_id: str) -> int:
    """It outlives this command, so that the page keeps working and the next `--open` finds it."""
    port = _free_port(wanted_port)
    command = [
        sys.executable,
        "-P",
        "-m",
        "rematviz",
        "serve",
        f"--host={_HOST}",
        f"--port={port}",
        "--public-url=",
        *flags,
    ]
    silent = subprocess.DEVNULL
    server = subprocess.Popen(command, stdin=silent, stdout=silent, stderr=silent, start_new_session=True)
    deadline = time.monotonic() + _START_SECONDS
    while not _serves(port, analysis_id):
        if server.poll() is not None or time.monotonic() > deadline:
            server.kill()
            raise click.ClickException("A server could not be started. Run `rematviz serve` to see why.")
        time.sleep(0.1)
    with suppress(OSError):
        _port_file().parent.mkdir(parents=True, exist_ok=True)
        _port_file().write_text(str(port), encoding="ascii")
    click.echo(f"Started a server for this machine only. To stop it: kill {server.pid}", err=True)
    return port
