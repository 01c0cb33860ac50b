"""`rematviz analyze`: the server's answers without a server."""

import gc
import io
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import click
import orjson

from rematviz.compilers.discovery import find_compiler
from rematviz.reports import markdown_report, printable, text_report, with_caret
from rematviz.uploads import read_upload
from rematviz_engine import Analysis, InputError, Options
from rematviz_engine.facade.catalog import DEFAULT_POLICY, POLICIES, Switch
from rematviz_engine.facade.running import analyze_upload

EXIT_FAILED_CHECK = 1
EXIT_REFUSED = 2


@click.command()
@click.argument("file", type=click.File("rb"))
@click.option("--target", metavar="CPU", help="Such as gfx90a. Default: the file's.")
@click.option("--triple", help="Such as amdgcn-amd-amdhsa. Default: the file's.")
@click.option("--features", help="Added to the file's, as by llc's -mattr.")
@click.option(
    "--policy",
    default=DEFAULT_POLICY,
    show_default=True,
    help=f"One of {', '.join(POLICIES)}.",
)
@click.option(
    "--enable",
    multiple=True,
    metavar="SWITCH",
    help=f"Repeatable: {', '.join(Switch)}.",
)
@click.option(
    "--disable",
    multiple=True,
    metavar="SWITCH",
    help="Turn off a switch that the policy has.",
)
@click.option(
    "--order",
    type=click.Choice(["auto", "as-is", "llc"]),
    default="auto",
    show_default=True,
    help="Where the instruction order comes from. auto uses a compiler when there is one.",
)
@click.option(
    "--llc",
    metavar="PATH",
    envvar="REMATVIZ_LLC",
    help="The compiler. Default: the newest found.",
)
@click.option("--wave-size", type=int, help="32 or 64.")
@click.option("--lds", type=int, metavar="BYTES", help="LDS per work-group, dynamic LDS included.")
@click.option("--work-group-size", type=int, metavar="N", help="Work-items per work-group.")
@click.option("--waves-per-eu", metavar="MIN[,MAX]", help="As the attribute amdgpu-waves-per-eu.")
@click.option("--goal", type=int, metavar="WAVES", help="Aim at this occupancy.")
@click.option(
    "--force",
    multiple=True,
    metavar="REG",
    help="Move this register whatever the rules say.",
)
@click.option("--forbid", multiple=True, metavar="REG", help="Never move this register.")
@click.option("--function", metavar="NAME", help="Analyse this function only.")
@click.option(
    "--after",
    type=click.File("rb"),
    help="A compiler's output for FILE: replay and check its moves.",
)
@click.option("--replay", is_flag=True, help="Replay the moves between the two dumps in FILE.")
@click.option(
    "--already-scheduled",
    is_flag=True,
    help="Show the pressure of FILE's order, and run no stage.",
)
@click.option("--json", "as_json", is_flag=True, help="Print every figure and step as JSON.")
@click.option("--pressure", is_flag=True, help="With --json: add the pressure at each instruction.")
@click.option("--emit-mir", is_flag=True, help="Print the MIR after the stage.")
@click.option("--markdown", is_flag=True, help="Print the report as Markdown.")
@click.option(
    "--fail-under",
    type=int,
    metavar="WAVES",
    help="Exit with 1 if a function ends below this occupancy.",
)
def analyze(
    file: BinaryIO,
    after: BinaryIO | None,
    order: str,
    llc: str | None,
    as_json: bool,
    pressure: bool,
    emit_mir: bool,
    markdown: bool,
    fail_under: int | None,
    **options: Any,
) -> None:
    """Analyse FILE (- for standard input): MIR, a dump, a scheduler log or LLVM IR.

    Exits with 1 when the checker finds a broken rewrite, and with 2 when the input is refused.
    """
    if as_json + emit_mir + markdown > 1:
        raise click.UsageError("Choose one of --json, --emit-mir and --markdown.")
    if pressure and not as_json:
        raise click.UsageError("--pressure goes with --json.")
    gc.disable()  # The engine builds millions of objects and no garbage worth collecting.
    try:
        with _progress() as progress:
            compiler = None if order == "as-is" else find_compiler(llc)
            if order == "llc" and compiler is None:
                raise InputError("No llc with an AMDGPU target was found. Name one with --llc, or use --order as-is.")
            later = _read(after) if after else None
            analysis = analyze_upload(
                _read(file),
                Options(**options),
                after=later,
                compiler=compiler,
                progress=progress,
            )
    except InputError as error:
        click.echo(_refusal(getattr(file, "name", "<stdin>"), error), err=True)
        sys.exit(EXIT_REFUSED)
    finally:
        gc.enable()
        gc.freeze()
    summaries = [record.summary for record in analysis.records]
    if as_json:
        click.echo(orjson.dumps({"functions": analysis.functions(pressure=pressure)}))
    elif emit_mir:
        mir = analysis.mir()
        click.echo(printable(mir) if sys.stdout.isatty() else mir.encode(), nl=False)
    else:
        report = markdown_report if markdown else text_report
        click.echo("\n".join(map(report, summaries)), nl=False)
    sys.exit(_complain(analysis, fail_under, is_quiet=not (as_json or emit_mir)))


def _read(file: BinaryIO) -> str:
    return read_upload(file if file.seekable() else io.BytesIO(file.read()))


@contextmanager
def _progress() -> Iterator[Callable[[str], None]]:
    if not sys.stderr.isatty():
        yield lambda phase: None
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("starting") as status:
        yield lambda phase: status.update(Text(phase))


def _refusal(name: object, error: InputError) -> str:
    place = f"{name}:{error.line}:{error.column or 1}" if error.line else name
    hint = " Use --target." if error.code == "target-needed" else ""
    excerpt = f"\n{with_caret(error.excerpt, error.column or 1)}" if error.excerpt else ""
    return printable(f"{place}: error: {error.message}{hint}{excerpt}")


def _complain(analysis: Analysis, fail_under: int | None, is_quiet: bool) -> int:
    """Say on stderr what a script must not miss, and give the exit status."""
    status = 0
    for summary in (record.summary for record in analysis.records):
        waves = summary["occupancy"]["after"]
        complaint = ""
        if any(finding["severity"] == "error" for finding in summary["findings"]):
            status = EXIT_FAILED_CHECK
            complaint = "" if is_quiet else summary["verdict"]
        elif fail_under is not None and (waves is None or waves < fail_under):
            reached = f"{waves} waves/EU is under" if waves else "no occupancy is known to hold against"
            status = EXIT_FAILED_CHECK
            complaint = f"{reached} the required {fail_under}."
        elif summary["status"] == "failed":
            complaint = summary["verdict"]
        if complaint:
            click.echo(printable(f"{summary['name']}: {complaint}"), err=True)
    return status
