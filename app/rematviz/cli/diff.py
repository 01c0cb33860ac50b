"""`rematviz diff`: which functions of many files change between two sets of flags."""

import os
import re
import shlex
import sys
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any

import click
import orjson

from rematviz.cli.analyze import analyze
from rematviz.cli.gates import EXIT_FAILED_CHECK, EXIT_REFUSED
from rematviz.cli.reading import with_target_of, working_on
from rematviz.compilers.discovery import find_clangs, find_llcs
from rematviz.compilers.source import SourceOptions
from rematviz.compilers.toolchain import Toolchain
from rematviz.inputs.kinds import source_name
from rematviz_engine import InputError, Options
from rematviz_engine.facade.running import check_choices

if TYPE_CHECKING:
    from rematviz.diffs.result import Diff
    from rematviz.diffs.sides import Side

_OPTION_NAMES = {field.name for field in fields(Options)} - {"versions"}
_HOLDS_IR = re.compile(r"\.(ll|bc)(\.\w+)?$")
_OTHER_CHOICES = {"path", "clang_flags", "order", "llcs", "clang", "language"}


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(exists=True))
@click.option("--old", default="", metavar="'FLAGS'", help="Those of analyze, such as '--llc base/llc'.")
@click.option("--new", default="", metavar="'FLAGS'", help="Such as '--llc patched/llc' or '--enable multi-region'.")
@click.option("--both", default="", metavar="'FLAGS'", help="For both sides, such as '--target gfx90a'.")
@click.option(
    "--base",
    type=click.Path(exists=True, file_okay=False),
    help="The old side reads each PATH below this folder, such as a worktree of the base commit.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@click.option("--markdown", is_flag=True, help="Print it as a comment for a pull request.")
@click.option(
    "--fail-on-worse", is_flag=True, help="Exit with 1 only if a function breaks, loses waves or spills more."
)
@click.option("--open", "opens", is_flag=True, help="Show the result in the browser too.")
def diff(
    paths: tuple[str, ...],
    old: str,
    new: str,
    both: str,
    base: str | None,
    as_json: bool,
    markdown: bool,
    fail_on_worse: bool,
    opens: bool,
) -> None:
    """List the functions that change between two sets of flags, largest effect first.

    A PATH is any input of analyze, or a folder or an archive of MIR, IR, bitcode, HIP, OpenCL and Triton kernels.
    Exits with 1 when something changed; failing that, with 2 when something could not be compared, or is on one
    side only.
    """
    from rematviz.cli.diff_pool import run_diff
    from rematviz.diffs.files import files_at, pair_files
    from rematviz.diffs.report import diff_markdown, diff_text
    from rematviz.diffs.request import DiffRequest
    from rematviz.diffs.sides import Sides

    if as_json and markdown:
        raise click.UsageError("Choose one of --json and --markdown.")
    if base and any(os.path.isabs(path) for path in paths):
        raise click.UsageError("With --base, each PATH must be relative, so that it names a file in both trees.")
    with working_on("rematviz diff") as progress:
        files = pair_files(files_at(paths), files_at(paths, base) if base else None)
        needs_clang = any(source_name(file.name) or _HOLDS_IR.search(file.name) for file in files)
        old_side = replace(_side("--old", old, both, needs_clang), tree=base)
        sides = Sides(old_side, _side("--new", new, both, needs_clang))
        request = DiffRequest(files, sides, attempt=os.urandom(16).hex())  # A path's content is no part of the id.
        result, output = request.conclude(run_diff(request.of_files(keeps_analyses=opens), progress))
    if as_json:
        click.echo(orjson.dumps(result))
    else:
        click.echo((diff_markdown(result) if markdown else diff_text(result)).encode(), nl=False)
    if opens:
        from rematviz.cli.opening import store_and_open

        llcs = [*sides.old.llc_paths, *sides.new.llc_paths]
        store_and_open("diffs", request.id, output, list(dict.fromkeys(llcs)), clang=None)
    sys.exit(_status(result, fail_on_worse))


def _status(result: "Diff", fail_on_worse: bool) -> int:
    from rematviz.diffs.summing import is_paired

    if any(not fail_on_worse or entry["direction"] in ("worse", "mixed") for entry in result["changed"]):
        return EXIT_FAILED_CHECK
    return EXIT_REFUSED if result["failed"] or not all(map(is_paired, result["changed"])) else 0


def _side(name: str, own: str, shared: str, needs_clang: bool) -> "Side":
    from rematviz.diffs.sides import Side
    from rematviz.jobs.request import AnalysisRequest

    chosen = _parse(name, own, shared)
    flags, llcs = chosen["clang_flags"], chosen["llcs"]
    try:
        options = with_target_of(flags, Options(**{name: chosen[name] for name in _OPTION_NAMES}))
        check_choices(options)
        clangs = find_clangs(chosen["clang"], beside=llcs) if needs_clang or chosen["language"] else ()
        toolchain = Toolchain(find_llcs(llcs, beside=clangs), clangs, reads_local_files=True)
        if chosen["order"] == "llc" and not toolchain.llcs:
            raise InputError("No llc with an AMDGPU target was found. Name one with --llc, or use --order as-is.")
    except InputError as error:
        raise click.UsageError(f"In {name}: {error.message}") from None
    source_options = SourceOptions(chosen["language"], flags)
    asked = AnalysisRequest(b"", None, "", options, chosen["order"], toolchain, source_options)
    return Side(asked, llcs, chosen["clang"])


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
    if stray := next((word for word in chosen["clang_flags"][:1] if not word.startswith("-")), None):
        raise click.UsageError(f"In {name}: {stray} is no flag. A compiler is named as '--llc {stray}'.")
    for parameter in analyze.params:
        if parameter.name not in _OPTION_NAMES | _OTHER_CHOICES and chosen.get(parameter.name or ""):
            raise click.UsageError(f"In {name}: {parameter.opts[0]} does not choose how a file is analysed.")
    return chosen


def _split(flags: str) -> tuple[list[str], list[str]]:
    """Those for rematviz, and those for clang."""
    words = shlex.split(flags)
    cut = words.index("--") if "--" in words else len(words)
    return words[:cut], words[cut + 1 :]
