"""What limits the trust in an optimized module, or rules its plans out, as typed facts."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto


class Incomplete(Enum):
    """What MIR that was uploaded lacks."""

    NO_IR = auto()
    NOT_HSA = auto()
    FENCE_SCOPES = auto()


@dataclass(frozen=True, slots=True)
class NoDirectCompile:
    pass


@dataclass(frozen=True, slots=True)
class FinishedByAnother:
    maker: str
    finisher: str


@dataclass(frozen=True, slots=True)
class KeysLeftOut:
    compiler: str
    keys: Sequence[str]


@dataclass(frozen=True, slots=True)
class OtherInstructions:
    """With no move, our route does not give the user's own code. So a plan would differ by more than its moves."""

    finisher: str
    maker: str
    functions: Sequence[str]


@dataclass(frozen=True, slots=True)
class NoRoute:
    why: str  # a sentence


NotRunnable = Incomplete | FinishedByAnother | KeysLeftOut  # The output is for reading only.
NoPlans = OtherInstructions | NoRoute
Caveat = NotRunnable | NoDirectCompile
