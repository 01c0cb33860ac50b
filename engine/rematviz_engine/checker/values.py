"""An operand's *value*: lane by lane, which defs can reach it. A copy counts as its original."""

from typing import NamedTuple

from rematviz_engine.analysis.program import Program
from rematviz_engine.analysis.reaching import reaching_defs
from rematviz_engine.checker.faults import ByteRange
from rematviz_engine.checker.versions import Versions
from rematviz_engine.mir.machine_function import Instruction, Reg
from rematviz_engine.mir.scalar_loads import read_scalar_load
from rematviz_engine.mir.shape import Operand
from rematviz_engine.target.lanes import NO_LANES, LaneMask

_BYTES_PER_LANE = 2


class Source(NamedTuple):
    line: int  # of the def
    first_lane: int  # the lane of its result at which the operand starts


Value = dict[Source, LaneMask]  # The masks count from the operand's own first lane.

_UNDEFINED = Source(0, 0)


def value_of(versions: Versions, program: Program, reader: Instruction, slot: int) -> Value:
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
