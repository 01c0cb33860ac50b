"""The rules on whether a move is wanted at all."""

from collections.abc import Sequence
from dataclasses import dataclass

from rematviz_engine.analysis.regions import NO_REGIONS, RegionSet
from rematviz_engine.mir.machine_function import Instruction, Reg
from rematviz_engine.remat.facts import Evidence, Rejection, positions
from rematviz_engine.remat.rules.rule import Reason, Rule, RuleContext


@dataclass(frozen=True, eq=False, kw_only=True)
class Forbidden(Rule):
    """The user's what-if, which comes before the policy's own rules."""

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


class NoBenefit(Reason):
    """The last question. The policy answers it itself, since only the policy holds the estimates."""

    code = "no-benefit"
    mirrors = "GCNRPTarget::isSaveBeneficial"
    requires = "frees a register where one is short"
    failure = "moving it frees nothing in a region that is over the goal"

    @classmethod
    def rejection(cls, rows: Sequence[Instruction]) -> Rejection:
        return Rejection(cls.code, Evidence(positions(rows)))


@dataclass(frozen=True, eq=False, kw_only=True)
class NotLiveIntoTarget(Rule):
    """Before PR 125885, only a live-in is worth moving. A def's own region is never a reason."""

    code = "not-live-into-target"
    mirrors = "PreRARematStage::collectRematerializableInstructions"
    requires = "is live into a region that LLVM has on file at the lowest occupancy"
    failure = "it is not live into a region that LLVM has on file at the lowest occupancy"

    targets: RegionSet = NO_REGIONS

    def check(self, reg: Reg, context: RuleContext) -> Evidence | None:
        if context.program.regions.live_in(context.program.ranges[reg]) & self.targets:
            return None
        return Evidence(positions(context.defs[reg] + context.users(reg)))
