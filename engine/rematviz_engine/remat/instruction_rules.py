"""Whether one instruction may be executed a second time elsewhere. Each test returns why not, or None."""

from rematviz_engine.analysis.program import Program
from rematviz_engine.mir.lexing import memory_operands
from rematviz_engine.mir.machine_function import Instruction
from rematviz_engine.mir.shape import Shape
from rematviz_engine.setup.policies import Policy
from rematviz_engine.target.banks import Bank
from rematviz_engine.target.opcodes import Opcode, opcodes

NOT_FLAGGED = "The opcode lacks LLVM's rematerializable flag."
SOP2_NOT_FLAGGED = "The opcode lacks LLVM's rematerializable flag, which the switch sop2 gives it."

_ALU = {"vop1", "vop2", "vop3", "sdwa", "salu"}
_CONSTANT_MEMORY = {"constant-pool", "got", "jump-table"}
_ORDERED = {"volatile", "monotonic", "acquire", "release", "acq_rel", "seq_cst"}
_EFFECTS = {
    "store": "It stores to memory.",
    "side-effects": "It has side effects.",
    "not-duplicable": "It may not be duplicated.",
}


class InstructionRules:
    def __init__(self, program: Program, policy: Policy) -> None:
        self._program = program
        self._policy = policy
        self._opcodes = opcodes(policy.release)
        self._by_shape: dict[Shape, str | None] = {}
        self._unsteady_reads: dict[tuple[Shape, bool], str | None] = {}

    def why_not_rematerializable(self, row: Instruction) -> str | None:
        shape = row.shape
        if shape in self._by_shape:
            return self._by_shape[shape]
        why = self._judge(row)
        if is_judged_by_shape(shape):
            self._by_shape[shape] = why
        return why

    def _judge(self, row: Instruction) -> str | None:
        shape, opcode = row.shape, self._opcodes.get(row.shape.opcode)
        if shape.members:
            return "It is in a bundle."
        if opcode is None:
            return f"LLVM {self._policy.release.major} has no such opcode."
        if shape.opcode == "IMPLICIT_DEF" and len(shape.slots) == 1 and not shape.physical:
            return None
        if shape.opcode == "COPY" and self._policy.family == "best" and len(shape.slots) == 2 and not shape.physical:
            return None
        is_sop2 = "sop2" in opcode.traits and not shape.is_boundary and "side-effects" not in opcode.traits
        if "rematerializable" not in opcode.traits and not (is_sop2 and "sop2" in self._policy.switches):
            return SOP2_NOT_FLAGGED if is_sop2 else NOT_FLAGGED
        if len(shape.defs) != 1 or shape.slots[shape.defs[0]].number:
            return "It defines another register too."
        return None if self._passes_shortcut(row, opcode) else self._generic_objection(row, opcode)

    def _passes_shortcut(self, row: Instruction, opcode: Opcode) -> bool:
        shape = row.shape
        if opcode.traits.isdisjoint(_ALU):
            accesses = memory_operands(row.text) if "smrd" in opcode.traits else []
            if not accesses or not all({"invariant", "load"} <= words for words in accesses):
                return False
        implicit = [operand for operand in shape.slots + shape.physical if operand.is_implicit]
        expected = opcode.implicit_uses
        written = [operand.physical for operand in implicit if operand.is_def]
        if "sop2" in self._policy.switches and written == ["scc"]:
            expected, written = expected + opcode.implicit_defs, []
        return not written and len(implicit) == expected and not _may_raise(shape, opcode)

    def _generic_objection(self, row: Instruction, opcode: Opcode) -> str | None:
        shape = row.shape
        result = shape.slots[0]
        reads_itself = result.index and (not result.is_undef or row.read_lanes(row.regs[0]))
        if reads_itself and "multi-def" not in self._policy.switches:
            return "It writes part of a register and keeps the rest."
        if effect := next((text for trait, text in _EFFECTS.items() if trait in opcode.traits), None):
            return effect
        if _may_raise(shape, opcode):
            return "It may raise a floating-point exception: it lacks nofpexcept."
        if "load" in opcode.traits:
            accesses = memory_operands(row.text)
            if not accesses or not all(map(_is_safe_to_repeat, accesses)):
                return "It loads memory that is not marked invariant."
        for operand in shape.physical:
            if operand.is_def:
                return f"It also writes ${operand.physical}."
            if not self._program.physical.is_constant(operand.physical or ""):
                return f"It has operands beyond the usual, and reads ${operand.physical}, which may change."
        return None

    def changing_physical_input(self, row: Instruction) -> str | None:
        """The name of a physical register that it reads, and that may differ elsewhere."""
        shape = row.shape
        is_scalar = self._program.registers.classes[row.regs[0]].bank == Bank.SGPR
        if (shape, is_scalar) not in self._unsteady_reads:
            needs_exec = self._policy.exec_pins_scalar_results and (is_scalar or "convergent" in shape.traits)
            ignores_exec = "valu" in shape.traits and not needs_exec
            names = (
                operand.physical or ""
                for operand in shape.physical
                if not operand.is_def and not (ignores_exec and operand.is_implicit and operand.physical == "exec")
            )
            is_constant = self._program.physical.is_constant
            self._unsteady_reads[shape, is_scalar] = next((name for name in names if not is_constant(name)), None)
        return self._unsteady_reads[shape, is_scalar]


def is_judged_by_shape(shape: Shape) -> bool:
    """A load also depends on its memory operands, and a partial def on which registers it reads."""
    return "load" not in shape.traits and not (shape.slots and shape.slots[0].index)


def writes_scc(row: Instruction) -> bool:
    return any(operand.is_def and operand.physical == "scc" for operand in row.shape.physical)


def _may_raise(shape: Shape, opcode: Opcode) -> bool:
    return "fp-exception" in opcode.traits and "nofpexcept" not in shape.flags


def _is_safe_to_repeat(access: set[str]) -> bool:
    constant = {"invariant", "dereferenceable"} <= access or not access.isdisjoint(_CONSTANT_MEMORY)
    return constant and access.isdisjoint(_ORDERED) and "store" not in access
