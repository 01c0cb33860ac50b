"""What is wrong with a scheduler's output beside its moves: flags, successors and the order."""

from collections.abc import Iterator

from rematviz_engine.analysis.program import Program
from rematviz_engine.assess.warnings import Flaw, FlawedOutput
from rematviz_engine.llvm.difference import Difference
from rematviz_engine.llvm.order import stretches
from rematviz_engine.mir.machine_function import Instruction


def find_flaws(difference: Difference) -> Iterator[FlawedOutput]:
    """Only what the earlier version does not have too."""
    before, after = difference.before, difference.after
    was, now = stretches(before.function), stretches(after.function)
    for row, twin in {**difference.sources, **difference.matches}.items():
        for flaw in _flaws_of(after, row) - _flaws_of(before, twin):
            yield FlawedOutput(flaw, row)
        operands = zip(row.shape.slots, twin.shape.slots, twin.regs, strict=False)
        if any(
            ours.reads and not theirs.reads and before.defs[reg] for theirs, ours, reg in operands
        ):
            yield FlawedOutput(Flaw.READ_IS_UNDEF, row)
        has_stayed = row in difference.matches
        if (
            has_stayed
            and now[int(row.position)] != was[int(twin.position)]
            and _is_fixed(after, row)
        ):
            yield FlawedOutput(Flaw.CROSSES_BOUNDARY, row)
    for ours, theirs in zip(before.function.blocks, after.function.blocks, strict=True):
        if set(ours.successors) != set(theirs.successors):
            yield FlawedOutput(Flaw.OTHER_SUCCESSORS, after.function.rows[theirs.start])


def _is_fixed(program: Program, row: Instruction) -> bool:
    """The stage moves only defs, and none below a terminator."""
    above = program.function.rows[int(row.position) - 1]
    return not row.shape.defs or "terminator" in above.shape.traits


def _flaws_of(program: Program, row: Instruction) -> set[Flaw]:
    flaws = set()
    for reg, operand in zip(row.regs, row.shape.slots, strict=False):
        defs = program.defs[reg]
        if len(defs) != 1 or row.shape.is_phi:
            continue
        if operand.is_def and "dead" in operand.flags:
            if any(user.read_lanes(reg) and user is not row for user in program.users[reg]):
                flaws.add(Flaw.DEAD_DEF_IS_READ)
        elif operand.reads and defs[0].block == row.block and defs[0].position > row.position:
            flaws.add(Flaw.READ_ABOVE_DEF)
    return flaws
