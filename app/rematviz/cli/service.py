"""`rematviz serve`, `rematviz token` and `rematviz delete`."""

import os
import signal
import socket
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

import click

from rematviz.ids import find_id
from rematviz.owner import LINK_PARAMETER, Token, owners_token
from rematviz.problems import ProblemError
from rematviz_engine import InputError

if TYPE_CHECKING:
    from rematviz.settings import Settings
    from rematviz.store.repository import Store

_DATABASE_HELP = "sqlite:///PATH or postgresql://HOST/NAME. Default: a file in your data directory."


class _Refusal(click.ClickException):
    exit_code = 2


def open_store(flags: dict[str, Any], *, must_exist: bool = False) -> tuple["Settings", "Store"]:
    from pydantic import ValidationError

    from rematviz.settings import Settings
    from rematviz.store.database import UnusableDatabaseError, open_database
    from rematviz.store.repository import Store

    try:
        settings = Settings(**{name: value for name, value in flags.items() if value is not None})
        return settings, Store(open_database(settings.database, must_exist=must_exist))
    except ValidationError as error:
        faults = (f"{each['loc'][0]}: {each['msg']}" for each in error.errors())
        raise _Refusal("; ".join(faults)) from None
    except UnusableDatabaseError as error:
        raise _Refusal(str(error)) from None


@click.command()
@click.option("--host", help="Default: 127.0.0.1, for this machine only.")
@click.option("--port", type=int, help="Default: 8000.")
@click.option("--database", metavar="URL", help=_DATABASE_HELP)
@click.option(
    "--llc",
    "llcs",
    multiple=True,
    type=click.Path(readable=False),
    help="A compiler. Repeat it for a menu of them.",
)
@click.option("--clang", type=click.Path(readable=False), help="For the owner's HIP and OpenCL.")
@click.option("--public-url", metavar="URL", help="Where others reach this server, behind a proxy.")
def serve(llcs: tuple[str, ...], **flags: Any) -> None:
    """\b
      rematviz serve --port 8000

    Serve the pages and the REST API.

    A browser that opens the link that it prints becomes the owner's, and may upload source. Each
    flag is also an environment variable, such as REMATVIZ_PUBLIC_URL.
    """
    import uvicorn

    from rematviz.web.app import create_app

    settings, store = open_store(flags | {"llc": os.pathsep.join(llcs) or None})
    owners = owners_token(settings.token)
    try:
        app = create_app(settings, store, owners)
    except InputError as error:
        raise _Refusal(error.message) from None
    if not settings.is_local and not settings.llc:
        click.echo(
            "A shared server runs only the compilers that --llc names, so this one takes no IR.",
            err=True,
        )
    # uvicorn raises the signal again once it has stopped, which by default would skip the removal
    # of scratch files.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())

    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as it is under nohup
        signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))

    class Server(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            await super().startup(sockets)
            if self.started:
                _announce(settings, self.servers[0].sockets[0].getsockname()[1], owners)

    # No access log: an address is all that it takes to read an analysis.
    config = uvicorn.Config(
        app,
        host=settings.host,
        port=settings.port,
        log_level="warning",
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=5,
    )
    server = Server(config)
    with suppress(KeyboardInterrupt):
        server.run()
    if not server.started:
        raise _Refusal("The server could not start.")


def _announce(settings: "Settings", port: int, owners: Token) -> None:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
    base = settings.public_url or (
        f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    )
    click.echo(f"rematviz is ready. Open {base}/?{urlencode({LINK_PARAMETER: owners.text})}")
    click.echo(
        "Keep that link to yourself: its token lets an upload read your files. Ctrl-C stops the server."
    )


@click.command()
def token() -> None:
    """\b
      curl -H "Authorization: Bearer $(rematviz token)" ...

    Print the owner's token, which a request needs in order to upload source.

    In a browser, open the server's address with ?token=TOKEN.
    """
    click.echo(owners_token(os.environ.get("REMATVIZ_TOKEN")).text)


@click.command()
@click.argument("analysis", metavar="ID")
@click.option("--database", metavar="URL", help=_DATABASE_HELP)
@click.option(
    "--same-upload", is_flag=True, help="Also delete every other analysis of the same text."
)
def delete(analysis: str, same_upload: bool, **flags: Any) -> None:
    """\b
      rematviz delete http://127.0.0.1:8000/a/ID --same-upload

    Delete a stored analysis and its upload, by id or permalink.

    A re-run with another target, policy or setting is an analysis of its own, with its own copy of
    the upload.
    """
    from rematviz.jobs.analyze import digest_of_kept_upload

    # A mistyped path would give a new database, and an answer that reads as if the upload were
    # gone.
    _, store = open_store(flags, must_exist=True)
    analysis_id = find_id(analysis) or ""
    try:
        others = store.of_same_upload(analysis_id, digest_of_kept_upload)
        if not store.delete(analysis_id):
            raise _Refusal(f"There is no analysis {analysis!r} in this database.")
        click.echo(f"Deleted {analysis_id}.")
        if same_upload:
            for other in filter(store.delete, others):
                click.echo(f"Deleted {other}.")
        elif others:
            holders = (
                "1 other analysis holds"
                if len(others) == 1
                else f"{len(others):,} other analyses hold"
            )
            click.echo(
                f"{holders} the same text. To delete that too: rematviz delete --same-upload {others[0]}"
            )
    except ProblemError as error:
        raise _Refusal(error.problem.detail) from None
    finally:
        store.close()
