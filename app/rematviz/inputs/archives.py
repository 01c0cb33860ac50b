"""Several files as one upload: a tar or a zip, read in memory."""

import io
import posixpath
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import IO, NamedTuple

from rematviz.files import readable_name
from rematviz.inputs.text import size_phrase
from rematviz_engine import InputError

MOST_FILES = 2000

_MOST_MEMBERS = 10 * MOST_FILES  # with folders, links, and what macOS adds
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
        return [member.path for member in _own_members(content)]


def list_links(content: bytes) -> list[str]:
    """A zip holds a link as a file with its target's name."""
    if content.startswith(b"PK"):
        return []
    with _reading(), tarfile.open(fileobj=io.BytesIO(content), mode="r:") as archive:
        links = (each for each in islice(archive, _MOST_MEMBERS) if each.issym() or each.islnk())
        return [posixpath.normpath(readable_name(link.name)) for link in links]


def unpack_files(content: bytes, suffixes: Iterable[str], most_bytes: int) -> dict[str, bytes]:
    """Those with one of the suffixes, by their paths."""
    files: dict[str, bytes] = {}
    room = most_bytes
    wanted = tuple(suffixes)
    with _reading():
        for member in _own_members(content):
            if not member.path.endswith(wanted):
                continue
            room -= member.size  # Python unpacks bzip2 whole, however little is read.
            if room < 0:
                raise InputError(
                    f"The archive holds more than {size_phrase(most_bytes)}, which is the limit.",
                    "limit",
                )
            files[posixpath.normpath(member.path)] = member.read()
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


class _Member(NamedTuple):
    path: str
    size: int
    read: Callable[[], bytes]


def _own_members(content: bytes) -> Iterator[_Member]:
    """Without folders, links, and what macOS adds."""
    files = 0
    for count, member in enumerate(_members(content), 1):
        if member and not posixpath.basename(member.path).startswith(("._", ".DS_Store")):
            files += 1
            yield member
        if files > MOST_FILES or count > _MOST_MEMBERS:
            limit = f"{MOST_FILES:,} files" if files > MOST_FILES else f"{_MOST_MEMBERS:,} entries"
            raise InputError(f"The archive has more than {limit}, which is the limit.", "limit")


def _members(content: bytes) -> Iterator[_Member | None]:
    """None for one that is no file."""
    if content.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(content)) as zipped:
            for info in zipped.infolist():
                read = partial(_read, partial(zipped.open, info), info.file_size)
                yield None if info.is_dir() else _Member(info.filename, info.file_size, read)
        return
    with tarfile.open(fileobj=io.BytesIO(content), mode="r:") as archive:
        for entry in archive:
            read = partial(_read, partial(archive.extractfile, entry), entry.size)
            yield _Member(readable_name(entry.name), entry.size, read) if entry.isreg() else None


def _read(open_member: Callable[[], IO[bytes] | None], size: int) -> bytes:
    stream = open_member()
    return stream.read(size) if stream else b""
