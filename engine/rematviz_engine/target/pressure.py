"""Register pressure, and a budget to hold it against."""

from collections.abc import Collection
from typing import NamedTuple

from msgspec import Struct

AGPR_ALIGNMENT = 4  # In a unified file, the AGPRs start at a multiple of this.


def divide_up(value: int, divisor: int) -> int:
    return -(-value // divisor)


def round_up(value: int, granule: int) -> int:
    return value + -value % granule


def round_down(value: int, granule: int) -> int:
    return value - value % granule


class Pressure(NamedTuple):
    """Live 32-bit virtual registers (LLVM's `GCNRegPressure`). `av_*` classes count as ArchVGPRs.

    A `Bank` indexes it.
    """

    sgpr: int
    arch_vgpr: int
    agpr: int

    def vector_count(self, unified: bool) -> int:
        """What the vector registers take from the file that sets occupancy (`getVGPRNum`)."""
        if unified and self.agpr:
            return round_up(self.arch_vgpr, AGPR_ALIGNMENT) + self.agpr
        return max(self.arch_vgpr, self.agpr)

    def less(self, bank: int, count: int) -> "Pressure":
        counts = list(self)
        counts[bank] -= count
        return Pressure(*counts)


class Excess(NamedTuple):
    sgprs: int
    vector_registers: int


class Budget(Struct, frozen=True):
    """The most that a region may hold (LLVM's `GCNRPTarget`)."""

    sgpr: int
    vgpr: int  # ArchVGPRs, and as many AGPRs
    unified: int | None  # both together, where they share a file

    def allows(self, pressure: Pressure) -> bool:
        sgpr, arch_vgpr, agpr = pressure
        if sgpr > self.sgpr or arch_vgpr > self.vgpr or agpr > self.vgpr:
            return False
        return self.unified is None or pressure.vector_count(unified=True) <= self.unified

    def sgpr_excess(self, pressure: Pressure) -> int:
        return max(pressure.sgpr - self.sgpr, 0)

    def vector_excess(self, pressure: Pressure) -> int:
        separate = max(pressure.arch_vgpr - self.vgpr, 0) + max(pressure.agpr - self.vgpr, 0)
        if self.unified is None:
            return separate
        return max(separate, pressure.vector_count(unified=True) - self.unified)

    def vector_room(self, pressure: Pressure) -> int:
        """How many more would fit; negative if it is over."""
        room = self.vgpr - max(pressure.arch_vgpr, pressure.agpr)
        return (
            room
            if self.unified is None
            else min(room, self.unified - pressure.vector_count(unified=True))
        )

    def excess(self, pressure: Pressure) -> int:
        """How many registers would have to go."""
        return self.sgpr_excess(pressure) + self.vector_excess(pressure)

    def worst_excesses(self, regions: Collection[Pressure]) -> Excess:
        return Excess(
            sgprs=max(map(self.sgpr_excess, regions), default=0),
            vector_registers=max(map(self.vector_excess, regions), default=0),
        )

    def worst_excess(self, regions: Collection[Pressure]) -> int:
        """A function's excess: its worst region's in SGPRs, plus its worst in vector registers."""
        return sum(self.worst_excesses(regions))

    def lowered(self, by: Excess) -> "Budget":
        return Budget(
            sgpr=max(self.sgpr - by.sgprs, 1),
            vgpr=max(self.vgpr - by.vector_registers, 1),
            unified=self.unified and max(self.unified - by.vector_registers, 1),
        )

    def tightened(self, other: "Budget") -> "Budget":
        return Budget(
            sgpr=min(self.sgpr, other.sgpr),
            vgpr=min(self.vgpr, other.vgpr),
            unified=self.unified and other.unified and min(self.unified, other.unified),
        )
