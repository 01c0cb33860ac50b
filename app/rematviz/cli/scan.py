"""`rematviz scan`: rank every kernel of a project, and gate it."""

import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import click

from rematviz.cli.completion import among
from rematviz.cli.gates import (
    EXIT_REFUSED,
    Complaint,
    fails,
    spill_complaints,
    unjudged,
    waves_complaints,
)
from rematviz.cli.inputs import find_toolchain, usable_cores, with_clangs_target, working_on
from rematviz.commands import NAMES_OF
from rematviz.compilers.toolchain import Toolchain
from rematviz.files import check_output_file, replace_file
from rematviz.ids import make_id
from rematviz.jobs.job import JobLimits, Output
from rematviz.render.document import Items, Lead, printable, to_markdown, to_text
from rematviz.render.scan import MOST_IN_A_COMMENT, scan_blocks
from rematviz.scan.cache import ReadingCache
from rematviz.scan.database import project_of_database
from rematviz.scan.job import ReadUnits, parts_of, sum_up
from rematviz.scan.reading import Reading, read_unit
from rematviz.scan.units import Project, Unit, needs_compilers, project_at
from rematviz.store.format import SCAN_PART, unpack
from rematviz_engine.errors import InputError
from rematviz_engine.explain.text import listed, plural
from rematviz_engine.options.options import Options
from rematviz_engine.pipeline.upload import Progress, check_choices
from rematviz_engine.record.codec import to_json
from rematviz_engine.scan import budget as budgets
from rematviz_engine.scan.result import Kernel, Scan, Skipped

MOST_ON_A_TERMINAL = 40


class Scanned(NamedTuple):
    name: str
    project: Project
    scan: Scan


class _WithClangFlags(click.Command):
    """Click would take what follows `--` for more paths."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        cut = args.index("--") if "--" in args else len(args)
        ctx.meta["clang_flags"] = tuple(args[cut + 1 :])
        return super().parse_args(ctx, args[:cut])


@click.command(cls=_WithClangFlags)
@click.argument(
    "paths",
    metavar="PATH... [-- CLANG FLAGS...]",
    nargs=-1,
    required=True,
    type=click.Path(exists=True),
)
@click.option("--json", "as_json", is_flag=True, help="Print every kernel as JSON.")
@click.option("--markdown", is_flag=True, help="Print the worst as a comment for a pull request.")
@click.option("--open", "opens", is_flag=True, help="Show the result in the browser too.")
@click.option(
    "--target",
    metavar="CPU",
    shell_complete=among(NAMES_OF["target"]),
    help="Build source for this, and leave out other targets.",
)
@click.option(
    "--clang",
    metavar="PATH",
    type=click.Path(readable=False),
    envvar="REMATVIZ_CLANG",
    help="Build all source with this.",
)
@click.option(
    "--llc", "llcs", multiple=True, type=click.Path(), envvar="REMATVIZ_LLC", help="For IR and MIR."
)
@click.option(
    "--fail-under", type=int, metavar="WAVES", help="Exit with 1 if a kernel runs at fewer waves."
)
@click.option("--fail-on-spill", is_flag=True, help="Exit with 1 if a kernel spills.")
@click.option(
    "--budget",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Exit with 1 if a kernel is worse than its line in this file, or spills and has none.",
)
@click.option(
    "--write-budget",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write each kernel's waves, spills and scratch to this file.",
)
@click.pass_context
def scan(
    context: click.Context,
    paths: tuple[str, ...],
    as_json: bool,
    markdown: bool,
    opens: bool,
    target: str | None,
    clang: str | None,
    llcs: tuple[str, ...],
    fail_under: int | None,
    fail_on_spill: bool,
    budget: Path | None,
    write_budget: Path | None,
) -> None:
    """\b
      rematviz scan build/libkernels.so
      rematviz scan build/compile_commands.json --budget kernels.budget

    Rank the kernels of a project, with the worst first.

    A PATH is a library, a program, an object, assembly, a compile_commands.json, a Triton cache,
    any input of analyze, or a folder of such files.

    It exits with 1 when a gate fails. It exits with 2 when no kernel was read, or when a gate could
    not judge something.
    """
    if as_json and markdown:
        raise click.UsageError("Choose one of --json and --markdown.")
    with working_on(str(budget)):
        allowed = budgets.read_budget(budget.read_text("utf-8-sig", "replace")) if budget else None
    with working_on("rematviz scan") as progress:
        for path in paths if write_budget else ():
            check_output_file(write_budget or Path(), path)
        options = with_clangs_target(
            Options(target=target, clang_flags=context.meta["clang_flags"])
        )
        scanned = scan_paths(paths, options, llcs, clang, progress)
    result = scanned.scan
    complaints = list(_complaints(result, fail_under, fail_on_spill, allowed))
    said = [f"{_place_of(kernel)}: {complaint.text}" for kernel, complaint in complaints]

    if as_json:
        click.echo(to_json(result))
    elif markdown:
        verdict = [Lead(f"The gate does not pass: {plural(len(said), 'finding')}.")] if said else []
        blocks = [
            *verdict,
            Items(said[:MOST_IN_A_COMMENT]),
            *scan_blocks(result, MOST_IN_A_COMMENT),
        ]
        click.echo(to_markdown(*blocks).encode(), nl=False)
    else:
        most = MOST_ON_A_TERMINAL if sys.stdout.isatty() else None
        click.echo(to_text(*scan_blocks(result, most)).encode(), nl=False)
    if opens and result.kernels:
        open_scan(scanned, llcs, clang)

    statuses = {complaint.status for _, complaint in complaints}
    for line in said:
        click.echo(printable(line), err=True)
    is_gated = fail_under is not None or fail_on_spill or budget or write_budget
    if not result.kernels or (is_gated and result.skipped):
        statuses.add(EXIT_REFUSED)
        for each in result.skipped[:MOST_ON_A_TERMINAL]:
            click.echo(printable(f"{each.file}: it cannot be judged. {each.reason}"), err=True)
        if write_budget or not result.skipped:
            click.echo("No budget was written." if write_budget else result.message, err=True)
    elif write_budget and statuses:
        click.echo("No budget was written, since a gate did not pass.", err=True)
    elif write_budget:
        with working_on("rematviz scan"):
            replace_file(write_budget, budgets.write_budget(result.kernels).encode())
    sys.exit(min(statuses, default=0))


def _place_of(kernel: Kernel) -> str:
    return " ".join(
        filter(None, (kernel.label, kernel.variant, f"({kernel.target}, {kernel.file})"))
    )


def _complaints(
    result: Scan, fewest_waves: int | None, forbids_spills: bool, allowed: budgets.Budget | None
) -> Iterator[tuple[Kernel, Complaint]]:
    for kernel in result.kernels:
        if fewest_waves is not None:
            yield from ((kernel, each) for each in waves_complaints(kernel.built, fewest_waves))
        if forbids_spills:
            yield from ((kernel, each) for each in spill_complaints(kernel.built))
    if allowed is not None:
        verdict = budgets.check_budget(result.kernels, allowed)
        yield from ((kernel, fails(text)) for kernel, text in verdict.breaches)
        yield from ((kernel, unjudged(text)) for kernel, text in verdict.unjudged)
        if verdict.unused:
            names = listed([f"{key.name} on {key.target}" for key in verdict.unused], most=5)
            click.echo(
                printable(f"The budget names {names}, which the scan did not find."), err=True
            )
        if len(verdict.unused) == len(allowed) and result.kernels:
            yield (
                result.kernels[0],
                unjudged("The budget has no line for any kernel that was read."),
            )


def scan_paths(
    paths: Sequence[str],
    options: Options,
    llcs: Sequence[str],
    clang: str | None,
    progress: Progress,
) -> Scanned:
    check_choices(options)
    progress("looking for files")
    limits = JobLimits()
    like = Unit("", b"", options, Toolchain(reads_local_files=True))
    project = Project()
    for path in dict.fromkeys(paths):
        if path.endswith(".json") and os.path.isfile(path):
            project.add(project_of_database(path, like, clang))
            continue
        try:
            found = project_at(path, like, limits.unpacked_bytes)
        except (InputError, OSError) as error:
            found = Project(skipped=[Skipped(path, str(error))])
        if needs_compilers(found.units):
            toolchain = find_toolchain(options.order, llcs, clang, needs_clang=True)
            found.units = [replace(unit, toolchain=toolchain) for unit in found.units]
        if not found.units and not found.skipped:
            found.skipped.append(Skipped(path, "It holds no file that rematviz reads."))
        project.add(found)
    scanned = sum_up(project, _read_units(project.units, limits, progress))
    return Scanned(", ".join(paths), project, scanned)


def _read_units(units: Sequence[Unit], limits: JobLimits, progress: Progress) -> list[Reading]:
    started = time.time()
    cache = ReadingCache()
    readings = [cache.find(unit) for unit in units]
    missing = [place for place, reading in enumerate(readings) if reading is None]
    fresh = _read_on_every_core([units[place] for place in missing], limits, progress)
    cache = ReadingCache()
    for place, reading in zip(missing, fresh, strict=True):
        cache.keep(units[place], reading, started)
        readings[place] = reading
    return [reading for reading in readings if reading is not None]


def _read_on_every_core(units: list[Unit], limits: JobLimits, progress: Progress) -> list[Reading]:
    if len(units) <= 1:  # Starting a worker would take longer than it saves.
        progress("reading")
        return [read_unit(unit, limits) for unit in units]
    import asyncio  # These are slow to import.

    from rematviz.jobs.pool import Pool

    with closing(Pool(min(usable_cores(), len(units)), limits)) as pool:
        output = asyncio.run(pool.run(ReadUnits(units), None, progress))
    assert isinstance(output, Output)
    return unpack(output.parts[SCAN_PART], list[Reading])


def open_scan(
    scanned: Scanned, llcs: Sequence[str], clang: str | None, against: Scanned | None = None
) -> None:
    from rematviz.cli.opening import store_and_open  # slow to import

    id, earlier = (make_id(os.urandom(16)) for _ in range(2))
    others = {earlier: parts_of(*against)} if against else {}
    output = Output(parts_of(*scanned), others)
    store_and_open("scans", id, output, llcs, clang, f"against={earlier}" if against else "")
