"""A copy must be the pure operation that it stems from, and disturb nothing in its new place."""

import re
from collections.abc import Iterable, Iterator
from itertools import filterfalse
from math import ceil, floor

from rematviz_engine.analysis.carries import CARRY_REGISTERS, carry_in, find_giver
from rematviz_engine.analysis.cfg import find_between
from rematviz_engine.analysis.program import Program
from rematviz_engine.checker import faults
from rematviz_engine.checker.faults import Fault, SccWriterDeleted, WriterDeleted
from rematviz_engine.checker.lanes import (
    check_lanes_of_copy,
    check_lanes_of_load,
    check_widening,
    is_per_lane,
    only_masks_lanes,
)
from rematviz_engine.checker.state import VOLATILE_SOURCES, indexing_at, only_saves_exec, writers_of
from rematviz_engine.checker.versions import Versions, cite
from rematviz_engine.mir.lexing import (
    differing_words,
    memory_operands,
    read_scalar_load,
    says_the_same,
)
from rematviz_engine.mir.machine_function import Instruction, Operand, Shape
from rematviz_engine.target.registers import register_units

# SCC and VCC between copies. The halves of a carry pair are copied together, and stand with no
# original between.


def copy_that_wrote(versions: Versions, copy: Instruction, name: str) -> Instruction | None:
    """The last writer of a physical register among the copies just above this one."""
    above = reversed(versions.now.between(floor(copy.position), copy.position))
    return next((row for row in above if any(each.is_def for each in _operands(row, name))), None)


def is_pair(versions: Versions, giver: Instruction, taker: Instruction) -> bool:
    return find_giver(versions.before, versions.original(taker)) is versions.original(giver)


def copy_that_would_read(versions: Versions, row: Instruction, name: str) -> Instruction | None:
    """A copy just below the row that reads what it leaves in a physical register."""
    below = versions.now.between(row.position, ceil(row.position))
    return _first_reader(below, name)


def remaining_reader(
    before: Program, now: Program, row: Instruction, name: str
) -> Instruction | None:
    """One that reads what an original wrote to a physical register, and has not been deleted."""
    reader = before.physical.next_reader(name, row.block, row.position + 1)
    is_gone = reader and not now.at(reader.position)
    if reader and is_gone and reader.block == row.block and reader.position > row.position:
        overwrites = any(each.is_def for each in _operands(reader, name))
        return None if overwrites else remaining_reader(before, now, reader, name)
    return reader


def _first_reader(rows: Iterable[Instruction], name: str) -> Instruction | None:
    for row in rows:
        if operands := _operands(row, name):
            return row if any(each.reads for each in operands) else None
    return None


def _operands(row: Instruction, name: str) -> list[Operand]:
    units = register_units(name)
    return [
        each
        for each in row.shape.physical
        if not units.isdisjoint(register_units(each.physical or ""))
    ]


# A deleted instruction must not have written a physical register that is still read.


def check_deletion(versions: Versions, row: Instruction) -> Iterator[Fault]:
    written = [operand.physical or "" for operand in row.shape.physical if operand.is_def]
    for name in written:
        if reader := remaining_reader(versions.before, versions.now, row, name):
            deleted = SccWriterDeleted if name == "scc" else WriterDeleted
            yield deleted(versions.site(row), row.line, name, cite(reader))


_UNREPEATABLE = {"store", "side-effects", "not-duplicable", "call", "terminator"}
_PURE_PSEUDOS = {"COPY", "IMPLICIT_DEF", "REG_SEQUENCE"}
# They read their own address, or a register that no operand names. LLVM promises no address for the
# pseudo.
_HIDDEN_INPUTS = re.compile(r"S_GETPC_B64$|[SV]_(MOV|SWAP)REL")
_ORDERED = {"volatile", "unordered", "monotonic", "acquire", "release", "acq_rel", "seq_cst"}
_UNCHANGING_MEMORY = {"invariant", "constant-pool", "got", "jump-table"}


def check_copy(versions: Versions, copy: Instruction) -> Iterator[Fault]:
    yield from check_operation(versions, copy)
    yield from check_copy_at(versions, copy)


def check_copy_at(
    versions: Versions, copy: Instruction, vouched: Operand | None = None
) -> Iterator[Fault]:
    """All that hangs on where it stands. `vouched` is a carry whose giver is yet to be put in front of it."""
    yield from _check_place(versions, copy)
    yield from _check_physical_operands(versions, copy, vouched)
    yield from check_lanes_of_copy(versions, copy)
    yield from check_lanes_of_load(versions, copy)
    yield from check_widening(versions, copy)


def check_operation(versions: Versions, copy: Instruction) -> Iterator[Fault]:
    original = versions.original(copy)
    register = versions.spelling(original)
    is_same = says_the_same(copy.text, original.text)
    is_narrowed_load = (
        versions.load_shift(copy) is not None
    )  # Its users' bytes are checked instead.
    if not is_same and not is_narrowed_load:
        yield faults.DifferentInstruction(
            versions.site(copy), register, copy.line, *differing_words(copy.text, original.text)
        )
    if not is_narrowed_load:
        yield from _check_class(versions, copy)
    if not _is_pure(copy.shape):
        yield faults.ImpureCopy(versions.site(copy), register, copy.shape.opcode)
    elif "load" in copy.shape.traits and not _loads_unchanging_memory(copy):
        yield faults.MemoryMayChange(versions.site(copy), register)
    elif "load" in copy.shape.traits and any(
        words & _ORDERED for words in memory_operands(copy.text)
    ):
        yield faults.OrderedLoad(versions.site(copy), register)


def _check_class(versions: Versions, copy: Instruction) -> Iterator[Fault]:
    original = versions.original(copy)
    for slot in set(copy.shape.defs).intersection(original.shape.defs):
        ours = versions.now.registers.classes[copy.regs[slot]]
        theirs = versions.before.registers.classes[original.regs[slot]]
        is_whole = not (copy.shape.slots[slot].index or original.shape.slots[slot].index)
        if not ours.shares_a_bank_with(theirs) or (is_whole and ours.dwords != theirs.dwords):
            register = versions.spelling(original, slot)
            yield faults.CopyInOtherClass(
                versions.site(copy, slot), register, ours.name, theirs.name
            )


def _is_pure(shape: Shape) -> bool:
    if shape.opcode in _PURE_PSEUDOS:
        return True
    if not shape.traits or shape.is_phi or shape.members:  # An unknown opcode has no traits.
        return False
    return shape.traits.isdisjoint(_UNREPEATABLE) and not _HIDDEN_INPUTS.match(shape.opcode)


def _loads_unchanging_memory(load: Instruction) -> bool:
    accesses = memory_operands(load.text)
    return bool(accesses) and all(words & _UNCHANGING_MEMORY for words in accesses)


def _check_place(versions: Versions, copy: Instruction) -> Iterator[Fault]:
    original = versions.original(copy)
    register = versions.spelling(original)
    above = versions.before.function.rows[int(copy.position)]
    if "terminator" in above.shape.traits:
        yield faults.CopyAfterTerminator(versions.site(copy), register, above.line)
    if restore := _prologue_below(versions.before, copy):
        yield faults.CopyAboveExecRestore(versions.site(copy), register, cite(restore))
    if "valu" in copy.shape.traits or is_per_lane(versions, copy):
        for place in (copy, original):
            if switch := indexing_at(versions.before, place):
                yield faults.IndexingInForce(
                    versions.site(copy), register, cite(switch), is_at_copy=place is copy
                )


def _prologue_below(program: Program, copy: Instruction) -> Instruction | None:
    """The writes of EXEC that open a block are its prologue, and the allocator puts its code below them."""
    block = program.function.blocks[copy.block]
    for position in range(block.start + 1, block.end):
        row = program.function.rows[position]
        if row.shape.is_debug or row.shape.opcode == "IMPLICIT_DEF":
            continue
        if (
            not row.shape.writes_exec
            or "terminator" in row.shape.traits
            or row.shape.opcode == "COPY"
        ):
            return None
        if position > copy.position:
            return row
    return None


def _check_physical_operands(
    versions: Versions, copy: Instruction, vouched: Operand | None
) -> Iterator[Fault]:
    original = versions.original(copy)
    register = versions.spelling(original)
    # V_READLANE has no EXEC operand, but the allocator keeps no lane of its input that has been
    # off.
    unsaid = [Operand(0, False, frozenset(), "exec")] if "convergent" in copy.shape.traits else []
    for operand in [*copy.shape.physical, *unsaid]:
        name = operand.physical or ""
        if name in VOLATILE_SOURCES:
            yield faults.ImpureCopy(versions.site(copy), register, f"a read of ${name}")
        if operand.is_def and (reader := _robbed_reader(versions, copy, name)):
            clobbers = faults.CopyClobbersScc if name == "scc" else faults.CopyClobbers
            yield clobbers(versions.site(copy), register, name, cite(reader))
        if (
            operand.reads
            and operand is not vouched
            and not only_masks_lanes(versions, copy, operand)
        ):
            yield from _check_physical_input(versions, copy, operand)


def _robbed_reader(versions: Versions, copy: Instruction, name: str) -> Instruction | None:
    """One that would get the copy's value of a physical register, in place of another's."""
    taker = copy_that_would_read(versions, copy, name) if name in CARRY_REGISTERS else None
    if taker and not is_pair(versions, copy, taker):
        return taker
    return versions.before.physical.next_reader(name, copy.block, copy.position)


def _check_physical_input(
    versions: Versions, copy: Instruction, operand: Operand
) -> Iterator[Fault]:
    name = operand.physical or ""
    original = versions.original(copy)
    register = versions.spelling(original)
    giver = copy_that_wrote(versions, copy, name) if name in CARRY_REGISTERS else None
    if giver and operand == carry_in(copy.shape) and is_pair(versions, giver, copy):
        return
    writers = filterfalse(only_saves_exec, writers_of(versions.before, name))
    overwrites_it = any(each.is_def and each.physical == name for each in original.shape.physical)
    if (
        writer := giver
        or find_between(versions.now.flow, original, copy, writers)
        or (overwrites_it and original)
    ):
        yield faults.PhysicalInputChanged(versions.site(copy), register, name, cite(writer))
    elif copy.block != original.block and versions.before.physical.is_missing_from_live_ins(
        name, copy.block
    ):
        yield faults.PhysicalInputNotLive(versions.site(copy), register, name)


def check_load_fits(versions: Versions, row: Instruction) -> Iterator[Fault]:
    """For a row in its original place that has another opcode now."""
    load = read_scalar_load(row.text)
    result = versions.now.registers.classes[row.regs[0]]
    if load and load.dwords * 32 != result.bits:
        register = versions.spelling(row)
        yield faults.ClassMismatch(
            versions.site(row), row.shape.opcode, load.dwords, register, result.name
        )
