"""Hold the engine's decisions against a real compiler's, and say wherever they part."""

from collections.abc import Iterator

from rematviz_engine.mir.machine_function import spelling
from rematviz_engine.record.phrases import amount, listed, waves_phrase
from rematviz_engine.record.schema import CompilerInfo, Finding, FunctionSummary, counts
from rematviz_engine.remat.stage import Stage
from rematviz_engine.replay.log import LoggedStage
from rematviz_engine.replay.outcome import CompilerOutcome, stretches
from rematviz_engine.report.findings import warning
from rematviz_engine.report.summary import kept_moves


def compare_with_compiler(summary: FunctionSummary, stage: Stage, policy_run: Stage, outcome: CompilerOutcome) -> None:
    """`stage` is the one shown; `policy_run` is the policy's own, which in a replay is another."""
    theirs = [spelling(stage.program.registers.names[reg]) for reg in outcome.moved]
    ours = kept_moves(policy_run)
    only_theirs, only_ours = set(theirs).difference(ours), set(ours).difference(theirs, _invisible_moves(policy_run))
    compiler: CompilerInfo = {
        "version": outcome.version,
        "moved": theirs,
        "recorded": outcome.recorded,
        "agrees": not only_theirs and not only_ours,
        "only_compiler": [name for name in theirs if name in only_theirs],
        "only_engine": [name for name in ours if name in only_ours],
        "occupancy": stage.limits.occupancy(outcome.pressures) if outcome.pressures else None,
        "regions": list(map(counts, outcome.pressures)),
    }
    summary["compiler"] = compiler
    if stage.policy.family != "best":
        summary["findings"] += _disagreements(compiler, policy_run)
    summary["findings"] += _worse_after_rescheduling(summary, stage, outcome)
    if stage is policy_run:
        for step in (stage.trace.steps[index - 1] for index, _ in stage.trace.edits):
            if step.detail and spelling(step.name) in only_ours:
                step.detail["disagreement"] = f"{outcome.version} left this register in place."


def _invisible_moves(run: Stage) -> Iterator[str]:
    """A def that keeps its number and stays between the same boundaries looks merely rescheduled."""
    if not run.policy.copy_keeps_number:
        return
    places = stretches(run.program.function)
    for move in run.rematerializer.moves:
        definition, user = run.given.program.defs[move.reg][0], move.edit.removed[0]
        if places[int(definition.position)] == places[int(user.position)]:
            yield spelling(run.program.registers.names[move.reg])


def _disagreements(compiler: CompilerInfo, policy_run: Stage) -> Iterator[Finding]:
    policy, version = policy_run.policy.name, compiler["version"]
    if not compiler["agrees"]:
        parts = [
            f"only {who} moves {listed(names)}"
            for who, names in ((version, compiler["only_compiler"]), (policy, compiler["only_engine"]))
            if names
        ]
        yield warning("compiler-disagrees", f"The compiler and the policy differ: {'; '.join(parts)}.")
    if compiler["recorded"] not in (None, policy_run.occupancy.recorded):
        theirs, ours = compiler["recorded"], policy_run.occupancy.recorded
        message = f"{version} records {waves_phrase(theirs)} after rescheduling, where {policy} alone gives {ours}."
        yield warning("compiler-records-other", message)


def _worse_after_rescheduling(summary: FunctionSummary, stage: Stage, outcome: CompilerOutcome) -> Iterator[Finding]:
    compiler, spill_budget = summary["compiler"], stage.limits.spill_budget
    if not compiler or not compiler["occupancy"]:
        return
    if summary["decided_by"] == "engine" and (stage.policy.family == "best" or not compiler["agrees"]):
        return  # The two differ in their moves, so the order need not be to blame.
    ours = [stage.program.pressure(region) for region in stage.regions.by_index]
    loses_waves = compiler["occupancy"] < (summary["occupancy"]["after"] or 0)
    if not loses_waves and spill_budget.worst_excess(outcome.pressures) <= summary["spill_excess"][1]:
        return
    budget = stage.subtarget.exact_budget_for_waves(summary["occupancy"]["after"] or 1) if loses_waves else spill_budget
    index = max(range(len(ours)), key=lambda index: budget.excess(outcome.pressures[index]))
    after, _, unit = amount(outcome.pressures[index], budget)
    before = amount(ours[index], budget, like=outcome.pressures[index]).used
    message = (
        f"Rescheduling made things worse: {compiler['version']} keeps an order that takes R{index} from {before} to "
        f"{after} {unit}, for {waves_phrase(compiler['occupancy'])}."
    )
    yield warning("reschedule-worse", message)


def compare_with_log(stage: Stage, policy_run: Stage, logged: LoggedStage) -> Iterator[Finding]:
    differences = []
    if logged.budget and logged.budget != (stage.budget.sgpr, stage.budget.vgpr):
        differences.append(
            f"its target is {logged.budget[0]} SGPRs and {logged.budget[1]} VGPRs, ours {stage.budget.sgpr} and "
            f"{stage.budget.vgpr} (a log names no processor, triple or work-group size: check those)"
        )
    if logged.objective != policy_run.objective:
        differences.append(f"its objective is {logged.objective}, the policy's {policy_run.objective}")
    if logged.rolled_back != (policy_run.outcome == "rolled-back") and logged.moves:
        differences.append(
            "it rolls back, and the policy does not" if logged.rolled_back else "only the policy rolls back"
        )
    for region in stage.regions.by_index:
        theirs, ours = logged.targets.get(region.index), tuple(stage.seen[region.place])
        if theirs not in (None, ours):
            differences.append(f"it counts {theirs} SGPRs, VGPRs and AGPRs in R{region.index}, we {ours}")
    if differences:
        yield warning("log-disagrees", f"The log differs from this analysis: {'; '.join(differences[:4])}.")
