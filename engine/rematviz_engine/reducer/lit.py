"""The lines that make MIR a lit test. They are YAML comments, outside the body."""

import re
from collections.abc import Collection, Iterator, Sequence
from textwrap import wrap

from rematviz_engine.mir.machine_function import Function
from rematviz_engine.mir.shape import LABEL
from rematviz_engine.reducer.printing import FUNCTION_NAME
from rematviz_engine.toolchain.compiler import CompileTarget

VERIFY = "-verify-machineinstrs"

_WIDTH = 100
_NOT_PROSE = re.compile(r"[^\w %$.,;()'-]", re.ASCII)  # Each directive of lit and FileCheck needs a colon.


def run_line(target: CompileTarget, *, verifies: bool = True, has_checks: bool = False) -> str:
    words = [
        f"-mtriple={target.triple}",
        f"-mcpu={target.processor}",
        f"-mattr={target.features}" if target.features else "",
        *target.flags,
        "-run-pass=machine-scheduler",
        VERIFY if verifies else "",
        "%s -o - | FileCheck %s" if has_checks else "%s -o /dev/null",
    ]
    return f"# RUN: llc {' '.join(filter(None, words))}\n"


def comment(paragraphs: Sequence[str]) -> str:
    wrapped = (wrap(_NOT_PROSE.sub("", each), _WIDTH, break_on_hyphens=False) for each in paragraphs)
    return "".join("#\n" + "".join(f"# {line}\n" for line in lines) for lines in wrapped)


def check_lines(output: Function, opcodes: Collection[str]) -> str:
    """Between which labels and boundaries a compiler's output has these opcodes, and that it has them nowhere else.

    Register numbers and the order within a region are left open, as they differ between LLVMs that decide alike.
    """
    lines = [f"CHECK-LABEL: name: {FUNCTION_NAME}"]
    for landmark in _landmarks(output, opcodes):
        lines += [f"CHECK: {landmark}", *(f"CHECK-NOT: {opcode}" for opcode in sorted(opcodes))]
    return "#\n" + "".join(f"# {line}\n" for line in lines)


def _landmarks(output: Function, opcodes: Collection[str]) -> Iterator[str]:
    for row in output.rows:
        if row.shape is LABEL:
            yield f"bb.{output.blocks[row.block].number}:"
        for member in row.shape.members or [row.shape]:
            if member.is_boundary or any(opcode in member.opcode for opcode in opcodes):
                yield member.opcode
