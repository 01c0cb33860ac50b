"""What the checker can find. Registers are named as the text spells them, with their `%`."""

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


class Fault(Finding, frozen=True):
    severity = Severity.ERROR
    site: Site | None


class DifferentInstruction(Fault, frozen=True):
    code = "different-instruction"
    register: str
    line: int
    in_copy: str  # the words that differ
    in_original: str


class CopyInOtherClass(Fault, frozen=True):
    code = "class-mismatch"
    register: str
    of_copy: str
    of_original: str


class ImpureCopy(Fault, frozen=True):
    code = "unsafe-copy"
    register: str
    opcode: str


class MemoryMayChange(Fault, frozen=True):
    code = "unsafe-copy"
    register: str


class OrderedLoad(Fault, frozen=True):
    code = "unsafe-copy"
    register: str


class CopyAboveExecRestore(Fault, frozen=True):
    code = "copy-before-exec-restore"
    register: str
    restore: Cited


class IndexingInForce(Fault, frozen=True):
    code = "gpr-indexing"
    register: str
    switch: Cited
    is_at_copy: bool


class Spread(Enum):
    """Which lanes a write of an input reaches."""

    UNIFORM = auto()
    LANES_THAT_ARE_ON = auto()
    LANES_THAT_ARE_OFF_TOO = auto()


class LanesLeftEarlier(Fault, frozen=True):
    code = "temporal-divergence"
    register: str
    input: str  # with its `%` or `$`
    spread: Spread
    writer: Cited
    widener: Cited | None = None  # the whole-wave operation that the writer feeds


class LoadInMoreLanes(Fault, frozen=True):
    code = "exec-changed"
    register: str


class LanesOfAnotherDef(Fault, frozen=True):
    code = "exec-changed"
    register: str
    other: Cited


class LanesOnAgain(Fault, frozen=True):
    code = "exec-changed"
    register: str
    writer: Cited
    reader: Cited


class NoLongerWidened(Fault, frozen=True):
    code = "exec-changed"
    register: str
    reader: Cited


class ResultNoLongerWidened(Fault, frozen=True):
    code = "exec-changed"
    register: str


class CopyAfterTerminator(Fault, frozen=True):
    code = "copy-after-terminator"
    register: str
    terminator_line: int


class CopyClobbers(Fault, frozen=True):
    code = "physical-register-clobbered"
    register: str
    physical: str
    reader: Cited


class CopyClobbersScc(CopyClobbers, frozen=True):
    code = "scc-clobbered"


class WriterDeleted(Fault, frozen=True):
    code = "physical-register-clobbered"
    line: int
    physical: str
    reader: Cited


class SccWriterDeleted(WriterDeleted, frozen=True):
    code = "scc-clobbered"


class PhysicalInputChanged(Fault, frozen=True):
    code = "physical-input-changed"
    register: str
    physical: str
    writer: Cited


class PhysicalInputNotLive(Fault, frozen=True):
    code = "physical-input-changed"
    register: str
    physical: str


class ClassMismatch(Fault, frozen=True):
    code = "class-mismatch"
    opcode: str
    dwords: int
    register: str
    register_class: str


class MissingLanes(Fault, frozen=True):
    code = "missing-lanes"
    reader: Cited
    index: str
    register: str
    copy: str
    copy_class: str


class ValueChanged(Fault, frozen=True):
    """Other defs reach the operand."""

    code = "value-changed"
    read: Read


class InputRedefined(Fault, frozen=True):
    """The same defs reach the operand, but one of them has run again."""

    code = "value-changed"
    read: Read
    writer: Cited


class WrongBytes(Fault, frozen=True):
    code = "wrong-bytes"
    read: Read
    needed: ByteRange
    loaded: ByteRange


class ExecChanged(Fault, frozen=True):
    code = "exec-changed"
    register: str
    writer: Cited
    reader: Cited


class FirstLaneUnwritten(Fault, frozen=True):
    code = "exec-changed"
    register: str
    reader: Cited


class RollbackLostInstructions(Fault, frozen=True):
    code = "rollback-incomplete"


class RollbackLeftOperands(Fault, frozen=True):
    code = "rollback-incomplete"
    line: int


class RollbackChangedOpcode(Fault, frozen=True):
    code = "rollback-changed"
    severity = Severity.WARNING
    line: int
    original_opcode: str
    opcode: str


class RollbackDisplaced(Fault, frozen=True):
    code = "rollback-moved"
    severity = Severity.WARNING
    line: int
    others: int = 0  # One warning stands for all the displaced instructions.
