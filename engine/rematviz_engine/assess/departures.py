"""Where the moves in a test's CHECK lines leave those of a policy."""

from collections.abc import Sequence
from dataclasses import dataclass

from rematviz_engine.assess.agreement import Agreement
from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.remat.motives import Dissent
from rematviz_engine.remat.policies.policy import Policy
from rematviz_engine.remat.policies.replay import hold_against
from rematviz_engine.remat.result import Outcome, StageResult


@dataclass(frozen=True, slots=True)
class Departure:
    policy: Policy
    agreement: Agreement
    dissent: Dissent | None  # over the first register that only the CHECK lines move
    is_rolled_back: bool


def find_departure(policy: Policy, own: StageResult, agreement: Agreement, moved: Sequence[Reg]) -> Departure:
    alone = (reg for reg, name in zip(moved, agreement.moved, strict=True) if name in agreement.only_compiler)
    first = next(alone, None)
    dissent = None if first is None else hold_against(own, first).dissent
    return Departure(policy, agreement, dissent, own.outcome is Outcome.ROLLED_BACK)
