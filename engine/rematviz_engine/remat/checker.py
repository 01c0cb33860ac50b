"""Check each edit from the program alone: the function as it was, and as it is now. No policy is consulted.

An operand's *value* says, lane by lane, which defs can reach it. A copy counts as the def that it stems from once
it is shown to compute the same: the same operation on the same values. Every operand that an edit can affect must
keep its value. The work is proportional to the instructions and live ranges that the edit touched.
"""

from collections.abc import Iterator
from functools import cached_property

from rematviz_engine.analysis.paths import find_between
from rematviz_engine.analysis.program import Edit, Program
from rematviz_engine.analysis.reaching import UNDEFINED, reaching_defs
from rematviz_engine.mir.lexing import find_operands, fingerprint, memory_operands
from rematviz_engine.mir.machine_function import Instruction, Reg, spelling
from rematviz_engine.mir.shape import EXEC_REGISTERS, Operand
from rematviz_engine.record.schema import Finding
from rematviz_engine.remat.wide_loads import SCALAR_LOAD
from rematviz_engine.target.banks import Bank
from rematviz_engine.target.processors import Processor

_LANE_BITS = 16
_UNREPEATABLE = {"store", "side-effects", "not-duplicable", "call", "terminator"}

_PURE_PSEUDOS = {"COPY", "IMPLICIT_DEF", "REG_SEQUENCE"}
_Value = dict[tuple[int, int], int]  # (a def's line, which of its lanes the operand starts at) -> the operand's lanes


class Checker:
    def __init__(self, before: Program, now: Program, processor: Processor) -> None:
        self._before = before
        self._now = now
        self._processor = processor

    @cached_property
    def _by_line(self) -> dict[int, Instruction]:
        return {row.line: row for row in self._before.function.rows}

    def check(self, edit: Edit) -> list[Finding]:
        findings: list[Finding] = []
        affected = dict.fromkeys(edit.added)
        replaced = {row.position for row in edit.added} & {row.position for row in edit.removed}
        for row in edit.removed + edit.added:
            if row.position not in replaced:
                for slot in row.shape.defs:
                    affected.update(dict.fromkeys(self._now.users[row.regs[slot]]))
        for row in edit.added:
            original = self._by_line[row.line]
            if row.position != original.position:
                findings += self._check_copy(row, original)
            elif row.shape.opcode != original.shape.opcode:
                findings += self._check_load_fits(row, original)
        for row in edit.removed:
            if row.position == self._by_line[row.line].position and row.position not in replaced:
                findings += self._check_deletion(row)
        for row in affected:
            findings += self._check_operands(row, self._by_line[row.line])
        return list({(finding["code"], finding["message"]): finding for finding in findings}.values())

    def check_rollback(self) -> list[Finding]:
        """After a rollback the function must be the original again."""
        findings: list[Finding] = []
        rows = sorted((row for row in self._now.changes.values() if row), key=lambda row: row.position)
        expected = sorted(self._before.function.rows[int(at)].line for at in self._now.changes if at == int(at))
        if sorted(row.line for row in rows) != expected:
            message = "The rollback did not give back the same instructions."
            return [{"severity": "error", "code": "rollback-incomplete", "message": message}]
        for row in rows:
            original = self._by_line[row.line]
            if row.text != original.text and row.shape.opcode != original.shape.opcode:
                message = f"The rollback left {row.shape.opcode} where line {row.line} had {original.shape.opcode}."
                findings.append(self._finding("rollback-changed", message, original, is_error=False))
            elif fingerprint(row.text) == fingerprint(original.text) and self._spelled(row) != self._spelled(original):
                findings.append(self._finding("rollback-incomplete", f"Line {row.line} was not restored.", original))
            elif any(self._by_line[other.line].position > original.position for other in self._passed(original, row)):
                message = f"The rollback put line {row.line} at the end of its region, not in its old place."
                findings.append(self._finding("rollback-moved", message, original, is_error=False))
        return findings

    def _spelled(self, row: Instruction) -> list[str]:
        return [spelling(self._now.registers.names[reg]) for reg in row.regs]

    def _passed(self, original: Instruction, row: Instruction) -> list[Instruction]:
        """The instructions that now lie between a row's old place and its new one below."""
        between = self._now.between(original.position, row.position) if row.position > original.position else []
        return [other for other in between if not other.shape.is_debug]

    def _finding(self, code: str, message: str, about: Instruction, slot: int = 0, is_error: bool = True) -> Finding:
        finding: Finding = {"severity": "error" if is_error else "warning", "code": code, "message": message}
        finding["line"] = about.line
        if slot < len(about.regs):
            operand = find_operands(about.text)[slot]
            finding["register"], finding["operand"] = operand["name"], operand["name"] + (operand["index"] or "")
        return finding

    def _check_copy(self, copy: Instruction, original: Instruction) -> Iterator[Finding]:
        name = self._spelled(original)[0] if original.regs else copy.shape.opcode
        for code, fault in (*self._faults_of_operation(copy, original), *self._faults_of_place(copy, original)):
            yield self._finding(code, f"The copy of {name} {fault}.", original)

    def _faults_of_operation(self, copy: Instruction, original: Instruction) -> Iterator[tuple[str, str]]:
        shape = copy.shape
        if fingerprint(copy.text) != fingerprint(original.text) and self._load_shift(copy, original) is None:
            yield "different-instruction", f"is not the instruction of line {copy.line}"
        if not shape.traits.isdisjoint(_UNREPEATABLE) or not shape.traits or shape.is_phi or shape.members:
            if shape.opcode not in _PURE_PSEUDOS:
                yield "unsafe-copy", f"repeats {shape.opcode}, which is not a pure operation"
        elif "load" in shape.traits:
            accesses = memory_operands(copy.text)
            if not accesses or not all({"invariant", "constant-pool"} & words for words in accesses):
                yield "unsafe-copy", "loads memory again that may have changed"

    def _faults_of_place(self, copy: Instruction, original: Instruction) -> Iterator[tuple[str, str]]:
        shape, physical = copy.shape, self._before.physical
        previous = self._before.function.rows[int(copy.position)]
        if "terminator" in previous.shape.traits:
            yield "copy-after-terminator", f"follows the terminator of line {previous.line}"
        is_per_lane = "convergent" not in shape.traits and self._now.registers.classes[copy.regs[0]].bank != Bank.SGPR
        for operand in shape.physical:
            name = operand.physical or ""
            if operand.is_def and (reader := physical.next_reader(name, copy.block, copy.position)):
                yield _clobber_code(name), f"overwrites ${name}, which {_describe(reader)} still reads"
            follows_exec = name in EXEC_REGISTERS and operand.is_implicit and is_per_lane
            writers = physical.writers(name) if operand.reads and not follows_exec else ()
            if writer := find_between(self._now.flow, original, copy, writers):
                yield "physical-input-changed", f"reads ${name}, which {_describe(writer)} has changed"

    def _check_deletion(self, row: Instruction) -> Iterator[Finding]:
        for name in (operand.physical or "" for operand in row.shape.physical if operand.is_def):
            if reader := self._before.physical.next_reader(name, row.block, row.position + 1):
                message = f"Line {row.line} is gone, but {_describe(reader)} reads the ${name} that it wrote."
                yield self._finding(_clobber_code(name), message, row)

    def _check_load_fits(self, row: Instruction, original: Instruction) -> Iterator[Finding]:
        load, register_class = SCALAR_LOAD.search(row.text), self._now.registers.classes[row.regs[0]]
        if load and int(load["dwords"]) * 32 != register_class.bits:
            target = f"{self._spelled(row)[0]}, a {register_class.name}"
            message = f"{row.shape.opcode} writes {load['dwords']} dwords into {target}."
            yield self._finding("class-mismatch", message, original)

    def _load_shift(self, row: Instruction, original: Instruction) -> int | None:
        """How many bytes into what `original` loads `row` starts; None unless both are scalar loads."""
        narrow, wide = SCALAR_LOAD.search(row.text), SCALAR_LOAD.search(original.text)
        if not narrow or not wide:
            return None
        return (int(narrow["offset"]) - int(wide["offset"])) * self._processor.scalar_offset_unit

    def _check_operands(self, row: Instruction, original: Instruction) -> Iterator[Finding]:
        if len(row.regs) != len(original.regs) or row.shape.is_phi:
            return
        for slot, (reg, operand) in enumerate(zip(row.regs, row.shape.slots, strict=True)):
            register_class, name = self._now.registers.classes[reg], self._spelled(original)[slot]
            was = self._before.registers.classes[original.regs[slot]]
            if operand.index and register_class is not was and not register_class.has_index(operand.index):
                message = (
                    f"{_describe(original)} reads {operand.index.name} of {name}, "
                    f"but the copy {self._spelled(row)[slot]} is a {register_class.name} and lacks those lanes."
                )
                yield self._finding("missing-lanes", message, original, slot)
            elif operand.reads and not self._is_untouched(row, original, slot):
                yield from self._check_read(row, original, slot)

    def _is_untouched(self, row: Instruction, original: Instruction, slot: int) -> bool:
        """The same operand in the same place, of a register whose defs no edit has changed."""
        reg = original.regs[slot]
        is_same = row.regs[slot] == reg and row.shape.slots[slot] == original.shape.slots[slot]
        return is_same and row.position == original.position and self._now.defs[reg] == self._before.defs[reg]

    def _check_read(self, row: Instruction, original: Instruction, slot: int) -> Iterator[Finding]:
        reg, name = original.regs[slot], self._spelled(original)[slot]
        expected = self._value(self._before, original, reg, original.shape.slots[slot])
        found = self._value(self._now, row, row.regs[slot], row.shape.slots[slot])
        reader = _describe(original) if row.position == original.position else f"The copy of {_describe(original)}"
        if found == expected:
            if writer := self._redefinition_passed(row, original, slot):
                message = f"{reader} reads {name} after {_describe(writer)} has changed it."
                yield self._finding("value-changed", message, original, slot)
            yield from self._check_cross_lane_read(row, original, slot)
        elif len(found) == len(expected) == 1 and self._is_narrowed(row.regs[slot]):
            want, got = (self._bytes(*next(iter(value.items()))) for value in (expected, found))
            message = f"{reader} needs bytes {want} of the memory that {name} loads, but gets bytes {got}."
            yield self._finding("wrong-bytes", message, original, slot)
        else:
            yield self._finding("value-changed", f"{reader} no longer reads the same value of {name}.", original, slot)

    def _is_narrowed(self, reg: Reg) -> bool:
        return any(row.shape.opcode != self._by_line[row.line].shape.opcode for row in self._now.defs[reg][:1])

    def _redefinition_passed(self, row: Instruction, original: Instruction, slot: int) -> Instruction | None:
        """Around a loop the same defs can reach a copy as its original, and yet one of them has run in between."""
        reg, lanes = original.regs[slot], original.shape.slots[slot].lanes
        defs = self._before.defs[reg]
        if row.position == original.position or len(defs) < 2 or original.def_lanes(reg):
            return None
        return find_between(self._now.flow, original, row, (each for each in defs if each.def_lanes(reg) & lanes))

    def _check_cross_lane_read(self, row: Instruction, original: Instruction, slot: int) -> Iterator[Finding]:
        if "convergent" not in row.shape.traits or self._now.registers.classes[original.regs[slot]].bank == Bank.SGPR:
            return
        for copy in self._now.defs[row.regs[slot]]:
            source = self._by_line[copy.line]
            if copy.position == source.position or copy.shape.opcode == "IMPLICIT_DEF":
                continue
            if writer := find_between(self._now.flow, source, copy, self._before.physical.writers("exec")):
                message = (
                    f"{self._spelled(original)[slot]} is recomputed after {_describe(writer)} changed EXEC, and "
                    f"{_describe(original)} reads across lanes. It may see lanes that the copy did not write."
                )
                yield self._finding("exec-changed", message, original, slot, is_error=False)

    def _bytes(self, source: tuple[int, int], lanes: int) -> str:
        load = SCALAR_LOAD.search(self._by_line[source[0]].text) if source[0] in self._by_line else None
        start = (int(load["offset"]) * self._processor.scalar_offset_unit if load else 0) + source[1] * 2
        return f"{start} to {start + lanes.bit_count() * 2 - 1}"

    def _value(self, program: Program, row: Instruction, reg: Reg, operand: Operand) -> _Value:
        first = _first_lane(operand)
        value: _Value = {}
        lanes = operand.lanes & program.registers.classes[reg].lanes
        for definition, reaching in reaching_defs(program, reg, lanes, row).items():
            source = (0, 0)
            if definition is not UNDEFINED:
                written = next(definition.shape.slots[at] for at in definition.shape.defs if definition.regs[at] == reg)
                origin = self._by_line[definition.line]
                shift = 0 if definition is origin else self._load_shift(definition, origin) or 0
                source = (definition.line, first - _first_lane(written) + shift * 8 // _LANE_BITS)
            value[source] = value.get(source, 0) | reaching >> first
        return value


def _first_lane(operand: Operand) -> int:
    return operand.index.offset_bits // 32 * 2 if operand.index else 0


def _clobber_code(name: str) -> str:
    return "scc-clobbered" if name == "scc" else "physical-register-clobbered"


def _describe(row: Instruction) -> str:
    return f"{row.shape.opcode} at line {row.line}"
