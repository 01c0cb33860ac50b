"""`rematviz reduce`: a small lit test that keeps one decision."""

from dataclasses import replace
from pathlib import Path
from shlex import quote
from typing import Any

import click

from rematviz.cli.inputs import ONLY_FOR_ANALYZE, input_options, read_request, working_on
from rematviz.files import check_output_file, replace_file
from rematviz.jobs.reduce import reduce_input
from rematviz.render.report import printable
from rematviz_engine.errors import invalid_option
from rematviz_engine.options.options import Order
from rematviz_engine.record.codec import to_json
from rematviz_engine.reduce.keep import Reduction
from rematviz_engine.reduce.reduction import parse_keep
from rematviz_engine.reduce.sentences import analyze_flags


@click.command()
@click.option(
    "--keep",
    required=True,
    metavar="WHAT",
    help="moved:%N, rejected:%N, rolled-back, rolled-back:%N, finding:CODE or disagreement.",
)
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="OUT",
    type=click.Path(path_type=Path),
    help="The test, a .mir file.",
)
@input_options(
    without=ONLY_FOR_ANALYZE,
    order="With as-is, a compiler only runs the test.",
    function="Default: the only one in which WHAT holds.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the test and what it keeps as JSON.")
def reduce(path: str, keep: str, output: Path, order: Order, as_json: bool, **choices: Any) -> None:
    """\b
      rematviz reduce kernel.mir --keep moved:%57 -o test.mir

    Cut INPUT down to a small lit test that keeps one decision, finding or disagreement.

    INPUT is anything that analyze takes. The test has none of its names, and a compiler runs the
    test if there is one.

    It exits with 2 when the input is refused, WHAT does not hold in it, or no test is found.
    """
    with working_on(path) as progress:
        parse_keep(keep)
        _check_output(output, path)
        # As for auto, so that compilers are looked for.
        given, run = read_request(
            path, progress, order="auto" if order == "as-is" else order, **choices
        )
        reduction = reduce_input(
            given, replace(run, options=replace(run.options, order=order)), keep
        )
        replace_file(output.resolve(), reduction.mir.encode())
    click.echo(to_json(reduction) if as_json else printable(_report(reduction, output)))


def _check_output(output: Path, input_path: str) -> None:
    if output.is_dir() or output.suffix.lower() != ".mir":
        raise invalid_option(
            "OUT must be a file that ends in .mir, or llc would not read it as MIR."
        )
    check_output_file(output, input_path)


def _report(reduction: Reduction, output: Path) -> str:
    original = reduction.original_register
    renamed = f" The input's {original} is {reduction.register} there." if original else ""
    size = f"{reduction.body_lines:,} lines of body, from {reduction.instructions_before:,} instructions"
    lines = (
        f"Wrote {output}: {size}.{renamed}",
        reduction.sentence,
        reduction.confirmation,
        f"To see it: rematviz analyze {quote(str(output))} {analyze_flags(reduction)}",
    )
    return "\n".join(lines)
