"""Find the code objects in an offload bundle, a host object, a library, a program or an archive."""

import re
import struct
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from rematviz_engine.binary.elf import ELF_MAGIC, Data, Elf, damaged, part_of
from rematviz_engine.compression import zstd
from rematviz_engine.errors import InputError

_BUNDLE = b"__CLANG_OFFLOAD_BUNDLE__"
_COMPRESSED = b"CCOB"
_ARCHIVE = b"!<arch>\n"
_THIN_ARCHIVE = b"!<thin>\n"
BINARY_MAGICS = (ELF_MAGIC, _BUNDLE, _COMPRESSED, _ARCHIVE, _THIN_ARCHIVE)

_NOT_PADDING = re.compile(b"[^\0]")
_ENTRY = struct.Struct("<QQQ")  # its offset, its size, and the length of its name
# After the magic, the version and the method: the whole size, the unpacked size, and a hash.
_COMPRESSED_HEADERS = {2: struct.Struct("<8xII8x"), 3: struct.Struct("<8xQQ8x")}
_MEMBER = struct.Struct("16s32x10s2s")
_MOST_ENTRIES = 1000
_NOT_LINKED = (
    "Its GPU code is bitcode, which is compiled when the program is linked. Give the linked "
    "program or library."
)


class Member(NamedTuple):
    """`name` is that within an archive. There is either `content`, or `why_not`."""

    name: str
    content: bytes = b""
    why_not: str = ""


class Opener:
    def __init__(self, most_bytes: int) -> None:
        """`most_bytes` bounds what one file's compressed bundles unpack to."""
        self._most_bytes = most_bytes
        self._room = most_bytes

    def members(self, data: Data) -> Iterator[Member]:
        if data[: len(_THIN_ARCHIVE)] == _THIN_ARCHIVE:
            raise InputError("A thin archive holds only names. Give its objects.", "no-kernel")
        if data[: len(_ARCHIVE)] != _ARCHIVE:
            yield from self._of_file(data, "")
            return
        for name, content in _archived(data):
            try:
                yield from list(self._of_file(content, name))
            except InputError as error:
                yield Member(name, why_not=error.message)

    def _of_file(self, data: Data, name: str) -> Iterator[Member]:
        start = data[: len(_BUNDLE)]
        if start.startswith((_BUNDLE, _COMPRESSED)):
            yield from self._of_bundles(data, 0, len(data), name)
        elif start.startswith(ELF_MAGIC):
            elf = Elf(data)
            if elf.is_for_amdgpu:
                yield Member(name, bytes(data[:]))
            for section in elf.sections:
                if section.name == ".hip_fatbin" and section.kind == "SHT_NOBITS":
                    yield Member(
                        name, why_not="Its GPU code was stripped, or lies in another file."
                    )
                elif section.name == ".hip_fatbin":
                    yield from self._of_bundles(data, section.offset, section.size, name)
            if any(
                each.name.startswith((_BUNDLE.decode(), ".llvm.offloading"))
                for each in elf.sections
            ):
                yield Member(name, why_not=_NOT_LINKED)

    def _of_bundles(self, data: Data, offset: int, size: int, name: str) -> Iterator[Member]:
        """A linker lays the bundles of its objects one after the other, with zeros between."""
        end = offset + size
        part_of(data, end, 0)
        while found := _NOT_PADDING.search(data, offset, end):
            start = found.start()
            if data[start : start + len(_COMPRESSED)] == _COMPRESSED:
                unpacked, offset = self._unpacked(data, start)
                entries, _ = _entries(unpacked, 0)
            else:
                entries, offset = _entries(data, start)
            for content in entries:
                if content.startswith(ELF_MAGIC):
                    yield Member(name, content)
                else:
                    yield Member(name, why_not=_NOT_LINKED)

    def _unpacked(self, data: Data, start: int) -> tuple[bytes, int]:
        version, method = struct.unpack("<4xHH", part_of(data, start, 8))
        if version not in _COMPRESSED_HEADERS:
            message = (
                f"Its bundle is compressed in version {version}. Versions 2 and 3 can be read."
            )
            raise InputError(message, "damaged-binary")
        header = _COMPRESSED_HEADERS[version]
        whole, size = header.unpack(part_of(data, start, header.size))
        self._room -= size
        if self._room < 0:
            most = f"{self._most_bytes // 2**20:,} MiB"
            raise InputError(
                f"Its bundles unpack to more than {most}, which is the limit.", "limit"
            )
        packed = part_of(data, start + header.size, max(whole - header.size, 0))
        unpacker = zstd.ZstdDecompressor() if method else zlib.decompressobj()
        try:
            unpacked = unpacker.decompress(packed, size + 1)
        except (zstd.ZstdError, zlib.error) as error:
            raise damaged(f"a bundle cannot be unpacked ({error})") from None
        if len(unpacked) != size or not unpacker.eof:
            raise damaged("a bundle has another size than it states")
        return unpacked, start + whole


def _entries(data: Data, start: int) -> tuple[list[bytes], int]:
    """Those for an AMD GPU, and where the bundle ends."""
    if part_of(data, start, len(_BUNDLE)) != _BUNDLE:
        raise damaged("no bundle stands where one should")
    at = start + len(_BUNDLE) + 8
    count = int.from_bytes(part_of(data, at - 8, 8), "little")
    if count > _MOST_ENTRIES:
        raise damaged(f"a bundle states {count:,} entries")
    entries = []
    end = at
    taken = 0
    for _ in range(count):
        offset, size, length = _ENTRY.unpack(part_of(data, at, _ENTRY.size))
        target = part_of(data, at + _ENTRY.size, length)
        at += _ENTRY.size + length
        end = max(end, at, start + offset + size)
        taken += size
        if taken > end - start:
            raise damaged("a bundle's entries overlap")
        if size and not target.startswith(b"host-"):
            entries.append(part_of(data, start + offset, size))
    return entries, end


def _archived(data: Data) -> Iterator[tuple[str, bytes]]:
    """The members of what `ar` makes, in GNU's format or in BSD's."""
    at = len(_ARCHIVE)
    long_names = b""
    while at < len(data):
        name, size, mark = _MEMBER.unpack(part_of(data, at, _MEMBER.size))
        if mark != b"`\n" or not size.strip().isdigit():
            raise damaged("a member of the archive has no header")
        content = part_of(data, at + _MEMBER.size, int(size))
        at += _MEMBER.size + len(content) + len(content) % 2
        name = name.rstrip()
        if name == b"//":
            long_names = content
        elif found := re.fullmatch(rb"/(\d+)", name):
            name = long_names[int(found[1]) :][:4096].partition(b"\n")[0]
        elif found := re.fullmatch(rb"#1/(\d+)", name):
            name, content = content[: int(found[1])], content[int(found[1]) :]
        yield name.rstrip(b"/\0").decode(errors="replace"), content
