"""Turn uploaded bytes into text: unpack, decode, and boil a scheduler log down as it streams by."""

import codecs
import gzip
import io
import lzma
import zlib
from collections.abc import Iterator
from itertools import chain
from typing import BinaryIO, cast

import zstandard

from rematviz_engine import InputError
from rematviz_engine.mir.forms import LOG_START, MAX_LINE_LENGTH
from rematviz_engine.replay.log import condense_log

MIB = 2**20
MAX_TEXT_BYTES = 128 * MIB
MAX_UNPACKED_BYTES = 1024 * MIB

_BLOCK = 4 * MIB
_MAX_WINDOW = 256 * MIB
_UNPACKING_ERRORS = (OSError, EOFError, lzma.LZMAError, zlib.error, zstandard.ZstdError)


def size_phrase(count: int) -> str:
    return f"{count // MIB:,} MiB" if count >= MIB and not count % MIB else f"{count:,} bytes"


def read_upload(upload: BinaryIO, max_text: int = MAX_TEXT_BYTES, max_unpacked: int = MAX_UNPACKED_BYTES) -> str:
    """`max_text` bounds what is kept in memory, `max_unpacked` what is read through."""
    kept: list[str] = []
    size = 0
    for part in _without_log_noise(_blocks(upload, max_unpacked)):
        size += len(part)
        if size > max_text:
            message = f"The text is larger than {size_phrase(max_text)}, the limit for anything but a scheduler log."
            raise InputError(message, "limit")
        kept.append(part)
    return "".join(kept)


def _unpacked(upload: BinaryIO) -> io.BufferedIOBase:
    magic = upload.read(6)
    upload.seek(0)
    if magic.startswith(b"\x1f\x8b"):
        return gzip.GzipFile(fileobj=upload)
    if magic.startswith(b"\xfd7zXZ"):
        return lzma.LZMAFile(upload)
    if magic.startswith(b"\x28\xb5\x2f\xfd"):
        return io.BufferedReader(_Zstandard(upload))
    if magic.startswith((b"PK\3\4", b"BZh", b"BC\xc0\xde", b"\x7fELF")):
        raise InputError("This is a binary file or an archive. Upload MIR as text, .gz, .xz or .zst.", "not-text")
    return cast(io.BufferedIOBase, upload)


class _Zstandard(io.RawIOBase):
    """The library's own reader takes a cut-off file for a whole one."""

    _INPUT_STEP = 256  # a few bytes can stand for megabytes

    def __init__(self, packed: BinaryIO) -> None:
        self._packed = packed
        self._frame = zstandard.ZstdDecompressor(max_window_size=_MAX_WINDOW).decompressobj()
        self._ready = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: object) -> int:
        while not self._ready:
            data = self._frame.unused_data or self._packed.read(self._INPUT_STEP)
            if self._frame.eof:
                if not data:
                    return 0
                self._frame = zstandard.ZstdDecompressor(max_window_size=_MAX_WINDOW).decompressobj()
            elif not data:
                raise EOFError("the file is cut short")
            self._ready = memoryview(self._frame.decompress(data))
        target = cast(memoryview, buffer)
        count = min(len(target), len(self._ready))
        target[:count], self._ready = self._ready[:count], self._ready[count:]
        return count


def _encoding(start: bytes) -> str:
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    return "utf-16" if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"


def _blocks(upload: BinaryIO, max_unpacked: int) -> Iterator[str]:
    """Text in large pieces, each ending with a whole line."""
    try:
        stream = _unpacked(upload)
        data = stream.read(_BLOCK)
        decoder = codecs.getincrementaldecoder(_encoding(data))(errors="replace")
        size, partial = 0, ""
        while data:
            size += len(data)
            if size > max_unpacked:
                message = f"The upload is larger than {size_phrase(max_unpacked)} once unpacked, which is the limit."
                raise InputError(message, "limit")
            text = partial + decoder.decode(data)
            end = (text.rfind("\n") + 1) or (text.rfind("\r") + 1)
            lines, partial = text[:end], text[end:]
            if len(partial) > MAX_LINE_LENGTH:
                raise InputError(f"A line is longer than {MAX_LINE_LENGTH:,} characters, which is the limit.", "limit")
            yield lines
            data = stream.read(_BLOCK)
        yield partial + decoder.decode(b"", final=True)
    except _UNPACKING_ERRORS as error:
        raise InputError(f"The file could not be unpacked: {error}.", "not-text") from None


def _without_log_noise(blocks: Iterator[str]) -> Iterator[str]:
    for block in blocks:
        start = ("\n" + block).find(f"\n{LOG_START}")
        if start < 0:
            yield block
            continue
        yield block[:start]
        yield from condense_log(chain([block[start:]], blocks))
