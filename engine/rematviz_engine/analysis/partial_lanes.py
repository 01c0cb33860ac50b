"""Liveness across blocks of a lane that is undefined on some path to its reads.

In principle such a lane is live only where a def can reach. LLVM's `LiveRangeCalc` settles it one
read at a time and remembers what it saw, so on rare graphs its answer depends on the order of the
reads. People quote these numbers against LLVM's, so this module follows that order.
"""

from typing import Final

from msgspec import Struct

from rematviz_engine.analysis.cfg import ENTRY, BlockRun, ControlFlow
from rematviz_engine.mir.machine_function import Position

UNDEFINED: Final = -1  # in place of a def's position, or of a value

# What a lane holds (LLVM's `VNInfo`): `_def_in(block)`, `_merge_at(block)`, UNDEFINED or _UNKNOWN.
_Value = int
_UNKNOWN: Final = -2
_NO_BLOCK = -1
_SORTED_ABOVE = 4  # LLVM puts a longer list of blocks into layout order.


class LiveBlocks(Struct):
    """Where a lane is live across the edges of blocks."""

    through: list[BlockRun]  # from top to bottom
    sources: list[int]  # from the block's last def to its bottom
    reads: dict[int, Position]  # from the block's top to this read


def resolve_partial_lane(
    flow: ControlFlow,
    final: dict[int, Position],
    exposed: dict[int, Position],
    defining: set[int],
    has_undefined: bool,
) -> LiveBlocks:
    """`final` has each block's last def or UNDEFINED, `exposed` its last read above any write.

    `defining` are the blocks with a def. `has_undefined`: some `undef` def drops the lane.
    """
    lane = _Lane(flow, final, defining, has_undefined)
    for block in exposed:
        lane.read_in(block)
    return LiveBlocks(
        through=[(block, block + 1) for block in sorted(lane.through)],
        sources=list(lane.sources),
        reads={block: read for block, read in exposed.items() if block in lane.at_top},
    )


def _def_in(block: int) -> _Value:
    return 2 * block


def _merge_at(block: int) -> _Value:
    return 2 * block + 1


def _block_of(value: _Value) -> int:
    return value // 2


def _is_defined(value: _Value) -> bool:
    return value >= 0


class _Search(Struct):
    """The blocks between one read and the values that reach it."""

    blocks: list[int]
    values: set[_Value]
    ends_in: int | None  # the reading block, unless the lane loops round it and is live throughout


class _Lane:
    def __init__(
        self, flow: ControlFlow, final: dict[int, Position], defining: set[int], has_undefined: bool
    ) -> None:
        self.flow = flow
        self.final = final
        self.defining = defining
        self.has_undefined = has_undefined
        self.at_top: dict[int, _Value] = {}
        self.at_bottom: dict[int, _Value] = {}
        self.through: set[int] = set()
        self.sources: set[int] = set()
        self.defined_on_entry: set[int] = set()
        self.undefined_on_entry: set[int] = set()

    def read_in(self, reader: int) -> None:
        """Make the lane live up to a read (`LiveRangeCalc::extend`)."""
        if reader in self.at_top:
            return
        search = self._search(reader)
        blocks = search.blocks
        if self._has_one_value(search):
            [value] = search.values
            for block in blocks:
                self._take(block, value, search.ends_in)
            return
        if len(blocks) > _SORTED_ABOVE:
            blocks.sort()
        if self.has_undefined:
            blocks = [block for block in blocks if self._is_defined_on_entry(block)]
        self._merge(blocks, search.ends_in)

    def _search(self, reader: int) -> _Search:
        """As in `findReachingDefs`, a block that an earlier read looked at is left alone."""
        search = _Search(blocks=[reader], values=set(), ends_in=reader)
        for block in search.blocks:
            for predecessor in self.flow.predecessors[block]:
                if predecessor not in self.at_bottom:
                    self.at_bottom[predecessor] = self._look(predecessor)
                    if self.at_bottom[predecessor] == _UNKNOWN:
                        if predecessor == reader:
                            search.ends_in = None
                        else:
                            search.blocks.append(predecessor)
                search.values.add(self.at_bottom[predecessor])
        search.values.discard(_UNKNOWN)
        return search

    def _look(self, block: int) -> _Value:
        """The value at a block's bottom, from that block alone. Looking makes it live there."""
        if block in self.final:
            if self.final[block] == UNDEFINED:
                return UNDEFINED
            self.sources.add(block)
            return _def_in(block)
        if block in self.at_top:
            self.through.add(block)
        return self.at_top.get(block, _UNKNOWN)

    def _has_one_value(self, search: _Search) -> bool:
        if len(search.values) != 1 or UNDEFINED in search.values:
            return False
        meets_top = not all(self.flow.predecessors[block] for block in search.blocks)
        return not (self.has_undefined and meets_top)

    def _take(self, block: int, value: _Value, ends_in: int | None) -> bool:
        """Make a value live into a block. Returns whether that is news."""
        changed = self.at_top.get(block) != value
        self.at_top[block] = value
        if block != ends_in:
            self.at_bottom[block] = value
            self.through.add(block)
        return changed

    def _merge(self, blocks: list[int], ends_in: int | None) -> None:
        """Give each block its dominator's value, or a merge of its own for good (`updateSSA`)."""
        changed = True
        while changed:
            changed = False
            for block in blocks:
                if self.at_top.get(block) != _merge_at(block):
                    value = self._value_on_entry(block)
                    if _is_defined(value):
                        changed |= self._take(block, value, ends_in)

    def _value_on_entry(self, block: int) -> _Value:
        flow = self.flow
        dominator = flow.immediate_dominators.get(block, _NO_BLOCK)
        if block == ENTRY or dominator not in self.at_bottom:
            return _merge_at(block)
        inherited = self.at_bottom[dominator]
        for predecessor in flow.predecessors[block]:
            arriving = self.at_bottom.get(predecessor, _UNKNOWN)
            if arriving in (_UNKNOWN, inherited):
                continue
            if arriving == UNDEFINED or flow.dominates(dominator, _block_of(arriving)):
                return _merge_at(block)
        return inherited

    def _is_defined_on_entry(self, block: int) -> bool:
        """Whether a def reaches the block's top, going by earlier answers (`isDefOnEntry`)."""
        if block in self.defined_on_entry:
            return True
        if block in self.undefined_on_entry:
            return False
        predecessors = self.flow.predecessors
        queue = list(dict.fromkeys(predecessors[block]))
        queued = set(queue)
        for source in queue:
            if self._is_defined_on_exit(source):
                self.defined_on_entry.add(block)
                self.defined_on_entry.update(self.flow.successors[source])
                return True
            if self.final.get(source) == UNDEFINED or source in self.undefined_on_entry:
                if source not in self.at_top and source not in self.defining:
                    self.undefined_on_entry.add(source)
            else:
                queue += (each for each in predecessors[source] if each not in queued)
                queued.update(predecessors[source])
        self.undefined_on_entry.add(block)
        return False

    def _is_defined_on_exit(self, block: int) -> bool:
        if _is_defined(self.at_bottom.get(block, _UNKNOWN)):
            return True
        if block in self.final:
            return self.final[block] != UNDEFINED
        if block in self.at_top:
            return True
        return block in self.defined_on_entry and block not in self.undefined_on_entry
