"""Make a sketch's control flow simpler."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from rematviz_engine.mir.machine_function import Position, Reg
from rematviz_engine.reduce.sketch import Block, Line, Mention, Role, Sketch
from rematviz_engine.target.registers import register_units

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
    return replace(
        sketch, blocks=tuple(sorted(blocks.values(), key=lambda block: block.key != entry))
    )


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
    successors = (
        target for each in block.successors for target in (new if each == old else (each,))
    )
    return _with_successors(block, tuple(dict.fromkeys(successors)))


def _with_successors(block: Block, successors: tuple[int, ...]) -> Block:
    if len(successors) == len(block.successors):
        return replace(block, successors=successors)
    return Block(
        block.key, tuple(line for line in block.lines if line.role is not Role.BRANCH), successors
    )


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
            joined = sketch.with_block(
                replace(second, key=first.key, lines=first.lines + second.lines)
            )
            yield replace(
                joined, blocks=tuple(block for block in joined.blocks if block is not second)
            )


def _falling_through(blocks: Sequence[Block]) -> tuple[Block, ...]:
    waiting = {block.key: block for block in blocks}
    layout: list[Block] = []
    while waiting:
        wanted = [key for block in layout[-1:] for key in block.successors[-1:] if key in waiting]
        layout.append(waiting.pop(wanted[0] if wanted else next(iter(waiting))))
    return tuple(layout)


def _jumps(blocks: Sequence[Block]) -> int:
    below = [*(block.key for block in blocks[1:]), None]
    return sum(
        block.successors[-1] != key
        for block, key in zip(blocks, below, strict=True)
        if block.successors
    )


# Make a sketch valid MIR after instructions have gone: a read that has lost its def becomes
# `undef`.

_OPCODE = re.compile(r"\b[A-Z]")


class _Writes(NamedTuple):
    """What some defs of one register in one block come to."""

    lanes: int
    starts_anew: bool  # No earlier value survives them.

    def then(self, definition: Mention) -> "_Writes":
        if definition.needs_value:
            return _Writes(self.lanes | definition.lanes, self.starts_anew)
        return _Writes(definition.lanes, starts_anew=True)


_NO_WRITES = _Writes(0, starts_anew=False)


def mended(sketch: Sketch) -> Sketch | None:
    """None where a pinned register has lost a def that it needs."""
    mender = _Mender(sketch)
    blocks = tuple(map(mender.mend, sketch.blocks))
    return replace(sketch, blocks=blocks) if mender.undefined.isdisjoint(sketch.pinned) else None


class _Mender:
    def __init__(self, sketch: Sketch) -> None:
        self.undefined: set[Reg] = set()
        self._entry = sketch.blocks[0].key
        self._above = predecessors(sketch.blocks)
        self._origins = {line.origin for line in sketch.lines()}
        self._writes: dict[Reg, dict[int, _Writes]] = defaultdict(dict)  # by block
        self._reached: dict[Reg, set[int]] = defaultdict(
            set
        )  # blocks at whose top it is known to have a value
        for block in sketch.blocks:
            for mention in (each for line in block.lines for each in line.mentions if each.is_def):
                writes = self._writes[mention.reg]
                writes[block.key] = writes.get(block.key, _NO_WRITES).then(mention)

    def mend(self, block: Block) -> Block:
        so_far: dict[Reg, _Writes] = {}
        lines = []
        for line in sorted(block.lines, key=lambda line: line.is_terminator):
            mentions = tuple(
                self._mend(each, block.key, so_far.get(each.reg)) for each in line.mentions
            )
            for each in (each for each in mentions if each.is_def):
                so_far[each.reg] = so_far.get(each.reg, _NO_WRITES).then(each)
            whole = line if mentions == line.mentions else replace(line, mentions=mentions)
            lines.append(_without_lost_reads(whole, self._origins))
        return replace(block, lines=tuple(lines))

    def _mend(self, mention: Mention, block: int, above: _Writes | None) -> Mention:
        if not mention.needs_value:
            return mention
        has_value = above is not None or self._has_value_at_top(mention.reg, block)
        if has_value and (
            mention.is_def or not mention.sub_register or self._has_lanes(mention, block, above)
        ):
            return mention
        self.undefined.add(mention.reg)
        return mention._replace(flags=(*mention.flags, "undef"))

    def _has_lanes(self, read: Mention, block: int, above: _Writes | None) -> bool:
        """Some of those that it reads, on some path."""
        writes = self._writes[read.reg]
        seen: set[int] = set()
        pending = [(block, above or _NO_WRITES)]
        while pending:
            key, written = pending.pop()
            if written.lanes & read.lanes:
                return True
            new = set() if written.starts_anew else set(self._above[key]) - seen
            seen |= new
            pending += ((each, writes.get(each, _NO_WRITES)) for each in new)
        return False

    def _has_value_at_top(self, reg: Reg, block: int) -> bool:
        """On every path from the entry."""
        known = self._reached[reg]
        seen = {block}
        pending = [] if block in known else [block]
        while pending:
            key = pending.pop()
            if key == self._entry:
                return False
            new = (
                {each for each in self._above[key] if each not in known}
                - self._writes[reg].keys()
                - seen
            )
            seen |= new
            pending += new
        known |= seen
        return True


def _without_lost_reads(line: Line, origins: set[Position | None]) -> Line:
    lost = [
        read
        for read in line.physical_reads
        if read.writer is not None and read.writer not in origins
    ]
    if not lost:
        return line
    text = "\0".join(line.pieces)
    opcode = _OPCODE.search(text)
    start = opcode.start() if opcode else 0
    names = "|".join(read.name for read in lost)
    operands = re.sub(rf"(, |implicit |^\w+ )(\$(?:{names}))\b", r"\1undef \2", text[start:])
    reads = tuple(read for read in line.physical_reads if read not in lost)
    return replace(line, pieces=tuple((text[:start] + operands).split("\0")), physical_reads=reads)


def physical_live_ins(sketch: Sketch) -> dict[int, set[str]]:
    """By block. What nothing writes comes in at the entry."""
    above = predecessors(sketch.blocks)
    written: dict[int, set[int]] = defaultdict(set)
    pending: list[tuple[str, int]] = []
    for block in sketch.blocks:
        for line in block.lines:
            names = (read.name for read in line.physical_reads)
            pending += (
                (name, block.key)
                for name in names
                if written[block.key].isdisjoint(register_units(name))
            )
            written[block.key] |= line.physical_writes
    live_ins: dict[int, set[str]] = defaultdict(set)
    while pending:
        name, key = pending.pop()
        if name not in live_ins[key]:
            live_ins[key].add(name)
            pending += (
                (name, each)
                for each in above[key]
                if written[each].isdisjoint(register_units(name))
            )
    return live_ins
