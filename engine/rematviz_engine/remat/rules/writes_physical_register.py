"""PR 187084 flags the opcodes that write SCC, but this stage does not look for a place where it is dead."""

from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.remat.facts import Evidence, positions
from rematviz_engine.remat.rules.rule import Rule, RuleContext
from rematviz_engine.remat.scc import writes_scc
from rematviz_engine.remat.switches import Switch


class WritesPhysicalRegister(Rule):
    code = "writes-physical-register"
    mirrors = "Rematerializer::analyze"
    requires = "writes no physical register"
    failure = "{opcode} also writes $scc"
    lifted_by = Switch.DEAD_SCC
    is_decided_by_shape = True

    def check(self, reg: Reg, context: RuleContext) -> Evidence | None:
        for row in context.defs[reg]:
            if writes_scc(row):
                return Evidence(positions([row]))
        return None
