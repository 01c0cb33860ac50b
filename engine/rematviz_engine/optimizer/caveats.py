"""What limits the trust in an optimized module, as typed facts."""

from dataclasses import dataclass
from enum import Enum, auto


class NotRunnable(Enum):
    """Why the output is for reading only."""

    NO_IR = auto()
    NOT_HSA = auto()


@dataclass(frozen=True, slots=True)
class NoDirectCompile:
    pass


@dataclass(frozen=True, slots=True)
class FinishedByAnother:
    maker: str
    finisher: str


Caveat = NotRunnable | NoDirectCompile | FinishedByAnother
