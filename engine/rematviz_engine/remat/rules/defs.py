"""The rules on a register's defs."""

from dataclasses import dataclass

from rematviz_engine.mir.machine_function import Instruction, Reg
from rematviz_engine.remat.facts import Evidence, positions
from rematviz_engine.remat.rules.rule import Rule, RuleContext
from rematviz_engine.remat.stage_input import Switch
from rematviz_engine.target.registers import Bank


class ConvergentDef(Rule):
    """Its result depends on which lanes are active, and those may be others at the user."""

    code = "convergent-def"
    mirrors = "PreRARematStage::initGCNSchedStage"
    requires = "its def is not convergent"
    failure = "{opcode} reads across lanes of the wave"
    keeps_code_correct = True
    is_decided_by_shape = True

    def check(self, reg: Reg, context: RuleContext) -> Evidence | None:
        for row in context.defs[reg]:
            if "convergent" in row.shape.traits:
                return Evidence(positions([row]))
        return None


class DefOutsideRegions(Rule):
    """The stage knows an instruction only by its scheduling region."""

    code = "def-outside-regions"
    mirrors = "Rematerializer::analyze"
    requires = "its def is in a region"
    failure = "its def is in no scheduling region"
    is_decided_by_shape = True

    def check(self, reg: Reg, context: RuleContext) -> Evidence | None:
        if context.def_region(reg) is None:
            return Evidence(positions(context.defs[reg][:1]))
        return None


class DefsInSeveralRegions(Rule):
    """The defs are copied as one run, so they must be one run to begin with."""

    code = "defs-in-several-regions"
    mirrors = "Rematerializer::analyze"
    requires = "its defs are in one region"
    failure = "its defs are in several regions"
    keeps_code_correct = True
    is_decided_by_shape = True

    def check(self, reg: Reg, context: RuleContext) -> Evidence | None:
        defs = context.defs[reg]
        if context.region_at(defs[-1].position) is not context.def_region(reg):
            return Evidence(positions(defs))
        return None


class LaterDefUndef(Rule):
    """An `undef` def starts a new value, so the defs would not build one."""

    code = "later-def-undef"
    mirrors = "Rematerializer::analyze"
    requires = "only its first def is undef"
    failure = "a def after the first is undef"
    keeps_code_correct = True
    is_decided_by_shape = True

    def check(self, reg: Reg, context: RuleContext) -> Evidence | None:
        defs = context.defs[reg]
        for row in defs[1:]:
            if row.shape.slots[0].is_undef:
                return Evidence(positions([defs[0], row]))
        return None


class MultiDefWithInput(Rule):
    """PR 197580 takes a register of several defs only if the model holds all that they read."""

    code = "multi-def-with-input"
    mirrors = "Rematerializer::analyze"
    requires = "with several defs, its inputs can be recomputed too"
    failure = "it has several defs, and its input {other} cannot be recomputed"

    def check(self, reg: Reg, context: RuleContext) -> Evidence | None:
        defs = context.defs[reg]
        if len(defs) == 1:
            return None
        for other in context.inputs(reg):
            if other not in context.in_model:
                return Evidence(positions(defs + context.defs[other][:1]), context.register(other))
        return None


class MultipleDefs(Rule):
    """Before PR 197580, LLVM copies one instruction, so that one must give the whole value."""

    code = "multiple-defs"
    mirrors = "Rematerializer::analyze"
    requires = "has one def"
    failure = "it has more than one def"
    lifted_by = Switch.MULTI_DEF
    is_decided_by_shape = True

    def check(self, reg: Reg, context: RuleContext) -> Evidence | None:
        defs = context.defs[reg]
        if len(defs) > 1 or self._is_defined_twice(defs[0], reg):
            return Evidence(positions(defs))
        return None

    @staticmethod
    def _is_defined_twice(row: Instruction, reg: Reg) -> bool:
        """LLVM counts def operands, not instructions."""
        slots = row.shape.defs
        return len(slots) > 1 and sum(row.regs[slot] == reg for slot in slots) > 1


@dataclass(frozen=True, eq=False, kw_only=True)
class ReadBetweenDefs(Rule):
    """Such a user reads a part-built value, and a copy gives only the finished one."""

    code = "read-between-defs"
    mirrors = "Rematerializer::analyze"
    requires = "nothing reads it before its last def"
    failure = "it is read before its last def"
    keeps_code_correct = True
    is_decided_by_shape = True

    spares_single_defs: bool

    def check(self, reg: Reg, context: RuleContext) -> Evidence | None:
        if self.spares_single_defs and len(context.defs[reg]) == 1:
            return None
        last_def = context.defs[reg][-1]
        for row in context.program.users[reg]:
            if row.position > last_def.position:
                break
            if not row.def_lanes(reg) and context.region_at(row.position) is context.def_region(
                reg
            ):
                return Evidence(positions([row, last_def]))
        return None


class SubRegisterDef(Rule):
    """Before PR 125885, a def must write its whole register."""

    code = "sub-register-def"
    mirrors = "PreRARematStage::collectRematerializableInstructions"
    requires = "its def writes the whole register"
    failure = "its def writes only a part of it"

    def check(self, reg: Reg, context: RuleContext) -> Evidence | None:
        row = context.defs[reg][0]
        return Evidence(positions([row])) if row.shape.slots[0].index else None


class NotAVgpr(Rule):
    """Before PR 125885, the stage knows one bank."""

    code = "not-a-vgpr"
    mirrors = "PreRARematStage::collectRematerializableInstructions"
    requires = "is of a VGPR class"
    failure = "it is not of a VGPR class, and this stage moves no other"

    def check(self, reg: Reg, context: RuleContext) -> Evidence | None:
        register_class = context.program.registers.classes[reg]
        if register_class.bank is not Bank.ARCH_VGPR or register_class.is_av:
            return Evidence(positions(context.defs[reg]))
        return None
