"""The last question. The policy answers it itself, since only the policy holds the estimates."""

from collections.abc import Sequence

from rematviz_engine.mir.machine_function import Instruction
from rematviz_engine.remat.facts import Evidence, Rejection, positions
from rematviz_engine.remat.rules.rule import Reason


class NoBenefit(Reason):
    code = "no-benefit"
    mirrors = "GCNRPTarget::isSaveBeneficial"
    requires = "frees a register where one is short"
    failure = "moving it frees nothing in a region that is over the goal"

    @classmethod
    def rejection(cls, rows: Sequence[Instruction]) -> Rejection:
        return Rejection(cls.code, Evidence(positions(rows)))
