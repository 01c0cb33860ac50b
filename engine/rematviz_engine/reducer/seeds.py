"""Which of the input's rows to start from: the fewest that could keep a claim, then more and more."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rematviz_engine.mir.machine_function import Instruction, Reg
from rematviz_engine.reducer.claim import Claim
from rematviz_engine.reducer.form import users_for_form
from rematviz_engine.reducer.projection import Selection
from rematviz_engine.remat.facts import MAX_LISTED

_MOST_REGISTERS = 3  # of those that could each show the claim
_MOST_GHOSTS = 200


@dataclass(frozen=True, slots=True)
class _Reach:
    users: int = MAX_LISTED
    has_real_users: bool = True  # A compiler that lacks a user's opcode can still read its stand-in.
    depth: int = 0  # to which the inputs have their own defs
    follows_inputs: bool = False  # to wherever else they are read


_REACHES = (
    _Reach(users=1),
    _Reach(),
    _Reach(users=1, has_real_users=False),
    _Reach(depth=1),
    _Reach(follows_inputs=True),
    _Reach(depth=4),
)


def seeds(claim: Claim) -> Iterator[tuple[Reg, Selection]]:
    """Each with the register that it is built around."""
    firsts = _unlike(claim)
    groups = [[reg] for reg in firsts]
    if claim.is_disagreement:
        groups += [[reg, rival] for reg in firsts[:1] for rival in _rivals(claim, reg)]
    seen = []
    for reach in _REACHES:
        for group in groups:
            selection = _Gatherer(claim, reach).gather(group)
            if selection not in seen:
                seen.append(selection)
                yield group[0], selection


def _unlike(claim: Claim) -> list[Reg]:
    """A few that differ in their opcode, or in having one user. The simplest come first."""
    program = claim.original.stage.given.program
    kinds: dict[object, Reg] = {}
    for reg in sorted(claim.registers, key=lambda reg: len(program.defs[reg]) + len(program.users[reg])):
        if program.defs[reg]:
            kind = program.defs[reg][0].shape.opcode, len(program.users[reg]) > 1, claim.is_moved_by_policy(reg)
            kinds.setdefault(kind, reg)
    return list(kinds.values())[:_MOST_REGISTERS]


def _rivals(claim: Claim, reg: Reg) -> list[Reg]:
    """A register may stay only because another goes in its place: the first or the last that the other side moves."""
    original = claim.original
    classes = original.stage.program.registers.classes
    by_compiler = original.agreement.outcome.moved if original.agreement else ()
    moved = by_compiler if claim.is_moved_by_policy(reg) else original.stage.moved
    alike = [each for each in moved if classes[each].bank is classes[reg].bank]
    return list(dict.fromkeys(alike[:1] + alike[-1:]))


def pinned_by(claim: Claim, registers: Sequence[Reg]) -> set[Reg]:
    """Those registers, and their inputs."""
    defs = claim.original.stage.given.program.defs
    return {*registers, *(row.regs[slot] for reg in registers for row in defs[reg] for slot, _ in row.shape.reads)}


class _Gatherer:
    def __init__(self, claim: Claim, reach: _Reach) -> None:
        self._claim = claim
        self._reach = reach
        self._program = claim.original.stage.given.program
        self._selection = Selection()

    def gather(self, registers: Sequence[Reg]) -> Selection:
        selection = self._selection
        selection.pinned = pinned_by(self._claim, registers)
        for reg in registers:
            self._add_register(reg)
            self._add_evidence(reg)
        selection.ghosts -= selection.real
        return selection

    def _add_register(self, reg: Reg) -> None:
        selection = self._selection
        moves = self._claim.original.stage.moves
        chain = [each for move in moves if move.reg == reg for each in move.chain if each < len(self._program.defs)]
        defs = [row for each in (reg, *chain) for row in self._add_defs(each, self._reach.depth)]
        users = self._far_users_first(reg)[: self._reach.users]
        if self._claim.form(reg):
            users = list(dict.fromkeys([*users_for_form(self._program, reg), *users[1:]]))
        (selection.real if self._reach.has_real_users else selection.ghosts).update(users)
        for user in set(users).difference(defs):
            selection.kept_alive[user] = [*selection.kept_alive.get(user, []), *defs]

    def _add_defs(self, reg: Reg, depth: int) -> list[Instruction]:
        """Returns them, with those of its inputs down to `depth`."""
        selection = self._selection
        defs = self._program.defs[reg]
        real = [row for row in defs[:MAX_LISTED] if row not in selection.real]
        selection.tracked.add(reg)
        selection.real.update(real)
        selection.ghosts.update(defs)
        added = defs[:MAX_LISTED]
        for each in dict.fromkeys(row.regs[slot] for row in real for slot, _ in row.shape.reads):
            selection.tracked.add(each)
            selection.ghosts.update(self._program.defs[each])
            if self._reach.follows_inputs:
                selection.ghosts.update(self._program.users[each][-_MOST_GHOSTS:])
            if depth and each != reg and len(selection.real) < _MOST_GHOSTS:
                added += self._add_defs(each, depth - 1)
        return added

    def _far_users_first(self, reg: Reg) -> list[Instruction]:
        """Only one outside the def's region can make a move worth while."""
        regions = self._program.regions
        homes = {regions.closed_by_or_holding(row.position) for row in self._program.defs[reg]}
        users = (row for row in self._program.users[reg] if not row.def_lanes(reg))
        return sorted(users, key=lambda row: regions.closed_by_or_holding(row.position) in homes)

    def _add_evidence(self, reg: Reg) -> None:
        rejection = self._claim.original.rejection(reg)
        if rejection is None:
            return
        rows = self._program.function.rows
        cited = [rows[int(at)] for at in rejection.evidence.rows if at == int(at)]
        self._selection.real.update(cited, *map(self._scc_writer, cited))
        users = set(self._program.users[reg])
        for user in users.intersection(cited).difference(self._selection.kept_alive, self._program.defs[reg]):
            self._selection.kept_alive[user] = self._program.defs[reg][:MAX_LISTED]
        other = rejection.evidence.other
        if other and other.reg < len(self._program.defs) and rejection.reason.endswith("-is-marked"):
            self._add_register(other.reg)

    def _scc_writer(self, reader: Instruction) -> list[Instruction]:
        if not any(operand.physical == "scc" and operand.reads for operand in reader.shape.physical):
            return []
        return [row for row in self._program.physical.writers("scc") if row.position < reader.position][-1:]
