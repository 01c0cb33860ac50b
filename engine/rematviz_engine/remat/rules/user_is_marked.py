"""The stage judges each move by itself, so it never moves both a register and its user."""

from dataclasses import dataclass

from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.remat.facts import Evidence, positions
from rematviz_engine.remat.rules.rule import Rule, RuleContext
from rematviz_engine.remat.switches import Switch


@dataclass(frozen=True, eq=False, kw_only=True)
class UserIsMarked(Rule):
    code = "user-is-marked"
    mirrors = "PreRARematStage::initGCNSchedStage"
    requires = "its user is not a candidate too"
    failure = "its user's first operand, {other}, is a candidate already"
    lifted_by = Switch.CHAINS

    takes_any_first_operand: bool  # LLVM 24 looks at operand 0, def or not; LLVM 22 at the instruction.

    def check(self, reg: Reg, context: RuleContext) -> Evidence | None:
        for row in context.users(reg):
            first = row.shape.slots[0]
            stands_for_user = first.number == 0 and (first.is_def or self.takes_any_first_operand)
            if stands_for_user and row.regs[0] in context.marked:
                return Evidence(positions([row]), context.register(row.regs[0]))
        return None
