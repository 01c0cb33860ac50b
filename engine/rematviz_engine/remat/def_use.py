"""A register's defs, users and inputs, and their regions (LLVM's `Rematerializer::Reg`)."""

from rematviz_engine.analysis.program import Program
from rematviz_engine.analysis.regions import Region
from rematviz_engine.mir.machine_function import Instruction, Reg
from rematviz_engine.remat.conventions import Conventions
from rematviz_engine.target.lanes import NO_LANES, LaneMask


class DefUse:
    """It answers for the program as it is now."""

    def __init__(self, program: Program, conventions: Conventions) -> None:
        self.program = program
        self.defs = program.defs
        self._has_several_defs = conventions.has_several_defs
        regions = program.regions
        self.region_at = regions.closed_by_or_holding if conventions.boundary_is_in_region else regions.holding

    def users(self, reg: Reg) -> list[Instruction]:
        """In text order. A def that reads the part of its register built so far is no user."""
        users = self.program.users[reg]
        if self._has_several_defs and users and users[0].position <= self.defs[reg][-1].position:
            return [row for row in users if not row.def_lanes(reg)]
        return users

    def users_by_region(self, reg: Reg) -> dict[Region | None, list[Instruction]]:
        groups: dict[Region | None, list[Instruction]] = {}
        for row in self.users(reg):
            groups.setdefault(self.region_at(row.position), []).append(row)
        return groups

    def first_user_in_each_region(self, reg: Reg) -> list[Instruction]:
        users = self.users(reg)
        if len(users) == 1:
            return users
        return [group[0] for group in self.users_by_region(reg).values()]

    def is_used_in_several_regions(self, reg: Reg) -> bool:
        users = self.users(reg)
        if len(users) == 1:
            return False
        return self.region_at(users[0].position) is not self.region_at(users[-1].position)

    def def_region(self, reg: Reg) -> Region | None:
        return self.region_at(self.defs[reg][0].position)

    def inputs(self, reg: Reg) -> list[Reg]:
        """The other registers that its defs read (LLVM's dependencies)."""
        read = {row.regs[slot]: None for row in self.defs[reg] for slot, _ in row.shape.reads}
        read.pop(reg, None)
        return list(read)

    def written_lanes(self, reg: Reg) -> LaneMask:
        lanes = NO_LANES
        for row in self.defs[reg]:
            lanes |= row.def_lanes(reg)
        return lanes & self.program.registers.classes[reg].lanes

    def credited_lanes(self, reg: Reg) -> LaneMask:
        """Those that LLVM expects a move of the register to free."""
        if self._has_several_defs:
            return self.program.lanes_after(reg, self.defs[reg][-1].position)
        return self.written_lanes(reg)


def is_used_inside_bundle(user: Instruction, reg: Reg) -> bool:
    """By a member other than the first, in front of which no copy can go."""
    if not user.shape.members:
        return False
    return any(user.shape.slots[slot].member for slot in user.use_slots(reg))
