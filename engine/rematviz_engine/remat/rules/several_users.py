"""Before PR 214725, a copy serves one instruction."""

from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.remat.def_use import is_used_inside_bundle
from rematviz_engine.remat.facts import Evidence, positions
from rematviz_engine.remat.rules.rule import Rule, RuleContext
from rematviz_engine.remat.switches import Switch


class Users(Evidence, frozen=True, kw_only=True):
    are_in_several_regions: bool


class SeveralUsers(Rule):
    code = "several-users"
    mirrors = "PreRARematStage::initGCNSchedStage"
    requires = "has one user"
    failure = "it has more than one user"
    lifted_by = Switch.MULTI_USER

    def check(self, reg: Reg, context: RuleContext) -> Evidence | None:
        users = context.users(reg)
        if len(users) > 1 or is_used_inside_bundle(users[0], reg):
            return Users(positions(users), are_in_several_regions=context.is_used_in_several_regions(reg))
        return None

    @classmethod
    def switch_for(cls, evidence: Evidence) -> Switch | None:
        needs_several_copies = isinstance(evidence, Users) and evidence.are_in_several_regions
        return Switch.MULTI_REGION if needs_several_copies else cls.lifted_by
