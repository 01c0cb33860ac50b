"""Flatten a finished run into the tables of its record."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from itertools import compress, count
from operator import add, attrgetter

from msgspec import structs

from rematviz_engine.analysis.live_range import LiveRange
from rematviz_engine.analysis.program import Program
from rematviz_engine.mir.debug_info import DebugInfo
from rematviz_engine.mir.machine_function import Instruction, Position, Reg, position_of, spelling
from rematviz_engine.record.function_record import (
    NO_REGION,
    EditRecord,
    FunctionRecord,
    OutlineEntry,
    RegisterIndex,
    RegisterRecord,
    RejectionBrief,
    RejectionGroup,
    Row,
)
from rematviz_engine.record.schema import FunctionSummary
from rematviz_engine.remat.events import Rejected
from rematviz_engine.remat.facts import Fate, Settled
from rematviz_engine.remat.result import StageResult, StepEdit
from rematviz_engine.remat.rewrite import fullest_bank
from rematviz_engine.target.registers import Bank, count_dwords


def flatten(
    stage: StageResult,
    summary: FunctionSummary,
    outline: Sequence[OutlineEntry],
    debug: DebugInfo,
    *,
    numbered_by_llvm: bool,
) -> FunctionRecord:
    original = stage.given.program
    registers = [*_own_registers(stage, numbered_by_llvm), *_copies(stage, numbered_by_llvm)]
    index = RegisterIndex(
        names=[record.name if record else "" for record in registers],
        banks=[record.bank if record else Bank.SGPR for record in registers],
        opcodes=[record.opcode if record else "" for record in registers],
        segments=original.ranges,
    )
    return FunctionRecord(
        summary=summary,
        rows=_rows(original, debug),
        registers=registers,
        steps=stage.events,
        edits=[_edit(made, original, debug) for made in stage.edits],
        outline=outline,
        rejections=_rejection_groups(stage),
        aliases=[(Reg(reg), name) for reg, name in enumerate(index.names) if "~" in name],
        layout=[original.function.layout],
        index=[index],
    )


def _rows(program: Program, debug: DebugInfo) -> list[Row]:
    pressures_at = zip(
        *(map(add, peaks.before, peaks.defined) for peaks in program.peaks), strict=True
    )
    reusing = {shape: program.reuses_inputs_at(shape) for shape in program.function.shapes}
    pressures_above = zip(*(peaks.before for peaks in program.peaks), strict=True)
    rows = [
        Row(row.text, row.line, row.regs, row.shape.def_lanes, 0, at, above, "", reusing[row.shape])
        for row, at, above in zip(
            program.function.rows, pressures_at, pressures_above, strict=False
        )
    ]
    return [_located(row, debug) for row in rows] if debug.files else rows


def _located(row: Row, debug: DebugInfo) -> Row:
    location = debug.location(row.text)
    return (
        structs.replace(row, source_file=location.file, source_line=location.line)
        if location
        else row
    )


def _edit(made: StepEdit, program: Program, debug: DebugInfo) -> EditRecord:
    def as_row(row: Instruction) -> Row:
        reuses_inputs = program.reuses_inputs_at(row.shape)
        return _located(
            Row(row.text, row.line, row.regs, row.shape.def_lanes, reuses_inputs=reuses_inputs),
            debug,
        )

    return EditRecord(
        step=made.step,
        removed=[row.position for row in made.edit.removed],
        added=[(row.position, as_row(row)) for row in made.edit.added],
        ranges=list(made.edit.ranges.items()),
        spans=[(bank, *span) for bank, span in made.edit.spans],
    )


def _llvm_name(reg: int, name: str, numbered_by_llvm: bool) -> str:
    """LLVM's parser numbers the registers anew, but leaves a name that is no number."""
    return spelling(name) if numbered_by_llvm or not name[0].isdigit() else f"%{reg}"


def _own_registers(stage: StageResult, numbered_by_llvm: bool) -> list[RegisterRecord | None]:
    original = stage.given.program
    registers = original.registers
    unsettled = Settled(Fate.NOT_CHOSEN if stage.objective.target_regions else Fate.NOT_CONSIDERED)
    undefined = Settled(Fate.UNDEFINED)
    records: list[RegisterRecord | None] = [None] * len(original.defs)
    is_mentioned = map(any, zip(original.defs, original.users, strict=True))
    for reg in map(Reg, compress(count(), is_mentioned)):
        defs = original.defs[reg]
        users = original.users[reg]
        name = registers.names[reg]
        register_class = registers.classes[reg]
        settled = stage.fates.get(reg, unsettled) if defs else undefined
        records[reg] = RegisterRecord(
            name,
            _llvm_name(reg, name, numbered_by_llvm),
            register_class.name,
            register_class.bank,
            register_class.lanes,
            defs[-1].shape.opcode if defs else "",
            original.ranges[reg],
            (defs[0].position,) if len(defs) == 1 else tuple(map(position_of, defs)),
            (users[0].position,) if len(users) == 1 else tuple(map(position_of, users)),
            settled.fate,
            settled.step,
        )
    return records


def _copies(stage: StageResult, numbered_by_llvm: bool) -> list[RegisterRecord]:
    births: dict[Reg, int] = {}
    opcodes: dict[Reg, str] = {}  # A compiler's broken output may use a copy that it never defines.
    for step, edit in reversed(stage.edits):
        births.update((reg, step) for row in edit.added for reg in row.regs)
        opcodes.update(
            (row.regs[slot], row.shape.opcode) for row in edit.added for slot in row.shape.defs
        )

    def record(reg: Reg, origin: Reg) -> RegisterRecord:
        name = stage.program.registers.names[reg]
        register_class = stage.program.registers.classes[reg]
        keeps_number = "~" in name
        return RegisterRecord(
            name=name,
            llvm_name=_llvm_name(origin if keeps_number else reg, name, numbered_by_llvm),
            register_class=register_class.name,
            bank=register_class.bank,
            lanes=register_class.lanes,
            opcode=opcodes.get(reg, ""),
            segments=(),
            defs=(),
            uses=(),
            fate=Fate.COPY,
            step=births[reg],
            origin=origin,
        )

    return [record(reg, origin) for reg, origin in stage.origins.items()]


def _rejection_groups(stage: StageResult) -> list[RejectionGroup]:
    original = stage.given.program
    classes = original.registers.classes
    peaks = _peaks_of_target_regions(stage)
    groups: dict[str, list[RejectionBrief]] = defaultdict(list)
    for step, event in enumerate(stage.events, 1):
        if type(event) is Rejected:
            reg = event.register.reg
            held = _held_at_a_peak(original.ranges[reg], peaks[classes[reg].bank])
            region = NO_REGION if event.region is None else event.region
            groups[event.reason].append(
                RejectionBrief(step, event.register.name, event.opcode, region, held)
            )
    by_weight = attrgetter("held_at_peak")
    return [
        RejectionGroup(reason, sorted(found, key=by_weight, reverse=True))
        for reason, found in groups.items()
    ]


def _peaks_of_target_regions(stage: StageResult) -> list[list[Position]]:
    """By bank, in text order. A region counts for the bank that is short in it."""
    original = stage.given.program
    peaks: list[list[Position]] = [[] for _ in Bank]
    for region in original.regions.members(stage.objective.target_regions):
        bank = fullest_bank(stage.belief.pressures[region.place], stage.objective.budget)
        peaks[bank].append(original.peaks[bank].peak_position(region))
    return peaks


def _held_at_a_peak(live: LiveRange, peaks: list[Position]) -> int:
    for start, end, lanes in live:
        following = bisect_left(peaks, start)
        if following < len(peaks) and peaks[following] <= end:
            return count_dwords(lanes)
    return 0
