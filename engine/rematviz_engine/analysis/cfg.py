"""Order, dominators and natural loops. Blocks are named by their place in the layout."""

from collections.abc import Container, Iterable
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct

from rematviz_engine.mir.machine_function import Block, Instruction

ENTRY = 0

BlockRun = tuple[int, int]  # a first block, and the one after the last


class Loop(Struct, eq=False):
    """LLVM's `MachineLoop`."""

    header: int
    blocks: list[int] = []  # those in no inner loop
    parent: "Loop | None" = None
    depth: int = 1

    def outermost(self) -> "Loop":
        loop = self
        while loop.parent:
            loop = loop.parent
        return loop


class _Walk(NamedTuple):
    """When a depth-first walk entered each block and when it left it, each counted from 0."""

    entered: dict[int, int]
    left: dict[int, int]


class ControlFlow:
    def __init__(self, blocks: list[Block]) -> None:
        self.blocks = blocks
        self.successors = [block.successors for block in blocks]
        self.predecessors = [block.predecessors for block in blocks]
        # The reachable blocks, in reverse post-order.
        self.order = list(reversed(_walk_depth_first(self.successors).left))
        self.rank = {block: rank for rank, block in enumerate(self.order)}

    def _reachable_predecessors(self, block: int) -> list[int]:
        return [each for each in self.predecessors[block] if each in self.rank]

    @cached_property
    def immediate_dominators(self) -> dict[int, int]:
        """Of each reachable block; the entry is its own (after Cooper, Harvey and Kennedy)."""
        # Taken last to first, the many predecessors of a common exit share one climb of the tree.
        predecessors = {block: self._reachable_predecessors(block) for block in self.order[1:]}
        for its_predecessors in predecessors.values():
            its_predecessors.sort(key=self.rank.__getitem__, reverse=True)
        parents = {ENTRY: ENTRY}
        changed = True
        while changed:
            changed = False
            for block, its_predecessors in predecessors.items():
                placed = [each for each in its_predecessors if each in parents]
                common = self._common_ancestor(placed, parents)
                changed |= parents.get(block) != common
                parents[block] = common
        return parents

    def _common_ancestor(self, blocks: list[int], parents: dict[int, int]) -> int:
        common = blocks[0]
        for other in blocks[1:]:
            while other != common:
                if self.rank[other] < self.rank[common]:
                    common = parents[common]
                else:
                    other = parents[other]
        return common

    @cached_property
    def _dominator_tree_walk(self) -> _Walk:
        children: list[list[int]] = [[] for _ in self.blocks]
        for block in self.order[1:]:
            children[self.immediate_dominators[block]].append(block)
        return _walk_depth_first(children)

    def dominates(self, dominator: int, block: int) -> bool:
        """As in `MachineDominatorTree`, everything dominates an unreachable block."""
        entered, left = self._dominator_tree_walk
        if block not in entered:
            return True
        if dominator not in entered:
            return False
        return entered[dominator] <= entered[block] and left[block] <= left[dominator]

    @cached_property
    def loops(self) -> list[Loop]:
        """Inner loops before the loops around them (LLVM's `MachineLoopInfo`)."""
        loops: list[Loop] = []
        innermost: dict[int, Loop] = {}
        for header in reversed(self.order):
            predecessors = self._reachable_predecessors(header)
            if latches := [each for each in predecessors if self.dominates(header, each)]:
                loops.append(self._discover_loop(header, latches, innermost))
        for loop in reversed(loops):
            if loop.parent:
                loop.depth = loop.parent.depth + 1
        return loops

    def _discover_loop(self, header: int, latches: list[int], innermost: dict[int, Loop]) -> Loop:
        """Walk up from the latches, claiming free blocks and adopting the loops found before."""
        loop = Loop(header, blocks=[header])
        innermost[header] = loop
        pending = latches.copy()
        while pending:
            block = pending.pop()
            if block not in innermost:
                innermost[block] = loop
                loop.blocks.append(block)
                pending += self._reachable_predecessors(block)
            elif (inner := innermost[block].outermost()) is not loop:
                inner.parent = loop
                pending += self._reachable_predecessors(inner.header)
        return loop

    @cached_property
    def innermost_loop(self) -> dict[int, Loop]:
        return {block: loop for loop in self.loops for block in loop.blocks}

    @cached_property
    def _outermost_headers(self) -> dict[int, int]:
        headers: dict[Loop, int] = {}
        for loop in reversed(self.loops):
            headers[loop] = headers[loop.parent] if loop.parent else loop.header
        return {block: headers[loop] for block, loop in self.innermost_loop.items()}

    def stand_ins(self, targets: Iterable[int], stops: Iterable[int]) -> frozenset[int]:
        """Targets for which `left_on_the_way` marks the same: in a loop with no stop, the header stands for all."""
        header_of = self._outermost_headers.get
        stopped = set(map(header_of, stops))
        return frozenset(
            block if header_of(block) in stopped else header_of(block, block) for block in targets
        )

    @cached_property
    def _is_irreducible(self) -> bool:
        edges = ((block, successor) for block in self.order for successor in self.successors[block])
        return any(
            self.rank[to] <= self.rank[block] and not self.dominates(to, block)
            for block, to in edges
        )

    def may_be_in_a_cycle(self, block: int) -> bool:
        return block in self.innermost_loop or self._is_irreducible

    def is_in_loop(self, block: int, loop: Loop) -> bool:
        around = self.innermost_loop.get(block)
        while around and around is not loop:
            around = around.parent
        return around is loop

    def left_on_the_way(self, targets: Iterable[int], stops: Container[int]) -> bytearray:
        """Mark each block whose end reaches a target's top without going through one of `stops`."""
        predecessors = self.predecessors
        marks = bytearray(len(predecessors))
        pending = list(targets)
        for block in pending:
            for predecessor in predecessors[block]:
                if not marks[predecessor]:
                    marks[predecessor] = 1
                    if predecessor not in stops:
                        pending.append(predecessor)
        return marks


def _walk_depth_first(successors: list[list[int]]) -> _Walk:
    """From the entry, taking successors as they are listed."""
    entered = {ENTRY: 0}
    left: dict[int, int] = {}
    stack = [(ENTRY, iter(successors[ENTRY]))]
    while stack:
        block, remaining = stack[-1]
        for successor in remaining:
            if successor not in entered:
                entered[successor] = len(entered)
                stack.append((successor, iter(successors[successor])))
                break
        else:
            left[block] = len(left)
            stack.pop()
    return _Walk(entered, left)


# What can run between two instructions.


def precedes_on_every_path(flow: ControlFlow, first: Instruction, second: Instruction) -> bool:
    if first.block == second.block:
        return first.position < second.position
    return flow.dominates(first.block, second.block)


def find_between(
    flow: ControlFlow, start: Instruction, end: Instruction, candidates: Iterable[Instruction]
) -> Instruction | None:
    """The first of `candidates` that can run after the latest run of `start`, and before `end`."""
    if start.block == end.block and start.position < end.position:
        between = (row for row in candidates if start.position < row.position < end.position)
        return next(between, None)
    left: bytearray | None = None  # found only when it is needed
    for row in candidates:
        if row.block == end.block and row.position < end.position:
            return row
        if row.block != start.block or row.position > start.position:
            left = left or flow.left_on_the_way([end.block], (start.block,))
            if left[row.block]:
                return row
    return None
