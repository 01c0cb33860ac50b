"""Several files as one upload: a tar or a zip, read in memory."""

import io
import posixpath
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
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


def unpack_files(content: bytes, suffixes: Iterable[str], most_bytes: int) -> dict[str, bytes]:
    """Those with one of the suffixes, by their paths."""
    files: dict[str, bytes] = {}
    room = most_bytes
    try:
        for count, (path, stream) in enumerate(_members(content), 1):
            if count > MOST_FILES:
                raise InputError(f"The archive has more than {MOST_FILES:,} files, which is the limit.", "limit")
            is_macos_metadata = posixpath.basename(path).startswith("._")
            if path.endswith(tuple(suffixes)) and not is_macos_metadata:
                files[posixpath.normpath(path)] = data = stream.read(room + 1)
                room -= len(data)
            if room < 0:
                raise InputError(f"The archive holds more than {size_phrase(most_bytes)}, which is the limit.", "limit")
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise InputError(f"The archive could not be read: {error}.", "not-text") from None
    return files


def _members(content: bytes) -> Iterator[tuple[str, IO[bytes]]]:
    if content.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(content)) as zipped:
            yield from ((each.filename, zipped.open(each)) for each in zipped.infolist())
        return
    with tarfile.open(fileobj=io.BytesIO(content), mode="r:") as archive:
        for member in archive:
            stream = archive.extractfile(member) if member.isreg() else None
            yield member.name, stream or io.BytesIO()
