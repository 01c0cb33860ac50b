"""How plans are ranked."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import gt
from typing import NamedTuple

from rematviz_engine.planner.plan import Effect
from rematviz_engine.target.limits import Limits
from rematviz_engine.target.pressure import Budget, Pressure


class Standing(NamedTuple):
    """Lower is better, field by field."""

    adds_a_spill: bool
    missing_waves: int
    excess: int
    added_cost: int
    instructions: int  # added or rewritten

    @property
    def shortfall(self) -> tuple[bool, int, int]:
        """What a plan is for, without its price."""
        return self.adds_a_spill, self.missing_waves, self.excess


@dataclass(frozen=True, slots=True)
class Yardstick:
    limits: Limits
    before: Sequence[Pressure]
    waves: int  # More count for nothing.
    budget: Budget  # likewise, to be further below it

    def standing(self, effect: Effect) -> Standing:
        return Standing(
            adds_a_spill=self._adds_a_spill(effect.pressures),
            missing_waves=max(self.waves - self.limits.occupancy(effect.pressures), 0),
            excess=self.budget.worst_excess(effect.pressures),
            added_cost=effect.added_cost,
            instructions=effect.instructions,
        )

    def _adds_a_spill(self, after: Sequence[Pressure]) -> bool:
        """In either bank, whatever it gains in the other."""
        allowed = self.limits.spill_budget
        return any(map(gt, allowed.worst_excesses(after), allowed.worst_excesses(self.before)))
