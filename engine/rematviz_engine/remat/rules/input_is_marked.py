"""The stage judges each move by itself, so it never moves both a register and its input."""

from dataclasses import dataclass

from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.remat.facts import Evidence, positions
from rematviz_engine.remat.rules.rule import Rule, RuleContext
from rematviz_engine.remat.switches import Switch


@dataclass(frozen=True, eq=False, kw_only=True)
class InputIsMarked(Rule):
    code = "input-is-marked"
    mirrors = "PreRARematStage::initGCNSchedStage"
    requires = "its inputs are not candidates too"
    failure = "its input {other} is a candidate already"
    lifted_by = Switch.CHAINS

    counts_undef_inputs: bool  # LLVM 24 goes by dependencies, and an `undef` input is none.

    def check(self, reg: Reg, context: RuleContext) -> Evidence | None:
        for row in context.defs[reg]:
            for slot in row.shape.uses:
                other = row.regs[slot]
                if other in context.marked and (self.counts_undef_inputs or row.shape.slots[slot].reads):
                    return Evidence(positions([row, *context.defs[other]]), context.register(other))
        return None
