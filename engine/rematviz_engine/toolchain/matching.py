"""Match a function before the stage with the same function after it: what stayed, and what is a copy of what."""

import re
from collections import Counter
from collections.abc import Iterable

from rematviz_engine.analysis.program import Program
from rematviz_engine.errors import InputError
from rematviz_engine.mir.lexing import BLOCK_REFERENCE, fingerprint
from rematviz_engine.mir.machine_function import Function, Instruction, Reg, position_of, spelling
from rematviz_engine.mir.shape import LABEL
from rematviz_engine.toolchain.outcome import Stretch, stretches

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
        self.sources: dict[Instruction, Instruction] = {}  # a copy's def -> the def that it stems from
        self._match_rows()
        self._match_copies()
        code = code_rows(after.function)
        self.unmatched = [row for row in code if row not in self.matches and row not in self.sources]
        self.gone = set(code_rows(before.function)).difference(self.matches.values())
        self.lost = sorted(self.gone.difference(self.sources.values()), key=position_of)
        if len(before.function.blocks) != len(after.function.blocks) or len(self.unmatched) * 2 > len(code):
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
        pairs = paired_registers(row, twin)
        return len(row.regs) == len(twin.regs) and all(self.same.get(reg, ours) == ours for reg, ours in pairs)

    def _likeness(self, row: Instruction, twin: Instruction) -> int:
        """How many of the row's new registers are made as the twin's are."""
        pairs = (
            (self.after.defs[reg], self.before.defs[ours])
            for reg, ours in zip(row.regs, twin.regs, strict=True)
            if reg not in self.same
        )
        return sum(list(map(operation_of, copy)) == list(map(operation_of, original)) for copy, original in pairs)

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
    return [(reg, ours) for reg, ours, slot, our_slot in operands if slot.is_def or slot.reads or our_slot.reads]


def _paired(copies: list[Instruction], defs: list[Instruction]) -> Iterable[tuple[Instruction, Instruction]]:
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
        return BLOCK_REFERENCE.sub(lambda found: f"%bb.{self._blocks.get(found[1])}", operation_of(row))

    def signature(self, rows: list[Instruction]) -> Counter[tuple[Stretch, str]]:
        return Counter((self._stretches[int(row.position)], self.operation(row)) for row in rows)


def operation_of(row: Instruction) -> str:
    return re.sub(r"%\.\w+", "%", fingerprint(row.text))


def code_rows(function: Function) -> list[Instruction]:
    return [row for row in function.rows if row.shape is not LABEL and not row.shape.is_debug]
