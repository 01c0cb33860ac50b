"""The mechanism: copy a register's defs, hand its users over, and delete what is dead.

It has no opinion on what is safe or useful (LLVM's `Rematerializer`). A copy keeps the line number
of the instruction that it stems from.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import NamedTuple

from msgspec import Struct

from rematviz_engine.analysis.carries import carry_in
from rematviz_engine.analysis.cfg import precedes_on_every_path
from rematviz_engine.analysis.program import Edit, Program
from rematviz_engine.mir.instruction_parser import parse_instruction
from rematviz_engine.mir.lexing import (
    ScalarLoad,
    edit_operands,
    find_registers,
    read_scalar_load,
    with_flag,
    write_scalar_load,
)
from rematviz_engine.mir.machine_function import (
    Instruction,
    Position,
    Reg,
    Registers,
    position_of,
    spelling,
)
from rematviz_engine.remat.def_use import Placement
from rematviz_engine.remat.stage_input import Conventions
from rematviz_engine.target.registers import NO_LANES, LaneMask, SubRegIndex, register_classes

# Of the defs that a copy could take along, those that its users need.


def needed_defs(
    defs: Sequence[Instruction], users: Sequence[Instruction], unit: Sequence[Reg]
) -> list[Instruction]:
    """`defs` are in the order that they would run, and `users` will read the copy of `unit` alone."""
    live: defaultdict[Reg, LaneMask] = defaultdict(lambda: NO_LANES)
    for reg in unit:
        for user in users:
            live[reg] |= user.read_lanes(reg)
    needed: list[Instruction] = []
    is_carry_awaited = False
    for row in reversed(defs):
        gives_carry = is_carry_awaited and any(operand.is_def for operand in row.shape.physical)
        if gives_carry or any(live[row.regs[slot]] & lanes for slot, lanes in row.shape.def_lanes):
            needed.append(row)
            for slot, lanes in row.shape.def_lanes:
                live[row.regs[slot]] &= ~lanes
            for slot, lanes in row.shape.reads:
                live[row.regs[slot]] |= lanes
            carry = carry_in(row.shape)
            is_carry_awaited = bool(carry and carry.physical) or (
                is_carry_awaited and not gives_carry
            )
    return needed[::-1] or list(defs)


# Give an instruction other registers, keeping the rest of its text.


def with_registers(
    row: Instruction,
    slots: Mapping[int, Reg],
    registers: Registers,
    *,
    index: str | None = None,
    text: str | None = None,
) -> Instruction:
    """An `index` such as ".sub0", or "", replaces that of the slots. `text` stands in for the row's."""
    new_text = text or row.text
    operands = find_registers(new_text)
    regs = list(row.regs)
    keeps_shape = new_text == row.text and index is None
    for slot in sorted(slots, reverse=True):
        reg = regs[slot] = slots[slot]
        operand = operands[slot]
        new_index = (operand["index"] or "") if index is None else index
        needs_class = operand["class"] or row.shape.slots[slot].is_def
        new_class = f":{registers.classes[reg].name}" if needs_class else None
        keeps_shape &= new_class == operand["class"]
        renamed = spelling(registers.names[reg]) + new_index + (new_class or "")
        new_text = new_text[: operand.start()] + renamed + new_text[operand.end() :]
    shape = row.shape if keeps_shape or row.shape.members else parse_instruction(new_text)[0]
    return Instruction(shape, tuple(regs), new_text, row.line, row.position, row.block)


# A shortcut: the inputs whose live ranges a move leaves as they are, and which need no new solving.
#
# Without it, each move of a value computed from one common input would solve that input again.


def find_steady_inputs(
    program: Program, removed: list[Instruction], added: list[Instruction]
) -> set[Reg]:
    """Ask before the edit is applied."""
    old_positions = {row.position for row in removed}
    new_positions = {row.position for row in added}
    copies = [row for row in added if row.position not in old_positions]
    deleted = [row for row in removed if row.position not in new_positions]
    inputs = {row.regs[slot] for row in copies for slot, _ in row.shape.reads}
    return {reg for reg in inputs if _is_steady(program, reg, copies, deleted)}


def _is_steady(
    program: Program, reg: Reg, copies: list[Instruction], deleted: list[Instruction]
) -> bool:
    """It has one def, is live at each copy anyway, and a copy below reads what a deleted row read."""
    defs = program.defs[reg]
    if len(defs) != 1 or defs[0] in deleted or reg in program.irregular:
        return False
    full = program.registers.classes[reg].lanes
    readers = {row: row.read_lanes(reg) & full for row in copies if reg in row.regs}
    if any(lanes & ~program.lanes_before(reg, row.position) for row, lanes in readers.items()):
        return False

    def is_replaced(gone: Instruction) -> bool:
        was_read = gone.read_lanes(reg) & full
        return any(
            not was_read & ~lanes and precedes_on_every_path(program.flow, gone, row)
            for row, lanes in readers.items()
        )

    return all(is_replaced(gone) for gone in deleted if reg in gone.regs)


# Narrowing a wide scalar load to the part that its user reads (`SIInstrInfo::reMaterialize`).

_WIDE_LOADS = ("S_LOAD_DWORDX16_IMM", "S_LOAD_DWORDX8_IMM")
_NARROW_BITS = (128, 256)


def part_to_load(definition: Instruction, user: Instruction, reg: Reg) -> SubRegIndex | None:
    """Only the instruction that the copy precedes is consulted, which is what breaks any other user."""
    if definition.shape.opcode not in _WIDE_LOADS:
        return None
    if (
        user.shape.members
        or definition.shape.slots[0].index
        or not read_scalar_load(definition.text)
    ):
        return None
    match [user.shape.slots[slot].index for slot in user.use_slots(reg)]:
        case [SubRegIndex() as index] if index.bits in _NARROW_BITS:
            return index
    return None


def narrowed_text(text: str, part: SubRegIndex) -> str:
    """LLVM adds bytes to the offset even on processors where it counts dwords."""
    wide = read_scalar_load(text)
    assert wide is not None
    return write_scalar_load(text, ScalarLoad(part.bits // 32, wide.offset + part.offset_bits // 8))


_KILLED = re.compile(r"\bkilled (?=%)")


class NarrowedLoad(NamedTuple):
    load: Instruction
    user: Position  # the one that it was narrowed for


class Move(Struct, frozen=True):
    reg: Reg
    edit: Edit
    copies: Sequence[Reg]
    chain: Sequence[Reg]  # the inputs, and the rest of a carry pair, that were copied along
    groups: Sequence[Sequence[Position]] = ()  # the users of each copy
    narrowed: Sequence[NarrowedLoad] = ()


class _Draft(Struct):
    """A move that is being put together."""

    removed: list[Instruction] = []
    added: list[Instruction] = []
    copies: list[Reg] = []
    chain: list[Reg] = []
    units: list[tuple[Reg, ...]] = []  # all that was copied, inputs first
    narrowed: list[NarrowedLoad] = []


Listener = Callable[[Move], None]


class Rematerializer:
    def __init__(
        self, program: Program, conventions: Conventions, listeners: Sequence[Listener] = ()
    ) -> None:
        self.program = program
        self.origins: dict[
            Reg, Reg
        ] = {}  # for each copy, the function's own register that it stems from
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
        is_narrowed = self._conventions.narrows_loads and self._narrow_last_copy(
            reg, copies[reg], first_user, draft
        )
        for user in placement.users:
            slots = {slot: copies[member] for member in copied for slot in user.use_slots(member)}
            index = "" if is_narrowed and user is first_user else None
            draft.removed.append(user)
            draft.added.append(with_registers(user, slots, self.program.registers, index=index))

    def _defs_with_chain(
        self, reg: Reg, placement: Placement, seen: set[Reg], draft: _Draft
    ) -> list[Instruction]:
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
                if (
                    is_partial and self._conventions.skips_unread_defs
                ):  # The def that was `undef` may be left out.
                    text = edit_operands(
                        text, {slot: partial(with_flag, flag="undef", present=True)}
                    )
        slots = {slot: copies[named] for slot, named in enumerate(row.regs) if named in copies}
        copy = with_registers(row, slots, self.program.registers, text=text)
        copy.position = self.program.reserve_position_before(user.position)
        copy.block = user.block
        return copy

    def _defs_of(self, unit: Sequence[Reg]) -> list[Instruction]:
        if len(unit) == 1:
            return self.program.defs[unit[0]]
        return sorted(
            {row for member in unit for row in self.program.defs[member]}, key=position_of
        )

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
        has_other_result = any(
            row.regs[slot] not in unit for row in defs for slot in row.shape.defs
        )
        if has_other_result:
            return False
        return all(
            user in gone or user in defs for member in unit for user in self.program.users[member]
        )

    def _drop_stale_kills(self, draft: _Draft) -> None:
        """An input that a copy keeps alive for longer is no longer killed where it was."""
        program = self.program
        extended = {
            row.regs[slot]
            for row in draft.added
            for slot, _ in row.shape.reads
            if program.users[row.regs[slot]]
            and not program.lanes_before(row.regs[slot], row.position)
        }
        killers = {
            user for reg in extended for user in program.users[reg] if "killed %" in user.text
        }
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
