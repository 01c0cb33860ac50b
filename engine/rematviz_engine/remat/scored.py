"""LLVM 24's stage: score the candidates, move the best in rounds, recount, then keep or roll back."""

from collections import deque
from itertools import repeat
from operator import sub

from rematviz_engine.analysis.region_set import runs_of, set_bits
from rematviz_engine.mir.machine_function import Reg, spelling
from rematviz_engine.record.schema import Score, StepDetail, counts
from rematviz_engine.remat.model import build_model
from rematviz_engine.remat.occupancy import is_scheduled
from rematviz_engine.remat.rematerializer import Placement
from rematviz_engine.remat.rules import Proof, first_failure
from rematviz_engine.remat.scoring import (
    Candidate,
    Scorer,
    excesses,
    group_by_frequency,
    scale_frequencies,
    useful_saving,
)
from rematviz_engine.remat.stage import Stage
from rematviz_engine.remat.trace import MAX_LISTED
from rematviz_engine.target.lanes import count_dwords
from rematviz_engine.target.pressure import Pressure

_RANKED = 5


def run_scored(stage: Stage) -> None:
    spill_budget, wave_size = stage.limits.spill_budget, stage.subtarget.wave_size
    spills = any(any(excesses(pressure, spill_budget, wave_size)[1:]) for pressure in stage.seen)
    if stage.aim(must_reduce_spilling=spills, already_targets=stage.over(spill_budget)):
        _Scored(stage).run()


class _Scored:
    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self.program = program = stage.program
        self.regions = stage.regions
        self.targets = stage.targets
        self.estimates = [list(bank) for bank in zip(*stage.seen, strict=True)]
        self.frequencies = scale_frequencies(
            [program.frequencies[each.block] for each in self.regions], program.frequencies[0]
        )
        self.by_frequency = [] if stage.goal else group_by_frequency(self.frequencies)
        self.multi_region = "multi-region" in stage.policy.switches
        self.impacted = 0

    def _estimate(self, place: int) -> Pressure:
        sgprs, arch_vgprs, agprs = self.estimates
        return Pressure(sgprs[place], arch_vgprs[place], agprs[place])

    def _useful(self, place: int) -> tuple[int, int, int]:
        return useful_saving(self._estimate(place), self.stage.budget, self.stage.subtarget.wave_size)

    def _scorer(self) -> Scorer:
        return Scorer({place: self._useful(place) for place in set_bits(self.targets)}, self.by_frequency)

    def run(self) -> None:
        stage, trace = self.stage, self.stage.trace
        candidates, number = self._find_candidates(), 0
        while candidates:
            number += 1
            queue = deque(sorted(candidates, key=lambda candidate: candidate.sort_key))
            ranking = [self._describe(queue[at]) for at in range(min(_RANKED, len(queue)))]
            trace.note("round", {"round": number, "candidates": len(queue), "ranking": ranking})
            self._verify(self._play_round(queue))
            if not self.targets:
                for candidate in queue:
                    trace.settle(candidate.reg, "not-needed")
                break
            scorer = self._scorer()
            for candidate in queue:
                scorer.score(candidate)
                if not candidate.impact:
                    trace.settle(candidate.reg, "outranked")
            candidates = [candidate for candidate in queue if candidate.impact]
        if stage.rematerializer.moves:
            self._conclude()
        else:
            targets = self.regions.members(self.targets)
            worst = max(targets, key=lambda region: stage.budget.excess(self._estimate(region.place)))
            detail = stage.listing(targets)
            detail["to_go"] = stage.budget.excess(self._estimate(worst.place))
            trace.note("give-up", detail, region=worst)

    def _find_candidates(self) -> list[Candidate]:
        stage, rules = self.stage, self.stage.rules
        scorer, forbidden = self._scorer(), stage.given.what_if.forbid
        candidates = []
        for rank, reg in enumerate(build_model(rules, stage.trace.reject)):
            if rejection := rules.forbidden(reg) if reg in forbidden else first_failure(rules.candidate_rules, reg):
                stage.trace.reject(reg, rejection)
                continue
            rules.marked.add(reg)
            if candidate := self._candidate(reg, rank):
                scorer.score(candidate)
            if candidate and candidate.impact:
                candidates.append(candidate)
            else:
                stage.trace.reject(reg, ("no-benefit", Proof(self.program.defs[reg] + rules.users(reg))))
        return candidates

    def _candidate(self, reg: Reg, rank: int) -> Candidate | None:
        program, rules = self.program, self.stage.rules
        live_in = self.regions.live_in(program.ranges[reg]) | self.stage.stale_registers.get(reg, 0)
        live_out = self.regions.live_out(program.ranges[reg])
        if not (live_in | live_out) & self.targets:
            return None
        home, using = rules.def_region(reg), [region for region in rules.users_by_region(reg) if region]
        assert home is not None
        sure = live_in & live_out & ~sum(region.bit for region in using)
        # Where the original stays for users beside it, its own frequency cancels out of the sum.
        difference = self.frequencies[home.place] - sum(self.frequencies[region.place] for region in using)
        bank = program.registers.classes[reg].bank
        return Candidate(reg, rank, bank, count_dwords(rules.mask(reg)), live_in | live_out, sure, difference)

    def _describe(self, candidate: Candidate) -> Score:
        return {
            "register": spelling(self.program.registers.names[candidate.reg]),
            "max_frequency": candidate.max_frequency,
            "frequency_difference": candidate.frequency_difference,
            "impact": candidate.impact,
        }

    def _play_round(self, queue: deque[Candidate]) -> int:
        """Returns the regions to recount."""
        stage, unsure = self.stage, 0
        while queue and self.targets:
            best = queue[0]
            if not any(self._useful(place)[best.bank] for place in set_bits(best.live & self.targets)):
                stage.trace.note("stale", {"score": self._describe(best)}, best.reg)
                break
            queue.popleft()
            if not (placements := self._placements(best.reg)):
                continue
            detail: StepDetail = {"score": self._describe(best)}
            if queue:
                detail["runner_up"] = self._describe(queue[0])
            move = stage.move(best.reg, placements, detail)
            stage.rules.entries.update(stage.rematerializer.origins if move.chain else move.copies)
            self._credit(best)
            unsure |= (best.live if self.multi_region else (1 << len(self.regions)) - 1) & ~best.sure
        return unsure

    def _placements(self, reg: Reg) -> list[Placement]:
        stage = self.stage
        placements = stage.placements(reg, spare_home=self.multi_region) if self.program.defs[reg] else []
        if "chains" not in stage.policy.switches:
            return placements
        # Earlier moves may have changed this register's inputs and users, so look again.
        chained = []
        for placement in placements:
            chain: list[Reg] = []
            if proof := stage.rules.gather_chain(reg, placement.users[0], chain):
                stage.trace.reject(reg, ("input-unavailable", proof))
                return []
            if proof := stage.rules.scc_conflict(reg, placement.users[0]):
                stage.trace.reject(reg, ("scc-live", proof))
                return []
            chained.append(Placement(placement.users, chain))
        return chained

    def _credit(self, moved: Candidate) -> None:
        stage, estimates = self.stage, self.estimates[moved.bank]
        for place in set_bits(stage.stale_registers.get(moved.reg, 0)):
            held = stage.tracker.live_ins[place]
            stage.tracker.live_ins[place] = {reg: lanes for reg, lanes in held.items() if reg != moved.reg}
        most = stage.budget.vgpr if moved.bank else stage.budget.sgpr
        for first, stop in runs_of(moved.live):
            estimates[first:stop] = map(sub, estimates[first:stop], repeat(moved.saved))
        for first, stop in runs_of(moved.live & self.targets):
            if min(estimates[first:stop]) > most:
                continue
            for place in range(first, stop):
                if estimates[place] <= most and stage.budget.allows(self._estimate(place)):
                    self.targets &= ~(1 << place)
        self.impacted |= moved.live

    def _verify(self, unsure: int) -> None:
        stage, corrected = self.stage, []
        for region in self.regions.members(unsure):
            estimate, recount = self._estimate(region.place), stage.tracker.recount(self.program, region)
            for estimates, count in zip(self.estimates, recount, strict=True):
                estimates[region.place] = count
            if not stage.budget.allows(recount):
                self.targets |= region.bit
            if recount != estimate:
                corrected.append((-stage.budget.excess(recount), region.index, estimate, recount))
        targets = self.regions.members(self.targets)
        detail = stage.listing(targets)
        detail["changes"] = [
            {"index": index, "before": counts(estimate), "after": counts(recount)}
            for _, index, estimate, recount in sorted(corrected)[:MAX_LISTED]
        ]
        worst = max(targets, key=lambda region: stage.budget.excess(self._estimate(region.place)), default=None)
        stage.trace.note("recount", detail, region=worst)

    def _conclude(self) -> None:
        stage, occupancy = self.stage, self.stage.occupancy
        waves = [stage.subtarget.occupancy(self._estimate(region.place)) for region in self.regions]
        achieved = min(*waves, stage.limits.max_waves)
        occupancy.set(stage.goal or stage.limits.min_waves)
        for region in self.regions.by_index:
            if self.impacted & region.bit and is_scheduled(self.program, region):
                occupancy.schedule(self._estimate(region.place), stage.tracker.recount(self.program, region))
                if stage.goal and occupancy.waves < stage.goal:
                    break
        if not stage.goal or occupancy.waves >= stage.goal:
            missed = stage.goal and achieved < stage.goal
            stage.keep(achieved, "Only regions that were not rescheduled miss the goal." if missed else "")
        elif achieved >= stage.goal:
            occupancy.set(achieved)
            stage.keep(achieved, "The estimates meet the goal, although a recount does not.")
        else:
            occupancy.set(stage.goal - 1 if not stage.given.what_if.goal else stage.start_waves)
            holdout = max(
                self.regions,
                key=lambda region: (-waves[region.place], stage.budget.excess(self._estimate(region.place))),
            )
            stage.roll_back(achieved, holdout)
