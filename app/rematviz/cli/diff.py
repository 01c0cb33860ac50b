"""`rematviz diff`: which functions of many files change between two sets of flags."""

import asyncio
import os
import re
import shlex
import sys
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import click

from rematviz.cli.analyze import analyze
from rematviz.cli.completion import among
from rematviz.cli.gates import EXIT_FAILED_CHECK, EXIT_REFUSED
from rematviz.cli.inputs import find_toolchain, usable_cores, with_clangs_target, working_on
from rematviz.cli.scan import MOST_ON_A_TERMINAL, open_scan, scan_paths
from rematviz.commands import NAMES_OF
from rematviz.compare.diff import DiffJob, StoredDiff, is_paired
from rematviz.compare.files import files_at, left_out, pair_files
from rematviz.compare.result import Diff
from rematviz.compare.sides import Side, Sides
from rematviz.ids import make_id
from rematviz.inputs.kinds import source_name
from rematviz.jobs.analyze import AnalysisJob
from rematviz.jobs.job import JobLimits, Output
from rematviz.jobs.pool import Pool
from rematviz.render.diff import diff_markdown, diff_text
from rematviz.render.document import to_markdown, to_text
from rematviz.render.scan import MOST_IN_A_COMMENT, diff_blocks
from rematviz.store.format import DIFF_PART, unpack
from rematviz_engine import InputError, Options
from rematviz_engine.options.options import ABOUT
from rematviz_engine.pipeline.upload import check_choices
from rematviz_engine.record.codec import to_json
from rematviz_engine.scan.changes import compare_scans

_OPTION_NAMES = set(ABOUT) - {"versions", "compiler"}
_HOLDS_IR = re.compile(r"\.(ll|bc)(\.\w+)?$")
_OTHER_CHOICES = {"path", "llcs", "clang"}


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(exists=True))
@click.option(
    "--old", default="", metavar="'FLAGS'", help="Those of analyze, such as '--llc base/llc'."
)
@click.option(
    "--new",
    default="",
    metavar="'FLAGS'",
    help="Such as '--llc patched/llc' or '--enable multi-region'.",
)
@click.option(
    "--both", default="", metavar="'FLAGS'", help="For both sides, such as '--target gfx90a'."
)
@click.option(
    "--base",
    type=click.Path(exists=True, file_okay=False),
    help="The old side reads each PATH below this folder, such as a worktree of the base commit.",
)
@click.option(
    "--against",
    metavar="OLD",
    type=click.Path(exists=True),
    help="Compare the built kernels of PATH with those of OLD. Each is what scan takes.",
)
@click.option(
    "--target",
    metavar="CPU",
    shell_complete=among(NAMES_OF["target"]),
    help="Short for --both '--target CPU'.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@click.option("--markdown", is_flag=True, help="Print it as a comment for a pull request.")
@click.option(
    "--fail-on-worse",
    is_flag=True,
    help="Exit with 1 only if a function breaks, loses waves or spills more.",
)
@click.option("--open", "opens", is_flag=True, help="Show the result in the browser too.")
def diff(
    paths: tuple[str, ...],
    old: str,
    new: str,
    both: str,
    base: str | None,
    against: str | None,
    target: str | None,
    as_json: bool,
    markdown: bool,
    fail_on_worse: bool,
    opens: bool,
) -> None:
    """\b
      rematviz diff tests/ --old '--llc base/llc' --new '--llc patched/llc'
      rematviz diff build/libkernels.so --against main/libkernels.so

    List the functions that change between two compilers, two sets of flags or two builds, with the
    largest effect first.

    A PATH is any input of analyze, or a folder or an archive of MIR, IR, bitcode, HIP, OpenCL and
    Triton kernels.

    It exits with 1 when something changed. If nothing did, it exits with 2 when something could not
    be compared, or is on one side only.
    """

    if as_json and markdown:
        raise click.UsageError("Choose one of --json and --markdown.")
    both = f"{shlex.join(['--target', target])} {both}" if target else both
    if against:
        if base:
            raise click.UsageError("Choose one of --base and --against.")
        form = "json" if as_json else "markdown" if markdown else "text"
        flags = _parse("--old", old, both), _parse("--new", new, both)
        sys.exit(_diff_projects(against, paths, *flags, form, fail_on_worse, opens))
    if base and any(os.path.isabs(path) for path in paths):
        raise click.UsageError(
            "With --base, each PATH must be relative, so that it names a file in both trees."
        )
    with working_on("rematviz diff") as progress:
        versions = files_at(paths), files_at(paths, base) if base else None
        files = pair_files(*versions)
        needs_clang = any(source_name(file.name) or _HOLDS_IR.search(file.name) for file in files)
        old_side = replace(_side("--old", old, both, needs_clang), tree=base)
        sides = Sides(old_side, _side("--new", new, both, needs_clang))
        job = DiffJob(
            make_id(os.urandom(16)), files, sides, left_out(*versions), keeps_analyses=opens
        )
        with closing(Pool(min(usable_cores(), len(files)), JobLimits())) as pool:
            output = asyncio.run(pool.run(job, None, progress))
    assert isinstance(output, Output)
    result = unpack(output.parts[DIFF_PART], StoredDiff).diff
    if as_json:
        click.echo(to_json(result))
    else:
        click.echo((diff_markdown(result) if markdown else diff_text(result)).encode(), nl=False)
    if opens:
        from rematviz.cli.opening import store_and_open

        llcs = [*sides.old.llc_paths, *sides.new.llc_paths]
        store_and_open("diffs", job.id, output, list(dict.fromkeys(llcs)), clang=None)
    sys.exit(_status(result, fail_on_worse))


def _diff_projects(
    old_path: str,
    new_paths: Sequence[str],
    old_flags: dict[str, Any],
    new_flags: dict[str, Any],
    form: str,
    fail_on_worse: bool,
    opens: bool,
) -> int:
    with working_on("rematviz diff") as progress:
        old, new = (
            scan_paths(paths, _options_of(chosen), chosen["llcs"], chosen["clang"], progress)
            for paths, chosen in (([old_path], old_flags), (new_paths, new_flags))
        )
        result = compare_scans(old.scan, new.scan)
    if form == "json":
        click.echo(to_json(result))
    elif form == "markdown":
        click.echo(to_markdown(*diff_blocks(result, MOST_IN_A_COMMENT)).encode(), nl=False)
    else:
        most = MOST_ON_A_TERMINAL if sys.stdout.isatty() else None
        click.echo(to_text(*diff_blocks(result, most)).encode(), nl=False)
    if opens and old.scan.kernels and new.scan.kernels:
        open_scan(new, new_flags["llcs"], new_flags["clang"], against=old)
    if result.counts["hurt"] or (result.changed and not fail_on_worse):
        return EXIT_FAILED_CHECK
    is_partial = result.skipped or result.counts["new"] or result.counts["gone"]
    return EXIT_REFUSED if is_partial or not new.scan.kernels else 0


def _options_of(chosen: dict[str, Any]) -> Options:
    return with_clangs_target(Options(**{name: chosen[name] for name in _OPTION_NAMES}))


def _status(result: Diff, fail_on_worse: bool) -> int:

    if any(not fail_on_worse or entry.direction in ("worse", "mixed") for entry in result.changed):
        return EXIT_FAILED_CHECK
    return EXIT_REFUSED if result.failed or not all(map(is_paired, result.changed)) else 0


def _side(name: str, own: str, shared: str, needs_clang: bool) -> Side:

    chosen = _parse(name, own, shared)
    llcs, clang = chosen["llcs"], chosen["clang"]
    try:
        options = _options_of(chosen)
        check_choices(options)
        toolchain = find_toolchain(
            options.order, llcs, clang, needs_clang or bool(options.language)
        )
    except InputError as error:
        raise click.UsageError(f"In {name}: {error.message}") from None
    return Side(AnalysisJob(b"", None, "", options, toolchain=toolchain), llcs, clang)


def _parse(name: str, own: str, shared: str) -> dict[str, Any]:
    """A side's own flags come after the shared ones, and so win."""
    try:
        ours, theirs = _split(own), _split(shared)
        words = ["-", *theirs[0], *ours[0], "--", *theirs[1], *ours[1]]
        with analyze.make_context(name, words) as context:
            chosen = context.params
    except (ValueError, click.ClickException) as error:
        message = error.format_message() if isinstance(error, click.ClickException) else f"{error}."
        raise click.UsageError(f"In {name}: {message}") from None
    if stray := next(
        (word for word in chosen["clang_flags"][:1] if not word.startswith("-")), None
    ):
        raise click.UsageError(
            f"In {name}: {stray} is no flag. A compiler is named as '--llc {stray}'."
        )
    for parameter in analyze.params:
        if parameter.name not in _OPTION_NAMES | _OTHER_CHOICES and chosen.get(
            parameter.name or ""
        ):
            raise click.UsageError(
                f"In {name}: {parameter.opts[0]} does not choose how a file is analysed."
            )
    return chosen


def _split(flags: str) -> tuple[list[str], list[str]]:
    """Those for rematviz, and those for clang."""
    words = shlex.split(flags)
    cut = words.index("--") if "--" in words else len(words)
    return words[:cut], words[cut + 1 :]
