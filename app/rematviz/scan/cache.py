"""Keep what a compile gave, for as long as the compiler, its flags and every file that it read stay."""

import os
import re
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from importlib.metadata import version
from pathlib import Path

import msgspec
from platformdirs import user_cache_path

from rematviz.compilers import rocm
from rematviz.files import replace_file
from rematviz.ids import make_id
from rematviz.scan.reading import Reading
from rematviz.scan.units import Unit
from rematviz_engine.errors import InputError
from rematviz_engine.pipeline.analyze import MODEL_VERSION

_SEARCHED = re.compile(r"-I|-i(?:quote|system|dirafter)|--include-directory=?")
_READ_BY_CLANG = (
    "CPATH",
    "CPLUS_INCLUDE_PATH",
    "C_INCLUDE_PATH",
    "ROCM_PATH",
    "HIP_PATH",
    "HIP_DEVICE_LIB_PATH",
    "CCC_OVERRIDE_OPTIONS",
)
_DEEPEST_INCLUDE = 4  # folders in the name of an #include


class _Kept(msgspec.Struct):
    surroundings: str
    reading: Reading


class ReadingCache:
    """For one scan, since it remembers what it has seen of the disk."""

    def __init__(self) -> None:
        self._digest = cache(_digest_of)
        self._exists = cache(os.path.exists)
        self._version = version("rematviz")

    def find(self, unit: Unit) -> Reading | None:
        with suppress(OSError, msgspec.DecodeError):
            if (path := self._path(unit)) and path.exists():
                kept = msgspec.json.decode(path.read_bytes(), type=_Kept)
                if kept.surroundings == self._surroundings(unit, kept.reading):
                    return kept.reading
        return None

    def keep(self, unit: Unit, reading: Reading, started: float) -> None:
        """Not if one of its files has changed since the compile began."""
        with suppress(OSError, InputError):
            if reading.read_files is None or not (path := self._path(unit)):
                return
            if all(
                os.stat(file).st_ctime < started
                for file in (str(unit.content), *reading.read_files)
            ):
                path.parent.mkdir(parents=True, exist_ok=True)
                kept = _Kept(self._surroundings(unit, reading), reading)
                replace_file(path, msgspec.json.encode(kept))

    def _path(self, unit: Unit) -> Path | None:
        """One for each build, so that its next result takes the place of this one."""
        if not (
            isinstance(unit.content, Path) and unit.content.is_file() and unit.toolchain.identity
        ):
            return None
        asked = [
            unit.file,
            os.path.abspath(unit.content),
            unit.is_named,
            asdict(unit.options),
            unit.folders,
        ]
        return user_cache_path("rematviz") / "scans" / make_id(os.fsencode(repr(asked)))

    def _surroundings(self, unit: Unit, reading: Reading) -> str:
        files = [str(unit.content), *(reading.read_files or ())]
        facts = [
            self._version,
            MODEL_VERSION,
            unit.toolchain.identity,
            rocm.is_installed(),
            [os.environ.get(name) for name in _READ_BY_CLANG],
            list(map(self._digest, files)),
            self._namesakes(unit, files),
        ]
        return make_id(os.fsencode(repr(facts)))

    def _namesakes(self, unit: Unit, files: list[str]) -> list[str]:
        """A new header can hide one of its name that comes later in the search."""
        tails = {
            os.path.join(*Path(file).parts[-depth:])
            for file in files
            for depth in range(1, min(len(Path(file).parts), _DEEPEST_INCLUDE))
        }
        places = (
            os.path.join(folder, tail) for folder in _searched(unit) for tail in sorted(tails)
        )
        return list(filter(self._exists, places))


def _searched(unit: Unit) -> list[str]:
    folders = [unit.folders.folder or ""]
    flags = iter(unit.options.clang_flags)
    for flag in flags:
        if found := _SEARCHED.match(flag):
            folders.append(flag[found.end() :] or next(flags, ""))
    return [os.path.join(unit.folders.directory or "", folder) for folder in folders]


def _digest_of(file: str) -> str:
    try:
        return make_id(Path(file).read_bytes())
    except OSError:
        return "missing"
