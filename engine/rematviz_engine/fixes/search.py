"""Look for fixes: each knob alone, then the best of them together, and then a request for more waves."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from itertools import combinations, zip_longest
from operator import or_

from rematviz_engine.allocation.work import DEFAULT_MAX_ADDED_WORK
from rematviz_engine.assess.built import residency_of
from rematviz_engine.fixes.bench import Bench
from rematviz_engine.fixes.change import Change
from rematviz_engine.fixes.judge import Outcome, worth_showing
from rematviz_engine.fixes.knobs import Kernel, variable_bytes
from rematviz_engine.record.schema import FunctionSummary
from rematviz_engine.target.limits import WAVES_PER_EU, integers

Diagnosis = Mapping[str, FunctionSummary]  # by name

_EXPLORING = 0.75  # of the time. The rest is for compiling alone what is to be shown.
_HELPERS_COMBINED = 3
_WAVES_BESIDE_LDS = (4, 2, 1)
_CLIMBS = 4
_MOST_SHOWN = 6
_MOST_COMPILED_AGAIN = 2  # for each kernel


def has_something_to_gain(kernel: Kernel) -> bool:
    built = kernel.own.built
    is_held_by_registers = not built.limit or built.limit.next_waves
    is_held_by_launch = built.limit and built.limit.resource in ("lds", "waves-per-eu")
    has_room = (is_held_by_registers and not built.has_unknown_lds) or is_held_by_launch
    return bool(has_room or kernel.spills or built.scratch_bytes)


class Search:
    def __init__(self, bench: Bench, goal: int | None, report: Callable[[Outcome], None]) -> None:
        """`report` is told of each outcome as it comes."""
        self._bench = bench
        self._knobs = bench.knobs
        self._goal = goal
        self._report = report
        self._outcomes: dict[str, dict[Change, Outcome | None]] = {}
        self._starts: dict[str, list[Change]] = {}

    def run(
        self, kernels: Sequence[Kernel], diagnose: Callable[[], Diagnosis]
    ) -> dict[str, list[Outcome]]:
        """For each kernel, what is worth showing. All of that was compiled alone."""
        self._outcomes = {kernel.name: {} for kernel in kernels}
        self._try(kernels, self._by_figures)
        diagnosis = diagnose()
        self._try(kernels, lambda kernel: self._by_diagnosis(kernel, diagnosis))
        self._try(kernels, self._combinations)
        self._starts = {kernel.name: self._starts_of_climbs(kernel) for kernel in kernels}
        for _ in range(_CLIMBS):
            self._try(kernels, self._climb)
        return self._confirmed(kernels)

    def best_without_a_price(self, kernel: Kernel) -> Outcome | None:
        unpriced = (
            each for each in self._results(kernel) if each.is_alone and each.lacks_only_a_price
        )
        return min(unpriced, key=lambda each: each.need, default=None)

    def _try(self, kernels: Sequence[Kernel], choose: Callable[[Kernel], Iterable[Change]]) -> None:
        """The kernels take turns, so that each gets its share of a budget that runs out."""
        queues = []
        for kernel in kernels:
            tried = self._outcomes[kernel.name]
            changes = dict.fromkeys(choose(kernel))
            new = [each for each in changes if each not in tried and each.is_consistent]
            tried |= dict.fromkeys(new)
            queues.append([(kernel, change) for change in new])
        wanted = (pair for turn in zip_longest(*queues) for pair in turn if pair)
        for outcome in self._bench.run(wanted, _EXPLORING):
            self._note(outcome)

    def _note(self, outcome: Outcome) -> None:
        self._outcomes[outcome.kernel.name][outcome.change] = outcome
        self._report(outcome)

    def _results(self, kernel: Kernel) -> list[Outcome]:
        return list(filter(None, self._outcomes[kernel.name].values()))

    def _by_figures(self, kernel: Kernel) -> Iterator[Change]:
        own = kernel.own
        requests = self._steps(kernel, own.built.occupancy or 0)[:1]
        asked = integers(own.settings.attributes.get(WAVES_PER_EU))
        if kernel.spills and asked[:1] > [1]:  # It may spill for waves that are not worth it.
            requests += {asked[0] - 1, 1}
        knobs = [self._knobs.waves_knob(kernel, waves) for waves in requests]
        if variable_bytes(own):  # LLVM puts an array into the LDS that fewer waves leave free.
            knobs += (self._knobs.waves_knob(kernel, 1, most) for most in _WAVES_BESIDE_LDS)
        yield from map(Change.of, filter(None, knobs))
        yield from map(Change.of, self._knobs.by_figures(kernel))

    def _by_diagnosis(self, kernel: Kernel, diagnosis: Diagnosis) -> Iterator[Change]:
        if kernel.name in diagnosis:
            yield from map(Change.of, self._knobs.by_diagnosis(kernel, diagnosis[kernel.name]))

    def _helpers(self, kernel: Kernel) -> list[Outcome]:
        """The most helpful first, and one for each slot. A request for waves comes on top of them."""
        helping = (each for each in self._results(kernel) if each.helps and not _request_in(each))
        ranked = sorted(helping, key=lambda each: (each.need, len(each.change.knobs), each.growth))
        by_slots: dict[frozenset[str], Outcome] = {}
        for outcome in ranked:
            by_slots.setdefault(frozenset(knob.slot for knob in outcome.change.knobs), outcome)
        return list(by_slots.values())

    def _combinations(self, kernel: Kernel) -> Iterator[Change]:
        helpers = self._helpers(kernel)
        certain = [each for each in helpers if not each.change.assumes]
        for group in (certain[:_HELPERS_COMBINED], helpers[:_HELPERS_COMBINED]):
            if group and not self._is_enough(group[0]):
                changes = [each.change for each in group]
                yield from (first | second for first, second in combinations(changes, 2))
                yield reduce(or_, changes)

    def _is_enough(self, outcome: Outcome) -> bool:
        is_clean = not (outcome.spilling or outcome.scratch_bytes)
        return is_clean and not self._steps(outcome.kernel, outcome.waves)

    def _starts_of_climbs(self, kernel: Kernel) -> list[Change]:
        helpers = self._helpers(kernel)
        certain = [each for each in helpers if not each.change.assumes]
        patches = [each for each in certain if not each.change.flags]
        best = (each.change for each in (*helpers[:1], *certain[:1], *patches[:1]))
        return list(dict.fromkeys([Change(), *best]))

    def _climb(self, kernel: Kernel) -> Iterator[Change]:
        """From each start: one step up, and then by halves to the most that fits without spilling."""
        outcomes = self._outcomes[kernel.name]
        for start in self._starts[kernel.name]:
            base = outcomes.get(start)
            reached = base.waves if base else kernel.own.built.occupancy or 0
            untried = {}
            has_climbed = False
            for waves in self._steps(kernel, reached, base):
                knob = self._knobs.waves_knob(kernel, waves)
                change = start | Change.of(knob) if knob else None
                if change is None or waves <= reached:
                    continue
                if change not in outcomes:
                    untried[waves] = change
                    continue
                outcome = outcomes[change]
                if not (outcome and outcome.is_usable and outcome.waves >= waves):
                    break
                reached, has_climbed = outcome.waves, True
                untried.clear()
            left = list(untried.values())
            yield from left[len(left) // 2 :][:1] if has_climbed else left[:1]

    def _steps(self, kernel: Kernel, above: int, base: Outcome | None = None) -> list[int]:
        """The occupancies that are left to gain."""
        measured = base.measured if base else kernel.own
        if measured.built.has_unknown_lds or (self._goal and above >= self._goal):
            return []
        residency = residency_of(measured.settings, measured.built.lds_bytes)
        steps = residency.steps(measured.settings.limits.work_group_waves)
        return [waves for waves in steps if waves > above]

    def _confirmed(self, kernels: Sequence[Kernel]) -> dict[str, list[Outcome]]:
        queues = [self._to_compile_again(kernel) for kernel in kernels]
        wanted = (
            (each.kernel, each.change) for turn in zip_longest(*queues) for each in turn if each
        )
        for outcome in self._bench.run(wanted, share=1, alone=True):
            self._note(outcome)
        return {
            kernel.name: _shown(each for each in self._results(kernel) if each.is_alone)
            for kernel in kernels
        }

    def _to_compile_again(self, kernel: Kernel) -> list[Outcome]:
        chosen = _shown(self._results(kernel), most=_MOST_COMPILED_AGAIN)
        return [each for each in chosen if not each.is_alone]


def _request_in(outcome: Outcome) -> bool:
    return WAVES_PER_EU in outcome.change.attributes_of(outcome.kernel.name)


def _shown(outcomes: Iterable[Outcome], most: int = _MOST_SHOWN) -> list[Outcome]:
    """Whatever the cut, the best that can be taken with no thought stays."""
    ranked = worth_showing(outcomes)
    certain = [each for each in ranked if not each.change.assumes]
    cheap = [each for each in certain if each.growth <= DEFAULT_MAX_ADDED_WORK]
    patches = [each for each in cheap if not each.change.flags]
    by_priority = dict.fromkeys([*patches[:1], *cheap[:1], *ranked[:1], *certain[:1], *ranked])
    return [each for each in ranked if each in list(by_priority)[:most]]
