"""What the what-if `dead-scc` asks in place of refusing every def that writes SCC."""

from dataclasses import dataclass

from rematviz_engine.mir.machine_function import Instruction, Reg
from rematviz_engine.remat.facts import Evidence, positions
from rematviz_engine.remat.rules.rule import Rule, RuleContext
from rematviz_engine.remat.scc import find_scc_conflict


class LiveScc(Evidence, frozen=True, kw_only=True):
    is_at_user: bool  # If not, the SCC that the original writes is read.


@dataclass(frozen=True, eq=False, kw_only=True)
class SccLive(Rule):
    code = "scc-live"
    mirrors = None
    requires = "SCC is dead where it would be written"
    failure = "{opcode} writes $scc, which is live"
    keeps_code_correct = True

    original_serves_its_region: bool

    def check(self, reg: Reg, context: RuleContext) -> Evidence | None:
        def_region = context.def_region(reg)
        for region, users in context.users_by_region(reg).items():
            gets_copy = not (self.original_serves_its_region and region is def_region)
            if gets_copy and (evidence := self.check_at(users[0], reg, context)):
                return evidence
        return None

    @staticmethod
    def check_at(user: Instruction, reg: Reg, context: RuleContext) -> Evidence | None:
        conflict = find_scc_conflict(context.program, reg, user)
        if conflict is None:
            return None
        if conflict.is_at_user:
            return LiveScc(positions([conflict.definition, user, conflict.reader]), is_at_user=True)
        return LiveScc(positions([conflict.definition, conflict.reader]), is_at_user=False)
