"""The `rematviz` command. Importing is slow, so each subcommand loads alone."""

import atexit
import gc
import io
import os
import sys
import threading
from contextlib import suppress
from importlib import import_module
from typing import Any, NamedTuple, NoReturn

import click


class _Entry(NamedTuple):
    module: str
    summary: str


_COMMANDS = {
    "analyze": _Entry("analyze", "Show a kernel's waves, and what fills its registers."),
    "optimize": _Entry("optimize", "Find changes that give more waves or less spilling."),
    "scan": _Entry("scan", "Rank the kernels of a project, and hold them to a budget."),
    "diff": _Entry("diff", "List what changes between two compilers or two builds."),
    "reduce": _Entry("reduce", "Cut a kernel down to a small lit test."),
    "serve": _Entry("service", "Serve the pages and the REST API."),
    "setup": _Entry("setup", "Get HIP's headers and ROCm's device libraries."),
    "token": _Entry("service", "Print the token that lets a request upload source."),
    "delete": _Entry("service", "Delete a stored analysis and its upload."),
    "completion": _Entry("completion", "Print the script with which a shell completes commands."),
}


_EXIT_FAILURE = 2
_EXIT_INTERRUPTED = 130


def _fail(error: Exception) -> NoReturn:
    if isinstance(error, OSError):
        what = f"{error.filename or 'A file'} could not be read or written: {error.strerror}."
        with suppress(OSError):  # Python would try the write again as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    else:
        what = (
            f"rematviz failed with {error!r:.200}. Please report that, with the input and what it "
            "prints under REMATVIZ_TRACEBACK=1."
        )
    with suppress(OSError):
        if not isinstance(error, BrokenPipeError):
            click.echo(f"rematviz: error: {what}", err=True)
    sys.exit(_EXIT_FAILURE)


def _notice_short_writes() -> None:
    """Under `PYTHONUNBUFFERED`, Python drops what a full disk does not take, and says nothing."""
    raw = getattr(sys.stdout, "buffer", None)
    if isinstance(raw, io.FileIO):
        own = io.FileIO(raw.fileno(), "w", closefd=False)
        sys.stdout = io.TextIOWrapper(
            io.BufferedWriter(own), sys.stdout.encoding, sys.stdout.errors, line_buffering=True
        )


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        """Status 1 is a gate's, so no failure of ours may end with it."""
        _notice_short_writes()
        try:
            try:
                return super().invoke(ctx)
            finally:
                sys.stdout.flush()
        except click.ClickException as error:
            error.exit_code = _EXIT_FAILURE  # type: ignore[misc]
            raise
        except KeyboardInterrupt:
            sys.exit(_EXIT_INTERRUPTED)
        except (click.exceptions.Exit, click.Abort):
            raise
        except Exception as error:
            if os.environ.get("REMATVIZ_TRACEBACK"):
                raise
            _fail(error)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, entry.summary) for name, entry in _COMMANDS.items()])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        gc.disable()  # Importing makes many objects, and no garbage.
        try:
            command: click.Command = getattr(
                import_module(f"{__name__}.{_COMMANDS[cmd_name].module}"), cmd_name
            )
        finally:
            gc.freeze()
            gc.enable()
        command.short_help = _COMMANDS[cmd_name].summary
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="rematviz")
def main() -> None:
    """\b
      rematviz analyze kernel.hip --target gfx90a --open
      rematviz optimize kernel.hip --target gfx90a --patch kernel.diff
      rematviz scan build/libkernels.so

    See what fills an AMD GPU kernel's registers, and why LLVM did, or did not, rematerialize one.
    """


def run() -> None:
    """As a process. It ends without freeing each object, which takes a tenth of a short command."""
    try:
        main(prog_name="rematviz")
    except SystemExit as ending:
        if threading.active_count() > 1 or not isinstance(ending.code, int):
            raise
        atexit._run_exitfuncs()
        with suppress(OSError):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(ending.code)
