"""What LLVM has on file when the stage starts. Its decisions follow this, and not the truth."""

from dataclasses import dataclass

from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.remat.stage_input import StageInput
from rematviz_engine.target.pressure import Pressure


@dataclass(frozen=True, slots=True)
class Belief:
    occupancy: int
    pressures: tuple[Pressure, ...]  # by each region's place
    stale_live_ins: tuple[tuple[Reg, ...], ...]  # likewise


def true_belief(given: StageInput) -> Belief:
    """With nothing miscounted."""
    pressures = tuple(given.program.pressures())
    return Belief(given.limits.occupancy(pressures), pressures, stale_live_ins=((),) * len(pressures))
