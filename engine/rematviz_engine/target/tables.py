"""The tables that `tools/tables` dumped from LLVM."""

import gzip
import json
from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Generic, TypeVar

from msgspec import Struct

from rematviz_engine.compression import zstd
from rematviz_engine.target.processors import RELEASES, Release

_DATA = Path(__file__).with_name("data")
_MOST_REMEMBERED = 8192

_Entry = TypeVar("_Entry")


def load_table(name: str) -> Any:
    return json.loads(gzip.decompress((_DATA / f"{name}.json.gz").read_bytes()))


class NameTable(Generic[_Entry]):
    """Sorted lines, each a name and its fields. They are searched where they lie, since a kernel
    needs a hundred of some 40,000.
    """

    def __init__(self, file: str, decode: Callable[[list[str]], _Entry]) -> None:
        self._lines = zstd.decompress((_DATA / f"{file}.txt.zst").read_bytes())
        self._decode = decode
        self.get = lru_cache(_MOST_REMEMBERED)(self._find)

    def __contains__(self, name: str) -> bool:
        return self.get(name) is not None

    def _find(self, name: str) -> _Entry | None:
        opening = f"{name} ".encode(errors="replace")
        offset = bisect_left(range(len(self._lines) - 1), opening, key=self._line_at)
        found, *fields = self._line_at(offset).decode().split()
        return self._decode(fields) if found == name else None

    def _line_at(self, offset: int) -> bytes:
        start = self._lines.rfind(b"\n", 0, offset) + 1
        return self._lines[start : self._lines.index(b"\n", offset)]


# The subtarget features that any LLVM of ours knows.


@cache
def known_features() -> frozenset[str]:
    return frozenset(load_table("subtargets")["features"])


def is_on(name: str, features: Sequence[str], default: bool = False) -> bool:
    """The last mention wins."""
    for feature in reversed(features):
        if feature[1:] == name:
            return feature.startswith("+")
    return default


# What LLVM says of each opcode (its `MCInstrDesc`).


class Opcode(Struct, frozen=True):
    implicit_uses: int
    implicit_defs: int
    traits: frozenset[str]


def opcodes(release: Release) -> NameTable[Opcode]:
    return _read_opcodes(release.opcode_table)


@cache
def _read_opcodes(table_name: str) -> NameTable[Opcode]:
    return NameTable(table_name, _decode_opcode)


def _decode_opcode(fields: list[str]) -> Opcode:
    uses, defs, *traits = fields
    return Opcode(int(uses), int(defs), frozenset(traits))


def opcode_traits(name: str) -> frozenset[str]:
    """What the newest LLVM that has the opcode says of it; nothing for an unknown one."""
    for release in RELEASES:
        if opcode := opcodes(release).get(name):
            return opcode.traits
    return frozenset()
