"""The rules on a register's users."""

from dataclasses import dataclass

from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.remat.def_use import is_used_inside_bundle
from rematviz_engine.remat.facts import Evidence, positions
from rematviz_engine.remat.rules.rule import Rule, RuleContext
from rematviz_engine.remat.stage_input import Switch


class NoUsers(Rule):
    """With no user there is nowhere to move a def to."""

    code = "no-users"
    mirrors = "Rematerializer::analyze"
    requires = "has a user"
    failure = "nothing uses it"
    is_decided_by_shape = True

    def check(self, reg: Reg, context: RuleContext) -> Evidence | None:
        return None if context.users(reg) else Evidence(positions(context.defs[reg]))


class Users(Evidence, frozen=True, kw_only=True):
    are_in_several_regions: bool


class SeveralUsers(Rule):
    """Before PR 214725, a copy serves one instruction."""

    code = "several-users"
    mirrors = "PreRARematStage::initGCNSchedStage"
    requires = "has one user"
    failure = "it has more than one user"
    lifted_by = Switch.MULTI_USER

    def check(self, reg: Reg, context: RuleContext) -> Evidence | None:
        users = context.users(reg)
        if len(users) > 1 or is_used_inside_bundle(users[0], reg):
            return Users(
                positions(users), are_in_several_regions=context.is_used_in_several_regions(reg)
            )
        return None

    @classmethod
    def switch_for(cls, evidence: Evidence) -> Switch | None:
        needs_several_copies = isinstance(evidence, Users) and evidence.are_in_several_regions
        return Switch.MULTI_REGION if needs_several_copies else cls.lifted_by


class SeveralUses(Rule):
    """Before PR 125885, LLVM counts operands, so one instruction can be two uses."""

    code = "several-uses"
    mirrors = "PreRARematStage::collectRematerializableInstructions"
    requires = "is read by one operand"
    failure = "more than one operand reads it"

    def check(self, reg: Reg, context: RuleContext) -> Evidence | None:
        users = context.users(reg)
        if (
            len(users) > 1
            or len(users[0].use_slots(reg)) > 1
            or is_used_inside_bundle(users[0], reg)
        ):
            return Evidence(positions(users))
        return None


class UserInSameBlock(Rule):
    """Before PR 125885, a def moves only to another block."""

    code = "user-in-same-block"
    mirrors = "PreRARematStage::collectRematerializableInstructions"
    requires = "is used outside its own block"
    failure = "it is used only in its own block"

    def check(self, reg: Reg, context: RuleContext) -> Evidence | None:
        user = context.users(reg)[0]
        if user.shape.is_phi:
            return PhiUser(positions([user]))
        return Evidence(positions([user])) if user.block == context.defs[reg][0].block else None


class PhiUser(Evidence, frozen=True):
    """No copy can precede a PHI. LLVM's stage never sees one."""


class UserInSameRegion(Rule):
    """Within a region, moving a def to its user is the scheduler's own job."""

    code = "user-in-same-region"
    mirrors = "PreRARematStage::initGCNSchedStage"
    requires = "is used outside its own region"
    failure = "it is used only in its own region"

    def check(self, reg: Reg, context: RuleContext) -> Evidence | None:
        users = context.users(reg)
        if users[0].shape.is_phi:
            return PhiUser(positions(users))
        def_region = context.def_region(reg)
        if (
            context.region_at(users[0].position) is def_region
            and context.region_at(users[-1].position) is def_region
        ):
            return Evidence(positions(users))
        return None


@dataclass(frozen=True, eq=False, kw_only=True)
class UserIsMarked(Rule):
    """The stage judges each move by itself, so it never moves both a register and its user."""

    code = "user-is-marked"
    mirrors = "PreRARematStage::initGCNSchedStage"
    requires = "its user is not a candidate too"
    failure = "its user's first operand, {other}, is a candidate already"
    lifted_by = Switch.CHAINS

    takes_any_first_operand: (
        bool  # LLVM 24 looks at operand 0, def or not; LLVM 22 at the instruction.
    )

    def check(self, reg: Reg, context: RuleContext) -> Evidence | None:
        for row in context.users(reg):
            first = row.shape.slots[0]
            stands_for_user = first.number == 0 and (first.is_def or self.takes_any_first_operand)
            if stands_for_user and row.regs[0] in context.marked:
                return Evidence(positions([row]), context.register(row.regs[0]))
        return None


class UserOutsideRegions(Rule):
    """A copy goes into its user's region, right in front of the user."""

    code = "user-outside-regions"
    mirrors = "Rematerializer::analyze"
    requires = "its users are in regions"
    failure = "a user is in no scheduling region"
    is_decided_by_shape = True

    def check(self, reg: Reg, context: RuleContext) -> Evidence | None:
        for row in context.program.users[reg]:
            if (
                row.shape.is_phi
                or is_used_inside_bundle(row, reg)
                or not context.region_at(row.position)
            ):
                return Evidence(positions([row]))
        return None


class UsersInSeveralRegions(Rule):
    """Before PR 215598, a register gets one copy, and so its users must share a region."""

    code = "users-in-several-regions"
    mirrors = "PreRARematStage::initGCNSchedStage"
    requires = "its users are in one region"
    failure = "it has users in more than one region"
    lifted_by = Switch.MULTI_REGION

    def check(self, reg: Reg, context: RuleContext) -> Evidence | None:
        if context.is_used_in_several_regions(reg):
            return Evidence(positions(context.first_user_in_each_region(reg)))
        return None


class LoadInSeveralRegions(Rule):
    """PR 215598 gives each region a copy, but does not multiply a load."""

    code = "load-in-several-regions"
    mirrors = "PreRARematStage::initGCNSchedStage"
    requires = "a load's users are in one region"
    failure = "it is a load with users in more than one region"

    def check(self, reg: Reg, context: RuleContext) -> Evidence | None:
        is_load = "load" in context.defs[reg][0].shape.traits
        if is_load and context.is_used_in_several_regions(reg):
            return Evidence(positions(context.first_user_in_each_region(reg)))
        return None
