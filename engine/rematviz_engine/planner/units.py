"""What is recomputed as one: a register's defs or, where carries tie them together, those of several registers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rematviz_engine.analysis.carries import carry_in, find_giver
from rematviz_engine.analysis.program import Program
from rematviz_engine.mir.machine_function import Instruction, Reg, position_of
from rematviz_engine.target.lanes import LaneMask

Use = list[Instruction]  # one user, or both halves of a carry pair, which share a copy


class Read(NamedTuple):
    row: Instruction
    reg: Reg
    lanes: LaneMask


@dataclass(frozen=True, slots=True)
class Unit:
    members: Sequence[Reg]  # all that its rows define
    results: Sequence[Reg]  # those that are read elsewhere; the first is its leader
    rows: Sequence[Instruction]
    users: Sequence[Instruction]

    def reads(self) -> Iterator[Read]:
        for row in self.rows:
            for slot, lanes in row.shape.reads:
                if row.regs[slot] not in self.members:
                    yield Read(row, row.regs[slot], lanes)


class Units:
    """Of the unedited program. A unit is named by its leader, and a register that cannot be recomputed stands alone."""

    def __init__(self, program: Program, model: Sequence[Reg]) -> None:
        self.program = program
        takers = {shape for shape in program.function.shapes if carry_in(shape)}
        rows = (row for row in program.function.rows if row.shape in takers)
        self._givers = {row: giver for row in rows if (giver := find_giver(program, row))}
        self._takers = {giver: taker for taker, giver in self._givers.items()}
        self._units: dict[Reg, Unit] = {}
        self._uses: dict[Reg, list[Use]] = {}
        self.partners: dict[Reg, Sequence[Reg]] = {}  # for each member of a unit that has several
        in_model = set(model)
        leaders = {unit.results[0] for reg in model if (unit := self._admit(reg, in_model))}
        self.order = sorted(leaders, key=self._place)  # inputs before their readers

    def _admit(self, reg: Reg, in_model: set[Reg]) -> Unit | None:
        if reg in self._units:
            return self._units[reg]
        unit = self._unit_of(self._members(reg))
        last = unit.rows[-1]
        is_read_early = any(user.block == last.block and user.position < last.position for user in unit.users)
        is_known = all(member in in_model or not self.program.users[member] for member in unit.members)
        if is_read_early or not is_known or not unit.results:
            return None
        self._units.update(dict.fromkeys(unit.members, unit))
        if len(unit.members) > 1:
            self.partners.update(dict.fromkeys(unit.members, unit.members))
        return unit

    def _members(self, reg: Reg) -> list[Reg]:
        members = [reg]
        for member in members:
            for row in self.program.defs[member]:
                for each in filter(None, (row, self._givers.get(row), self._takers.get(row))):
                    defined = dict.fromkeys(each.regs[slot] for slot in each.shape.defs)
                    members += (other for other in defined if other not in members)
        return members

    def _unit_of(self, members: list[Reg]) -> Unit:
        program = self.program
        rows = sorted({row for member in members for row in program.defs[member]}, key=position_of)
        members = list(dict.fromkeys([*(row.regs[0] for row in rows if row.regs[0] in members), *members]))
        outside = {member: [row for row in program.users[member] if row not in rows] for member in members}
        users = sorted({row for found in outside.values() for row in found}, key=position_of)
        return Unit(members, [member for member in members if outside[member]], rows, users)

    def _place(self, leader: Reg) -> tuple[int, float]:
        last = self.of(leader).rows[-1]
        return self.program.flow.rank.get(last.block, 0), last.position

    def of(self, reg: Reg) -> Unit:
        program = self.program
        return self._units.get(reg) or Unit([reg], [reg], program.defs[reg], program.users[reg])

    def leader(self, reg: Reg) -> Reg:
        return self._units[reg].results[0] if reg in self._units else reg

    def inputs(self, leader: Reg) -> list[Reg]:
        """Their leaders."""
        return list(dict.fromkeys(self.leader(read.reg) for read in self.of(leader).reads()))

    def uses(self, leader: Reg) -> list[Use]:
        if leader not in self._uses:
            use_of: dict[Instruction | None, Use] = {}
            uses = self._uses[leader] = []
            for user in self.of(leader).users:
                if self._givers.get(user) in use_of:
                    use_of[user] = use_of[self._givers[user]]
                else:
                    use_of[user] = []
                    uses.append(use_of[user])
                use_of[user].append(user)
        return self._uses[leader]
