"""Records of functions that the stage has nothing to say about. Each is printed back as it came."""

import re

from rematviz_engine.errors import InputError
from rematviz_engine.mir.machine_function import Function, Layout
from rematviz_engine.mir.source import FunctionSource
from rematviz_engine.record.schema import Finding, FunctionSummary
from rematviz_engine.record.tables import FunctionRecord, RegisterIndex


def allocated_record(source: FunctionSource, function: Function, summary: FunctionSummary) -> FunctionRecord:
    names = " ".join(operand.physical or "" for shape in function.shapes for operand in shape.physical)
    numbers = {bank: re.findall(rf"{bank.lower()}(\d+)", names) for bank in ("SGPR", "VGPR", "AGPR")}
    used = ", ".join(f"{max(map(int, found)) + 1} {bank}s" for bank, found in numbers.items() if found)
    advice = "Upload MIR from -stop-before=machine-scheduler."
    summary["status"] = "allocated"
    summary["verdict"] = (
        "Already allocated: the function has no virtual registers, so the stage has nothing to count or move."
    )
    summary["explanation"] = f"Its instructions name physical registers up to {used}. {advice}" if used else advice
    return _verbatim(source, summary)


def failed_record(source: FunctionSource, error: InputError, summary: FunctionSummary) -> FunctionRecord:
    finding: Finding = {"severity": "warning", "code": error.code, "message": error.message}
    if error.line:
        finding["line"], finding["column"] = error.line, error.column or 1
    summary["status"], summary["findings"] = "failed", [finding]
    summary["verdict"] = f"Not analysed: {error}"
    return _verbatim(source, summary)


def _verbatim(source: FunctionSource, summary: FunctionSummary) -> FunctionRecord:
    layout = Layout(source.text(), [], "")
    return FunctionRecord(summary, [], [], [], [], [], [], [], [layout], [RegisterIndex([], [], [], [])])
