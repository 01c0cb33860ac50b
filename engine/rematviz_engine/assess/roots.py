"""What hoisted values are computed from. An author who hides that from the optimizer keeps them in the loop."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from rematviz_engine.analysis.program import Program
from rematviz_engine.assess.sources import Sources
from rematviz_engine.mir.debug_info import SourceLine
from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.record.source_map import Holding, LoopExtent

_MOST_VISITS = 50_000
_ASSIGNED = re.compile(r"(\w+) *=(?!=)")


class Root(NamedTuple):
    """A variable that is set above the loop, and named inside it."""

    name: str
    line: SourceLine
    has_members: bool  # The source writes `name.` somewhere.
    is_const: bool


def find_root(program: Program, holdings: Sequence[Holding], loop: LoopExtent, sources: Sources) -> Root | None:
    """None unless the source's text bears it out, and more than half of the registers come from it."""
    if loop.start is None:
        return None
    finder = _Finder(program, loop, loop.start, sources)
    reach = Counter[Root]()
    for holding in holdings:
        roots = finder.roots_of(holding.reg, _MOST_VISITS // len(holdings))
        reach.update(dict.fromkeys(sorted(roots), holding.registers))
    total = sum(holding.registers for holding in holdings)
    return next((root for root, count in reach.most_common(1) if 2 * count > total), None)


class _Finder:
    def __init__(self, program: Program, loop: LoopExtent, start: SourceLine, sources: Sources) -> None:
        self._program = program
        self._start = start
        self._sources = sources
        self._file = sources.files[sources.map.files.index(start.file)]
        last = max((line.line for line in self._lines_within(loop) if line.file == start.file), default=start.line)
        self._words_in_loop = set(re.findall(r"\w+", " ".join(self._file.lines[start.line - 1 : last])))
        texts = (line for file in sources.files for line in file.lines)
        self._words_with_members = set(re.findall(r"\b(\w+)\.[A-Za-z_]", " ".join(texts)))

    def _lines_within(self, loop: LoopExtent) -> Iterator[SourceLine]:
        rows = (row for first, end in loop.spans for row in range(first, end))
        for location in set(filter(None, map(self._sources.map.location_of_row, rows))):
            yield (location.innermost, *location.inlined_at)[-1]

    def roots_of(self, reg: Reg, most_visits: int) -> set[Root]:
        """Among its inputs of the same bank, and theirs. What lies behind a root would not help."""
        classes = self._program.registers.classes
        roots = set()
        pending = [reg]
        seen = {reg}
        for value in pending:
            if value != reg and (root := self._as_root(value)):
                roots.add(root)
            elif len(seen) < most_visits:
                inputs = {row.regs[slot] for row in self._program.defs[value] for slot, _ in row.shape.reads} - seen
                pending += sorted(each for each in inputs if classes[each].bank is classes[reg].bank)
                seen |= inputs
        return roots

    def _as_root(self, reg: Reg) -> Root | None:
        """Debug information often lacks the variable, so the one that its line assigns counts too."""
        declared = [(each.name, each.line) for each in self._sources.variables.get(reg, ())]
        line = self._sources.map.line_of(reg)
        if line and line.file == self._start.file and not self._sources.map.charge(reg).is_users_line:
            assigned = _ASSIGNED.findall(self._file.text_of(line.line) or "")
            declared += [(name, line.line) for name in assigned if len(assigned) == 1]
        above = ((name, number) for name, number in declared if number < self._start.line)
        for name, number in above:
            if name in self._words_in_loop and self._is_in_scope_at_loop(name, number):
                is_const = re.search(rf"\bconst\b[\w:<> ]*\b{re.escape(name)}\b", self._file.text_of(number) or "")
                return Root(
                    name, SourceLine(self._start.file, number), name in self._words_with_members, bool(is_const)
                )
        return None

    def _is_in_scope_at_loop(self, name: str, number: int) -> bool:
        """Not if it is another loop's counter, or if the block around its line has closed since."""
        between = self._file.lines[number - 1 : self._start.line - 1]
        text = "\n".join(line.partition("//")[0] for line in between)
        if re.search(rf"\bfor *\([^;]*\b{re.escape(name)}\b *=", text):
            return False
        depths = accumulate(1 if brace == "{" else -1 for brace in re.findall("[{}]", text))
        return min(depths, default=0) >= 0
