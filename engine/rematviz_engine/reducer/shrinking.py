"""Take away whatever a test can do without, for as long as it keeps the claim and all its merits."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from rematviz_engine.reducer.ballast import rebalanced
from rematviz_engine.reducer.flow import contracted, simpler_flows
from rematviz_engine.reducer.judge import OF_THE_ENGINE, Judge, Merit, Trial
from rematviz_engine.reducer.sketch import Role, Sketch
from rematviz_engine.target.banks import Bank


def shrink(judge: Judge, trial: Trial) -> Trial:
    """A pass first asks the engine alone. If the compiler objects to its end, it is asked at each step."""
    refused: set[str] = set()
    before = None
    while before is not trial:
        before = trial
        for run_pass in _PASSES:
            quick = _Shrinker(judge, trial, refused, asks_compiler=False)
            careful = _Shrinker(judge, trial, refused, asks_compiler=True)
            if not judge.claim.is_about_a_compiler or Merit.UNDER_COMPILERS_POLICY in trial.merits:
                run_pass(quick)
                if quick.best is trial or careful.take(quick.best):
                    trial = careful.best
                    continue
            run_pass(careful)
            trial = careful.best
    return trial


def shrink_by_engine(judge: Judge, trial: Trial) -> Trial:
    shrinker = _Shrinker(judge, trial, set(), asks_compiler=False)
    before = None
    while before is not shrinker.best:
        before = shrinker.best
        for run_pass in _PASSES:
            run_pass(shrinker)
    return shrinker.best


class _Shrinker:
    def __init__(self, judge: Judge, trial: Trial, refused: set[str], *, asks_compiler: bool) -> None:
        self.best = trial
        self._judge = judge
        self._wanted = trial.merits
        self._refused = refused  # the texts that the compiler has objected to
        self._asks_compiler = asks_compiler

    def simplify_flow(self) -> None:
        self._apply(simpler_flows)

    def simplify_frame(self) -> None:
        self._apply(_with_less_ballast)
        self._apply(_in_plainer_frames)

    def drop_lines(self) -> None:
        """In ever shorter runs, from the bottom up, so that users go before their defs."""
        length = max(sum(1 for _ in self.best.sketch.lines()) // 2, 1)
        while length:
            end = None
            while end != 0 and self._judge.effort_left > 0:
                lines = [line for line in self.best.sketch.lines() if line.role is not Role.BALLAST]
                end = len(lines) if end is None else end
                start = max(end - length, 0)
                if start < end:
                    self._accept(self.best.sketch.without(set(lines[start:end])))
                end = start
            if len((smaller := contracted(self.best.sketch)).blocks) < len(self.best.sketch.blocks):
                self._accept(smaller)
            length //= 2

    def _apply(self, edits: Callable[[Sketch], Iterator[Sketch]]) -> None:
        while any(map(self._accept, edits(self.best.sketch))):
            pass

    def _accept(self, sketch: Sketch) -> bool:
        """If it fails and has lost pressure on the way, the ballast makes up for that."""
        if self._judge.effort_left <= 0:
            return False
        best = self.best
        trial = self._judge.by_engine(sketch)
        if trial is None:
            return False
        if self.take(trial):
            return True
        has_ballast = any(line.role is Role.BALLAST for line in sketch.lines())
        if not has_ballast or sketch.ballast != best.sketch.ballast or trial.peak == best.peak:
            return False
        heavier = self._judge.by_engine(rebalanced(sketch, trial.peak, best.peak))
        return heavier is not None and self.take(heavier)

    def take(self, trial: Trial) -> bool:
        if not self._judge.may_keep(trial) or self._wanted & OF_THE_ENGINE not in trial.merits:
            return False
        text = trial.printed.mir
        if text in self._refused and self._asks_compiler:
            return False
        judged = self._judge.by_compiler(trial, self._wanted, self._wanted) if self._asks_compiler else trial
        if judged is None:
            self._refused.add(text)
            return False
        self.best = judged
        return True


_PASSES = (_Shrinker.drop_lines, _Shrinker.simplify_flow, _Shrinker.simplify_frame)


def _with_less_ballast(sketch: Sketch) -> Iterator[Sketch]:
    for bank in Bank:
        if size := sketch.ballast[bank]:
            yield replace(sketch, ballast=sketch.ballast.less(bank, size))


def _in_plainer_frames(sketch: Sketch) -> Iterator[Sketch]:
    return (replace(sketch, frame=frame) for frame in sketch.frame.plainer())
