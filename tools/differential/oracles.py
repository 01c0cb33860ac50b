"""The same facts about a function from a real LLVM and from the engine."""

import re
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rematviz.compilers.process import Llc
from rematviz_engine import Options, analyze
from rematviz_engine.mir.forms import find_run_lines
from rematviz_engine.pipeline.upload import analyze_upload
from rematviz_engine.record.schema import pressure_of
from rematviz_engine.replay.compiler import CompilerError
from rematviz_engine.replay.log import read_decisions

Facts = dict[str, Any]


class NoAnswerError(Exception):
    """LLVM rejected the function, or crashed on it."""


def run_llc(llc: str, mir: str, *flags: str) -> tuple[str, str]:
    """The output and the log, for the target of the RUN line."""
    run = find_run_lines(mir)[0]
    with tempfile.NamedTemporaryFile("w", suffix=".mir") as source:
        source.write(mir)
        source.flush()
        command = [llc, f"-mtriple={run.triple}", f"-mcpu={run.processor}", *flags, "-o", "-", source.name]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        raise NoAnswerError(next((line for line in done.stderr.splitlines() if re.search("rror|Assert|Bad", line)), ""))
    return done.stdout, done.stderr


def printed_pressures(log: str) -> list[list[int]]:
    """SGPRs, and the larger of VGPRs and AGPRs, at each instruction of amdgpu-print-rp's output."""
    return [[int(sgprs), int(vgprs)] for sgprs, vgprs in re.findall(r"^    (\d+) +(\d+) +[^\s]", log, re.M)]


def llvm_pressure(llc: str, mir: str) -> Facts:
    _, log = run_llc(llc, mir, "-run-pass=amdgpu-print-rp", "-amdgpu-print-rp-downward", "-filetype=null")
    if "mis LIS" in log:
        raise NoAnswerError("LLVM's tracker and its liveness disagree")
    return {"pressure": printed_pressures(log)}


def engine_pressure(mir: str, given: Facts) -> Facts:
    pressures = analyze(mir, Options(policy="llvm-22")).timelines[0].instruction_pressures()
    return {"pressure": [[each.sgpr, each.vector_count(unified=False)] for each in pressures]}


@dataclass
class _Tape:
    """A compiler whose answers are recorded once and can be played back without it."""

    outputs: list[str]
    llc: Llc | None = None
    version: str = "LLVM 22.1"

    def schedule(self, mir: str, triple: str, processor: str, features: str) -> str:
        if self.llc is None:
            return self.outputs.pop(0)
        self.outputs.append(self.llc.schedule(mir, triple, processor, features))
        return self.outputs[-1]

    def compile(self, ir: str, triple: str, processor: str, features: str) -> str:
        raise CompilerError("a tape holds MIR only")


def llvm_22(llc: str, mir: str) -> Facts:
    """A release build has no log, so this takes its order at the stage's entry and the moves in its output."""
    tape = _Tape([], Llc((llc,), "LLVM 22.1"))
    summary = analyze_upload(mir, Options(policy="llvm-22"), compiler=tape).records[0].summary
    if not summary["compiler"]:
        raise NoAnswerError(summary["findings"][0]["message"])
    return {"moved": sorted(summary["compiler"]["moved"]), "outputs": tape.outputs[-2:]}


def engine_22(mir: str, given: Facts) -> Facts:
    """A move that stays between the same two boundaries cannot be seen in the output, and is left out."""
    summary = analyze_upload(mir, Options(policy="llvm-22"), compiler=_Tape(list(given["outputs"]))).records[0].summary
    visible = [*given["moved"], *(summary["compiler"]["only_engine"] if summary["compiler"] else summary["moved"])]
    return {"moved": sorted(name for name in summary["moved"] if name in visible)}


def llvm_24(llc: str, mir: str) -> Facts:
    """Needs an assertions build that takes --keep-order, which stops every stage from reordering."""
    output, log = run_llc(llc, mir, "-run-pass=machine-scheduler", "-debug-only=machine-scheduler", "--keep-order")
    logged, recorded = read_decisions(log.splitlines()), re.search(r"^ +occupancy: +(\d+)", output, re.M)
    if logged is None or recorded is None:
        raise NoAnswerError("the stage did not run")
    return {
        "objective": logged.objective,
        "targets": [[index, *pressure] for index, pressure in logged.targets.items()],
        "moves": [f"%{name}" for name in logged.moves],
        "rolled back": logged.rolled_back,
        "recorded": int(recorded[1]),
    }


def engine_24(mir: str, given: Facts) -> Facts:
    function = analyze(mir, Options(policy="llvm-24-b010a18d")).functions()[0]
    return {
        "objective": function["objective"],
        "targets": [
            [region["index"], *pressure_of(region["seen"])] for region in function["regions"] if region["is_target"]
        ],
        "moves": [step["llvm_register"] for step in function["steps"] if step["kind"] == "rematerialize"],
        "rolled back": function["outcome"] == "rolled-back",
        "recorded": function["occupancy"]["recorded"],
    }


@dataclass(frozen=True, slots=True)
class Check:
    llvm: Callable[[str, str], Facts]
    engine: Callable[[str, Facts], Facts]

    def differences(self, mir: str, expected: Facts) -> dict[str, tuple[Any, Any]]:
        """LLVM's value and ours, for each fact that differs."""
        ours = self.engine(mir, expected)
        return {name: (expected[name], value) for name, value in ours.items() if expected[name] != value}


CHECKS = {
    "pressure": Check(llvm_pressure, engine_pressure),
    "llvm-22": Check(llvm_22, engine_22),
    "llvm-24-b010a18d": Check(llvm_24, engine_24),
}
