"""Flatten a finished stage into the tables of its record."""

from itertools import count
from operator import attrgetter

from rematviz_engine.analysis.program import Edit, Program
from rematviz_engine.mir.ir import IrModule
from rematviz_engine.mir.machine_function import Instruction, Reg, position_of, spelling
from rematviz_engine.record.columns import Columns
from rematviz_engine.record.schema import FunctionSummary
from rematviz_engine.record.tables import NO_REG, EditRecord, FunctionRecord, RegisterIndex, RegisterRecord, Row, maker
from rematviz_engine.remat.stage import Stage
from rematviz_engine.report.outline import build_outline, group_rejections

_ROW_FIELDS = ("text", "line", "regs", "shape.def_lanes")


def build_record(stage: Stage, summary: FunctionSummary, ir: IrModule, numbered_by_llvm: bool) -> FunctionRecord:
    original, steps = stage.given.program, stage.trace.steps
    registers = [*_own_registers(stage, numbered_by_llvm), *_copies(stage, numbered_by_llvm)]
    index = RegisterIndex(
        [each.name if each else "" for each in registers],
        [each.bank if each else 0 for each in registers],
        [each.opcode if each else "" for each in registers],
        original.ranges,
    )
    has_aliases = "~" in "".join(index.names)
    return FunctionRecord(
        summary,
        rows=_rows(original, ir),
        registers=registers,
        steps=steps,
        edits=[_edit(number, edit, ir) for number, edit in stage.trace.edits],
        outline=build_outline(summary, steps),
        rejections=group_rejections(stage),
        aliases=[(reg, name) for reg, name in enumerate(index.names) if "~" in name] if has_aliases else [],
        layout=[original.function.layout],
        index=[index],
    )


def _rows(program: Program, ir: IrModule) -> Columns[Row]:
    texts, *columns = (list(map(attrgetter(name), program.function.rows)) for name in _ROW_FIELDS)
    source_lines = [ir.source_line(text) if "debug-location" in text else 0 for text in texts]
    at = Columns(tuple, [peaks.at for peaks in program.peaks])
    above = Columns(tuple, [peaks.before for peaks in program.peaks])
    return Columns(maker(Row), [texts, *columns, source_lines, at, above])


def _edit(step: int, edit: Edit, ir: IrModule) -> EditRecord:
    def row_of(row: Instruction) -> Row:
        return Row(row.text, row.line, row.regs, row.shape.def_lanes, ir.source_line(row.text))

    return EditRecord(
        step,
        [row.position for row in edit.removed],
        [(row.position, row_of(row)) for row in edit.added],
        list(edit.ranges.items()),
        [(bank, *span) for bank, span in edit.spans],
    )


def _llvm_name(reg: Reg, name: str, numbered_by_llvm: bool) -> str:
    return spelling(name) if numbered_by_llvm or not name[0].isdigit() else f"%{reg}"


def _own_registers(stage: Stage, numbered_by_llvm: bool) -> list[RegisterRecord | None]:
    """None for one that is listed but never mentioned."""
    original, fates, make = stage.given.program, stage.trace.fates, maker(RegisterRecord)
    names, classes = stage.program.registers.names, stage.program.registers.classes
    unsettled = ("not-considered" if stage.objective == "none" else "not-chosen", 0)
    records: list[RegisterRecord | None] = [None] * len(original.defs)
    for reg, defs, users in zip(count(), original.defs, original.users):
        if defs or users:
            name, register_class = names[reg], classes[reg]
            fate, step = fates.get(reg, unsettled) if defs else ("undefined", 0)
            fields = (
                name,
                _llvm_name(reg, name, numbered_by_llvm),
                register_class.name,
                register_class.bank,
                register_class.lanes,
                defs[-1].shape.opcode if defs else "",
                original.ranges[reg],
                (defs[0].position,) if len(defs) == 1 else tuple(map(position_of, defs)),
                (users[0].position,) if len(users) == 1 else tuple(map(position_of, users)),
                fate,
                step,
                NO_REG,
            )
            records[reg] = make(fields)
    return records


def _copies(stage: Stage, numbered_by_llvm: bool) -> list[RegisterRecord]:
    births: dict[Reg, int] = {}
    opcodes: dict[Reg, str] = {}  # A compiler's broken output may use a copy that it never defines.
    for step, edit in reversed(stage.trace.edits):
        births.update((reg, step) for row in edit.added for reg in row.regs)
        opcodes.update((row.regs[slot], row.shape.opcode) for row in edit.added for slot in row.shape.defs)
    registers = stage.program.registers

    def record(reg: Reg, origin: Reg) -> RegisterRecord:
        name, register_class = registers.names[reg], registers.classes[reg]
        return RegisterRecord(
            name,
            _llvm_name(origin if "~" in name else reg, name, numbered_by_llvm),
            register_class.name,
            register_class.bank,
            register_class.lanes,
            opcodes.get(reg, ""),
            segments=(),
            defs=(),
            uses=(),
            fate="copy",
            step=births[reg],
            origin=origin,
        )

    return [record(reg, origin) for reg, origin in stage.rematerializer.origins.items()]
