"""Where can a lane be on, and what can have happened to it on the way?

Every operation on masks is bitwise, so one lane stands for all. Its state is its bit of EXEC and
of each mask that is followed. All states that it can reach are found, with every branch going both
ways and every unknown bit taking both values.

A *zone* is a run of instructions under one EXEC. It is named for the label or the writer of EXEC
above it.
"""

import re
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Iterator
from enum import Enum, auto
from functools import cached_property
from itertools import product
from typing import NamedTuple

from rematviz_engine.analysis.program import Program
from rematviz_engine.checker.state import writers_of
from rematviz_engine.mir.lexing import mask_literals
from rematviz_engine.mir.machine_function import Instruction, Position, Reg, position_of

# The instructions that compute EXEC, as operations on one lane's bit.

_Logic = Callable[[bool, bool], bool]


def _both(first: bool, second: bool) -> bool:
    return first and second


def _first(first: bool, second: bool) -> bool:
    return first


_LOGIC: dict[str, _Logic] = {
    "MOV": _first,
    "AND": _both,
    "OR": lambda first, second: first or second,
    "XOR": lambda first, second: first != second,
    "ANDN2": lambda first, second: first and not second,
    "ORN2": lambda first, second: first or not second,
}
_BITWISE = re.compile(
    rf"S_(?P<logic>{'|'.join(_LOGIC)})(?P<saves>_SAVEEXEC)?_B(?P<bits>32|64)(_term)?"
)
_ONLY_NARROWS = ("V_CMPX", "SI_KILL_", "SI_DEMOTE_")
_EXEC_NAMES = {32: ("exec_lo", "exec"), 64: ("exec",)}


class Bit(Enum):
    """An operand that is no virtual register."""

    EXEC = auto()
    OFF = auto()
    ON = auto()
    UNKNOWN = auto()


Source = Reg | Bit


class Assignment(NamedTuple):
    """An instruction's assignments all read before any of them writes."""

    result: Source
    logic: _Logic = _first
    sources: tuple[Source, Source] = (Bit.UNKNOWN, Bit.OFF)


class Masks:
    """The instructions that write EXEC, or a mask that flows into it."""

    def __init__(self, program: Program, wave_size: int) -> None:
        self._program = program
        self._wave_size = wave_size
        self.exec_writers = writers_of(program, "exec")
        self._writes_exec = set(self.exec_writers)
        self.followed: set[Reg] = set()
        self.assignments: dict[Instruction, list[Assignment]] = {}
        pending = list(self.exec_writers)
        for row in pending:
            if row not in self.assignments:
                self.assignments[row] = self._read(row)
                for reg in self._worth_following(row):
                    self.followed.add(reg)
                    pending += program.defs[reg]

    def _worth_following(self, row: Instruction) -> set[Reg]:
        """A branch's condition is not: whatever it is, the lane may go either way."""
        regs: set[Reg] = set()
        for assignment in self.assignments[row]:
            sources = [source for source in assignment.sources if not isinstance(source, Bit)]
            holds_exec = Bit.EXEC in assignment.sources or any(map(self._is_saved_exec, sources))
            regs.update(
                filter(self._is_saved_exec, sources)
                if assignment.logic is _both and holds_exec
                else sources
            )
        return regs - self.followed

    def _is_saved_exec(self, reg: Reg) -> bool:
        opcodes = (row.shape.opcode for row in self._program.defs[reg])
        return any(
            opcode.startswith(("COPY", "S_MOV_")) or "_SAVEEXEC_" in opcode for opcode in opcodes
        )

    def _read(self, row: Instruction) -> list[Assignment]:
        """Whatever it writes is unknown, unless its opcode says otherwise."""
        results: list[Source] = [row.regs[slot] for slot in row.shape.defs]
        if row in self._writes_exec:
            results.append(Bit.EXEC)
        known = {assignment.result: assignment for assignment in self._understand(row)}
        return [known.get(result, Assignment(result)) for result in results]

    def _understand(self, row: Instruction) -> list[Assignment]:
        opcode = row.shape.opcode
        if row.shape.members:
            return []
        result, first, second = (self._operand(row, number) for number in range(3))
        if opcode.startswith(_ONLY_NARROWS):
            return [Assignment(Bit.EXEC, _both, (Bit.EXEC, Bit.UNKNOWN))]
        if opcode.startswith("V_CMP_"):
            return [Assignment(result, _both, (Bit.EXEC, Bit.UNKNOWN))]
        if result is Bit.UNKNOWN and row.shape.writes_exec and "_SAVEEXEC_" not in opcode:
            return []
        if (
            opcode == "COPY"
        ):  # One that saves EXEC claims to write it, only so as to stay in its place.
            stays = Assignment(Bit.EXEC, _first, (Bit.EXEC, Bit.OFF))
            return [stays, Assignment(result, _first, (first, Bit.OFF))]
        bitwise = _BITWISE.fullmatch(opcode)
        if not bitwise or int(bitwise["bits"]) < self._wave_size:
            return []
        logic = _LOGIC[bitwise["logic"]]
        if bitwise["saves"]:
            return [
                Assignment(result, _first, (Bit.EXEC, Bit.OFF)),
                Assignment(Bit.EXEC, logic, (first, Bit.EXEC)),
            ]
        return [Assignment(result, logic, (first, Bit.OFF if logic is _first else second))]

    def _operand(self, row: Instruction, number: int) -> Source:
        for slot, operand in enumerate(row.shape.slots):
            if operand.number == number:
                is_whole = not (operand.index or operand.is_undef or operand.is_implicit)
                return row.regs[slot] if is_whole else Bit.UNKNOWN
        for operand in row.shape.physical:
            if operand.number == number:
                is_exec = (
                    operand.physical in _EXEC_NAMES[self._wave_size] and not operand.is_implicit
                )
                return Bit.EXEC if is_exec else Bit.UNKNOWN
        written = (
            mask_literals(row.text).partition(row.shape.opcode)[2].split(",")[number - 1 : number]
        )
        return {"0": Bit.OFF, "-1": Bit.ON}.get("".join(written).strip(), Bit.UNKNOWN)


_MOST_STATES = 256  # in one zone. Past that, what is known of the masks is dropped.

Zone = Position


class Mark(Enum):
    """What a question notes of the lane, with respect to one def."""

    MISSED = auto()  # It was off when the def ran.
    WRITTEN = auto()
    STALE = auto()  # It was written, and then an input changed in it.


class Lane(NamedTuple):
    is_on: bool
    bits: frozenset[tuple[Reg, bool]]  # Those that are left out are unknown.
    mark: Mark = Mark.MISSED


class Writer(NamedTuple):
    row: Instruction
    reaches_lanes_that_are_off: bool


_Sightings = dict[Zone, set[tuple[bool, Mark]]]
_Effect = Callable[[Zone, Lane], Lane]


class Divergence:
    """Of the unedited program. Each answer is about the lanes that can exist, and may name too many."""

    def __init__(self, program: Program, wave_size: int) -> None:
        self._program = program
        self._wave_size = wave_size
        self._since_latest_run: dict[Zone, _Sightings] = {}
        self._staleness: dict[object, _Sightings] = {}
        self._steps: dict[Zone, list[Instruction]] = {}

    @cached_property
    def _masks(self) -> Masks:
        return Masks(self._program, self._wave_size)

    @property
    def exec_writers(self) -> list[Instruction]:
        return self._masks.exec_writers

    @cached_property
    def _exec_writer_positions(self) -> list[Position]:
        return list(map(position_of, self.exec_writers))

    def zone(self, row: Instruction) -> Zone:
        writers = self._exec_writer_positions
        above = bisect_left(writers, row.position)
        start = self._program.function.blocks[row.block].start
        return max(start, writers[above - 1]) if above else start

    def gains_lanes(self, first: Instruction, second: Instruction) -> bool:
        """Whether a lane can be on at the second that was off when the first last ran."""
        return (True, Mark.MISSED) in self._compare(first, second)

    def loses_lanes(self, first: Instruction, second: Instruction) -> bool:
        """Whether a lane can be off at the second that was on when the first last ran."""
        return (False, Mark.WRITTEN) in self._compare(first, second)

    def can_be_stale(
        self, definition: Instruction, writers: Collection[Writer], place: Instruction
    ) -> bool:
        """Whether a lane can be on at `place` in which one of `writers` has run since the def last
        wrote it.

        A writer between the def's latest run and `place` is not this method's to find.
        """
        home = self.zone(definition)
        above = [
            each
            for each in writers
            if self.zone(each.row) == home and each.row.position < definition.position
        ]
        hits_all_above = any(each.reaches_lanes_that_are_off for each in above)
        later = frozenset(
            (self.zone(row), hits_all)
            for row, hits_all in writers
            if Writer(row, hits_all) not in above
        )

        def enter(zone: Zone, lane: Lane) -> Lane:
            if zone != home:
                return lane
            return lane._replace(mark=Mark.WRITTEN) if lane.is_on else _spoilt(lane, hits_all_above)

        def leave(zone: Zone, lane: Lane) -> Lane:
            return _spoilt(lane, (zone, True) in later or (lane.is_on and (zone, False) in later))

        question = (home, hits_all_above, later)
        if question not in self._staleness:
            self._staleness[question] = self._follow_from(home, enter, leave)
        return (True, Mark.STALE) in self._staleness[question].get(self.zone(place), ())

    def _compare(self, first: Instruction, second: Instruction) -> Collection[tuple[bool, Mark]]:
        home = self.zone(first)
        if not self.exec_writers or (
            home == self.zone(second) and first.position <= second.position
        ):
            return ()

        def enter(zone: Zone, lane: Lane) -> Lane:
            return (
                lane._replace(mark=Mark.WRITTEN if lane.is_on else Mark.MISSED)
                if zone == home
                else lane
            )

        if home == self.zone(second):  # It is reached from the run before, round a cycle.
            return list(product((False, True), Mark))
        if home not in self._since_latest_run:
            self._since_latest_run[home] = self._follow_from(home, enter, _unchanged)
        return self._since_latest_run[home].get(self.zone(second), ())

    @cached_property
    def _reachable(self) -> dict[Zone, set[Lane]]:
        entry = self._program.function.blocks[0].start
        return self._follow(
            entry, [Lane(is_on, frozenset()) for is_on in (False, True)], _unchanged, _unchanged
        )

    def _follow_from(self, start: Zone, enter: _Effect, leave: _Effect) -> _Sightings:
        reached = self._follow(start, self._reachable.get(start, ()), enter, leave)
        return {
            zone: {(lane.is_on, lane.mark) for lane in lanes} for zone, lanes in reached.items()
        }

    def _follow(
        self, start: Zone, lanes: Iterable[Lane], enter: _Effect, leave: _Effect
    ) -> dict[Zone, set[Lane]]:
        """The states at the top of each zone, once it has been entered."""
        reached: dict[Zone, set[Lane]] = {}
        pending = [(start, lane) for lane in lanes]
        while pending:
            zone, arriving = pending.pop()
            known = reached.setdefault(zone, set())
            lane = enter(zone, self._without_dead_masks(zone, arriving))
            if lane not in known and len(known) >= _MOST_STATES:
                lane = lane._replace(bits=frozenset())
            if lane not in known:
                known.add(lane)
                pending += product(self._successors(zone), self._through(zone, leave(zone, lane)))
        return reached

    def _without_dead_masks(self, zone: Zone, lane: Lane) -> Lane:
        return lane._replace(
            bits=frozenset(bit for bit in lane.bits if self._program.lanes_after(bit[0], zone))
        )

    def _closer(self, zone: Zone) -> Instruction | None:
        """The writer of EXEC that ends a zone, unless its block's end does."""
        below = bisect_left(self.exec_writers, zone + 1, key=position_of)
        block = self._program.function.rows[int(zone)].block
        return next(
            (row for row in self.exec_writers[below : below + 1] if row.block == block), None
        )

    def _successors(self, zone: Zone) -> list[Zone]:
        if closer := self._closer(zone):
            return [closer.position]
        blocks = self._program.function.blocks
        return [
            blocks[place].start
            for place in blocks[self._program.function.rows[int(zone)].block].successors
        ]

    @cached_property
    def _mask_writers(self) -> list[Instruction]:
        return sorted(self._masks.assignments, key=position_of)

    def _through(self, zone: Zone, lane: Lane) -> set[Lane]:
        if zone not in self._steps:
            closer = self._closer(zone)
            block = self._program.function.blocks[self._program.function.rows[int(zone)].block]
            first = bisect_left(self._mask_writers, zone + 1, key=position_of)
            stop = bisect_left(
                self._mask_writers, closer.position + 1 if closer else block.end, key=position_of
            )
            self._steps[zone] = self._mask_writers[first:stop]
        lanes = {lane}
        for row in self._steps[zone]:
            lanes = {
                after
                for each in lanes
                for after in self._assign(self._masks.assignments[row], each)
            }
            if len(lanes) > _MOST_STATES:
                lanes = {each._replace(bits=frozenset()) for each in lanes}
        return lanes

    def _assign(self, assignments: list[Assignment], lane: Lane) -> Iterator[Lane]:
        before: dict[Source, bool] = {Bit.EXEC: lane.is_on, Bit.OFF: False, Bit.ON: True}
        before.update(lane.bits)
        kept = [
            each
            for each in assignments
            if each.result is Bit.EXEC or each.result in self._masks.followed
        ]
        for values in product(*(_possible_values(each, before) for each in kept)):
            after: dict[Source, bool | None] = {**before}
            after.update(zip((each.result for each in kept), values, strict=True))
            bits = (
                (reg, value)
                for reg, value in after.items()
                if not isinstance(reg, Bit) and value is not None
            )
            yield Lane(bool(after[Bit.EXEC]), frozenset(bits), lane.mark)


def _possible_values(assignment: Assignment, bits: dict[Source, bool]) -> Collection[bool | None]:
    """None stands for a mask that stays unknown, as nothing that is known bears on it."""
    choices = ([bits[source]] if source in bits else [False, True] for source in assignment.sources)
    values = {assignment.logic(first, second) for first, second in product(*choices)}
    is_related = any(
        source in bits and source not in (Bit.OFF, Bit.ON) for source in assignment.sources
    )
    return values if len(values) == 1 or is_related or assignment.result is Bit.EXEC else [None]


def _spoilt(lane: Lane, is_hit: bool) -> Lane:
    return lane._replace(mark=Mark.STALE) if is_hit and lane.mark is Mark.WRITTEN else lane


def _unchanged(zone: Zone, lane: Lane) -> Lane:
    return lane
