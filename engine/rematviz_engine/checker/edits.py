"""Check one edit. The work follows the instructions and live ranges that it touched."""

from collections.abc import Iterator

from rematviz_engine.analysis.program import Edit
from rematviz_engine.checker.copies import check_copy, check_load_fits
from rematviz_engine.checker.deletions import check_deletion
from rematviz_engine.checker.faults import Fault
from rematviz_engine.checker.operands import check_operands
from rematviz_engine.checker.versions import Versions
from rematviz_engine.mir.machine_function import Instruction, Position


def check_edit(versions: Versions, edit: Edit) -> list[Fault]:
    """Call this right after the edit is applied."""
    distinct = {fault: fault for fault in _find_faults(versions, edit)}
    return list(distinct.values())


def _find_faults(versions: Versions, edit: Edit) -> Iterator[Fault]:
    rewritten = {row.position for row in edit.added} & {row.position for row in edit.removed}
    for row in edit.added:
        if versions.is_copy(row):
            yield from check_copy(versions, row)
        elif versions.has_other_opcode(row):
            yield from check_load_fits(versions, row)
    for row in edit.removed:
        if not versions.is_copy(row) and row.position not in rewritten:
            yield from check_deletion(versions, row)
    for row in _affected_rows(versions, edit, rewritten):
        yield from check_operands(versions, row)


def _affected_rows(versions: Versions, edit: Edit, rewritten: set[Position]) -> list[Instruction]:
    """The new rows, and the users of each register that gained or lost a def."""
    affected = list(edit.added)
    for row in edit.removed + edit.added:
        if row.position not in rewritten:
            for slot in row.shape.defs:
                affected += versions.now.users[row.regs[slot]]
    return list(dict.fromkeys(affected))
