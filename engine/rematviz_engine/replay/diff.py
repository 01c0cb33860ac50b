"""Find the moves between a function before the stage and after it, and apply them one by one.

Each copy and each changed operand is taken from the later function as it stands, so the checker judges the
compiler's rewrite and not ours.
"""

import re
from collections import Counter

from rematviz_engine.analysis.program import Program
from rematviz_engine.errors import InputError
from rematviz_engine.mir.lexing import fingerprint
from rematviz_engine.mir.model import Instruction, Position, Reg, spelling
from rematviz_engine.remat.rematerializer import Move
from rematviz_engine.remat.stage import Stage
from rematviz_engine.replay.outcome import stretches
from rematviz_engine.replay.stepping import adopt_objective, adopt_reasons, compare_with_policy


class Difference:
    """`same` and `origins` take the later function's registers to the earlier one's."""

    def __init__(self, before: Program, after: Program) -> None:
        self.before = before
        self.after = after
        self.same = self._same_registers()
        self.origins: dict[Reg, Reg] = {}
        self.matches: dict[Instruction, Instruction] = {}  # later row -> earlier row
        self.sources: dict[Instruction, Instruction] = {}  # a copy's def -> the def that it stems from
        self._match_rows()
        self._match_copies()
        code = [row for row in after.function.rows if row.shape.opcode and not row.shape.is_debug]
        self.unmatched = [row for row in code if row not in self.matches and row not in self.sources]
        matched = set(self.matches.values())
        self.gone = {row for row in before.function.rows if row.shape.opcode and not row.shape.is_debug} - matched
        moved = set(self.sources.values())
        self.lost = sorted(self.gone - moved, key=lambda row: row.position)
        if len(before.function.blocks) != len(after.function.blocks) or len(self.unmatched) * 2 > len(code):
            message = f"The two versions of {before.function.name} differ in more than the scheduler can change."
            raise InputError(message, "not-the-same-function")

    def _same_registers(self) -> dict[Reg, Reg]:
        """The later function has either the same names, or the numbers that LLVM gave them."""
        before, after = self.before, self.after
        by_name = {name: reg for reg, name in enumerate(before.registers.names)}
        by_number = by_name | {str(reg): reg for reg in range(len(by_name))}
        was, now = stretches(before.function), stretches(after.function)

        def signature(row: Instruction, places: list[tuple[int, int]]) -> tuple[object, ...]:
            return places[int(row.position)], _operation(row)

        def in_place(numbers: dict[str, Reg]) -> dict[Reg, Reg]:
            pairs = ((reg, numbers.get(name)) for reg, name in enumerate(after.registers.names))
            return {
                reg: ours
                for reg, ours in pairs
                if ours is not None
                and (after.defs[reg] or after.users[reg])
                and Counter(signature(row, now) for row in after.defs[reg])
                == Counter(signature(row, was) for row in before.defs[ours])
            }

        return max(in_place(by_name), in_place(by_number), key=len)

    def _match_rows(self) -> None:
        waiting: dict[tuple[object, ...], list[Instruction]] = {}
        for row in self.before.function.rows:
            key = (row.block, _operation(row), *(row.regs[slot] for slot in row.shape.defs))
            waiting.setdefault(key, []).append(row)
        for row in self.after.function.rows:
            if row.shape.is_debug or not row.shape.opcode:
                continue
            twins = waiting.get(
                (row.block, _operation(row), *(self.same.get(row.regs[slot]) for slot in row.shape.defs)), []
            )
            fitting = [twin for twin in twins[:200] if self._fits(row, twin)]
            if fitting:
                twin = max(fitting, key=lambda twin: self._likeness(row, twin))
                twins.remove(twin)
                self.matches[row] = twin
                self._note_origins(row, twin)

    def _fits(self, row: Instruction, twin: Instruction) -> bool:
        pairs = zip(row.regs, twin.regs, strict=False)
        return len(row.regs) == len(twin.regs) and all(self.same.get(reg, ours) == ours for reg, ours in pairs)

    def _likeness(self, row: Instruction, twin: Instruction) -> int:
        """How many of the row's new registers are made as the twin's are."""
        pairs = (
            (self.after.defs[reg], self.before.defs[ours])
            for reg, ours in zip(row.regs, twin.regs, strict=True)
            if reg not in self.same
        )
        return sum(list(map(_operation, copy)) == list(map(_operation, original)) for copy, original in pairs)

    def _note_origins(self, row: Instruction, twin: Instruction) -> None:
        for reg, ours in zip(row.regs, twin.regs, strict=True):
            if reg not in self.same:
                self.origins.setdefault(reg, ours)

    def _match_copies(self) -> None:
        pending = list(self.origins)
        for reg in pending:
            for row, source in zip(self.after.defs[reg], self.before.defs[self.origins[reg]], strict=False):
                if len(row.regs) == len(source.regs):
                    self.sources[row] = source
                    pending += (
                        each for each in dict.fromkeys(row.regs) if each not in self.same and each not in self.origins
                    )
                    self._note_origins(row, source)


def _operation(row: Instruction) -> str:
    return re.sub(r"%\.\w+", "%", fingerprint(row.text))


def replay_difference(stage: Stage, policy_run: Stage, difference: Difference) -> list[Reg]:
    """Returns the registers that moved."""
    replay = _Replay(stage, difference)
    adopt_objective(stage, policy_run)
    adopt_reasons(stage, policy_run, set(difference.origins.values()))
    for origin, copies in replay.copies_by_origin().items():
        before = stage.trace.snapshot()
        stage.trace.moved(
            replay.apply(origin, copies), before, stage.budget, compare_with_policy(policy_run, origin, None)
        )
    if stage.trace.edits:
        stage.keep(min(map(stage.subtarget.occupancy, stage.program.pressures()), default=1))
    return [reg for reg, (fate, _) in stage.trace.fates.items() if fate == "rematerialized"]


class _Replay:
    def __init__(self, stage: Stage, difference: Difference) -> None:
        self.program = stage.program
        self.rematerializer = stage.rematerializer
        self.difference = difference
        self.ours = dict(difference.same)
        self.moved = set(difference.origins.values())
        self.positions = self._place_copies()

    def copies_by_origin(self) -> dict[Reg, list[Reg]]:
        """The copies that instructions which stayed now use."""
        difference, copies = self.difference, dict[Reg, list[Reg]]()
        for reg in sorted(difference.origins):
            is_used = any(row in difference.matches for row in difference.after.users[reg])
            if is_used and difference.before.defs[difference.origins[reg]]:
                copies.setdefault(difference.origins[reg], []).append(reg)
        return copies

    def _place_copies(self) -> dict[Instruction, Position]:
        """Exactly where the compiler put them; in a block that it also reordered, before their first user."""
        difference, rows = self.difference, self.difference.after.function.rows
        anchors: dict[Instruction, Position] = {}
        for block, ours in zip(difference.after.function.blocks, self.program.function.blocks, strict=True):
            stayed = [
                difference.matches[row].position for row in rows[block.start : block.end] if row in difference.matches
            ]
            following: Position = ours.end
            for row in reversed(rows[block.start : block.end]):
                if row in difference.matches:
                    following = anchors[row] = difference.matches[row].position
                elif row in difference.sources:
                    readers = (user for slot in row.shape.defs for user in difference.after.users[row.regs[slot]])
                    users = [anchors[user] for user in readers if user in anchors and user.block == row.block]
                    anchors[row] = following if stayed == sorted(stayed) or not users else min(users)
        return {row: self.program.reserve_position_before(anchors[row]) for row in rows if row in difference.sources}

    def _make(self, reg: Reg, added: list[Instruction], made: list[Reg]) -> Reg:
        difference, registers = self.difference, self.program.registers
        if reg not in self.ours:
            name = difference.after.registers.names[reg]
            origin = difference.origins[reg]
            if name in registers.names:
                name = (
                    f"{spelling(registers.names[origin])[1:]}~copy{len(self.ours)}"
                    if name == registers.names[origin]
                    else ""
                )
            self.ours[reg] = copy = self.rematerializer.new_register(origin, name or f"copy{len(self.ours)}")
            registers.classes[copy] = difference.after.registers.classes[reg]
            made.append(origin)
            for row in difference.after.defs[reg]:
                if row in difference.sources and row in self.positions:
                    position = self.positions.pop(row)
                    new = self.rematerializer.rewrite(
                        row, {slot: self._make(each, added, made) for slot, each in enumerate(row.regs)}
                    )
                    new.line, new.position = difference.sources[row].line, position
                    added.append(new)
        return self.ours[reg]

    def _is_moved_later(self, row: Instruction) -> bool:
        return any(row.regs[slot] in self.moved for slot in row.shape.defs) and self._is_deleted(row)

    def _is_deleted(self, row: Instruction) -> bool:
        return self.program.function.rows[int(row.position)] in self.difference.gone

    def apply(self, origin: Reg, copies: list[Reg]) -> Move:
        difference, program = self.difference, self.program
        added: list[Instruction] = []
        made: list[Reg] = []
        rewritten: dict[Position, Instruction] = {}
        for reg in copies:
            copy = self._make(reg, added, made)
            for row in filter(difference.matches.__contains__, difference.after.users[reg]):
                position = difference.matches[row].position
                user = rewritten.get(position) or program.at(position)
                assert user is not None
                for slot in row.use_slots(reg):
                    index = row.shape.slots[slot].index
                    user = self.rematerializer.rewrite(user, {slot: copy}, f".{index.name}" if index else "")
                rewritten[position] = user
        removed = list(filter(None, map(program.at, rewritten)))
        added += rewritten.values()
        pending = [origin]
        for reg in pending:
            readers = [user for user in program.users[reg] if user not in removed and not user.def_lanes(reg)]
            # A def waits for readers that a later step moves. One that loses a reader that stays is the checker's case.
            if any(self._is_moved_later(user) or (reg != origin and user not in difference.gone) for user in readers):
                continue
            deleted = [row for row in program.defs[reg] if row in difference.gone and row not in removed]
            removed += deleted
            pending += (each for row in deleted for each in row.regs if each != reg and each in self.moved)
        chain = [reg for reg in dict.fromkeys(made) if reg != origin]
        return Move(origin, program.apply(removed, added), copies=[self.ours[reg] for reg in copies], chain=chain)
