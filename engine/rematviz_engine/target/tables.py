"""Opcodes, register classes, sub-register indices and physical registers, as `tools/tables` dumped them."""

import gzip
import json
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

SGPR, VGPR, AGPR, AV = range(4)
_BANKS = {"sgpr": SGPR, "vgpr": VGPR, "agpr": AGPR, "av": AV}
_LOW_HALVES = 0x5555_5555_5555_5555


@lru_cache(maxsize=4096)
def count_dwords(lanes: int) -> int:
    """A dword owns two lane bits, and counts whole when either is set."""
    return ((lanes | lanes >> 1) & _LOW_HALVES).bit_count()


@dataclass(frozen=True, slots=True)
class Opcode:
    implicit_uses: int
    implicit_defs: int
    traits: frozenset[str]


@dataclass(frozen=True, slots=True)
class SubRegIndex:
    name: str
    number: int
    lanes: int
    offset_bits: int
    bits: int


@dataclass(frozen=True, slots=True, eq=False)
class RegisterClass:
    name: str
    bits: int
    bank: int
    lanes: int
    dwords: int
    index_set: int

    def has_index(self, index: SubRegIndex) -> bool:
        return bool(self.index_set >> index.number & 1) and not index.lanes & ~self.lanes


@dataclass(frozen=True, slots=True)
class PhysicalRegister:
    hard_wired: bool
    allocatable: bool
    units: frozenset[int]


def _load(name: str) -> Any:
    return json.loads(gzip.decompress((files(__package__) / "data" / f"{name}.json.gz").read_bytes()))


@cache
def opcodes(llvm_major: int) -> dict[str, Opcode]:
    table: dict[str, Opcode] = {}
    for description, names in _load(f"opcodes-{llvm_major}").items():
        uses, defs, *traits = description.split()
        table.update(dict.fromkeys(names.split(), Opcode(int(uses), int(defs), frozenset(traits))))
    return table


def opcode_traits(name: str) -> frozenset[str]:
    """What any known LLVM says of an opcode; nothing for an unknown one."""
    opcode = opcodes(24).get(name) or opcodes(22).get(name)
    return opcode.traits if opcode else frozenset()


@cache
def sub_register_indices() -> dict[str, SubRegIndex]:
    rows = _load("classes")["indices"].items()
    return {name: SubRegIndex(name, number, *fields) for number, (name, fields) in enumerate(rows)}


@cache
def register_classes() -> dict[str, RegisterClass]:
    return {
        name: RegisterClass(name, bits, _BANKS[bank], lanes, count_dwords(lanes), int(indices, 16))
        for name, (bits, bank, lanes, indices) in _load("classes")["classes"].items()
    }


@cache
def _physical_registers() -> dict[str, str]:
    return dict(_load("physical-registers"))


def physical_register(name: str) -> PhysicalRegister | None:
    """`name` is without its `$`."""
    return _decode_physical_register(name) if name in _physical_registers() else None


@cache
def _decode_physical_register(name: str) -> PhysicalRegister:
    hard_wired, allocatable, *units = map(int, _physical_registers()[name].split())
    return PhysicalRegister(bool(hard_wired), bool(allocatable), frozenset(units))


def register_units(name: str) -> frozenset[int]:
    """Two physical registers overlap when their units do."""
    register = physical_register(name)
    return register.units if register else frozenset()
