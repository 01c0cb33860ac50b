"""Before PR 215598, a register gets one copy, and so its users must share a region."""

from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.remat.facts import Evidence, positions
from rematviz_engine.remat.rules.rule import Rule, RuleContext
from rematviz_engine.remat.switches import Switch


class UsersInSeveralRegions(Rule):
    code = "users-in-several-regions"
    mirrors = "PreRARematStage::initGCNSchedStage"
    requires = "its users are in one region"
    failure = "it has users in more than one region"
    lifted_by = Switch.MULTI_REGION

    def check(self, reg: Reg, context: RuleContext) -> Evidence | None:
        if context.is_used_in_several_regions(reg):
            return Evidence(positions(context.first_user_in_each_region(reg)))
        return None
