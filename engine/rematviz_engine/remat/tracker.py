"""What LLVM's pressure tracker believes, where that differs from the truth.

The tracker drops a lane only at an instruction that names its register. So it goes on counting what it was handed
by mistake (stale live-ins), and it misses what only the inner members of a bundle define or kill.
"""

from bisect import bisect_left, bisect_right

from rematviz_engine.analysis.live_range import Span
from rematviz_engine.analysis.program import Program
from rematviz_engine.analysis.regions import Region
from rematviz_engine.mir.machine_function import Instruction, Position, Reg, position_of
from rematviz_engine.target.lanes import count_dwords
from rematviz_engine.target.pressure import Pressure

Held = dict[Reg, int]  # the lanes that the tracker holds, for registers where they are not the live ones


class Tracker:
    """Live-ins are taken once, on the order that the scheduler was given, and outlast any reordering."""

    def __init__(self, uploaded: Program, counts_stale_live_ins: bool) -> None:
        self._stale = counts_stale_live_ins
        self._in_bundles: dict[int, set[Reg]] = {}
        if any(shape.members for shape in uploaded.function.shapes):
            for row in uploaded.function.rows:
                if row.shape.members:
                    self._in_bundles.setdefault(row.block, set()).update(row.regs)
        # Only an irregular register can be live otherwise at a block's top than at the end of its one predecessor.
        self._irregular_ends = sorted(
            (end, reg) for reg in uploaded.irregular for segment in uploaded.ranges[reg] for end in segment[:2]
        )
        self.live_ins: list[Held] = []
        self.first_counts: list[Pressure] = []
        by_block: dict[int, list[Region]] = {}
        for region in uploaded.regions:
            by_block.setdefault(region.block, []).append(region)
        handed: dict[int, Held] = {}
        for block, regions in by_block.items():
            self._count_block(uploaded, regions, handed.pop(block, None), handed)

    def _count_block(
        self, program: Program, regions: list[Region], given: Held | None, handed: dict[int, Held]
    ) -> None:
        place = regions[0].block
        block, rows = program.function.blocks[place], program.function.rows
        held, cursor = (given, block.start) if given is not None else ({}, regions[0].above)
        walked_from = cursor

        def advance(to: int) -> tuple[Held, Held]:
            """What is held below `to`: once the last instruction's dying lanes are released, and before that."""
            last = next(
                (row for row in map(rows.__getitem__, range(to, walked_from, -1)) if not row.shape.is_debug), None
            )
            if last is None:
                return held, held
            above = self._follow(program, place, held, cursor, last.position - 0.5)[1]
            released = self._follow(program, place, above, last.position - 0.5, to + 0.5)[1]
            if not self._stale:
                return released, released
            unreleased = {
                reg: above.get(reg, program.lanes_before(reg, last.position)) | _header(program, last, reg)[1]
                for reg in last.regs
            }
            return released, _differing(program, released | unreleased, to)

        for region in regions:
            held, stored = advance(region.above)
            cursor = region.above
            self.live_ins.append(stored)
            self.first_counts.append(self._count(program, region, held))
        if len(block.successors) == 1:
            successor = program.function.blocks[block.successors[0]]
            if successor.start > block.start and len(successor.predecessors) == 1:
                first, stop = (bisect_left(self._irregular_ends, (at,)) for at in (block.end, successor.start + 1))
                at_end = {reg: program.lanes_before(reg, block.end) for _, reg in self._irregular_ends[first:stop]}
                handed[block.successors[0]] = _differing(program, at_end | advance(block.end - 1)[1], successor.start)

    def _follow(
        self, program: Program, block: int, held: Held, above: Position, below: Position
    ) -> tuple[list[tuple[Reg, Span]], Held]:
        """Between two positions: by how much the tracker's count is off, and what it holds at the end."""
        drift: list[tuple[Reg, Span]] = []
        at_end: Held = {}
        for reg in held.keys() | self._in_bundles.get(block, ()):
            lanes, cursor = held.get(reg, program.lanes_after(reg, above)), above
            mentions = {
                row
                for rows in (program.defs[reg], program.users[reg])
                for row in rows[bisect_right(rows, above, key=position_of) : bisect_left(rows, below, key=position_of)]
            }
            for row in sorted(mentions, key=position_of):
                live = program.lanes_before(reg, row.position)
                is_seen, defined = _header(program, row, reg)
                full = program.registers.classes[reg].lanes
                off = count_dwords(lanes) - count_dwords(live)
                off_at_row = count_dwords(lanes | defined) - count_dwords(live | (row.def_lanes(reg) & full))
                drift += [(reg, (cursor, row.position, off)), (reg, (row.position, row.position, off_at_row - off))]
                lanes = (lanes | defined) & program.lanes_after(reg, row.position) if is_seen else lanes
                cursor = row.position
            live = program.lanes_after(reg, cursor)
            drift.append((reg, (cursor, below, count_dwords(lanes) - count_dwords(live))))
            if lanes != live:
                at_end[reg] = lanes
        return [(reg, span) for reg, span in drift if span[2]], at_end

    def _count(self, program: Program, region: Region, held: Held) -> Pressure:
        if not held and region.block not in self._in_bundles:
            return program.tracked_pressure(region)
        return program.tracked_pressure(
            region, self._follow(program, region.block, held, region.above, region.below)[0]
        )

    def recount(self, program: Program, region: Region) -> Pressure:
        return self._count(program, region, self.live_ins[region.place])

    def stale_regions(self) -> dict[Reg, int]:
        """For each stale register, the regions that have it as a live-in."""
        regions: dict[Reg, int] = {}
        for place, held in enumerate(self.live_ins):
            for reg in filter(held.__getitem__, held):
                regions[reg] = regions.get(reg, 0) | 1 << place
        return regions


def _header(program: Program, row: Instruction, reg: Reg) -> tuple[bool, int]:
    """Whether the tracker sees the register in this instruction, and the lanes that it sees defined."""
    is_seen, defined = False, 0
    for named, operand in zip(row.regs, row.shape.slots, strict=True):
        if named == reg and not operand.member:
            is_seen |= operand.is_def or operand.reads
            defined |= operand.lanes if operand.is_def else 0
    return is_seen, defined & program.registers.classes[reg].lanes


def _differing(program: Program, held: Held, below: Position) -> Held:
    return {reg: lanes for reg, lanes in held.items() if lanes != program.lanes_after(reg, below)}
