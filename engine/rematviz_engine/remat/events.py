"""What a run of the stage leaves behind: one event for each step. Regions go by LLVM's numbers."""

from collections.abc import Collection
from enum import StrEnum
from typing import ClassVar

from rematviz_engine.analysis.regions import Region
from rematviz_engine.mir.machine_function import Position
from rematviz_engine.remat.facts import MAX_LISTED, Evidence, Fact, Register
from rematviz_engine.remat.motives import Motive, Score, Worded
from rematviz_engine.target.pressure import Pressure
from rematviz_engine.target.registers import Bank


class StepKind(StrEnum):
    """How the API and the step list group events."""

    OBJECTIVE = "objective"
    REJECT = "reject"
    ROUND = "round"
    REMATERIALIZE = "rematerialize"
    STALE = "stale"
    RECOUNT = "recount"
    GIVE_UP = "give-up"
    KEEP = "keep"
    ROLLBACK = "rollback"


class RegionList(Fact, frozen=True):
    indexes: tuple[int, ...]  # cut short
    count: int

    @staticmethod
    def of(regions: Collection[Region]) -> "RegionList":
        indexes = sorted(region.index for region in regions)
        return RegionList(tuple(indexes[:MAX_LISTED]), len(indexes))


class RegionChange(Fact, frozen=True):
    index: int
    before: Pressure
    after: Pressure


class Effect(Fact, frozen=True):
    """What an edit did to the true pressure."""

    bank: Bank
    changes: tuple[RegionChange, ...]  # of a few regions, the one that matters most first
    peak_before: Pressure  # of the whole function
    peak_after: Pressure
    to_go: int | None  # how far that first region is over the budget
    peak_row: Position | None  # and where it peaks


class _Event(Fact, frozen=True, tag=True):
    kind: ClassVar[StepKind]


class SkipCause(StrEnum):
    OPTNONE = "optnone"
    OTHER_STRATEGY = "other-strategy"
    OTHER_SCHEDULER = "other-scheduler"
    ONE_REGION = "one-region"
    ALREADY_SCHEDULED = "already-scheduled"
    NO_MARKED_REGION = "no-marked-region"


class Skipped(_Event, frozen=True):
    kind = StepKind.OBJECTIVE
    cause: SkipCause | Worded
    strategy: str = ""  # or the flag


class ObjectiveSet(_Event, frozen=True):
    kind = StepKind.OBJECTIVE
    target_regions: RegionList
    region: int | None  # the one furthest over the budget


class Rejected(_Event, frozen=True):
    kind = StepKind.REJECT
    register: Register
    opcode: str
    region: int | None  # of its def
    reason: str
    evidence: Evidence


class RoundScored(_Event, frozen=True):
    kind = StepKind.ROUND
    number: int
    candidates: int
    leaders: tuple[Score, ...]


class Rematerialized(_Event, frozen=True):
    kind = StepKind.REMATERIALIZE
    register: Register
    opcode: str
    region: int | None  # of its def
    defs: tuple[Position, ...]
    motive: Motive
    copies: tuple[str, ...]  # cut short
    copy_count: int
    chain: tuple[str, ...]  # the inputs that were copied along
    into: RegionList
    live_in_lost: RegionList
    is_original_deleted: bool
    is_narrowed: bool
    original_frequency: float  # The entry block has 1.
    copy_frequency: float  # of all copies together
    effect: Effect


class ScoreWentStale(_Event, frozen=True):
    """The best candidate no longer helps any target region, which ends the round."""

    kind = StepKind.STALE
    register: Register
    score: Score


class Recounted(_Event, frozen=True):
    kind = StepKind.RECOUNT
    still_over: RegionList
    region: int | None  # the worst
    corrections: tuple[RegionChange, ...] | None = (
        None  # from estimate to count, where both are kept
    )


class _GaveUp(_Event, frozen=True):
    kind = StepKind.GIVE_UP
    region: int  # the worst
    to_go: int


class NoCandidateHelps(_GaveUp, frozen=True):
    still_over: RegionList


class PlanDropped(_GaveUp, frozen=True):
    still_over: RegionList
    planned_moves: int


class SgprsHoldRegion(_GaveUp, frozen=True):
    """For a stage that moves VGPRs only."""


class NoPlanGains(_GaveUp, frozen=True):
    pass


class KeepGround(StrEnum):
    GOAL_MET = "goal-met"
    AGAINST_SPILLING = "against-spilling"
    MISS_NOT_RESCHEDULED = "miss-not-rescheduled"  # LLVM never looks at the regions that miss it.
    ESTIMATES_MEET_GOAL = "estimates-meet-goal"
    NOT_JUDGED = "not-judged"  # No LLVM's stage weighed them.
    NOT_TOLD = "not-told"  # The log ends before their fate.


class Kept(_Event, frozen=True):
    kind = StepKind.KEEP
    achieved: int
    ground: KeepGround


class RolledBack(_Event, frozen=True):
    kind = StepKind.ROLLBACK
    region: int  # the one that missed the goal
    at_entry: Pressure  # of that region
    achieved: int
    undone: tuple[int, ...]  # steps
    is_restored_in_place: bool
    effect: Effect
    counted: Pressure | None = None  # LLVM's own count of that region, after the moves


GaveUp = NoCandidateHelps | PlanDropped | SgprsHoldRegion | NoPlanGains
Change = Rematerialized | RolledBack
Event = (
    Skipped
    | ObjectiveSet
    | Rejected
    | RoundScored
    | ScoreWentStale
    | Recounted
    | GaveUp
    | Kept
    | Change
)


def register_of(event: Event) -> Register | None:
    return event.register if isinstance(event, Rejected | Rematerialized | ScoreWentStale) else None


def region_of(event: Event) -> int | None:
    return (
        None if isinstance(event, Skipped | RoundScored | ScoreWentStale | Kept) else event.region
    )
