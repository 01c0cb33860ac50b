"""An operand's *value*: lane by lane, which defs can reach it. A copy counts as its original."""

from rematviz_engine.analysis.program import Program
from rematviz_engine.analysis.reaching import is_below_all_defs, reaching_defs
from rematviz_engine.checker.faults import ByteRange
from rematviz_engine.checker.versions import Source, Value, Versions
from rematviz_engine.mir.machine_function import Instruction, Reg
from rematviz_engine.mir.scalar_loads import read_scalar_load
from rematviz_engine.mir.shape import Operand
from rematviz_engine.target.lanes import NO_LANES, LaneMask

_BYTES_PER_LANE = 2
_MEMO_SIZE = 4096
_UNDEFINED = Source(0, 0)


def value_of(versions: Versions, program: Program, reader: Instruction, slot: int) -> Value:
    """Do not edit it: the readers below all of a register's defs share their answers."""
    reg = reader.regs[slot]
    if not is_below_all_defs(program, reg, reader):
        return _find_value(versions, program, reader, slot)
    operand = reader.shape.slots[slot]
    question = (reg, program.registers.classes[reg].lanes, operand.lanes, _first_lane(operand), *program.defs[reg])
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
