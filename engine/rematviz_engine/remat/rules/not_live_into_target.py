"""Before PR 125885, only a live-in is worth moving. A def's own region is never a reason."""

from dataclasses import dataclass

from rematviz_engine.analysis.region_set import NO_REGIONS, RegionSet
from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.remat.facts import Evidence, positions
from rematviz_engine.remat.rules.rule import Rule, RuleContext


@dataclass(frozen=True, eq=False, kw_only=True)
class NotLiveIntoTarget(Rule):
    code = "not-live-into-target"
    mirrors = "PreRARematStage::collectRematerializableInstructions"
    requires = "is live into a region that LLVM has on file at the lowest occupancy"
    failure = "it is not live into a region that LLVM has on file at the lowest occupancy"

    targets: RegionSet = NO_REGIONS

    def check(self, reg: Reg, context: RuleContext) -> Evidence | None:
        if context.program.regions.live_in(context.program.ranges[reg]) & self.targets:
            return None
        return Evidence(positions(context.defs[reg] + context.users(reg)))
