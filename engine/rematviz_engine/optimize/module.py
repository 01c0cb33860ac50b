"""Put the kernels' plans together into one module, and judge that by its own assembly."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from rematviz_engine.allocation.work import as_price
from rematviz_engine.llvm.compiler import CompilerError
from rematviz_engine.llvm.finish import Finish, LossError, ModuleBuild
from rematviz_engine.optimize.fixing import FixedModule
from rematviz_engine.optimize.own_build import StartingPoint
from rematviz_engine.optimize.plans import Merit, Preference, is_no_worse
from rematviz_engine.optimize.trials import Exploration, Trial, Trials
from rematviz_engine.pipeline.upload import Progress
from rematviz_engine.record.schema import Built
from rematviz_engine.remat.planner.best import BestPolicy, Planning
from rematviz_engine.remat.policies.policy import Policy

Picks = Mapping[str, Trial]  # by kernel


class Combination(Struct, frozen=True):
    picks: Picks  # none for the compiler's own
    built: Mapping[str, Built]
    module_build: ModuleBuild | None  # likewise
    fixed: FixedModule | None = None  # if fixes take the place of plans

    def added_work(self, name: str) -> float:
        if self.fixed and name in self.fixed.outcomes:
            return as_price(self.fixed.outcomes[name].growth)
        return self.picks[name].option.added_work_percent if name in self.picks else 0.0


class ModuleOptimizer:
    """One compiler run finishes every function in the same way.

    Rescheduled, a function with no plan comes out as the compiler's own. With the order kept it
    does not, so then each kernel needs a trial that is no worse.
    """

    def __init__(self, start: StartingPoint, policy: Policy, progress: Progress) -> None:
        self.own = {each.name: each for each in start.own}
        self.compilers_own = Combination({}, {each.name: each.built for each in start.own}, None)
        self.is_own_build_sound = not any(each.fault for each in start.own)
        self._start = start
        self._policy = policy
        self._progress = progress
        self._explorations: dict[str, Exploration] = {}
        self._scheduled = {each.name: each.given.program for each in start.own}
        kernels = [] if start.why_no_plans else [each for each in start.own if each.is_kernel]
        self.trials: dict[str, Trials] = {}
        for own in kernels:
            task = start.tasks[own.name]
            debug = task.module.ir.debug.with_nodes_of(task.source.head)
            self.trials[own.name] = Trials(own, start.builder, self._scheduled, debug)

    def explore(self, name: str, goal: int | None) -> None:
        own = self.own[name]
        if not isinstance(self._policy, BestPolicy):
            self._progress(f"{name}, with the moves of {self._policy.name}")
            self.trials[name].run(self._policy.run(own.given))
            return
        self._exploration(name).explore(goal)
        if own.fault:
            self._exploration(name).match_the_compiler()

    def _exploration(self, name: str) -> Exploration:
        assert isinstance(self._policy, BestPolicy)
        if name not in self._explorations:
            self._explorations[name] = Exploration(
                self.trials[name],
                Planning(self._policy, self.own[name].given),
                lambda phase: self._progress(f"{name}: {phase}"),
                needs_kept_order=len(self.trials) > 1,
            )
        return self._explorations[name]

    def best_within(self, preference: Preference, names: Sequence[str]) -> Combination | None:
        """None if the compiler's own build is broken, and nothing safe is as good."""
        ways = [(finish, self._gaining(preference, names, finish)) for finish in Finish]
        ways.sort(key=lambda way: self._total(preference, way[1]), reverse=True)
        for finish, picks in () if self._start.why_no_plans else ways:
            is_needed = picks or not self.is_own_build_sound
            if is_needed and (combination := self.combine(picks, finish, preference)):
                return combination
        return self.compilers_own if self.is_own_build_sound else None

    def _gaining(self, preference: Preference, names: Sequence[str], finish: Finish) -> Picks:
        picks = {}
        for name in names:
            allowed = self._allowed(name, finish, preference)
            best = max(allowed, key=lambda each: preference.merit_of(each.option), default=None)
            if best and preference.beats(best.option, self.own[name].to_beat):
                picks[name] = best
        return picks

    def _allowed(self, name: str, finish: Finish, preference: Preference) -> list[Trial]:
        trials = self.trials[name].acceptable
        return [each for each in trials if each.finish is finish and preference.allows(each.option)]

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
        whole = dict(picks)
        for name, own in self.own.items():
            if name in picks or not (own.fault or finish is Finish.KEPT):
                continue
            if own.is_kernel and (trial := self._no_worse(name, finish, preference)):
                whole[name] = trial
            elif own.is_kernel or finish is Finish.RESCHEDULED:
                return None
        self._progress("building the module")
        compiler = self._start.builder.compiler.version
        try:
            build = self._build(whole, finish)
            built = {name: own.built_in(build, compiler) for name, own in self.own.items()}
        except (LossError, CompilerError) as error:
            for name in whole:
                self.trials[name].failure = error
            return None
        for name in self.trials:
            promised = whole[name].option if name in whole else self.own[name].built
            if not is_no_worse(built[name], promised):
                return None
        return Combination(whole, built, build)

    def _no_worse(self, name: str, finish: Finish, preference: Preference) -> Trial | None:
        """The cheapest, since nobody asked for more."""
        if isinstance(self._policy, BestPolicy):
            self._exploration(name).match_the_compiler()
        elif not self.trials[name].builds:
            self.explore(name, goal=None)
        allowed = self._allowed(name, finish, preference)
        return min(allowed, key=lambda each: each.option.added_work_percent, default=None)

    def _build(self, picks: Picks, finish: Finish) -> ModuleBuild:
        if len(picks) == 1:
            (trial,) = picks.values()
            if trial.whole_module:
                return trial.whole_module
        others = self._scheduled if finish is Finish.KEPT else {}
        planned = {name: trial.stage.program for name, trial in picks.items()}
        return self._start.builder.build(others | planned, finish)
