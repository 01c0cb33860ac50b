"""Where a register's defs may run again and give the same value."""

from rematviz_engine.analysis.paths import find_between, precedes_on_every_path
from rematviz_engine.mir.machine_function import Instruction, Reg
from rematviz_engine.remat.instruction_rules import writes_scc
from rematviz_engine.remat.rules import Rules
from rematviz_engine.target.banks import Bank


class Safety:
    """`rules` has built its model on the unedited program."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._program = rules.program
        self._answers: dict[tuple[Reg, Reg], bool] = {}

    def can_serve(self, reg: Reg, root: Reg) -> bool:
        """Whether `reg` can be recomputed in front of every user of `root`, if its own inputs are kept alive."""
        if (reg, root) not in self._answers:
            defs, users = self._program.defs[reg], self._rules.users(root)
            self._answers[reg, root] = all(self._can_run_before(reg, row, user) for row in defs for user in users)
        return self._answers[reg, root]

    def _can_run_before(self, reg: Reg, row: Instruction, user: Instruction) -> bool:
        program, flow = self._program, self._program.flow
        if not precedes_on_every_path(flow, row, user) or (writes_scc(row) and self._rules.scc_conflict(reg, user)):
            return False
        is_per_lane = program.registers.classes[reg].bank != Bank.SGPR
        reads_across_lanes = is_per_lane and "convergent" in user.shape.traits
        if reads_across_lanes and find_between(flow, row, user, program.physical.writers("exec")):
            return False
        inputs = ((row.regs[slot], lanes) for slot, lanes in row.shape.reads if row.regs[slot] != reg)
        return all(self._input_holds(other, lanes, row, user, is_per_lane) for other, lanes in inputs)

    def _input_holds(self, reg: Reg, lanes: int, row: Instruction, user: Instruction, is_per_lane: bool) -> bool:
        """Whether an input of `row` has the same value at `user`."""
        program, defs = self._program, self._program.defs[reg]
        if not defs:
            return True
        if is_per_lane and program.registers.classes[reg].bank == Bank.SGPR and self._varies_in_a_loop_left(defs, user):
            return False
        if defs[0].block == defs[-1].block and precedes_on_every_path(program.flow, defs[-1], row):
            return True
        return not find_between(program.flow, row, user, (each for each in defs if _changes(each, reg, lanes)))

    def _varies_in_a_loop_left(self, defs: list[Instruction], user: Instruction) -> bool:
        """Lanes leave a loop on different trips, and a scalar keeps only the value of the last."""
        flow = self._program.flow
        loops = filter(None, (flow.innermost_loop.get(row.block) for row in defs))
        return any(not flow.is_in_loop(user.block, loop) for loop in loops)


def _changes(row: Instruction, reg: Reg, lanes: int) -> bool:
    return bool(row.def_lanes(reg) & lanes) or any(row.shape.slots[slot].is_undef for slot in row.shape.defs)
