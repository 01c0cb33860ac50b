"""Before PR 197580, LLVM copies one instruction, so that one must give the whole value."""

from rematviz_engine.mir.machine_function import Instruction, Reg
from rematviz_engine.remat.facts import Evidence, positions
from rematviz_engine.remat.rules.rule import Rule, RuleContext
from rematviz_engine.remat.switches import Switch


class MultipleDefs(Rule):
    code = "multiple-defs"
    mirrors = "Rematerializer::analyze"
    requires = "has one def"
    failure = "it has more than one def"
    lifted_by = Switch.MULTI_DEF
    is_decided_by_shape = True

    def check(self, reg: Reg, context: RuleContext) -> Evidence | None:
        defs = context.defs[reg]
        if len(defs) > 1 or self._is_defined_twice(defs[0], reg):
            return Evidence(positions(defs))
        return None

    @staticmethod
    def _is_defined_twice(row: Instruction, reg: Reg) -> bool:
        """LLVM counts def operands, not instructions."""
        slots = row.shape.defs
        return len(slots) > 1 and sum(row.regs[slot] == reg for slot in slots) > 1
