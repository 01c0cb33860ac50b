"""Several files as one upload: a tar or a zip, read in memory."""

import io
import posixpath
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import IO

from rematviz.inputs.text import size_phrase
from rematviz_engine import InputError

MOST_FILES = 2000

_TAR_MAGIC = slice(257, 262)


def is_archive(start: bytes) -> bool:
    return start.startswith(b"PK\3\4") or start[_TAR_MAGIC] == b"ustar"


def pack_files(files: Mapping[str, bytes]) -> bytes:
    """The same files give the same bytes."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, content in sorted(files.items()):
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def list_files(content: bytes) -> list[str]:
    with _reading():
        return [path for path, _ in _own_members(content)]


def list_links(content: bytes) -> list[str]:
    """A zip holds a link as a file with its target's name."""
    if content.startswith(b"PK"):
        return []
    with _reading(), tarfile.open(fileobj=io.BytesIO(content), mode="r:") as archive:
        return [
            posixpath.normpath(member.name)
            for member in archive
            if member.issym() or member.islnk()
        ]


def unpack_files(content: bytes, suffixes: Iterable[str], most_bytes: int) -> dict[str, bytes]:
    """Those with one of the suffixes, by their paths."""
    files: dict[str, bytes] = {}
    room = most_bytes
    with _reading():
        for path, stream in _own_members(content):
            if path.endswith(tuple(suffixes)):
                files[posixpath.normpath(path)] = data = stream.read(room + 1)
                room -= len(data)
            if room < 0:
                raise InputError(
                    f"The archive holds more than {size_phrase(most_bytes)}, which is the limit.",
                    "limit",
                )
    return files


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (
        tarfile.TarError,
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        OSError,
        RuntimeError,
        ValueError,
    ) as error:
        raise InputError(f"The archive could not be read: {error}.", "not-text") from None


def _own_members(content: bytes) -> Iterator[tuple[str, IO[bytes]]]:
    """Without folders, links, and what macOS adds."""
    for count, (path, stream) in enumerate(_members(content), 1):
        if count > MOST_FILES:
            raise InputError(
                f"The archive has more than {MOST_FILES:,} files, which is the limit.", "limit"
            )
        if stream and not posixpath.basename(path).startswith(("._", ".DS_Store")):
            yield path, stream


def _members(content: bytes) -> Iterator[tuple[str, IO[bytes] | None]]:
    if content.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(content)) as zipped:
            yield from (
                (each.filename, None if each.is_dir() else zipped.open(each))
                for each in zipped.infolist()
            )
        return
    with tarfile.open(fileobj=io.BytesIO(content), mode="r:") as archive:
        yield from (
            (each.name, archive.extractfile(each) if each.isreg() else None) for each in archive
        )
