"""An ELF file's sections, notes and symbols. No size in it is trusted."""

import io
import mmap
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, NamedTuple, cast

from rematviz_engine.errors import InputError

Data = bytes | mmap.mmap

ELF_MAGIC = b"\x7fELF"

_MOST_SECTIONS = 500_000
_STT_FUNC = 2
_SYMBOL = struct.Struct("<IBBHQQ")
_UNDEFINED = 0


def damaged(why: str) -> InputError:
    return InputError(f"The file is cut short or damaged: {why}.", "damaged-binary")


def part_of(data: Data, offset: int, size: int) -> bytes:
    if offset + size > len(data):
        raise damaged(f"it has {len(data):,} bytes, and names some up to {offset + size:,}")
    return data[offset : offset + size]


@contextmanager
def _parsing() -> Iterator[None]:
    """The library is slow to import, and most inputs are no ELF."""
    from elftools.common.exceptions import ELFError
    from elftools.construct import ConstructError

    try:
        yield
    except (ELFError, ConstructError, ValueError, OverflowError, AssertionError, OSError) as error:
        raise damaged(f"its ELF cannot be read ({str(error)[:100]})") from None


class Section(NamedTuple):
    name: str
    kind: str | int
    address: int
    offset: int
    size: int
    link: int


class Symbol(NamedTuple):
    section: int
    value: int
    is_function: bool

    @property
    def is_undefined(self) -> bool:
        return self.section == _UNDEFINED


class Elf:
    def __init__(self, data: Data) -> None:
        from elftools.elf.elffile import ELFFile

        self.data = data
        stream = io.BytesIO(data) if isinstance(data, bytes) else cast(IO[bytes], data)
        with _parsing():
            self._file = ELFFile(stream)
            self.sections = self._read_sections()
        self.is_for_amdgpu = self._file["e_machine"] == "EM_AMDGPU"
        self.is_relocatable = self._file["e_type"] == "ET_REL"

    def _read_sections(self) -> list[Section]:
        """By their headers alone. The library's own sections would each parse their content."""
        count = self._file.num_sections()
        if count > _MOST_SECTIONS:
            raise InputError(
                f"It has more than {_MOST_SECTIONS:,} sections, which is the limit.", "limit"
            )
        layout = self._file.structs.Elf_Shdr
        size = layout.sizeof()
        table = part_of(self.data, self._file["e_shoff"], count * size)
        headers: list[Any] = [
            layout.parse(table[at : at + size]) for at in range(0, len(table), size)
        ]
        if not headers:
            return []
        if self._file.get_shstrndx() >= count:
            raise damaged("its sections have no names")
        of_names = headers[self._file.get_shstrndx()]
        names = part_of(self.data, of_names.sh_offset, of_names.sh_size)
        return [
            Section(
                _name_at(names, each.sh_name),
                each.sh_type,
                each.sh_addr,
                each.sh_offset,
                each.sh_size,
                each.sh_link,
            )
            for each in headers
        ]

    def content(self, section: Section) -> bytes:
        return part_of(self.data, section.offset, section.size)

    def section(self, number: int) -> Section:
        if number >= len(self.sections):
            raise damaged(f"it has no section {number}")
        return self.sections[number]

    def notes(self, owner: str, kind: int) -> list[bytes]:
        from elftools.elf.notes import iter_notes

        with _parsing():
            return [
                note["n_descdata"]
                for section in self.sections
                if section.kind == "SHT_NOTE" and self.content(section)
                for note in iter_notes(self._file, section.offset, section.size)
                if note["n_name"] == owner and str(note["n_type"]) == str(kind)
            ]

    def symbols(self, table: str) -> dict[str, Symbol]:
        """Unpacked in one go: the library takes a hundred times as long for each."""
        found = next((each for each in self.sections if each.kind == table), None)
        if found is None:
            return {}
        names = self.content(self.section(found.link))
        entries = self.content(found)[: found.size - found.size % _SYMBOL.size]
        return {
            _name_at(names, name): Symbol(section, value, info & 0xF == _STT_FUNC)
            for name, info, _, section, value, _ in _SYMBOL.iter_unpack(entries)
            if name
        }

    def at_symbol(self, symbol: Symbol, size: int) -> bytes:
        section = self.section(symbol.section)
        within = symbol.value - section.address
        if not 0 <= within <= section.size - size:
            raise damaged("a symbol lies outside its section")
        return part_of(self.data, section.offset + within, size)


_LONGEST_NAME = 65_536


def _name_at(table: bytes, offset: int) -> str:
    end = table.find(b"\0", offset, offset + _LONGEST_NAME)
    if end < 0:
        raise damaged("a name has no end")
    return table[offset:end].decode(errors="replace")
