"""Why a register was moved, and not another."""

from rematviz_engine.remat.facts import Fact, Register


class Score(Fact, frozen=True):
    """Compared in this order, higher first (LLVM's `PreRARematStage::ScoredRemat`)."""

    register: str
    max_frequency: int
    frequency_difference: int
    impact: int
    entry_frequency: int = 0  # the unit of the other two; 0 where it was not kept


class Worded(Fact, frozen=True, tag=True):
    """A sentence that format 1 stored, where later formats store its facts."""

    sentence: str


class WouldReject(Fact, frozen=True, tag=True):
    reason: str
    opcode: str
    other: Register | None


class WouldNotMove(Fact, frozen=True, tag=True):
    pass


class WouldMoveAtOtherTurn(Fact, frozen=True, tag=True):
    pass


Dissent = WouldReject | WouldNotMove | WouldMoveAtOtherTurn | Worded


class BestScore(Fact, frozen=True, tag=True):
    score: Score
    runner_up: Score | None


class NextInRegionOrder(Fact, frozen=True, tag=True):
    pass


class NextByNumber(Fact, frozen=True, tag=True):
    region: int  # that it is live into


class InBestPlan(Fact, frozen=True, tag=True):
    pass


class Forced(Fact, frozen=True, tag=True):
    pass


class CompilersChoice(Fact, frozen=True, tag=True):
    """A replayed move, with what the policy makes of it."""

    score: Score | None = None
    dissent: Dissent | None = None


Motive = BestScore | NextInRegionOrder | NextByNumber | InBestPlan | Forced | CompilersChoice
