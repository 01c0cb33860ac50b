"""Lane liveness of one virtual register, from its defs and users.

A lane is live where some path reaches a read of it with no def of it, and no `undef` def of another lane, on the
way. `dead` and `killed` flags play no part. A PHI reads each input at the bottom of its predecessor.
"""

import re
from bisect import bisect_left
from collections.abc import Sequence

from rematviz_engine.analysis.cfg import ControlFlow
from rematviz_engine.analysis.live_range import Segment, merge_lanes
from rematviz_engine.analysis.partial_lanes import UNDEFINED, resolve_partial_lane
from rematviz_engine.mir.lexing import block_references
from rematviz_engine.mir.machine_function import Instruction, Position, Reg, position_of

_RUN = re.compile(b"\1+")
_MEMO_SIZE = 20_000
_LONGEST_PATTERN = 32

Event = tuple[Position, int, int, int, int]  # position, block, lanes read, defined, made undefined
_Reach = tuple[list[tuple[int, int]], list[int], bool]
_Solved = tuple[list[Position], list[Segment], bool]  # a register's mentions, its live range, whether it is irregular


def unbroken_range(full: int, defs: Sequence[Instruction], users: Sequence[Instruction]) -> list[Segment] | None:
    """Most registers are read and written whole, in one block, and any def but the first is a user too.

    The caller knows that the users follow the first def in its block. None if the range may have a gap.
    """
    if len(defs) > 1 and (defs[-1].position >= users[-1].position or not set(users).issuperset(defs[1:])):
        return None
    return [(defs[0].position, users[-1].position, full)]


class LivenessSolver:
    def __init__(self, flow: ControlFlow) -> None:
        self.flow = flow
        self.blocks = flow.blocks
        self._roots = [place for place, predecessors in enumerate(flow.predecessors) if not predecessors]
        self._places = {block.number: place for place, block in enumerate(flow.blocks)}
        self._memo: dict[tuple[tuple[int, ...], tuple[int, ...]], _Reach] = {}
        self._patterns: dict[tuple[object, ...], _Solved] = {}
        self.irregular: set[Reg] = set()  # read where some path has not defined them

    def live_range(
        self, reg: Reg, full: int, defs: Sequence[Instruction], users: Sequence[Instruction]
    ) -> list[Segment]:
        """Registers that are mentioned alike in the same blocks have the same range but for its ends: solve one."""
        mentions = sorted({*defs, *users}, key=position_of)
        if len(mentions) > _LONGEST_PATTERN:
            return self._solve(reg, full, mentions)
        is_it = reg.__eq__
        pattern = (full, *[(row.block, row.shape, *map(is_it, row.regs)) for row in mentions])
        if solved := self._patterns.get(pattern):
            positions, segments, is_irregular = solved
            if is_irregular:
                self.irregular.add(reg)
            moved = dict(zip(positions, map(position_of, mentions), strict=True)).get
            return [(moved(start, start), moved(end, end), lanes) for start, end, lanes in segments]
        was_irregular, segments = reg in self.irregular, self._solve(reg, full, mentions)
        if len(self._patterns) < _MEMO_SIZE and not was_irregular and not any(row.shape.is_phi for row in mentions):
            self._patterns[pattern] = (list(map(position_of, mentions)), segments, reg in self.irregular)
        return segments

    def _events(self, reg: Reg, full: int, mentions: list[Instruction]) -> list[Event]:
        events: list[Event] = []
        for instruction in mentions:
            shape, regs = instruction.shape, instruction.regs
            read = defined = undefined = 0
            if shape.is_phi:
                events += self._phi_reads(reg, full, instruction)
            else:
                for slot, lanes in shape.reads:
                    if regs[slot] == reg:
                        read |= lanes & full
            for slot in shape.defs:
                if regs[slot] == reg:
                    operand = shape.slots[slot]
                    defined |= operand.lanes & full
                    undefined = full if operand.is_undef else undefined
            events.append((instruction.position, instruction.block, read, defined, undefined & ~defined))
        events.sort()
        return events

    def _phi_reads(self, reg: Reg, full: int, phi: Instruction) -> list[Event]:
        sources = dict(zip(phi.shape.uses, block_references(phi.text), strict=False))
        read = [
            (self._places[sources[slot]], lanes)
            for slot, lanes in phi.shape.reads
            if phi.regs[slot] == reg and slot in sources
        ]
        return [(self.blocks[place].end, place, lanes & full, 0, 0) for place, lanes in read]

    def _solve(self, reg: Reg, full: int, mentions: list[Instruction]) -> list[Segment]:
        events = self._events(reg, full, mentions)
        written, masks = 0, set()
        for _, _, read, defined, _ in events:
            written |= defined
            masks.add(read)
            masks.add(defined)
        groups = [written] if written else []
        for mask in masks - {0, full}:
            groups = [part for group in groups for part in (group & mask, group & ~mask) if part]
        if len(groups) == 1:
            segments = self._segments(reg, events, written)
            return segments if len(segments) == 1 else merge_lanes(segments)
        own_events: dict[int, list[Event]] = {lanes: [] for lanes in groups}
        receivers: dict[int, list[list[Event]]] = {}
        for event in events:
            touched = event[2] | event[3] | event[4]
            if touched not in receivers:
                receivers[touched] = [found for lanes, found in own_events.items() if lanes & touched]
            for found in receivers[touched]:
                found.append(event)
        return merge_lanes(
            [segment for lanes, found in own_events.items() for segment in self._segments(reg, found, lanes)]
        )

    def _segments(self, reg: Reg, events: list[Event], lanes: int) -> list[Segment]:
        """For lanes that every operand treats alike."""
        ends: dict[Position, Position] = {}  # from a def, or a block's top, to the last read after it
        exposed: dict[int, Position] = {}  # the last read of each block that comes before any write in it
        final: dict[int, Position] = {}  # each block's last def, or UNDEFINED
        for position, block, read, defined, undefined in events:
            if read & lanes:
                source = final.get(block)
                if source is None:
                    exposed[block] = position
                elif source != UNDEFINED:
                    ends[source] = position
            if defined & lanes:
                final[block] = position
            elif undefined & lanes:
                final[block] = UNDEFINED
        if exposed:
            runs, sources, reaches_top = self._reach(final, exposed)
            if reaches_top or any(final[block] == UNDEFINED for block in sources):
                self.irregular.add(reg)
                has_undefined = any(event[4] & lanes for event in events)
                defining = {event[1] for event in events if event[3] & lanes}
                runs, sources, exposed = resolve_partial_lane(self.flow, final, exposed, defining, has_undefined)
            blocks = self.blocks
            for block in sources:
                ends[final[block]] = blocks[block].end
            for block, position in exposed.items():
                run = bisect_left(runs, (block + 1,))
                if not run or runs[run - 1][1] <= block:
                    ends[blocks[block].start] = position
            for first, stop in runs:
                ends[blocks[first].start] = blocks[stop - 1].end
        return [(start, end, lanes) for start, end in ends.items()]

    def _reach(self, final: dict[int, Position], exposed: dict[int, Position]) -> _Reach:
        """Runs of blocks passed through, the writing blocks met, and whether a path had no write at all."""
        key = (tuple(final), tuple(exposed))
        if key not in self._memo:
            marks = self.flow.left_on_the_way(exposed, final)
            sources = [block for block in final if marks[block]]
            for block in sources:
                marks[block] = 0
            if len(self._memo) > _MEMO_SIZE:
                self._memo.clear()
            reaches_top = any(marks[root] or root in exposed for root in self._roots)
            marked = _RUN.finditer(marks, marks.find(1), marks.rfind(1) + 1)  # Most ranges are short.
            self._memo[key] = [run.span() for run in marked], sources, reaches_top
        return self._memo[key]
