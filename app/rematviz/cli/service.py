"""`rematviz serve` and `rematviz delete`."""

import re
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from rematviz.settings import Settings
    from rematviz.store.repository import Store

_DATABASE_HELP = "sqlite:///PATH or postgresql://HOST/NAME. Default: a file in your data directory."


class _Refusal(click.ClickException):
    exit_code = 2


def _open(flags: dict[str, Any]) -> tuple["Settings", "Store"]:
    from pydantic import ValidationError

    from rematviz.settings import Settings
    from rematviz.store.database import UnusableDatabaseError, open_database
    from rematviz.store.repository import Store

    try:
        settings = Settings(**{name: value for name, value in flags.items() if value is not None})
        return settings, Store(open_database(settings.database))
    except ValidationError as error:
        raise _Refusal("; ".join(f"{each['loc'][0]}: {each['msg']}" for each in error.errors())) from None
    except UnusableDatabaseError as error:
        raise _Refusal(str(error)) from None


@click.command()
@click.option("--host", help="Default: 127.0.0.1, for this machine only.")
@click.option("--port", type=int, help="Default: 8000.")
@click.option("--database", metavar="URL", help=_DATABASE_HELP)
@click.option("--llc", metavar="PATH", help="The compiler that gives the real instruction order.")
@click.option("--public-url", metavar="URL", help="Where others reach this server, behind a proxy.")
def serve(**flags: Any) -> None:
    """Serve the pages and the REST API.

    Each flag is also an environment variable, such as REMATVIZ_PUBLIC_URL.
    """
    import uvicorn

    from rematviz.web.app import create_app
    from rematviz_engine import InputError

    settings, store = _open(flags)
    try:
        app = create_app(settings, store)
    except InputError as error:
        raise _Refusal(error.message) from None
    # No access log: an address is all that it takes to read an analysis.
    uvicorn.run(
        app, host=settings.host, port=settings.port, access_log=False, server_header=False, timeout_graceful_shutdown=5
    )


@click.command()
@click.argument("analysis", metavar="ID")
@click.option("--database", metavar="URL", help=_DATABASE_HELP)
def delete(analysis: str, **flags: Any) -> None:
    """Delete a stored analysis and its upload, by id or permalink.

    A re-run with other settings is an analysis of its own, with its own copy of the upload.
    """
    from rematviz.problems import ProblemError

    _, store = _open(flags)
    found = re.search(r"\b[0-9a-f]{32}\b", analysis)
    try:
        if not found or not store.delete(found[0]):
            raise _Refusal(f"There is no analysis {analysis!r} in this database.")
    except ProblemError as error:
        raise _Refusal(error.problem["detail"]) from None
    finally:
        store.close()
    click.echo(f"Deleted {found[0]}.")
