"""A copy would read the physical register elsewhere, where it may hold something else."""

from dataclasses import dataclass

from rematviz_engine.mir.machine_function import Instruction, Reg
from rematviz_engine.remat.facts import Evidence, positions
from rematviz_engine.remat.rules.rule import Rule, RuleContext
from rematviz_engine.target.banks import Bank


class ChangingInput(Evidence, frozen=True, kw_only=True):
    physical: str
    is_written: bool  # If not, the allocator may hand it out.


@dataclass(frozen=True, eq=False, kw_only=True)
class ReadsPhysicalRegister(Rule):
    code = "reads-physical-register"
    mirrors = "SIInstrInfo::isIgnorableUse"
    requires = "reads no physical register that changes"
    failure = "{opcode} reads a physical register that may change"
    keeps_code_correct = True
    is_decided_by_shape = True

    exec_pins_scalar_results: bool  # From LLVM 24 on, and convergent ones too.

    def check(self, reg: Reg, context: RuleContext) -> Evidence | None:
        is_scalar = context.program.registers.classes[reg].bank is Bank.SGPR
        by_shape = context.memo[self]
        for row in context.defs[reg]:
            key = (row.shape, is_scalar)
            if key not in by_shape:
                by_shape[key] = self._changing_input(row, is_scalar, context)
            if physical := by_shape[key]:
                writers = context.program.physical.writers(physical)
                return ChangingInput(positions([row, *writers[:1]]), physical=physical, is_written=bool(writers))
        return None

    def _changing_input(self, row: Instruction, is_scalar: bool, context: RuleContext) -> str | None:
        shape = row.shape
        result_depends_on_exec = is_scalar or "convergent" in shape.traits
        ignores_exec = "valu" in shape.traits and not (self.exec_pins_scalar_results and result_depends_on_exec)
        for operand in shape.physical:
            name = operand.physical or ""
            is_ignorable = ignores_exec and operand.is_implicit and name == "exec"
            if not (operand.is_def or is_ignorable or context.program.physical.is_constant(name)):
                return name
        return None
