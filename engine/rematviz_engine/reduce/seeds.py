"""Which of the input's rows to start from: the fewest that could keep a claim, then more and more."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from itertools import count

import msgspec
from msgspec import Struct

from rematviz_engine.analysis.program import Program
from rematviz_engine.llvm.order import stretches
from rematviz_engine.mir.lexing import block_references
from rematviz_engine.mir.machine_function import LABEL, Instruction, Operand, Reg, position_of
from rematviz_engine.reduce.claim import Claim, users_for_form
from rematviz_engine.reduce.printer import anonymous_pieces
from rematviz_engine.reduce.sketch import (
    Block,
    Frame,
    Line,
    Mention,
    PhysicalRead,
    Role,
    Sketch,
    boundary,
    stand_in,
)
from rematviz_engine.remat.facts import MAX_LISTED
from rematviz_engine.target.registers import register_units

# Sketch a function from a few of its rows. Every block and edge stays, and so does each region's
# identity.

_MENTION_FLAGS = ("implicit-def", "implicit", "def", "undef", "internal", "early-clobber")
_NEEDS_LIVENESS = ("sgpr", "vgpr", "agpr", "vcc", "scc")


class Selection(Struct):
    real: set[Instruction] = msgspec.field(default_factory=set)
    ghosts: set[Instruction] = msgspec.field(
        default_factory=set
    )  # Of these, only the tracked operands stay.
    tracked: set[Reg] = msgspec.field(
        default_factory=set
    )  # Any other register is a new one in each row.
    pinned: set[Reg] = msgspec.field(default_factory=set)
    # Below each of these rows, a stand-in reads the inputs of some others that were live there.
    kept_alive: dict[Instruction, list[Instruction]] = {}


def everything(program: Program, pinned: set[Reg]) -> Selection:
    rows = {
        row for row in program.function.rows if row.shape is not LABEL and not row.shape.is_debug
    }
    return Selection(real=rows, tracked={reg for row in rows for reg in row.regs}, pinned=pinned)


class Projector:
    def __init__(self, program: Program, frame: Frame, llvm_major: int, *, is_dump: bool) -> None:
        self.program = program
        self._frame = frame
        self._llvm_major = llvm_major
        self._is_dump = is_dump
        self._stretches = stretches(program.function)
        self._unused = map(Reg, count(len(program.defs)))

    def project(self, selection: Selection) -> Sketch:
        by_block: dict[int, list[Instruction]] = {}
        for row in sorted(selection.real | selection.ghosts, key=position_of):
            by_block.setdefault(row.block, []).append(row)
        blocks = []
        for place, block in enumerate(self.program.function.blocks):
            lines = tuple(self._lines(by_block.get(place, []), selection))
            successors = self._taken_first(place)
            weights = dict(zip(block.successors, block.weights, strict=True))
            is_weighted = len(set(weights.values())) > 1
            blocks.append(
                Block(
                    place,
                    lines,
                    successors,
                    tuple(map(weights.__getitem__, successors)) * is_weighted,
                )
            )
        return Sketch(self._frame, tuple(blocks), frozenset(selection.pinned))

    def _taken_first(self, place: int) -> tuple[int, ...]:
        function = self.program.function
        block = function.blocks[place]
        successors = tuple(dict.fromkeys(block.successors))
        if len(successors) < 2:
            return successors
        branches = (
            row
            for row in function.rows[block.start : block.end]
            if "terminator" in row.shape.traits
        )
        taken = [number for row in branches for number in block_references(row.text)][:1]
        return tuple(sorted(successors, key=lambda each: function.blocks[each].number not in taken))

    def _lines(self, rows: list[Instruction], selection: Selection) -> Iterator[Line]:
        stretch = None  # that of the last line, unless that was a boundary
        for row in rows:
            real = self._real_line(row, selection) if row in selection.real else None
            line = real or self._ghost(row, selection)
            if line is None:
                continue
            own = self._stretches[int(row.position)]
            if stretch and stretch != own:
                yield boundary()
            is_boundary = bool(real) and row.shape.is_boundary
            if (
                is_boundary
                and stretch != own
                and self.program.regions.closed_by_or_holding(row.position)
            ):
                yield stand_in()
            yield line
            stretch = None if is_boundary else own
            if reads := self._live_inputs(selection.kept_alive.get(row, []), row):
                yield boundary()  # or a scheduler could end their lives above the row
                yield stand_in(reads)

    def _live_inputs(self, readers: list[Instruction], below: Instruction) -> tuple[Mention, ...]:
        written = {row.regs[slot] for row in readers for slot in row.shape.defs}
        reads = (
            self._mention(row.regs[slot], row.shape.slots[slot])
            for row in readers
            for slot, _ in row.shape.reads
        )
        live = (
            each for each in reads if self._is_live_after(each, below) and each.reg not in written
        )
        return tuple(dict.fromkeys(live))

    def _is_live_after(self, read: Mention, row: Instruction) -> bool:
        needed = read.lanes & self.program.registers.classes[read.reg].lanes
        return not needed & ~self.program.lanes_after(read.reg, row.position)

    def _real_line(self, row: Instruction, selection: Selection) -> Line | None:
        """None where it has no spelling, or the printer writes its like anyway."""
        shape = row.shape
        is_terminator = "terminator" in shape.traits
        is_final = is_terminator and "barrier" in shape.traits
        names_block = "%bb." in row.text and bool(block_references(row.text))
        if (names_block and (is_final or not is_terminator)) or (
            shape.opcode == "S_ENDPGM" and not row.regs
        ):
            return None
        pieces = anonymous_pieces(row, self._llvm_major, is_dump=self._is_dump)
        if pieces is None:
            return None
        new = {
            reg: next(self._unused)
            for reg in dict.fromkeys(row.regs)
            if reg not in selection.tracked
        }
        written = (
            register_units(operand.physical or "") for operand in shape.physical if operand.is_def
        )
        return Line(
            role=Role.BRANCH if names_block else Role.REAL,
            pieces=pieces,
            mentions=self._mentions(row, new),
            origin=row.position,
            physical_reads=tuple(self._physical_reads(row)),
            physical_writes=frozenset().union(*written),
            is_terminator=is_terminator,
            ends_function=is_final,
        )

    def _ghost(self, row: Instruction, selection: Selection) -> Line | None:
        mentions = (each for each in self._mentions(row, {}) if each.reg in selection.tracked)
        distinct = tuple(dict.fromkeys(each for each in mentions if "internal" not in each.flags))
        return stand_in(distinct) if distinct else None

    def _mentions(self, row: Instruction, new: Mapping[Reg, Reg]) -> tuple[Mention, ...]:
        operands = zip(row.regs, row.shape.slots, strict=True)
        return tuple(
            self._mention(reg, operand)._replace(reg=new.get(reg, reg)) for reg, operand in operands
        )

    def _mention(self, reg: Reg, operand: Operand) -> Mention:
        return Mention(
            reg=reg,
            register_class=self.program.registers.classes[reg].name,
            is_def=operand.is_def,
            flags=tuple(flag for flag in _MENTION_FLAGS if flag in operand.flags),
            sub_register=f".{operand.index.name}" if operand.index else "",
            lanes=operand.lanes,
        )

    def _physical_reads(self, row: Instruction) -> Iterator[PhysicalRead]:
        for operand in row.shape.physical:
            name = operand.physical or ""
            if operand.reads and name.startswith(_NEEDS_LIVENESS):
                writers = self.program.physical.writers(name)
                above = bisect_left(writers, row.position, key=position_of)
                is_local = above and writers[above - 1].block == row.block
                spelled = "vcc" if name == "vcc_lo" and operand.is_implicit else name
                yield PhysicalRead(spelled, writers[above - 1].position if is_local else None)


_MOST_REGISTERS = 3  # of those that could each show the claim
_MOST_GHOSTS = 200


class _Reach(Struct, frozen=True):
    users: int = MAX_LISTED
    has_real_users: bool = (
        True  # A compiler that lacks a user's opcode can still read its stand-in.
    )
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
    for reg in sorted(
        claim.registers, key=lambda reg: len(program.defs[reg]) + len(program.users[reg])
    ):
        if program.defs[reg]:
            kind = (
                program.defs[reg][0].shape.opcode,
                len(program.users[reg]) > 1,
                claim.is_moved_by_policy(reg),
            )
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
    return {
        *registers,
        *(row.regs[slot] for reg in registers for row in defs[reg] for slot, _ in row.shape.reads),
    }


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
        chain = [
            each
            for move in moves
            if move.reg == reg
            for each in move.chain
            if each < len(self._program.defs)
        ]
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
        for user in users.intersection(cited).difference(
            self._selection.kept_alive, self._program.defs[reg]
        ):
            self._selection.kept_alive[user] = self._program.defs[reg][:MAX_LISTED]
        other = rejection.evidence.other
        if (
            other
            and other.reg < len(self._program.defs)
            and rejection.reason.endswith("-is-marked")
        ):
            self._add_register(other.reg)

    def _scc_writer(self, reader: Instruction) -> list[Instruction]:
        if not any(
            operand.physical == "scc" and operand.reads for operand in reader.shape.physical
        ):
            return []
        return [
            row for row in self._program.physical.writers("scc") if row.position < reader.position
        ][-1:]
