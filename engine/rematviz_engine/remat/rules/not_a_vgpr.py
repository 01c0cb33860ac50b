"""Before PR 125885, the stage knows one bank."""

from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.remat.facts import Evidence, positions
from rematviz_engine.remat.rules.rule import Rule, RuleContext
from rematviz_engine.target.banks import Bank


class NotAVgpr(Rule):
    code = "not-a-vgpr"
    mirrors = "PreRARematStage::collectRematerializableInstructions"
    requires = "is of a VGPR class"
    failure = "it is not of a VGPR class, and this stage moves no other"

    def check(self, reg: Reg, context: RuleContext) -> Evidence | None:
        register_class = context.program.registers.classes[reg]
        if register_class.bank is not Bank.ARCH_VGPR or register_class.is_av:
            return Evidence(positions(context.defs[reg]))
        return None
