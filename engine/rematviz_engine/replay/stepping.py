"""Step through a compiler's decisions with our liveness, reasons and checker, marking where they leave the policy."""

from collections.abc import Collection

from rematviz_engine.errors import InputError
from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.record.schema import StepDetail
from rematviz_engine.record.wording import failure_phrase
from rematviz_engine.remat.stage import Stage
from rematviz_engine.replay.log import LoggedStage


def adopt_reasons(stage: Stage, policy_run: Stage, moved: Collection[Reg]) -> None:
    """Take over the policy's rejections of the registers that the compiler left alone too."""
    for step in policy_run.trace.steps:
        if step.kind == "reject" and not step.edits and step.reg not in moved:
            stage.trace.steps.append(step)
            stage.trace.settle(step.reg, "rejected")
    for reg, (fate, _) in policy_run.trace.fates.items():
        if fate in ("not-needed", "outranked") and reg not in moved:
            stage.trace.fates[reg] = (fate, 0)


def compare_with_policy(policy_run: Stage, reg: Reg, turn: int | None) -> StepDetail:
    fate, index = policy_run.trace.fates.get(reg, ("", 0))
    name, moves = policy_run.policy.name, policy_run.rematerializer.moves
    if fate == "rejected":
        return {"disagreement": f"{name} would reject it: {failure_phrase(policy_run.trace.steps[index - 1])}."}
    if fate not in ("rematerialized", "rolled-back"):
        return {"disagreement": f"{name} would not move it."}
    theirs = policy_run.trace.steps[index - 1].detail or {}
    detail: StepDetail = {"score": theirs["score"]} if "score" in theirs else {}
    if turn is not None and (turn >= len(moves) or moves[turn].reg != reg):
        detail["disagreement"] = f"{name} would move it too, but not at this turn."
    return detail


def adopt_objective(stage: Stage, policy_run: Stage) -> None:
    stage.goal, stage.budget = policy_run.goal, policy_run.budget
    stage.announce(policy_run.targets)


def replay_log(stage: Stage, policy_run: Stage, logged: LoggedStage) -> list[Reg]:
    """Returns the registers that stay moved."""
    numbers = {name: reg for reg, name in enumerate(stage.program.registers.names)}
    if logged.objective == "raise-occupancy":
        stage.goal = stage.start_waves + 1
        stage.budget = stage.subtarget.budget_for_waves(stage.goal)
    known = stage.regions.by_index
    stage.announce(sum(known[index].bit for index in logged.targets if index < len(known)))
    moved = [numbers.get(name, -1) for name in logged.moves]
    adopt_reasons(stage, policy_run, set(moved))
    for turn, (name, reg) in enumerate(zip(logged.moves, moved, strict=True)):
        if reg < 0 or not stage.program.defs[reg] or not (placements := stage.placements(reg, spare_home=True)):
            raise InputError(f"The log moves %{name}, which its function does not define and use.", "log-mismatch")
        stage.move(reg, placements, compare_with_policy(policy_run, reg, turn))
    if not moved:
        return []
    waves = {region: stage.subtarget.occupancy(stage.program.pressure(region)) for region in stage.regions}
    achieved = logged.achieved or min(waves.values(), default=1)
    if logged.rolled_back and waves:
        holdout = max(waves, key=lambda region: (-waves[region], stage.budget.excess(stage.program.pressure(region))))
        stage.roll_back(achieved, holdout)
        return []
    stage.occupancy.set(stage.goal or stage.limits.min_waves)
    stage.keep(achieved)
    return moved
