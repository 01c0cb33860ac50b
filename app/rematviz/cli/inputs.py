"""What the commands that take an INPUT share: its flags, its compilers and its refusal."""

import gc
import io
import os
import signal
import sys
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO, Literal, TypeVar, cast, get_args, get_origin

import click

from rematviz.cli.completion import among
from rematviz.cli.gates import EXIT_REFUSED
from rematviz.commands import NAMES_OF, flag_of, help_of
from rematviz.compilers.clang import Folders, Source, processor_in
from rematviz.compilers.discovery import find_clangs, find_llcs
from rematviz.compilers.process import stop_compilers
from rematviz.compilers.toolchain import Toolchain
from rematviz.inputs.kinds import AssemblyText, Binary, Bitcode, Input, read_input
from rematviz.inputs.run import Run
from rematviz.inputs.text import parse_bytes
from rematviz.inputs.triton import is_in_a_cache, pack_folder
from rematviz.render.report import printable, with_caret
from rematviz_engine import InputError, Options
from rematviz_engine.errors import invalid_option
from rematviz_engine.mir.forms import is_llvm_ir
from rematviz_engine.options.options import ABOUT, OPTION_TYPES, Language, Names, parse_target
from rematviz_engine.pipeline.upload import Progress

_Command = TypeVar("_Command", bound=Callable[..., Any])


ONLY_FOR_ANALYZE = ("after_checks", "follow_compiler", "replay", "already_scheduled", "versions")


def input_options(without: Collection[str] = (), **helps: str) -> Callable[[_Command], _Command]:
    """INPUT, the compilers, and a flag for each of `Options`. `helps` add to what those say."""
    flagged = (name for name in ABOUT if name not in (*without, "compiler", "clang_flags"))
    decorators = [
        click.argument("path", metavar="INPUT", type=click.Path(exists=True, allow_dash=True)),
        click.argument(
            "clang_flags", metavar="[-- CLANG FLAGS...]", nargs=-1, type=click.UNPROCESSED
        ),
        *(_flag(name, helps.get(name, "")) for name in flagged),
        click.option(
            "--llc",
            "llcs",
            multiple=True,
            type=click.Path(),
            envvar="REMATVIZ_LLC",
            help="A compiler. Of several, or by default of all found, the one that fits the input is used.",
        ),
        click.option(
            "--clang",
            metavar="PATH",
            type=click.Path(readable=False),
            envvar="REMATVIZ_CLANG",
            help="For source. Default: the newest found.",
        ),
    ]

    def decorate(command: _Command) -> _Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _flag(option: str, more_help: str) -> Callable[[_Command], _Command]:
    kind = OPTION_TYPES[option]
    return click.option(
        flag_of(option),
        option,
        type=parse_bytes if option == "lds" else _flag_type(kind),
        default=getattr(Options(), option),
        is_flag=kind is bool,
        multiple=kind == Names,
        metavar=ABOUT[option].metavar,
        help=f"{help_of(option)} {more_help}",
        shell_complete=among(NAMES_OF[option]) if option in NAMES_OF else None,
    )


def _flag_type(kind: Any) -> Any:
    if get_origin(kind) is Literal:
        return click.Choice(get_args(kind), case_sensitive=False)
    return _flag_type(get_args(kind)[0]) if get_args(kind) else kind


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

    numbers = (
        (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        if threading.current_thread() is threading.main_thread()
        else ()
    )
    heeded = (
        number for number in numbers if signal.getsignal(number) is not signal.SIG_IGN
    )  # as under nohup
    earlier = {number: signal.signal(number, stop) for number in heeded}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def read_request(
    path: str, progress: Progress, *, llcs: tuple[str, ...], clang: str | None, **chosen: Any
) -> tuple[Input, Run]:
    options = Options(**chosen)
    if stray := next((word for word in options.clang_flags[:1] if not word.startswith("-")), None):
        raise click.UsageError(
            f"Give one input. Only flags for clang may follow it, and not {stray}."
        )
    given = _read_input(path, options.language)
    folders = Folders(os.path.abspath(os.path.dirname(path)), os.getcwd())
    return given, Run(
        options=with_clangs_target(options),
        toolchain=_toolchain_for(given, options.order, llcs, clang),
        folders=folders if isinstance(given, Source) else Folders(),
        progress=progress,
    )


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


def with_clangs_target(options: Options) -> Options:
    named = processor_in(options.clang_flags)
    if named and options.target and parse_target(named) != parse_target(options.target):
        raise invalid_option(f"--target is {options.target}, but the flags for clang name {named}.")
    return replace(options, target=options.target or named)


def _toolchain_for(given: Input, order: str, llcs: tuple[str, ...], clang: str | None) -> Toolchain:
    """Only what the input needs, as each compiler must be started to learn what it is."""
    needs_clang = isinstance(given, Source | Bitcode) or (
        isinstance(given, str) and is_llvm_ir(given)
    )
    if isinstance(given, Binary | AssemblyText) or (order == "as-is" and isinstance(given, str)):
        return Toolchain(reads_local_files=True)
    return find_toolchain(order, llcs, clang, needs_clang)


def find_toolchain(
    order: str, llcs: Sequence[str], clang: str | None, needs_clang: bool
) -> Toolchain:
    clangs = find_clangs(clang, beside=llcs) if needs_clang else ()
    found = find_llcs(llcs, beside=clangs)
    if order == "llc" and not found:
        raise InputError(
            "No llc with an AMDGPU target was found. Name one with --llc, or use --order as-is."
        )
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


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
