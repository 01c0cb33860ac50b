"""The files of a diff, from paths, folders and archives. A Triton kernel's folder counts as one file."""

import io
import os
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rematviz.inputs import triton
from rematviz.inputs.archives import is_archive, list_files, pack_files, unpack_files
from rematviz.inputs.text import MAX_TEXT_BYTES, size_phrase, unpacking
from rematviz_engine import InputError

TAKEN_SUFFIXES = (".mir", ".ll", ".bc", ".hip", ".cu", ".cl")

_TAKEN = re.compile(rf"({'|'.join(map(re.escape, TAKEN_SUFFIXES))})(\.(gz|xz|zst))?$", re.I)
_ARCHIVE_NAME = re.compile(r"\.(zip|tgz|tar(\.(gz|xz|zst))?)$", re.I)
_FIRST_BYTES = 512

Content = bytes | Path  # A path is read by the worker that needs it.


@dataclass(frozen=True, slots=True)
class DiffFile:
    """A side is None where only the other version has the file."""

    name: str
    old: Content | None
    new: Content | None


def pair_files(new: Mapping[str, Content], base: Mapping[str, Content] | None) -> list[DiffFile]:
    old = new if base is None else base
    if not new and not old:
        kinds = ", ".join(TAKEN_SUFFIXES)
        raise InputError(f"There is nothing to compare: no file ends in {kinds}, and none is a Triton kernel.", "empty")
    return [DiffFile(name, old.get(name), new.get(name)) for name in sorted({*old, *new})]


def files_at(paths: Sequence[str], root: str = "") -> dict[str, Content]:
    """By their paths below `root`. One that is named counts whatever its suffix, and one that is missing does not."""
    files: dict[str, Content] = {}
    for name in map(os.path.normpath, paths):
        path = Path(root, name)
        if path.is_dir():
            files |= {os.path.normpath(Path(name, each.relative_to(path))): each for each in _in_folder(path)}
        elif path.is_file() and _ARCHIVE_NAME.search(name):
            files |= {f"{name}/{member}": content for member, content in _of_archive_at(path).items()}
        elif path.exists():
            files[name] = path
    return files


def _in_folder(top: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}.")

    for folder, below, names in os.walk(top, onerror=refuse):
        below[:] = (name for name in below if not name.startswith("."))
        if any(name.endswith(".llir") for name in names):
            yield Path(folder)
        else:
            yield from (Path(folder, name) for name in names if _is_taken(name))


def _is_taken(name: str) -> bool:
    return bool(_TAKEN.search(name)) and not posixpath.basename(name).startswith(".")


def _of_archive_at(path: Path) -> dict[str, bytes]:
    try:
        return files_of_upload(path.name, path.read_bytes(), MAX_TEXT_BYTES)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None


def files_of_upload(name: str, content: bytes, most_bytes: int) -> dict[str, bytes]:
    """Those in an archive, or else the upload itself."""
    with unpacking(io.BytesIO(content)) as stream:
        start = stream.read(_FIRST_BYTES)
        if not is_archive(start):
            return {name: content}
        archive = start + stream.read(most_bytes)
    if len(archive) > most_bytes:
        raise InputError(f"The archive is larger than {size_phrase(most_bytes)} once unpacked, the limit.", "limit")
    paths = list_files(archive)
    kernels = {posixpath.dirname(posixpath.normpath(path)) for path in paths if path.endswith(".llir")}
    wanted = [path for path in paths if _is_taken(path) or (kernels and path.endswith(triton.SUFFIXES))]
    members = unpack_files(archive, wanted, most_bytes)
    files = {path: data for path, data in members.items() if _is_taken(path) and posixpath.dirname(path) not in kernels}
    for folder in kernels:
        files[folder or name] = pack_files({p: data for p, data in members.items() if posixpath.dirname(p) == folder})
    return files
