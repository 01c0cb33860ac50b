"""`rematviz optimize`: what to change for more waves or less spilling, and its price."""

import os
import shlex
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from math import ceil, inf
from pathlib import Path
from typing import Any

import click

from rematviz.cli.inputs import (
    ONLY_FOR_ANALYZE,
    input_options,
    read_request,
    usable_cores,
    working_on,
)
from rematviz.cli.triton_cache import find_in_cache
from rematviz.compilers.clang import Source
from rematviz.compilers.objects import Binutils
from rematviz.files import check_output_file, replace_file
from rematviz.inputs.kinds import Input
from rematviz.inputs.triton import TritonKernel
from rematviz.jobs.optimize import (
    Form,
    binutils_for,
    diagnose,
    optimize_input,
    output_in_form,
    patched_name,
)
from rematviz.render.optimize import optimize_text
from rematviz.render.report import printable
from rematviz_engine.allocation.work import DEFAULT_MAX_ADDED_WORK
from rematviz_engine.errors import invalid_option
from rematviz_engine.explain.built import figures_phrase
from rematviz_engine.explain.text import agreeing, shortened
from rematviz_engine.fixes.bench import DEFAULT_SECONDS, Effort
from rematviz_engine.mir.forms import is_llvm_ir
from rematviz_engine.names import demangled, short_title
from rematviz_engine.optimize.fixing import FixRequest
from rematviz_engine.optimize.module import Combination
from rematviz_engine.optimize.optimization import Optimization
from rematviz_engine.optimize.plans import OptimizedFunction, Preference
from rematviz_engine.options.options import Options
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


def _whose(combination: Combination, options: Options) -> str:
    if combination.fixed:
        return (
            f", with {agreeing(len(combination.fixed.fixes), 'the fix', 'the fixes')} marked above"
        )
    if combination.picks:
        return f", with {agreeing(len(combination.picks), 'the plan', 'the plans')} marked above"
    is_changed = options.waves_per_eu or options.work_group_size or options.llc_flags
    return ", which is the compiler's own build" + (" under your settings" if is_changed else "")


def _name_in_patch(path: str, given: Input) -> str:
    """As `git apply` needs it, in the folder where the command was given."""
    relative = os.path.relpath(path)
    return patched_name(os.path.basename(path) if relative.startswith("..") else relative, given)


def _check_patch(patch: Path, output: Path | None, input_path: str, given: Input) -> None:
    if not (isinstance(given, Source) or (isinstance(given, str) and is_llvm_ir(given))):
        raise invalid_option("Only HIP, OpenCL or IR as text can be patched, and this is none.")
    if output and output.resolve() == patch.resolve():
        raise invalid_option("The patch and OUT are one file. Choose another name.")
    check_output_file(patch, input_path, "The patch")


def _write_patch(
    patch: Path, input_path: str, optimization: Optimization, preference: Preference
) -> str:
    """An empty one takes the place of any from before."""
    fixing = optimization.fixing if optimization.is_own_build_sound else None
    module = fixing and fixing.best_module(optimization.names, preference, patch_alone=True)
    if not (fixing and module):
        replace_file(patch.resolve(), b"")
        return f"Wrote {patch}, which is empty. {_why_no_patch(optimization, preference)}"
    saved = Path(input_path).read_bytes() if os.path.isfile(input_path) else None
    is_plain = not input_path.endswith((".gz", ".xz", ".zst"))
    replace_file(patch.resolve(), fixing.patch(module.change, saved if is_plain else None))
    gains = [
        f"{shortened(short_title(name, demangled(name)))} has {figures_phrase(module.outcomes[name].measured.built)}"
        for name in module.fixes
    ]
    is_elsewhere = os.path.relpath(input_path).startswith("..")
    where = f" Apply it in {os.path.dirname(input_path)}." if is_elsewhere else ""
    return f"Wrote {patch}. With it, {'; '.join(gains)}.{where}"


def _why_no_patch(optimization: Optimization, preference: Preference) -> str:
    found = [optimization.plans(name) for name in optimization.names]
    edits = [(fix, plans.baseline) for plans in found for fix in plans.fixes if not fix.flags]
    if not edits:
        return "No fix is an edit alone."
    with_assumptions = replace(preference, allows_assumptions=True)
    if any(with_assumptions.may_write(*each) and each[0].assumes for each in edits):
        return "The edit that gains assumes something. If that holds, add --allow-assumptions."
    at_any_price = replace(with_assumptions, max_added_work=inf)
    dear = [
        fix for fix, own in edits if at_any_price.may_write(fix, own) and not preference.allows(fix)
    ]
    if dear:
        enough = max(ceil(min(fix.added_work_percent for fix in dear)), 1)
        return f"The edits that gain cost too much. --max-added-work {enough} allows the cheapest."
    return "No edit gains without also losing waves, adding spills or harming another kernel."


def _beyond_a_patch(functions: Sequence[OptimizedFunction], has_output: bool) -> str:
    """How to get each best answer that a patch cannot hold."""
    fixes = (each.fixes[each.chosen_fix] for each in functions if each.chosen_fix is not None)
    flags = dict.fromkeys(shlex.join(fix.flags) for fix in fixes if fix.flags)
    sentences = [
        f"The best fix needs {each}, which you add to your build yourself." for each in flags
    ]
    if not has_output and any(each.chosen is not None for each in functions):
        sentences.append(
            "The best result is a plan, which no patch holds. -o kernel.hsaco writes it."
        )
    return " ".join(sentences)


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
    type=click.Path(path_type=Path),
    metavar="OUT",
    help=f"A file that ends in {', '.join(SUFFIXES)}; or a kernel's folder in Triton's cache.",
)
@click.option(
    "--patch",
    type=click.Path(path_type=Path, dir_okay=False),
    metavar="OUT.diff",
    help="Write the best fixes that are edits alone, as a diff against INPUT.",
)
@click.option(
    "--allow-assumptions",
    is_flag=True,
    help="Also write fixes that assume something of your program. Read what that is first.",
)
@click.option(
    "--time-budget",
    type=click.FloatRange(min=1, max=86_400),
    default=DEFAULT_SECONDS,
    show_default=True,
    metavar="SECONDS",
    help="For the search for fixes.",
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
def optimize(
    path: str,
    output: Path | None,
    patch: Path | None,
    allow_assumptions: bool,
    time_budget: float,
    max_added_work: float,
    as_json: bool,
    **choices: Any,
) -> None:
    """\b
      rematviz optimize kernel.hip --target gfx90a --patch kernel.diff
      rematviz optimize kernel.hip --target gfx90a -o kernel.hsaco

    Find what to change in INPUT for more waves or less spilling, and show what each change costs.

    Each fix is compiled with your own command before it is shown. OUT gets the best fix or plan
    within --max-added-work that assumes nothing, or else the compiler's own build.

    It exits with 0 when all that you asked for was written, and otherwise with 2.
    """
    with working_on(path) as progress:
        preference = Preference(max_added_work, choices["goal"], allow_assumptions)
        given, run = read_request(path, progress, **choices)
        run = replace(run, toolchain=run.toolchain.for_one_command())
        write = plan_output(output, path, given) if output else None
        if patch:
            _check_patch(patch, output, path, given)
        request = FixRequest(
            filename=_name_in_patch(path, given),
            diagnose=partial(diagnose, given, run),
            effort=Effort(time_budget, usable_cores()),
            announce=lambda sentence: print(printable(f"Found: {sentence}"), file=sys.stderr),
        )
        optimization = optimize_input(given, run, request)
        combination = optimization.best_within(
            preference,
            takes_fixes=not (output and output.suffix.lower() == ".mir"),
            is_written=bool(output),
        )
        functions = list(optimization.describe(combination, preference))
        progress("writing")
        written = []
        if write:
            what = write(optimization, combination, binutils_for(optimization, run.toolchain))
            written.append(f"{what}{_whose(combination, run.options)}.")
        if patch:
            written.append(_write_patch(patch, path, optimization, preference))
            written.append(_beyond_a_patch(functions, has_output=bool(output)))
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
        text = optimize_text(functions, preference, [*optimization.notes, *written])
        click.echo(text.encode(errors="replace"), nl=False)
