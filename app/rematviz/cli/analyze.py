"""`rematviz analyze`: the server's answers without a server."""

import gc
import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO, cast

import click
import orjson

from rematviz.cli.gates import EXIT_REFUSED, Gates, judge, warn
from rematviz.compilers.clang import Language, Source, SourceOptions, processor_in
from rematviz.compilers.discovery import find_clangs, find_llcs
from rematviz.compilers.toolchain import Toolchain
from rematviz.inputs.amounts import parse_bytes
from rematviz.inputs.analysing import Run, analyze_input
from rematviz.inputs.kinds import Input, read_input
from rematviz.inputs.text import read_upload
from rematviz.inputs.triton import TritonKernel, pack_folder
from rematviz.reports import markdown_report, printable, text_report, with_caret
from rematviz_engine import InputError, Options
from rematviz_engine.facade.catalog import DEFAULT_POLICY, POLICIES, Switch
from rematviz_engine.facade.running import parse_target


@click.command()
@click.argument("path", metavar="INPUT", type=click.Path(exists=True, allow_dash=True))
@click.argument("clang_flags", metavar="[-- CLANG FLAGS...]", nargs=-1, type=click.UNPROCESSED)
@click.option("--target", metavar="CPU", help="Such as gfx90a. Default: the file's.")
@click.option("--triple", help="Such as amdgcn-amd-amdhsa. Default: the file's.")
@click.option("--features", help="Added to the file's, as by llc's -mattr.")
@click.option(
    "--policy",
    default=DEFAULT_POLICY,
    show_default=True,
    help=f"One of {', '.join(POLICIES)}. auto is that of the compiler or the log, or else the newest LLVM.",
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
    "llcs",
    multiple=True,
    type=click.Path(),
    envvar="REMATVIZ_LLC",
    help="A compiler. Of several, or by default of all found, the one that fits the input is used.",
)
@click.option("--llc-flag", "llc_flags", multiple=True, metavar="FLAG", help="For the compiler, as --llc-flag=-NAME.")
@click.option("--clang", metavar="PATH", envvar="REMATVIZ_CLANG", help="For source. Default: the newest found.")
@click.option("--language", type=click.Choice(Language, case_sensitive=False), help="Of source. Default: by its name.")
@click.option("--wave-size", type=int, help="32 or 64.")
@click.option("--lds", type=parse_bytes, metavar="BYTES", help="LDS per work-group, dynamic LDS included.")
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
    help="A compiler's output for INPUT: replay and check its moves.",
)
@click.option("--replay", is_flag=True, help="Replay the moves between the two dumps in INPUT.")
@click.option(
    "--already-scheduled",
    is_flag=True,
    help="Show the pressure of INPUT's order, and run no stage.",
)
@click.option("--versions", is_flag=True, help="Show what each of LLVM's versions does to each function.")
@click.option("--json", "as_json", is_flag=True, help="Print every figure and step as JSON.")
@click.option("--pressure", is_flag=True, help="With --json: add the pressure at each instruction.")
@click.option("--emit-mir", is_flag=True, help="Print the MIR after the stage.")
@click.option("--markdown", is_flag=True, help="Print the report as Markdown.")
@click.option(
    "--fail-under",
    type=int,
    metavar="WAVES",
    help="Exit with 1 if a function runs at fewer waves.",
)
@click.option("--fail-on-spill", is_flag=True, help="Exit with 1 if a function spills.")
@click.option("--open", "opens", is_flag=True, help="Show the result in the browser too.")
def analyze(
    path: str,
    clang_flags: tuple[str, ...],
    after: BinaryIO | None,
    order: str,
    llcs: tuple[str, ...],
    clang: str | None,
    language: Language | None,
    as_json: bool,
    pressure: bool,
    emit_mir: bool,
    markdown: bool,
    fail_under: int | None,
    fail_on_spill: bool,
    opens: bool,
    **options: Any,
) -> None:
    """Analyse INPUT: HIP, OpenCL, a kernel's folder in Triton's cache, bitcode, LLVM IR, MIR, a dump or a
    scheduler log; or - for standard input. Source is compiled with -O3 -g, and then any flags after --.

    Exits with 1 when the checker finds a broken rewrite or a gate fails, and with 2 when the input is refused
    or no function can be analysed.
    """
    if as_json + emit_mir + markdown > 1:
        raise click.UsageError("Choose one of --json, --emit-mir and --markdown.")
    if pressure and not as_json:
        raise click.UsageError("--pressure goes with --json.")
    if clang_flags and not clang_flags[0].startswith("-"):
        raise click.UsageError(f"Give one input. Only flags for clang may follow it, and not {clang_flags[0]}.")
    gc.disable()  # The engine builds millions of objects and no garbage worth collecting.
    try:
        with _progress() as progress:
            given = _read_input(path, language)
            run = Run(
                options=_with_target_of(clang_flags, Options(**options)),
                order=order,
                toolchain=_find_toolchain(given, order, llcs, clang),
                source_options=_source_options(path, given, language, clang_flags),
                after=read_upload(_seekable(after)) if after else None,
                progress=progress,
            )
            analysis = analyze_input(given, run)
    except InputError as error:
        click.echo(_refusal("<stdin>" if path == "-" else path, error), err=True)
        sys.exit(EXIT_REFUSED)
    finally:
        gc.enable()
        gc.freeze()
    summaries = [record.summary for record in analysis.records]
    if as_json:
        click.echo(orjson.dumps({"functions": analysis.functions(pressure=pressure)}))
    elif emit_mir:
        mir = analysis.mir()
        warn(summaries)
        click.echo(printable(mir) if sys.stdout.isatty() else mir.encode(), nl=False)
    else:
        report = markdown_report if markdown else text_report
        reports = (report(summary, lists_versions=run.options.versions) for summary in summaries)
        click.echo("\n".join(reports), nl=False)
    if opens:
        from rematviz.cli.opening import open_in_browser

        open_in_browser(analysis, given, run, _name_of(path, given), llcs, clang)
    sys.exit(
        judge(
            summaries,
            Gates(fail_under, fail_on_spill, is_replay=bool(after) or run.options.replay),
            is_report_shown=not (as_json or emit_mir),
        )
    )


def _seekable(file: BinaryIO) -> BinaryIO:
    return file if file.seekable() else io.BytesIO(file.read())


def _read_input(path: str, language: Language | None) -> Input:
    try:
        if os.path.isdir(path):
            return read_input(io.BytesIO(pack_folder(Path(path))), "")
        with click.open_file(path, "rb") as file:
            return read_input(_seekable(cast(BinaryIO, file)), os.path.basename(path), language)
    except OSError as error:
        raise InputError(f"It cannot be read: {error.strerror}.") from None


def _name_of(path: str, given: Input) -> str:
    if isinstance(given, TritonKernel):
        return next(name.removesuffix(".llir") for name in given.files if name.endswith(".llir"))
    return "standard input" if path == "-" else os.path.basename(path)


def _with_target_of(clang_flags: tuple[str, ...], options: Options) -> Options:
    named = processor_in(clang_flags)
    if named and options.target and parse_target(named) != parse_target(options.target):
        raise InputError(f"--target is {options.target}, but the flags for clang name {named}.", "invalid-option")
    return replace(options, target=options.target or named)


def _source_options(path: str, given: Input, language: Language | None, flags: tuple[str, ...]) -> SourceOptions:
    if not isinstance(given, Source):
        return SourceOptions(flags=flags)
    return SourceOptions(language, flags, folder=os.path.abspath(os.path.dirname(path)), directory=os.getcwd())


def _find_toolchain(given: Input, order: str, llcs: tuple[str, ...], clang: str | None) -> Toolchain:
    """Only what the input needs, as each compiler must be started to learn what it is."""
    clangs = find_clangs(clang, beside=llcs) if isinstance(given, Source) else ()
    needs_llc = order != "as-is" or not isinstance(given, str)
    found = find_llcs(llcs, beside=clangs) if needs_llc else ()
    if order == "llc" and not found:
        raise InputError("No llc with an AMDGPU target was found. Name one with --llc, or use --order as-is.")
    return Toolchain(found, clangs, reads_local_files=True)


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
