"""Register classes, sub-register indices and physical registers."""

from enum import IntEnum
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from msgspec import Struct

from rematviz_engine.target.tables import NameTable, load_table

# The three register files that pressure is counted in.


class Bank(IntEnum):
    """Its value is its field of `Pressure`."""

    SGPR = 0
    ARCH_VGPR = 1
    AGPR = 2

    @property
    def is_vector(self) -> bool:
        return self is not Bank.SGPR


# Which parts of a register an operand touches (LLVM's `LaneBitmask`).
#
# These are not the lanes of a wave.

if TYPE_CHECKING:

    class LaneMask(int):
        """A dword owns two bits, one for each half. At run time this is plain `int`."""

        def __and__(self, other: "LaneMask") -> "LaneMask": ...  # type: ignore[override]
        def __or__(self, other: "LaneMask") -> "LaneMask": ...  # type: ignore[override]
        def __xor__(self, other: "LaneMask") -> "LaneMask": ...  # type: ignore[override]
        def __invert__(self) -> "LaneMask": ...

else:
    LaneMask = int

NO_LANES = LaneMask(0)
ALL_LANES = LaneMask(-1)

_BITS_PER_DWORD = 2
_ONE_DWORD = 0b11
_LOW_HALVES = 0x5555_5555_5555_5555


@lru_cache(maxsize=4096)
def count_dwords(lanes: LaneMask) -> int:
    """A dword counts whole when either half is in the mask (`getNumCoveredRegs`)."""
    halves = int(lanes)
    return ((halves | halves >> 1) & _LOW_HALVES).bit_count()


@lru_cache(maxsize=4096)
def dwords_of(lanes: LaneMask) -> tuple[int, ...]:
    """The numbers of the dwords that `count_dwords` counts."""
    shifts = range(0, lanes.bit_length(), _BITS_PER_DWORD)
    return tuple(dword for dword, shift in enumerate(shifts) if lanes >> shift & _ONE_DWORD)


_BANKS = {"sgpr": Bank.SGPR, "vgpr": Bank.ARCH_VGPR, "av": Bank.ARCH_VGPR, "agpr": Bank.AGPR}


class SubRegIndex(Struct, frozen=True):
    name: str
    number: int
    lanes: LaneMask
    offset_bits: int
    bits: int


class RegisterClass(Struct, frozen=True, eq=False):
    """LLVM's `TargetRegisterClass`."""

    name: str
    bits: int
    bank: Bank
    is_av: bool  # It may end up in either vector bank, and counts as an ArchVGPR.
    lanes: LaneMask
    dwords: int
    index_set: int  # one bit for each `SubRegIndex.number`

    def has_index(self, index: SubRegIndex) -> bool:
        is_listed = bool(self.index_set >> index.number & 1)
        return is_listed and not index.lanes & ~self.lanes

    def shares_a_bank_with(self, other: "RegisterClass") -> bool:
        is_either_vector_bank = (self.is_av or other.is_av) and Bank.SGPR not in (
            self.bank,
            other.bank,
        )
        return self.bank is other.bank or is_either_vector_bank


class PhysicalRegister(Struct, frozen=True):
    hard_wired: bool
    allocatable: bool
    units: frozenset[int]


@cache
def sub_register_indices() -> dict[str, SubRegIndex]:
    rows = load_table("classes")["indices"].items()
    return {
        name: SubRegIndex(name, number, lanes, offset_bits, bits)
        for number, (name, (lanes, offset_bits, bits)) in enumerate(rows)
    }


@cache
def register_classes() -> dict[str, RegisterClass]:
    return {
        name: RegisterClass(
            name=name,
            bits=bits,
            bank=_BANKS[kind],
            is_av=kind == "av",
            lanes=lanes,
            dwords=count_dwords(lanes),
            index_set=int(indices, 16),
        )
        for name, (bits, kind, lanes, indices) in load_table("classes")["classes"].items()
    }


@cache
def _physical_registers() -> NameTable[PhysicalRegister]:
    return NameTable("physical-registers", _decode_physical_register)


def physical_register(name: str) -> PhysicalRegister | None:
    """`name` is without its `$`."""
    return _physical_registers().get(name)


def _decode_physical_register(fields: list[str]) -> PhysicalRegister:
    hard_wired, allocatable, *units = map(int, fields)
    return PhysicalRegister(bool(hard_wired), bool(allocatable), frozenset(units))


def register_units(name: str) -> frozenset[int]:
    """Two physical registers overlap when their units do."""
    register = physical_register(name)
    return register.units if register else frozenset()


# Operands that read the state of another register.
SOURCE_ALIASES = {"src_scc": "scc", "src_vccz": "vcc", "src_execz": "exec"}
