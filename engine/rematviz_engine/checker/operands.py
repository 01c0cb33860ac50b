"""Each operand must read the value that its original read."""

from collections.abc import Iterator

from rematviz_engine.analysis.cfg import find_between
from rematviz_engine.analysis.program import Program
from rematviz_engine.analysis.reaching import is_below_all_defs, reaching_defs
from rematviz_engine.checker import faults
from rematviz_engine.checker.faults import ByteRange, Fault, Read
from rematviz_engine.checker.lanes import check_lanes_of_read
from rematviz_engine.checker.versions import Source, Value, Versions, cite
from rematviz_engine.mir.lexing import read_scalar_load
from rematviz_engine.mir.machine_function import Instruction, Operand, Reg
from rematviz_engine.target.registers import NO_LANES, LaneMask, SubRegIndex

# An operand's *value*: lane by lane, which defs can reach it. A copy counts as its original.

_BYTES_PER_LANE = 2
_MEMO_SIZE = 4096
_UNDEFINED = Source(0, 0)


def value_of(versions: Versions, program: Program, reader: Instruction, slot: int) -> Value:
    """Do not edit it: the readers below all of a register's defs share their answers."""
    reg = reader.regs[slot]
    if not is_below_all_defs(program, reg, reader):
        return _find_value(versions, program, reader, slot)
    operand = reader.shape.slots[slot]
    question = (
        reg,
        program.registers.classes[reg].lanes,
        operand.lanes,
        _first_lane(operand),
        *program.defs[reg],
    )
    known = versions.known_values
    if question not in known:
        if len(known) > _MEMO_SIZE:
            known.clear()
        known[question] = _find_value(versions, program, reader, slot)
    return known[question]


def _find_value(versions: Versions, program: Program, reader: Instruction, slot: int) -> Value:
    reg = reader.regs[slot]
    operand = reader.shape.slots[slot]
    first_lane = _first_lane(operand)
    lanes = operand.lanes & program.registers.classes[reg].lanes
    value: Value = {}
    for definition, provided in reaching_defs(program, reg, lanes, reader).items():
        source = _source(versions, definition, reg, first_lane) if definition else _UNDEFINED
        value[source] = value.get(source, NO_LANES) | LaneMask(provided >> first_lane)
    return value


def _source(versions: Versions, definition: Instruction, reg: Reg, first_lane: int) -> Source:
    result_slot = next(slot for slot in definition.shape.defs if definition.regs[slot] == reg)
    first_lane -= _first_lane(definition.shape.slots[result_slot])
    if definition is not versions.original(definition):
        first_lane += (versions.load_shift(definition) or 0) // _BYTES_PER_LANE
    return Source(definition.line, first_lane)


def _first_lane(operand: Operand) -> int:
    return operand.index.offset_bits // 32 * 2 if operand.index else 0


def loaded_bytes(versions: Versions, value: Value) -> ByteRange:
    """The memory that a value of one source holds, counted from its load's base."""
    ((source, lanes),) = value.items()
    first = source.first_lane * _BYTES_PER_LANE
    definition = versions.originals.get(source.line)
    if definition and (load := read_scalar_load(definition.text)):
        first += load.offset * versions.processor.scalar_offset_unit
    return ByteRange(first, first + lanes.bit_count() * _BYTES_PER_LANE - 1)


def check_operands(versions: Versions, row: Instruction) -> Iterator[Fault]:
    original = versions.original(row)
    if row.shape.is_phi or len(row.regs) != len(original.regs):
        return
    for slot, operand in enumerate(row.shape.slots):
        if operand.index and (missing := _find_missing_lanes(versions, row, slot, operand.index)):
            yield missing
        elif operand.reads and not _is_untouched(versions, row, original, slot):
            yield from _check_read(versions, row, slot)


def _find_missing_lanes(
    versions: Versions, row: Instruction, slot: int, index: SubRegIndex
) -> Fault | None:
    original = versions.original(row)
    new_class = versions.now.registers.classes[row.regs[slot]]
    old_class = versions.before.registers.classes[original.regs[slot]]
    if new_class is old_class or new_class.has_index(index):
        return None
    return faults.MissingLanes(
        versions.site(row, slot),
        reader=cite(original),
        index=index.name,
        register=versions.spelling(original, slot),
        copy=versions.spelling(row, slot),
        copy_class=new_class.name,
    )


def _is_untouched(versions: Versions, row: Instruction, original: Instruction, slot: int) -> bool:
    """The same operand in the same place, of a register whose defs no edit has changed."""
    reg = original.regs[slot]
    return (
        row.position == original.position
        and row.regs[slot] == reg
        and (row.shape is original.shape or row.shape.slots[slot] == original.shape.slots[slot])
        and versions.now.defs[reg] == versions.before.defs[reg]
    )


def _check_read(versions: Versions, row: Instruction, slot: int) -> Iterator[Fault]:
    expected = value_of(versions, versions.before, versions.original(row), slot)
    found = value_of(versions, versions.now, row, slot)
    if found == expected:
        yield from _check_redefinition(versions, row, slot)
        yield from _check_lanes(versions, row, slot)
    elif len(found) == len(expected) == 1 and _is_narrowed(versions, row.regs[slot]):
        needed = loaded_bytes(versions, expected)
        loaded = loaded_bytes(versions, found)
        yield faults.WrongBytes(
            versions.site(row, slot), _read(versions, row, slot), needed, loaded
        )
    else:
        yield faults.ValueChanged(versions.site(row, slot), _read(versions, row, slot))


def _read(versions: Versions, row: Instruction, slot: int) -> Read:
    original = versions.original(row)
    return Read(cite(original), versions.is_copy(row), versions.spelling(original, slot))


def _is_narrowed(versions: Versions, reg: Reg) -> bool:
    defs = versions.now.defs[reg]
    return bool(defs) and versions.has_other_opcode(defs[0])


def _check_redefinition(versions: Versions, row: Instruction, slot: int) -> Iterator[Fault]:
    """Around a loop the same defs can reach a copy as its original, and yet one has run in between."""
    original = versions.original(row)
    reg = original.regs[slot]
    defs = versions.before.defs[reg]
    if not versions.is_copy(row) or len(defs) < 2 or original.def_lanes(reg):
        return
    lanes = original.shape.slots[slot].lanes
    writers = (definition for definition in defs if definition.def_lanes(reg) & lanes)
    if writer := find_between(versions.now.flow, original, row, writers):
        yield faults.InputRedefined(
            versions.site(row, slot), _read(versions, row, slot), cite(writer)
        )


def _check_lanes(versions: Versions, row: Instruction, slot: int) -> Iterator[Fault]:
    for definition in filter(versions.is_copy, versions.now.defs[row.regs[slot]]):
        if definition is not row:
            yield from check_lanes_of_read(versions, definition, row, slot)
