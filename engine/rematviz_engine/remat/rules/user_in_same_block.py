"""Before PR 125885, a def moves only to another block."""

from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.remat.facts import Evidence, positions
from rematviz_engine.remat.rules.rule import Rule, RuleContext
from rematviz_engine.remat.rules.user_in_same_region import PhiUser


class UserInSameBlock(Rule):
    code = "user-in-same-block"
    mirrors = "PreRARematStage::collectRematerializableInstructions"
    requires = "is used outside its own block"
    failure = "it is used only in its own block"

    def check(self, reg: Reg, context: RuleContext) -> Evidence | None:
        user = context.users(reg)[0]
        if user.shape.is_phi:
            return PhiUser(positions([user]))
        return Evidence(positions([user])) if user.block == context.defs[reg][0].block else None
