"""An `undef` def starts a new value, so the defs would not build one."""

from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.remat.facts import Evidence, positions
from rematviz_engine.remat.rules.rule import Rule, RuleContext


class LaterDefUndef(Rule):
    code = "later-def-undef"
    mirrors = "Rematerializer::analyze"
    requires = "only its first def is undef"
    failure = "a def after the first is undef"
    keeps_code_correct = True
    is_decided_by_shape = True

    def check(self, reg: Reg, context: RuleContext) -> Evidence | None:
        defs = context.defs[reg]
        for row in defs[1:]:
            if row.shape.slots[0].is_undef:
                return Evidence(positions([defs[0], row]))
        return None
