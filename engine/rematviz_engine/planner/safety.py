"""Where a register's defs may run again and give the same value.

This only steers the search. The checker, whose questions it asks ahead of time, has the last word on each plan.
"""

from dataclasses import replace
from itertools import chain

from rematviz_engine.analysis.paths import find_between, precedes_on_every_path
from rematviz_engine.checker.copies import check_copy_at, check_operation
from rematviz_engine.checker.lanes import check_lanes_of_read
from rematviz_engine.checker.versions import Versions
from rematviz_engine.mir.machine_function import Instruction, Reg
from rematviz_engine.remat.def_use import DefUse
from rematviz_engine.remat.scc import find_scc_conflict, writes_scc
from rematviz_engine.target.lanes import LaneMask
from rematviz_engine.target.subtarget import Subtarget

_JUST_ABOVE = 0.5


class Safety:
    """For the unedited program."""

    def __init__(self, def_use: DefUse, subtarget: Subtarget) -> None:
        self._def_use = def_use
        self._program = def_use.program
        self._flow = def_use.program.flow
        self._versions = Versions(self._program, self._program, subtarget)
        self._repeatable: dict[Instruction, bool] = {}
        self._answers: dict[tuple[Reg, Reg], bool] = {}

    def can_serve(self, reg: Reg, root: Reg) -> bool:
        """Whether `reg` can be recomputed in front of every user of `root`, if its inputs are kept alive."""
        if (reg, root) not in self._answers:
            users = self._def_use.users(root)
            defs = self._program.defs[reg]
            self._answers[reg, root] = all(self._can_run_before(reg, row, user, root) for row in defs for user in users)
        return self._answers[reg, root]

    def _can_run_before(self, reg: Reg, row: Instruction, user: Instruction, root: Reg) -> bool:
        if not precedes_on_every_path(self._flow, row, user):
            return False
        if writes_scc(row) and find_scc_conflict(self._program, reg, user):
            return False
        inputs = ((row.regs[slot], lanes) for slot, lanes in row.shape.reads if row.regs[slot] != reg)
        if not all(self._input_holds(other, lanes, row, user) for other, lanes in inputs):
            return False
        copy = replace(row, position=user.position - _JUST_ABOVE, block=user.block)
        reads = (check_lanes_of_read(self._versions, copy, user, slot) for slot in user.use_slots(reg) if reg == root)
        return not any(chain(check_copy_at(self._versions, copy), *reads)) and self._is_repeatable(row, copy)

    def _is_repeatable(self, row: Instruction, copy: Instruction) -> bool:
        if row not in self._repeatable:
            self._repeatable[row] = not any(check_operation(self._versions, copy))
        return self._repeatable[row]

    def _input_holds(self, reg: Reg, lanes: LaneMask, row: Instruction, user: Instruction) -> bool:
        """Whether an input of `row` has the same value at `user`."""
        defs = self._program.defs[reg]
        if not defs:
            return True
        if defs[0].block == defs[-1].block and precedes_on_every_path(self._flow, defs[-1], row):
            return True
        writers = (definition for definition in defs if _changes(definition, reg, lanes))
        return not find_between(self._flow, row, user, writers)


def _changes(row: Instruction, reg: Reg, lanes: LaneMask) -> bool:
    has_undef_def = any(row.shape.slots[slot].is_undef for slot in row.shape.defs)
    return has_undef_def or bool(row.def_lanes(reg) & lanes)
