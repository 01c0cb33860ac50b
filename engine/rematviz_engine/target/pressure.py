"""Register pressure, and a budget to hold it against."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple


def round_up(value: int, granule: int) -> int:
    return -(-value // granule) * granule


class Pressure(NamedTuple):
    """Live 32-bit virtual registers. `av_*` classes count as ArchVGPRs."""

    sgpr: int
    arch_vgpr: int
    agpr: int

    def vector_count(self, unified: bool) -> int:
        """What the vector registers take from the file that sets occupancy."""
        if unified and self.agpr:
            return round_up(self.arch_vgpr, 4) + self.agpr
        return max(self.arch_vgpr, self.agpr)


@dataclass(frozen=True, slots=True)
class Budget:
    """The most that a region may hold (LLVM's `GCNRPTarget`)."""

    sgpr: int
    vgpr: int  # ArchVGPRs, and as many AGPRs
    unified: int | None  # both together, where they share a file

    def allows(self, pressure: Pressure) -> bool:
        sgpr, arch_vgpr, agpr = pressure
        if sgpr > self.sgpr or arch_vgpr > self.vgpr or agpr > self.vgpr:
            return False
        return self.unified is None or pressure.vector_count(True) <= self.unified

    def sgpr_excess(self, pressure: Pressure) -> int:
        return max(pressure.sgpr - self.sgpr, 0)

    def vector_excess(self, pressure: Pressure) -> int:
        separate = max(pressure.arch_vgpr - self.vgpr, 0) + max(pressure.agpr - self.vgpr, 0)
        return separate if self.unified is None else max(separate, pressure.vector_count(True) - self.unified)

    def excess(self, pressure: Pressure) -> int:
        """How many registers would have to go."""
        return self.sgpr_excess(pressure) + self.vector_excess(pressure)

    def worst_excess(self, regions: Collection[Pressure]) -> int:
        """A function's excess: that of its worst region in SGPRs, plus that of its worst in vector registers."""
        return max(map(self.sgpr_excess, regions), default=0) + max(map(self.vector_excess, regions), default=0)

    def tightened(self, other: "Budget") -> "Budget":
        unified = self.unified and other.unified and min(self.unified, other.unified)
        return Budget(min(self.sgpr, other.sgpr), min(self.vgpr, other.vgpr), unified)
