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
from rematviz_engine.mir.model import Instruction, Reg, spelling
from rematviz_engine.mir.shape import EXEC_REGISTERS, Operand
from rematviz_engine.record.schema import Finding
from rematviz_engine.remat.wide_loads import SCALAR_LOAD
from rematviz_engine.target.processors import Processor
from rematviz_engine.target.tables import SGPR

_LANE_BITS = 16
_UNREPEATABLE = {"store", "side-effects", "not-duplicable", "call", "terminator"}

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

    def _passed(self, original: Instruction, row: Instruction) -> Iterator[Instruction]:
        for other in self._now.between(original.position, row.position) if row.position > original.position else ():
            if not other.shape.is_debug:
                yield other

    def _finding(self, code: str, message: str, about: Instruction, slot: int = 0, is_error: bool = True) -> Finding:
        finding: Finding = {"severity": "error" if is_error else "warning", "code": code, "message": message}
        finding["line"] = about.line
        if slot < len(about.regs):
            operand = find_operands(about.text)[slot]
            finding["register"], finding["operand"] = operand["name"], operand["name"] + (operand["index"] or "")
        return finding

    def _check_copy(self, copy: Instruction, original: Instruction) -> Iterator[Finding]:
        shape, physical, flow = copy.shape, self._before.physical, self._now.flow
        what = f"The copy of {self._spelled(original)[0] if original.regs else shape.opcode}"
        if fingerprint(copy.text) != fingerprint(original.text) and self._load_shift(copy, original) is None:
            yield self._finding(
                "different-instruction", f"{what} is not the instruction of line {copy.line}.", original
            )
        accesses = memory_operands(copy.text) if "load" in shape.traits else [{"invariant"}]
        unchanging = accesses and all({"invariant", "constant-pool"} & words for words in accesses)
        if not shape.traits.isdisjoint(_UNREPEATABLE) or not shape.traits or shape.is_phi or shape.members:
            if shape.opcode not in ("COPY", "IMPLICIT_DEF", "REG_SEQUENCE"):
                yield self._finding(
                    "unsafe-copy", f"{what} repeats {shape.opcode}, which is not a pure operation.", original
                )
        elif not unchanging:
            yield self._finding("unsafe-copy", f"{what} loads memory again that may have changed.", original)
        previous = self._before.function.rows[int(copy.position)]
        if "terminator" in previous.shape.traits:
            yield self._finding(
                "copy-after-terminator", f"{what} follows the terminator of line {previous.line}.", original
            )
        is_per_lane = "convergent" not in shape.traits and self._now.registers.classes[copy.regs[0]].bank != SGPR
        for operand in shape.physical:
            name = operand.physical or ""
            if operand.is_def and (reader := physical.next_reader(name, copy.block, copy.position)):
                message = f"{what} overwrites ${name}, which {_describe(reader)} still reads."
                yield self._finding(
                    "scc-clobbered" if name == "scc" else "physical-register-clobbered", message, original
                )
            follows_exec = name in EXEC_REGISTERS and operand.is_implicit and is_per_lane
            writers = physical.writers(name) if operand.reads and not follows_exec else ()
            if writer := find_between(flow, original, copy, writers):
                message = f"{what} reads ${name}, which {_describe(writer)} has changed."
                yield self._finding("physical-input-changed", message, original)

    def _check_deletion(self, row: Instruction) -> Iterator[Finding]:
        for name in (operand.physical or "" for operand in row.shape.physical if operand.is_def):
            if reader := self._before.physical.next_reader(name, row.block, row.position + 1):
                message = f"Line {row.line} is gone, but {_describe(reader)} reads the ${name} that it wrote."
                yield self._finding("scc-clobbered" if name == "scc" else "physical-register-clobbered", message, row)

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
        if (row.position, row.regs[slot], row.shape.slots[slot]) != (
            original.position,
            reg,
            original.shape.slots[slot],
        ):
            return False
        return self._now.defs[reg] == self._before.defs[reg]

    def _check_read(self, row: Instruction, original: Instruction, slot: int) -> Iterator[Finding]:
        reg, name = original.regs[slot], self._spelled(original)[slot]
        expected = self._value(self._before, original, reg, original.shape.slots[slot])
        found = self._value(self._now, row, row.regs[slot], row.shape.slots[slot])
        reader = _describe(original) if row.position == original.position else f"The copy of {_describe(original)}"
        defs = self._now.defs[row.regs[slot]]
        if found != expected:
            if (
                len(found) == len(expected) == 1
                and defs
                and defs[0].shape.opcode != self._by_line[defs[0].line].shape.opcode
            ):
                want, got = (self._bytes(*next(iter(value.items()))) for value in (expected, found))
                message = f"{reader} needs bytes {want} of the memory that {name} loads, but gets bytes {got}."
                yield self._finding("wrong-bytes", message, original, slot)
            else:
                yield self._finding(
                    "value-changed", f"{reader} no longer reads the same value of {name}.", original, slot
                )
            return
        flow, lanes = self._now.flow, original.shape.slots[slot].lanes
        if row.position != original.position and len(self._before.defs[reg]) > 1 and not original.def_lanes(reg):
            writers = (each for each in self._before.defs[reg] if each.def_lanes(reg) & lanes)
            if writer := find_between(flow, original, row, writers):
                message = f"{reader} reads {name} after {_describe(writer)} has changed it."
                yield self._finding("value-changed", message, original, slot)
        if "convergent" in row.shape.traits and self._now.registers.classes[reg].bank != SGPR:
            for copy in (each for each in defs if each.position != self._by_line[each.line].position):
                exec_writers = self._before.physical.writers("exec") if copy.shape.opcode != "IMPLICIT_DEF" else ()
                if writer := find_between(flow, self._by_line[copy.line], copy, exec_writers):
                    message = (
                        f"{name} is recomputed after {_describe(writer)} changed EXEC, and {_describe(original)} reads "
                        "across lanes. It may see lanes that the copy did not write."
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


def _describe(row: Instruction) -> str:
    return f"{row.shape.opcode} at line {row.line}"
