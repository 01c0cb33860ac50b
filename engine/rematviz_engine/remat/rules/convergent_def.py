"""Its result depends on which lanes are active, and those may be others at the user."""

from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.remat.facts import Evidence, positions
from rematviz_engine.remat.rules.rule import Rule, RuleContext


class ConvergentDef(Rule):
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
