"""Put the kernels' plans together into one module, and judge that by its own assembly."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from rematviz_engine.llvm.compiler import CompilerError
from rematviz_engine.llvm.finish import Builder, Finish, LossError, ModuleBuild
from rematviz_engine.optimize.plans import Merit, Preference, is_no_worse
from rematviz_engine.optimize.trials import Exploration, OwnBuild, Trial, Trials
from rematviz_engine.record.schema import Built
from rematviz_engine.remat.planner.best import BestPolicy, Planning
from rematviz_engine.remat.policies.policy import Policy

Picks = Mapping[str, Trial]  # by kernel


@dataclass(frozen=True, slots=True)
class Combination:
    picks: Picks  # none for the compiler's own
    built: Mapping[str, Built]
    product: ModuleBuild | None  # likewise


class ModuleOptimizer:
    """One compiler run finishes every function in the same way.

    Rescheduled, a function with no plan comes out as the compiler's own. With the order kept it
    does not, so then each kernel needs a trial that is no worse.
    """

    def __init__(
        self,
        own: Sequence[OwnBuild],
        builder: Builder | None,
        policy: Policy,
        progress: Callable[[str], None],
    ) -> None:
        """Without a builder no plan is tried."""
        self.own = {each.name: each for each in own}
        kernels = [each for each in own if each.is_kernel]
        self.trials = (
            {each.name: Trials(each, builder, is_alone=len(own) == 1) for each in kernels}
            if builder
            else {}
        )
        self._builder = builder
        self._policy = policy
        self._progress = progress
        self._explorations: dict[str, Exploration] = {}
        self._scheduled = {each.name: each.given.program for each in own}

    def explore(self, name: str, goal: int | None) -> None:
        own = self.own[name]
        if not isinstance(self._policy, BestPolicy):
            self._progress(f"{name}, with the moves of {self._policy.name}")
            self.trials[name].run(self._policy.run(own.given), self._scheduled)
            return
        self._exploration(name).explore(goal)
        self.trials[name].was_cut_short = self._exploration(name).was_cut_short
        if own.fault:
            self._exploration(name).match_the_compiler()

    def _exploration(self, name: str) -> Exploration:
        assert isinstance(self._policy, BestPolicy)
        if name not in self._explorations:
            self._explorations[name] = Exploration(
                self.trials[name],
                Planning(self._policy, self.own[name].given),
                self._scheduled,
                lambda phase: self._progress(f"{name}: {phase}"),
                needs_kept_order=len(self.trials) > 1,
            )
        return self._explorations[name]

    @cached_property
    def compilers_own(self) -> Combination:
        return Combination({}, {name: each.built for name, each in self.own.items()}, None)

    def best_within(self, preference: Preference, wanted: Iterable[str]) -> Combination | None:
        """None if the compiler's own build is broken, and nothing safe is as good."""
        names = list(wanted)
        ways = [(finish, self._gaining(preference, names, finish)) for finish in Finish]
        ways.sort(key=lambda way: self._total(preference, way[1]), reverse=True)
        is_own_sound = not any(each.fault for each in self.own.values())
        for finish, picks in ways if self._builder else ():
            if (picks or not is_own_sound) and (
                combination := self.combine(picks, finish, preference)
            ):
                return combination
        return self.compilers_own if is_own_sound else None

    def _gaining(self, preference: Preference, names: Sequence[str], finish: Finish) -> Picks:
        best = {name: self._best_trial(name, finish, preference) for name in names}
        return {
            name: trial
            for name, trial in best.items()
            if trial and preference.beats(trial.option, self.own[name].to_beat)
        }

    def _best_trial(self, name: str, finish: Finish, preference: Preference) -> Trial | None:
        fitting = (
            each
            for each in self.trials[name].acceptable
            if each.finish is finish and preference.allows(each.option)
        )
        return max(fitting, key=lambda each: preference.merit_of(each.option), default=None)

    def _total(self, preference: Preference, picks: Picks) -> Merit:
        merits = [
            preference.merit_of(picks[name].option)
            if name in picks
            else preference.merit(self.own[name].built)
            for name in self.trials
        ]
        return Merit(*map(sum, zip(*merits, strict=True))) if merits else Merit(0, 0, 0)

    def combine(self, picks: Picks, finish: Finish, preference: Preference) -> Combination | None:
        """None if any kernel of the module would end worse than the compiler's own, or broken."""
        assert self._builder
        whole = dict(picks)
        for name, own in self.own.items():
            if name in picks or not (own.fault or finish is Finish.KEPT):
                continue
            if own.is_kernel and (trial := self._no_worse(name, finish, preference)):
                whole[name] = trial
            elif own.is_kernel or finish is Finish.RESCHEDULED:
                return None
        self._progress("building the module")
        try:
            product = self._build(whole, finish)
            built = {
                name: own.built_in(product, self._builder.compiler.version)
                for name, own in self.own.items()
            }
        except (LossError, CompilerError) as error:
            for name in whole:
                self.trials[name].failure = error
            return None
        promised = {
            name: whole[name].option if name in whole else self.own[name].built
            for name in self.trials
        }
        return (
            Combination(whole, built, product)
            if all(is_no_worse(built[n], promised[n]) for n in promised)
            else None
        )

    def _no_worse(self, name: str, finish: Finish, preference: Preference) -> Trial | None:
        """The cheapest, since nobody asked for more."""

        def cheapest() -> Trial | None:
            fitting = (each for each in self.trials[name].acceptable if each.finish is finish)
            found = min(fitting, key=lambda each: each.option.added_work_percent, default=None)
            return found if found and preference.allows(found.option) else None

        if isinstance(self._policy, BestPolicy):
            self._exploration(name).match_the_compiler()
        elif not self.trials[name].builds:
            self.explore(name, goal=None)
        return cheapest()

    def _build(self, picks: Picks, finish: Finish) -> ModuleBuild:
        assert self._builder
        if len(picks) == 1:
            ((name, trial),) = picks.items()
            if product := self.trials[name].whole_module(trial):
                return product
        others = self._scheduled if finish is Finish.KEPT else {}
        return self._builder.build(
            {**others, **{name: trial.stage.program for name, trial in picks.items()}}, finish
        )
