"""What the commands that take an INPUT share: their flags, reading it, finding its compilers, and refusing it."""

import gc
import io
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO, TypeVar, cast

import click

from rematviz.cli.gates import EXIT_REFUSED
from rematviz.compilers.discovery import find_clangs, find_llcs
from rematviz.compilers.process import stop_compilers
from rematviz.compilers.source import Language, Source, SourceOptions, processor_in
from rematviz.compilers.toolchain import Toolchain
from rematviz.inputs.amounts import parse_bytes
from rematviz.inputs.analysing import Run
from rematviz.inputs.kinds import Bitcode, Input, read_input
from rematviz.inputs.triton import is_in_a_cache, pack_folder
from rematviz.reports import printable, with_caret
from rematviz_engine import InputError, Options
from rematviz_engine.facade.catalog import DEFAULT_POLICY, POLICIES, Switch
from rematviz_engine.facade.running import Progress, is_llvm_ir, parse_target

_Command = TypeVar("_Command", bound=Callable[..., Any])


def input_options(auto_policy: str) -> Callable[[_Command], _Command]:
    """INPUT, and the flags that choose a target, a compiler, a function and a policy."""
    decorators = [
        click.argument("path", metavar="INPUT", type=click.Path(exists=True, allow_dash=True)),
        click.argument("clang_flags", metavar="[-- CLANG FLAGS...]", nargs=-1, type=click.UNPROCESSED),
        click.option("--target", metavar="CPU", help="Such as gfx90a. Default: the file's."),
        click.option("--triple", help="Such as amdgcn-amd-amdhsa. Default: the file's."),
        click.option("--features", help="Added to the file's, as by llc's -mattr."),
        click.option(
            "--policy",
            default=DEFAULT_POLICY,
            show_default=True,
            help=f"One of {', '.join(POLICIES)}. auto is {auto_policy}.",
        ),
        click.option("--enable", multiple=True, metavar="SWITCH", help=f"Repeatable: {', '.join(Switch)}."),
        click.option("--disable", multiple=True, metavar="SWITCH", help="Turn off a switch that the policy has."),
        click.option(
            "--llc",
            "llcs",
            multiple=True,
            type=click.Path(),
            envvar="REMATVIZ_LLC",
            help="A compiler. Of several, or by default of all found, the one that fits the input is used.",
        ),
        click.option(
            "--llc-flag", "llc_flags", multiple=True, metavar="FLAG", help="For the compiler, as --llc-flag=-NAME."
        ),
        click.option("--clang", metavar="PATH", envvar="REMATVIZ_CLANG", help="For source. Default: the newest found."),
        click.option(
            "--language", type=click.Choice(Language, case_sensitive=False), help="Of source. Default: by its name."
        ),
        click.option("--run-line", type=int, metavar="N", help="Follow this one of a test's llc commands."),
        click.option("--wave-size", type=int, help="32 or 64."),
        click.option("--lds", type=parse_bytes, metavar="BYTES", help="A work-group's total LDS, static and dynamic."),
        click.option("--work-group-size", type=int, metavar="N", help="Source and IR are rebuilt for this size."),
        click.option("--waves-per-eu", metavar="MIN[,MAX]", help="As the attribute amdgpu-waves-per-eu."),
        click.option("--goal", type=int, metavar="WAVES", help="Aim at this occupancy."),
        click.option("--forbid", multiple=True, metavar="REG", help="Never move this register."),
    ]

    def decorate(command: _Command) -> _Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def order_option(remark: str) -> Callable[[_Command], _Command]:
    return click.option(
        "--order",
        type=click.Choice(["auto", "as-is", "llc"]),
        default="auto",
        show_default=True,
        help=f"Where the instruction order comes from. {remark}",
    )


force_option = click.option("--force", multiple=True, metavar="REG", help="Move this register whatever the rules say.")


@contextmanager
def working_on(path: str) -> Iterator[Progress]:
    """Show progress, and end the command if the input is refused."""
    gc.disable()  # The engine builds millions of objects and no garbage worth collecting.
    try:
        with _stopping_cleanly(), _progress() as progress:
            yield progress
    except InputError as error:
        click.echo(_refusal("<stdin>" if path == "-" else path, error), err=True)
        sys.exit(EXIT_REFUSED)
    finally:
        gc.enable()
        gc.freeze()


@contextmanager
def _stopping_cleanly() -> Iterator[None]:
    """A signal must end the compilers too, and leave no copy of the input behind."""

    def stop(number: int, frame: object) -> None:
        stop_compilers()
        raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    earlier = {number: signal.signal(number, stop) for number in numbers}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def read_request(
    path: str,
    progress: Progress,
    *,
    clang_flags: tuple[str, ...],
    order: str,
    llcs: tuple[str, ...],
    clang: str | None,
    language: Language | None,
    **options: Any,
) -> tuple[Input, Run]:
    if clang_flags and not clang_flags[0].startswith("-"):
        raise click.UsageError(f"Give one input. Only flags for clang may follow it, and not {clang_flags[0]}.")
    given = _read_input(path, language)
    run = Run(
        options=with_target_of(clang_flags, Options(**options)),
        order=order,
        toolchain=_find_toolchain(given, order, llcs, clang),
        source_options=_source_options(path, given, language, clang_flags),
        progress=progress,
    )
    return given, run


def seekable(file: BinaryIO) -> BinaryIO:
    return file if file.seekable() else io.BytesIO(file.read())


def _read_input(path: str, language: Language | None) -> Input:
    try:
        if os.path.isdir(path) or is_in_a_cache(Path(path)):
            return read_input(io.BytesIO(pack_folder(Path(path))), "")
        with click.open_file(path, "rb") as file:
            return read_input(seekable(cast(BinaryIO, file)), os.path.basename(path), language)
    except OSError as error:
        raise InputError(f"It cannot be read: {error.strerror}.") from None


def with_target_of(clang_flags: tuple[str, ...], options: Options) -> Options:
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
    needs_clang = isinstance(given, Source | Bitcode) or (isinstance(given, str) and is_llvm_ir(given))
    clangs = find_clangs(clang, beside=llcs) if needs_clang else ()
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
