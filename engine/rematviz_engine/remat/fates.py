"""What became of a register."""

from enum import StrEnum

from rematviz_engine.remat.facts import Fact


class Fate(StrEnum):
    REJECTED = "rejected"
    REMATERIALIZED = "rematerialized"
    ROLLED_BACK = "rolled-back"
    OUTRANKED = "outranked"  # Others met the regions that it would have helped.
    NOT_NEEDED = "not-needed"  # The goal was met before its turn.
    PLAN_DROPPED = "plan-dropped"
    NOT_CHOSEN = "not-chosen"  # by the planner, or by a replayed compiler
    NOT_CONSIDERED = "not-considered"  # The stage had no objective.
    COPY = "copy"
    UNDEFINED = "undefined"

    @property
    def was_moved(self) -> bool:
        return self in (Fate.REMATERIALIZED, Fate.ROLLED_BACK)


class Settled(Fact, frozen=True):
    fate: Fate
    step: int = 0  # the one that settled it, if any did
