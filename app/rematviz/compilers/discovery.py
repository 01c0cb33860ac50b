"""Find compilers: those named, or else every llc and clang of LLVM 19 on that has an AMDGPU target, and Triton's."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import NoReturn, TypeVar

from platformdirs import user_cache_path

from rematviz.compilers.llc import Llc
from rematviz.compilers.process import Tool
from rematviz.ids import make_id
from rematviz_engine import InputError
from rematviz_engine.facade.running import llvm_major

OLDEST_LLVM = 19

_PROBE_SECONDS = 120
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
    raise InputError(f"{path} is not {kind} with an AMDGPU target.", "no-compiler")


def find_programs(pattern: str, first: Sequence[Path]) -> list[str]:
    """With or without a version in their names: in those folders, then on PATH, then in ROCm."""
    roots = filter(None, (os.environ.get("ROCM_PATH"), "/opt/rocm"))
    in_rocm = [f"{root}/{place}" for root in roots for place in ("llvm/bin", "lib/llvm/bin")]
    folders = [*first, *map(Path, filter(os.path.isabs, [*os.get_exec_path(), *in_rocm]))]
    programs: dict[str, str] = {}
    for folder in folders:
        with suppress(OSError):
            for name in sorted(filter(re.compile(rf"{pattern}(-[\d.]+)?(\.exe)?").fullmatch, os.listdir(folder))):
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
        return replace(llc, version=f"{llc.version} ({own.parts[0] if is_first_part_enough else own})")

    return tuple(map(renamed, llcs))


def _output_of(*command: str) -> str:
    try:
        finished = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PROBE_SECONDS, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    return finished.stdout.decode(errors="replace")


def _build_id(program: str | Path) -> str:
    status = os.stat(program)
    return make_id(f"{os.path.realpath(program)} {status.st_size} {status.st_mtime_ns}".encode())


def _probe_llc(program: str) -> Llc | None:
    return _read_llc_version((program,), _output_of(program, "--version"), program)


def _read_llc_version(command: tuple[str, ...], said: str, file: str | Path) -> Llc | None:
    found = _LLC_VERSION.search(said)
    if not found or not _AMDGPU_TARGET.search(said):
        return None
    vendor, number, carrier = found.groups(default="")
    return Llc(command, f"{vendor}LLVM {number} {carrier}".strip(), _build_id(file))


def _probe_clang(program: str) -> Tool | None:
    found = _CLANG_VERSION.search(_output_of(program, "--version"))
    if not found or not _AMDGPU_TARGET.search(_output_of(program, "-print-targets")):
        return None
    return Tool((program,), f"{found[1] or ''}clang {found[2]}", _build_id(program))


def _tritons_llvm() -> Llc | None:
    """Asking it means loading half a gigabyte, so its answer is kept for as long as it stays installed."""
    spec = find_spec("triton")
    if spec is None or spec.origin is None:
        return None
    command = (sys.executable, "-P", str(Path(__file__).with_name("triton_llc.py")))
    kept = user_cache_path("rematviz") / f"triton-{_build_id(spec.origin)}"
    with suppress(OSError):
        if triton := _read_llc_version(command, kept.read_text(encoding="utf-8"), spec.origin):
            return triton
    said = _output_of(*command, "--version")
    with suppress(OSError):
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_text(said, encoding="utf-8")
    return _read_llc_version(command, said, spec.origin)
