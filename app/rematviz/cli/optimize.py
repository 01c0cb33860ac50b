"""`rematviz optimize`: a binary with more waves, and its price."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

from rematviz.cli.inputs import ONLY_FOR_ANALYZE, input_options, read_request, working_on
from rematviz.cli.triton_cache import find_in_cache
from rematviz.compilers.objects import Binutils
from rematviz.files import check_output_file, replace_file
from rematviz.inputs.kinds import Input
from rematviz.inputs.triton import TritonKernel
from rematviz.jobs.optimize import Form, binutils_for, optimize_input, output_in_form
from rematviz.render.optimize import optimize_text
from rematviz.render.report import printable
from rematviz_engine.errors import invalid_option
from rematviz_engine.optimize.module import Combination
from rematviz_engine.optimize.optimization import Optimization
from rematviz_engine.optimize.plans import DEFAULT_MAX_ADDED_WORK, Preference
from rematviz_engine.record.codec import to_json

SUFFIXES = {".s": Form.ASSEMBLY, ".o": Form.OBJECT, ".hsaco": Form.CODE_OBJECT, ".mir": Form.MIR}

_OTHER_SUFFIXES = {".amdgcn": Form.ASSEMBLY, ".asm": Form.ASSEMBLY, ".co": Form.CODE_OBJECT}

Writer = Callable[
    [Optimization, Combination, Binutils], str
]  # It says what it did, as the start of a sentence.


def plan_output(output: Path, input_path: str, given: Input) -> Writer:
    """Refuses now what could not be written once the work is done."""
    if output.is_dir():
        if not isinstance(given, TritonKernel):
            raise invalid_option(
                f"{output} is a folder. Name a file that ends in {', '.join(SUFFIXES)}."
            )
        find_in_cache(output, given)
        return partial(_install, output, given)
    form = (SUFFIXES | _OTHER_SUFFIXES).get(output.suffix.lower())
    if form is None:
        raise invalid_option(
            f"OUT must end in {', '.join(SUFFIXES)}, and {output.name[:80]} does not."
        )
    check_output_file(output, input_path)
    return partial(_write, output, form)


def _write(
    output: Path, form: Form, optimization: Optimization, combination: Combination, tools: Binutils
) -> str:
    replace_file(output.resolve(), output_in_form(form, optimization, combination, tools))
    return f"Wrote {output}"


def _install(
    folder: Path,
    kernel: TritonKernel,
    optimization: Optimization,
    combination: Combination,
    tools: Binutils,
) -> str:
    assembly = optimization.assembly(combination)
    if assembly == kernel.own_assembly:
        return find_in_cache(folder, kernel).restore()
    code_object = output_in_form(Form.CODE_OBJECT, optimization, combination, tools)
    return find_in_cache(folder, kernel).install(
        assembly, code_object
    )  # Triton may have compiled it meanwhile.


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
    """Rebuild INPUT for more waves or less scratch, and show what each costs. INPUT is as for
    analyze.

    OUT gets the best plan within --max-added-work, or else the compiler's own build. Exits with 0
    whenever OUT was written, and with 2 when it was not.
    """
    with working_on(path) as progress:
        preference = Preference(max_added_work, choices["goal"])
        given, run = read_request(path, progress, **choices)
        write = plan_output(output, path, given)
        optimization = optimize_input(given, run)
        combination = optimization.best_within(preference)
        functions = list(optimization.describe(combination, preference))
        progress("writing")
        written = write(optimization, combination, binutils_for(optimization, run.toolchain))
    if as_json:
        body = {
            "functions": functions,
            "notes": optimization.notes,
            "runnable": not optimization.why_not_runnable,
        }
        click.echo(to_json(body))
        if optimization.why_not_runnable:
            click.echo(optimization.why_not_runnable, file=sys.stderr)
    else:
        is_changed = (
            run.options.waves_per_eu or run.options.work_group_size or run.options.llc_flags
        )
        own = ", which is the compiler's own build" + (" under your settings" if is_changed else "")
        whose = "" if combination.picks else own
        notes = [*optimization.notes, f"{written}{whose}."]
        click.echo(
            printable(optimize_text(functions, preference, notes)).encode(errors="replace"),
            nl=False,
        )
