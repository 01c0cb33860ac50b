"""`rematviz optimize`: a binary with more waves, and its price."""

import sys
from pathlib import Path
from typing import Any

import click

from rematviz.cli.outputs import SUFFIXES, plan_output
from rematviz.cli.reading import ONLY_FOR_ANALYZE, input_options, read_request, working_on
from rematviz.jobs.optimize import binutils_for, optimize_input
from rematviz.reports import printable
from rematviz.trade_report import trade_report
from rematviz_engine.optimizer.ranking import DEFAULT_MAX_ADDED_WORK, Wish
from rematviz_engine.record.codec import to_json


def _percentage(text: str) -> float:
    try:
        return float(text.strip().removesuffix("%"))
    except ValueError:
        raise ValueError(f"{text[:40]} is no percentage. Give one such as 10 or 2.5.") from None


@click.command()
@input_options(
    without=(*ONLY_FOR_ANALYZE, "force", "order"),
    policy="auto is best; another's moves are finished as they are.",
    function="OUT still holds the others.",
)
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(path_type=Path),
    metavar="OUT",
    help=f"A file that ends in {', '.join(SUFFIXES)}; or a kernel's folder in Triton's cache.",
)
@click.option(
    "--max-added-work",
    type=_percentage,
    default=f"{DEFAULT_MAX_ADDED_WORK:g}",
    show_default=True,
    metavar="PERCENT",
    help="How many more instructions may run.",
)
@click.option("--json", "as_json", is_flag=True, help="Print every figure as JSON.")
def optimize(path: str, output: Path, max_added_work: float, as_json: bool, **choices: Any) -> None:
    """Rebuild INPUT for more waves or less scratch, and show what each costs. INPUT is as for analyze.

    OUT gets the best plan within --max-added-work, or else the compiler's own build. Exits with 0 whenever OUT
    was written, and with 2 when it was not.
    """
    with working_on(path) as progress:
        wish = Wish(max_added_work, choices["goal"])
        given, run = read_request(path, progress, **choices)
        write = plan_output(output, path, given)
        optimization = optimize_input(given, run)
        combination = optimization.best_within(wish)
        functions = list(optimization.describe(combination, wish))
        progress("writing")
        written = write(optimization, combination, binutils_for(optimization, run.toolchain))
    if as_json:
        body = {"functions": functions, "notes": optimization.notes, "runnable": not optimization.why_not_runnable}
        click.echo(to_json(body))
        if optimization.why_not_runnable:
            click.echo(optimization.why_not_runnable, file=sys.stderr)
    else:
        is_changed = run.options.waves_per_eu or run.options.work_group_size or run.options.llc_flags
        own = ", which is the compiler's own build" + (" under your settings" if is_changed else "")
        whose = "" if combination.picks else own
        notes = [*optimization.notes, f"{written}{whose}."]
        click.echo(printable(trade_report(functions, wish, notes)).encode(errors="replace"), nl=False)
