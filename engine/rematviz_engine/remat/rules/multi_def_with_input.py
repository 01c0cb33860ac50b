"""PR 197580 takes a register of several defs only if the model holds all that they read."""

from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.remat.facts import Evidence, positions
from rematviz_engine.remat.rules.rule import Rule, RuleContext


class MultiDefWithInput(Rule):
    code = "multi-def-with-input"
    mirrors = "Rematerializer::analyze"
    requires = "with several defs, its inputs can be recomputed too"
    failure = "it has several defs, and its input {other} cannot be recomputed"

    def check(self, reg: Reg, context: RuleContext) -> Evidence | None:
        defs = context.defs[reg]
        if len(defs) == 1:
            return None
        for other in context.inputs(reg):
            if other not in context.in_model:
                return Evidence(positions(defs + context.defs[other][:1]), context.register(other))
        return None
