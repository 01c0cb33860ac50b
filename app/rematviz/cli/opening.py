"""`--open`: store a result where this machine's server reads it, and show its page."""

import http.client
import os
import socket
import subprocess
import sys
import time
import webbrowser
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Literal

import click
from platformdirs import user_state_path

from rematviz.cli.service import open_store
from rematviz.commands import compiler_flags
from rematviz.jobs.job import Output
from rematviz.owner import LINK_PARAMETER, owners_token
from rematviz.problems import ProblemError

_HOST = "127.0.0.1"
_PAGES = {"analyses": "a", "diffs": "diffs", "scans": "scans"}
_START_SECONDS = 60
_ANSWER_SECONDS = 5


def owners_salt() -> str:
    """For the id of what is to be stored, since a command reads this machine's files."""
    return owners_token(os.environ.get("REMATVIZ_TOKEN")).salt


def store_and_open(
    kind: Literal["analyses", "diffs", "scans"],
    id: str,
    output: Output,
    llcs: Sequence[str],
    clang: str | None,
    query: str = "",
) -> None:
    settings, store = open_store({})
    with closing(store):
        try:
            store.save(id, id, output.parts, output.analyses)
        except ProblemError as error:
            raise click.ClickException(error.problem.detail) from None
    ports = [settings.port, *_port_last_started()]
    port = next((port for port in ports if _serves(port, kind, id)), None)
    if port is None:
        port = _start_server(settings.port, compiler_flags(llcs, clang), kind, id)
    url = f"http://{_HOST}:{port}/{_PAGES[kind]}/{id}"
    click.echo(f"{url}?{query}" if query else url, err=True)
    webbrowser.open(
        f"{url}?{query}{'&' if query else ''}{LINK_PARAMETER}={owners_token(settings.token).new_ticket()}"
    )


def _serves(port: int, kind: str, id: str) -> bool:
    """Another program may listen there, or a server with another database."""
    connection = http.client.HTTPConnection(_HOST, port, timeout=_ANSWER_SECONDS)
    with suppress(OSError, http.client.HTTPException), closing(connection):
        connection.request("GET", f"/api/v1/{kind}/{id}")
        response = connection.getresponse()
        return response.status == 200 and f'"id":"{id}"'.encode() in response.read()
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


def _start_server(wanted_port: int, flags: list[str], kind: str, id: str) -> int:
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
    server = subprocess.Popen(
        command, stdin=silent, stdout=silent, stderr=silent, start_new_session=True
    )
    deadline = time.monotonic() + _START_SECONDS
    while not _serves(port, kind, id):
        if server.poll() is not None or time.monotonic() > deadline:
            server.kill()
            raise click.ClickException(
                "A server could not be started. Run `rematviz serve` to see why."
            )
        time.sleep(0.1)
    with suppress(OSError):
        _port_file().parent.mkdir(parents=True, exist_ok=True)
        _port_file().write_text(str(port), encoding="ascii")
    click.echo(f"Started a server for this machine only. To stop it: kill {server.pid}", err=True)
    return port
