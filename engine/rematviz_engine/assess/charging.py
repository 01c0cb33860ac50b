"""Charge each register to a line of the source.

The line is that of its def. A hoisted def has lost its location, or has the loop's own, and so has a
pointer that the compiler advances with the loop. Those are charged to the line that uses them.
"""

from collections import defaultdict
from collections.abc import Sequence

from rematviz_engine.analysis.program import Program
from rematviz_engine.mir.debug_info import DebugInfo, SourceLocation, Variable
from rematviz_engine.mir.machine_function import Instruction, Reg
from rematviz_engine.record.source_map import LoopExtent

_FURTHEST_USER = 200  # instructions looked at for one register


class Charger:
    """For the unedited program."""

    def __init__(self, program: Program, debug: DebugInfo, loops: Sequence[LoopExtent]) -> None:
        self._program = program
        self.of_rows = [None if row.shape.is_debug else debug.location(row.text) for row in program.function.rows]
        self._loops = {loop.start: loop for loop in loops if loop.start}
        self.variables = _find_variables(program, debug)

    def charge(self, reg: Reg) -> tuple[SourceLocation | None, bool]:
        """The location, and whether it is a user's."""
        own = self._own_location(reg)
        loop = self._loops.get(own.innermost) if own else None
        is_loops_counter = loop and any(each.line == own.line for each in self.variables.get(reg, ()) if own)
        if own and (not loop or is_loops_counter):
            return own, False
        if users := self._users_location(reg, loop):
            return users, True
        return own, False

    def _location(self, row: Instruction) -> SourceLocation | None:
        return self.of_rows[int(row.position)]

    def _own_location(self, reg: Reg) -> SourceLocation | None:
        """What computes a value tells more than what copies it, and a def in a loop more than its start value."""

        def weight(row: Instruction) -> tuple[bool, bool, int]:
            location = self._location(row)
            is_telling = location is not None and location.innermost not in self._loops
            return is_telling, row.shape.opcode != "COPY", self._depth(row)

        located = filter(self._location, self._program.defs[reg])
        best = max(located, key=weight, default=None)
        return self._location(best) if best else None

    def _depth(self, row: Instruction) -> int:
        loop = self._program.flow.innermost_loop.get(row.block)
        return loop.depth if loop else 0

    def _users_location(self, reg: Reg, within: LoopExtent | None) -> SourceLocation | None:
        """Breadth first through users that have no telling location themselves; the most deeply nested first."""
        pending = [reg]
        budget = _FURTHEST_USER
        for value in pending:
            users = self._program.users[value][:budget]
            budget -= len(users)
            for user in sorted(users, key=self._depth, reverse=True):
                location = self._location(user)
                if location is None or location.innermost in self._loops:
                    pending += (user.regs[slot] for slot in user.shape.defs if user.regs[slot] not in pending)
                elif within is None or within.holds(user.position):
                    return location
        return None


def _find_variables(program: Program, debug: DebugInfo) -> dict[Reg, list[Variable]]:
    found: defaultdict[Reg, list[Variable]] = defaultdict(list)
    for row in program.function.rows:
        variable = debug.variable(row.text) if row.shape.is_debug and row.regs else None
        if variable and variable not in found[row.regs[0]]:
            found[row.regs[0]].append(variable)
    return dict(found)
