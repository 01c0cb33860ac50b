"""The stage of LLVM 21 and 22: plan on estimates in region order, carry the plan out, and take it back on a miss."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_

from msgspec import Struct

from rematviz_engine.analysis.first_pass import defined_registers
from rematviz_engine.analysis.live_range import Segment
from rematviz_engine.analysis.regions import NO_REGIONS, Region, RegionSet, region_range
from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.remat.def_use import Placement
from rematviz_engine.remat.events import (
    KeepGround,
    Kept,
    PlanDropped,
    Recounted,
    RegionList,
    SkipCause,
    Skipped,
)
from rematviz_engine.remat.facts import Fate
from rematviz_engine.remat.motives import NextInRegionOrder
from rematviz_engine.remat.policies.policy import Bug, Policy, PressureTable, why_llvm_skips
from rematviz_engine.remat.result import StageResult
from rematviz_engine.remat.rewrite import Rewrite
from rematviz_engine.remat.rules.benefit import Forbidden, NoBenefit
from rematviz_engine.remat.rules.defs import DefOutsideRegions, MultipleDefs
from rematviz_engine.remat.rules.inputs import InputIsMarked, InputUnavailable
from rematviz_engine.remat.rules.not_rematerializable import NotRematerializable
from rematviz_engine.remat.rules.physical import (
    ReadsPhysicalRegister,
    SccLive,
    WritesPhysicalRegister,
)
from rematviz_engine.remat.rules.rule import Reason, RuleBook, RuleContext, first_failure, only_if
from rematviz_engine.remat.rules.users import NoUsers, SeveralUsers, UserInSameRegion, UserIsMarked
from rematviz_engine.remat.scheduler import Scheduler, marked_regions
from rematviz_engine.remat.stage_input import Conventions, StageInput, Switch, choose_objective
from rematviz_engine.target.pressure import Budget, Pressure
from rematviz_engine.target.registers import Bank, count_dwords


@dataclass(frozen=True, kw_only=True)
class GreedyPolicy(Policy):
    takes = frozenset({Switch.SOP2, Switch.WHOLE_LOAD, Switch.DEAD_SCC})
    asks_every_register = False

    records_past_goal: bool  # If not, the occupancy never rises by more than was aimed at.

    @property
    def rules(self) -> RuleBook:
        sop2 = self.has(Switch.SOP2)
        dead_scc = self.has(Switch.DEAD_SCC)
        return RuleBook(
            candidate=(
                DefOutsideRegions(),
                NotRematerializable(
                    release=self.release, flags_sop2=sop2, allows_partial_defs=False
                ),
                ReadsPhysicalRegister(exec_pins_scalar_results=False),
                *only_if(sop2 and not dead_scc, WritesPhysicalRegister()),
                MultipleDefs(),
                NoUsers(),
                SeveralUsers(),
                UserInSameRegion(),
                UserIsMarked(takes_any_first_operand=False),
                InputIsMarked(counts_undef_inputs=True),
                InputUnavailable(),
                *only_if(dead_scc, SccLive(original_serves_its_region=False)),
            ),
            benefit=(NoBenefit(),),
        )

    @property
    def conventions(self) -> Conventions:
        return Conventions(
            boundary_is_in_region=False,
            has_several_defs=False,
            copy_keeps_number=True,
            narrows_loads=self.copies(Bug.NARROWS_LOADS),
            rolls_back_to_region_end=self.copies(Bug.ROLLS_BACK_TO_REGION_END),
        )

    def where_llvm_asks(self, reason: type[Reason]) -> str | None:
        """A rule names LLVM 24's function. Here one loop does the work of two of those."""
        if reason.mirrors in ("Rematerializer::analyze", "PreRARematStage::initGCNSchedStage"):
            return "PreRARematStage::canIncreaseOccupancyOrReduceSpill"
        return reason.mirrors

    def run(self, given: StageInput) -> StageResult:
        if why := why_llvm_skips(given):
            return self.skip(given, why)
        scheduler = self.scheduler(given)
        needs_marks = self.copies(Bug.LOSES_MARKS) and not given.what_if.goal
        if needs_marks and not marked_regions(given, scheduler.at_entry):
            return self.skip(given, Skipped(SkipCause.NO_MARKED_REGION))
        return _GreedyRun(self, given, scheduler).run()


class _Choice(Struct):
    """A planned move, and the regions that have the register as a live-in."""

    reg: Reg
    bank: Bank
    def_region: Region
    credited: dict[int, RegionSet]  # by the number of registers saved there
    overlooked: RegionSet  # The goal was met before the walk got there.

    @property
    def credited_regions(self) -> RegionSet:
        return RegionSet(sum(self.credited.values()))


class _GreedyRun:
    def __init__(self, policy: GreedyPolicy, given: StageInput, scheduler: Scheduler) -> None:
        self.policy = policy
        self.given = given
        self.scheduler = scheduler
        belief = self.scheduler.at_entry
        spill_target = _Target(
            given.limits.spill_budget, pools=policy.copies(Bug.POOLS_VECTOR_BANKS)
        )
        objective = choose_objective(
            given, belief, is_spilling=bool(spill_target.regions_over(belief.pressures))
        )
        self.target = _Target(objective.budget, pools=False) if objective.goal else spill_target
        self.objective = replace(
            objective, target_regions=self.target.regions_over(belief.pressures)
        )
        self.rewrite = Rewrite(given, belief, self.objective, policy.conventions)
        self.program = self.rewrite.program
        self.trace = self.rewrite.trace
        self.context = RuleContext(self.program, policy.conventions)
        self.rules = Forbidden(regs=given.what_if.forbid).before(policy.rules.candidate)
        self.estimates = PressureTable(belief.pressures)
        self.still_over = self.objective.target_regions
        self.on_file = PressureTable(belief.pressures)

    def run(self) -> StageResult:
        self.rewrite.announce_objective()
        if self.still_over:
            self._pursue_objective()
        self.rewrite.force_moves()
        return self.rewrite.finish(self.scheduler.recorded_occupancy)

    def _pursue_objective(self) -> None:
        """A plan for a wave must reach it. Against spilling, any plan is better than none."""
        plan, unasked = self._plan()
        if not plan or (self.still_over and self.objective.goal):
            self._drop(plan)
            return
        self._carry_out(plan)
        for reg in unasked:
            self.trace.settle(reg, Fate.NOT_NEEDED)

    def _plan(self) -> tuple[list[_Choice], list[Reg]]:
        """`PreRARematStage::canIncreaseOccupancyOrReduceSpill`. Also gives those that it never got to."""
        plan: list[_Choice] = []
        remaining = iter(self._defs_in_region_order())
        for reg in remaining:
            if rejection := first_failure(self.rules, reg, self.context):
                self.trace.reject(reg, rejection)
            elif choice := self._credit(reg):
                plan.append(choice)
                self.context.marked.add(reg)
                if not self.still_over:
                    break
            else:
                self.trace.reject(reg, NoBenefit.rejection(self.program.defs[reg]))
        return plan, list(remaining)

    def _defs_in_region_order(self) -> list[Reg]:
        """Those outside the regions come last."""
        rows = self.program.function.rows
        walked = (
            row
            for region in self.program.regions.by_index
            for row in rows[region.above + 1 : region.below]
        )
        inside = [row.regs[slot] for row in walked for slot in row.shape.defs]
        every = list(defined_registers(self.program.defs))
        return list(dict.fromkeys(inside + every))

    def _credit(self, reg: Reg) -> _Choice | None:
        """Lower the estimates by what a move saves. None if it saves nothing that is short."""
        program = self.program
        def_region = self.context.def_region(reg)
        assert def_region is not None
        bank = program.registers.classes[reg].bank
        helps = self._save(
            def_region.bit, bank, count_dwords(program.lanes_before(reg, def_region.below))
        )
        were_over = self.still_over
        live_in = self._live_in_by_count(reg)
        for count, regions in live_in.items():
            helps |= self._save(regions, bank, count)
        overlooked = NO_REGIONS if self.still_over else self._after_all(were_over)
        credited = {count: regions & ~overlooked for count, regions in live_in.items()}
        overlooked &= RegionSet(sum(live_in.values()))
        return _Choice(reg, bank, def_region, credited, overlooked) if helps else None

    def _live_in_by_count(self, reg: Reg) -> dict[int, RegionSet]:
        by_count: dict[int, list[Segment]] = {}
        for segment in self.program.ranges[reg]:
            _, _, lanes = segment
            by_count.setdefault(count_dwords(lanes), []).append(segment)
        return {
            count: self.program.regions.live_in(segments) for count, segments in by_count.items()
        }

    def _after_all(self, among: RegionSet) -> RegionSet:
        """The regions that LLVM's walk comes to after the last of these."""
        regions = self.program.regions
        last = max((region.index for region in regions.members(among)), default=-1)
        return RegionSet(sum(region.bit for region in regions.by_index[last + 1 :]))

    def _save(self, regions: RegionSet, bank: Bank, count: int) -> bool:
        """Only where the bank is short. Returns whether there is such a region."""
        estimates = self.estimates
        short = regions & self.still_over
        in_doubt = estimates.places_within(
            short, bank, self.target.surely_over_above(estimates, bank) + count
        )
        for place in in_doubt:
            estimate = estimates[place]
            if not self.target.is_short(estimate, bank):
                short &= ~region_range(place, place + 1)
            elif self.target.is_satisfied(estimate.less(bank, count)):
                self.still_over &= ~region_range(place, place + 1)
        estimates.lower(short, bank, count)
        return bool(short)

    def _drop(self, plan: list[_Choice]) -> None:
        still_over = self.program.regions.members(self.still_over)
        excesses = {
            region: self.objective.budget.excess(self.estimates[region.place])
            for region in still_over
        }
        worst = max(excesses, key=excesses.__getitem__)
        self.trace.note(
            PlanDropped(worst.index, excesses[worst], RegionList.of(excesses), len(plan))
        )
        for choice in plan:
            self.trace.settle(choice.reg, Fate.PLAN_DROPPED)

    def _carry_out(self, plan: list[_Choice]) -> None:
        """`PreRARematStage::rematerialize`."""
        to_recount: set[Region] = set()
        for choice in plan:
            to_recount |= self._move(choice)
        for region in to_recount:
            self.on_file[region.place] = self.scheduler.tracker.recount(self.program, region)
        recounted = sorted(to_recount, key=lambda region: region.index)
        credited = reduce(or_, (choice.credited_regions for choice in plan))
        touched = to_recount.union(self.program.regions.members(credited))
        self._conclude(recounted, touched)

    def _move(self, choice: _Choice) -> set[Region]:
        """Returns the regions whose saving LLVM does not trust, and counts again."""
        program = self.program
        regions = program.regions
        user = program.users[choice.reg][0]
        overlooked = {
            each: program.lanes_after(choice.reg, each.above)
            for each in regions.members(choice.overlooked)
        }
        move = self.rewrite.move(choice.reg, [Placement([user])], NextInRegionOrder())
        for region, lanes in overlooked.items():
            self.scheduler.tracker.add_live_in(region, move.copies[0], lanes)
        beside_user = regions.of_block(program.function.blocks[user.block])
        for saved, credited in choice.credited.items():
            self.on_file.lower(credited & ~beside_user, choice.bank, saved)
        return {choice.def_region, *regions.members(choice.credited_regions & beside_user)}

    def _conclude(self, recounted: list[Region], touched: set[Region]) -> None:
        """Reschedule, then keep or roll back (`PreRARematStage::finalizeGCNSchedStage`)."""
        scheduler = self.scheduler
        goal = self.objective.goal
        waves = {
            region: self.given.subtarget.occupancy(self.on_file[region.place])
            for region in recounted
        }
        worst = min(waves, key=waves.__getitem__)
        limits = self.given.limits
        achieved = min(
            waves[worst],
            limits.max_waves if self.policy.records_past_goal else goal or limits.min_waves,
        )
        over = [
            region
            for region in recounted
            if not self.objective.budget.allows(self.on_file[region.place])
        ]
        self.trace.note(Recounted(RegionList.of(over), worst.index))
        if achieved > scheduler.min_occupancy:
            scheduler.set_occupancy(achieved)
        for region in self.program.regions.by_index:
            if region in touched:
                scheduler.reschedule(self.program, region, self.on_file[region.place])
        if not goal:
            self.trace.note(Kept(achieved, KeepGround.AGAINST_SPILLING))
        elif max(achieved, scheduler.min_occupancy) >= goal:
            self.trace.note(Kept(achieved, KeepGround.GOAL_MET))
        else:
            self.rewrite.roll_back(achieved, missed=worst, counted=self.on_file[worst.place])


class _Target(Struct, frozen=True):
    """LLVM's `GCNRPTarget`. Where it `pools` the vector banks, one may take what the other leaves."""

    budget: Budget
    pools: bool

    def is_satisfied(self, pressure: Pressure) -> bool:
        if not self.pools:
            return self.budget.allows(pressure)
        is_over = self._pool_is_over(pressure) or self._shared_file_is_over(pressure)
        return pressure.sgpr <= self.budget.sgpr and not is_over

    def is_short(self, pressure: Pressure, bank: Bank) -> bool:
        """`GCNRPTarget::isSaveBeneficial`."""
        if not bank.is_vector:
            return pressure.sgpr > self.budget.sgpr
        return (
            pressure[bank] > self.budget.vgpr
            or self._shared_file_is_over(pressure)
            or self._pool_is_over(pressure)
        )

    def surely_over_above(self, estimates: PressureTable, bank: Bank) -> int:
        """With more than this of one bank, a region is short of it and not satisfied, whatever else it holds."""
        if not bank.is_vector:
            return self.budget.sgpr
        if not self.pools:
            return self.budget.vgpr
        other = Bank.AGPR if bank is Bank.ARCH_VGPR else Bank.ARCH_VGPR
        return 2 * self.budget.vgpr - estimates.lowest(other)

    def regions_over(self, pressures: Sequence[Pressure]) -> RegionSet:
        return RegionSet(
            sum(1 << place for place, each in enumerate(pressures) if not self.is_satisfied(each))
        )

    def _pool_is_over(self, pressure: Pressure) -> bool:
        return self.pools and pressure.arch_vgpr + pressure.agpr > 2 * self.budget.vgpr

    def _shared_file_is_over(self, pressure: Pressure) -> bool:
        return self.budget.unified is not None and pressure.vector_count(True) > self.budget.unified
