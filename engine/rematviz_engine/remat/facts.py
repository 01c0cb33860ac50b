"""The base of events and their parts, and the parts that rules make too.

These are stored by class and field name. So keep the names, and give a new field a default.
"""

from collections.abc import Sequence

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
