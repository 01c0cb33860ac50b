"""Tell which register of a function each register of a later version stands for, where no name says so.

A row goes with a row of the same operation. Its surroundings decide among those that look alike, and each
pair of rows pairs their registers, which narrows the choice for their neighbours.
"""

from collections import Counter, deque
from collections.abc import Hashable, Mapping, Sequence

from rematviz_engine.mir.lexing import fingerprint
from rematviz_engine.mir.machine_function import Function, Instruction, Reg
from rematviz_engine.toolchain.matching import code_rows, operation_of, paired_registers
from rematviz_engine.toolchain.outcome import Stretch, stretches

_DEPTH = 5  # rounds in which a row's colour takes in its neighbours'
_MOST_TWINS = 600

_Palette = dict[Hashable, int]


class _Version:
    def __init__(self, function: Function, palette: _Palette) -> None:
        places = stretches(function)
        self.rows = code_rows(function)
        self.place: dict[Instruction, Stretch] = {row: places[int(row.position)] for row in self.rows}
        self.operation = {row: _colour(palette, operation_of(row)) for row in self.rows}
        self.mentions: dict[Reg, list[tuple[Instruction, int]]] = {}
        self.by_operation: dict[int, list[Instruction]] = {}
        for row in self.rows:
            self.by_operation.setdefault(self.operation[row], []).append(row)
            for slot, reg in enumerate(row.regs):
                self.mentions.setdefault(reg, []).append((row, slot))
        # The first set of colours survives the move of a def, and the second tells apart what stayed.
        classes = function.registers.classes
        typed = {row: (fingerprint(row.text), *(classes[reg].name for reg in row.regs)) for row in self.rows}
        unplaced = {row: (typed[row], not row.shape.defs and self.place[row]) for row in self.rows}
        placed = {row: (typed[row], self.place[row]) for row in self.rows}
        self.colours = [self._refine(start, palette) for start in (unplaced, placed)]

    def _refine(self, start: Mapping[Instruction, Hashable], palette: _Palette) -> dict[Instruction, list[int]]:
        colours = {row: [_colour(palette, start[row])] for row in self.rows}
        for _ in range(_DEPTH):
            of_regs = {
                reg: _colour(palette, tuple(sorted((colours[row][-1], slot) for row, slot in mentions)))
                for reg, mentions in self.mentions.items()
            }
            for row, own in colours.items():
                own.append(_colour(palette, (own[-1], *map(of_regs.__getitem__, row.regs))))
        return colours


def _colour(palette: _Palette, key: Hashable) -> int:
    return palette.setdefault(key, len(palette))


def staying_registers(earlier: Function, later: Function, known: Mapping[Reg, Reg]) -> dict[Reg, Reg]:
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
        moved = {row.regs[slot] for row in order if row not in self._stayed for slot in row.shape.defs}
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
        twins = [twin for twin in self._candidates(row)[:_MOST_TWINS] if self._fits(row, twin)]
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
        if self._later.operation[row] != self._earlier.operation[twin] or len(row.regs) != len(twin.regs):
            return False
        origins: dict[Reg, Reg] = {}
        pairs = paired_registers(row, twin)
        is_consistent = all(origins.setdefault(reg, self._origins.get(reg, ours)) == ours for reg, ours in pairs)
        return is_consistent and bool(row.shape.defs or self._is_free_beside(row, twin))

    def _likeness(self, row: Instruction, twin: Instruction) -> tuple[int, ...]:
        """A second register for one origin takes a copy, so a reading without one is likelier."""
        depths = (
            sum(map(int.__eq__, theirs[row], ours[twin]))
            for theirs, ours in zip(self._later.colours, self._earlier.colours, strict=True)
        )
        pairs = paired_registers(row, twin)
        copies = sum(reg not in self._origins and self._claimed[ours] > 0 for reg, ours in pairs)
        return (*depths, self._is_free_beside(row, twin), -copies)
