"""What the replays share: they make a compiler's moves, and hold each against a policy's own run."""

from collections.abc import Collection
from itertools import takewhile

from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.remat.events import Rejected, Rematerialized
from rematviz_engine.remat.fates import Fate, Settled
from rematviz_engine.remat.motives import BestScore, CompilersChoice, WouldMoveAtOtherTurn, WouldNotMove, WouldReject
from rematviz_engine.remat.result import StageResult
from rematviz_engine.remat.trace import Trace


def adopt_reasons(trace: Trace, own: StageResult, moved: Collection[Reg]) -> None:
    """A compiler gives no reasons, so take the policy's for the registers that both leave alone."""
    for event in takewhile(lambda event: not isinstance(event, Rematerialized), own.events):
        if isinstance(event, Rejected) and event.register.reg not in moved:
            trace.note(event)
            trace.settle(event.register.reg, Fate.REJECTED)
    for reg, settled in own.fates.items():
        if settled.fate in (Fate.NOT_NEEDED, Fate.OUTRANKED) and reg not in moved:
            trace.fates[reg] = Settled(settled.fate)


def hold_against(own: StageResult, reg: Reg, turn: int | None = None) -> CompilersChoice:
    """`turn` counts the compiler's moves from 0, where their order is known."""
    settled = own.fates.get(reg)
    match own.event(settled.step) if settled else None:
        case Rejected() as rejected:
            return CompilersChoice(dissent=WouldReject(rejected.reason, rejected.opcode, rejected.evidence.other))
        case Rematerialized(motive=motive):
            score = motive.score if isinstance(motive, BestScore) else None
            is_in_turn = turn is None or (turn < len(own.moves) and own.moves[turn].reg == reg)
            return CompilersChoice(score, None if is_in_turn else WouldMoveAtOtherTurn())
    return CompilersChoice(dissent=WouldNotMove())
