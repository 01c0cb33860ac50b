"""Within a region, moving a def to its user is the scheduler's own job."""

from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.remat.facts import Evidence, positions
from rematviz_engine.remat.rules.rule import Rule, RuleContext


class PhiUser(Evidence, frozen=True):
    """No copy can precede a PHI. LLVM's stage never sees one."""


class UserInSameRegion(Rule):
    code = "user-in-same-region"
    mirrors = "PreRARematStage::initGCNSchedStage"
    requires = "is used outside its own region"
    failure = "it is used only in its own region"

    def check(self, reg: Reg, context: RuleContext) -> Evidence | None:
        users = context.users(reg)
        if users[0].shape.is_phi:
            return PhiUser(positions(users))
        def_region = context.def_region(reg)
        if context.region_at(users[0].position) is def_region and context.region_at(users[-1].position) is def_region:
            return Evidence(positions(users))
        return None
