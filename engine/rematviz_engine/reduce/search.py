"""Find a small test that keeps a claim.

A few rows around the register are sketched, and ballast is tried in each place and size until the
policy decides as it did. Where no such sketch will do, the whole function is the start. Either way,
the rest is shrinking.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.reduce.flow import contracted, simpler_flows
from rematviz_engine.reduce.judge import OF_A_COMPILER, OF_THE_ENGINE, Judge, Merit, Trial
from rematviz_engine.reduce.printer import (
    live_everywhere,
    peaks_to_try,
    placements,
    rebalanced,
    with_turnover,
)
from rematviz_engine.reduce.seeds import Projector, everything, pinned_by, seeds
from rematviz_engine.reduce.sketch import Role, Sketch
from rematviz_engine.target.pressure import Pressure
from rematviz_engine.target.registers import Bank

# Take away whatever a test can do without, for as long as it keeps the claim and all its merits.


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
    def __init__(
        self, judge: Judge, trial: Trial, refused: set[str], *, asks_compiler: bool
    ) -> None:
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
        judged = (
            self._judge.by_compiler(trial, self._wanted, self._wanted)
            if self._asks_compiler
            else trial
        )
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


_COMPILES_PER_SEED = 5
_SHARE_FOR_SEEDS = 0.5  # of the effort
_SHARE_FOR_A_BETTER_SEED = 0.2


def find_test(judge: Judge, as_received: Projector, as_uploaded: Projector) -> Trial | None:
    """The projectors have the function in the order that the stage received, and in that which the scheduler did."""
    if sketched := _best_sketch(judge, as_received):
        return shrink(judge, sketched)
    return _without_compiler_at_first(judge, as_received) or _with_compiler_throughout(
        judge, as_uploaded
    )


def _best_sketch(judge: Judge, projector: Projector) -> Trial | None:
    unknown = OF_A_COMPILER if judge.bench.compilers else Merit.NONE
    best: Trial | None = None
    for reg, selection in seeds(judge.claim):
        for trial in _most_promising(judge, contracted(projector.project(selection)), reg):
            if best and trial.merits | unknown <= best.merits:
                break
            judged = judge.by_compiler(trial, _needed_to_beat(best, trial))
            if judged and (best is None or judged.merits > best.merits):
                best = judged
            if judged and Merit.VERIFIED not in judged.merits:  # Ballast is never the cause.
                break
        is_perfect = best and best.merits == OF_THE_ENGINE | unknown
        if is_perfect or judge.share_spent > (
            _SHARE_FOR_A_BETTER_SEED if best else _SHARE_FOR_SEEDS
        ):
            break
    return best


def _needed_to_beat(best: Trial | None, trial: Trial) -> Merit:
    """It spares the later compiles where the first already shows that a trial is no better."""
    if (
        best is None
        or Merit.VERIFIED not in best.merits
        or trial.merits > best.merits & OF_THE_ENGINE
    ):
        return Merit.NONE
    return Merit.VERIFIED | Merit.COMPILER_AGREES


def _most_promising(judge: Judge, sketch: Sketch, reg: Reg) -> list[Trial]:
    needed = Merit.UNDER_COMPILERS_POLICY if judge.claim.is_disagreement else Merit.NONE
    trials: list[Trial] = []
    for trial in _with_ballast(judge, sketch, reg):
        if judge.may_keep(trial) and needed in trial.merits:
            trials.append(trial)
        flawless = sum(each.merits == OF_THE_ENGINE for each in trials)
        if flawless == _COMPILES_PER_SEED or judge.share_spent > _SHARE_FOR_SEEDS:
            break
    return sorted(trials, key=lambda trial: trial.merits, reverse=True)[:_COMPILES_PER_SEED]


def _with_ballast(judge: Judge, sketch: Sketch, reg: Reg) -> Iterator[Trial]:
    stage = judge.claim.original.stage
    register_class = stage.given.program.registers.classes[reg]
    peaks = peaks_to_try(stage, register_class.bank, register_class.dwords)
    ample = replace(sketch, ballast=Pressure(*map(max, zip(*peaks, strict=True))))
    probes = []  # Each shows what else is live where the ballast is.
    for placed in placements(ample):
        if probe := judge.by_engine(placed):
            probes.append(probe)
    for peak in peaks:
        yield from filter(
            None, (judge.by_engine(rebalanced(each.sketch, each.peak, peak)) for each in probes)
        )
    yield from filter(None, [judge.by_engine(sketch)])
    if (
        judge.claim.is_disagreement
    ):  # It may be about the count: at the budget by one, and over it by the other.
        for placed in placements(ample):
            if probe := judge.by_engine(with_turnover(placed, register_class.bank)):
                wanted = (peaks[0], peaks[0].less(register_class.bank, 1))
                yield from filter(
                    None,
                    (
                        judge.by_engine(rebalanced(probe.sketch, probe.peak, each))
                        for each in wanted
                    ),
                )


def _whole_function(judge: Judge, projector: Projector) -> Trial | None:
    claim = judge.claim
    pinned = pinned_by(claim, claim.registers) if claim.keep.register else set()
    trial = judge.by_engine(
        live_everywhere(projector.project(everything(projector.program, pinned)))
    )
    return trial if trial and judge.may_keep(trial) else None


def _without_compiler_at_first(judge: Judge, projector: Projector) -> Trial | None:
    whole = None if judge.claim.is_about_a_compiler else _whole_function(judge, projector)
    small = whole and judge.by_compiler(shrink_by_engine(judge, whole))
    return small and shrink(judge, small)


def _with_compiler_throughout(judge: Judge, projector: Projector) -> Trial | None:
    whole = _whole_function(judge, projector) if judge.bench.takes_compilers_order else None
    judged = whole and judge.by_compiler(whole)
    return judged and shrink(judge, judged)
