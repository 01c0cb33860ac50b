"""Make the moves that a scheduler's log names, in its order. The copies are the policy's."""

from dataclasses import replace

from rematviz_engine.analysis.region_set import RegionSet
from rematviz_engine.errors import InputError
from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.remat.belief import Belief
from rematviz_engine.remat.events import KeepGround, Kept
from rematviz_engine.remat.objective import Objective, ObjectiveKind
from rematviz_engine.remat.placement import place_per_region
from rematviz_engine.remat.policies.policy import Policy
from rematviz_engine.remat.policies.replay import adopt_reasons, hold_against
from rematviz_engine.remat.result import StageResult
from rematviz_engine.remat.rewrite import Rewrite
from rematviz_engine.remat.scheduler import Scheduler
from rematviz_engine.toolchain.log_decisions import Dialect, LoggedStage


def replay_log(logged: LoggedStage, policy: Policy, own: StageResult) -> StageResult:
    """`own` is the policy's run on the same input."""
    given = own.given
    scheduler = policy.scheduler(given)
    objective = _logged_objective(logged, own, scheduler.at_entry)
    rewrite = Rewrite(given, scheduler.at_entry, objective, policy.conventions)
    rewrite.announce_objective()
    numbers = {name: Reg(reg) for reg, name in enumerate(given.program.registers.names)}
    adopt_reasons(rewrite.trace, own, moved={numbers[name] for name in logged.moves if name in numbers})
    for turn, name in enumerate(logged.moves):
        reg = numbers.get(name)
        if reg is None or not (placements := place_per_region(rewrite.def_use, reg, original_serves_its_region=True)):
            raise InputError(f"The log moves %{name}, which its function does not define and use.", "log-mismatch")
        rewrite.move(reg, placements, hold_against(own, reg, turn))
    if logged.moves:
        _conclude(logged, rewrite, scheduler)
    return rewrite.finish(scheduler.recorded_occupancy)


def _logged_objective(logged: LoggedStage, own: StageResult, belief: Belief) -> Objective:
    given = own.given
    regions = given.program.regions.by_index
    targets = RegionSet(sum(regions[index].bit for index in logged.targets if index < len(regions)))
    if logged.objective and logged.budget is None:  # The log has no target regions, and made no move.
        targets = own.objective.target_regions if logged.objective != ObjectiveKind.NONE else targets
    if logged.objective is None:
        return replace(own.objective, target_regions=targets)
    if logged.objective != ObjectiveKind.RAISE_OCCUPANCY:
        return Objective(None, given.limits.spill_budget, targets)
    goal = belief.occupancy + 1
    return Objective(goal, given.subtarget.budget_for_waves(goal), targets)


def _conclude(logged: LoggedStage, rewrite: Rewrite, scheduler: Scheduler) -> None:
    program = rewrite.program
    objective = rewrite.objective
    waves = {region: rewrite.given.subtarget.occupancy(program.pressure(region)) for region in program.regions}
    achieved = logged.achieved or min(waves.values(), default=1)
    if logged.objective is None:  # Such a log does not say what became of its moves.
        rewrite.trace.note(Kept(achieved, KeepGround.NOT_TOLD))
        return
    if logged.rolled_back and waves:
        missed = max(waves, key=lambda region: (-waves[region], objective.budget.excess(program.pressure(region))))
        rewrite.roll_back(achieved, missed)
        return
    if logged.dialect is Dialect.PLANNED:
        scheduler.set_occupancy(max(achieved, scheduler.min_occupancy))
    else:
        scheduler.set_occupancy(objective.goal or rewrite.given.limits.min_waves)
    rewrite.trace.note(Kept(achieved, KeepGround.GOAL_MET if objective.goal else KeepGround.AGAINST_SPILLING))
