"""What limits the trust in an optimized module, as typed facts."""

from collections.abc import Sequence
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


@dataclass(frozen=True, slots=True)
class KeysLeftOut:
    compiler: str
    keys: Sequence[str]


Caveat = NotRunnable | NoDirectCompile | FinishedByAnother | KeysLeftOut
