"""The base of events and their parts, and the parts that rules make too.

These are stored by class and field name. So keep the names, and give a new field a default.
"""

from collections.abc import Sequence
from enum import StrEnum

from msgspec import Struct

from rematviz_engine.mir.machine_function import Instruction, Position, Reg, position_of

MAX_LISTED = 24  # A step names at most this many instructions, regions or copies.


class Fact(Struct, frozen=True, gc=False, omit_defaults=True):
    """A `Struct`, since a large function has 70,000 steps and a dataclass takes ten times as long."""


class Register(Fact, frozen=True):
    reg: Reg
    name: str


class Evidence(Fact, frozen=True, tag=True):
    """Why a register fails a rule. A rule with more to tell has a subclass in its own file."""

    rows: tuple[Position, ...]  # the instructions that prove it
    other: Register | None = None  # the input or the user that it is about


class Rejection(Fact, frozen=True):
    reason: str  # the rule's code
    evidence: Evidence


def positions(rows: Sequence[Instruction]) -> tuple[Position, ...]:
    return tuple(map(position_of, rows[:MAX_LISTED]))


# What became of a register.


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
