"""Lane liveness of one virtual register, from its defs and users (LLVM's `LiveIntervalCalc`).

A lane is live where some path reaches a read of it with no def of it, and no `undef` def of another
lane, on the way. `dead` and `killed` flags play no part. A PHI reads each input at the bottom of
its predecessor.
"""

import re
from bisect import bisect_left
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from msgspec import Struct

from rematviz_engine.analysis.cfg import BlockRun, ControlFlow
from rematviz_engine.analysis.live_range import Segment, merge_lanes
from rematviz_engine.analysis.partial_lanes import UNDEFINED, LiveBlocks, resolve_partial_lane
from rematviz_engine.mir.lexing import block_references
from rematviz_engine.mir.machine_function import Instruction, Position, Reg, position_of
from rematviz_engine.target.registers import NO_LANES, LaneMask

_MARKED_RUN = re.compile(b"\1+")
_MEMO_SIZE = 20_000
_LONGEST_PATTERN = 32  # mentions


class Event(Struct, order=True, gc=False):
    """What one instruction does to the lanes of a register. Its reads come first."""

    position: Position
    block: int
    read: LaneMask
    defined: LaneMask = NO_LANES
    undefined: LaneMask = NO_LANES


class _Reach(NamedTuple):
    """What a walk up the graph, from a lane's reads to its writes, comes upon."""

    through: list[BlockRun]
    sources: list[int]  # the blocks with a write, where it stops
    meets_top: bool  # whether some path has no write at all


class _Solved(NamedTuple):
    """The answer for one register, which holds for any that is mentioned alike."""

    mentioned_at: list[Position]
    segments: list[Segment]
    is_irregular: bool

    @property
    def stays_between_mentions(self) -> bool:
        first, last = self.mentioned_at[0], self.mentioned_at[-1]
        return not self.is_irregular and all(
            first <= start and end <= last for start, end, _ in self.segments
        )

    def moved_to(self, mentions: list[Instruction]) -> list[Segment]:
        positions = dict(zip(self.mentioned_at, map(position_of, mentions), strict=True))
        move = positions.get  # The edges of blocks stay where they are.
        return [(move(start, start), move(end, end), lanes) for start, end, lanes in self.segments]


def unbroken_range(
    full: LaneMask, defs: Sequence[Instruction], users: Sequence[Instruction]
) -> list[Segment] | None:
    """A shortcut for a register that is only read and written whole, as most are.

    It has one segment if it stays in one block and each def but the first is a user too. None if
    the range may be otherwise.
    """
    if not users:
        return None
    first = defs[0]
    last = users[-1]
    if last.block != first.block or users[0].position <= first.position:
        return None
    if len(defs) > 1:
        is_last_def_read = defs[-1].position < last.position
        if not is_last_def_read or not set(users).issuperset(defs[1:]):
            return None
    return [(first.position, last.position, full)]


class LivenessSolver:
    def __init__(self, flow: ControlFlow) -> None:
        self.flow = flow
        self.blocks = flow.blocks
        self.irregular: set[Reg] = set()  # read where some path has not defined them
        self._tops = [place for place, block in enumerate(flow.blocks) if not block.predecessors]
        self._places = {block.number: place for place, block in enumerate(flow.blocks)}
        self._reaches: dict[Hashable, _Reach] = {}
        self._patterns: dict[Hashable, _Solved] = {}

    def live_range(
        self, reg: Reg, full: LaneMask, defs: Sequence[Instruction], users: Sequence[Instruction]
    ) -> list[Segment]:
        """Registers mentioned alike differ only in their ends: solve one. Where it leaves its block, blocks count."""
        mentions = sorted({*defs, *users}, key=position_of)
        if len(mentions) > _LONGEST_PATTERN:
            return self._solve(reg, full, mentions)
        is_reg = reg.__eq__
        pattern = (full, *[(row.shape, *map(is_reg, row.regs)) for row in mentions])
        placed = (pattern, *[row.block for row in mentions])
        is_in_one_block = bool(mentions) and mentions[0].block == mentions[-1].block
        if solved := (is_in_one_block and self._patterns.get(pattern)) or self._patterns.get(
            placed
        ):
            if solved.is_irregular:
                self.irregular.add(reg)
            return solved.moved_to(mentions)
        was_irregular = reg in self.irregular
        segments = self._solve(reg, full, mentions)
        # A pattern does not say which blocks a PHI names.
        is_reusable = not was_irregular and not any(row.shape.is_phi for row in mentions)
        if is_reusable and len(self._patterns) < _MEMO_SIZE:
            positions = list(map(position_of, mentions))
            solved = _Solved(positions, segments, reg in self.irregular)
            self._patterns[
                pattern if is_in_one_block and solved.stays_between_mentions else placed
            ] = solved
        return segments

    def _solve(self, reg: Reg, full: LaneMask, mentions: list[Instruction]) -> list[Segment]:
        events = self._events(reg, full, mentions)
        groups = _lane_groups(events, full)
        if len(groups) == 1:
            segments = self._segments(reg, events, groups[0])
            return segments if len(segments) == 1 else merge_lanes(segments)
        segments = []
        for lanes, its_events in _events_by_group(events, groups).items():
            segments += self._segments(reg, its_events, lanes)
        return merge_lanes(segments)

    def _events(self, reg: Reg, full: LaneMask, mentions: list[Instruction]) -> list[Event]:
        events: list[Event] = []
        for row in mentions:
            shape = row.shape
            read = NO_LANES
            defined = NO_LANES
            undefined = NO_LANES
            if shape.is_phi:
                events += self._phi_reads(reg, full, row)
            else:
                read = row.read_lanes(reg) & full
            for slot, lanes in shape.def_lanes:
                if row.regs[slot] == reg:
                    defined |= lanes & full
                    if shape.slots[slot].is_undef:
                        undefined = full
            events.append(Event(row.position, row.block, read, defined, undefined & ~defined))
        events.sort()
        return events

    def _phi_reads(self, reg: Reg, full: LaneMask, phi: Instruction) -> list[Event]:
        sources = dict(zip(phi.shape.uses, block_references(phi.text), strict=False))
        events = []
        for slot, lanes in phi.shape.reads:
            if phi.regs[slot] == reg and slot in sources:
                place = self._places[sources[slot]]
                events.append(Event(self.blocks[place].end, place, read=lanes & full))
        return events

    def _segments(self, reg: Reg, events: list[Event], lanes: LaneMask) -> list[Segment]:
        """For one group of lanes."""
        ends: dict[Position, Position] = {}  # from a def, or a block's top, to its last read
        exposed: dict[int, Position] = {}  # each block's last read above any write in it
        final: dict[int, Position] = {}  # each block's last def, or UNDEFINED
        for event in events:
            if event.read & lanes:
                source = final.get(event.block)
                if source is None:
                    exposed[event.block] = event.position
                elif source != UNDEFINED:
                    ends[source] = event.position
            if event.defined & lanes:
                final[event.block] = event.position
            elif event.undefined & lanes:
                final[event.block] = UNDEFINED
        if exposed:
            live = self._live_blocks(final, exposed)
            if live is None:
                self.irregular.add(reg)
                live = self._live_blocks_of_irregular(events, lanes, final, exposed)
            self._extend_across_blocks(ends, final, live)
        return [(start, end, lanes) for start, end in ends.items()]

    def _live_blocks(
        self, final: dict[int, Position], exposed: dict[int, Position]
    ) -> LiveBlocks | None:
        """None if some path to a read leaves the lanes undefined."""
        key = (tuple(final), self.flow.stand_ins(exposed, final))
        reach = self._reaches.get(key)
        if reach is None:
            if len(self._reaches) > _MEMO_SIZE:
                self._reaches.clear()
            reach = self._walk_up(final, exposed)
            self._reaches[key] = reach
        if reach.meets_top or any(final[block] == UNDEFINED for block in reach.sources):
            return None
        return LiveBlocks(reach.through, reach.sources, exposed)

    def _walk_up(self, final: dict[int, Position], exposed: dict[int, Position]) -> _Reach:
        marks = self.flow.left_on_the_way(exposed, final)
        sources = [block for block in final if marks[block]]
        for block in sources:
            marks[block] = 0
        meets_top = any(marks[top] or top in exposed for top in self._tops)
        # Most ranges are short, and `find` skips the rest quicker than the pattern would.
        runs = _MARKED_RUN.finditer(marks, marks.find(1), marks.rfind(1) + 1)
        return _Reach([run.span() for run in runs], sources, meets_top)

    def _live_blocks_of_irregular(
        self,
        events: list[Event],
        lanes: LaneMask,
        final: dict[int, Position],
        exposed: dict[int, Position],
    ) -> LiveBlocks:
        defining = {event.block for event in events if event.defined & lanes}
        has_undefined = any(event.undefined & lanes for event in events)
        return resolve_partial_lane(self.flow, final, exposed, defining, has_undefined)

    def _extend_across_blocks(
        self, ends: dict[Position, Position], final: dict[int, Position], live: LiveBlocks
    ) -> None:
        blocks = self.blocks
        for block in live.sources:
            ends[final[block]] = blocks[block].end
        for block, read in live.reads.items():
            if not _is_in_runs(block, live.through):
                ends[blocks[block].start] = read
        for first, stop in live.through:
            ends[blocks[first].start] = blocks[stop - 1].end


def _is_in_runs(block: int, runs: list[BlockRun]) -> bool:
    started = bisect_left(runs, (block + 1,))
    if not started:
        return False
    _, stop = runs[started - 1]
    return block < stop


def _lane_groups(events: list[Event], full: LaneMask) -> list[LaneMask]:
    """Split the defined lanes into groups that every operand treats alike (LLVM's sub-ranges)."""
    written = NO_LANES
    masks = set()
    for event in events:
        written |= event.defined
        masks.add(event.read)
        masks.add(event.defined)
    groups = [written] if written else []
    for mask in masks - {NO_LANES, full}:
        groups = [part for group in groups for part in (group & mask, group & ~mask) if part]
    return groups


def _events_by_group(events: list[Event], groups: list[LaneMask]) -> dict[LaneMask, list[Event]]:
    by_group: dict[LaneMask, list[Event]] = {lanes: [] for lanes in groups}
    receivers: dict[LaneMask, list[list[Event]]] = {}  # A wide register has many groups, few masks.
    for event in events:
        touched = event.read | event.defined | event.undefined
        if touched not in receivers:
            receivers[touched] = [found for lanes, found in by_group.items() if lanes & touched]
        for found in receivers[touched]:
            found.append(event)
    return by_group
