"""Liveness across blocks of a lane that is undefined on some path to its reads.

In principle such a lane is live only where a def can reach. LLVM settles it one read at a time and remembers what
it saw, so on rare graphs its answer depends on the order of the reads. People quote these numbers against LLVM's,
so this module follows that order.
"""

from rematviz_engine.analysis.cfg import ControlFlow
from rematviz_engine.mir.machine_function import Position

UNDEFINED = -1

# A value is named for its block: 2b for the last def in b, 2b + 1 for a merge at its top.
_UNKNOWN = -2
_SORTED_ABOVE = 4


def resolve_partial_lane(
    flow: ControlFlow, final: dict[int, Position], exposed: dict[int, Position], defining: set[int], has_undefined: bool
) -> tuple[list[tuple[int, int]], list[int], dict[int, Position]]:
    """The runs of blocks that the lane lives through, the blocks whose last def lives out, and the reads it reaches."""
    lane = _Lane(flow, final, defining, has_undefined)
    for block in exposed:
        lane.read_in(block)
    runs = [(block, block + 1) for block in sorted(lane.through)]
    return runs, list(lane.sources), {block: read for block, read in exposed.items() if block in lane.at_top}


class _Lane:
    def __init__(self, flow: ControlFlow, final: dict[int, Position], defining: set[int], has_undefined: bool) -> None:
        self.flow = flow
        self.final = final
        self.defining = defining
        self.has_undefined = has_undefined
        self.at_top: dict[int, int] = {}
        self.at_bottom: dict[int, int] = {}
        self.through: set[int] = set()
        self.sources: set[int] = set()
        self.reached: set[int] = set()
        self.unreached: set[int] = set()

    def _look(self, block: int) -> int:
        """The value at a block's bottom, from that block alone. Looking makes it live there."""
        if block in self.final:
            if self.final[block] == UNDEFINED:
                return UNDEFINED
            self.sources.add(block)
            return 2 * block
        if block in self.at_top:
            self.through.add(block)
        return self.at_top.get(block, _UNKNOWN)

    def read_in(self, reader: int) -> None:
        if reader in self.at_top:
            return
        predecessors = self.flow.predecessors
        searched, values, stops_at_read = [reader], set(), True
        for block in searched:
            for predecessor in predecessors[block]:
                if predecessor not in self.at_bottom:
                    self.at_bottom[predecessor] = self._look(predecessor)
                    if self.at_bottom[predecessor] == _UNKNOWN and predecessor == reader:
                        stops_at_read = False
                    elif self.at_bottom[predecessor] == _UNKNOWN:
                        searched.append(predecessor)
                values.add(self.at_bottom[predecessor])
        values.discard(_UNKNOWN)
        last = reader if stops_at_read else None
        meets_top = self.has_undefined and not all(predecessors[block] for block in searched)
        if len(values) == 1 and UNDEFINED not in values and not meets_top:
            for block in searched:
                self._take(block, min(values), last)
            return
        if len(searched) > _SORTED_ABOVE:
            searched.sort()
        self._merge([block for block in searched if not self.has_undefined or self._is_reached(block)], last)

    def _take(self, block: int, value: int, last: int | None) -> bool:
        changed = self.at_top.get(block) != value
        self.at_top[block] = value
        if block != last:
            self.at_bottom[block] = value
            self.through.add(block)
        return changed

    def _merge(self, blocks: list[int], last: int | None) -> None:
        flow, at_bottom = self.flow, self.at_bottom
        changed = True
        while changed:
            changed = False
            for block in blocks:
                if self.at_top.get(block) == 2 * block + 1:
                    continue
                dominator = flow.immediate_dominators.get(block, -1) if block else -1
                inherited = at_bottom.get(dominator)
                arriving = (at_bottom.get(predecessor, _UNKNOWN) for predecessor in flow.predecessors[block])
                if inherited is None or any(
                    value not in (_UNKNOWN, inherited) and (value == UNDEFINED or flow.dominates(dominator, value // 2))
                    for value in arriving
                ):
                    changed |= self._take(block, 2 * block + 1, last)
                elif inherited >= 0:
                    changed |= self._take(block, inherited, last)

    def _is_reached(self, block: int) -> bool:
        """Whether a def reaches the top of the block, as far as earlier answers let LLVM tell."""
        if block in self.reached or block in self.unreached:
            return block in self.reached
        queue = list(dict.fromkeys(self.flow.predecessors[block]))
        queued = set(queue)
        for source in queue:
            event = self.final.get(source)
            carries = source in self.at_top or (source in self.reached and source not in self.unreached)
            if self.at_bottom.get(source, _UNKNOWN) >= 0 or (carries if event is None else event != UNDEFINED):
                self.reached.update((block, *self.flow.successors[source]))
                return True
            if event == UNDEFINED or source in self.unreached:
                if source not in self.at_top and source not in self.defining:
                    self.unreached.add(source)
            else:
                queue += (each for each in self.flow.predecessors[source] if each not in queued)
                queued.update(self.flow.predecessors[source])
        self.unreached.add(block)
        return False
