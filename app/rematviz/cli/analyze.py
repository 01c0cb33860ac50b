"""`rematviz analyze`: the server's answers without a server."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import click

from rematviz.cli.gates import Gates, judge, warn
from rematviz.cli.inputs import input_options, read_request, seekable, working_on
from rematviz.files import check_output_file
from rematviz.inputs.run import analyze_input
from rematviz.inputs.text import read_upload
from rematviz.render.report import printable, text_report
from rematviz_engine.record.codec import to_json
from rematviz_engine.record.schema import FunctionSummary


@click.command()
@input_options(policy="auto is that of the compiler or the log, or else the newest LLVM.")
@click.option(
    "--after",
    type=click.File("rb"),
    help="A compiler's output for INPUT: replay and check its moves.",
)
@click.option("--json", "as_json", is_flag=True, help="Print every figure and step as JSON.")
@click.option("--pressure", is_flag=True, help="With --json: add the pressure at each instruction.")
@click.option("--emit-mir", is_flag=True, help="Print the MIR after the stage.")
@click.option(
    "--markdown", is_flag=True, help="Print it as Markdown, with the instructions and this command."
)
@click.option("--why", metavar="REG", help="Print what became of this register, and by which rule.")
@click.option(
    "--step", type=int, metavar="N", help="Print this step, with liveness before and after it."
)
@click.option(
    "--html",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="OUT",
    help="Also write one file that steps through the moves offline.",
)
@click.option(
    "--fail-under", type=int, metavar="WAVES", help="Exit with 1 if a function runs at fewer waves."
)
@click.option("--fail-on-spill", is_flag=True, help="Exit with 1 if a function spills.")
@click.option("--open", "opens", is_flag=True, help="Show the result in the browser too.")
def analyze(
    path: str,
    after: BinaryIO | None,
    as_json: bool,
    pressure: bool,
    emit_mir: bool,
    markdown: bool,
    why: str | None,
    step: int | None,
    html: Path | None,
    fail_under: int | None,
    fail_on_spill: bool,
    opens: bool,
    **choices: Any,
) -> None:
    """\b
      rematviz analyze kernel.hip --target gfx90a --open -- -DTILE=32
      rematviz analyze kernel.mir --why %57

    Show a kernel's waves, what fills its registers, and what LLVM rematerialized.

    INPUT is HIP, OpenCL, a kernel's folder in Triton's cache, assembly, a binary, bitcode, LLVM IR,
    MIR, a dump or a scheduler log. Give - to read standard input. Source is compiled with -O3 and
    the flags after --.

    It exits with 1 when the checker finds a broken rewrite or a gate fails. It exits with 2 when
    the input is refused, no function can be analysed, a compiler is stopped, or a gate has no
    figure to judge.
    """
    if as_json + emit_mir + markdown > 1:
        raise click.UsageError("Choose one of --json, --emit-mir and --markdown.")
    if (why is not None) + (step is not None) + emit_mir + pressure > 1:
        raise click.UsageError("Choose one of --why, --step, --emit-mir and --pressure.")
    if pressure and not as_json:
        raise click.UsageError("--pressure goes with --json.")
    form = "json" if as_json else "markdown" if markdown else "text"
    shown = None
    stops: list[str] = []
    with working_on(path) as progress:
        if html:
            check_output_file(html, path)
        given, run = read_request(path, progress, **choices)
        later = read_upload(seekable(after)) if after else None
        run = replace(run, after=later, toolchain=run.toolchain.reporting_to(stops))
        analysis = analyze_input(given, run)
        if why is not None or step is not None or markdown or html or opens:
            from rematviz.cli.evidence import Evidence  # slow to import

            evidence = Evidence(analysis, given, run, path, after, choices)
            if html:
                evidence.write_html(html)
            shown = evidence.show(why, step, form)
    summaries = [record.summary for record in analysis.records]
    if shown is not None:
        click.echo(shown.encode(errors="replace"), nl=False)
    elif as_json:
        click.echo(to_json({"functions": analysis.functions(pressure=pressure)}))
    elif emit_mir:
        mir = analysis.mir()
        warn(summaries)
        click.echo(printable(mir) if sys.stdout.isatty() else mir.encode(), nl=False)
    else:
        reports = (text_report(each, lists_versions=run.options.versions) for each in summaries)
        click.echo("\n".join(reports).encode(errors="replace"), nl=False)
    is_report_shown = not (as_json or emit_mir) and why is None and step is None
    if is_report_shown and not (run.options.after_checks or after):
        _offer_check_lines(summaries)
    if opens:
        evidence.open()
    is_replay = bool(after or run.options.replay or run.options.after_checks)
    gates = Gates(fail_under, fail_on_spill, is_replay, takes_pressure=run.options.order == "as-is")
    sys.exit(judge(summaries, gates, stops, is_report_shown=is_report_shown))


def _offer_check_lines(summaries: Sequence[FunctionSummary]) -> None:
    prefixes = dict.fromkeys(prefix for summary in summaries for prefix in summary.check_prefixes)
    if prefixes:
        flags = " or ".join(f"--after-checks {prefix}" for prefix in prefixes)
        click.echo(
            f"This test has CHECK lines. To replay and check their moves, add {flags}.", err=True
        )
