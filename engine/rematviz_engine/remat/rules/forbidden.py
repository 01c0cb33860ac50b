"""The user's what-if, which comes before the policy's own rules."""

from dataclasses import dataclass

from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.remat.facts import Evidence, positions
from rematviz_engine.remat.rules.rule import Rule, RuleContext


@dataclass(frozen=True, eq=False, kw_only=True)
class Forbidden(Rule):
    code = "forbidden"
    mirrors = None
    requires = "not forbidden by hand"
    failure = "its move was forbidden by hand"

    regs: frozenset[Reg]

    def check(self, reg: Reg, context: RuleContext) -> Evidence | None:
        return Evidence(positions(context.defs[reg])) if reg in self.regs else None

    def before(self, rules: tuple[Rule, ...]) -> tuple[Rule, ...]:
        """With nothing forbidden, no register need be asked."""
        return (self, *rules) if self.regs else rules
