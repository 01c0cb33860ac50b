"""The files of a diff, from paths, folders and archives. A Triton kernel's folder counts as one file."""

import io
import os
import posixpath
import re
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from rematviz.inputs import triton
from rematviz.inputs.archives import is_archive, list_files, list_links, pack_files, unpack_files
from rematviz.inputs.text import MAX_TEXT_BYTES, size_phrase, unpacking
from rematviz.inputs.triton import TritonKernel
from rematviz_engine import InputError

# Pair the kernels of two of Triton's caches. A folder is named by a hash, which any edit changes.
#
# One function is compiled once for each specialization: its arguments' types and hints, its
# constants, and the options of its launch. Kernels of one name are paired by as much of that as
# tells them apart, and never by a guess.

_LOCATION = re.compile(r" loc\((?:[^()]|\([^()]*\))*\)|^#loc.*", re.M)
_SIGNATURE = re.compile(r"tt\.func public .*")
_TENSOR = re.compile(r"tensor<((?:\d+x)+)")
_OPTIONS = (
    "arch",
    "num_warps",
    "num_stages",
    "waves_per_eu",
    "matrix_instr_nonkdim",
    "kpack",
    "enable_fp_fusion",
)

Kernels = Mapping[str, TritonKernel]  # by folder


def _code(kernel: TritonKernel) -> str:
    return _LOCATION.sub(
        "", kernel.files.get(f"{kernel.name}.ttir", b"").decode(errors="replace")
    ).strip()


def _arguments(kernel: TritonKernel) -> Hashable:
    return kernel.processor, *_SIGNATURE.findall(_code(kernel))


def _blocks(kernel: TritonKernel) -> Hashable:
    """Constants are folded into the code, and those that matter show as its shapes."""
    return frozenset(_TENSOR.findall(_code(kernel)))


def _options(kernel: TritonKernel) -> Hashable:
    metadata = msgspec.json.decode(
        kernel.files[f"{kernel.name}.json"].decode("utf-8-sig", errors="replace")
    )
    return tuple(str(metadata.get(option)) for option in _OPTIONS)


_STRICTEST_FIRST: tuple[tuple[Callable[[TritonKernel], Hashable], ...], ...] = (
    (_code, _options),
    (_arguments, _blocks, _options),
    (_code,),
    (_arguments, _blocks),
)


def pair_kernels(old: Kernels, new: Kernels) -> dict[str, str]:
    """For a folder of the old cache, that of the new one."""
    partners = _unique_matches(old, new, ())  # A function that is compiled once on each side
    for traits in _STRICTEST_FIRST:
        old = {folder: kernel for folder, kernel in old.items() if folder not in partners}
        new = {folder: kernel for folder, kernel in new.items() if folder not in partners.values()}
        partners |= _unique_matches(old, new, traits)
    return partners


def _unique_matches(
    old: Kernels, new: Kernels, traits: tuple[Callable[[TritonKernel], Hashable], ...]
) -> dict[str, str]:
    groups: dict[Hashable, tuple[list[str], list[str]]] = {}
    for side, kernels in enumerate((old, new)):
        for folder, kernel in kernels.items():
            key = (posixpath.dirname(folder), kernel.name, *(trait(kernel) for trait in traits))
            groups.setdefault(key, ([], []))[side].append(folder)
    return {ours[0]: theirs[0] for ours, theirs in groups.values() if len(ours) == len(theirs) == 1}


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
_FIRST_BYTES = 512


@dataclass(frozen=True, slots=True)
class Link:
    """A member of an archive that has no content of its own."""


Content = bytes | Path | Link  # A path is read by the worker that needs it.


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


def files_at(paths: Sequence[str], root: str = "") -> dict[str, Content]:
    """By their paths below `root`. One that is named counts whatever its suffix, and one that is missing does not."""
    files: dict[str, Content] = {}
    for name in map(os.path.normpath, paths):
        path = Path(root, name)
        if path.is_dir():
            files |= {
                os.path.normpath(Path(name, each.relative_to(path))): each
                for each in _in_folder(path)
            }
        elif path.is_file() and _ARCHIVE_NAME.search(name):
            files |= {
                f"{name}/{member}": content for member, content in _of_archive_at(path).items()
            }
        elif path.exists():
            files[name] = path
    return files


def _in_folder(top: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}.")

    for folder, below, names in os.walk(top, onerror=refuse, followlinks=True):
        below[:] = (
            name
            for name in below
            if not name.startswith(".") and not _leads_back(Path(folder, name), top)
        )
        if any(name.endswith(".llir") for name in names):
            yield Path(folder)
        else:
            yield from (Path(folder, name) for name in names if _is_taken(name))


def _leads_back(folder: Path, top: Path) -> bool:
    """Whether it is a link to a folder that the walk is inside of."""
    walked = (parent for parent in folder.parents if parent.is_relative_to(top))
    return folder.is_symlink() and any(
        parent.resolve().is_relative_to(folder.resolve()) for parent in walked
    )


def _is_taken(name: str) -> bool:
    return bool(_TAKEN.search(name)) and not posixpath.basename(name).startswith(".")


def _of_archive_at(path: Path) -> dict[str, Content]:
    try:
        return files_of_upload(path.name, path.read_bytes(), MAX_TEXT_BYTES)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None


def files_of_upload(name: str, content: bytes, most_bytes: int) -> dict[str, Content]:
    """Those in an archive, or else the upload itself."""
    with unpacking(io.BytesIO(content)) as stream:
        start = stream.read(_FIRST_BYTES)
        if not is_archive(start):
            return {name: content}
        archive = start + stream.read(most_bytes)
    if len(archive) > most_bytes:
        raise InputError(
            f"The archive is larger than {size_phrase(most_bytes)} once unpacked, the limit.",
            "limit",
        )
    paths = list_files(archive)
    kernels = {
        posixpath.dirname(posixpath.normpath(path)) for path in paths if path.endswith(".llir")
    }
    wanted = [
        path for path in paths if _is_taken(path) or (kernels and path.endswith(triton.SUFFIXES))
    ]
    members = unpack_files(archive, wanted, most_bytes)
    links = (
        path for path in list_links(archive) if _is_taken(path) or not posixpath.splitext(path)[1]
    )
    files: dict[str, Content] = dict.fromkeys(links, Link())
    plain = (path for path in members if _is_taken(path) and posixpath.dirname(path) not in kernels)
    files |= {path: members[path] for path in plain}
    for folder in kernels:
        files[folder or name] = pack_files(
            {p: data for p, data in members.items() if posixpath.dirname(p) == folder}
        )
    return files
