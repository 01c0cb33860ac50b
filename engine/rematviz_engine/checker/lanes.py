"""A copy must give each lane what its original gave it, although other lanes may be on now."""

from collections.abc import Iterator

from rematviz_engine.analysis.carries import has_only_private_side_results
from rematviz_engine.analysis.cfg import find_between
from rematviz_engine.checker import faults
from rematviz_engine.checker.divergence import Writer
from rematviz_engine.checker.faults import Fault, Spread
from rematviz_engine.checker.state import (
    changers_of_exec,
    final_reads,
    may_run_with_no_lane_on,
    reads_lanes_that_are_off,
    writers_of,
)
from rematviz_engine.checker.versions import Versions, cite
from rematviz_engine.mir.lexing import memory_operands
from rematviz_engine.mir.machine_function import EXEC_REGISTERS, Instruction, Operand, Reg


def is_per_lane(versions: Versions, definition: Instruction) -> bool:
    """Whether it gives each lane a value of its own."""
    classes = versions.now.registers.classes
    for slot in definition.shape.defs:
        if classes[definition.regs[slot]].bank.is_vector:
            return definition.shape.opcode != "IMPLICIT_DEF"
    return False


def check_lanes_of_copy(versions: Versions, copy: Instruction) -> Iterator[Fault]:
    """For the lanes that the original's latest run left out."""
    original = versions.original(copy)
    if not versions.divergence.exec_writers or not is_per_lane(versions, copy):
        return
    others = _overlapping_defs(versions, original)
    if not others and not versions.before.flow.may_be_in_a_cycle(original.block):
        return
    if not versions.divergence.gains_lanes(original, copy):
        return
    if others:
        yield faults.LanesOfAnotherDef(
            versions.site(copy), versions.spelling(original), cite(others[0])
        )
    yield from _check_earlier_trips(versions, original, copy)


def check_lanes_of_load(versions: Versions, copy: Instruction) -> Iterator[Fault]:
    """A branch may be all that keeps a lane from a bad address."""
    if "load" not in copy.shape.traits or not is_per_lane(versions, copy):
        return
    original = versions.original(copy)
    is_readable = all("dereferenceable" in words for words in memory_operands(copy.text))
    if not is_readable and versions.divergence.gains_lanes(original, copy):
        yield faults.LoadInMoreLanes(versions.site(copy), versions.spelling(original))


def check_widening(versions: Versions, copy: Instruction) -> Iterator[Fault]:
    """Of an original and its copies, only those that still feed a whole-wave operation will be widened."""
    original = versions.original(copy)
    widened = versions.wide_writes.widened
    if original not in widened:
        return
    register = versions.spelling(original)
    if _result_depends_on_exec(versions, original):
        yield faults.ResultNoLongerWidened(versions.site(copy), register)
    elif is_per_lane(versions, original):
        reg = original.regs[0]
        for user in versions.before.users[reg]:
            reads = (
                read
                for slot in user.use_slots(reg)
                for read in final_reads(versions.before, user, slot)
            )
            for reader, slot in reads:
                if reader not in widened and reads_lanes_that_are_off(reader, slot):
                    yield faults.NoLongerWidened(versions.site(copy), register, cite(reader))
                    return


def _result_depends_on_exec(versions: Versions, row: Instruction) -> bool:
    reads = [
        operand
        for operand in row.shape.physical
        if operand.reads and operand.physical in EXEC_REGISTERS
    ]
    return not all(only_masks_lanes(versions, row, operand) for operand in reads)


def only_masks_lanes(versions: Versions, row: Instruction, operand: Operand) -> bool:
    """EXEC decides which lanes a plain vector instruction writes, but not what it writes there.

    A carry has zeros for the lanes that are off, which only matters if more than the other half of
    its pair reads it.
    """
    if (
        not operand.is_implicit
        or operand.physical not in EXEC_REGISTERS
        or "convergent" in row.shape.traits
    ):
        return False
    is_vector = versions.now.registers.classes[row.regs[0]].bank.is_vector
    return is_vector and has_only_private_side_results(versions.before, versions.original(row))


def _overlapping_defs(versions: Versions, original: Instruction) -> list[Instruction]:
    """Those of the same lanes that run under another EXEC."""
    zone = versions.divergence.zone
    regs = (original.regs[slot] for slot in original.shape.defs)
    return [
        other
        for reg in regs
        for other in versions.before.defs[reg]
        if other.def_lanes(reg) & original.def_lanes(reg) and zone(other) != zone(original)
    ]


def _check_earlier_trips(
    versions: Versions, original: Instruction, copy: Instruction
) -> Iterator[Fault]:
    flow = versions.before.flow
    for name, spread, writers in _inputs(versions, original):
        in_cycles = [writer for writer in writers if flow.may_be_in_a_cycle(writer.row.block)]
        if in_cycles and versions.divergence.can_be_stale(original, in_cycles, copy):
            culprits = (
                each
                for each in in_cycles
                if versions.divergence.can_be_stale(original, [each], copy)
            )
            culprit = next(culprits, in_cycles[0])
            is_wide = spread is Spread.LANES_THAT_ARE_ON and culprit.reaches_lanes_that_are_off
            how = Spread.LANES_THAT_ARE_OFF_TOO if is_wide else spread
            widener = versions.wide_writes.widener_of.get(culprit.row, culprit.row)
            cause = cite(widener) if is_wide and widener is not culprit.row else None
            yield faults.LanesLeftEarlier(
                versions.site(copy),
                versions.spelling(original),
                name,
                how,
                cite(culprit.row),
                cause,
            )


def _inputs(
    versions: Versions, original: Instruction
) -> Iterator[tuple[str, Spread, list[Writer]]]:
    """Each with those that write it. The defs of the result itself are copied along."""
    for slot, lanes in original.shape.reads:
        reg = original.regs[slot]
        if not original.def_lanes(reg):
            defs = [row for row in versions.before.defs[reg] if row.def_lanes(reg) & lanes]
            yield versions.spelling(original, slot), *_as_writers(versions, reg, defs)
    for operand in original.shape.physical:
        name = operand.physical or ""
        if operand.reads and not (operand.is_implicit and name in EXEC_REGISTERS):
            yield (
                f"${name}",
                Spread.UNIFORM,
                [Writer(row, True) for row in writers_of(versions.before, name)],
            )


def _as_writers(
    versions: Versions, reg: Reg, defs: list[Instruction]
) -> tuple[Spread, list[Writer]]:
    if not versions.before.registers.classes[reg].bank.is_vector:
        return Spread.UNIFORM, [Writer(row, True) for row in defs]
    is_wide = versions.wide_writes.writes_lanes_that_are_off
    return Spread.LANES_THAT_ARE_ON, [Writer(row, is_wide(row)) for row in defs]


def check_lanes_of_read(
    versions: Versions, copy: Instruction, user: Instruction, slot: int
) -> Iterator[Fault]:
    """For the lanes that the copy leaves out. `slot` is the user's operand that reads it."""
    if not is_per_lane(versions, copy):
        return
    divergence = versions.divergence
    original = versions.original(copy)
    reader = versions.original(user)
    if divergence.zone(copy) != divergence.zone(original) and divergence.gains_lanes(copy, user):
        writer = _exec_writer_between(versions, copy, user)
        yield faults.LanesOnAgain(
            versions.site(user, slot), versions.spelling(original), cite(writer), cite(reader)
        )
    reads = final_reads(versions.before, reader, slot)
    across = [row for row, each in reads if reads_lanes_that_are_off(row, each)]
    of_first_lane = [row for row, _ in reads if row.shape.opcode.startswith("V_READFIRSTLANE")]
    if not (across or of_first_lane) or not divergence.loses_lanes(original, copy):
        return
    site = versions.site(user, slot)
    register = versions.spelling(original)
    if across:
        yield faults.ExecChanged(
            site, register, cite(_exec_writer_between(versions, original, copy)), cite(across[0])
        )
    elif unguarded := [
        row for row in of_first_lane if may_run_with_no_lane_on(versions.before, row)
    ]:
        yield faults.FirstLaneUnwritten(site, register, cite(unguarded[0]))


def _exec_writer_between(
    versions: Versions, first: Instruction, second: Instruction
) -> Instruction:
    """The last in the text, as a rule."""
    writers = reversed(changers_of_exec(versions.before))
    return (
        find_between(versions.now.flow, first, second, writers)
        or versions.divergence.exec_writers[0]
    )
