"""Take every move back. It listens to the rematerializer, as LLVM's `Rollbacker` does."""

from msgspec import structs

from rematviz_engine.analysis.program import Edit, Program
from rematviz_engine.mir.machine_function import Instruction, Position
from rematviz_engine.remat.rematerializer import Move, with_registers
from rematviz_engine.remat.stage_input import Conventions

_Restored = dict[Position, Instruction]


class Rollback:
    def __init__(self, program: Program, conventions: Conventions) -> None:
        self._program = program
        self._conventions = conventions
        self._moves: list[Move] = []

    def note_move(self, move: Move) -> None:
        self._moves.append(move)

    def undo(self) -> Edit:
        program = self._program
        edited = [row for row in program.changes.values() if row]
        originals = [program.function.rows[int(at)] for at in program.changes if at == int(at)]
        restored: _Restored = {row.position: row for row in originals}
        for move in self._moves:
            if move.narrowed:
                self._leave_load_narrowed(move, restored)
        if self._conventions.rolls_back_to_region_end:
            for move in self._moves:
                self._sink_to_region_end(move, restored)
        return program.apply(edited, list(restored.values()))

    def _leave_load_narrowed(self, move: Move, restored: _Restored) -> None:
        """LLVM's way back clones the copy, and not the instruction that it deleted."""
        wide = next((row for row in restored.values() if row.def_lanes(move.reg)), None)
        if wide is None:  # It stayed for other users.
            return
        registers = self._program.registers
        reg = move.copies[0] if self._conventions.copy_keeps_number else move.reg
        narrowed = move.narrowed[0]
        user = restored[narrowed.user]
        slots = dict.fromkeys(user.use_slots(move.reg), reg)
        restored[user.position] = with_registers(user, slots, registers, index="")
        clone = with_registers(narrowed.load, {0: reg}, registers)
        restored[wide.position] = structs.replace(clone, position=wide.position, block=wide.block)

    def _sink_to_region_end(self, move: Move, restored: _Restored) -> None:
        for deleted in move.edit.removed:
            region = self._program.regions.holding(deleted.position)
            if region and deleted.def_lanes(move.reg):
                position = self._program.reserve_position_before(region.below)
                restored[position] = structs.replace(
                    restored.pop(deleted.position), position=position
                )
