"""Find compilers: those named, or else every llc and clang of LLVM 19 on that has an AMDGPU target, and Triton's."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple, NoReturn, TypeVar

from platformdirs import user_cache_path

from rematviz.compilers.process import Tool, kill_group
from rematviz.compilers.toolchain import NAMING_FILES, Llc, build_id, files_of, is_script
from rematviz.ids import make_id
from rematviz_engine import InputError
from rematviz_engine.llvm.compiler import llvm_major

OLDEST_LLVM = 19

_PROBE_SECONDS = 20
_LLC_VERSION = re.compile(r"(AMD )?LLVM version (\d+\.\d[\w.]*)(?: (\(Triton [\w.+]+\)))?")
_CLANG_VERSION = re.compile(r"(AMD )?clang version (\d+\.\d[\w.]*)")
_AMDGPU_TARGET = re.compile(r"\bamd(gcn|gpu)\b")

_Tool = TypeVar("_Tool", bound=Tool)


def find_llcs(paths: Sequence[str] = (), beside: Sequence[Tool] = ()) -> tuple[Llc, ...]:
    """`beside` are clangs, whose own llc is a candidate even where PATH lacks it."""
    if paths:
        named = [_probe_llc(_locate(path)) or _refuse(path, "an llc") for path in paths]
        return _with_distinct_names(list({llc.command: llc for llc in named}.values()))
    folders = [Path(os.path.realpath(clang.command[0])).parent for clang in beside]
    found = _newest_of_each(map(_probe_llc, find_programs("llc", folders)))
    return (*found, *filter(None, [_tritons_llvm()]))


def find_clangs(path: str | None = None, beside: Sequence[str] = ()) -> tuple[Tool, ...]:
    """`beside` are the llcs that were named. A clang in the same folder is the same build."""
    if path:
        return (_probe_clang(_locate(path)) or _refuse(path, "a clang"),)
    folders = [Path(os.path.realpath(_locate(llc))).parent for llc in beside]
    return _newest_of_each(map(_probe_clang, find_programs("(amd)?clang", folders)))


def _locate(path: str) -> str:
    located = shutil.which(os.path.expanduser(path))
    return os.path.abspath(located or path)


def _refuse(path: str, kind: str) -> NoReturn:
    message = f"{path} is not {kind} with an AMDGPU target, or does not say so within {_PROBE_SECONDS} seconds."
    raise InputError(message, "no-compiler")


def find_programs(pattern: str, first: Sequence[Path]) -> list[str]:
    """With or without a version in their names: in those folders, then on PATH, then in ROCm."""
    roots = filter(None, (os.environ.get("ROCM_PATH"), "/opt/rocm"))
    in_rocm = [f"{root}/{place}" for root in roots for place in ("llvm/bin", "lib/llvm/bin")]
    folders = [*first, *map(Path, filter(os.path.isabs, [*os.get_exec_path(), *in_rocm]))]
    programs: dict[str, str] = {}
    for folder in folders:
        with suppress(OSError):
            for name in sorted(
                filter(re.compile(rf"{pattern}(-[\d.]+)?").fullmatch, os.listdir(folder))
            ):
                programs.setdefault(os.path.realpath(folder / name), str(folder / name))
    return list(programs.values())


def _newest_of_each(probed: Iterable[_Tool | None]) -> tuple[_Tool, ...]:
    """The first found of each version, newest first."""
    by_version: dict[str, _Tool] = {}
    for tool in probed:
        if tool and llvm_major(tool.version) >= OLDEST_LLVM:
            by_version.setdefault(tool.version, tool)
    return tuple(sorted(by_version.values(), key=_version_numbers, reverse=True))


def _version_numbers(tool: Tool) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", tool.version)]


def _with_distinct_names(llcs: list[Llc]) -> tuple[Llc, ...]:
    """Builds of one version are told apart by where their paths part, as `base` and `patched`."""

    def renamed(llc: Llc) -> Llc:
        paths = [other.command[0] for other in llcs if other.version == llc.version]
        if len(paths) == 1:
            return llc
        tails = {path: Path(path).relative_to(os.path.commonpath(paths)) for path in paths}
        own = tails[llc.command[0]]
        is_first_part_enough = len({tail.parts[0] for tail in tails.values()}) == len(paths)
        return replace(
            llc, version=f"{llc.version} ({own.parts[0] if is_first_part_enough else own})"
        )

    return tuple(map(renamed, llcs))


class _Answer(NamedTuple):
    said: str
    files: tuple[str, ...]
    build_id: str


def _ask(command: Sequence[str], program: str) -> _Answer:
    """The answer is kept for as long as no file of the program changes, as some take a second to load."""
    loading = [os.environ.get(name, "") for name in ("LD_LIBRARY_PATH", "LD_PRELOAD")]
    kept = (
        user_cache_path("rematviz")
        / f"compiler-{make_id(*map(os.fsencode, [*command, program, *loading]))}"
    )
    with suppress(OSError, ValueError, TypeError):
        said, files, kept_id = json.loads(kept.read_bytes())
        if build_id(files) == kept_id:
            return _Answer(said, tuple(files), kept_id)
    said, loaders_log = _run_briefly(command)
    if not said:
        return _Answer("", (), "")
    files = files_of(program, loaders_log)
    answer = _Answer(said, files, build_id(files))
    with suppress(OSError):
        if not is_script(program):  # A script may run another program each time.
            kept.parent.mkdir(parents=True, exist_ok=True)
            kept.write_text(json.dumps(answer), encoding="ascii")
    return answer


def _run_briefly(command: Sequence[str]) -> tuple[str, str]:
    """Its output and its messages. There are none if it fails or hangs."""
    with suppress(OSError), tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            command,
            env=os.environ | NAMING_FILES,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=log,
            start_new_session=True,
        )
        timer = threading.Timer(_PROBE_SECONDS, kill_group, [process])
        timer.start()
        try:
            status = process.wait()
        finally:
            timer.cancel()
            kill_group(process)
        if status == 0:
            output.seek(0)
            log.seek(0)
            return output.read().decode(errors="replace"), os.fsdecode(log.read())
    return "", ""


def _probe_llc(program: str) -> Llc | None:
    return _read_llc_version((program,), _ask((program, "--version"), program))


def _read_llc_version(command: tuple[str, ...], answer: _Answer) -> Llc | None:
    found = _LLC_VERSION.search(answer.said)
    if not found or not _AMDGPU_TARGET.search(answer.said):
        return None
    vendor, number, carrier = found.groups(default="")
    return Llc(
        command, f"{vendor}LLVM {number} {carrier}".strip(), answer.build_id, files=answer.files
    )


def _probe_clang(program: str) -> Tool | None:
    answer = _ask((program, "--version"), program)
    found = _CLANG_VERSION.search(answer.said)
    if not found or not _AMDGPU_TARGET.search(_ask((program, "-print-targets"), program).said):
        return None
    return Tool(
        (program,), f"{found[1] or ''}clang {found[2]}", answer.build_id, files=answer.files
    )


def _tritons_llvm() -> Llc | None:
    spec = find_spec("triton")
    if spec is None or spec.origin is None:
        return None
    command = (sys.executable, "-P", str(Path(__file__).with_name("triton_llc.py")))
    return _read_llc_version(command, _ask((*command, "--version"), spec.origin))
