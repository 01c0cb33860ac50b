"""The mechanism: copy a register's defs, hand its users over, and delete what is dead.

It has no opinion on what is safe or useful (LLVM's `Rematerializer`). A copy keeps the line number
of the instruction that it stems from.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

from rematviz_engine.analysis.program import Edit, Program
from rematviz_engine.mir.lexing import edit_operands, with_flag
from rematviz_engine.mir.machine_function import Instruction, Position, Reg, spelling
from rematviz_engine.remat.conventions import Conventions
from rematviz_engine.remat.operands import with_registers
from rematviz_engine.remat.placement import Placement
from rematviz_engine.remat.steady_inputs import find_steady_inputs
from rematviz_engine.remat.wide_loads import narrowed_text, part_to_load
from rematviz_engine.target.registers import register_classes

_KILLED = re.compile(r"\bkilled (?=%)")


class NarrowedLoad(NamedTuple):
    load: Instruction
    user: Position  # the one that it was narrowed for


@dataclass(frozen=True, slots=True)
class Move:
    reg: Reg
    edit: Edit
    copies: Sequence[Reg]
    chain: Sequence[Reg]  # the inputs that were copied along
    groups: Sequence[Sequence[Position]] = ()  # the users of each copy
    narrowed: Sequence[NarrowedLoad] = ()


@dataclass(slots=True)
class _Draft:
    """A move that is being put together."""

    removed: list[Instruction] = field(default_factory=list)
    added: list[Instruction] = field(default_factory=list)
    copies: list[Reg] = field(default_factory=list)
    chain: list[Reg] = field(default_factory=list)
    narrowed: list[NarrowedLoad] = field(default_factory=list)


Listener = Callable[[Move], None]


class Rematerializer:
    def __init__(self, program: Program, conventions: Conventions, listeners: Sequence[Listener] = ()) -> None:
        self.program = program
        self.origins: dict[Reg, Reg] = {}  # for each copy, the function's own register that it stems from
        self._conventions = conventions
        self._listeners = listeners

    @cached_property
    def _first_free_number(self) -> int:
        names = self.program.function.registers.names
        return max(map(int, filter(str.isdigit, names)), default=-1) + 1

    def new_register(self, original: Reg, name: str | None = None) -> Reg:
        copy = self.program.add_register(name or self._name_of_next_copy(original), original)
        self.origins[copy] = self.origins.get(original, original)
        return copy

    def _name_of_next_copy(self, original: Reg) -> str:
        if self._conventions.copy_keeps_number:
            number = spelling(self.program.registers.names[original]).removeprefix("%")
            return f"{number}~copy{len(self.origins) + 1}"
        return str(self._first_free_number + len(self.origins))

    def rematerialize(self, reg: Reg, placements: Sequence[Placement]) -> Move:
        draft = _Draft()
        for placement in placements:
            self._place_copy(reg, placement, draft)
        self._delete_dead_defs([reg, *reversed(draft.chain)], draft)
        self._drop_stale_kills(draft)
        steady = find_steady_inputs(self.program, draft.removed, draft.added)
        edit = self.program.apply(draft.removed, draft.added, steady)
        groups = [[user.position for user in placement.users] for placement in placements]
        move = Move(reg, edit, draft.copies, draft.chain, groups, draft.narrowed)
        for listener in self._listeners:
            listener(move)
        return move

    def _place_copy(self, reg: Reg, placement: Placement, draft: _Draft) -> None:
        """LLVM's `Rematerializer::rematerializeToPos`, then its `transferUser` for each user."""
        copies: dict[Reg, Reg] = {}
        self._copy_defs(reg, placement, copies, draft)
        copy = copies.pop(reg)
        draft.copies.append(copy)
        draft.chain += [member for member in copies if member not in draft.chain]
        first_user = placement.users[0]
        is_narrowed = self._conventions.narrows_loads and self._narrow_last_copy(reg, copy, first_user, draft)
        for user in placement.users:
            slots = dict.fromkeys(user.use_slots(reg), copy)
            index = "" if is_narrowed and user is first_user else None
            draft.removed.append(user)
            draft.added.append(with_registers(user, slots, self.program.registers, index=index))

    def _copy_defs(self, reg: Reg, placement: Placement, copies: dict[Reg, Reg], draft: _Draft) -> None:
        """Chained inputs first. `copies` gains each register that is copied."""
        defs = self.program.defs[reg]
        for row in defs:
            for slot, _ in row.shape.reads:
                read = row.regs[slot]
                if read != reg and read in placement.chain and read not in copies:
                    self._copy_defs(read, placement, copies, draft)
        copies[reg] = self.new_register(reg)
        first_user = placement.users[0]
        for row in defs:
            slots = {slot: copies[named] for slot, named in enumerate(row.regs) if named in copies}
            for slot in row.shape.defs:
                if row.regs[slot] != reg:  # Another result goes to a register of its own, unread.
                    slots[slot] = self.new_register(row.regs[slot])
            copy = with_registers(row, slots, self.program.registers, text=_KILLED.sub("", row.text))
            copy.position = self.program.reserve_position_before(first_user.position)
            copy.block = first_user.block
            draft.added.append(copy)

    def _narrow_last_copy(self, reg: Reg, copy: Reg, user: Instruction, draft: _Draft) -> bool:
        wide = draft.added[-1]
        part = part_to_load(wide, user, reg)
        if part is None:
            return False
        registers = self.program.registers
        registers.classes[copy] = register_classes()[f"sgpr_{part.bits}"]
        narrow = with_registers(wide, {0: copy}, registers, text=narrowed_text(wide.text, part))
        draft.added[-1] = narrow
        draft.narrowed.append(NarrowedLoad(narrow, user.position))
        return True

    def _delete_dead_defs(self, regs: list[Reg], draft: _Draft) -> None:
        """Of those of `regs` that are left with no user. Deleting one can leave its inputs with none."""
        gone = set(draft.removed)
        pending = [reg for reg in regs if not any(reg in row.regs for row in draft.added)]
        while dead := [reg for reg in pending if self._is_unused(reg, gone)]:
            for reg in dead:
                pending.remove(reg)
                draft.removed += self.program.defs[reg]
                gone.update(self.program.defs[reg])

    def _is_unused(self, reg: Reg, gone: set[Instruction]) -> bool:
        defs = self.program.defs[reg]
        has_other_result = any(row.regs[slot] != reg for row in defs for slot in row.shape.defs)
        if has_other_result:
            return False
        return all(user in gone or user in defs for user in self.program.users[reg])

    def _drop_stale_kills(self, draft: _Draft) -> None:
        """An input that a copy keeps alive for longer is no longer killed where it was."""
        program = self.program
        extended = {
            row.regs[slot]
            for row in draft.added
            for slot, _ in row.shape.reads
            if program.users[row.regs[slot]] and not program.lanes_before(row.regs[slot], row.position)
        }
        killers = {user for reg in extended for user in program.users[reg] if "killed %" in user.text}
        if not killers:
            return
        untouched = sorted(killers.difference(draft.removed), key=lambda row: row.position)
        draft.removed += untouched
        draft.added = [self._without_kills(row, extended) for row in draft.added + untouched]

    def _without_kills(self, row: Instruction, regs: set[Reg]) -> Instruction:
        if "killed %" not in row.text or regs.isdisjoint(row.regs):
            return row
        slots = [slot for slot in row.shape.uses if row.regs[slot] in regs]
        unkill = partial(with_flag, flag="killed", present=False)
        text = edit_operands(row.text, dict.fromkeys(slots, unkill))
        return with_registers(row, {}, self.program.registers, text=text)
