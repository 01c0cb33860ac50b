"""Flatten a finished stage into the tables of its record."""

from bisect import bisect_right
from collections import Counter
from itertools import count, groupby
from operator import attrgetter

from rematviz_engine.analysis.live_range import LiveRange
from rematviz_engine.analysis.program import PRESSURE_FIELD, Edit
from rematviz_engine.mir.ir import IrModule
from rematviz_engine.mir.model import Instruction, Position, Reg, position_of, spelling
from rematviz_engine.record.phrases import waves_phrase
from rematviz_engine.record.schema import FunctionSummary
from rematviz_engine.record.tables import (
    NO_REG,
    EditRecord,
    FunctionRecord,
    OutlineEntry,
    RegisterIndex,
    RegisterRecord,
    Rejected,
    RejectionGroup,
    Row,
    Step,
)
from rematviz_engine.remat.stage import Stage
from rematviz_engine.remat.trace import fullest_bank
from rematviz_engine.target.tables import count_dwords


def build_record(stage: Stage, summary: FunctionSummary, ir: IrModule, numbered_by_llvm: bool) -> FunctionRecord:
    original, steps = stage.given.program, stage.trace.steps
    at = zip(*(peaks.at for peaks in original.peaks[:3]), strict=True)
    above = zip(*(peaks.before for peaks in original.peaks[:3]), strict=True)
    code = original.function.rows
    source_lines = [ir.source_line(row.text) if "debug-location" in row.text else 0 for row in code]
    columns = (map(attrgetter(name), code) for name in ("text", "line", "regs", "shape.def_lanes"))
    rows = list(map(Row._make, zip(*columns, source_lines, at, above, strict=False)))
    registers = _registers(stage, numbered_by_llvm)
    index = RegisterIndex(
        [each.name if each else "" for each in registers],
        [each.bank if each else 0 for each in registers],
        [each.opcode if each else "" for each in registers],
        original.ranges,
    )
    edits = [_edit(number, edit, ir) for number, edit in stage.trace.edits]
    layout = original.function.layout
    aliases = [(reg, name) for reg, name in enumerate(index.names) if "~" in name]
    outline = _outline(summary, steps)
    return FunctionRecord(
        summary, rows, registers, steps, edits, outline, _rejections(stage), aliases, [layout], [index]
    )


def _edit(step: int, edit: Edit, ir: IrModule) -> EditRecord:
    return EditRecord(
        step,
        [row.position for row in edit.removed],
        [
            (row.position, Row(row.text, row.line, row.regs, row.shape.def_lanes, ir.source_line(row.text)))
            for row in edit.added
        ],
        list(edit.ranges.items()),
        [(bank, *span) for bank, span in edit.spans],
    )


def _registers(stage: Stage, numbered_by_llvm: bool) -> list[RegisterRecord | None]:
    original, registers, fates = stage.given.program, stage.program.registers, stage.trace.fates
    unsettled = ("not-considered" if stage.objective == "none" else "not-chosen", 0)
    records: list[RegisterRecord | None] = [None] * len(original.defs)

    def llvm_name(reg: Reg, name: str) -> str:
        return spelling(name) if numbered_by_llvm or not name[0].isdigit() else f"%{reg}"

    columns = zip(count(), original.defs, original.users, original.ranges, registers.names, registers.classes)
    for reg, defs, users, live, name, register_class in columns:
        if defs or users:
            fate, step = fates.get(reg, unsettled) if defs else ("undefined", 0)
            fields = (
                name,
                llvm_name(reg, name),
                register_class.name,
                PRESSURE_FIELD[register_class.bank],
                register_class.lanes,
                defs[-1].shape.opcode if defs else "",
                live,
                tuple(map(position_of, defs)),
                tuple(map(position_of, users)),
                fate,
                step,
                NO_REG,
            )
            records[reg] = RegisterRecord._make(fields)
    births: dict[Reg, tuple[int, Instruction]] = {}
    for step, edit in reversed(stage.trace.edits):
        births.update((row.regs[slot], (step, row)) for row in edit.added for slot in row.shape.defs)
    for reg in range(len(records), len(registers.names)):
        name, register_class, origin = registers.names[reg], registers.classes[reg], stage.rematerializer.origins[reg]
        step, definition = births[reg]
        known_as = llvm_name(origin if "~" in name else reg, name)
        bank, opcode = PRESSURE_FIELD[register_class.bank], definition.shape.opcode
        records.append(
            RegisterRecord(
                name,
                known_as,
                register_class.name,
                bank,
                register_class.lanes,
                opcode,
                (),
                (),
                (),
                "copy",
                step,
                origin,
            )
        )
    return records


def _outline(summary: FunctionSummary, steps: list[Step]) -> list[OutlineEntry]:
    outline, done = [], 0
    for is_rejection, run in groupby(steps, key=lambda step: step.kind == "reject"):
        group = list(run)
        if is_rejection:
            reasons = Counter(step.reason for step in group).most_common()
            outline.append(OutlineEntry(done + 1, done + len(group), "reject", f"{len(group):,} rejected", reasons))
        else:
            outline += (
                OutlineEntry(at, at, step.kind, _label(summary, step)) for at, step in enumerate(group, done + 1)
            )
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
            into = ",".join(f"R{index}" for index in detail["into"][:2]) + "…" * (len(detail["into"]) > 2)
            bank = detail["bank"]
            effect = "".join(f"  {change['before'][bank]}→{change['after'][bank]}" for change in detail["changes"][:1])
            return f"%{step.name}  {f'R{step.region}' if step.region >= 0 else ''}→{into}{effect}"
        case "stale":
            return f"stale score: %{step.name}"
        case "recount":
            return f"recount: {detail['region_count']:,} still over" if detail["region_count"] else "recount: goal met"
        case "rollback":
            return f"rolled back {len(detail['undone']):,}"
        case "keep":
            return f"kept: {waves_phrase(occupancy['after'])}"
    return "gave up"


def _rejections(stage: Stage) -> list[RejectionGroup]:
    original = stage.given.program
    peaks: list[list[Position]] = [[], [], []]
    for region in stage.regions.members(stage.targets):
        bank = fullest_bank(stage.seen[region.place], stage.budget)
        peaks[bank].append(original.peaks[bank].peak_position(region))

    def held_at_a_peak(live: LiveRange, positions: list[Position]) -> int:
        for start, end, lanes in live:
            if bisect_right(positions, start) != bisect_right(positions, end):
                return count_dwords(lanes)
        return 0

    groups: dict[str, list[Rejected]] = {}
    for index, step in enumerate(stage.trace.steps, 1):
        if step.kind == "reject":
            positions = peaks[PRESSURE_FIELD[original.registers.classes[step.reg].bank]]
            held = held_at_a_peak(original.ranges[step.reg], positions) if positions else 0
            groups.setdefault(step.reason, []).append(
                Rejected._make((index, step.name, step.opcode, step.region, held))
            )
    by_weight = attrgetter("held_at_peak")
    return [RejectionGroup(reason, sorted(found, key=by_weight, reverse=True)) for reason, found in groups.items()]
