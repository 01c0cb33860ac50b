"""Before PR 125885, LLVM does not ask whether an input is available. It allows none."""

from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.remat.facts import Evidence, positions
from rematviz_engine.remat.rules.rule import Rule, RuleContext


class ReadsVirtualRegister(Rule):
    code = "reads-virtual-register"
    mirrors = "PreRARematStage::isTriviallyReMaterializable"
    requires = "reads no virtual register"
    failure = "{opcode} reads {other}, and this stage moves only what has no such input"

    def check(self, reg: Reg, context: RuleContext) -> Evidence | None:
        row = context.defs[reg][0]
        if row.shape.uses:
            return Evidence(positions([row]), context.register(row.regs[row.shape.uses[0]]))
        return None
