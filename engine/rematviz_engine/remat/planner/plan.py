"""A plan of moves, and its exact result."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from operator import gt
from typing import NamedTuple

from msgspec import Struct

from rematviz_engine.analysis.carries import carry_in, find_giver
from rematviz_engine.analysis.program import Program
from rematviz_engine.checker.edits import check_edit
from rematviz_engine.checker.versions import Versions
from rematviz_engine.mir.machine_function import LABEL, Instruction, Position, Reg, position_of
from rematviz_engine.remat.def_use import Placement
from rematviz_engine.remat.rematerializer import Move, Rematerializer
from rematviz_engine.remat.stage_input import UNRESTRICTED, Conventions
from rematviz_engine.target.limits import Limits
from rematviz_engine.target.pressure import Budget, Pressure
from rematviz_engine.target.registers import LaneMask, count_dwords
from rematviz_engine.target.subtarget import Subtarget

# What running an instruction again costs. These rank plans, and predict no running time.

_LEAVE_NO_CODE = {
    "IMPLICIT_DEF",
    "KILL",
    "SCHED_BARRIER",
    "SCHED_GROUP_BARRIER",
    "IGLP_OPT",
    "WAVE_BARRIER",
}
_TWO_MOVES = re.compile(r"A?[SV]_MOV_B64\w*_PSEUDO")
_TRANSCENDENTAL = "V_(RCP|RSQ|SQRT|EXP|LOG|SIN|COS|TANH)_"

# In issues of a full-rate instruction. The first that matches counts.
_RATES = (
    (re.compile(rf"{_TRANSCENDENTAL}\w*F64"), 16),
    (re.compile(r"(GLOBAL|FLAT|BUFFER|TBUFFER|SCRATCH|IMAGE)_"), 16),
    (re.compile(r"DS_|S_(BUFFER_)?LOAD"), 8),
    (re.compile(rf"{_TRANSCENDENTAL}|V_MUL_(LO|HI)_[UI]32|V_MAD_(CO_|NC_)?[UI]64|V_M?QSAD"), 4),
    (re.compile(r"V_(?!MOV_B64_PSEUDO)\w*_[FBUI]64"), 2),
)


def instruction_count(program: Program, row: Instruction) -> int:
    """How many machine instructions it becomes."""
    shape = row.shape
    if shape is LABEL or shape.is_debug or shape.opcode in _LEAVE_NO_CODE:
        return 0
    if shape.opcode == "COPY" and shape.defs:
        return count_dwords(
            row.def_lanes(row.regs[0]) & program.registers.classes[row.regs[0]].lanes
        )
    return 2 if _TWO_MOVES.fullmatch(shape.opcode) else max(len(shape.members) - 1, 1)


@cache
def _rate(opcode: str) -> int:
    return next((rate for pattern, rate in _RATES if pattern.match(opcode)), 1)


def issue_cost(program: Program, rows: Iterable[Instruction]) -> int:
    return sum(instruction_count(program, row) * _rate(row.shape.opcode) for row in rows)


# What is recomputed as one: a register's defs or, where carries tie them together, those of several
# registers.

Use = list[Instruction]  # one user, or both halves of a carry pair, which share a copy


class Read(NamedTuple):
    row: Instruction
    reg: Reg
    lanes: LaneMask


class Unit(Struct, frozen=True):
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
        is_read_early = any(
            user.block == last.block and user.position < last.position for user in unit.users
        )
        is_known = all(
            member in in_model or not self.program.users[member] for member in unit.members
        )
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
        members = list(
            dict.fromkeys([*(row.regs[0] for row in rows if row.regs[0] in members), *members])
        )
        outside = {
            member: [row for row in program.users[member] if row not in rows] for member in members
        }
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


class PlannedMove(Struct, frozen=True):
    reg: Reg
    groups: Sequence[Sequence[Position]]  # the users that share each copy


@dataclass(frozen=True, slots=True)
class Plan:
    """Users are moved before their inputs."""

    moves: Sequence[PlannedMove] = ()
    chained: frozenset[Reg] = (
        frozenset()
    )  # Such an input is copied along, unless it is alive there anyway.
    conventions: Conventions = UNRESTRICTED
    partners: Mapping[Reg, Sequence[Reg]] = field(
        default_factory=dict
    )  # registers that are copied only together

    def unit(self, reg: Reg) -> Sequence[Reg]:
        return self.partners.get(reg, (reg,))


def plan_over(units: Units, moves: Sequence[PlannedMove], chained: Iterable[Reg]) -> Plan:
    members = frozenset(member for leader in chained for member in units.of(leader).members)
    return Plan(moves, members, partners=units.partners)


class Effect(NamedTuple):
    pressures: list[Pressure]  # of each region
    added_cost: int
    instructions: int  # added or rewritten


def carry_out(
    plan: Plan, program: Program, move: Callable[[Reg, list[Placement]], Move]
) -> list[Move]:
    roots = {member for planned in plan.moves for member in plan.unit(planned.reg)} & plan.chained
    done = []
    for planned in plan.moves:
        # An earlier move may have deleted some of the users.
        users = {
            user.position: user
            for member in plan.unit(planned.reg)
            for user in program.users[member]
        }
        groups = filter(
            None, ([users[at] for at in group if at in users] for group in planned.groups)
        )
        placements = [
            Placement(group, _chain(program, plan, planned.reg, group[0], roots), plan.partners)
            for group in groups
        ]
        if placements and program.defs[planned.reg]:
            done.append(move(planned.reg, placements))
    return done


def _chain(
    program: Program, plan: Plan, reg: Reg, user: Instruction, roots: Collection[Reg]
) -> list[Reg]:
    chain = list(plan.unit(reg))
    for member in chain:
        for row in program.defs[member]:
            for slot, lanes in row.shape.reads:
                other = row.regs[slot]
                if other in plan.chained and other not in chain:
                    needed = lanes & program.registers.classes[other].lanes
                    if other in roots or needed & ~program.lanes_before(other, user.position):
                        chain += plan.unit(other)
    return chain


def measure(plan: Plan, original: Program) -> Effect:
    program = original.fork()
    moves = carry_out(plan, program, Rematerializer(program, plan.conventions).rematerialize)
    return effect_of(program, moves)


def find_unsafe_moves(plan: Plan, original: Program, subtarget: Subtarget) -> set[Reg]:
    """The registers whose moves get any finding from the checker."""
    program = original.fork()
    versions = Versions(original, program, subtarget)
    unsafe = set()

    def check(move: Move) -> None:
        if check_edit(versions, move.edit):
            unsafe.add(move.reg)

    carry_out(
        plan, program, Rematerializer(program, plan.conventions, listeners=[check]).rematerialize
    )
    return unsafe


def effect_of(program: Program, moves: Sequence[Move]) -> Effect:
    return Effect(
        pressures=program.pressures(),
        added_cost=sum(_added_cost(program, move) for move in moves),
        instructions=sum(len(move.edit.added) for move in moves),
    )


def _added_cost(program: Program, move: Move) -> int:
    """A move to a colder block earns no credit, or needless ones would look like gains."""

    def weighted(rows: list[Instruction]) -> int:
        return sum(issue_cost(program, [row]) * program.frequencies[row.block] for row in rows)

    return max(weighted(move.edit.added) - weighted(move.edit.removed), 0)


# How plans are ranked.


class Standing(NamedTuple):
    """Lower is better, field by field."""

    adds_a_spill: bool
    missing_waves: int
    excess: int
    added_cost: int
    instructions: int  # added or rewritten

    @property
    def shortfall(self) -> tuple[bool, int, int]:
        """What a plan is for, without its price."""
        return self.adds_a_spill, self.missing_waves, self.excess


class Yardstick(Struct, frozen=True):
    limits: Limits
    before: Sequence[Pressure]
    waves: int  # More count for nothing.
    budget: Budget  # likewise, to be further below it

    def standing(self, effect: Effect) -> Standing:
        return Standing(
            adds_a_spill=self._adds_a_spill(effect.pressures),
            missing_waves=max(self.waves - self.limits.occupancy(effect.pressures), 0),
            excess=self.budget.worst_excess(effect.pressures),
            added_cost=effect.added_cost,
            instructions=effect.instructions,
        )

    def _adds_a_spill(self, after: Sequence[Pressure]) -> bool:
        """In either bank, whatever it gains in the other."""
        allowed = self.limits.spill_budget
        return any(map(gt, allowed.worst_excesses(after), allowed.worst_excesses(self.before)))
