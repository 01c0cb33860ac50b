"""The mechanism: copy a register's defs, hand users over, delete what is dead, and take it all back.

It has no opinion on what is safe or useful. A copy keeps the line number of the instruction that it stems from.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from rematviz_engine.analysis.paths import precedes_on_every_path
from rematviz_engine.analysis.program import Edit, Program
from rematviz_engine.mir.instruction_parser import parse_instruction
from rematviz_engine.mir.lexing import edit_operands, with_flag
from rematviz_engine.mir.machine_function import Instruction, Position, Reg, spelling
from rematviz_engine.remat.wide_loads import narrow_text, narrowing
from rematviz_engine.target.registers import register_classes


@dataclass(frozen=True, slots=True)
class Placement:
    """One copy, before the first of `users`. Registers in `chain` are copied along; other inputs are reused."""

    users: Sequence[Instruction]
    chain: Collection[Reg] = ()


@dataclass(slots=True)
class Move:
    reg: Reg
    edit: Edit
    groups: list[list[Position]] = field(default_factory=list)  # the users of each copy
    copies: list[Reg] = field(default_factory=list)
    chain: list[Reg] = field(default_factory=list)
    narrowed: list[tuple[Instruction, Instruction]] = field(default_factory=list)  # the load and its user, as made


class Rematerializer:
    def __init__(self, program: Program, *, narrows_loads: bool, keeps_numbers: bool) -> None:
        self.program = program
        self.origins: dict[Reg, Reg] = {}
        self.moves: list[Move] = []
        self.narrows_loads = narrows_loads
        self._keeps_numbers = keeps_numbers
        self._first_copy = len(program.registers.names)

    @cached_property
    def _first_free_number(self) -> int:
        names = self.program.function.registers.names
        return max(map(int, filter(str.isdigit, names)), default=-1) + 1

    def new_register(self, original: Reg, name: str | None = None) -> Reg:
        names = self.program.registers.names
        if name is None and self._keeps_numbers:
            name = f"{spelling(names[original])[1:]}~copy{len(names) - self._first_copy + 1}"
        copy = self.program.add_register(name or str(self._first_free_number + len(names) - self._first_copy), original)
        self.origins[copy] = self.origins.get(original, original)
        return copy

    def rematerialize(self, reg: Reg, placements: Sequence[Placement]) -> Move:
        program = self.program
        move = Move(reg, Edit([], [], {}, []))
        removed: list[Instruction] = []
        added: list[Instruction] = []
        for placement in placements:
            anchor = placement.users[0]
            renames: dict[Reg, Reg] = {}
            self._copy(reg, anchor, placement.chain, renames, added)
            copy = renames.pop(reg)
            index = narrowing(added[-1], anchor, reg) if self.narrows_loads else None
            if index:
                program.registers.classes[copy] = register_classes()[f"sgpr_{index.bits}"]
                added[-1] = self.rewrite(added[-1], {0: copy}, text=narrow_text(added[-1].text, index))
            load = added[-1]
            for user in placement.users:
                slots = dict.fromkeys(user.use_slots(reg), copy)
                removed.append(user)
                added.append(self.rewrite(user, slots, "" if index and user is anchor else None))
                if index and user is anchor:
                    move.narrowed.append((load, added[-1]))
            move.copies.append(copy)
            move.groups.append([user.position for user in placement.users])
            move.chain += (each for each in renames if each not in move.chain)
        removed += self._dead_defs([reg, *reversed(move.chain)], set(removed), added)
        self._drop_stale_kills(removed, added)
        move.edit = program.apply(removed, added, self._steady_inputs(removed, added))
        self.moves.append(move)
        return move

    def _copy(
        self, reg: Reg, anchor: Instruction, chain: Collection[Reg], renames: dict[Reg, Reg], added: list[Instruction]
    ) -> None:
        defs = self.program.defs[reg]
        for row in defs:
            for slot, _ in row.shape.reads:
                if row.regs[slot] in chain and row.regs[slot] not in renames and row.regs[slot] != reg:
                    self._copy(row.regs[slot], anchor, chain, renames, added)
        renames[reg] = self.new_register(reg)
        for row in defs:
            slots = {slot: renames[named] for slot, named in enumerate(row.regs) if named in renames}
            # Any other result of the instruction goes to a register of its own, unread.
            slots |= {slot: self.new_register(row.regs[slot]) for slot in row.shape.defs if row.regs[slot] != reg}
            copy = self.rewrite(row, slots, text=re.sub(r"\bkilled (?=%)", "", row.text))
            copy.position, copy.block = self.program.reserve_position_before(anchor.position), anchor.block
            added.append(copy)

    def rewrite(
        self, row: Instruction, slots: Mapping[int, Reg], index: str | None = None, text: str | None = None
    ) -> Instruction:
        """The instruction with other registers in some slots. An `index` such as ".sub0", or "", replaces theirs."""
        registers = self.program.registers

        def rename(slot: int, operand: re.Match[str]) -> str:
            written_index = operand["index"] or "" if index is None else index
            is_classed = operand["class"] or row.shape.slots[slot].is_def
            written_class = f":{registers.classes[slots[slot]].name}" if is_classed else ""
            return operand["flags"] + spelling(registers.names[slots[slot]]) + written_index + written_class

        text = edit_operands(text or row.text, {slot: partial(rename, slot) for slot in slots})
        regs = tuple(slots.get(slot, reg) for slot, reg in enumerate(row.regs))
        shape = row.shape if row.shape.members else parse_instruction(text)[0]
        return Instruction(shape, regs, text, row.line, row.position, row.block)

    def _dead_defs(self, regs: list[Reg], gone: set[Instruction], added: list[Instruction]) -> list[Instruction]:
        """The defs of those of `regs` that are left with no user."""
        dead: list[Instruction] = []
        pending = [reg for reg in regs if not any(reg in row.regs for row in added)]
        while reg_now_dead := [reg for reg in pending if self._is_unused(reg, gone)]:
            for reg in reg_now_dead:
                pending.remove(reg)
                dead += self.program.defs[reg]
                gone.update(self.program.defs[reg])
        return dead

    def _is_unused(self, reg: Reg, gone: set[Instruction]) -> bool:
        defs = self.program.defs[reg]
        if any(row.regs[slot] != reg for row in defs for slot in row.shape.defs):
            return False
        return all(user in gone or user in defs for user in self.program.users[reg])

    def _drop_stale_kills(self, removed: list[Instruction], added: list[Instruction]) -> None:
        """An input that a copy keeps alive for longer is no longer killed where it was."""
        program = self.program
        extended = {
            row.regs[slot]
            for row in added
            for slot, _ in row.shape.reads
            if program.users[row.regs[slot]] and not program.lanes_before(row.regs[slot], row.position)
        }
        killers = {user for reg in extended for user in program.users[reg] if "killed %" in user.text}
        for user in sorted(killers.difference(removed), key=lambda row: row.position):
            removed.append(user)
            added.append(user)
        for at, row in enumerate(added):
            if killers and "killed %" in row.text and not extended.isdisjoint(row.regs):
                slots = [slot for slot in row.shape.uses if row.regs[slot] in extended]
                text = edit_operands(row.text, dict.fromkeys(slots, partial(with_flag, flag="killed", present=False)))
                added[at] = self.rewrite(row, {}, text=text)

    def _steady_inputs(self, removed: list[Instruction], added: list[Instruction]) -> set[Reg]:
        """The inputs of the copies whose live ranges the edit leaves as they are."""
        old_places, new_places = ({row.position for row in rows} for rows in (removed, added))
        copies = [row for row in added if row.position not in old_places]
        deleted = [row for row in removed if row.position not in new_places]
        inputs = {row.regs[slot] for row in copies for slot, _ in row.shape.reads}
        return {reg for reg in inputs if self._is_steady(reg, copies, deleted)}

    def _is_steady(self, reg: Reg, copies: list[Instruction], deleted: list[Instruction]) -> bool:
        """It has one def, was live at each copy anyway, and each deleted reader has a copy below that reads as much."""
        program, full = self.program, self.program.registers.classes[reg].lanes
        if len(program.defs[reg]) != 1 or program.defs[reg][0] in deleted or reg in program.irregular:
            return False
        readers = [(row, row.read_lanes(reg) & full) for row in copies if reg in row.regs]
        if any(lanes & ~program.lanes_before(reg, row.position) for row, lanes in readers):
            return False

        def is_replaced(gone: Instruction) -> bool:
            below = (lanes for row, lanes in readers if precedes_on_every_path(program.flow, gone, row))
            return any(not gone.read_lanes(reg) & full & ~lanes for lanes in below)

        return all(is_replaced(gone) for gone in deleted if reg in gone.regs)

    def roll_back(self, *, to_region_end: bool) -> Edit:
        """Undo every move. LLVM's way back clones a copy, so a narrowed load stays narrow."""
        program = self.program
        removed = [row for row in program.changes.values() if row]
        originals = (program.function.rows[int(position)] for position in program.changes if position == int(position))
        restored: dict[Position, Instruction] = {row.position: row for row in originals}
        for move in self.moves:
            if move.narrowed:
                self._restore_narrowed(move, restored)
        if to_region_end:
            self._sink_restored_defs(restored)
        return program.apply(removed, list(restored.values()))

    def _restore_narrowed(self, move: Move, restored: dict[Position, Instruction]) -> None:
        defs = [row for row in restored.values() if row.def_lanes(move.reg)]
        reg = move.copies[0] if self._keeps_numbers else move.reg
        for load, user in move.narrowed[: len(defs)]:
            slots = dict.fromkeys(restored[user.position].use_slots(move.reg), reg)
            restored[user.position] = self.rewrite(restored[user.position], slots, index="")
            clone = self.rewrite(load, {0: reg})
            clone.position, clone.block = defs[0].position, defs[0].block
            restored[clone.position] = clone

    def _sink_restored_defs(self, restored: dict[Position, Instruction]) -> None:
        for move in self.moves:
            for gone in move.edit.removed:
                if gone.def_lanes(move.reg) and (region := self.program.regions.holding(gone.position)):
                    position = self.program.reserve_position_before(region.below)
                    restored[position] = replace(restored.pop(gone.position), position=position)
