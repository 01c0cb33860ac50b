"""Whether an instruction may be executed a second time, elsewhere."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

from rematviz_engine.mir.lexing import memory_operands
from rematviz_engine.mir.machine_function import Instruction, Reg, Shape
from rematviz_engine.remat.facts import Evidence
from rematviz_engine.remat.rules.rule import Rule, RuleContext, says_it_all
from rematviz_engine.remat.stage_input import Switch
from rematviz_engine.target.processors import Release
from rematviz_engine.target.tables import Opcode, opcodes

_ALU = {"vop1", "vop2", "vop3", "sdwa", "salu"}
CONSTANT_MEMORY = {"constant-pool", "got", "jump-table"}
ORDERED = {"volatile", "monotonic", "acquire", "release", "acq_rel", "seq_cst"}


class Objection(StrEnum):
    IN_BUNDLE = "in-bundle"
    UNKNOWN_OPCODE = "unknown-opcode"
    NOT_FLAGGED = "not-flagged"
    SOP2_NOT_FLAGGED = "sop2-not-flagged"
    OTHER_RESULT = "other-result"
    PARTIAL_DEF = "partial-def"
    STORES = "store"
    SIDE_EFFECTS = "side-effects"
    NOT_DUPLICABLE = "not-duplicable"
    FP_EXCEPTION = "fp-exception"
    MEMORY_MAY_CHANGE = "memory-may-change"
    WRITES_PHYSICAL = "writes-physical"
    READS_PHYSICAL = "reads-physical"
    READS_VIRTUAL = "reads-virtual"
    READS_CHANGING = "reads-changing"
    OPAQUE = "opaque"


# The value of each is the opcode's trait.
EFFECTS = (Objection.STORES, Objection.SIDE_EFFECTS, Objection.NOT_DUPLICABLE)


class Unrepeatable(Evidence, frozen=True, kw_only=True):
    objection: Objection
    subject: str = ""  # the physical register, or the release that lacks the opcode


class _Refusal(NamedTuple):
    objection: Objection
    subject: str = ""


@dataclass(frozen=True, eq=False, kw_only=True)
class NotRematerializable(Rule):
    code = "not-rematerializable"
    mirrors = "SIInstrInfo::isReMaterializableImpl"
    requires = "the instruction can be recomputed"
    failure = "{opcode} cannot be recomputed"
    is_decided_by_shape = True

    release: Release
    flags_sop2: bool
    allows_partial_defs: bool

    def check(self, reg: Reg, context: RuleContext) -> Evidence | None:
        by_shape: dict[Shape, _Refusal | None] = context.memo[self]
        for row in context.defs[reg]:
            if row.shape in by_shape:
                refusal = by_shape[row.shape]
            else:
                refusal = self._judge(row, context)
                if says_it_all(row.shape):
                    by_shape[row.shape] = refusal
            if refusal:
                if refusal.objection is Objection.SOP2_NOT_FLAGGED and self._fails_even_so(
                    reg, context
                ):
                    refusal = _Refusal(Objection.NOT_FLAGGED)
                return Unrepeatable(
                    (row.position,), objection=refusal.objection, subject=refusal.subject
                )
        return None

    def _fails_even_so(self, reg: Reg, context: RuleContext) -> bool:
        """With the flag on SOP2, for another of its defs."""
        defs = context.defs[reg]
        return len(defs) > 1 and any(
            replace(self, flags_sop2=True)._judge(row, context) for row in defs
        )

    @classmethod
    def switch_for(cls, evidence: Evidence) -> Switch | None:
        if isinstance(evidence, Unrepeatable) and evidence.objection is Objection.SOP2_NOT_FLAGGED:
            return Switch.DEAD_SCC if evidence.subject == "scc" else Switch.SOP2
        return None

    def _judge(self, row: Instruction, context: RuleContext) -> _Refusal | None:
        shape = row.shape
        opcode = opcodes(self.release).get(shape.opcode)
        if shape.members:
            return _Refusal(Objection.IN_BUNDLE)
        if opcode is None:
            return _Refusal(Objection.UNKNOWN_OPCODE, str(self.release.major))
        if self._is_plain_pseudo(shape):
            return None
        if refusal := self._check_flag(shape, opcode):
            is_about_sop2 = refusal.objection is Objection.SOP2_NOT_FLAGGED
            # The switch is named only where the flag is all that stands in the way.
            is_hopeless = is_about_sop2 and replace(self, flags_sop2=True)._judge(row, context)
            return _Refusal(Objection.NOT_FLAGGED) if is_hopeless else refusal
        if len(shape.defs) != 1 or shape.slots[shape.defs[0]].number != 0:
            return _Refusal(Objection.OTHER_RESULT)
        if self._is_trusted_by_target(row, opcode):
            return None
        return self._check_generic(row, opcode) or _check_physical_operands(shape, context)

    def _is_plain_pseudo(self, shape: Shape) -> bool:
        return shape.opcode == "IMPLICIT_DEF" and len(shape.slots) == 1 and not shape.physical

    def _check_flag(self, shape: Shape, opcode: Opcode) -> _Refusal | None:
        """`MCInstrDesc::isRematerializable`, which PR 187084 sets for SOP2."""
        if "rematerializable" in opcode.traits:
            return None
        if "sop2" not in opcode.traits or "side-effects" in opcode.traits or shape.is_boundary:
            return _Refusal(Objection.NOT_FLAGGED)
        if self.flags_sop2:
            return None
        names_scc = any(operand.physical == "scc" for operand in shape.physical)
        return _Refusal(Objection.SOP2_NOT_FLAGGED, "scc" if names_scc else "")

    def _is_trusted_by_target(self, row: Instruction, opcode: Opcode) -> bool:
        """AMDGPU's own test: an ALU operation or an invariant scalar load, with its usual operands."""
        shape = row.shape
        if opcode.traits.isdisjoint(_ALU) and not _is_invariant_scalar_load(row, opcode):
            return False
        implicit = [operand for operand in shape.slots + shape.physical if operand.is_implicit]
        written = [operand.physical for operand in implicit if operand.is_def]
        if self.flags_sop2 and written == ["scc"]:
            is_usual = len(implicit) == opcode.implicit_uses + opcode.implicit_defs
        else:
            is_usual = not written and len(implicit) == opcode.implicit_uses
        return is_usual and not _may_raise(shape, opcode)

    def _check_generic(self, row: Instruction, opcode: Opcode) -> _Refusal | None:
        """The test for any target (`TargetInstrInfo::isReMaterializableImpl`)."""
        result = row.shape.slots[0]
        keeps_other_lanes = result.index and (not result.is_undef or row.read_lanes(row.regs[0]))
        if keeps_other_lanes and not self.allows_partial_defs:
            return _Refusal(Objection.PARTIAL_DEF)
        for effect in EFFECTS:
            if effect in opcode.traits:
                return _Refusal(effect)
        if _may_raise(row.shape, opcode):
            return _Refusal(Objection.FP_EXCEPTION)
        if "load" in opcode.traits and not _loads_constant_memory(row):
            return _Refusal(Objection.MEMORY_MAY_CHANGE)
        if row.shape.uses and not self.release.recomputes_with_extra_inputs:
            return _Refusal(Objection.READS_VIRTUAL)
        return None


def _check_physical_operands(shape: Shape, context: RuleContext) -> _Refusal | None:
    for operand in shape.physical:
        name = operand.physical or ""
        if operand.is_def:
            return _Refusal(Objection.WRITES_PHYSICAL, name)
        if not context.program.physical.is_constant(name):
            return _Refusal(Objection.READS_PHYSICAL, name)
    return None


def _may_raise(shape: Shape, opcode: Opcode) -> bool:
    return "fp-exception" in opcode.traits and "nofpexcept" not in shape.flags


def _is_invariant_scalar_load(row: Instruction, opcode: Opcode) -> bool:
    accesses = memory_operands(row.text) if "smrd" in opcode.traits else []
    return bool(accesses) and all({"invariant", "load"} <= words for words in accesses)


def _loads_constant_memory(row: Instruction) -> bool:
    accesses = memory_operands(row.text)
    return bool(accesses) and all(map(_is_safe_to_repeat, accesses))


def _is_safe_to_repeat(access: set[str]) -> bool:
    is_constant = {"invariant", "dereferenceable"} <= access or not access.isdisjoint(
        CONSTANT_MEMORY
    )
    return is_constant and access.isdisjoint(ORDERED) and "store" not in access
