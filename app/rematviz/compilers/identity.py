"""What a compiler really is: its files. A rebuilt one keeps its version, and may keep its program too."""

import os
import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from rematviz.ids import make_id

# glibc's loader then names each program and library, also those behind a wrapper script. Other loaders ignore it.
NAMING_FILES = {"LD_DEBUG": "files"}

_ABSOLUTE_PATH = re.compile(rb"/[\w./+-]+")
_LOADED = re.compile(r"^ *\d+:\t(?:calling init|initialize program): (.+)", re.M)


def files_of(program: str, loaders_log: str) -> tuple[str, ...]:
    named = (name if os.path.isabs(name) else shutil.which(name) for name in _LOADED.findall(loaders_log))
    return tuple(sorted({*_with_its_scripts(program), *filter(None, named)}))


def is_script(program: str) -> bool:
    with open(program, "rb") as file:
        return file.read(2) == b"#!"


def _with_its_scripts(program: str) -> list[str]:
    """The loader sees only their interpreters, so these are the scripts that it names by their whole paths."""
    found = [program]
    for each in found:
        with suppress(OSError):
            if is_script(each):
                paths = dict.fromkeys(map(os.fsdecode, _ABSOLUTE_PATH.findall(Path(each).read_bytes())))
                found += [path for path in paths if path not in found and shutil.which(path) and is_script(path)]
    return found


def build_id(files: Iterable[str]) -> str:
    return make_id(*map(_stamp, files))


def _stamp(file: str) -> bytes:
    """A copy can keep the size and the time of modification, but not the time of change."""
    try:
        status = os.stat(file)
    except OSError:
        return b"missing"
    return os.fsencode(f"{file} {status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}")
