"""The stage knows an instruction only by its scheduling region."""

from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.remat.facts import Evidence, positions
from rematviz_engine.remat.rules.rule import Rule, RuleContext


class DefOutsideRegions(Rule):
    code = "def-outside-regions"
    mirrors = "Rematerializer::analyze"
    requires = "its def is in a region"
    failure = "its def is in no scheduling region"
    is_decided_by_shape = True

    def check(self, reg: Reg, context: RuleContext) -> Evidence | None:
        if context.def_region(reg) is None:
            return Evidence(positions(context.defs[reg][:1]))
        return None
