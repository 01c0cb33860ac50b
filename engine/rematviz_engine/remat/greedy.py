"""LLVM 22's stage: plan on estimates in region order, carry the plan out, and take it back if the goal is missed."""

from dataclasses import dataclass, field

from rematviz_engine.analysis.regions import Region
from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.remat.occupancy import is_scheduled
from rematviz_engine.remat.rematerializer import Placement
from rematviz_engine.remat.rules import Proof, first_failure
from rematviz_engine.remat.stage import Stage
from rematviz_engine.target.lanes import count_dwords
from rematviz_engine.target.pressure import Pressure


@dataclass(slots=True)
class _Choice:
    reg: Reg
    home: Region
    noted: list[tuple[Region, int]] = field(default_factory=list)  # where it is live-in, with how many registers
    unnoted: list[Region] = field(default_factory=list)  # the same, but the walk stopped first


def run_greedy(stage: Stage) -> None:
    if stage.aim(must_reduce_spilling=bool(stage.over(stage.limits.spill_budget))):
        _Greedy(stage).run()


def _less(pressure: Pressure, bank: int, count: int) -> Pressure:
    values = list(pressure)
    values[bank] -= count
    return Pressure(*values)


class _Greedy:
    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self.program = stage.program
        self.estimates = {region: stage.seen[region.place] for region in stage.regions.members(stage.targets)}

    def run(self) -> None:
        stage = self.stage
        plan, unvisited = self._plan()
        if self.estimates and (stage.goal or not plan):
            worst = max(self.estimates, key=lambda region: stage.budget.excess(self.estimates[region]))
            detail = stage.listing(list(self.estimates))
            detail["candidates"], detail["to_go"] = len(plan), stage.budget.excess(self.estimates[worst])
            stage.trace.note("give-up", detail, region=worst)
            for choice in plan:
                stage.trace.settle(choice.reg, "plan-dropped")
            return
        self._carry_out(plan)
        for reg in unvisited:
            stage.trace.settle(reg, "not-needed")

    def _plan(self) -> tuple[list[_Choice], list[Reg]]:
        stage, rows = self.stage, self.program.function.rows
        rules, forbidden = stage.rules, stage.given.what_if.forbid
        walked = (row for region in stage.regions.by_index for row in rows[region.above + 1 : region.below])
        order = dict.fromkeys(row.regs[slot] for row in walked for slot in row.shape.defs)
        order.update((reg, None) for reg, defs in enumerate(self.program.defs) if defs)
        plan: list[_Choice] = []
        remaining = iter(order)
        for reg in remaining:
            rejection = rules.forbidden(reg) if reg in forbidden else first_failure(rules.candidate_rules, reg)
            choice = None if rejection else self._consider(reg)
            if choice is None:
                stage.trace.reject(reg, rejection or ("no-benefit", Proof(self.program.defs[reg])))
                continue
            plan.append(choice)
            rules.marked.add(reg)
            if not self.estimates:
                break
        return plan, list(remaining)

    def _consider(self, reg: Reg) -> _Choice | None:
        program, regions = self.program, self.stage.regions
        home = self.stage.rules.def_region(reg)
        assert home is not None
        choice = _Choice(reg, home)
        bank = program.registers.classes[reg].bank
        helps = self._save(home, bank, count_dwords(program.lanes_before(reg, home.below)))
        for region in sorted(regions.members(regions.live_in(program.ranges[reg])), key=lambda region: region.index):
            if not self.estimates:
                choice.unnoted.append(region)
                continue
            count = count_dwords(program.lanes_after(reg, region.above))
            choice.noted.append((region, count))
            helps |= self._save(region, bank, count)
        return choice if helps else None

    def _save(self, region: Region, bank: int, count: int) -> bool:
        estimate, budget = self.estimates.get(region), self.stage.budget
        if estimate is None:
            return False
        shared_file_is_over = bank and budget.unified is not None and estimate.vector_count(True) > budget.unified
        if estimate[bank] <= (budget.vgpr if bank else budget.sgpr) and not shared_file_is_over:
            return False
        self.estimates[region] = _less(estimate, bank, count)
        if budget.allows(self.estimates[region]):
            del self.estimates[region]
        return True

    def _carry_out(self, plan: list[_Choice]) -> None:
        stage, program = self.stage, self.program
        believed = stage.seen.copy()
        impacted: set[Region] = set()
        recounted: set[Region] = set()
        for choice in plan:
            reg = choice.reg
            user, bank = program.users[reg][0], program.registers.classes[reg].bank
            stale = [(region, program.lanes_after(reg, region.above)) for region in choice.unnoted]
            note = "It is the next def, in region order, that helps a region over the goal."
            copy = stage.move(reg, [Placement([user])], {"note": note}).copies[0]
            for region, lanes in stale:
                stage.tracker.live_ins[region.place] = {**stage.tracker.live_ins[region.place], copy: lanes}
            recounted.add(choice.home)
            for region, count in choice.noted:
                impacted.add(region)
                if region.block == user.block:
                    recounted.add(region)
                else:
                    believed[region.place] = _less(believed[region.place], bank, count)
        for region in recounted:
            believed[region.place] = stage.tracker.recount(program, region)
        self._conclude(believed, sorted(recounted, key=lambda region: region.index), impacted | recounted)

    def _conclude(self, believed: list[Pressure], recounted: list[Region], impacted: set[Region]) -> None:
        stage, occupancy = self.stage, self.stage.occupancy
        holdout = min(recounted, key=lambda region: stage.subtarget.occupancy(believed[region.place]))
        achieved = min(stage.subtarget.occupancy(believed[holdout.place]), stage.limits.max_waves)
        over = [region for region in recounted if not stage.budget.allows(believed[region.place])]
        stage.trace.note("recount", stage.listing(over), region=holdout)
        if achieved > occupancy.waves:
            occupancy.set(achieved)
        for region in stage.regions.by_index:
            if region in impacted and is_scheduled(self.program, region):
                occupancy.schedule(believed[region.place], stage.tracker.recount(self.program, region))
        if stage.goal and max(achieved, occupancy.waves) < stage.goal:
            stage.roll_back(achieved, holdout)
        else:
            stage.keep(achieved)
