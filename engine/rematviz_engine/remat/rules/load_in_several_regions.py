"""PR 215598 gives each region a copy, but does not multiply a load."""

from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.remat.facts import Evidence, positions
from rematviz_engine.remat.rules.rule import Rule, RuleContext


class LoadInSeveralRegions(Rule):
    code = "load-in-several-regions"
    mirrors = "PreRARematStage::initGCNSchedStage"
    requires = "a load's users are in one region"
    failure = "it is a load with users in more than one region"

    def check(self, reg: Reg, context: RuleContext) -> Evidence | None:
        is_load = "load" in context.defs[reg][0].shape.traits
        if is_load and context.is_used_in_several_regions(reg):
            return Evidence(positions(context.first_user_in_each_region(reg)))
        return None
