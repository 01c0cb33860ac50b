"""The steps as the step list shows them: an outline, and the rejections grouped by reason."""

from bisect import bisect_left
from collections import Counter, defaultdict
from itertools import groupby
from operator import attrgetter

from rematviz_engine.mir.machine_function import Position
from rematviz_engine.record.phrases import waves_phrase
from rematviz_engine.record.schema import FunctionSummary, StepDetail
from rematviz_engine.record.tables import NO_REGION, OutlineEntry, Rejected, RejectionGroup, Step, maker
from rematviz_engine.remat.stage import Stage
from rematviz_engine.remat.trace import fullest_bank
from rematviz_engine.target.lanes import count_dwords


def build_outline(summary: FunctionSummary, steps: list[Step]) -> list[OutlineEntry]:
    outline, done = [], 0
    for kind, run in groupby(steps, key=attrgetter("kind")):
        group = list(run)
        if kind == "reject":
            reasons = Counter(map(attrgetter("reason"), group)).most_common()
            outline.append(OutlineEntry(done + 1, done + len(group), kind, f"{len(group):,} rejected", reasons))
        else:
            outline += (OutlineEntry(at, at, kind, _label(summary, step)) for at, step in enumerate(group, done + 1))
        done += len(group)
    return outline


def _label(summary: FunctionSummary, step: Step) -> str:
    detail, occupancy = step.detail or {}, summary["occupancy"]
    match step.kind:
        case "objective" if summary["objective"] == "none":
            return "nothing to do"
        case "objective":
            return f"goal: {waves_phrase(occupancy['goal'])}" if occupancy["goal"] else "goal: spill less"
        case "round":
            return f"round {detail['round']}: {detail['candidates']:,} scored"
        case "rematerialize":
            return _move_label(step, detail)
        case "stale":
            return f"stale score: %{step.name}"
        case "recount":
            return f"recount: {detail['region_count']:,} still over" if detail["region_count"] else "recount: goal met"
        case "rollback":
            return f"rolled back {len(detail['undone']):,}"
        case "keep":
            return f"kept: {waves_phrase(occupancy['after'])}"
    return "gave up"


def _move_label(step: Step, detail: StepDetail) -> str:
    origin, bank = "" if step.region == NO_REGION else f"R{step.region}", detail["bank"]
    into = ",".join(f"R{index}" for index in detail["into"][:2]) + ("…" if detail["into"][2:] else "")
    effect = "".join(f"  {change['before'][bank]}→{change['after'][bank]}" for change in detail["changes"][:1])
    return f"%{step.name}  {origin}→{into}{effect}"


def group_rejections(stage: Stage) -> list[RejectionGroup]:
    original = stage.given.program
    peaks: list[list[Position]] = [[], [], []]
    for region in stage.regions.members(stage.targets):
        bank = fullest_bank(stage.seen[region.place], stage.budget)
        peaks[bank].append(original.peaks[bank].peak_position(region))

    groups: dict[str, list[Rejected]] = defaultdict(list)
    classes, ranges, make = original.registers.classes, original.ranges, maker(Rejected)
    for index, (_, _, reg, name, opcode, region_index, reason, _, _, _, _) in enumerate(stage.trace.steps, 1):
        if reason:
            held, positions = 0, peaks[classes[reg].bank]
            for start, end, lanes in ranges[reg]:
                following = bisect_left(positions, start)
                if following < len(positions) and positions[following] <= end:
                    held = count_dwords(lanes)
                    break
            groups[reason].append(make((index, name, opcode, region_index, held)))
    by_weight = attrgetter("held_at_peak")
    return [RejectionGroup(reason, sorted(found, key=by_weight, reverse=True)) for reason, found in groups.items()]
