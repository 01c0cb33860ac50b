"""Which compiled changes gain anything, and which of those are worth showing."""

from collections.abc import Iterable

from msgspec import Struct

from rematviz_engine.allocation.work import Runs, does_less_in_its_loops
from rematviz_engine.fixes.change import Change
from rematviz_engine.fixes.knobs import Compiled, Kernel, Measured, variable_bytes

_COLD_SHARE = 0.01  # of the work, which spill code outside loops may add
_NOTABLE_FALL = 0.75  # Spilling must fall to this share to count as a gain.
_SAME_PRICE = 1.0  # in percent
_SAME_SPILLING = 1.1
_LANE_MOVE = 0.1  # of the cost of going to scratch


class Outcome(Struct, frozen=True, eq=False):
    """What one change does to one kernel."""

    kernel: Kernel
    change: Change
    measured: Measured
    compiled: Compiled
    is_alone: bool  # If not, other kernels' changes shared the compile.
    waves_launched: float = 1  # for each one of the user's own build

    @property
    def waves(self) -> int:
        """While the size of its LDS is unknown, so is whether another wave could be resident."""
        built = self.measured.built
        waves = built.occupancy or 0
        return min(waves, self._own_waves) if built.has_unknown_lds else waves

    @property
    def _own_waves(self) -> int:
        return self.kernel.own.built.occupancy or 0

    @property
    def _runs(self) -> tuple[Runs, Runs]:
        ours, own = self.measured.work.beside(self.kernel.own.work)
        return Runs().plus(ours, self.waves_launched), own

    @property
    def growth(self) -> float:
        """Of the work, in percent."""
        ours, own = self._runs
        return 100 * (ours.instructions / own.instructions - 1) if own.instructions else 0

    @property
    def spilling(self) -> float:
        return _spilling(self._runs[0])

    @property
    def scratch_bytes(self) -> int:
        return self.measured.built.scratch_bytes

    @property
    def has_a_price(self) -> bool:
        """Where a loop of unknown length is unrolled or vectorized otherwise, its trips cannot be compared."""
        steps = self.measured.work.open_steps
        unrolls = any(knob.unrolls for knob in self.change.knobs)
        if unrolls and steps != self.kernel.own.work.open_steps:
            return False
        return not (steps and does_less_in_its_loops(*self._runs))

    @property
    def lacks_only_a_price(self) -> bool:
        return not self.has_a_price and self.waves > self._own_waves and not self.adds_hot_spills

    @property
    def adds_hot_spills(self) -> bool:
        """A variable that goes to scratch counts as one."""
        ours, own = self._runs
        has_more_scratch = self.scratch_bytes > self.kernel.own.built.scratch_bytes
        if has_more_scratch and variable_bytes(self.measured) > variable_bytes(self.kernel.own):
            return True
        if ours.spill_code_in_loops > own.spill_code_in_loops:
            return True
        if ours.lane_moves_in_loops > own.lane_moves_in_loops and _spilling(ours) > _spilling(own):
            return True
        return ours.spill_code - own.spill_code > _COLD_SHARE * own.instructions

    @property
    def is_usable(self) -> bool:
        return self.has_a_price and self.waves > 0 and not self.adds_hot_spills

    @property
    def gains(self) -> bool:
        own_scratch = self.kernel.own.built.scratch_bytes
        has_less_scratch = self.scratch_bytes < _NOTABLE_FALL * own_scratch
        spills_less = self.spilling < _NOTABLE_FALL * _spilling(self._runs[1])
        if self.waves < self._own_waves and not own_scratch:  # Lanes are not worth a wave.
            return False
        return self.is_usable and (self.waves > self._own_waves or has_less_scratch or spills_less)

    @property
    def helps(self) -> bool:
        """It may gain once it is combined with another."""
        own = Outcome(self.kernel, Change(), self.kernel.own, self.compiled, is_alone=True)
        return self.gains or (self.is_usable and self.need < own.need)

    @property
    def need(self) -> tuple[int, float, int, int, int]:
        """Of registers. Lower is better."""
        built = self.measured.built
        own_limit = self.kernel.own.built.limit
        sgprs = built.sgprs if own_limit and own_limit.sgprs_to_free else 0
        return -self.waves, self.spilling, built.scratch_bytes, built.vgprs + built.agprs, sgprs

    @property
    def means(self) -> set[str]:
        """What it asks of the user."""
        change = self.change
        used = {"patch": change.edits, "flags": change.flags}
        assumed = {knob.assumes for knob in change.knobs if knob.assumes}
        return {name for name, value in used.items() if value} | assumed

    def makes_needless(self, other: "Outcome") -> bool:
        return (
            self.means <= other.means
            and self.waves >= other.waves
            and self.scratch_bytes <= other.scratch_bytes
            and self.spilling <= _SAME_SPILLING * other.spilling
            and self.growth <= other.growth + _SAME_PRICE
        )


def _spilling(runs: Runs) -> float:
    return runs.spill_code + _LANE_MOVE * runs.lane_moves_in_loops


def worth_showing(outcomes: Iterable[Outcome]) -> list[Outcome]:
    """Those that gain, less each that a simpler or a better one makes needless. The best is first."""
    kept: list[Outcome] = []
    gaining = (each for each in outcomes if each.gains)
    for outcome in sorted(gaining, key=lambda each: (len(each.change.knobs), each.growth)):
        if not any(each.makes_needless(outcome) for each in kept):
            kept = [each for each in kept if not outcome.makes_needless(each)]
            kept.append(outcome)
    return sorted(kept, key=lambda each: (*each.need[:3], each.growth))
