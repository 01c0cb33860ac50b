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
from rematviz_engine.mir.machine_function import Instruction, Position, Reg, position_of, spelling
from rematviz_engine.remat.conventions import Conventions
from rematviz_engine.remat.needed_defs import needed_defs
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
    chain: Sequence[Reg]  # the inputs, and the rest of a carry pair, that were copied along
    groups: Sequence[Sequence[Position]] = ()  # the users of each copy
    narrowed: Sequence[NarrowedLoad] = ()


@dataclass(slots=True)
class _Draft:
    """A move that is being put together."""

    removed: list[Instruction] = field(default_factory=list)
    added: list[Instruction] = field(default_factory=list)
    copies: list[Reg] = field(default_factory=list)
    chain: list[Reg] = field(default_factory=list)
    units: list[tuple[Reg, ...]] = field(default_factory=list)  # all that was copied, inputs first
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
        self._delete_dead_defs(list(dict.fromkeys(reversed(draft.units))), draft)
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
        unit = placement.unit(reg)
        defs = self._defs_with_chain(reg, placement, seen=set(), draft=draft)
        if self._conventions.skips_unread_defs:
            defs = needed_defs(defs, placement.users, unit)
        first_user = placement.users[0]
        copies: dict[Reg, Reg] = {}
        draft.added += [self._copy_def(row, first_user, copies) for row in defs]
        copied = [member for member in (reg, *unit) if member in copies]
        draft.copies.append(copies[copied[0]])
        along = (member for member in copies if member != reg and self.program.users[member])
        draft.chain += [member for member in along if member not in draft.chain]
        is_narrowed = self._conventions.narrows_loads and self._narrow_last_copy(reg, copies[reg], first_user, draft)
        for user in placement.users:
            slots = {slot: copies[member] for member in copied for slot in user.use_slots(member)}
            index = "" if is_narrowed and user is first_user else None
            draft.removed.append(user)
            draft.added.append(with_registers(user, slots, self.program.registers, index=index))

    def _defs_with_chain(self, reg: Reg, placement: Placement, seen: set[Reg], draft: _Draft) -> list[Instruction]:
        """Chained inputs first."""
        unit = tuple(placement.unit(reg))
        own = self._defs_of(unit)
        seen.update(unit)
        inputs = []
        for read in (row.regs[slot] for row in own for slot, _ in row.shape.reads):
            if read in placement.chain and read not in seen:
                inputs += self._defs_with_chain(read, placement, seen, draft)
        draft.units.append(unit)
        return inputs + own

    def _copy_def(self, row: Instruction, user: Instruction, copies: dict[Reg, Reg]) -> Instruction:
        """`copies` gains its results."""
        text = _KILLED.sub("", row.text) if "killed" in row.text else row.text
        for slot in row.shape.defs:
            result = row.regs[slot]
            if result not in copies:
                copies[result] = self.new_register(result)
                is_partial = row.shape.slots[slot].index and not row.read_lanes(result)
                if is_partial and self._conventions.skips_unread_defs:  # The def that was `undef` may be left out.
                    text = edit_operands(text, {slot: partial(with_flag, flag="undef", present=True)})
        slots = {slot: copies[named] for slot, named in enumerate(row.regs) if named in copies}
        copy = with_registers(row, slots, self.program.registers, text=text)
        copy.position = self.program.reserve_position_before(user.position)
        copy.block = user.block
        return copy

    def _defs_of(self, unit: Sequence[Reg]) -> list[Instruction]:
        if len(unit) == 1:
            return self.program.defs[unit[0]]
        return sorted({row for member in unit for row in self.program.defs[member]}, key=position_of)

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

    def _delete_dead_defs(self, units: list[tuple[Reg, ...]], draft: _Draft) -> None:
        """Of those that are left with no user. Deleting one can leave its inputs with none."""
        gone = set(draft.removed)
        still_read = {reg for row in draft.added for reg in row.regs}
        pending = [unit for unit in units if still_read.isdisjoint(unit)]
        while dead := [unit for unit in pending if self._is_unused(unit, gone)]:
            for unit in dead:
                pending.remove(unit)
                draft.removed += self._defs_of(unit)
                gone.update(self._defs_of(unit))

    def _is_unused(self, unit: Sequence[Reg], gone: set[Instruction]) -> bool:
        defs = self._defs_of(unit)
        has_other_result = any(row.regs[slot] not in unit for row in defs for slot in row.shape.defs)
        if has_other_result:
            return False
        return all(user in gone or user in defs for member in unit for user in self.program.users[member])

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
