"""Run a real llc on MIR or IR whose RUN line names the target."""

import re
import subprocess
import tempfile
from typing import NamedTuple

_RUN_LINE = re.compile(r"^[#;] RUN: llc .*", re.M)
_TARGET_FLAG = re.compile(r"-(?:mtriple|mcpu|mattr)=\S+")
_COMPLAINT = re.compile(r"(?:error|ERROR): .*|Assertion .*|Bad machine code.*")
_PLACE = re.compile(r"\S+:\d+:\d+: ")
# What one LLVM prints and another, or the same one, cannot read. None of it bears on pressure or on
# the stage.
_CONTESTED_KEY = re.compile(
    r"^ +(?:noSignedZerosFPMath|savePoint|restorePoint|hasNoWWMPoolSGPRSpillFallback):.*\n", re.M
)
_CONTESTED_ATTRIBUTE = " nofreeobj"
_WAVE32_VCC = re.compile(r"(\bimplicit(?:-def)?(?: [a-z]+)* \$vcc)_lo\b")


class NoAnswerError(Exception):
    """LLVM gave nothing to compare with. The message says why."""


class LlcError(NoAnswerError):
    """LLVM rejected its input, or crashed on it."""

    def __init__(self, log: str) -> None:
        complaint = _COMPLAINT.search(log)
        super().__init__(_PLACE.sub("", complaint[0]) if complaint else "llc failed")
        self.log = log


class LlcRun(NamedTuple):
    output: str
    log: str


def is_mir(source: str) -> bool:
    return "\nbody:" in source


def target_flags(source: str) -> list[str]:
    """Those of the first RUN line."""
    run_line = _RUN_LINE.search(source)
    return _TARGET_FLAG.findall(run_line[0]) if run_line else []


def with_run_line(source: str, flags: list[str]) -> str:
    comment = "#" if is_mir(source) else ";"
    return f"{comment} RUN: llc {' '.join(flags)} %s\n{source}"


def readable_by_any_llvm(mir: str) -> str:
    mir = _CONTESTED_KEY.sub("", mir)
    mir = mir.replace(_CONTESTED_ATTRIBUTE, "")
    return _WAVE32_VCC.sub(r"\1", mir)


def run_llc(llc: str, source: str, *flags: str) -> LlcRun:
    suffix = ".mir" if is_mir(source) else ".ll"
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=suffix) as file:
        file.write(source)
        file.flush()
        command = [llc, *target_flags(source), *flags, "-o", "-", file.name]
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", check=False
        )
    # LLVM names a module after its file, and a recording should not depend on that name.
    output = done.stdout.replace(file.name, f"input{suffix}")
    if done.returncode:
        raise LlcError(done.stderr)
    return LlcRun(output, done.stderr)
