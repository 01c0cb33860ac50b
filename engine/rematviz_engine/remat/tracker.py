"""What LLVM's `GCNDownwardRPTracker` counts, where that differs from the truth.

The tracker drops a lane only at an instruction that names its register. So it goes on counting what
it was handed by mistake (stale live-ins), and it misses what only a bundle's inner members define
or kill.
"""

from bisect import bisect_left, bisect_right
from typing import NamedTuple

from rematviz_engine.analysis.live_range import Span
from rematviz_engine.analysis.program import Program
from rematviz_engine.analysis.regions import NO_REGIONS, Region, RegionSet, region_range
from rematviz_engine.mir.machine_function import Block, Instruction, Position, Reg, position_of
from rematviz_engine.target.pressure import Pressure
from rematviz_engine.target.registers import NO_LANES, LaneMask, count_dwords

Held = dict[
    Reg, LaneMask
]  # the lanes that the tracker holds, for registers where they are not the live ones

_HALF_A_ROW = 0.5


class Miscounts(NamedTuple):
    """Those that not every LLVM makes."""

    stale_live_ins: bool
    separate_peaks: bool  # of VGPR and `av_*` classes


class _Walk(NamedTuple):
    drift: list[tuple[Reg, Span]]  # by how much the tracker's count is off on the way
    held: Held  # at the end


class _Below(NamedTuple):
    """What the tracker holds below a row."""

    held: Held
    stored: Held  # what LLVM files as live-ins. With the bug, the row's dying lanes are among them.


class _Noticed(NamedTuple):
    is_named: bool
    defined: LaneMask


class Tracker:
    """Live-ins are taken once, on the order that the scheduler was given, and outlast any reordering."""

    def __init__(self, uploaded: Program, miscounts: Miscounts) -> None:
        self._uploaded = uploaded
        self._miscounts = miscounts
        self._in_bundles = _registers_in_bundles(uploaded)
        # Only an irregular register can be live otherwise at a block's top than at its
        # predecessor's end.
        self._irregular_ends = sorted(
            (end, reg)
            for reg in uploaded.irregular
            for segment in uploaded.ranges[reg]
            for end in segment[:2]
        )
        self.live_ins: list[Held] = []  # by each region's place
        self.first_counts: list[Pressure] = []  # likewise
        self._handed_on: dict[int, Held] = {}  # to a block, by its only predecessor
        by_block: dict[int, list[Region]] = {}
        for region in uploaded.regions:
            by_block.setdefault(region.block, []).append(region)
        for place, regions in by_block.items():
            self._count_block(place, regions)

    def recount(self, program: Program, region: Region) -> Pressure:
        return self._count(program, region, self.live_ins[region.place])

    def add_live_in(self, region: Region, reg: Reg, lanes: LaneMask) -> None:
        # Neighbouring regions can share one dictionary, so neither method edits it in place.
        self.live_ins[region.place] = {**self.live_ins[region.place], reg: lanes}

    def remove_live_in(self, region: Region, reg: Reg) -> None:
        held = self.live_ins[region.place]
        self.live_ins[region.place] = {
            other: lanes for other, lanes in held.items() if other != reg
        }

    def stale_regions(self) -> dict[Reg, RegionSet]:
        """For each stale register, the regions that have it as a live-in."""
        regions: dict[Reg, RegionSet] = {}
        for place, held in enumerate(self.live_ins):
            for reg, lanes in held.items():
                if lanes:
                    regions[reg] = regions.get(reg, NO_REGIONS) | region_range(place, place + 1)
        return regions

    def _count_block(self, place: int, regions: list[Region]) -> None:
        """`GCNScheduleDAGMILive::computeBlockPressure`."""
        program = self._uploaded
        block = program.function.blocks[place]
        start = block.start if place in self._handed_on else regions[0].above
        held = self._handed_on.pop(place, {})
        cursor = start
        for region in regions:
            held, stored = self._advance(place, held, start, cursor, region.above)
            cursor = region.above
            self.live_ins.append(stored)
            self.first_counts.append(self._count(program, region, held))
        if successor := _only_successor_below(program, block):
            stored = self._advance(place, held, start, cursor, block.end - 1).stored
            at_end = self._irregular_at_end(block, successor) | stored
            self._handed_on[block.successors[0]] = _unlike_truth(program, at_end, successor.start)

    def _irregular_at_end(self, block: Block, successor: Block) -> Held:
        first = bisect_left(self._irregular_ends, (block.end,))
        stop = bisect_left(self._irregular_ends, (successor.start + 1,))
        return {
            reg: self._uploaded.lanes_before(reg, block.end)
            for _, reg in self._irregular_ends[first:stop]
        }

    def _advance(self, block: int, held: Held, start: int, cursor: int, to: int) -> _Below:
        """From `cursor` through row `to`, in a walk that began at `start`."""
        program = self._uploaded
        upwards = (program.function.rows[at] for at in range(to, start, -1))
        last = next((row for row in upwards if not row.shape.is_debug), None)
        if last is None:
            return _Below(held, held)
        just_above = last.position - _HALF_A_ROW
        above = self._walk(program, block, held, cursor, just_above).held
        released = self._walk(program, block, above, just_above, to + _HALF_A_ROW).held
        if not self._miscounts.stale_live_ins:
            return _Below(released, released)
        if program.reuses_inputs_at(last.shape):  # Its inputs have gone, but not its dead defs.
            kept = {
                reg: released.get(reg, program.lanes_after(reg, last.position)) for reg in last.regs
            }
        else:
            kept = {
                reg: above.get(reg, program.lanes_before(reg, last.position)) for reg in last.regs
            }
        unreleased = {
            reg: lanes | _notice(program, last, reg).defined for reg, lanes in kept.items()
        }
        return _Below(released, _unlike_truth(program, released | unreleased, to))

    def _walk(
        self, program: Program, block: int, held: Held, above: Position, below: Position
    ) -> _Walk:
        """Between two positions of one block. Every other register is counted truly."""
        walk = _Walk([], {})
        for reg in held.keys() | self._in_bundles.get(block, ()):
            lanes = held.get(reg, program.lanes_after(reg, above))
            _follow(program, reg, lanes, above, below, walk)
        return walk

    def _count(self, program: Program, region: Region, held: Held) -> Pressure:
        is_exact = not held and region.block not in self._in_bundles
        drift = (
            []
            if is_exact
            else self._walk(program, region.block, held, region.above, region.below).drift
        )
        return program.tracked_pressure(
            region, drift, separate_peaks=self._miscounts.separate_peaks
        )


def _follow(
    program: Program, reg: Reg, lanes: LaneMask, above: Position, below: Position, walk: _Walk
) -> None:
    """Add one register to a walk. The tracker holds `lanes` of it at the start."""
    full = program.registers.classes[reg].lanes
    spans: list[Span] = []
    cursor = above
    for row in _mentions_between(program, reg, above, below):
        live = program.lanes_before(reg, row.position)
        noticed = _notice(program, row, reg)
        off_above = count_dwords(lanes) - count_dwords(live)
        spans.append((cursor, row.position, off_above))
        if program.reuses_inputs_at(row.shape):
            live = program.lanes_after(reg, row.position)
            lanes &= live if noticed.is_named else full
        off_at_row = count_dwords(lanes | noticed.defined) - count_dwords(
            live | (row.def_lanes(reg) & full)
        )
        spans.append((row.position, row.position, off_at_row - off_above))
        if noticed.is_named:
            lanes = (lanes | noticed.defined) & program.lanes_after(reg, row.position)
        cursor = row.position
    live = program.lanes_after(reg, cursor)
    spans.append((cursor, below, count_dwords(lanes) - count_dwords(live)))
    walk.drift.extend((reg, (start, end, off)) for start, end, off in spans if off)
    if lanes != live:
        walk.held[reg] = lanes


def _mentions_between(
    program: Program, reg: Reg, above: Position, below: Position
) -> list[Instruction]:
    mentions: set[Instruction] = set()
    for rows in (program.defs[reg], program.users[reg]):
        first = bisect_right(rows, above, key=position_of)
        stop = bisect_left(rows, below, key=position_of)
        mentions.update(rows[first:stop])
    return sorted(mentions, key=position_of)


def _notice(program: Program, row: Instruction, reg: Reg) -> _Noticed:
    """Of a bundle, the tracker reads the first instruction only."""
    is_named = False
    defined = NO_LANES
    for named, operand in zip(row.regs, row.shape.slots, strict=True):
        if named == reg and not operand.member:
            is_named |= operand.is_def or operand.reads
            if operand.is_def:
                defined |= operand.lanes
    return _Noticed(is_named, defined & program.registers.classes[reg].lanes)


def _registers_in_bundles(program: Program) -> dict[int, set[Reg]]:
    """By block."""
    found: dict[int, set[Reg]] = {}
    if any(shape.members for shape in program.function.shapes):
        for row in program.function.rows:
            if row.shape.members:
                found.setdefault(row.block, set()).update(row.regs)
    return found


def _only_successor_below(program: Program, block: Block) -> Block | None:
    """A block that LLVM's tracker walks on into, without asking for its live-ins."""
    if len(block.successors) != 1:
        return None
    successor = program.function.blocks[block.successors[0]]
    return successor if successor.start > block.start and len(successor.predecessors) == 1 else None


def _unlike_truth(program: Program, held: Held, below: Position) -> Held:
    return {reg: lanes for reg, lanes in held.items() if lanes != program.lanes_after(reg, below)}
