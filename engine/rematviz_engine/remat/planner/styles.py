"""Search for plans that fit a budget, in one style after another, and count each exactly."""

from collections.abc import Iterator
from functools import cached_property
from itertools import combinations, groupby
from typing import NamedTuple

from rematviz_engine.mir.machine_function import Instruction, Reg, position_of
from rematviz_engine.remat.planner.cut import CutSolver
from rematviz_engine.remat.planner.estimate import Probes
from rematviz_engine.remat.planner.plan import Effect, Plan, PlannedMove, Units, measure, plan_over
from rematviz_engine.remat.planner.safety import Safety
from rematviz_engine.remat.planner.search import Effort, Search, Style
from rematviz_engine.target.pressure import Budget

# From a finished search to a plan: which users share a copy, and which keep the original.

_MOST_GROUPS_SPARED = 12

_Group = list[Instruction]  # the users of one copy


def plan_of(search: Search, *, shares_copies: bool) -> Plan:
    """With `shares_copies`, users keep the original, or share a copy, wherever the estimate has room."""
    probes = search.probes
    moves = []
    for reg in sorted(search.estimate.roots, key=probes.rank.__getitem__, reverse=True):
        groups = probes.units.uses(reg)
        if shares_copies:
            groups = _without_spared(search, reg, _neighbours_joined(search, reg, groups))
        moves.append(PlannedMove(reg, [[user.position for user in group] for group in groups]))
    return plan_over(probes.units, moves, search.estimate.chained)


def _neighbours_joined(search: Search, reg: Reg, uses: list[_Group]) -> list[_Group]:
    groups: list[_Group] = []
    for use in uses:
        if groups and _can_share(search, reg, groups[-1], use):
            groups[-1] = sorted([*groups[-1], *use], key=position_of)
        else:
            groups.append(use)
    return groups


def _can_share(search: Search, reg: Reg, group: _Group, use: _Group) -> bool:
    """If so, the room between the two is claimed."""
    probes = search.probes
    region_at = probes.program.regions.closed_by_or_holding
    if region_at(group[0].position) is not region_at(use[0].position):
        return False
    between = probes.between(min(group[-1].position, use[0].position) - 1, use[-1].position)
    return search.claim_room(reg, dict.fromkeys(probes.own(reg), between))


def _without_spared(search: Search, reg: Reg, groups: list[_Group]) -> list[_Group]:
    """The hottest groups keep the original, where there is room to hold it that long."""
    probes = search.probes
    # Keeping the original would also keep its inputs where the estimate has given them up.
    if len(groups) < 2 or not search.estimate.roots.isdisjoint(probes.reads(reg)):
        return groups
    hottest_first = sorted(groups, key=lambda group: -probes.program.frequencies[group[0].block])
    for group in hottest_first[:_MOST_GROUPS_SPARED]:
        if search.claim_room(reg, probes.kept_for(reg, group)):
            groups.remove(group)
    return groups


# Every plan there is, for a function with a handful of candidates.


def every_subset(units: Units, safety: Safety) -> Iterator[Plan]:
    movable = [reg for reg in reversed(units.order) if safety.can_serve(reg, reg)]
    for size in range(1, len(movable) + 1):
        for subset in combinations(movable, size):
            if all(
                safety.can_serve(member, root)
                for root in subset
                for member in _chain(units, root, subset)
            ):
                per_region = [_copy_per_region(units, reg) for reg in subset]
                per_use = [_copy_per_use(units, reg) for reg in subset]
                yield plan_over(units, per_region, subset)
                if per_use != per_region:
                    yield plan_over(units, per_use, subset)


def _chain(units: Units, root: Reg, chained: tuple[Reg, ...]) -> list[Reg]:
    chain = [root]
    for reg in chain:
        chain += [read for read in units.inputs(reg) if read in chained and read not in chain]
    return chain


def _copy_per_region(units: Units, reg: Reg) -> PlannedMove:
    positions = (user.position for user in units.of(reg).users)
    groups = groupby(positions, key=units.program.regions.closed_by_or_holding)
    return PlannedMove(reg, [list(group) for _, group in groups])


def _copy_per_use(units: Units, reg: Reg) -> PlannedMove:
    return PlannedMove(reg, [[user.position for user in use] for use in units.uses(reg)])


# The thriftiest first. A later one runs only where those before it fall short.
_STYLES = (
    Style(is_cautious=True, deepest_input=1, price=16),
    Style(is_cautious=False, deepest_input=3, price=12),
    Style(is_cautious=False, deepest_input=10, price=0),
)
_CORRECTIONS = 2  # how often a search aims lower, where the estimate was too hopeful
_LARGE_FUNCTION = 5000  # rows

# For one search.
_CUT_WORK = 8000  # nodes handed to the solver
_PROBES = 200
_PROBES_WHEN_LARGE = 75
_TRIALS = 4000

# For one function, in steps that each take about as long: a node cut, a trial, an instruction
# edited.
_STEPS_AT_EASE = 40_000  # After these, only the first style runs.
_MOST_STEPS = 65_000
_STEPS_PER_PROBE = 20
_ROWS_PER_STEP = 50  # when the program is forked


class Measured(NamedTuple):
    plan: Plan
    effect: Effect
    has_passed_checker: bool = False


class Searches:
    """All for one function. They share what they learn, and a limit on their effort."""

    def __init__(self, units: Units, safety: Safety) -> None:
        self._units = units
        self._safety = safety
        self._solver = CutSolver()
        self._found: dict[tuple[Style, Budget], list[Measured]] = {}
        self._out_of_reach: dict[Style, Budget] = {}
        self._steps = 0
        self.is_large = len(units.program.function.rows) > _LARGE_FUNCTION

    @cached_property
    def probes(self) -> Probes:
        return Probes(self._units)

    @property
    def is_at_ease(self) -> bool:
        return self._steps < _STEPS_AT_EASE

    @property
    def is_exhausted(self) -> bool:
        return self._steps >= _MOST_STEPS

    def measure(self, plan: Plan) -> Measured:
        measured = Measured(plan, measure(plan, self._units.program))
        self._steps += self.steps_to_measure(measured)
        return measured

    def steps_to_measure(self, measured: Measured) -> int:
        return (
            measured.effect.instructions + len(self._units.program.function.rows) // _ROWS_PER_STEP
        )

    def within(self, budget: Budget) -> list[Measured]:
        """Those that miss it too."""
        found: list[Measured] = []
        for style in _STYLES[:1] if self.is_large else _STYLES:
            found += self._in_style(style, budget)
            if any(not budget.worst_excess(each.effect.pressures) for each in found):
                break
        return found

    def _in_style(self, style: Style, budget: Budget) -> list[Measured]:
        missed = self._out_of_reach.get(style)
        if missed and budget.tightened(missed) == budget:
            budget = missed  # It would go no lower than it did then.
        if (style, budget) not in self._found:
            may_run = self.is_at_ease or (style is _STYLES[0] and not self.is_exhausted)
            self._found[style, budget] = list(self._corrected(style, budget)) if may_run else []
        return self._found[style, budget]

    def _corrected(self, style: Style, budget: Budget) -> Iterator[Measured]:
        aim = budget
        for _ in range(_CORRECTIONS + 1):
            search = self._search(aim, style)
            is_promised = search.fits()
            misses = []
            for measured in map(self.measure, self._plans_of(search)):
                yield measured
                misses.append(budget.worst_excesses(measured.effect.pressures))
                if not any(misses[-1]):
                    return
            if not is_promised and aim == budget:
                self._out_of_reach[style] = budget
            if not (misses and is_promised) or self.is_exhausted:
                return
            aim = aim.lowered(min(misses, key=sum))

    def _search(self, budget: Budget, style: Style) -> Search:
        self._solver.work_left = _CUT_WORK
        probes = _PROBES_WHEN_LARGE if self.is_large else _PROBES
        effort = Effort(self._solver, probes, _TRIALS)
        search = Search(self.probes, self._safety, effort, style)
        search.lower(budget)
        self._steps += _CUT_WORK - self._solver.work_left
        self._steps += _TRIALS - effort.trials_left
        self._steps += (probes - effort.probes_left) * _STEPS_PER_PROBE
        return search

    def _plans_of(self, search: Search) -> list[Plan]:
        """The cheaper first."""
        search.settle_limits()
        search.prune()
        if not search.estimate.roots:
            return []
        apart = plan_of(search, shares_copies=False)
        shared = plan_of(search, shares_copies=True)
        return [shared] if shared == apart else [shared, apart]
