"""Whether an instruction does nothing but compute its result, whatever LLVM's rematerializable flag says."""

from rematviz_engine.analysis.carries import (
    CARRY_REGISTERS,
    carry_in,
    find_giver,
    has_only_private_side_results,
)
from rematviz_engine.analysis.program import Program
from rematviz_engine.mir.lexing import memory_operands
from rematviz_engine.mir.machine_function import EXEC_REGISTERS, Instruction, Reg
from rematviz_engine.remat.facts import Evidence
from rematviz_engine.remat.rules.not_rematerializable import (
    CONSTANT_MEMORY,
    EFFECTS,
    ORDERED,
    Objection,
    Unrepeatable,
)
from rematviz_engine.remat.rules.rule import Rule, RuleContext

_COMPUTES = {"valu", "salu", "load", "rematerializable"}
_PLAIN_PSEUDOS = {"COPY", "IMPLICIT_DEF"}
_CHECKED_AT_EACH_COPY = {*EXEC_REGISTERS, "mode"}


class NotPure(Rule):
    code = "not-pure"
    mirrors = None
    requires = "the instruction only computes its result"
    failure = "{opcode} is not known to be safe to repeat"

    def check(self, reg: Reg, context: RuleContext) -> Evidence | None:
        for row in context.defs[reg]:
            objection = _about_operation(row) or _about_results(row, context.program)
            if objection:
                return Unrepeatable((row.position,), objection=objection)
            if evidence := _about_physical_operands(row, context.program):
                return evidence
        return None


def _about_operation(row: Instruction) -> Objection | None:
    shape = row.shape
    if shape.members:
        return Objection.IN_BUNDLE
    if shape.opcode in _PLAIN_PSEUDOS:
        return None
    if effect := next((effect for effect in EFFECTS if effect in shape.traits), None):
        return effect
    if shape.traits.isdisjoint(_COMPUTES):
        return Objection.OPAQUE
    if "fp-exception" in shape.traits and "nofpexcept" not in shape.flags:
        return Objection.FP_EXCEPTION
    if "load" in shape.traits and not _loads_unchanging_memory(row):
        return Objection.MEMORY_MAY_CHANGE
    return None


def _loads_unchanging_memory(row: Instruction) -> bool:
    accesses = memory_operands(row.text)
    is_unchanging = all(
        words & {"invariant", *CONSTANT_MEMORY} and not words & ORDERED for words in accesses
    )
    return bool(accesses) and is_unchanging


def _about_results(row: Instruction, program: Program) -> Objection | None:
    is_first_operand = row.shape.defs[0] == 0 and row.shape.slots[0].number == 0
    return (
        None
        if is_first_operand and has_only_private_side_results(program, row)
        else Objection.OTHER_RESULT
    )


def _about_physical_operands(row: Instruction, program: Program) -> Unrepeatable | None:
    for operand in row.shape.physical:
        name = operand.physical or ""
        if program.physical.is_constant(name):
            continue
        if operand.is_def and name not in CARRY_REGISTERS:
            return Unrepeatable((row.position,), objection=Objection.WRITES_PHYSICAL, subject=name)
        is_carry_of_its_pair = operand is carry_in(row.shape) and find_giver(program, row)
        if not (operand.is_def or name in _CHECKED_AT_EACH_COPY or is_carry_of_its_pair):
            return Unrepeatable((row.position,), objection=Objection.READS_CHANGING, subject=name)
    return None
