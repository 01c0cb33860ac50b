"""Check one edit. The work follows the instructions and live ranges that it touched."""

from collections.abc import Iterator

from msgspec import structs

from rematviz_engine.analysis.program import Edit
from rematviz_engine.checker import faults
from rematviz_engine.checker.copies import check_copy, check_deletion, check_load_fits
from rematviz_engine.checker.faults import Fault, RollbackDisplaced
from rematviz_engine.checker.operands import check_operands
from rematviz_engine.checker.versions import Versions
from rematviz_engine.mir.lexing import fingerprint
from rematviz_engine.mir.machine_function import Instruction, Position, position_of


def check_edit(versions: Versions, edit: Edit) -> list[Fault]:
    """Call this right after the edit is applied. Faults that differ only in their site are one."""
    distinct = {structs.replace(fault, site=None): fault for fault in _find_faults(versions, edit)}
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


# After a rollback the function must be the original again.


def check_rollback(versions: Versions) -> list[Fault]:
    changes = versions.now.changes
    restored = sorted(filter(None, changes.values()), key=position_of)
    touched = [versions.before.function.rows[int(at)] for at in changes if at == int(at)]
    if sorted(row.line for row in restored) != sorted(row.line for row in touched):
        return [faults.RollbackLostInstructions(site=None)]
    found = [fault for row in restored if (fault := _check_restored(versions, row))]
    return _with_one_displacement(found)


def _check_restored(versions: Versions, row: Instruction) -> Fault | None:
    if versions.has_other_opcode(row):
        original_opcode = versions.original(row).shape.opcode
        return faults.RollbackChangedOpcode(
            versions.site(row), row.line, original_opcode, row.shape.opcode
        )
    if _has_other_registers(versions, row):
        return faults.RollbackLeftOperands(versions.site(row), row.line)
    if _has_passed_another(versions, row):
        return RollbackDisplaced(versions.site(row), row.line)
    return None


def _has_other_registers(versions: Versions, row: Instruction) -> bool:
    original = versions.original(row)
    if fingerprint(row.text) != fingerprint(original.text):
        return False  # The user of a load that stays narrowed. The load has the warning.
    slots = range(len(row.regs))
    return any(versions.spelling(row, slot) != versions.spelling(original, slot) for slot in slots)


def _has_passed_another(versions: Versions, row: Instruction) -> bool:
    """Whether an instruction that stood below it now stands above."""
    old_position = versions.original(row).position
    if row.position <= old_position:
        return False
    return any(
        not other.shape.is_debug and versions.original(other).position > old_position
        for other in versions.now.between(old_position, row.position)
    )


def _with_one_displacement(found: list[Fault]) -> list[Fault]:
    displaced = [fault for fault in found if isinstance(fault, RollbackDisplaced)]
    if not displaced:
        return found
    others = [fault for fault in found if not isinstance(fault, RollbackDisplaced)]
    return [*others, structs.replace(displaced[0], others=len(displaced) - 1)]
