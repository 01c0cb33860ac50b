"""Each step as a sentence, and as JSON."""

from collections.abc import Callable

from rematviz_engine.mir.machine_function import spelling
from rematviz_engine.record.phrases import (
    Amount,
    aim_phrase,
    amount,
    budget_of,
    into_phrase,
    listed,
    plural,
    region_list,
    waves_phrase,
)
from rematviz_engine.record.reasons import REASONS
from rematviz_engine.record.schema import (
    BANK_NAMES,
    BANKS,
    Counts,
    FunctionSummary,
    Score,
    StepDetail,
    StepInfo,
    pressure_of,
)
from rematviz_engine.record.tables import NO_REG, NO_REGION, Step
from rematviz_engine.record.timeline import Timeline


def describe_step(timeline: Timeline, index: int) -> StepInfo:
    step = timeline.record.steps[index - 1]
    info: StepInfo = {"index": index, "kind": step.kind, "message": step_message(timeline.record.summary, step)}
    if step.reg != NO_REG:
        info["register"], info["llvm_register"] = spelling(step.name), timeline.register(step.reg).llvm_name
    if step.reason:
        info["reason"] = step.reason
    if step.opcode:
        info["opcode"] = step.opcode
    if step.region != NO_REGION:
        info["region"] = step.region
    if step.evidence:
        rows = (timeline.row(at, state_before(step)) or timeline.row(at, 0) for at in step.evidence)
        info["evidence"] = [{"line": row.line, "text": row.text} for row in rows if row]
    if step.detail:
        info["detail"] = step.detail
    return info


def changes_code(step: Step) -> bool:
    return step.kind in ("rematerialize", "rollback")


def state_before(step: Step) -> int:
    return step.edits - changes_code(step)


def step_message(summary: FunctionSummary, step: Step) -> str:
    return _MESSAGES[step.kind](summary, step, step.detail or {})


def failure_phrase(step: Step) -> str:
    return REASONS[step.reason].failure.format(opcode=step.opcode, other=f"%{step.other_name}")


def _amount(summary: FunctionSummary, counted: Counts, like: Counts | None = None) -> Amount:
    assert summary["budget"] is not None
    return amount(pressure_of(counted), budget_of(summary["budget"]), like and pressure_of(like))


def _objective(summary: FunctionSummary, step: Step, detail: StepDetail) -> str:
    if summary["objective"] == "none":
        return detail.get("note") or "No region is over its target, so there is nothing to do."
    goal, start = summary["occupancy"]["goal"], summary["occupancy"]["start"]
    aim = f"The goal is {waves_phrase(goal)}, up from {start}" if goal else "The goal is to spill less"
    if step.region == NO_REGION:
        return f"{aim}."
    used, allowed, unit = _amount(summary, summary["regions"][step.region]["seen"])
    count = detail["region_count"]
    over = f"{region_list(detail['regions'], count)} {'is' if count == 1 else 'are'} over it"
    return f"{aim}, and {over}: R{step.region} counts {used} {unit}, where {aim_phrase(goal, allowed)}."


def _reject(summary: FunctionSummary, step: Step, detail: StepDetail) -> str:
    return f"%{step.name} stays: {failure_phrase(step)}. {detail.get('note', '')}".strip()


def _round(summary: FunctionSummary, step: Step, detail: StepDetail) -> str:
    leader = detail["ranking"][0]["register"]
    return f"Round {detail['round']} scores {plural(detail['candidates'], 'candidate')}; {leader} leads."


def _rematerialize(summary: FunctionSummary, step: Step, detail: StepDetail) -> str:
    origin = f" from R{step.region}" if step.region != NO_REGION else ""
    into = into_phrase(detail) or "the place before its user"
    along = f", with {listed([f'%{name}' for name in detail['chain']])}" if "chain" in detail else ""
    sentence = f"%{step.name} is rematerialized{origin} into {into}{along}."
    if not detail["changes"]:
        return sentence
    change, unit = detail["changes"][0], f"{BANK_NAMES[detail['bank']]}s"
    before, after = change["before"][detail["bank"]], change["after"][detail["bank"]]
    moves = "falls" if after < before else "rises"
    effect = f"stays at {after} {unit}" if before == after else f"{moves} from {before} to {after} {unit}"
    left = f"{detail['to_go']:,} to go" if detail["to_go"] else "they are within the goal"
    return f"{sentence} R{change['index']} {effect}; {left}."


def _stale(summary: FunctionSummary, step: Step, detail: StepDetail) -> str:
    return f"The score of %{step.name} is stale: the regions that it would help are met now, so the round ends."


def _recount(summary: FunctionSummary, step: Step, detail: StepDetail) -> str:
    count, corrected = detail["region_count"], detail.get("changes")
    left = f"{region_list(detail['regions'], count)} {'is' if count == 1 else 'are'} still over" if count else ""
    sentence = f"After the recount {left or 'no recounted region is over'} the goal."
    if not corrected:
        return sentence
    index, estimate, recount = corrected[0]["index"], corrected[0]["before"], corrected[0]["after"]
    errors = [abs(estimate[bank] - recount[bank]) for bank in BANKS]
    bank = BANKS[errors.index(max(errors))]
    return f"{sentence} R{index} was estimated at {estimate[bank]} {BANK_NAMES[bank]}s and has {recount[bank]}."


def _give_up(summary: FunctionSummary, step: Step, detail: StepDetail) -> str:
    short = f"R{step.region} would still be {detail['to_go']} over the goal"
    if planned := detail.get("candidates"):
        return f"The plan of {plural(planned, 'move')} is dropped: {short}. Nothing is moved."
    return f"No register is worth moving, so R{step.region} stays {detail['to_go']} over the goal."


def _keep(summary: FunctionSummary, step: Step, detail: StepDetail) -> str:
    recorded = summary["occupancy"]["recorded"]
    if summary["policy"] == "best" or summary["decided_by"] == "diff":
        return f"The moves stay, for {waves_phrase(summary['occupancy']['after'])}. {detail['note']}".strip()
    why = "moves against spilling always do" if summary["objective"] == "reduce-spilling" else "the goal counts as met"
    return f"The moves stay, as {why}. LLVM records {waves_phrase(recorded)}. {detail['note']}".strip()


def rollback_cause(summary: FunctionSummary, detail: StepDetail) -> str:
    change, goal = detail["changes"][0], summary["occupancy"]["goal"]
    used, allowed, unit = _amount(summary, change["before"])
    if used > allowed:
        return f"R{change['index']} stopped at {used} {unit} and {aim_phrase(goal, allowed)}"
    truth = f"R{change['index']} was down to {used} {unit}"
    return f"LLVM's count gave {detail['achieved']} waves, not {goal}, although {truth}"


def _rollback(summary: FunctionSummary, step: Step, detail: StepDetail) -> str:
    result = "equals the input again" if detail["restored_in_place"] else "is not quite the input again"
    undone = plural(len(detail["undone"]), "rematerialization")
    return f"Rolled back {undone}: {rollback_cause(summary, detail)}. The MIR {result}."


def deciding_component(score: Score, runner_up: Score) -> str:
    for key, name in (
        ("max_frequency", "helps a hotter region"),
        ("frequency_difference", "adds less work, by block frequency"),
        ("impact", "frees more where it is needed"),
    ):
        if dict(score)[key] != dict(runner_up)[key]:
            return f"It beats {runner_up['register']}: it {name}."
    return f"It ties with {runner_up['register']} and wins on register order."


_MESSAGES: dict[str, Callable[[FunctionSummary, Step, StepDetail], str]] = {
    "objective": _objective,
    "reject": _reject,
    "round": _round,
    "rematerialize": _rematerialize,
    "stale": _stale,
    "recount": _recount,
    "give-up": _give_up,
    "keep": _keep,
    "rollback": _rollback,
}
