"""Make a sketch valid MIR after instructions have gone: a read that has lost its def becomes `undef`."""

import re
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from rematviz_engine.mir.machine_function import Position, Reg
from rematviz_engine.reducer.flow import predecessors
from rematviz_engine.reducer.sketch import Block, Line, Mention, Sketch
from rematviz_engine.target.registers import register_units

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
        self._reached: dict[Reg, set[int]] = defaultdict(set)  # blocks at whose top it is known to have a value
        for block in sketch.blocks:
            for mention in (each for line in block.lines for each in line.mentions if each.is_def):
                writes = self._writes[mention.reg]
                writes[block.key] = writes.get(block.key, _NO_WRITES).then(mention)

    def mend(self, block: Block) -> Block:
        so_far: dict[Reg, _Writes] = {}
        lines = []
        for line in sorted(block.lines, key=lambda line: line.is_terminator):
            mentions = tuple(self._mend(each, block.key, so_far.get(each.reg)) for each in line.mentions)
            for each in (each for each in mentions if each.is_def):
                so_far[each.reg] = so_far.get(each.reg, _NO_WRITES).then(each)
            whole = line if mentions == line.mentions else replace(line, mentions=mentions)
            lines.append(_without_lost_reads(whole, self._origins))
        return replace(block, lines=tuple(lines))

    def _mend(self, mention: Mention, block: int, above: _Writes | None) -> Mention:
        if not mention.needs_value:
            return mention
        has_value = above is not None or self._has_value_at_top(mention.reg, block)
        if has_value and (mention.is_def or not mention.sub_register or self._has_lanes(mention, block, above)):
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
            new = {each for each in self._above[key] if each not in known} - self._writes[reg].keys() - seen
            seen |= new
            pending += new
        known |= seen
        return True


def _without_lost_reads(line: Line, origins: set[Position | None]) -> Line:
    lost = [read for read in line.physical_reads if read.writer is not None and read.writer not in origins]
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
            pending += ((name, block.key) for name in names if written[block.key].isdisjoint(register_units(name)))
            written[block.key] |= line.physical_writes
    live_ins: dict[int, set[str]] = defaultdict(set)
    while pending:
        name, key = pending.pop()
        if name not in live_ins[key]:
            live_ins[key].add(name)
            pending += ((name, each) for each in above[key] if written[each].isdisjoint(register_units(name)))
    return live_ins
