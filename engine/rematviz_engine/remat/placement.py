"""Where a register's copies go."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from rematviz_engine.mir.machine_function import Instruction, Reg
from rematviz_engine.remat.def_use import DefUse


@dataclass(frozen=True, slots=True)
class Placement:
    """One copy, before the first of `users`. Inputs in `chain` are copied along; others are reused."""

    users: Sequence[Instruction]
    chain: Collection[Reg] = ()
    partners: Mapping[Reg, Sequence[Reg]] = field(default_factory=dict)  # registers that are copied only together

    def unit(self, reg: Reg) -> Sequence[Reg]:
        return self.partners.get(reg, (reg,))


def place_per_region(def_use: DefUse, reg: Reg, *, original_serves_its_region: bool) -> list[Placement]:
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
