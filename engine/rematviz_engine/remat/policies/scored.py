"""The rules of LLVM 24's stage, under each of its patches."""

from collections import deque
from dataclasses import replace
from itertools import islice

from rematviz_engine.analysis.regions import NO_REGIONS, RegionSet, region_range, set_bits
from rematviz_engine.mir.machine_function import Reg, spelling
from rematviz_engine.remat.def_use import Placement, place_per_region
from rematviz_engine.remat.events import (
    KeepGround,
    Kept,
    NoCandidateHelps,
    Recounted,
    RegionChange,
    RegionList,
    RoundScored,
    ScoreWentStale,
)
from rematviz_engine.remat.facts import MAX_LISTED, Fate, Rejection
from rematviz_engine.remat.motives import BestScore, Score
from rematviz_engine.remat.policies.policy import Bug, Policy, why_llvm_skips
from rematviz_engine.remat.policies.scoring import (
    Candidate,
    Estimates,
    Scorer,
    excess_over,
    frequency_scale,
    group_hottest_first,
    region_frequencies,
)
from rematviz_engine.remat.result import StageResult
from rematviz_engine.remat.rewrite import Rewrite
from rematviz_engine.remat.rules.benefit import Forbidden, NoBenefit
from rematviz_engine.remat.rules.defs import (
    ConvergentDef,
    DefOutsideRegions,
    DefsInSeveralRegions,
    LaterDefUndef,
    MultiDefWithInput,
    MultipleDefs,
    ReadBetweenDefs,
)
from rematviz_engine.remat.rules.inputs import LONGEST_CHAIN, InputIsMarked, InputUnavailable
from rematviz_engine.remat.rules.model import build_model
from rematviz_engine.remat.rules.not_rematerializable import NotRematerializable
from rematviz_engine.remat.rules.physical import (
    ReadsPhysicalRegister,
    SccLive,
    WritesPhysicalRegister,
)
from rematviz_engine.remat.rules.rule import Rule, RuleBook, RuleContext, first_failure, only_if
from rematviz_engine.remat.rules.users import (
    LoadInSeveralRegions,
    NoUsers,
    SeveralUsers,
    UserInSameRegion,
    UserIsMarked,
    UserOutsideRegions,
    UsersInSeveralRegions,
)
from rematviz_engine.remat.stage_input import (
    Belief,
    Conventions,
    Objective,
    StageInput,
    Switch,
    choose_objective,
    regions_over,
)
from rematviz_engine.target.registers import count_dwords

# One run of LLVM 24's stage, from its objective to its rollback.

_LEADERS_SHOWN = 5


def _set_objective(policy: Policy, given: StageInput, belief: Belief) -> Objective:
    """`PreRARematStage::setObjective`."""
    spill_budget = given.limits.spill_budget
    excesses = (
        excess_over(spill_budget, pressure, given.subtarget.wave_size)
        for pressure in belief.pressures
    )
    objective = choose_objective(
        given, belief, is_spilling=any(excess.spills_to_memory for excess in excesses)
    )
    if not policy.copies(Bug.KEEPS_SPILLING_TARGETS):
        return objective
    over_limits = regions_over(spill_budget, belief.pressures)
    return replace(objective, target_regions=objective.target_regions | over_limits)


class ScoredRun:
    def __init__(self, policy: Policy, given: StageInput) -> None:
        self.policy = policy
        self.given = given
        self.scheduler = policy.scheduler(given)
        belief = self.scheduler.at_entry
        self.objective = _set_objective(policy, given, belief)
        self.rewrite = Rewrite(given, belief, self.objective, policy.conventions)
        self.program = self.rewrite.program
        self.regions = self.program.regions
        self.trace = self.rewrite.trace
        self.context = RuleContext(self.program, policy.conventions)
        self.estimates = Estimates(belief.pressures, self.objective, given.subtarget.wave_size)
        self.stale_regions = self.scheduler.tracker.stale_regions()
        self.frequencies = region_frequencies(self.program)
        self.entry_frequency = self.program.frequencies[0] // frequency_scale(self.program)
        # The hottest region helped counts only against spilling.
        self.by_frequency = {} if self.objective.goal else group_hottest_first(self.frequencies)
        self.to_reschedule = NO_REGIONS

    def run(self) -> StageResult:
        self.rewrite.announce_objective()
        if self.objective.target_regions:
            self._play_rounds(self._find_candidates())
            if self.trace.edits:
                self._conclude()
            else:
                self._give_up()
        self.rewrite.force_moves()
        return self.rewrite.finish(self.scheduler.recorded_occupancy)

    def _find_candidates(self) -> list[Candidate]:
        """The first half of `PreRARematStage::initGCNSchedStage`."""
        book = self.policy.rules
        rules = Forbidden(regs=self.given.what_if.forbid).before(book.candidate)
        scorer = Scorer(self.estimates, self.by_frequency)
        candidates = []
        for rank, reg in enumerate(build_model(book, self.context, self.trace.reject)):
            if rejection := first_failure(rules, reg, self.context):
                self.trace.reject(reg, rejection)
                continue
            self.context.marked.add(reg)  # even if moving it turns out not to help
            if candidate := self._as_candidate(reg, rank):
                scorer.score(candidate)
            if candidate and candidate.impact:
                candidates.append(candidate)
            else:
                self.trace.reject(
                    reg, NoBenefit.rejection(self.program.defs[reg] + self.context.users(reg))
                )
        return candidates

    def _as_candidate(self, reg: Reg, rank: int) -> Candidate | None:
        """`ScoredRemat::init`. None if it is live in no target region."""
        live_in = self.regions.live_in(self.program.ranges[reg]) | self.stale_regions.get(
            reg, NO_REGIONS
        )
        live_out = self.regions.live_out(self.program.ranges[reg])
        if not (live_in | live_out) & self.estimates.target_regions:
            return None
        def_region = self.context.def_region(reg)
        assert def_region is not None
        using = [region for region in self.context.users_by_region(reg) if region]
        # Where the original stays for users beside it, its own frequency cancels out of the
        # difference.
        copies_frequency = sum(self.frequencies[region.place] for region in using)
        return Candidate(
            reg=reg,
            rank=rank,
            bank=self.program.registers.classes[reg].bank,
            saved=count_dwords(self.context.credited_lanes(reg)),
            live=live_in | live_out,
            live_through=live_in & live_out & ~RegionSet(sum(region.bit for region in using)),
            frequency_difference=self.frequencies[def_region.place] - copies_frequency,
        )

    def _play_rounds(self, candidates: list[Candidate]) -> None:
        """The second half of `PreRARematStage::initGCNSchedStage`."""
        number = 0
        while candidates:
            number += 1
            queue = deque(sorted(candidates, key=lambda candidate: candidate.sort_key))
            leaders = tuple(map(self._score_of, islice(queue, _LEADERS_SHOWN)))
            self.trace.note(RoundScored(number, len(queue), leaders))
            uncertain = self._move_best_first(queue)
            self._recount(uncertain)
            candidates = self._rescore(queue)

    def _move_best_first(self, queue: deque[Candidate]) -> RegionSet:
        """Until the goal is met or a score is stale. Returns the regions whose saving is uncertain."""
        uncertain = NO_REGIONS
        while queue and self.estimates.target_regions:
            if not self._still_helps(queue[0]):
                self.trace.note(
                    ScoreWentStale(self.context.register(queue[0].reg), self._score_of(queue[0]))
                )
                break
            best = queue.popleft()
            if placements := self._place(best.reg):
                self._move(best, placements, runner_up=queue[0] if queue else None)
                uncertain |= self._uncertain_regions(best)
        return uncertain

    def _still_helps(self, candidate: Candidate) -> bool:
        """`ScoredRemat::maybeBeneficial`."""
        places = set_bits(candidate.live & self.estimates.target_regions)
        return any(self.estimates.useful_saving(place)[candidate.bank] for place in places)

    def _uncertain_regions(self, candidate: Candidate) -> RegionSet:
        """Before PR 215598, LLVM also recounts the regions where the register is not live at all."""
        if self.policy.has(Switch.MULTI_REGION):
            return candidate.live & ~candidate.live_through
        return region_range(0, len(self.regions)) & ~candidate.live_through

    def _place(self, reg: Reg) -> list[Placement]:
        multi_region = self.policy.has(Switch.MULTI_REGION)
        placements = place_per_region(self.context, reg, original_serves_its_region=multi_region)
        return self._with_chains(reg, placements) if self.policy.has(Switch.CHAINS) else placements

    def _with_chains(self, reg: Reg, placements: list[Placement]) -> list[Placement]:
        """Earlier moves may have changed this register's inputs and users, so two rules are asked again."""
        inputs = InputUnavailable(longest_chain=LONGEST_CHAIN)
        chained = []
        for placement in placements:
            chain: list[Reg] = []
            if evidence := inputs.check_at(placement.users[0], reg, self.context, chain):
                self.trace.reject(reg, Rejection(InputUnavailable.code, evidence))
                return []
            if live_scc := SccLive.check_at(placement.users[0], reg, self.context):
                self.trace.reject(reg, Rejection(SccLive.code, live_scc))
                return []
            chained.append(Placement(placement.users, chain))
        return chained

    def _move(
        self, candidate: Candidate, placements: list[Placement], runner_up: Candidate | None
    ) -> None:
        """`ScoredRemat::rematerialize`."""
        motive = BestScore(
            self._score_of(candidate), self._score_of(runner_up) if runner_up else None
        )
        move = self.rewrite.move(candidate.reg, placements, motive)
        self.context.in_model.update(
            self.rewrite.rematerializer.origins if move.chain else move.copies
        )
        for region in self.regions.members(self.stale_regions.get(candidate.reg, NO_REGIONS)):
            self.scheduler.tracker.remove_live_in(region, candidate.reg)
        self.estimates.credit(candidate.live, candidate.bank, candidate.saved)
        self.to_reschedule |= candidate.live

    def _recount(self, uncertain: RegionSet) -> None:
        """`PreRARematStage::updateAndVerifyRPTargets`."""
        corrections = []
        for region in self.regions.members(uncertain):
            estimate = self.estimates.at(region.place)
            counted = self.scheduler.tracker.recount(self.program, region)
            self.estimates.correct(region, counted)
            if counted != estimate:
                corrections.append(RegionChange(region.index, estimate, counted))
        corrections.sort(
            key=lambda change: (-self.objective.budget.excess(change.after), change.index)
        )
        still_over = self.regions.members(self.estimates.target_regions)
        worst = max(still_over, key=self.estimates.to_go).index if still_over else None
        self.trace.note(
            Recounted(RegionList.of(still_over), worst, tuple(corrections[:MAX_LISTED]))
        )

    def _rescore(self, queue: deque[Candidate]) -> list[Candidate]:
        """Those that can still help."""
        fate = Fate.OUTRANKED if self.estimates.target_regions else Fate.NOT_NEEDED
        scorer = Scorer(self.estimates, self.by_frequency)
        for candidate in queue:
            scorer.score(candidate)
            if not candidate.impact:
                self.trace.settle(candidate.reg, fate)
        return [candidate for candidate in queue if candidate.impact]

    def _give_up(self) -> None:
        still_over = self.regions.members(self.estimates.target_regions)
        worst = max(still_over, key=self.estimates.to_go)
        self.trace.note(
            NoCandidateHelps(worst.index, self.estimates.to_go(worst), RegionList.of(still_over))
        )

    def _conclude(self) -> None:
        """Reschedule, then keep or roll back (`PreRARematStage::finalizeGCNSchedStage`)."""
        goal = self.objective.goal
        waves = {
            region: self.given.subtarget.occupancy(self.estimates.at(region.place))
            for region in self.regions
        }
        achieved = min(*waves.values(), self.given.limits.max_waves)
        self._reschedule()
        if not goal:
            self.trace.note(Kept(achieved, KeepGround.AGAINST_SPILLING))
        elif self.scheduler.min_occupancy >= goal:
            ground = KeepGround.GOAL_MET if achieved >= goal else KeepGround.MISS_NOT_RESCHEDULED
            self.trace.note(Kept(achieved, ground))
        elif achieved >= goal:
            self.scheduler.set_occupancy(achieved)
            self.trace.note(Kept(achieved, KeepGround.ESTIMATES_MEET_GOAL))
        else:
            self.scheduler.set_occupancy(self.scheduler.at_entry.occupancy)
            missed = max(waves, key=lambda region: (-waves[region], self.estimates.to_go(region)))
            self.rewrite.roll_back(achieved, missed, counted=self.estimates.at(missed.place))

    def _reschedule(self) -> None:
        """LLVM assumes the goal, and stops at the first region that takes the occupancy below it."""
        goal = self.objective.goal
        self.scheduler.set_occupancy(goal or self.given.limits.min_waves)
        for region in self.regions.by_index:
            if self.to_reschedule & region.bit:
                self.scheduler.reschedule(self.program, region, self.estimates.at(region.place))
                if goal and self.scheduler.min_occupancy < goal:
                    return

    def _score_of(self, candidate: Candidate) -> Score:
        register = spelling(self.program.registers.names[candidate.reg])
        return Score(
            register,
            candidate.max_frequency,
            candidate.frequency_difference,
            candidate.impact,
            self.entry_frequency,
        )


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
            NotRematerializable(
                release=self.release, flags_sop2=sop2, allows_partial_defs=multi_def
            ),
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
