"""Before PR 125885, LLVM counts operands, so one instruction can be two uses."""

from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.remat.def_use import is_used_inside_bundle
from rematviz_engine.remat.facts import Evidence, positions
from rematviz_engine.remat.rules.rule import Rule, RuleContext


class SeveralUses(Rule):
    code = "several-uses"
    mirrors = "PreRARematStage::collectRematerializableInstructions"
    requires = "is read by one operand"
    failure = "more than one operand reads it"

    def check(self, reg: Reg, context: RuleContext) -> Evidence | None:
        users = context.users(reg)
        if len(users) > 1 or len(users[0].use_slots(reg)) > 1 or is_used_inside_bundle(users[0], reg):
            return Evidence(positions(users))
        return None
