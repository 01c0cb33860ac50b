"""Such a user reads a part-built value, and a copy gives only the finished one."""

from dataclasses import dataclass

from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.remat.facts import Evidence, positions
from rematviz_engine.remat.rules.rule import Rule, RuleContext


@dataclass(frozen=True, eq=False, kw_only=True)
class ReadBetweenDefs(Rule):
    code = "read-between-defs"
    mirrors = "Rematerializer::analyze"
    requires = "nothing reads it before its last def"
    failure = "it is read before its last def"
    keeps_code_correct = True
    is_decided_by_shape = True

    spares_single_defs: bool

    def check(self, reg: Reg, context: RuleContext) -> Evidence | None:
        if self.spares_single_defs and len(context.defs[reg]) == 1:
            return None
        last_def = context.defs[reg][-1]
        for row in context.program.users[reg]:
            if row.position > last_def.position:
                break
            if not row.def_lanes(reg) and context.region_at(row.position) is context.def_region(reg):
                return Evidence(positions([row, last_def]))
        return None
