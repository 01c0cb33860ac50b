"""What takes registers or waves from the binary, and is no part of the pressure."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from rematviz_engine.analysis.program import Program
from rematviz_engine.assess import warnings
from rematviz_engine.assess.peak import Peak
from rematviz_engine.findings import Finding
from rematviz_engine.mir.machine_function import Function
from rematviz_engine.remat.result import StageResult
from rematviz_engine.target.banks import Bank
from rematviz_engine.target.pressure import Pressure

_PHYSICAL_NUMBERS = {Bank.SGPR: r"sgpr(\d+)", Bank.ARCH_VGPR: r"vgpr(\d+)", Bank.AGPR: r"agpr(\d+)"}
_STACK_OBJECT = re.compile(r"\nstack: *\n *- ")


@dataclass(frozen=True, slots=True, kw_only=True)
class Uncounted:
    calls: int
    named: Mapping[Bank, int]  # how far up the physical registers that instructions name reach
    halves: int  # 16-bit registers at the peak
    has_stack_objects: bool


def named_registers(function: Function) -> dict[Bank, int]:
    names = " ".join(operand.physical or "" for shape in function.shapes for operand in shape.physical)
    numbers = {bank: re.findall(pattern, names) for bank, pattern in _PHYSICAL_NUMBERS.items()}
    return {bank: max(map(int, found)) + 1 for bank, found in numbers.items() if found}


def find_uncounted(program: Program, peak: Peak | None) -> Uncounted:
    function = program.function
    call_shapes = {shape for shape in function.shapes if "call" in shape.traits}
    calls = [row for row in function.rows if row.shape in call_shapes] if call_shapes else []
    classes = program.registers.classes
    holdings = peak.holdings if peak and peak.bank.is_vector else ()
    return Uncounted(
        calls=len(calls),
        has_stack_objects=bool(_STACK_OBJECT.search(function.layout.head)),
        named=named_registers(function),
        halves=sum(classes[holding.reg].bits == 16 for holding in holdings),
    )


def without_a_build(stage: StageResult, uncounted: Uncounted) -> Iterator[Finding]:
    if uncounted.calls:
        yield warnings.CalleesNotCounted(uncounted.calls)
    for bank, count in uncounted.named.items():
        alone = Pressure(*(count if each is bank else 0 for each in Bank))
        waves = stage.given.limits.occupancy([alone])
        if waves < stage.occupancy:
            yield warnings.NamedRegisters(bank, count, waves)
    if uncounted.halves > 1:
        yield warnings.HalfRegisters(uncounted.halves)
