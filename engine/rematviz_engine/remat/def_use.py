"""A register's defs, users and inputs, and their regions (LLVM's `Rematerializer::Reg`)."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import msgspec
from msgspec import Struct

from rematviz_engine.analysis.program import Program
from rematviz_engine.analysis.regions import Region
from rematviz_engine.mir.machine_function import Instruction, Reg
from rematviz_engine.remat.stage_input import Conventions
from rematviz_engine.target.registers import NO_LANES, LaneMask


class DefUse:
    """It answers for the program as it is now."""

    def __init__(self, program: Program, conventions: Conventions) -> None:
        self.program = program
        self.defs = program.defs
        self._has_several_defs = conventions.has_several_defs
        regions = program.regions
        self.region_at = (
            regions.closed_by_or_holding if conventions.boundary_is_in_region else regions.holding
        )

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


# Where a register's copies go.


class Placement(Struct, frozen=True):
    """One copy, before the first of `users`. Inputs in `chain` are copied along; others are reused."""

    users: Sequence[Instruction]
    chain: Collection[Reg] = ()
    partners: Mapping[Reg, Sequence[Reg]] = msgspec.field(
        default_factory=dict
    )  # registers that are copied only together

    def unit(self, reg: Reg) -> Sequence[Reg]:
        return self.partners.get(reg, (reg,))


def place_per_region(
    def_use: DefUse, reg: Reg, *, original_serves_its_region: bool
) -> list[Placement]:
    """A copy for each region that has users, and one for each user outside the regions."""
    if not def_use.defs[reg]:
        return []
    groups = def_use.users_by_region(reg)
    outside = [Placement([user]) for user in groups.pop(None, [])]
    has_users_elsewhere = bool(outside) or len(groups) > 1
    if original_serves_its_region and has_users_elsewhere:
        groups.pop(def_use.def_region(reg), None)
    return outside + [Placement(users) for users in groups.values()]


def place_forced(def_use: DefUse, reg: Reg) -> list[Placement]:
    """No rule was asked, so a def may be among the users. It gets no copy of itself."""
    defs = def_use.defs[reg]
    placements = place_per_region(def_use, reg, original_serves_its_region=True)
    groups = ([user for user in placement.users if user not in defs] for placement in placements)
    return [Placement(users) for users in groups if users]


# Whether a def that also writes SCC can leave its place, and go in front of a user.


class SccConflict(NamedTuple):
    definition: Instruction
    reader: Instruction
    is_at_user: bool  # The copy would overwrite the reader's SCC. Else the original's own is read.


def writes_scc(row: Instruction) -> bool:
    return any(operand.is_def and operand.physical == "scc" for operand in row.shape.physical)


def find_scc_conflict(program: Program, reg: Reg, user: Instruction) -> SccConflict | None:
    next_reader = program.physical.next_reader
    for definition in filter(writes_scc, program.defs[reg]):
        if reader := next_reader("scc", definition.block, int(definition.position) + 1):
            return SccConflict(definition, reader, is_at_user=False)
        if reader := next_reader("scc", user.block, user.position):
            return SccConflict(definition, reader, is_at_user=True)
    return None
