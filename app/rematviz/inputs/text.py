"""Turn uploaded bytes into text: unpack, decode, and boil a scheduler log down as it streams by."""

import codecs
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import BinaryIO, TextIO, cast

from rematviz_engine import InputError
from rematviz_engine.compression import zstd
from rematviz_engine.llvm.log import condense_log
from rematviz_engine.mir.dumps import LOG_START
from rematviz_engine.mir.pasted import MAX_LINE_LENGTH

MIB = 2**20
MAX_TEXT_BYTES = 128 * MIB
MAX_UNPACKED_BYTES = 1024 * MIB

_BLOCK = 4 * MIB
_ZSTD_OPTIONS: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 28}  # 256 MiB

_GZIP_MAGIC = b"\x1f\x8b"
_XZ_MAGIC = b"\xfd7zXZ"
_ZSTD_MAGICS = (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18")  # pzstd opens with a skippable frame
_BINARY_MAGICS = (b"PK\3\4", b"BZh", b"BC\xc0\xde", b"\x7fELF", b"__CLAN")


def size_phrase(count: int) -> str:
    return f"{count // MIB:,} MiB" if count >= MIB and not count % MIB else f"{count:,} bytes"


def read_upload(
    upload: BinaryIO, max_text: int = MAX_TEXT_BYTES, max_unpacked: int = MAX_UNPACKED_BYTES
) -> str:
    """`max_text` bounds what is kept in memory, `max_unpacked` what is read through."""
    kept: list[str] = []
    size = 0
    with _open_text(upload) as text:
        for part in _without_log_noise(_blocks(text, max_unpacked)):
            size += len(part)
            if size > max_text:
                limit = size_phrase(max_text)
                message = (
                    f"The text is larger than {limit}, the limit for anything but a scheduler log."
                )
                raise InputError(message, "limit")
            kept.append(part)
    return "".join(kept)


def _first_bytes(stream: BinaryIO) -> bytes:
    start = stream.read(6)
    stream.seek(0)
    return start


def _unpacked(upload: BinaryIO) -> BinaryIO:
    magic = _first_bytes(upload)
    if magic.startswith(_GZIP_MAGIC):
        return cast(BinaryIO, gzip.GzipFile(fileobj=upload))
    if magic.startswith(_XZ_MAGIC):
        import xz  # `lzma` stops without a word at padding or a damaged stream.

        return cast(BinaryIO, xz.XZFile(upload))
    if magic.startswith(_ZSTD_MAGICS):
        return cast(BinaryIO, zstd.ZstdFile(upload, options=_ZSTD_OPTIONS))
    return upload


def _encoding(start: bytes) -> str:
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    return "utf-8-sig"


def _unpacking_errors() -> tuple[type[Exception], ...]:
    from xz import XZError

    return OSError, EOFError, lzma.LZMAError, XZError, zlib.error, zstd.ZstdError


@contextmanager
def unpacking(upload: BinaryIO) -> Iterator[BinaryIO]:
    """From its start. The upload stays open."""
    upload.seek(0)
    try:
        yield _unpacked(upload)
    except _unpacking_errors() as error:
        raise InputError(
            f"The file could not be unpacked, and may be cut short or damaged: {error}.", "not-text"
        ) from None


@contextmanager
def _open_text(upload: BinaryIO) -> Iterator[TextIO]:
    """Line endings stay as they are."""
    with unpacking(upload) as stream:
        if _first_bytes(stream).startswith(_BINARY_MAGICS):
            message = "This is a binary file. Upload source, bitcode, or IR or MIR as text, .gz, .xz or .zst."
            raise InputError(message, "not-text")
        encoding = _encoding(_first_bytes(stream))
        text = io.TextIOWrapper(stream, encoding, errors="replace", newline="\n")
        try:
            yield text
        finally:
            text.detach()


def _blocks(text: TextIO, max_unpacked: int) -> Iterator[str]:
    """Text in large pieces, each ending with a whole line."""
    partial = ""
    while block := text.read(_BLOCK):
        if text.buffer.tell() > max_unpacked:
            limit = size_phrase(max_unpacked)
            message = f"The upload is larger than {limit} once unpacked, which is the limit."
            raise InputError(message, "limit")
        block = partial + block
        end = (block.rfind("\n") + 1) or (block.rfind("\r") + 1)
        partial = block[end:]
        if len(partial) > MAX_LINE_LENGTH:
            message = f"A line is longer than {MAX_LINE_LENGTH:,} characters, which is the limit."
            raise InputError(message, "limit")
        yield block[:end]
    yield partial


def _without_log_noise(blocks: Iterator[str]) -> Iterator[str]:
    for block in blocks:
        start = ("\n" + block).find(f"\n{LOG_START}")
        if start < 0:
            yield block
            continue
        yield block[:start]
        yield from condense_log(chain([block[start:]], blocks))


# Numbers as people type them.

_BYTES = re.compile(
    r"(?P<number>\d{1,10}|\d{1,3}(?:[,_ ]\d{3}){1,2}) *(?:(?P<kilo>k(?:i?b)?)|b|bytes)?",
    re.I | re.A,
)


def parse_bytes(text: str) -> int:
    """K is 1,024, as in every GPU's manual."""
    found = _BYTES.fullmatch(text.strip())
    if not found:
        raise ValueError("give a number of bytes, such as 32768 or 32K")
    return int(re.sub(r"\D", "", found["number"])) * (1024 if found["kilo"] else 1)
