"""Where a register's defs may run again and give the same value."""

from rematviz_engine.analysis.paths import find_between, precedes_on_every_path
from rematviz_engine.mir.machine_function import Instruction, Reg
from rematviz_engine.remat.def_use import DefUse
from rematviz_engine.remat.scc import find_scc_conflict, writes_scc
from rematviz_engine.target.lanes import LaneMask


class Safety:
    """For the unedited program."""

    def __init__(self, def_use: DefUse) -> None:
        self._def_use = def_use
        self._program = def_use.program
        self._flow = def_use.program.flow
        self._answers: dict[tuple[Reg, Reg], bool] = {}

    def can_serve(self, reg: Reg, root: Reg) -> bool:
        """Whether `reg` can be recomputed in front of every user of `root`, if its inputs are kept alive."""
        if (reg, root) not in self._answers:
            users = self._def_use.users(root)
            defs = self._program.defs[reg]
            self._answers[reg, root] = all(self._can_run_before(reg, row, user) for row in defs for user in users)
        return self._answers[reg, root]

    def _can_run_before(self, reg: Reg, row: Instruction, user: Instruction) -> bool:
        program = self._program
        if not precedes_on_every_path(self._flow, row, user):
            return False
        if writes_scc(row) and find_scc_conflict(program, reg, user):
            return False
        is_per_lane = program.registers.classes[reg].bank.is_vector
        is_read_across_lanes = is_per_lane and "convergent" in user.shape.traits
        if is_read_across_lanes and find_between(self._flow, row, user, program.physical.writers("exec")):
            return False
        inputs = ((row.regs[slot], lanes) for slot, lanes in row.shape.reads if row.regs[slot] != reg)
        return all(self._input_holds(other, lanes, row, user, is_per_lane) for other, lanes in inputs)

    def _input_holds(self, reg: Reg, lanes: LaneMask, row: Instruction, user: Instruction, is_per_lane: bool) -> bool:
        """Whether an input of `row` has the same value at `user`."""
        defs = self._program.defs[reg]
        if not defs:
            return True
        is_scalar = not self._program.registers.classes[reg].bank.is_vector
        if is_per_lane and is_scalar and self._varies_in_a_loop_left(defs, user):
            return False
        if defs[0].block == defs[-1].block and precedes_on_every_path(self._flow, defs[-1], row):
            return True
        writers = (definition for definition in defs if _changes(definition, reg, lanes))
        return not find_between(self._flow, row, user, writers)

    def _varies_in_a_loop_left(self, defs: list[Instruction], user: Instruction) -> bool:
        """Lanes leave a loop on different trips, and a scalar keeps only the value of the last."""
        loops = filter(None, (self._flow.innermost_loop.get(row.block) for row in defs))
        return any(not self._flow.is_in_loop(user.block, loop) for loop in loops)


def _changes(row: Instruction, reg: Reg, lanes: LaneMask) -> bool:
    has_undef_def = any(row.shape.slots[slot].is_undef for slot in row.shape.defs)
    return has_undef_def or bool(row.def_lanes(reg) & lanes)
