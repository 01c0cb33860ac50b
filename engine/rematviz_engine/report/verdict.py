"""The verdict: what happened to occupancy, in one sentence, and a second line on what holds it there."""

from rematviz_engine.record.phrases import aim_phrase, amount, budget_of, listed, plural, region_phrase, waves_phrase
from rematviz_engine.record.schema import BANK_NAMES, FunctionSummary, Obstacle, RegionInfo, pressure_of
from rematviz_engine.record.tables import Step
from rematviz_engine.record.wording import rollback_cause
from rematviz_engine.target.pressure import Budget

CAP_NAMES = {
    "lds": "LDS",
    "work-group-size": "the work-group size",
    "waves-per-eu": "amdgpu-waves-per-eu",
    "hardware": "the hardware",
}


def write_verdict(summary: FunctionSummary, steps: list[Step], skipped: str | None) -> None:
    summary["verdict"] = _verdict(summary, steps, skipped)
    sentences = [_limit(summary), _obstacle(summary, summary["obstacle"]) if summary["obstacle"] else ""]
    summary["explanation"] = " ".join(filter(None, sentences))


def _verdict(summary: FunctionSummary, steps: list[Step], skipped: str | None) -> str:
    if error := next((finding for finding in summary["findings"] if finding["severity"] == "error"), None):
        return f"Broken rewrite at step {error.get('step', 0):,}: {error['message']}"
    before, after = summary["occupancy"]["before"] or 0, summary["occupancy"]["after"] or 0
    waves = waves_phrase(after)
    moves = "rises" if after > before else "falls"
    occupancy = f"Occupancy stays at {waves}" if before == after else f"Occupancy {moves} from {before} to {waves}"
    assert summary["budget"] is not None
    budget = budget_of(summary["budget"])
    if summary["outcome"] == "kept":
        return _kept(summary, occupancy, sum(step.kind == "rematerialize" for step in steps), budget)
    if summary["outcome"] == "rolled-back":
        detail = next(step.detail for step in steps if step.kind == "rollback") or {}
        count = len(detail["undone"])
        undone = f"{plural(count, 'rematerialization')} {'was' if count == 1 else 'were'} rolled back"
        return f"{occupancy}: {undone}, because {rollback_cause(summary, detail)}."
    if skipped:
        return f"{occupancy}: the stage does not run, because {skipped}."
    if summary["objective"] == "none":
        cap = summary["ceilings"][-1]
        if cap["waves"] != after:
            return f"{occupancy}: LLVM counts no region over its target, so the stage has nothing to do."
        if cap["name"] == "hardware":
            return f"Occupancy is already at the maximum of {waves}, so there is nothing to do."
        return f"{occupancy}, capped by {CAP_NAMES[cap['name']]}, so there is nothing to do."
    return _unchanged(summary, occupancy, steps[-1], budget)


def _worst(summary: FunctionSummary, budget: Budget) -> RegionInfo:
    return max(
        summary["regions"],
        key=lambda region: (
            region["excess_before"],
            budget.excess(pressure_of(region["seen"])),
            region["before"]["arch_vgpr"],
        ),
    )


def _unchanged(summary: FunctionSummary, occupancy: str, last: Step, budget: Budget) -> str:
    region = _worst(summary, budget)
    seen, allowed, unit = amount(pressure_of(region["seen"]), budget)
    used = amount(pressure_of(region["before"]), budget, like=pressure_of(region["seen"])).used
    needs = f"{region_phrase(region)} needs {used} {unit}" + ("" if seen == used else f" (LLVM counts {seen})")
    planned = (last.detail or {}).get("candidates")
    if summary["decided_by"] != "engine":
        why = "the compiler moved nothing"
    elif summary["policy"] == "best":
        why = "no set of safe moves was found that gains anything"
    else:
        why = f"the plan of {plural(planned, 'move')} falls short and is dropped" if planned else "no candidate helps"
    return f"{occupancy}: {needs} where {aim_phrase(summary['occupancy']['goal'], allowed)}, and {why}."


def _kept(summary: FunctionSummary, occupancy: str, count: int, budget: Budget) -> str:
    moves = plural(count, "rematerialization")
    if not summary["regions"]:
        return f"{occupancy} after {moves}."
    region, figures = _worst(summary, budget), summary["occupancy"]
    was = pressure_of(region["before"])
    (before, allowed, unit), after = amount(was, budget), amount(pressure_of(region["after"]), budget, like=was).used
    if before == after and was.sgpr != region["after"]["sgpr"]:
        before, after, allowed, unit = was.sgpr, region["after"]["sgpr"], budget.sgpr, "SGPRs"
    verb = "cut" if after < before else "take" if after > before else "leave"
    change = f"at {after}" if before == after else f"from {before} to {after}"
    effect = f"{moves} {verb}{'s' if count == 1 else ''} {region_phrase(region)} {change} {unit}"
    if summary["policy"] == "best":
        effect += " (the best found)"
    excess_before, excess_after = summary["spill_excess"]
    if summary["objective"] == "reduce-spilling" and excess_before:
        state = _spilling(excess_before, excess_after)
        return f"{state}: {effect}, where {aim_phrase(None, allowed)}; {occupancy[0].lower()}{occupancy[1:]}."
    if (figures["recorded"] or 0) > (figures["after"] or 0) == figures["before"] and summary["decided_by"] != "diff":
        return f"{occupancy}, although LLVM records {figures['recorded']}: {effect}."
    return f"{occupancy}: {effect}."


def _spilling(excess_before: int, excess_after: int) -> str:
    if not excess_after:
        return "Spilling ends"
    return "Spilling is reduced" if excess_after < excess_before else "Spilling remains"


def _limit(summary: FunctionSummary) -> str:
    limiter, excess = summary["limiter"], summary["spill_excess"][1]
    if limiter is None:
        return ""
    over = f" The worst region is {plural(excess, 'register')} over what the function may use, so it spills."
    spills = over if excess else ""
    if limiter["resource"] in CAP_NAMES:
        return f"Limited by {CAP_NAMES[limiter['resource']]}, not by registers.{spills}"
    short = (("VGPR", limiter["vgprs_to_free"]), ("SGPR", limiter["sgprs_to_free"]))
    fewer = listed([plural(count, f"fewer {bank}") for bank, count in short if count])
    return (
        f"Limited by {BANK_NAMES[limiter['bank']]}s in R{limiter['region']}, which peaks at line {limiter['line']}: "
        f"{limiter['next_waves']} waves need {fewer}.{spills}"
    )


def _obstacle(summary: FunctionSummary, obstacle: Obstacle) -> str:
    region, others = summary["regions"][obstacle["region"]], obstacle["others"]
    rest = obstacle["live"] - obstacle["recomputable"]
    sources = listed([f"{share['opcode']} ({share['registers']})" for share in others], most=4)
    remainder = f"; the other {rest} come from {sources}" if rest else ""
    return (
        f"To do better, {region_phrase(region)} needs {obstacle['allowed']}; of the {obstacle['live']} "
        f"{BANK_NAMES[obstacle['bank']]}s at its peak, {obstacle['recomputable']} can be recomputed, at the price of "
        f"keeping their inputs alive{remainder}."
    )
