"""A copy goes into its user's region, right in front of the user."""

from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.remat.def_use import is_used_inside_bundle
from rematviz_engine.remat.facts import Evidence, positions
from rematviz_engine.remat.rules.rule import Rule, RuleContext


class UserOutsideRegions(Rule):
    code = "user-outside-regions"
    mirrors = "Rematerializer::analyze"
    requires = "its users are in regions"
    failure = "a user is in no scheduling region"
    is_decided_by_shape = True

    def check(self, reg: Reg, context: RuleContext) -> Evidence | None:
        for row in context.program.users[reg]:
            if row.shape.is_phi or is_used_inside_bundle(row, reg) or not context.region_at(row.position):
                return Evidence(positions([row]))
        return None
