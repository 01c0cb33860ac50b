"""Order, dominators and natural loops of a function's blocks. Blocks are named by their place in the layout."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from functools import cached_property

from rematviz_engine.mir.machine_function import Block


@dataclass(eq=False, slots=True)
class Loop:
    header: int
    blocks: list[int] = field(default_factory=list)  # those in no inner loop
    parent: "Loop | None" = None
    depth: int = 1


class ControlFlow:
    def __init__(self, blocks: list[Block]) -> None:
        self.blocks = blocks
        self.successors = [block.successors for block in blocks]
        self.predecessors = [block.predecessors for block in blocks]
        self.order = _preorder_and_postorder(self.successors)[1][::-1]
        self.rank = {block: rank for rank, block in enumerate(self.order)}

    @cached_property
    def immediate_dominators(self) -> dict[int, int]:
        """Of each reachable block; the entry is its own."""
        rank, parent = self.rank, {0: 0}
        # Taken last to first, the many predecessors of a common exit share one climb of the tree.
        predecessors = [sorted(rank.keys() & each, key=rank.__getitem__, reverse=True) for each in self.predecessors]
        changed = True
        while changed:
            changed = False
            for block in self.order[1:]:
                common, *others = (each for each in predecessors[block] if each in parent)
                for other in others:
                    while other != common:
                        if rank[other] < rank[common]:
                            common, other = other, common
                        other = parent[other]
                changed |= parent.get(block) != common
                parent[block] = common
        return parent

    @cached_property
    def _dominator_tree_numbers(self) -> list[dict[int, int]]:
        children: list[list[int]] = [[] for _ in self.blocks]
        for block in self.order[1:]:
            children[self.immediate_dominators[block]].append(block)
        return [{block: number for number, block in enumerate(walk)} for walk in _preorder_and_postorder(children)]

    def dominates(self, dominator: int, block: int) -> bool:
        """Everything dominates an unreachable block."""
        entered, left = self._dominator_tree_numbers
        if block not in entered or dominator not in entered:
            return block not in entered
        return entered[dominator] <= entered[block] and left[block] <= left[dominator]

    @cached_property
    def loops(self) -> list[Loop]:
        """Inner loops before the loops around them."""
        loops: list[Loop] = []
        innermost: dict[int, Loop] = {}
        for header in reversed(self.order):
            pending = [each for each in self.predecessors[header] if each in self.rank and self.dominates(header, each)]
            if not pending:
                continue
            loop = innermost[header] = Loop(header, [header])
            loops.append(loop)
            while pending:
                block = pending.pop()
                inner = innermost.get(block)
                if inner is None:
                    innermost[block] = loop
                    loop.blocks.append(block)
                else:
                    while inner.parent:
                        inner = inner.parent
                    if inner is loop:
                        continue
                    inner.parent, block = loop, inner.header
                pending += (each for each in self.predecessors[block] if each in self.rank)
        for loop in reversed(loops):
            loop.depth = loop.parent.depth + 1 if loop.parent else 1
        return loops

    @cached_property
    def innermost_loop(self) -> dict[int, Loop]:
        return {block: loop for loop in self.loops for block in loop.blocks}

    def is_in_loop(self, block: int, loop: Loop) -> bool:
        around = self.innermost_loop.get(block)
        while around and around is not loop:
            around = around.parent
        return around is loop

    def left_on_the_way(self, targets: Iterable[int], stops: Container[int]) -> bytearray:
        """Mark each block whose end reaches the top of a target without going through a block in `stops`."""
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


def _preorder_and_postorder(successors: list[list[int]]) -> tuple[list[int], list[int]]:
    entered, left = {0: None}, []
    stack = [(0, iter(successors[0]))]
    while stack:
        following = next((each for each in stack[-1][1] if each not in entered), None)
        if following is None:
            left.append(stack.pop()[0])
        else:
            entered[following] = None
            stack.append((following, iter(successors[following])))
    return list(entered), left
