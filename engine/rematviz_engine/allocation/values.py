"""Group the spilled values by the line that made them, and rank them by how often their spill code runs."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from msgspec import Struct

from rematviz_engine.allocation.code import AllocatedCode, Block, Loop
from rematviz_engine.allocation.scratch import StackVariable
from rematviz_engine.allocation.spilled import Spilled
from rematviz_engine.allocation.work import GUESSED_TRIPS
from rematviz_engine.mir.debug_info import SourceLine
from rematviz_engine.record.allocation import SpilledValue
from rematviz_engine.record.source_map import SourceFile
from rematviz_engine.target.registers import Bank

_RARE = 0.05  # of its loop's trips
_LOAD = re.compile(r"_load|ds_read")
_COMPUTES_DATA = re.compile(r"_f(16|32|64)|cndmask|mfma|wmma")  # and no address
_BRACKETS = re.compile(r"\([^()]*\)|\[[^\[\]]*\]")
_ASSIGNED = re.compile(r"([A-Za-z_][\w.]*) *[-+*/^|&]?=(?!=)")


class Context(Struct, frozen=True, kw_only=True):
    """What the MIR and the source add to the assembly."""

    files: Sequence[SourceFile] = ()
    loop_starts: Collection[SourceLine] = ()
    frequencies: Mapping[SourceLine, float] = {}  # the entry's is 1
    stack: Sequence[StackVariable] | None = None  # None where there is no MIR

    def text_of(self, line: SourceLine | None) -> str | None:
        files = (each for each in self.files if line and each.name == line.file)
        return next((each.text_of(line.line) for each in files if line), None)


class _Maker(NamedTuple):
    bank: Bank
    line: SourceLine | None
    is_load: bool | None  # None for what the function was handed


def describe_values(
    code: AllocatedCode, spilled: Sequence[Spilled], context: Context
) -> list[SpilledValue]:
    """Those in memory come first, as a lane costs far less."""

    @cache
    def frequency(block: Block) -> float:
        """The assembly has none, so it is that of most of its lines in the MIR."""
        lines = filter(None, (code.lines[row].source for row in block.rows))
        known = [context.frequencies[line] for line in lines if line in context.frequencies]
        return sorted(known)[(len(known) - 1) // 2] if known else GUESSED_TRIPS**block.depth

    groups = defaultdict[_Maker, list[Spilled]](list)
    for value in spilled:
        maker = _Maker(value.bank, None, None)
        if value.origin:
            is_load = bool(_LOAD.search(code.instructions[value.origin.row].opcode))
            maker = _Maker(value.bank, code.lines[value.origin.row].source, is_load)
        groups[maker].append(value)
    numbers = {loop: number for number, loop in enumerate(code.loops)}

    @cache
    def trips_of(loop: Loop) -> float:
        """The lowest guess of the blocks that begin and end a trip, so that a doubt is not called rare."""
        headers = [each for each in loop.blocks if each.is_header]
        latches = [each for header in headers for each in header.predecessors if each.loop is loop]
        return min(map(frequency, [*headers, *latches]), default=0)

    ranked: list[tuple[bool, float, int, SpilledValue]] = []
    for maker, values in groups.items():
        stores = {row for value in values for row in value.stores}
        reloads = {row for value in values for row in value.reloads}
        blocks = Counter(code.block_of[row] for row in sorted(stores | reloads))
        loop = max(blocks, key=lambda each: (each.depth, frequency(each) * blocks[each])).loop
        there = {row for row in stores | reloads if code.block_of[row].loop is loop}
        trips = trips_of(loop) if loop else 0
        origins = [value.origin for value in values if value.origin]
        opcodes = Counter(code.instructions[each.row].opcode for each in origins)
        opcode = opcodes.most_common(1)[0][0] if opcodes else None
        text = context.text_of(maker.line)
        described = SpilledValue(
            file=maker.line.file if maker.line else None,
            line=maker.line.line if maker.line else None,
            text=text,
            variables=_set_by(text, opcode) if text and opcode else [],
            bank="sgpr" if maker.bank is Bank.SGPR else "vgpr",
            count=min(len(set(origins) or values), len({value.place for value in values})),
            opcode=opcode,
            loop=numbers[loop] if loop else None,
            is_rare=all(frequency(code.block_of[row]) < _RARE * trips for row in there),
            spills=len(stores & there),
            reloads=len(reloads & there),
            row=min(reloads & there or there) + 1,
        )
        runs = sum(frequency(block) * count for block, count in blocks.items())
        ranked.append((maker.bank is Bank.SGPR, -runs, len(ranked), described))
    return [described for *_, described in sorted(ranked)]


def _set_by(text: str, opcode: str) -> list[str]:
    """The variables that a line assigns, unless the instruction may only prepare an address for it."""
    if not (_LOAD.search(opcode) or (_COMPUTES_DATA.search(opcode) and "load(" not in text)):
        return []
    while (bare := _BRACKETS.sub(" ", text)) != text:
        text = bare
    return list(dict.fromkeys(_ASSIGNED.findall(text.partition("(")[0])))
