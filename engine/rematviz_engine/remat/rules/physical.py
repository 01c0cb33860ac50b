"""The rules on the physical registers that a def reads or writes."""

from dataclasses import dataclass

from rematviz_engine.mir.machine_function import Instruction, Reg
from rematviz_engine.remat.def_use import find_scc_conflict, writes_scc
from rematviz_engine.remat.facts import Evidence, positions
from rematviz_engine.remat.rules.rule import Rule, RuleContext
from rematviz_engine.remat.stage_input import Switch
from rematviz_engine.target.registers import Bank


class ChangingInput(Evidence, frozen=True, kw_only=True):
    physical: str
    is_written: bool  # If not, the allocator may hand it out.


@dataclass(frozen=True, eq=False, kw_only=True)
class ReadsPhysicalRegister(Rule):
    """A copy would read the physical register elsewhere, where it may hold something else."""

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
                return ChangingInput(
                    positions([row, *writers[:1]]), physical=physical, is_written=bool(writers)
                )
        return None

    def _changing_input(
        self, row: Instruction, is_scalar: bool, context: RuleContext
    ) -> str | None:
        shape = row.shape
        result_depends_on_exec = is_scalar or "convergent" in shape.traits
        ignores_exec = "valu" in shape.traits and not (
            self.exec_pins_scalar_results and result_depends_on_exec
        )
        for operand in shape.physical:
            name = operand.physical or ""
            is_ignorable = ignores_exec and operand.is_implicit and name == "exec"
            if not (operand.is_def or is_ignorable or context.program.physical.is_constant(name)):
                return name
        return None


class WritesPhysicalRegister(Rule):
    """PR 187084 flags the opcodes that write SCC, but this stage does not look for a place where it is dead."""

    code = "writes-physical-register"
    mirrors = "Rematerializer::analyze"
    requires = "writes no physical register"
    failure = "{opcode} also writes $scc"
    lifted_by = Switch.DEAD_SCC
    is_decided_by_shape = True

    def check(self, reg: Reg, context: RuleContext) -> Evidence | None:
        for row in context.defs[reg]:
            if writes_scc(row):
                return Evidence(positions([row]))
        return None


class LiveScc(Evidence, frozen=True, kw_only=True):
    is_at_user: bool  # If not, the SCC that the original writes is read.


@dataclass(frozen=True, eq=False, kw_only=True)
class SccLive(Rule):
    """What the what-if `dead-scc` asks in place of refusing every def that writes SCC."""

    code = "scc-live"
    mirrors = None
    requires = "SCC is dead where it would be written"
    failure = "{opcode} writes $scc, which is live"
    keeps_code_correct = True

    original_serves_its_region: bool

    def check(self, reg: Reg, context: RuleContext) -> Evidence | None:
        def_region = context.def_region(reg)
        for region, users in context.users_by_region(reg).items():
            gets_copy = not (self.original_serves_its_region and region is def_region)
            if gets_copy and (evidence := self.check_at(users[0], reg, context)):
                return evidence
        return None

    @staticmethod
    def check_at(user: Instruction, reg: Reg, context: RuleContext) -> Evidence | None:
        conflict = find_scc_conflict(context.program, reg, user)
        if conflict is None:
            return None
        if conflict.is_at_user:
            return LiveScc(positions([conflict.definition, user, conflict.reader]), is_at_user=True)
        return LiveScc(positions([conflict.definition, conflict.reader]), is_at_user=False)
