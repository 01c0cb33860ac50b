"""The figures of finished plans, which of them are worth having, and which to take."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeVar

from msgspec import Struct

from rematviz_engine.allocation.work import DEFAULT_MAX_ADDED_WORK
from rematviz_engine.errors import invalid_option
from rematviz_engine.fixes.fix import Fix
from rematviz_engine.record.schema import Built, FileLine

_WORTH_OF_A_COMMIT = 2.0  # the percent of work by which a plan must be cheaper than an equal fix
_Item = TypeVar("_Item")


class PlanFigures(Built, frozen=True, kw_only=True):
    """A plan, with the figures of the compiler that finished it.

    `added_work_percent` is how many more instructions run than in the compiler's own code. It is
    never below 0. `lines` are those of the source whose values it recomputes, most moves first.
    `repeated_loads` counts the copies that load memory, which cost more than they count.
    """

    added_work_percent: float
    moves: int
    repeated_loads: int
    order: Literal["kept", "rescheduled"]
    lines: list[FileLine] = []
    spills_in_loops: int | None = None


class Plans(Struct, frozen=True, kw_only=True):
    """`fixes` has the best first, and `options` each plan that no other beats, cheapest first.

    The baseline is not safe if the checker finds an error in the moves of the compiler's own stage.
    `was_refused` says that some plan could not be finished, or changed what a launch relies on.
    """

    name: str
    title: str = ""  # its name in the source
    baseline: Built
    is_baseline_safe: bool
    options: list[PlanFigures]
    builds: int
    was_refused: bool
    notes: list[str]
    fixes: list[Fix] = []
    fix_compiles: int | None = None  # None where no fix was looked for
    spills_in_loops: int | None = None  # of the baseline, counted as a fix's
    obstacle: str = ""  # what stands in the way of more waves


class OptimizedFunction(Plans, frozen=True, kw_only=True):
    """`result` is what was written. `chosen_fix` or `chosen` is its place among the fixes or the options."""

    result: Built
    added_work_percent: float
    chosen: int | None
    chosen_fix: int | None = None
    verdict: str


class Merit(NamedTuple):
    """Higher is better, field by field."""

    waves: int
    less_scratch: int
    less_work: float


@dataclass(frozen=True, slots=True)
class Preference:
    max_added_work: float = DEFAULT_MAX_ADDED_WORK  # in percent
    goal: int | None = None  # More waves count for nothing.
    allows_assumptions: bool = False

    def __post_init__(self) -> None:
        if not self.max_added_work >= 0:  # which holds of NaN too
            message = "The most added work must be a percentage of 0 or more."
            raise invalid_option(message)

    def merit(self, built: Built, added_work: float = 0) -> Merit:
        waves = built.occupancy or 0
        return Merit(min(waves, self.goal or waves), -built.scratch_bytes, -added_work)

    def merit_of(self, option: PlanFigures) -> Merit:
        return self.merit(option, option.added_work_percent)

    def allows(self, answer: PlanFigures | Fix) -> bool:
        """A cap of 0 leaves the compiler's own build."""
        return self.max_added_work > 0 and answer.added_work_percent <= self.max_added_work

    def harms_others(self, fix: Fix) -> bool:
        return any(
            other.added_work_percent > self.max_added_work
            or not is_no_worse(other.after, other.before)
            for other in fix.other_kernels
        )

    def may_write(self, fix: Fix, baseline: Built) -> bool:
        """Whether it can be taken with no further thought."""
        is_certain = self.allows_assumptions or not fix.assumes
        gains = self.merit(fix.built) > self.merit(baseline) and is_no_worse(fix.built, baseline)
        is_harmless = not (self.harms_others(fix) or fix.changes_launch)
        return self.allows(fix) and is_certain and gains and is_harmless

    def best_fix(self, fixes: Iterable[Fix], baseline: Built) -> Fix | None:
        """Of those that may be written."""
        ranked = self.ranked(fixes, baseline)
        return next((fix for fix in ranked if self.may_write(fix, baseline)), None)

    def ranked(self, fixes: Iterable[Fix], baseline: Built) -> list[Fix]:
        """The best first. Of equals, that is one that asks less of the user and of other kernels."""

        def rank(fix: Fix) -> tuple[object, ...]:
            merit = self.merit(fix.built)
            return (
                fix.built.scratch_bytes > baseline.scratch_bytes,
                self.harms_others(fix),
                max(fix.added_work_percent - self.max_added_work, 0),
                -merit.waves,
                -merit.less_scratch,
                fix.spills_in_loops,
                bool(fix.assumes),
                bool(fix.flags),
                fix.added_work_percent,
            )

        return sorted(fixes, key=rank)

    def answer(self, plans: Plans) -> Fix | PlanFigures | None:
        """What would be written. A plan comes first only where it beats every fix."""
        fix = self.best_fix(plans.fixes, plans.baseline)
        chosen = self.choose(plans)
        plan = None if chosen is None else plans.options[chosen]
        if (
            plan
            and fix
            and self.merit_of(plan) <= self.merit_as_fix(fix.built, fix.added_work_percent)
        ):
            return fix
        return plan or fix

    def merit_as_fix(self, built: Built, added_work: float) -> Merit:
        return self.merit(built, added_work - _WORTH_OF_A_COMMIT)

    def beats(self, option: PlanFigures, to_beat: Built | None) -> bool:
        return to_beat is None or self.merit_of(option) > self.merit(to_beat)

    def choose(self, plans: Plans) -> int | None:
        """The place of the best option within the cap, if that beats the compiler's own."""
        to_beat = plans.baseline if plans.is_baseline_safe else None
        best = max(filter(self.allows, plans.options), key=self.merit_of, default=None)
        return plans.options.index(best) if best and self.beats(best, to_beat) else None


def added_spills(built: Built, baseline: Built) -> tuple[int, int]:
    """Of SGPRs, and of VGPRs. 0 where there are no more."""
    sgprs = (built.sgpr_spills or 0) - (baseline.sgpr_spills or 0)
    vgprs = (built.vgpr_spills or 0) - (baseline.vgpr_spills or 0)
    return max(sgprs, 0), max(vgprs, 0)


def is_no_worse(built: Built, baseline: Built) -> bool:
    has_the_waves = (built.occupancy or 0) >= (baseline.occupancy or 0)
    has_no_more_scratch = built.scratch_bytes <= baseline.scratch_bytes
    return has_the_waves and has_no_more_scratch and not any(added_spills(built, baseline))


def worth_choosing(
    items: Iterable[_Item], option_of: Callable[[_Item], PlanFigures], to_beat: Built | None
) -> list[_Item]:
    """Cheapest first, each with more waves or less scratch than all before. Of equals the first."""
    preference = Preference()

    def cheapest_then_best(item: _Item) -> tuple[float, int, int]:
        merit = preference.merit_of(option_of(item))
        return -merit.less_work, -merit.waves, -merit.less_scratch

    kept: list[_Item] = []
    merits = [preference.merit(to_beat)] if to_beat else []
    for item in sorted(items, key=cheapest_then_best):
        merit = preference.merit_of(option_of(item))
        if all(merit.waves > old.waves or merit.less_scratch > old.less_scratch for old in merits):
            kept.append(item)
            merits.append(merit)
    return kept
