"""The record of a function that was analysed, is allocated already, or could not be read."""

import re

from rematviz_engine.assess.result import FunctionResult
from rematviz_engine.errors import InputError
from rematviz_engine.explain.outline import build_outline
from rematviz_engine.explain.summary import Identity, summarize, summarize_allocated, summarize_failure
from rematviz_engine.mir.ir import IrModule
from rematviz_engine.mir.machine_function import Function, Layout
from rematviz_engine.mir.source import FunctionSource
from rematviz_engine.record.flatten import flatten
from rematviz_engine.record.function_record import FunctionRecord
from rematviz_engine.record.schema import FunctionSummary
from rematviz_engine.remat.policies.policy import Policy
from rematviz_engine.target.banks import Bank

_PHYSICAL_NUMBERS = {Bank.SGPR: r"sgpr(\d+)", Bank.ARCH_VGPR: r"vgpr(\d+)", Bank.AGPR: r"agpr(\d+)"}


def analysed_record(identity: Identity, source: FunctionSource, result: FunctionResult, ir: IrModule) -> FunctionRecord:
    stage = result.decision.shown
    summary = summarize(identity, result, has_later_dump=source.after is not None)
    outline = build_outline(result.figures, stage.events)
    return flatten(stage, summary, outline, ir, numbered_by_llvm=source.numbered_by_llvm)


def allocated_record(identity: Identity, source: FunctionSource, function: Function, policy: Policy) -> FunctionRecord:
    names = " ".join(operand.physical or "" for shape in function.shapes for operand in shape.physical)
    highest = {
        bank: max(map(int, numbers)) + 1
        for bank, pattern in _PHYSICAL_NUMBERS.items()
        if (numbers := re.findall(pattern, names))
    }
    return _verbatim(source, summarize_allocated(identity, policy, highest))


def failed_record(identity: Identity, source: FunctionSource, error: InputError, policy: Policy) -> FunctionRecord:
    return _verbatim(source, summarize_failure(identity, policy, error))


def _verbatim(source: FunctionSource, summary: FunctionSummary) -> FunctionRecord:
    """It is printed back as it came."""
    return FunctionRecord(summary=summary, layout=[Layout(source.text(), [], "")])
