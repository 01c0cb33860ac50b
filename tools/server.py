"""A real `rematviz serve` on a free loopback port, for tests, the benchmark and screenshots."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx2

TOKEN = "the-owners-token"

_START_SECONDS = 90


@dataclass
class Server:
    process: "subprocess.Popen[bytes]"
    url: str
    client: httpx2.Client  # the owner's

    @property
    def owners_link(self) -> str:
        return f"{self.url}/?token={TOKEN}"

    @contextmanager
    def as_stranger(self) -> Iterator["Server"]:
        with httpx2.Client(
            base_url=self.url, timeout=self.client.timeout, trust_env=False
        ) as client:
            yield Server(self.process, self.url, client)

    def post(
        self, source: bytes | str, filename: str = "kernel.mir", wait: bool = True, **options: Any
    ) -> httpx2.Response:
        headers = {} if wait else {"Prefer": "respond-async"}
        data = {"order": "as-is", **options}
        return self.client.post(
            "/api/v1/analyses", files={"file": (filename, source)}, data=data, headers=headers
        )

    def function_path(
        self, source: bytes | str, filename: str = "kernel.mir", **options: Any
    ) -> str:
        """Analyse, and give the page of the first function."""
        body = self.post(source, filename, **options).raise_for_status().json()
        return f"/a/{body['id']}/f/{body['functions'][0]['key']}"

    def workers(self) -> list[int]:
        """Linux only. The server's other child tracks its resources."""
        children = children_of(self.process.pid)
        return [pid for pid in children if b"spawn_main" in _command_of(pid)]


def _command_of(pid: int) -> bytes:
    with suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_bytes()
    return b""


def children_of(pid: int) -> list[int]:
    found: list[int] = []
    for task in Path(f"/proc/{pid}/task").glob("*"):
        with suppress(OSError):
            found += map(int, (task / "children").read_text().split())
    return found


def api_path(page: str) -> str:
    return page.replace("/a/", "/api/v1/analyses/", 1).replace("/f/", "/functions/", 1)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


@contextmanager
def running_server(
    database: str | Path,
    port: int | None = None,
    prepare: Callable[[], None] | None = None,
    program: Sequence[str] = (sys.executable, "-m", "rematviz"),
    **settings: object,
) -> Iterator[Server]:
    """`settings` become REMATVIZ_ variables; `prepare` runs in the new process before it starts."""
    port = port or free_port()
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith("REMATVIZ_")
    }
    environment |= {
        f"REMATVIZ_{name.upper()}": str(value)
        for name, value in {"token": TOKEN, **settings}.items()
    }
    command = [*program, "serve", "--port", str(port), "--database", str(database)]
    url = f"http://127.0.0.1:{port}"
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            command, env=environment, stdout=log, stderr=log, preexec_fn=prepare
        ) as process,
        httpx2.Client(
            base_url=url, headers={"Authorization": f"Bearer {TOKEN}"}, timeout=600, trust_env=False
        ) as client,
    ):
        try:
            deadline = time.monotonic() + _START_SECONDS
            while not _is_healthy(client):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(
                        f"The server did not start:\n{log.read().decode(errors='replace')}"
                    )
                time.sleep(0.1)
            yield Server(process, url, client)
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(20)
            process.kill()


def _is_healthy(client: httpx2.Client) -> bool:
    try:
        return client.get("/healthz").is_success
    except httpx2.TransportError:
        return False
