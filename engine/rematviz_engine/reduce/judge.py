"""Does a sketch keep the claim, and how good a test is it? The engine is asked first, as a compiler costs far more."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from enum import IntFlag, auto
from typing import Protocol

from msgspec import Struct

from rematviz_engine.analysis.program import Program
from rematviz_engine.analysis.webs import find_webs
from rematviz_engine.assess.caveats import about_llvms_counts
from rematviz_engine.findings import Severity
from rematviz_engine.llvm.compiler import Compiler
from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.reduce.claim import Claim, Observation, Witness
from rematviz_engine.reduce.flow import mended
from rematviz_engine.reduce.keep import Kind
from rematviz_engine.reduce.printer import Printed, peak_of, print_sketch
from rematviz_engine.reduce.sketch import Frame, Sketch
from rematviz_engine.remat.facts import Fate
from rematviz_engine.remat.result import StageResult
from rematviz_engine.target.pressure import Pressure

# Effort is counted, not timed, so that a result does not depend on the machine. A unit is about one
# line analysed.
_EFFORT = 300_000
_EFFORT_OF_AN_ANALYSIS = 25
_EFFORT_OF_A_COMPILE = 900
_EFFORT_OF_TRITONS = 4000  # It starts a Python.
_COMPILED_LINE = 2
_PLANNER_FACTOR = 12  # It runs its rivals, and then searches.


class Merit(IntFlag):
    """A later one outweighs all before it."""

    NONE = 0
    UNDER_COMPILERS_POLICY = auto()  # The policy that models the compiler bears the claim out too.
    SAME_GOAL = auto()
    REAL_USER = auto()
    OTHER_COMPILERS_AGREE = auto()
    IN_EITHER_ORDER = auto()
    COMPILER_AGREES = auto()
    SAME_FORM = auto()
    LIVE_ACROSS_TARGET = auto()  # if it was in the input. Otherwise a rejection would cost nothing.
    HAS_USER = auto()
    NO_NEW_FAULT = auto()
    VERIFIED = auto()
    WELL_FORMED = auto()


OF_A_COMPILER = (
    Merit.VERIFIED | Merit.COMPILER_AGREES | Merit.IN_EITHER_ORDER | Merit.OTHER_COMPILERS_AGREE
)
OF_THE_ENGINE = ~OF_A_COMPILER
_OF_LIKENESS = Merit.SAME_GOAL | Merit.REAL_USER | Merit.LIVE_ACROSS_TARGET | Merit.HAS_USER


class Answer(Struct, frozen=True):
    """A compiler's, to the test's own RUN line."""

    refusal: str | None  # its message, where it does not verify the test
    checks: (
        str | None
    )  # FileCheck's lines for its output. None if it has none, even without the verifier.
    moved: Collection[str]  # by their names in the test


class Bench(Protocol):
    """Runs the policy, and perhaps a compiler, on a test. An observation is None where the engine refuses the text."""

    @property
    def compilers(self) -> Sequence[Compiler]:
        """The first is the one whose word counts."""

    @property
    def is_planner(self) -> bool: ...

    @property
    def takes_compilers_order(self) -> bool: ...

    def as_written(self, printed: Printed, frame: Frame) -> Observation | None: ...

    def under_compilers_policy(self, printed: Printed, frame: Frame) -> Observation | None: ...

    def as_scheduled(self, printed: Printed, frame: Frame) -> Observation | None: ...

    def answer(
        self, compiler: Compiler, printed: Printed, frame: Frame, register: str | None
    ) -> Answer: ...


@dataclass(frozen=True, slots=True)
class Trial:
    sketch: Sketch
    printed: Printed
    peak: Pressure
    witness: Witness | None  # None where it does not keep the claim, or only a compiler can tell
    merits: Merit
    seen: Observation
    answer: Answer | None = None


class Judge:
    def __init__(self, claim: Claim, bench: Bench) -> None:
        self.claim = claim
        self.bench = bench
        self.effort_left = _EFFORT
        self._own_faults = _faults(claim.original.stage)

    @property
    def share_spent(self) -> float:
        return 1 - self.effort_left / _EFFORT

    def by_engine(self, sketch: Sketch) -> Trial | None:
        """None where it is no function at all."""
        whole = mended(sketch)
        if whole is None:
            return None
        printed = print_sketch(whole)
        factor = _PLANNER_FACTOR if self.bench.is_planner else 1
        self.effort_left -= factor * (_EFFORT_OF_AN_ANALYSIS + printed.body_lines)
        seen = self.bench.as_written(printed, whole.frame)
        if seen is None:
            return None
        witness = self.claim.witness(seen, printed)
        trial = Trial(whole, printed, peak_of(seen.stage), witness, Merit.NONE, seen)
        return replace(trial, merits=self._merits(trial)) if self.may_keep(trial) else trial

    def may_keep(self, trial: Trial) -> bool:
        return bool(trial.witness) or self.claim.is_about_a_compiler

    def by_compiler(
        self, trial: Trial, needed: Merit = Merit.NONE, wanted: Merit = OF_A_COMPILER
    ) -> Trial | None:
        """The last word on a trial that the engine has passed. None where it lacks the claim, or a needed merit."""
        if not self.bench.compilers:
            return trial if trial.witness else None
        if (
            self.claim.is_about_a_compiler
        ):  # Only the compiler's order tells which register it is about.
            steps = [self._in_compilers_order, self._run]
        else:
            steps = [self._run, self._in_compilers_order]
        for step in (*steps, self._run_with_others):
            judged = step(trial, needed, wanted)
            if judged is None:
                return None
            trial = judged
        return trial if needed in trial.merits else None

    def _run(self, trial: Trial, needed: Merit, wanted: Merit) -> Trial | None:
        assert trial.witness is not None
        answer = self._answer(self.bench.compilers[0], trial)
        merits = trial.merits | Merit.VERIFIED if answer.refusal is None else trial.merits
        if self._is_borne_out(trial.witness, answer):
            merits |= Merit.COMPILER_AGREES
        elif self.claim.is_disagreement:
            return None
        is_enough = needed & (Merit.VERIFIED | Merit.COMPILER_AGREES) in merits
        return replace(trial, merits=merits, answer=answer) if is_enough else None

    def _in_compilers_order(self, trial: Trial, needed: Merit, wanted: Merit) -> Trial | None:
        if not (self.bench.takes_compilers_order or Merit.IN_EITHER_ORDER in wanted):
            return trial
        self._charge(self.bench.compilers[0], trial, runs=2)
        seen = self.bench.as_scheduled(trial.printed, trial.sketch.frame)
        witness = self.claim.witness(seen, trial.printed) if seen else None
        if seen is None or witness is None:
            return None if self.bench.takes_compilers_order else trial
        if not self.bench.takes_compilers_order:
            return replace(trial, merits=trial.merits | Merit.IN_EITHER_ORDER)
        if (
            trial.answer and witness != trial.witness
        ):  # The compiler's answer is about another register.
            return None
        return replace(
            trial, merits=trial.merits | Merit.IN_EITHER_ORDER, witness=witness, seen=seen
        )

    def _run_with_others(self, trial: Trial, needed: Merit, wanted: Merit) -> Trial | None:
        """A test that passes with every LLVM at hand is of more use."""
        others = () if self.claim.is_disagreement else self.bench.compilers[1:]
        if (
            Merit.OTHER_COMPILERS_AGREE not in wanted
            or needed & ~Merit.OTHER_COMPILERS_AGREE not in trial.merits
        ):
            return trial
        assert trial.answer is not None
        answers = (self._answer(compiler, trial) for compiler in others)
        if all(each.refusal is None and each.checks == trial.answer.checks for each in answers):
            return replace(trial, merits=trial.merits | Merit.OTHER_COMPILERS_AGREE)
        return trial

    def _answer(self, compiler: Compiler, trial: Trial) -> Answer:
        self._charge(compiler, trial, runs=1)
        return self.bench.answer(
            compiler, trial.printed, trial.sketch.frame, trial.witness and trial.witness.name
        )

    def _charge(self, compiler: Compiler, trial: Trial, runs: int) -> None:
        start = _EFFORT_OF_TRITONS if "Triton" in compiler.version else _EFFORT_OF_A_COMPILE
        self.effort_left -= runs * (start + _COMPILED_LINE * trial.printed.body_lines)

    def _is_borne_out(self, witness: Witness, answer: Answer) -> bool:
        if witness.original is None:
            return True
        is_moved = witness.name in answer.moved
        return answer.checks is not None and is_moved == self.claim.is_moved_by_compiler(
            witness.original
        )

    def _merits(self, trial: Trial) -> Merit:
        stage = trial.seen.stage
        merits = self._likeness(trial)
        if not self.claim.lost_form(trial.witness, trial.seen):
            merits |= Merit.SAME_FORM
        if _is_well_formed(stage.given.program):
            merits |= Merit.WELL_FORMED
        if _faults(stage) <= self._own_faults:
            merits |= Merit.NO_NEW_FAULT
        if self._holds_under_compilers_policy(trial):
            merits |= Merit.UNDER_COMPILERS_POLICY
        return merits

    def _likeness(self, trial: Trial) -> Merit:
        """A test has each trait that the input lacks as well."""
        original = trial.witness.original if trial.witness else None
        reg = trial.seen.find(trial.witness.name) if trial.witness else None
        if self.claim.is_disagreement:
            present = [
                each
                for each in self.claim.present(trial.printed)
                if each.original in trial.sketch.pinned
            ]
            original, name = present[0] if present else (None, None)
            reg = trial.seen.find(name)
        if original is None or reg is None:
            return _OF_LIKENESS
        before = self.claim.original.stage
        stage = trial.seen.stage
        is_same_goal = (stage.objective.goal, stage.objective.budget) == (
            before.objective.goal,
            before.objective.budget,
        )
        traits = (_traits(stage, reg) | ~_traits(before, original)) & _OF_LIKENESS
        return traits if is_same_goal else traits & ~Merit.SAME_GOAL

    def _holds_under_compilers_policy(self, trial: Trial) -> bool:
        """A rollback that does is seen by `analyze` with no flags. A disagreement that does is worth a compile."""
        claim = self.claim
        if claim.is_about_a_compiler and not claim.is_disagreement:
            return False
        if not (
            self.bench.compilers and (claim.is_disagreement or claim.keep.kind is Kind.ROLLED_BACK)
        ):
            return True
        self.effort_left -= _EFFORT_OF_AN_ANALYSIS + trial.printed.body_lines
        theirs = self.bench.under_compilers_policy(trial.printed, trial.sketch.frame)
        if theirs is None:
            return False
        if not claim.is_disagreement:
            return claim.witness(theirs, trial.printed) is not None
        return any(
            _is_moved(trial.seen, name) == claim.is_moved_by_policy(reg) != _is_moved(theirs, name)
            for reg, name in claim.present(trial.printed)
            if reg is not None
        )


def _is_moved(seen: Observation, name: str | None) -> bool:
    reg = seen.find(name)
    return reg is not None and seen.fate(reg) is Fate.REMATERIALIZED


def _traits(stage: StageResult, reg: Reg) -> Merit:
    program = stage.given.program
    live = program.ranges[reg]
    users = [row for row in program.users[reg] if not row.def_lanes(reg)]
    traits = Merit.HAS_USER if users else Merit.NONE
    if any(row.shape.opcode != "S_NOP" for row in users):
        traits |= Merit.REAL_USER
    if (
        program.regions.live_in(live) | program.regions.live_out(live)
    ) & stage.objective.target_regions:
        traits |= Merit.LIVE_ACROSS_TARGET
    return traits


def _faults(stage: StageResult) -> set[str]:
    """A test should not owe its decision to a miscount, or show a broken move, unless the input does."""
    errors = {found.fault.code for found in stage.faults if found.fault.severity is Severity.ERROR}
    return errors | {finding.code for finding in about_llvms_counts(stage)}


def _is_well_formed(program: Program) -> bool:
    """LLVM's verifier refuses a register whose values are not all connected."""
    several = (Reg(reg) for reg, defs in enumerate(program.defs) if len(defs) > 1)
    classes = program.registers.classes
    return all(
        len(find_webs(program.flow, reg, classes[reg].lanes, program.defs[reg], program.users[reg]))
        < 2
        for reg in several
    )
