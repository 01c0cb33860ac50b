"""With no user there is nowhere to move a def to."""

from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.remat.facts import Evidence, positions
from rematviz_engine.remat.rules.rule import Rule, RuleContext


class NoUsers(Rule):
    code = "no-users"
    mirrors = "Rematerializer::analyze"
    requires = "has a user"
    failure = "nothing uses it"
    is_decided_by_shape = True

    def check(self, reg: Reg, context: RuleContext) -> Evidence | None:
        return None if context.users(reg) else Evidence(positions(context.defs[reg]))
