"""What must hold of a test, in terms of the input's registers."""

from collections.abc import Mapping, Sequence
from enum import Enum
from typing import NamedTuple

from msgspec import Struct, structs

from rematviz_engine.analysis.program import Program
from rematviz_engine.assess.agreement import Agreement
from rematviz_engine.mir.machine_function import Instruction, Reg, spelling
from rematviz_engine.reduce.keep import Keep, Kind
from rematviz_engine.reduce.printer import Printed
from rematviz_engine.remat.events import Rejected
from rematviz_engine.remat.facts import Fate
from rematviz_engine.remat.result import StageResult

# What makes a move more than the simplest kind. A test without it would pass without the patch that
# allows it.


class Form(Enum):
    SEVERAL_DEFS = "several defs"
    SEVERAL_USERS = "several users in one region"
    SEVERAL_REGIONS = "users in several regions"
    USER_AT_HOME = "a user in the region of its def"
    CHAIN = "inputs that are copied along"


def form_of_move(stage: StageResult, reg: Reg) -> set[Form]:
    """Nothing for a register that the stage never moved."""
    moves = [move for move in stage.moves if move.reg == reg]
    program = stage.given.program
    at_home, groups = _users_by_region(program, reg)
    has = {
        Form.SEVERAL_DEFS: len(program.defs[reg]) > 1,
        Form.SEVERAL_USERS: any(len(users) > 1 for users in groups),
        Form.SEVERAL_REGIONS: len(groups) > 1,
        Form.USER_AT_HOME: bool(at_home),
        Form.CHAIN: any(move.chain for move in moves),
    }
    return {form for form in Form if moves and has[form]}


def users_for_form(program: Program, reg: Reg) -> list[Instruction]:
    """The fewest that are spread as all of them are."""
    at_home, groups = _users_by_region(program, reg)
    fullest, *others = sorted(groups, key=len, reverse=True) or [[]]
    return [*fullest[:2], *(users[0] for users in others[:1]), *at_home[:1]]


def _users_by_region(
    program: Program, reg: Reg
) -> tuple[list[Instruction], list[list[Instruction]]]:
    """Those beside a def, and those of each other region."""
    region_of = program.regions.closed_by_or_holding
    groups: dict[object, list[Instruction]] = {}
    for row in program.users[reg]:
        if not row.def_lanes(reg):
            groups.setdefault(region_of(row.position), []).append(row)
    at_home = [
        user for row in program.defs[reg] for user in groups.pop(region_of(row.position), [])
    ]
    return at_home, list(groups.values())


DISAGREES = "compiler-disagrees"

# They are about how the input was given or built, or about something that no valid test has.
FINDINGS_WITH_NO_TEST = (
    "early-dump",
    "hunks-left-out",
    "ir-replaced",
    "log-disagrees",
    "log-incomplete",
    "not-built",
    "other-run-line",
    "retargeted",
    "several-builds",
    "ssa-form",
    "undefined-callee",
    "undefined-register",
    "unknown-feature",
)

_FATES = {
    Kind.MOVED: Fate.REMATERIALIZED,
    Kind.REJECTED: Fate.REJECTED,
    Kind.ROLLED_BACK: Fate.ROLLED_BACK,
}
_FINDINGS_OF_A_COMPILER = ("compiler-records-other", "reschedule-worse")


class Observation(Struct, frozen=True):
    """What one analysis shows, of the input or of a test."""

    stage: StageResult
    agreement: Agreement | None
    findings: Mapping[
        str, str | None
    ]  # by code, with the register that each names; only where one is to be kept

    def find(self, name: str | None) -> Reg | None:
        names = self.stage.given.program.registers.names
        return Reg(names.index(name)) if name in names else None

    def fate(self, reg: Reg) -> Fate | None:
        settled = self.stage.fates.get(reg)
        return settled.fate if settled else None

    def rejection(self, reg: Reg) -> Rejected | None:
        event = (
            self.stage.event(self.stage.fates[reg].step)
            if self.fate(reg) is Fate.REJECTED
            else None
        )
        return event if isinstance(event, Rejected) else None

    def with_fate(self, fate: Fate) -> list[Reg]:
        return [reg for reg, settled in self.stage.fates.items() if settled.fate is fate]

    def spell(self, reg: Reg) -> str:
        return spelling(self.stage.program.registers.names[reg])


class Witness(NamedTuple):
    """The register that shows the claim. A finding may have none."""

    original: Reg | None
    name: str | None  # in the test


class Claim(Struct, frozen=True):
    keep: Keep
    original: Observation
    registers: Sequence[Reg]  # Any one of them will do.

    @property
    def is_disagreement(self) -> bool:
        return self.keep.kind is Kind.DISAGREEMENT or self.keep.code == DISAGREES

    @property
    def is_about_a_compiler(self) -> bool:
        return self.is_disagreement or self.keep.code in _FINDINGS_OF_A_COMPILER

    def is_moved_by_policy(self, reg: Reg) -> bool:
        return self.original.fate(reg) is Fate.REMATERIALIZED

    def is_moved_by_compiler(self, reg: Reg) -> bool:
        """In a test that a compiler bears out."""
        return self.is_moved_by_policy(reg) != self.is_disagreement

    def present(self, printed: Printed) -> list[Witness]:
        return [
            Witness(reg, printed.name_of(reg)) for reg in self.registers if reg in printed.numbers
        ]

    def witness(self, seen: Observation, printed: Printed) -> Witness | None:
        """None where the test does not keep it."""
        if self.keep.code and self.keep.code not in seen.findings:
            return None
        if self.keep.code and not self.is_disagreement:
            return Witness(None, seen.findings[self.keep.code])
        return next((each for each in self.present(printed) if self._is_shown_by(each, seen)), None)

    def form(self, reg: Reg) -> set[Form]:
        """What a test is to keep of how the register moves."""
        return form_of_move(self.original.stage, reg) if self.keep.kind is Kind.MOVED else set()

    def lost_form(self, witness: Witness | None, seen: Observation) -> set[Form]:
        reg = seen.find(witness.name) if witness else None
        if witness is None or witness.original is None or reg is None:
            return set()
        wanted = self.form(witness.original)
        return wanted and wanted - form_of_move(seen.stage, reg)

    def _is_shown_by(self, witness: Witness, seen: Observation) -> bool:
        reg = seen.find(witness.name)
        if (
            reg is None
            or witness.original is None
            or not self._has_own_def(witness.original, seen, reg)
        ):
            return False
        if self.is_disagreement:
            if seen.agreement is None:
                return False
            by_policy = self.is_moved_by_policy(witness.original)
            return seen.spell(reg) in (
                seen.agreement.only_policy if by_policy else seen.agreement.only_compiler
            )
        if seen.fate(reg) is not _FATES[self.keep.kind]:
            return False
        return _grounds(seen.rejection(reg)) == _grounds(self.original.rejection(witness.original))

    def _has_own_def(self, original: Reg, seen: Observation, reg: Reg) -> bool:
        """And not just a stand-in."""
        opcodes = {row.shape.opcode for row in self.original.stage.given.program.defs[original]}
        return any(row.shape.opcode in opcodes for row in seen.stage.given.program.defs[reg])


def _grounds(event: Rejected | None) -> object:
    """The reason, and all of its evidence but the places."""
    return event and (event.reason, structs.replace(event.evidence, rows=(), other=None))


def claim_of(keep: Keep, original: Observation) -> Claim | None:
    """None where it does not hold of the input."""
    if keep.code and keep.code not in original.findings:
        return None
    if keep.kind is Kind.DISAGREEMENT or keep.code == DISAGREES:
        registers = _disputed(original)
    elif keep.code:
        named = original.find(original.findings[keep.code])
        return Claim(keep, original, original.stage.moved if named is None else [named])
    else:
        registers = original.with_fate(_FATES[keep.kind])
    if keep.register:
        names = original.stage.program.registers.names
        registers = [
            reg for reg in registers if keep.register in (names[reg], names[reg].partition("~")[0])
        ]
    return Claim(keep, original, registers) if registers else None


def _disputed(original: Observation) -> list[Reg]:
    agreement = original.agreement
    if agreement is None:
        return []
    moved = [(reg, agreement.only_policy) for reg in original.stage.moved]
    moved += [(reg, agreement.only_compiler) for reg in agreement.outcome.moved]
    return [reg for reg, disputed in moved if original.spell(reg) in disputed]
