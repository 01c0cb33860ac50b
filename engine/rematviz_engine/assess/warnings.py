"""The warnings that arise while a function is read, ordered and run, each with its facts.

Those that follow from the finished result need no type: `explain.warnings` finds and words them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from rematviz_engine.findings import Finding, Severity
from rematviz_engine.llvm.log import LogGap, LoggedBudget
from rematviz_engine.llvm.session import FailedRun
from rematviz_engine.mir.machine_function import Instruction
from rematviz_engine.remat.stage_input import ObjectiveKind
from rematviz_engine.target.pressure import Budget, Pressure
from rematviz_engine.target.registers import Bank


@dataclass(frozen=True)
class UnknownOpcodes(Finding):
    code = "unknown-opcode"
    llvm_major: int
    opcodes: Sequence[str]
    instructions: int


class EarlyDump(Finding):
    code = "early-dump"


@dataclass(frozen=True)
class SeveralBuilds(Finding):
    code = "several-builds"
    number: int
    count: int
    line: int


@dataclass(frozen=True)
class HunksLeftOut(Finding):
    code = "hunks-left-out"
    lines: Sequence[int]


@dataclass(frozen=True)
class Miscount(Finding):
    """LLVM's count of some regions is not the true one. The figures are those of the fullest."""

    regions: Sequence[int]
    fullest: int
    bank: Bank
    counted: int
    live: int
    stale_registers: Sequence[str]


class StaleLiveIns(Miscount):
    code = "stale-live-ins"


class SeparatePeaks(Miscount):
    code = "separate-peaks"


class BundleMiscount(Miscount):
    code = "bundle-miscount"


@dataclass(frozen=True)
class UnmarkedRegions(Finding):
    code = "unmarked-regions"
    regions: Sequence[int]


@dataclass(frozen=True)
class SpillingNotSeen(Finding):
    code = "pooled-banks"
    regions: Sequence[int]
    allowed: int


@dataclass(frozen=True)
class OccupancyNotReached(Finding):
    code = "occupancy-not-reached"
    recorded: int
    reached: int


class UndefinedCallees(Finding):
    code = "undefined-callee"


class NotBuilt(Finding):
    code = "not-built"


@dataclass(frozen=True)
class CompilerFailed(Finding):
    code = "compiler-failed"
    run: FailedRun


@dataclass(frozen=True)
class StageNotShown(Finding):
    code = "stage-not-shown"
    run: FailedRun


class IrReplaced(Finding):
    code = "ir-replaced"


class OtherBudget(NamedTuple):
    logged: LoggedBudget
    ours: Budget


class OtherObjective(NamedTuple):
    logged: ObjectiveKind
    ours: ObjectiveKind


class OtherOutcome(NamedTuple):
    log_rolls_back: bool


class OtherCount(NamedTuple):
    region: int
    logged: Pressure
    ours: Pressure


class MovesOnlyInLog(NamedTuple):
    pass


LogDifference = MovesOnlyInLog | OtherBudget | OtherObjective | OtherOutcome | OtherCount


@dataclass(frozen=True)
class LogDisagrees(Finding):
    code = "log-disagrees"
    differences: Sequence[LogDifference]


@dataclass(frozen=True)
class LogIncomplete(Finding):
    code = "log-incomplete"
    gap: LogGap


class LogLack(Enum):
    DECISIONS = auto()
    MOVES = auto()
    END = auto()
    OUTCOME = auto()


@dataclass(frozen=True)
class LogNotFollowed(Finding):
    """It gives the order, but not all that the stage did."""

    code = "log-incomplete"
    lack: LogLack


@dataclass(frozen=True)
class UnmatchedInstructions(Finding):
    code = "unmatched-instructions"
    in_later: int
    in_earlier: int
    first_line: int
    first_text: str


@dataclass(frozen=True)
class ChecksChangeInstruction(Finding):
    """Either may be absent."""

    code = "instruction-changed"
    severity = Severity.ERROR
    checked: Instruction | None
    given: Instruction | None


class Flaw(Enum):
    DEAD_DEF_IS_READ = auto()
    READ_IS_UNDEF = auto()
    READ_ABOVE_DEF = auto()
    OTHER_SUCCESSORS = auto()
    CROSSES_BOUNDARY = auto()


@dataclass(frozen=True)
class FlawedOutput(Finding):
    """No scheduler leaves this, whatever it moves."""

    code = "flawed-output"
    severity = Severity.ERROR
    flaw: Flaw
    row: Instruction  # of the later version


@dataclass(frozen=True)
class VerifierFails(Finding):
    code = "verifier-fails"
    severity = Severity.ERROR
    compiler: str
    message: str  # its own
