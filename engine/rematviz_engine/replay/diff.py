"""Apply the moves between a function before the stage and after it, one by one.

Each copy and each changed operand is taken from the later function as it stands, so the checker judges the
compiler's rewrite and not ours.
"""

from rematviz_engine.mir.machine_function import Instruction, Position, Reg, spelling
from rematviz_engine.remat.rematerializer import Move
from rematviz_engine.remat.stage import Stage
from rematviz_engine.replay.matching import Difference
from rematviz_engine.replay.stepping import adopt_objective, adopt_reasons, compare_with_policy


def replay_difference(stage: Stage, policy_run: Stage, difference: Difference) -> list[Reg]:
    """Returns the registers that moved."""
    replay = _Replay(stage, difference)
    adopt_objective(stage, policy_run)
    adopt_reasons(stage, policy_run, set(difference.origins.values()))
    for origin, copies in replay.copies_by_origin().items():
        before = stage.trace.snapshot()
        move = replay.apply(origin, copies)
        stage.trace.moved(move, before, stage.budget, compare_with_policy(policy_run, origin, turn=None))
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

    def _name_of_copy(self, reg: Reg, origin: Reg) -> str:
        """The later function's name for it, unless that is taken."""
        name, names = self.difference.after.registers.names[reg], self.program.registers.names
        if name == names[origin]:
            return f"{spelling(name)[1:]}~copy{len(self.ours)}"
        return f"copy{len(self.ours)}" if name in names else name

    def _make(self, reg: Reg, added: list[Instruction], made: list[Reg]) -> Reg:
        """Our register for one of the later function. A new one gets its defs, and its new inputs theirs."""
        if reg in self.ours:
            return self.ours[reg]
        difference, origin = self.difference, self.difference.origins[reg]
        self.ours[reg] = copy = self.rematerializer.new_register(origin, self._name_of_copy(reg, origin))
        self.program.registers.classes[copy] = difference.after.registers.classes[reg]
        made.append(origin)
        for row in difference.after.defs[reg]:
            if row in self.positions:
                position = self.positions.pop(row)
                slots = {slot: self._make(each, added, made) for slot, each in enumerate(row.regs)}
                new = self.rematerializer.rewrite(row, slots)
                new.line, new.position = difference.sources[row].line, position
                added.append(new)
        return copy

    def apply(self, origin: Reg, copies: list[Reg]) -> Move:
        added: list[Instruction] = []
        made: list[Reg] = []
        rewritten: dict[Position, Instruction] = {}
        for reg in copies:
            self._hand_over_users(reg, self._make(reg, added, made), rewritten)
        removed = list(filter(None, map(self.program.at, rewritten)))
        self._delete_defs(origin, removed)
        edit = self.program.apply(removed, [*added, *rewritten.values()])
        chain = [reg for reg in dict.fromkeys(made) if reg != origin]
        return Move(origin, edit, copies=[self.ours[reg] for reg in copies], chain=chain)

    def _hand_over_users(self, reg: Reg, copy: Reg, rewritten: dict[Position, Instruction]) -> None:
        matches = self.difference.matches
        for row in filter(matches.__contains__, self.difference.after.users[reg]):
            position = matches[row].position
            user = rewritten.get(position) or self.program.at(position)
            assert user is not None
            for slot in row.use_slots(reg):
                index = row.shape.slots[slot].index
                user = self.rematerializer.rewrite(user, {slot: copy}, f".{index.name}" if index else "")
            rewritten[position] = user

    def _delete_defs(self, origin: Reg, removed: list[Instruction]) -> None:
        """A def waits for readers that a later step moves. One that loses a reader that stays is the checker's case."""
        program, gone = self.program, self.difference.gone
        pending = [origin]
        for reg in pending:
            readers = [user for user in program.users[reg] if user not in removed and not user.def_lanes(reg)]
            if any(self._is_moved_later(user) or (reg != origin and user not in gone) for user in readers):
                continue
            deleted = [row for row in program.defs[reg] if row in gone and row not in removed]
            removed += deleted
            pending += (each for row in deleted for each in row.regs if each != reg and each in self.moved)

    def _is_moved_later(self, row: Instruction) -> bool:
        is_deleted = self.program.function.rows[int(row.position)] in self.difference.gone
        return is_deleted and any(row.regs[slot] in self.moved for slot in row.shape.defs)
