"""The files of a diff, from paths, folders and archives. A Triton kernel's folder counts as one file."""

import io
import os
import posixpath
import re
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rematviz.files import readable_name
from rematviz.inputs import triton
from rematviz.inputs.archives import is_archive, list_files, list_links, pack_files, unpack_files
from rematviz.inputs.folders import files_in
from rematviz.inputs.text import MAX_TEXT_BYTES, size_phrase, unpacking
from rematviz.inputs.triton import TritonKernel
from rematviz_engine import InputError
from rematviz_engine.compare.pairing import pair_uniquely
from rematviz_engine.scan.changes import SPECIALIZATION_TRAITS
from rematviz_engine.scan.result import Specialization

# Pair the kernels of two of Triton's caches. A folder is named by a hash, which any edit changes.
#
# One function is compiled once for each specialization: its arguments' types and hints, its
# constants, and the options of its launch. Kernels of one name are paired by as much of that as
# tells them apart, and never by a guess.


Kernels = Mapping[str, TritonKernel]  # by folder


def pair_kernels(old: Kernels, new: Kernels) -> dict[str, str]:
    """For a folder of the old cache, that of the new one."""

    def described(kernels: Kernels) -> dict[str, tuple[Hashable, Specialization]]:
        return {
            folder: ((posixpath.dirname(folder), kernel.name), kernel.specialization)
            for folder, kernel in kernels.items()
        }

    def likeness(trait: Callable[[Specialization], Hashable]) -> Callable[..., Hashable]:
        return lambda described: (described[0], trait(described[1]))

    traits = (lambda specialization: None, *SPECIALIZATION_TRAITS)
    return pair_uniquely(described(old), described(new), map(likeness, traits))


# Build the old side of a diff with the headers of its own tree.

# The path is joined to such a flag, or else is the next word.
_NAMES_A_PATH = re.compile(
    r"(?P<flag>-I|-i(?:quote|system|dirafter|macros|nclude)|--include(?:-directory)?=|--rocm-path=|@)(?P<path>.*)"
)


def flags_in_tree(flags: Sequence[str], tree: str) -> tuple[str, ...]:
    """`tree` stands for the current folder. What it lacks, such as generated headers, is taken from here."""
    return tuple(_moved(flags, tree))


def _moved(flags: Sequence[str], tree: str) -> Iterator[str]:
    words = iter(flags)
    for word in words:
        found = _NAMES_A_PATH.fullmatch(word)
        if found is None:
            yield word
        elif found["path"]:
            yield found["flag"] + _counterpart(found["path"], tree)
        else:
            yield word
            yield from (_counterpart(path, tree) for path in [next(words, "")] if path)


def _counterpart(path: str, tree: str) -> str:
    in_tree = os.path.join(tree, os.path.relpath(path))
    if os.path.exists(in_tree):
        return os.path.abspath(in_tree)
    return (
        os.path.abspath(path) if os.path.exists(path) else path
    )  # -include also searches the include paths.


TAKEN_SUFFIXES = (".mir", ".ll", ".bc", ".hip", ".cu", ".cl")

_TAKEN = re.compile(rf"({'|'.join(map(re.escape, TAKEN_SUFFIXES))})(\.(gz|xz|zst))?$", re.I)
_ARCHIVE_NAME = re.compile(r"\.(zip|tgz|tar(\.(gz|xz|zst))?)$", re.I)
CHOSEN_FILES = re.compile(r"[\d,]+ files")  # names an upload of several, each of which counts
_FIRST_BYTES = 512


@dataclass(frozen=True, slots=True)
class Link:
    """A member of an archive that has no content of its own."""


@dataclass(frozen=True, slots=True)
class LeftOut:
    """A file of a folder or an archive whose suffix is none of those that are taken."""


Content = bytes | Path | Link  # A path is read by the worker that needs it.
Files = dict[str, Content | LeftOut]


@dataclass(frozen=True, slots=True)
class DiffFile:
    """A side is None where only the other version has the file."""

    name: str
    old: Content | None
    new: Content | None


def _taken(files: Files) -> dict[str, Content]:
    return {name: each for name, each in files.items() if not isinstance(each, LeftOut)}


def pair_files(later: Files, base: Files | None) -> list[DiffFile]:
    new = _taken(later)
    old = new if base is None else _taken(base)
    if not new and not old:
        kinds = ", ".join(TAKEN_SUFFIXES)
        raise InputError(
            f"There is nothing to compare: no file ends in {kinds}, and none is a Triton kernel.",
            "empty",
        )
    partners = pair_kernels(_kernels_only_in(old, new), _kernels_only_in(new, old))
    old = {partners.get(name, name): content for name, content in old.items()}
    return [DiffFile(name, old.get(name), new.get(name)) for name in sorted({*old, *new})]


def _kernels_only_in(
    files: Mapping[str, Content], others: Mapping[str, Content]
) -> dict[str, TritonKernel]:
    """One that cannot be read stays alone, and its own comparison says why."""
    kernels = {}
    for name in files.keys() - others.keys():
        content = files[name]
        with suppress(InputError, OSError):
            packed = (
                triton.pack_folder(content)
                if isinstance(content, Path) and content.is_dir()
                else content
            )
            if isinstance(packed, bytes) and is_archive(packed):
                kernels[name] = triton.read_kernel(
                    unpack_files(packed, triton.SUFFIXES, MAX_TEXT_BYTES)
                )
    return kernels


def files_at(paths: Sequence[str], root: str = "") -> Files:
    """By their paths below `root`. One that is named counts whatever its suffix, and one that is missing does not."""
    files: Files = {}
    for name in map(os.path.normpath, paths):
        path = Path(root, name)
        if path.is_dir():
            for each in files_in(path, lambda each: not each.name.startswith(".")):
                is_taken = each.is_dir() or _is_taken(each.name)
                files[os.path.normpath(Path(name, each.relative_to(path)))] = (
                    each if is_taken else LeftOut()
                )
        elif path.is_file() and _ARCHIVE_NAME.search(name):
            files |= {
                f"{name}/{member}": content for member, content in _of_archive_at(path).items()
            }
        elif path.exists():
            files[name] = path
    return {readable_name(name): content for name, content in files.items()}


def _is_taken(name: str) -> bool:
    return bool(_TAKEN.search(name)) and not posixpath.basename(name).startswith(".")


def _of_archive_at(path: Path) -> Files:
    try:
        return files_of_upload(path.name, path.read_bytes(), MAX_TEXT_BYTES)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None


def files_of_upload(name: str, content: bytes, most_bytes: int) -> Files:
    """Those in an archive, or else the upload itself."""
    archive = _archive_in(content, most_bytes)
    if archive is None:
        return {name: content}
    paths = list_files(archive)
    kernels = {
        posixpath.dirname(posixpath.normpath(path)) for path in paths if path.endswith(".llir")
    }
    are_chosen = CHOSEN_FILES.fullmatch(name) and "" not in kernels

    def is_chosen(path: str) -> bool:
        return bool(are_chosen) and "/" not in path

    wanted = [
        path
        for path in paths
        if _is_taken(path) or is_chosen(path) or (kernels and path.endswith(triton.SUFFIXES))
    ]
    members = unpack_files(archive, wanted, most_bytes)
    room = most_bytes
    files: Files = {}
    for path in list_links(archive):
        files[path] = Link() if _is_taken(path) or not posixpath.splitext(path)[1] else LeftOut()
    for path in map(posixpath.normpath, paths):
        if posixpath.dirname(path) in kernels:
            continue
        if is_chosen(path) and _ARCHIVE_NAME.search(path):
            inner = files_of_upload(path, members[path], room)
            room = max(
                room - sum(len(each) for each in inner.values() if isinstance(each, bytes)), 0
            )
            files |= {f"{path}/{member}": each for member, each in inner.items()}
        else:
            files[path] = members[path] if _is_taken(path) or is_chosen(path) else LeftOut()
    for folder in kernels:
        own = {path: data for path, data in members.items() if posixpath.dirname(path) == folder}
        files[folder or name] = pack_files(own)
    return files


def _archive_in(content: bytes, most_bytes: int) -> bytes | None:
    with unpacking(io.BytesIO(content)) as stream:
        start = stream.read(_FIRST_BYTES)
        archive = start + stream.read(most_bytes) if is_archive(start) else None
    if archive and len(archive) > most_bytes:
        message = f"The archive is larger than {size_phrase(most_bytes)} once unpacked, the limit."
        raise InputError(message, "limit")
    return archive


def lined_up(new: Files, base: Files | None) -> tuple[Files, Files | None]:
    """Two versions of a tree seldom have the same top folder, nor those of a file one name."""
    if base is None or new.keys() & base.keys():
        return new, base
    if len(new) == len(base) == 1:
        return new, dict(zip(new, base.values(), strict=True))
    return _below_top(new), _below_top(base)


def _below_top(files: Files) -> Files:
    has_one_top = (
        all("/" in path for path in files) and len({path.partition("/")[0] for path in files}) == 1
    )
    return (
        {path.partition("/")[2]: content for path, content in files.items()}
        if has_one_top
        else files
    )


def left_out(*versions: Files | None) -> list[str]:
    found = (
        name for files in versions for name, each in (files or {}).items() if each == LeftOut()
    )
    return sorted(set(found))
