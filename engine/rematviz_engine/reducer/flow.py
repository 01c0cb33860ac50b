"""Make a sketch's control flow simpler."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from rematviz_engine.reducer.sketch import Block, Role, Sketch

_MOST_SUCCESSORS = 2


def predecessors(blocks: Sequence[Block]) -> dict[int, list[int]]:
    found: dict[int, list[int]] = {block.key: [] for block in blocks}
    for block in blocks:
        for successor in block.successors:
            found[successor].append(block.key)
    return found


def contracted(sketch: Sketch) -> Sketch:
    """Without the empty blocks that two-way branches can do without. Each path between the others stays."""
    blocks = {block.key: block for block in _reachable(sketch.blocks)}
    above = {key: set(each) for key, each in predecessors(list(blocks.values())).items()}
    entry = sketch.blocks[0].key
    size = None
    while size != len(blocks):
        size = len(blocks)
        for key in list(blocks):
            if not blocks[key].lines and key != entry:
                _bypass(key, blocks, above)
    first = blocks[entry]
    if not first.lines and len(first.successors) == 1 and above[first.successors[0]] == {entry}:
        del blocks[entry]
        entry = first.successors[0]
    return replace(sketch, blocks=tuple(sorted(blocks.values(), key=lambda block: block.key != entry)))


def _bypass(key: int, blocks: dict[int, Block], above: dict[int, set[int]]) -> None:
    onward = tuple(each for each in blocks[key].successors if each != key)
    sources = above[key] - {key}
    rerouted = {source: _rerouted(blocks[source], key, onward) for source in sources}
    if any(len(block.successors) > _MOST_SUCCESSORS for block in rerouted.values()):
        return
    if not onward and any(block.successors for block in rerouted.values()):  # It is their way out.
        return
    blocks.update(rerouted)
    del blocks[key]
    for successor in onward:
        above[successor] = above[successor] - {key} | sources


def _rerouted(block: Block, old: int, new: tuple[int, ...]) -> Block:
    successors = (target for each in block.successors for target in (new if each == old else (each,)))
    return _with_successors(block, tuple(dict.fromkeys(successors)))


def _with_successors(block: Block, successors: tuple[int, ...]) -> Block:
    if len(successors) == len(block.successors):
        return replace(block, successors=successors)
    return Block(block.key, tuple(line for line in block.lines if line.role is not Role.BRANCH), successors)


def _reachable(blocks: Sequence[Block]) -> tuple[Block, ...]:
    reached = _closure([blocks[0].key], {block.key: list(block.successors) for block in blocks})
    return tuple(block for block in blocks if block.key in reached)


def _closure(starts: list[int], edges: dict[int, list[int]]) -> set[int]:
    reached = set(starts)
    pending = starts.copy()
    while pending:
        new = set(edges[pending.pop()]) - reached
        reached |= new
        pending += new
    return reached


def _always_ends(blocks: Sequence[Block]) -> bool:
    exits = [block.key for block in blocks if not block.successors]
    return len(_closure(exits, predecessors(blocks))) == len(blocks)


def simpler_flows(sketch: Sketch) -> Iterator[Sketch]:
    """Each has fewer blocks, edges, weights or jumps."""
    if len((smaller := contracted(sketch)).blocks) < len(sketch.blocks):
        yield smaller
    yield from _without_an_edge(sketch)
    yield from _with_two_blocks_joined(sketch)
    for block in sketch.blocks:
        if block.weights:
            yield sketch.with_block(replace(block, weights=()))
    if _jumps(straight := _falling_through(sketch.blocks)) < _jumps(sketch.blocks):
        yield replace(sketch, blocks=straight)


def _without_an_edge(sketch: Sketch) -> Iterator[Sketch]:
    for block in sketch.blocks:
        for successor in block.successors if len(block.successors) > 1 else ():
            cut = sketch.with_block(_rerouted(block, successor, ()))
            blocks = _reachable(cut.blocks)
            if _always_ends(blocks):
                yield replace(cut, blocks=blocks)


def _with_two_blocks_joined(sketch: Sketch) -> Iterator[Sketch]:
    above = predecessors(sketch.blocks)
    by_key = {block.key: block for block in sketch.blocks}
    for second in sketch.blocks[1:]:
        first = by_key[above[second.key][0]] if len(above[second.key]) == 1 else second
        if first is not second and len(first.successors) == 1:
            joined = sketch.with_block(replace(second, key=first.key, lines=first.lines + second.lines))
            yield replace(joined, blocks=tuple(block for block in joined.blocks if block is not second))


def _falling_through(blocks: Sequence[Block]) -> tuple[Block, ...]:
    waiting = {block.key: block for block in blocks}
    layout: list[Block] = []
    while waiting:
        wanted = [key for block in layout[-1:] for key in block.successors[-1:] if key in waiting]
        layout.append(waiting.pop(wanted[0] if wanted else next(iter(waiting))))
    return tuple(layout)


def _jumps(blocks: Sequence[Block]) -> int:
    below = [*(block.key for block in blocks[1:]), None]
    return sum(block.successors[-1] != key for block, key in zip(blocks, below, strict=True) if block.successors)
