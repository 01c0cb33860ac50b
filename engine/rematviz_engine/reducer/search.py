"""Find a small test that keeps a claim.

A few rows around the register are sketched, and ballast is tried in each place and size until the policy decides as it
did. Where no such sketch will do, the whole function is the start. Either way, the rest is shrinking.
"""

from collections.abc import Iterator
from dataclasses import replace

from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.reducer.ballast import live_everywhere, peaks_to_try, placements, rebalanced, with_turnover
from rematviz_engine.reducer.flow import contracted
from rematviz_engine.reducer.judge import OF_A_COMPILER, OF_THE_ENGINE, Judge, Merit, Trial
from rematviz_engine.reducer.projection import Projector, everything
from rematviz_engine.reducer.seeds import pinned_by, seeds
from rematviz_engine.reducer.shrinking import shrink, shrink_by_engine
from rematviz_engine.reducer.sketch import Sketch
from rematviz_engine.target.pressure import Pressure

_COMPILES_PER_SEED = 5
_SHARE_FOR_SEEDS = 0.5  # of the effort
_SHARE_FOR_A_BETTER_SEED = 0.2


def find_test(judge: Judge, as_received: Projector, as_uploaded: Projector) -> Trial | None:
    """The projectors have the function in the order that the stage received, and in that which the scheduler did."""
    if sketched := _best_sketch(judge, as_received):
        return shrink(judge, sketched)
    return _without_compiler_at_first(judge, as_received) or _with_compiler_throughout(judge, as_uploaded)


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
        if is_perfect or judge.share_spent > (_SHARE_FOR_A_BETTER_SEED if best else _SHARE_FOR_SEEDS):
            break
    return best


def _needed_to_beat(best: Trial | None, trial: Trial) -> Merit:
    """It spares the later compiles where the first already shows that a trial is no better."""
    if best is None or Merit.VERIFIED not in best.merits or trial.merits > best.merits & OF_THE_ENGINE:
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
        yield from filter(None, (judge.by_engine(rebalanced(each.sketch, each.peak, peak)) for each in probes))
    yield from filter(None, [judge.by_engine(sketch)])
    if judge.claim.is_disagreement:  # It may be about the count: at the budget by one, and over it by the other.
        for placed in placements(ample):
            if probe := judge.by_engine(with_turnover(placed, register_class.bank)):
                wanted = (peaks[0], peaks[0].less(register_class.bank, 1))
                yield from filter(
                    None, (judge.by_engine(rebalanced(probe.sketch, probe.peak, each)) for each in wanted)
                )


def _whole_function(judge: Judge, projector: Projector) -> Trial | None:
    claim = judge.claim
    pinned = pinned_by(claim, claim.registers) if claim.keep.register else set()
    trial = judge.by_engine(live_everywhere(projector.project(everything(projector.program, pinned))))
    return trial if trial and judge.may_keep(trial) else None


def _without_compiler_at_first(judge: Judge, projector: Projector) -> Trial | None:
    whole = None if judge.claim.is_about_a_compiler else _whole_function(judge, projector)
    small = whole and judge.by_compiler(shrink_by_engine(judge, whole))
    return small and shrink(judge, small)


def _with_compiler_throughout(judge: Judge, projector: Projector) -> Trial | None:
    whole = _whole_function(judge, projector) if judge.bench.takes_compilers_order else None
    judged = whole and judge.by_compiler(whole)
    return judged and shrink(judge, judged)
