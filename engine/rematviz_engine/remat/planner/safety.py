"""Where a unit may run again and give the same values.

This only steers the search. The checker, whose questions it asks ahead of time, has the last word
on each plan.
"""

from collections.abc import Iterator

from msgspec import structs

from rematviz_engine.analysis.carries import carry_in
from rematviz_engine.analysis.cfg import find_between, precedes_on_every_path
from rematviz_engine.checker.copies import check_copy_at, check_operation
from rematviz_engine.checker.faults import Fault
from rematviz_engine.checker.lanes import check_lanes_of_read
from rematviz_engine.checker.versions import Versions
from rematviz_engine.mir.machine_function import Instruction, Reg
from rematviz_engine.remat.planner.plan import Read, Unit, Units
from rematviz_engine.target.registers import LaneMask
from rematviz_engine.target.subtarget import Subtarget

_JUST_ABOVE = 0.5


class Safety:
    """For the unedited program."""

    def __init__(self, units: Units, subtarget: Subtarget) -> None:
        self._units = units
        self._program = units.program
        self._flow = units.program.flow
        self._versions = Versions(self._program, self._program, subtarget)
        self._repeatable: dict[Reg, bool] = {}
        self._answers: dict[tuple[Reg, Instruction], bool] = {}
        self._serves: dict[tuple[Reg, Reg], bool] = {}

    def can_serve(self, reg: Reg, root: Reg) -> bool:
        """Whether `reg` can be recomputed in front of every use of `root`, if its inputs are kept alive."""
        if (reg, root) not in self._serves:
            uses = self._units.uses(root)
            self._serves[reg, root] = (
                self._is_repeatable(reg)
                and all(self._can_run_before(reg, use[0]) for use in uses)
                and (
                    reg != root
                    or all(self.reaches(reg, use[0], user) for use in uses for user in use)
                )
            )
        return self._serves[reg, root]

    def reaches(self, reg: Reg, place: Instruction, user: Instruction) -> bool:
        """Whether a copy in front of `place` gives `user` every lane that it reads."""
        return not any(self._faults_of_reading(self._units.of(reg), place, user))

    def _faults_of_reading(
        self, unit: Unit, place: Instruction, user: Instruction
    ) -> Iterator[Fault]:
        for row in unit.rows:
            for slot in user.use_slots(row.regs[0]):
                yield from check_lanes_of_read(self._versions, _copy_before(row, place), user, slot)

    def _is_repeatable(self, reg: Reg) -> bool:
        if reg not in self._repeatable:
            unit = self._units.of(reg)
            is_pure = not any(
                fault for row in unit.rows for fault in check_operation(self._versions, row)
            )
            self._repeatable[reg] = is_pure and self._keeps_its_flags_to_itself(unit)
        return self._repeatable[reg]

    def _keeps_its_flags_to_itself(self, unit: Unit) -> bool:
        """Or else the original could never be deleted."""
        written = (
            (row, each.physical or "")
            for row in unit.rows
            for each in row.shape.physical
            if each.is_def
        )
        readers = (
            self._program.physical.next_reader(name, row.block, row.position + 1)
            for row, name in written
        )
        return all(reader is None or reader in unit.rows for reader in readers)

    def _can_run_before(self, reg: Reg, user: Instruction) -> bool:
        if (reg, user) not in self._answers:
            unit = self._units.of(reg)
            self._answers[reg, user] = (
                precedes_on_every_path(self._flow, unit.rows[-1], user)
                and all(self._input_holds(read, user) for read in unit.reads())
                and not any(
                    fault for row in unit.rows for fault in self._faults_in_front_of(row, user)
                )
            )
        return self._answers[reg, user]

    def _faults_in_front_of(self, row: Instruction, user: Instruction) -> Iterator[Fault]:
        return check_copy_at(self._versions, _copy_before(row, user), vouched=carry_in(row.shape))

    def _input_holds(self, read: Read, user: Instruction) -> bool:
        """Whether it has the same value at `user`."""
        defs = self._program.defs[read.reg]
        if not defs:
            return True
        if defs[0].block == defs[-1].block and precedes_on_every_path(
            self._flow, defs[-1], read.row
        ):
            return True
        writers = (definition for definition in defs if _changes(definition, read.reg, read.lanes))
        return not find_between(self._flow, read.row, user, writers)


def _copy_before(row: Instruction, user: Instruction) -> Instruction:
    return structs.replace(row, position=user.position - _JUST_ABOVE, block=user.block)


def _changes(row: Instruction, reg: Reg, lanes: LaneMask) -> bool:
    has_undef_def = any(row.shape.slots[slot].is_undef for slot in row.shape.defs)
    return has_undef_def or bool(row.def_lanes(reg) & lanes)
