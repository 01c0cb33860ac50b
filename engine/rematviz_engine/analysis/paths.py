"""What can run between two instructions."""

from collections.abc import Iterable

from rematviz_engine.analysis.cfg import ControlFlow
from rematviz_engine.mir.machine_function import Instruction


def precedes_on_every_path(flow: ControlFlow, first: Instruction, second: Instruction) -> bool:
    if first.block == second.block:
        return first.position < second.position
    return flow.dominates(first.block, second.block)


def find_between(
    flow: ControlFlow,
    start: Instruction,
    end: Instruction,
    candidates: Iterable[Instruction],
) -> Instruction | None:
    """The first of `candidates` that can run after the latest run of `start`, and before `end`."""
    if start.block == end.block and start.position < end.position:
        between = (row for row in candidates if start.position < row.position < end.position)
        return next(between, None)
    left: bytearray | None = None  # found only when it is needed
    for row in candidates:
        if row.block == end.block and row.position < end.position:
            return row
        if row.block != start.block or row.position > start.position:
            left = left or flow.left_on_the_way([end.block], (start.block,))
            if left[row.block]:
                return row
    return None
