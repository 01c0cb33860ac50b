"""What the checker can find. Registers are named as the text spells them, with their `%`."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from rematviz_engine.findings import Finding, Severity


class Site(NamedTuple):
    """The original instruction that a fault is about, and its operand."""

    line: int
    register: str | None
    operand: str | None  # with its sub-register index


class Cited(NamedTuple):
    opcode: str
    line: int


class Read(NamedTuple):
    reader: Cited
    by_copy: bool  # The reader is a copy of the cited instruction.
    register: str


class ByteRange(NamedTuple):
    first: int
    last: int


@dataclass(frozen=True)
class Fault(Finding):
    """Two faults that differ only in their site are one."""

    severity = Severity.ERROR
    site: Site | None = field(compare=False)


@dataclass(frozen=True)
class DifferentInstruction(Fault):
    code = "different-instruction"
    register: str
    line: int
    in_copy: str  # the words that differ
    in_original: str


@dataclass(frozen=True)
class CopyInOtherClass(Fault):
    code = "class-mismatch"
    register: str
    of_copy: str
    of_original: str


@dataclass(frozen=True)
class ImpureCopy(Fault):
    code = "unsafe-copy"
    register: str
    opcode: str


@dataclass(frozen=True)
class MemoryMayChange(Fault):
    code = "unsafe-copy"
    register: str


@dataclass(frozen=True)
class OrderedLoad(Fault):
    code = "unsafe-copy"
    register: str


@dataclass(frozen=True)
class CopyAboveExecRestore(Fault):
    code = "copy-before-exec-restore"
    register: str
    restore: Cited


@dataclass(frozen=True)
class IndexingInForce(Fault):
    code = "gpr-indexing"
    register: str
    switch: Cited
    is_at_copy: bool


class Spread(Enum):
    """Which lanes a write of an input reaches."""

    UNIFORM = auto()
    LANES_THAT_ARE_ON = auto()
    LANES_THAT_ARE_OFF_TOO = auto()


@dataclass(frozen=True)
class LanesLeftEarlier(Fault):
    code = "temporal-divergence"
    register: str
    input: str  # with its `%` or `$`
    spread: Spread
    writer: Cited
    widener: Cited | None = None  # the whole-wave operation that the writer feeds


@dataclass(frozen=True)
class LoadInMoreLanes(Fault):
    code = "exec-changed"
    register: str


@dataclass(frozen=True)
class LanesOfAnotherDef(Fault):
    code = "exec-changed"
    register: str
    other: Cited


@dataclass(frozen=True)
class LanesOnAgain(Fault):
    code = "exec-changed"
    register: str
    writer: Cited
    reader: Cited


@dataclass(frozen=True)
class NoLongerWidened(Fault):
    code = "exec-changed"
    register: str
    reader: Cited


@dataclass(frozen=True)
class ResultNoLongerWidened(Fault):
    code = "exec-changed"
    register: str


@dataclass(frozen=True)
class CopyAfterTerminator(Fault):
    code = "copy-after-terminator"
    register: str
    terminator_line: int


@dataclass(frozen=True)
class CopyClobbers(Fault):
    code = "physical-register-clobbered"
    register: str
    physical: str
    reader: Cited


class CopyClobbersScc(CopyClobbers):
    code = "scc-clobbered"


@dataclass(frozen=True)
class WriterDeleted(Fault):
    code = "physical-register-clobbered"
    line: int
    physical: str
    reader: Cited


class SccWriterDeleted(WriterDeleted):
    code = "scc-clobbered"


@dataclass(frozen=True)
class PhysicalInputChanged(Fault):
    code = "physical-input-changed"
    register: str
    physical: str
    writer: Cited


@dataclass(frozen=True)
class PhysicalInputNotLive(Fault):
    code = "physical-input-changed"
    register: str
    physical: str


@dataclass(frozen=True)
class ClassMismatch(Fault):
    code = "class-mismatch"
    opcode: str
    dwords: int
    register: str
    register_class: str


@dataclass(frozen=True)
class MissingLanes(Fault):
    code = "missing-lanes"
    reader: Cited
    index: str
    register: str
    copy: str
    copy_class: str


@dataclass(frozen=True)
class ValueChanged(Fault):
    """Other defs reach the operand."""

    code = "value-changed"
    read: Read


@dataclass(frozen=True)
class InputRedefined(Fault):
    """The same defs reach the operand, but one of them has run again."""

    code = "value-changed"
    read: Read
    writer: Cited


@dataclass(frozen=True)
class WrongBytes(Fault):
    code = "wrong-bytes"
    read: Read
    needed: ByteRange
    loaded: ByteRange


@dataclass(frozen=True)
class ExecChanged(Fault):
    code = "exec-changed"
    register: str
    writer: Cited
    reader: Cited


@dataclass(frozen=True)
class FirstLaneUnwritten(Fault):
    code = "exec-changed"
    register: str
    reader: Cited


@dataclass(frozen=True)
class RollbackLostInstructions(Fault):
    code = "rollback-incomplete"


@dataclass(frozen=True)
class RollbackLeftOperands(Fault):
    code = "rollback-incomplete"
    line: int


@dataclass(frozen=True)
class RollbackChangedOpcode(Fault):
    code = "rollback-changed"
    severity = Severity.WARNING
    line: int
    original_opcode: str
    opcode: str


@dataclass(frozen=True)
class RollbackDisplaced(Fault):
    code = "rollback-moved"
    severity = Severity.WARNING
    line: int
    others: int = 0  # One warning stands for all the displaced instructions.
