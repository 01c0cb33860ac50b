"""The same facts about a function from a real LLVM and from the engine."""

import os
import re
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, NamedTuple, NoReturn

from rematviz.compilers.toolchain import Llc
from rematviz_engine import Analysis, Options, analyze
from rematviz_engine.llvm.adapt import is_blocked
from rematviz_engine.llvm.compiler import CompilerError, CompileTarget
from rematviz_engine.pipeline.analyze import analyze_upload
from tools.differential import decisions
from tools.differential.cases import Answer, Case, Facts
from tools.differential.generator import generate
from tools.differential.ir_generator import generate_ir
from tools.differential.llc import (
    LlcError,
    NoAnswerError,
    readable_by_any_llvm,
    run_llc,
    target_flags,
    with_run_line,
)

_VERSIONS = {
    "llvm-20": "LLVM 20.1.8",
    "llvm-21": "LLVM 21.1.8",
    "llvm-22": "LLVM 22.1.8",
    "llvm-23": "LLVM 23.1.3",
    "llvm-24-1cc81891": "LLVM 24.0.0git",
}
_SECONDS = 5  # LLVM 20 never finishes some generated functions.


def _function(analysis: Analysis, name: str, *, pressure: bool = False) -> Mapping[str, Any]:
    return next(
        function for function in analysis.functions(pressure=pressure) if function["name"] == name
    )


def printed_pressures(log: str) -> list[list[int]]:
    """SGPRs, and the larger of VGPRs and AGPRs, at each instruction of amdgpu-print-rp's output."""
    rows = re.findall(r"^    (\d+) +(\d+) +[^\s]", log, re.M)
    return [[int(sgprs), int(vgprs)] for sgprs, vgprs in rows]


def llvm_pressure(llc: str, case: Case) -> Answer:
    flags = ("-run-pass=amdgpu-print-rp", "-amdgpu-print-rp-downward", "-filetype=null")
    log = run_llc(llc, readable_by_any_llvm(case.source), *flags).log
    report = log.partition(f"name: {case.function}\n")[2].partition("\n...")[0]
    if "mis LIS" in report:
        raise NoAnswerError("LLVM's tracker and its liveness disagree")
    return Answer(case.origin, case.function, case.source, {"pressure": printed_pressures(report)})


def engine_pressure(answer: Answer, options: Options) -> Facts:
    function = _function(analyze(answer.mir, options), answer.function, pressure=True)
    return {
        "pressure": [
            [row["sgpr"], max(row["arch_vgpr"], row["agpr"])] for row in function["pressure"]
        ]
    }


@dataclass(eq=False)
class _Tape:
    """A compiler whose answers are recorded once and can be played back without it."""

    outputs: list[str]  # of the run that is blocked and of the free one, which go side by side
    version: str
    llc: Llc | None = None

    def schedule(self, mir: str, target: CompileTarget) -> str:
        place = 0 if is_blocked(mir) else 1
        if self.llc:
            self.outputs[place] = self.llc.schedule(mir, target)
        return self.outputs[place]

    def finish(self, mir: str, target: CompileTarget) -> str:
        raise CompilerError("this check ends with the scheduler")

    def build(self, ir: str | bytes, target: CompileTarget) -> NoReturn:
        raise NoAnswerError("this check takes MIR only")


def llvm_release(policy: str, llc: str, case: Case) -> Answer:
    """A release build has no log, so this takes its order at the stage's entry and the moves in its output."""
    tape = _Tape(
        ["", ""],
        _VERSIONS[policy],
        Llc((os.path.abspath(shutil.which(llc) or llc),), _VERSIONS[policy], seconds=_SECONDS),
    )
    analysis = analyze_upload(case.source, Options(policy=policy), compilers=[tape])
    function = _function(analysis, case.function)
    if not function["compiler"]:
        raise NoAnswerError(function["findings"][0]["message"])
    facts = {"moved": sorted(function["compiler"]["moved"]), "outputs": tape.outputs}
    return Answer(case.origin, case.function, case.source, facts)


def engine_release(answer: Answer, options: Options) -> Facts:
    """A move that stays between the same two boundaries cannot be seen in the output, and is left out."""
    function = _as_scheduled(answer, options)
    moved = function["moved"]
    if function["compiler"]:
        visible = {*answer.facts["moved"], *function["compiler"]["only_engine"]}
        moved = [name for name in moved if name in visible]
    return {"moved": sorted(moved)}


def _as_scheduled(answer: Answer, options: Options) -> Mapping[str, Any]:
    tape = _Tape(list(answer.facts["outputs"]), _VERSIONS[options.policy])
    return _function(analyze_upload(answer.mir, options, compilers=[tape]), answer.function)


def llvm_1cc81891(llc: str, case: Case) -> Answer:
    """With real scheduling. Its log has the decisions, and its two outputs the order."""
    scheduled = llvm_release("llvm-24-1cc81891", llc, case)
    facts = decisions.decisions_of_1cc81891(llc, readable_by_any_llvm(case.source), case.function)
    return replace(scheduled, facts=facts | {"outputs": scheduled.facts["outputs"]})


def engine_1cc81891(answer: Answer, options: Options) -> Facts:
    """Rescheduling can decide the outcome, so that is left out."""
    facts = _decisions_in(_as_scheduled(answer, options), "llvm_register")
    return {fact: facts[fact] for fact in ("objective", "targets", "moves")}


def llvm_24(llc: str, case: Case) -> Answer:
    facts = decisions.decisions(llc, readable_by_any_llvm(case.source), case.function)
    return Answer(case.origin, case.function, case.source, facts)


def llvm_24_from_ir(llc: str, case: Case) -> Answer:
    """From IR the scheduler inherits the coalescer's liveness, which the MIR that the engine gets does not carry."""
    printed = run_llc(llc, case.source, "-stop-before=machine-scheduler").output
    mir = with_run_line(printed, target_flags(case.source))
    facts = decisions.decisions(llc, case.source, case.function)
    with suppress(
        LlcError
    ):  # If LLVM cannot read the MIR back, nothing speaks against the function.
        if decisions.targets(llc, readable_by_any_llvm(mir), case.function) != facts["targets"]:
            raise NoAnswerError(
                "LLVM counts differently from the IR and from the MIR that it prints"
            )
    return Answer(case.origin, case.function, mir, facts)


def engine_24(answer: Answer, options: Options) -> Facts:
    """LLVM numbers the registers anew when it reads MIR."""
    return _engine_decisions(answer, options, "llvm_register")


def engine_24_from_ir(answer: Answer, options: Options) -> Facts:
    """From IR, the log has the numbers of the printed MIR."""
    return _engine_decisions(answer, options, "register")


def _engine_decisions(
    answer: Answer, options: Options, name: Literal["register", "llvm_register"]
) -> Facts:
    function = _function(analyze(answer.mir, options), answer.function)
    facts = _decisions_in(function, name)
    if "recorded" in answer.facts:
        facts["recorded"] = function["occupancy"]["recorded"]
    return facts


def _decisions_in(function: Mapping[str, Any], name: Literal["register", "llvm_register"]) -> Facts:
    targets = []
    for region in function["regions"]:
        if region["is_target"]:
            seen = region["seen"]
            targets.append([region["index"], seen["sgpr"], seen["arch_vgpr"], seen["agpr"]])
    return {
        "objective": function["objective"],
        "targets": targets,
        "moves": [step[name] for step in function["steps"] if step["kind"] == "rematerialize"],
        "outcome": function["outcome"],
    }


class Difference(NamedTuple):
    fact: str
    llvm: object
    engine: object


@dataclass(frozen=True, slots=True)
class Check:
    policy: str
    generate: Callable[[int], str]
    llvm: Callable[[str, Case], Answer]
    engine: Callable[[Answer, Options], Facts]

    def differences(self, answer: Answer, disable: tuple[str, ...] = ()) -> list[Difference]:
        """With `disable`, the engine runs the policy less those switches."""
        options = Options(policy=self.policy, disable=disable)
        ours = self.engine(answer, options)
        pairs = (Difference(fact, answer.facts[fact], value) for fact, value in ours.items())
        return [pair for pair in pairs if pair.llvm != pair.engine]


CHECKS = {
    "pressure": Check("llvm-22", generate, llvm_pressure, engine_pressure),
    **{
        policy: Check(policy, generate, partial(llvm_release, policy), engine_release)
        for policy in ("llvm-20", "llvm-21", "llvm-22", "llvm-23")
    },
    "llvm-24-b010a18d": Check("llvm-24-b010a18d", generate, llvm_24, engine_24),
    "llvm-24-6bc4aaf6": Check("llvm-24-6bc4aaf6", generate_ir, llvm_24_from_ir, engine_24_from_ir),
    "llvm-24-1cc81891": Check("llvm-24-1cc81891", generate, llvm_1cc81891, engine_1cc81891),
}
