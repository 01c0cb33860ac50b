"""The rules of LLVM 24's stage, under each of its patches."""

from rematviz_engine.remat.conventions import Conventions
from rematviz_engine.remat.policies.policy import Bug, Policy, why_llvm_skips
from rematviz_engine.remat.policies.scored.rounds import ScoredRun
from rematviz_engine.remat.result import StageResult
from rematviz_engine.remat.rules.convergent_def import ConvergentDef
from rematviz_engine.remat.rules.def_outside_regions import DefOutsideRegions
from rematviz_engine.remat.rules.defs_in_several_regions import DefsInSeveralRegions
from rematviz_engine.remat.rules.input_is_marked import InputIsMarked
from rematviz_engine.remat.rules.input_unavailable import LONGEST_CHAIN, InputUnavailable
from rematviz_engine.remat.rules.later_def_undef import LaterDefUndef
from rematviz_engine.remat.rules.load_in_several_regions import LoadInSeveralRegions
from rematviz_engine.remat.rules.multi_def_with_input import MultiDefWithInput
from rematviz_engine.remat.rules.multiple_defs import MultipleDefs
from rematviz_engine.remat.rules.no_benefit import NoBenefit
from rematviz_engine.remat.rules.no_users import NoUsers
from rematviz_engine.remat.rules.not_rematerializable import NotRematerializable
from rematviz_engine.remat.rules.read_between_defs import ReadBetweenDefs
from rematviz_engine.remat.rules.reads_physical_register import ReadsPhysicalRegister
from rematviz_engine.remat.rules.rule import Rule, RuleBook, only_if
from rematviz_engine.remat.rules.scc_live import SccLive
from rematviz_engine.remat.rules.several_users import SeveralUsers
from rematviz_engine.remat.rules.user_in_same_region import UserInSameRegion
from rematviz_engine.remat.rules.user_is_marked import UserIsMarked
from rematviz_engine.remat.rules.user_outside_regions import UserOutsideRegions
from rematviz_engine.remat.rules.users_in_several_regions import UsersInSeveralRegions
from rematviz_engine.remat.rules.writes_physical_register import WritesPhysicalRegister
from rematviz_engine.remat.stage_input import StageInput
from rematviz_engine.remat.switches import Switch


class ScoredPolicy(Policy):
    takes = frozenset(Switch)

    @property
    def rules(self) -> RuleBook:
        return RuleBook(
            model=self._model_rules(),
            inputs=only_if(self.has(Switch.MULTI_DEF), MultiDefWithInput()),
            candidate=self._candidate_rules(),
            benefit=(NoBenefit(),),
        )

    def _model_rules(self) -> tuple[Rule, ...]:
        multi_def = self.has(Switch.MULTI_DEF)
        sop2 = self.has(Switch.SOP2)
        return (
            *only_if(not multi_def, MultipleDefs()),
            NotRematerializable(release=self.release, flags_sop2=sop2, allows_partial_defs=multi_def),
            ReadsPhysicalRegister(exec_pins_scalar_results=True),
            *only_if(sop2 and not self.has(Switch.DEAD_SCC), WritesPhysicalRegister()),
            DefOutsideRegions(),
            *only_if(multi_def, DefsInSeveralRegions(), LaterDefUndef()),
            UserOutsideRegions(),
            *only_if(multi_def, ReadBetweenDefs(spares_single_defs=True)),
            NoUsers(),
        )

    def _candidate_rules(self) -> tuple[Rule, ...]:
        chains = self.has(Switch.CHAINS)
        multi_region = self.has(Switch.MULTI_REGION)
        user_is_marked = UserIsMarked(takes_any_first_operand=True)
        input_is_marked = InputIsMarked(counts_undef_inputs=False)
        about_users: tuple[Rule, ...]
        if multi_region:
            about_users = (
                UserInSameRegion(),
                ConvergentDef(),
                LoadInSeveralRegions(),
                *only_if(not chains, input_is_marked, user_is_marked),
            )
        else:
            about_users = (
                UsersInSeveralRegions() if self.has(Switch.MULTI_USER) else SeveralUsers(),
                *only_if(self.has(Switch.MULTI_DEF), ConvergentDef()),
                *only_if(not chains, user_is_marked, input_is_marked),
            )
        return (
            *about_users,
            InputUnavailable(longest_chain=LONGEST_CHAIN if chains else 0, tries_chains=not chains),
            *only_if(self.has(Switch.DEAD_SCC), SccLive(original_serves_its_region=multi_region)),
        )

    @property
    def conventions(self) -> Conventions:
        return Conventions(
            boundary_is_in_region=True,
            has_several_defs=self.has(Switch.MULTI_DEF),
            copy_keeps_number=False,
            narrows_loads=self.copies(Bug.NARROWS_LOADS),
            rolls_back_to_region_end=self.copies(Bug.ROLLS_BACK_TO_REGION_END),
        )

    def run(self, given: StageInput) -> StageResult:
        if why := why_llvm_skips(given):
            return self.skip(given, why)
        return ScoredRun(self, given).run()
