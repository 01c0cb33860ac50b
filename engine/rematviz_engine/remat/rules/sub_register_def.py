"""Before PR 125885, a def must write its whole register."""

from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.remat.facts import Evidence, positions
from rematviz_engine.remat.rules.rule import Rule, RuleContext


class SubRegisterDef(Rule):
    code = "sub-register-def"
    mirrors = "PreRARematStage::collectRematerializableInstructions"
    requires = "its def writes the whole register"
    failure = "its def writes only a part of it"

    def check(self, reg: Reg, context: RuleContext) -> Evidence | None:
        row = context.defs[reg][0]
        return Evidence(positions([row])) if row.shape.slots[0].index else None
