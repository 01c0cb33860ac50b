"""What LLVM has on file when the stage starts. Its decisions follow this, and not the truth."""

from dataclasses import dataclass

from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.target.pressure import Pressure


@dataclass(frozen=True, slots=True)
class Belief:
    occupancy: int
    pressures: tuple[Pressure, ...]  # by each region's place
    stale_live_ins: tuple[tuple[Reg, ...], ...]  # likewise
