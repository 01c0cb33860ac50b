"""The warnings that arise while a function is read, ordered and run, each with its facts.

Those that follow from the finished result need no type: `explain.warnings` finds and words them.
"""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from rematviz_engine.findings import Finding, Severity
from rematviz_engine.llvm.log import LogGap, LoggedBudget
from rematviz_engine.llvm.session import FailedRun
from rematviz_engine.mir.machine_function import Instruction
from rematviz_engine.remat.stage_input import ObjectiveKind
from rematviz_engine.target.pressure import Budget, Pressure
from rematviz_engine.target.registers import Bank


class UnknownOpcodes(Finding, frozen=True):
    code = "unknown-opcode"
    llvm_major: int
    opcodes: Sequence[str]
    instructions: int


class EarlyDump(Finding, frozen=True):
    code = "early-dump"


class SeveralBuilds(Finding, frozen=True):
    code = "several-builds"
    number: int
    count: int
    line: int


class HunksLeftOut(Finding, frozen=True):
    code = "hunks-left-out"
    lines: Sequence[int]


class Miscount(Finding, frozen=True):
    """LLVM's count of some regions is not the true one. The figures are those of the fullest."""

    regions: Sequence[int]
    fullest: int
    bank: Bank
    counted: int
    live: int
    stale_registers: Sequence[str]


class StaleLiveIns(Miscount, frozen=True):
    code = "stale-live-ins"


class SeparatePeaks(Miscount, frozen=True):
    code = "separate-peaks"


class BundleMiscount(Miscount, frozen=True):
    code = "bundle-miscount"


class UnmarkedRegions(Finding, frozen=True):
    code = "unmarked-regions"
    regions: Sequence[int]


class SpillingNotSeen(Finding, frozen=True):
    code = "pooled-banks"
    regions: Sequence[int]
    allowed: int


class OccupancyNotReached(Finding, frozen=True):
    code = "occupancy-not-reached"
    recorded: int
    reached: int


class UndefinedCallees(Finding, frozen=True):
    code = "undefined-callee"


class NotBuilt(Finding, frozen=True):
    code = "not-built"


class CompilerFailed(Finding, frozen=True):
    code = "compiler-failed"
    run: FailedRun


class StageNotShown(Finding, frozen=True):
    code = "stage-not-shown"
    run: FailedRun


class IrReplaced(Finding, frozen=True):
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


class LogDisagrees(Finding, frozen=True):
    code = "log-disagrees"
    differences: Sequence[LogDifference]


class LogIncomplete(Finding, frozen=True):
    code = "log-incomplete"
    gap: LogGap


class LogLack(Enum):
    DECISIONS = auto()
    MOVES = auto()
    END = auto()
    OUTCOME = auto()


class LogNotFollowed(Finding, frozen=True):
    """It gives the order, but not all that the stage did."""

    code = "log-incomplete"
    lack: LogLack


class UnmatchedInstructions(Finding, frozen=True):
    code = "unmatched-instructions"
    in_later: int
    in_earlier: int
    first_line: int
    first_text: str


class ChecksChangeInstruction(Finding, frozen=True):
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


class FlawedOutput(Finding, frozen=True):
    """No scheduler leaves this, whatever it moves."""

    code = "flawed-output"
    severity = Severity.ERROR
    flaw: Flaw
    row: Instruction  # of the later version


class VerifierFails(Finding, frozen=True):
    code = "verifier-fails"
    severity = Severity.ERROR
    compiler: str
    message: str  # its own
