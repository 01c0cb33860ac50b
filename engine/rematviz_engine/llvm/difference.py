"""Match a function before and after the stage: what stayed, and what is a copy of what.

`Difference` goes by the registers' names. Where those say nothing, `staying_registers` pairs each
row with one of the same operation. Its surroundings decide among those that look alike, and each
pair of rows pairs their registers, which narrows the choice for their neighbours.
"""

import re
from collections import Counter, deque
from collections.abc import Hashable, Iterable, Mapping, Sequence

from rematviz_engine.analysis.program import Program
from rematviz_engine.errors import InputError
from rematviz_engine.llvm.order import Stretch, stretches
from rematviz_engine.mir.lexing import BLOCK_REFERENCE, fingerprint
from rematviz_engine.mir.machine_function import (
    LABEL,
    Function,
    Instruction,
    Reg,
    position_of,
    spelling,
)

_MOST_TWINS = 200  # of the instructions that look alike, those that are compared


class Difference:
    """`same` and `origins` take the later function's registers to the earlier one's."""

    def __init__(self, before: Program, after: Program, same: dict[Reg, Reg] | None = None) -> None:
        """Without `same`, registers go by their names."""
        self.before = before
        self.after = after
        self.same = self._same_registers() if same is None else same
        self.origins: dict[Reg, Reg] = {}
        self.matches: dict[Instruction, Instruction] = {}  # later row -> earlier row
        self.sources: dict[Instruction, Instruction] = {}  # a copy's def -> the def it stems from
        self._match_rows()
        self._match_copies()
        code = code_rows(after.function)
        explained = self.matches.keys() | self.sources.keys()
        self.unmatched = [row for row in code if row not in explained]
        self.gone = set(code_rows(before.function)).difference(self.matches.values())
        self.lost = sorted(self.gone.difference(self.sources.values()), key=position_of)
        has_same_blocks = len(before.function.blocks) == len(after.function.blocks)
        if not has_same_blocks or len(self.unmatched) * 2 > len(code):
            message = f"The two versions of {before.function.name} differ in more than the scheduler can change."
            raise InputError(message, "not-the-same-function")

    def _same_registers(self) -> dict[Reg, Reg]:
        """The later function has either the same names, or the numbers that LLVM gave them."""
        names = self.before.registers.names
        by_name: dict[str, list[Reg]] = {}
        for reg, name in enumerate(names):
            by_name.setdefault(spelling(name), []).append(Reg(reg))
        by_number = by_name | {f"%{reg}": [Reg(reg)] for reg in range(len(names))}
        return max(self._defined_alike(by_name), self._defined_alike(by_number), key=len)

    def _defined_alike(self, namesakes: dict[str, list[Reg]]) -> dict[Reg, Reg]:
        """Several registers share a name where it was split into webs, and their order changes when one moves."""
        before = self.before
        after = self.after
        was = _Places(before.function)
        now = _Places(after.function)
        same: dict[Reg, Reg] = {}
        taken: set[Reg] = set()
        for reg, name in enumerate(after.registers.names):
            if not (after.defs[reg] or after.users[reg]):
                continue
            defs = now.signature(after.defs[reg])
            free = set(namesakes.get(spelling(name), ())) - taken
            alike = [ours for ours in sorted(free) if was.signature(before.defs[ours]) == defs]
            if len(alike) > 1:
                users = now.signature(after.users[reg])
                alike.sort(key=lambda ours: was.signature(before.users[ours]) != users)
            if alike:
                same[Reg(reg)] = alike[0]
                taken.add(alike[0])
        return same

    def _match_rows(self) -> None:
        was = _Places(self.before.function)
        now = _Places(self.after.function)
        waiting: dict[tuple[object, ...], list[Instruction]] = {}
        for row in self.before.function.rows:
            key = (row.block, was.operation(row), *(row.regs[slot] for slot in row.shape.defs))
            waiting.setdefault(key, []).append(row)
        for row in code_rows(self.after.function):
            defined = (self.same.get(row.regs[slot]) for slot in row.shape.defs)
            twins = waiting.get((row.block, now.operation(row), *defined), [])
            fitting = [twin for twin in twins[:_MOST_TWINS] if self._fits(row, twin)]
            if fitting:
                twin = max(fitting, key=lambda twin: self._likeness(row, twin))
                twins.remove(twin)
                self.matches[row] = twin
                self._note_origins(row, twin)

    def _fits(self, row: Instruction, twin: Instruction) -> bool:
        agree = (self.same.get(reg, ours) == ours for reg, ours in paired_registers(row, twin))
        return len(row.regs) == len(twin.regs) and all(agree)

    def _likeness(self, row: Instruction, twin: Instruction) -> int:
        """How many of the row's new registers are made as the twin's are."""
        alike = 0
        for reg, ours in zip(row.regs, twin.regs, strict=True):
            if reg not in self.same:
                copy = list(map(operation_of, self.after.defs[reg]))
                alike += copy == list(map(operation_of, self.before.defs[ours]))
        return alike

    def _note_origins(self, row: Instruction, twin: Instruction) -> None:
        for reg, ours in zip(row.regs, twin.regs, strict=True):
            if reg not in self.same:
                self.origins.setdefault(reg, ours)

    def _match_copies(self) -> None:
        pending = list(self.origins)
        for reg in pending:
            for row, source in _paired(self.after.defs[reg], self.before.defs[self.origins[reg]]):
                if len(row.regs) == len(source.regs):
                    self.sources[row] = source
                    new = (each for each in dict.fromkeys(row.regs) if each not in self.same)
                    pending += (each for each in new if each not in self.origins)
                    self._note_origins(row, source)


def paired_registers(row: Instruction, twin: Instruction) -> list[tuple[Reg, Reg]]:
    """Not those that both leave unread, as `undef`: once a register is split into webs, any will do there."""
    operands = zip(row.regs, twin.regs, row.shape.slots, twin.shape.slots, strict=False)
    return [
        (reg, ours)
        for reg, ours, slot, our_slot in operands
        if slot.is_def or slot.reads or our_slot.reads
    ]


def _paired(
    copies: list[Instruction], defs: list[Instruction]
) -> Iterable[tuple[Instruction, Instruction]]:
    """A copy may leave out the defs of lanes that it does not need, and the scheduler may reorder the rest."""
    remaining = {row: fingerprint(row.text) for row in defs}
    pairs = []
    for row in copies:
        wanted = fingerprint(row.text)
        alike = next((each for each, printed in remaining.items() if printed == wanted), None)
        if alike is None:
            return zip(copies, defs, strict=False)
        del remaining[alike]
        pairs.append((row, alike))
    return pairs


class _Places:
    """LLVM numbers a function's blocks afresh when it reads them, so only their order tells which is which."""

    def __init__(self, function: Function) -> None:
        self._stretches = stretches(function)
        self._blocks = {str(block.number): place for place, block in enumerate(function.blocks)}

    def operation(self, row: Instruction) -> str:
        text = operation_of(row)
        return BLOCK_REFERENCE.sub(lambda found: f"%bb.{self._blocks.get(found[1])}", text)

    def signature(self, rows: list[Instruction]) -> Counter[tuple[Stretch, str]]:
        return Counter((self._stretches[int(row.position)], self.operation(row)) for row in rows)


def operation_of(row: Instruction) -> str:
    return re.sub(r"%\.\w+", "%", fingerprint(row.text))


def code_rows(function: Function) -> list[Instruction]:
    return [row for row in function.rows if row.shape is not LABEL and not row.shape.is_debug]


_DEPTH = 5  # rounds in which a row's colour takes in its neighbours'
_MOST_NAMESAKES = 600

_Palette = dict[Hashable, int]


class _Version:
    def __init__(self, function: Function, palette: _Palette) -> None:
        places = stretches(function)
        self.rows = code_rows(function)
        self.place = {row: places[int(row.position)] for row in self.rows}
        self.operation = {row: _colour(palette, operation_of(row)) for row in self.rows}
        self.mentions: dict[Reg, list[tuple[Instruction, int]]] = {}
        self.by_operation: dict[int, list[Instruction]] = {}
        for row in self.rows:
            self.by_operation.setdefault(self.operation[row], []).append(row)
            for slot, reg in enumerate(row.regs):
                self.mentions.setdefault(reg, []).append((row, slot))
        unplaced = {}  # These colours survive the move of a def.
        placed = {}  # These tell apart what stayed.
        classes = function.registers.classes
        for row, place in self.place.items():
            typed = (fingerprint(row.text), *(classes[reg].name for reg in row.regs))
            unplaced[row] = (typed, not row.shape.defs and place)
            placed[row] = (typed, place)
        self.colours = [self._refine(start, palette) for start in (unplaced, placed)]

    def _refine(
        self, start: Mapping[Instruction, Hashable], palette: _Palette
    ) -> dict[Instruction, list[int]]:
        colours = {row: [_colour(palette, start[row])] for row in self.rows}
        for _ in range(_DEPTH):
            of_regs = {}
            for reg, mentions in self.mentions.items():
                around = sorted((colours[row][-1], slot) for row, slot in mentions)
                of_regs[reg] = _colour(palette, tuple(around))
            for row, own in colours.items():
                own.append(_colour(palette, (own[-1], *map(of_regs.__getitem__, row.regs))))
        return colours


def _colour(palette: _Palette, key: Hashable) -> int:
    return palette.setdefault(key, len(palette))


def staying_registers(
    earlier: Function, later: Function, known: Mapping[Reg, Reg]
) -> dict[Reg, Reg]:
    """The earlier register of each later one whose defs have all stayed between the same boundaries."""
    palette: _Palette = {}
    return _Matcher(_Version(earlier, palette), _Version(later, palette), known).run()


class _Matcher:
    def __init__(self, earlier: _Version, later: _Version, known: Mapping[Reg, Reg]) -> None:
        self._earlier = earlier
        self._later = later
        self._origins = dict(known)
        self._stayed: set[Instruction] = set()
        self._taken: set[Instruction] = set()
        self._settled: set[Instruction] = set()
        self._claimed = Counter(known.values())

    def run(self) -> dict[Reg, Reg]:
        """What has no def cannot move to another region, so those rows lead."""
        order = sorted(self._later.rows, key=lambda row: bool(row.shape.defs))
        self._settle_the_certain([row for row in order if not row.shape.defs])
        self._settle_the_certain(order)
        for row in order:
            if row not in self._settled and (twins := self._likeliest(row)):
                self._settle_the_certain(self._pair(row, twins[0]))
        moved_rows = (row for row in order if row not in self._stayed)
        moved = {row.regs[slot] for row in moved_rows for slot in row.shape.defs}
        return {reg: origin for reg, origin in self._origins.items() if reg not in moved}

    def _settle_the_certain(self, rows: Sequence[Instruction]) -> None:
        """Neighbours go first, as they are the surest."""
        waiting = deque(rows)
        while waiting:
            row = waiting.popleft()
            if row not in self._settled and len(twins := self._likeliest(row)) == 1:
                waiting.extendleft(self._pair(row, twins[0]))

    def _pair(self, row: Instruction, twin: Instruction) -> list[Instruction]:
        """Returns the rows of which more is known now."""
        self._settled.add(row)
        if self._is_free_beside(row, twin):
            self._stayed.add(row)
            self._taken.add(twin)
        neighbours = []
        for reg, origin in paired_registers(row, twin):
            if reg not in self._origins:
                self._origins[reg] = origin
                self._claimed[origin] += 1
                neighbours += [each for each, _ in self._later.mentions[reg]]
        return neighbours

    def _is_free_beside(self, row: Instruction, twin: Instruction) -> bool:
        return twin not in self._taken and self._later.place[row] == self._earlier.place[twin]

    def _likeliest(self, row: Instruction) -> list[Instruction]:
        twins = [twin for twin in self._candidates(row)[:_MOST_NAMESAKES] if self._fits(row, twin)]
        scores = [self._likeness(row, twin) for twin in twins]
        best = max(scores, default=None)
        return [twin for twin, score in zip(twins, scores, strict=True) if score == best]

    def _candidates(self, row: Instruction) -> Sequence[Instruction]:
        regs = [reg for reg, _ in paired_registers(row, row) if reg in self._origins]
        known = [self._earlier.mentions.get(self._origins[reg], []) for reg in regs]
        if known:
            return list(dict.fromkeys(twin for twin, _ in min(known, key=len)))
        alike = self._earlier.by_operation.get(self._later.operation[row], [])
        return sorted(alike, key=lambda twin: not self._is_free_beside(row, twin))

    def _fits(self, row: Instruction, twin: Instruction) -> bool:
        is_same_operation = self._later.operation[row] == self._earlier.operation[twin]
        if not is_same_operation or len(row.regs) != len(twin.regs):
            return False
        origins: dict[Reg, Reg] = {}
        for reg, ours in paired_registers(row, twin):
            if origins.setdefault(reg, self._origins.get(reg, ours)) != ours:
                return False
        return bool(row.shape.defs) or self._is_free_beside(row, twin)

    def _likeness(self, row: Instruction, twin: Instruction) -> tuple[int, ...]:
        """A second register for one origin takes a copy, so a reading without one is likelier."""
        depths = (
            sum(map(int.__eq__, theirs[row], ours[twin]))
            for theirs, ours in zip(self._later.colours, self._earlier.colours, strict=True)
        )
        pairs = paired_registers(row, twin)
        copies = sum(reg not in self._origins and self._claimed[ours] > 0 for reg, ours in pairs)
        return (*depths, self._is_free_beside(row, twin), -copies)
