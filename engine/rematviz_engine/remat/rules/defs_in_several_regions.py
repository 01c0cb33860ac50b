"""The defs are copied as one run, so they must be one run to begin with."""

from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.remat.facts import Evidence, positions
from rematviz_engine.remat.rules.rule import Rule, RuleContext


class DefsInSeveralRegions(Rule):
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
