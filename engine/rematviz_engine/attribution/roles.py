"""What a register is to the author, going by the instructions that define and use it."""

import re
from functools import reduce
from operator import or_

from rematviz_engine.analysis.program import Program
from rematviz_engine.analysis.reaching import reaching_defs
from rematviz_engine.mir.machine_function import Instruction, Position, Reg
from rematviz_engine.target.registers import NO_LANES, Bank, LaneMask, count_dwords

_MATRIX = re.compile(r"V_(MFMA|SMFMAC|WMMA|SWMMAC)_")
_PACKED_FLOATS = re.compile(r"V_PK_(ADD|MUL|FMA)_F32")
_MOVE = re.compile(r"COPY$|[SV]_MOVK?_|AV_MOV_|V_ACCVGPR_WRITE")
_INTEGER_OPERATION = re.compile(
    r"COPY$|[SV]_(MOV|ADD|ADDC|ADD3|SUB|SUBB|SUBREV|MUL|MAD|LSHL|LSHLREV|LSHR|LSHRREV|ASHR|ASHRREV|"
    r"OR|OR3|XOR|XAD|AND|BFE|CNDMASK|CSELECT)_(?!.*F(16|32|64))"
)
_DATA_COMES_FIRST = ("BUFFER_", "TBUFFER_", "IMAGE_", "SCRATCH_", "S_STORE", "S_BUFFER_STORE")
_LONGEST_CHAIN_OF_COPIES = 3
_MOST_USERS = 64


class Roles:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._addresses: dict[Reg, bool] = {}

    def is_constant(self, reg: Reg, depth: int = 0) -> bool:
        """It is an immediate, or a copy of one."""
        defs = self._program.defs[reg]
        if (
            not defs
            or depth > _LONGEST_CHAIN_OF_COPIES
            or not all(map(_moves_no_physical_register, defs))
        ):
            return False
        inputs = {row.regs[slot] for row in defs for slot, _ in row.shape.reads} - {reg}
        return len(inputs) <= 2 and all(self.is_constant(each, depth + 1) for each in inputs)

    def latest_loads(self, reg: Reg, position: Position) -> int:
        """How many loads gave the lanes that count at a row. 0 if anything else may have given one."""
        program = self._program
        defs = program.defs[reg]
        if not any(map(_is_load, defs)):
            return 0
        row = program.at(position)
        if row in defs:
            return int(row is not None and _is_load(row))
        if len(defs) == 1 or row is None:
            return len(defs) if all(map(_is_load, defs)) else 0
        reaching = [
            each
            for each in reaching_defs(program, reg, program.lanes_before(reg, position), row)
            if each
        ]
        # A masked load leaves a constant in the lanes that it skips.
        is_loaded = all(
            _is_load(each) or _copies_itself(each) or self._gives_constant(each)
            for each in reaching
        )
        return sum(map(_is_load, reaching)) if is_loaded else 0

    def load_of(self, reg: Reg) -> Instruction | None:
        return next(filter(_is_load, self._program.defs[reg]), None)

    def _gives_constant(self, row: Instruction) -> bool:
        inputs = (row.regs[slot] for slot, _ in row.shape.reads)
        return _moves_no_physical_register(row) and all(self.is_constant(each) for each in inputs)

    def duplicated_lanes(self, reg: Reg) -> LaneMask:
        """Those that only repeat others of the same register, for a packed instruction."""
        program = self._program
        copies = [row for row in program.defs[reg] if _copies_itself(row)]
        if not copies or self.is_constant(reg) or self.is_matrix_result(reg):
            return NO_LANES
        if not any(row.shape.opcode.startswith("V_PK_") for row in program.users[reg]):
            return NO_LANES
        return reduce(or_, (row.def_lanes(reg) for row in copies))

    def is_paired_by_copies(self, reg: Reg) -> bool:
        """For a packed instruction on two floats."""
        program = self._program
        is_packed = any(_PACKED_FLOATS.match(row.shape.opcode) for row in program.users[reg])
        copies = (
            row
            for row in program.defs[reg]
            if row.shape.opcode == "COPY" and not _copies_itself(row)
        )
        return is_packed and any(count_dwords(row.def_lanes(reg)) == 1 for row in copies)

    def is_uniform_load(self, reg: Reg) -> bool:
        """Every lane loads it from the same address in global memory."""
        defs = self._program.defs[reg]
        return bool(defs) and all(
            row.shape.opcode.startswith("GLOBAL_LOAD_") and self._has_uniform_inputs(row, reg, 0)
            for row in defs
        )

    def _has_uniform_inputs(self, row: Instruction, result: Reg, depth: int) -> bool:
        inputs = ((row.regs[slot], lanes) for slot, lanes in row.shape.reads)
        return all(self._is_uniform(reg, lanes, depth) for reg, lanes in inputs if reg != result)

    def _is_uniform(self, reg: Reg, lanes: LaneMask, depth: int) -> bool:
        """With several defs, lanes that took different ways may have different values."""
        if self._program.registers.classes[reg].bank is Bank.SGPR:
            return True
        defs = [row for row in self._program.defs[reg] if row.def_lanes(reg) & lanes]
        written = [row.def_lanes(reg) for row in defs]
        has_one_each = bool(defs) and sum(written) == reduce(or_, written)
        return (
            has_one_each
            and depth <= _LONGEST_CHAIN_OF_COPIES
            and all(
                _moves_no_physical_register(row)
                and not _copies_itself(row)
                and self._has_uniform_inputs(row, reg, depth + 1)
                for row in defs
            )
        )

    def is_matrix_result(self, reg: Reg) -> bool:
        return any(_MATRIX.match(row.shape.opcode) for row in self._program.defs[reg])

    def is_address(self, reg: Reg) -> bool:
        """All that is computed from it, by integer arithmetic alone, ends as the address of a load
        or a store.

        Of very many users, the nearest stand for all.
        """
        if reg not in self._addresses:
            self._addresses[reg] = self._ends_in_addresses(reg)
        return self._addresses[reg]

    def _ends_in_addresses(self, reg: Reg) -> bool:
        pending = [reg]
        seen = {reg}
        budget = _MOST_USERS
        is_used = False
        for value in pending:
            users = self._program.users[value][:budget]
            budget -= len(users)
            for user in users:
                if is_address_of(user, value):
                    is_used = True
                elif _INTEGER_OPERATION.match(user.shape.opcode) and user.shape.defs:
                    results = {user.regs[slot] for slot in user.shape.defs} - seen
                    pending += sorted(results)
                    seen |= results
                else:
                    return False
        return is_used


def _copies_itself(row: Instruction) -> bool:
    return row.shape.opcode == "COPY" and len(row.regs) == 2 and row.regs[0] == row.regs[1]


def _moves_no_physical_register(row: Instruction) -> bool:
    is_explicit = any(not operand.is_implicit for operand in row.shape.physical)
    return bool(_MOVE.match(row.shape.opcode)) and not is_explicit


def _accesses_memory(row: Instruction) -> bool:
    return not row.shape.traits.isdisjoint(("load", "store")) and " :: " in row.text


def _is_load(row: Instruction) -> bool:
    return "load" in row.shape.traits and _accesses_memory(row)


def _is_data(access: Instruction, reg: Reg) -> bool:
    """Whether it is what a store or an atomic writes."""
    if "store" not in access.shape.traits or "_LOAD" in access.shape.opcode:
        return False
    first, *others = (access.regs[slot] for slot in access.shape.uses)
    if access.shape.opcode.startswith(_DATA_COMES_FIRST):
        return reg == first
    data = others if access.shape.opcode.startswith("DS_") else others[:1]
    return reg in data


def is_address_of(user: Instruction, reg: Reg) -> bool:
    return _accesses_memory(user) and not _is_data(user, reg)
