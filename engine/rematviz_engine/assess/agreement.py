"""Hold a policy's decisions against those of a compiler, a log, CHECK lines or another version."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

from msgspec import Struct

from rematviz_engine.assess import warnings
from rematviz_engine.assess.warnings import LogDifference
from rematviz_engine.findings import Finding
from rematviz_engine.llvm.log import Dialect, LoggedStage
from rematviz_engine.llvm.order import CompilerOutcome, stretches
from rematviz_engine.mir.machine_function import Reg, spelling
from rematviz_engine.remat.motives import Dissent
from rematviz_engine.remat.policies.policy import Bug, Policy
from rematviz_engine.remat.policies.replay import hold_against
from rematviz_engine.remat.result import Outcome, StageResult
from rematviz_engine.remat.stage_input import ObjectiveKind, Switch


class Agreement(Struct, frozen=True, kw_only=True):
    """Registers are named as the text spells them."""

    outcome: CompilerOutcome
    occupancy: int | None  # the true one of the compiler's output
    region_waves: Sequence[int]  # likewise
    moved: Sequence[str]
    only_compiler: Sequence[str]
    only_policy: Sequence[str]

    @property
    def has_same_moves(self) -> bool:
        return not self.only_compiler and not self.only_policy


def compare_moves(outcome: CompilerOutcome, policy: Policy, own: StageResult) -> Agreement:
    """`own` is the policy's run."""
    moved = [move.reg for move in own.moves] if outcome.may_be_rolled_back else own.moved
    ours = spelled(own, moved)
    theirs = spelled(own, outcome.moved)
    moved_by_policy = set(ours)
    accounted_for = set(theirs)
    if policy.conventions.copy_keeps_number and not own.given.what_if.force:
        accounted_for.update(spelled(own, _moves_within_a_stretch(own)))
    return Agreement(
        outcome=outcome,
        occupancy=own.given.limits.occupancy(outcome.pressures) if outcome.pressures else None,
        region_waves=[own.given.limits.occupancy([each]) for each in outcome.pressures],
        moved=theirs,
        only_compiler=[name for name in theirs if name not in moved_by_policy],
        only_policy=[name for name in ours if name not in accounted_for],
    )


def spelled(stage: StageResult, regs: Sequence[Reg]) -> list[str]:
    return [spelling(stage.program.registers.names[reg]) for reg in regs]


def _moves_within_a_stretch(own: StageResult) -> list[Reg]:
    """A def that keeps its number and stays between the same boundaries looks rescheduled."""
    places = stretches(own.program.function)
    defs = own.given.program.defs
    return [
        move.reg
        for move in own.moves
        if places[int(defs[move.reg][0].position)] == places[int(move.groups[0][0])]
    ]


def about_log(logged: LoggedStage, replayed: StageResult, own: StageResult) -> Iterator[Finding]:
    if differences := list(_differences(logged, replayed, own)):
        yield warnings.LogDisagrees(differences)


def _differences(
    logged: LoggedStage, replayed: StageResult, own: StageResult
) -> Iterator[LogDifference]:
    budget = replayed.objective.budget
    if logged.budget and logged.budget != (budget.sgpr, budget.vgpr):
        yield warnings.OtherBudget(logged.budget, budget)
    # 1cc81891 names an objective even where no region is over its target.
    has_work = logged.dialect is not Dialect.STRATEGY or logged.targets or logged.achieved
    if logged.objective and has_work and logged.objective != own.objective.kind:
        yield warnings.OtherObjective(ObjectiveKind(logged.objective), own.objective.kind)
    if logged.lacks_moves and not own.moves:
        yield warnings.MovesOnlyInLog()
    elif logged.achieved and logged.rolled_back != (own.outcome is Outcome.ROLLED_BACK):
        yield warnings.OtherOutcome(logged.rolled_back)
    for region in replayed.program.regions.by_index:
        theirs = logged.targets.get(region.index)
        ours = replayed.belief.pressures[region.place]
        if theirs and theirs != ours:
            yield warnings.OtherCount(region.index, theirs, ours)


class Departure(Struct, frozen=True):
    """Where the moves in a test's CHECK lines leave those of a policy."""

    policy: Policy
    agreement: Agreement
    dissent: Dissent | None  # over the first register that only the CHECK lines move
    is_rolled_back: bool


def find_departure(
    policy: Policy, own: StageResult, agreement: Agreement, moved: Sequence[Reg]
) -> Departure:
    named = zip(moved, agreement.moved, strict=True)
    first = next((reg for reg, name in named if name in agreement.only_compiler), None)
    dissent = None if first is None else hold_against(own, first).dissent
    return Departure(policy, agreement, dissent, own.outcome is Outcome.ROLLED_BACK)


class Rework(Enum):
    """A change between versions that is neither a switch nor a bug."""

    DESIGN = auto()
    COUNT = auto()
    FREQUENCIES = auto()
    OPCODES = auto()
    OCCUPANCY_RULES = auto()
    UNKNOWN = auto()  # No one change accounts for it.


Patch = Switch | Bug | Rework

_FIELDS_OF_RELEASE = {
    Rework.COUNT: ["reuses_inputs"],
    Rework.FREQUENCIES: ["walks_irreducible_cycles"],
    Rework.OPCODES: ["opcode_table", "recomputes_with_extra_inputs"],
    Rework.OCCUPANCY_RULES: [
        "processor_table",
        "sgpr_occupancy_from_table",
        "rounds_lds_to_granule",
        "dynamic_vgprs_span_file",
        "reads_dynamic_vgpr_field",
        "entry_has_one_vgpr_block",
    ],
}


class NetEffect(NamedTuple):
    """Two versions do the same to a function if these are equal."""

    moved: frozenset[str]
    occupancy: int
    faults: frozenset[str]

    @staticmethod
    def of(stage: StageResult) -> "NetEffect":
        faults = frozenset(found.fault.code for found in stage.faults)
        return NetEffect(frozenset(spelled(stage, stage.moved)), stage.occupancy, faults)


class VersionRun(Struct, frozen=True):
    policy: Policy
    stage: StageResult
    warnings: Sequence[Finding]
    patches: Sequence[Patch]  # to which it owes any difference from the version before


def without_each_patch(older: Policy, newer: Policy) -> Iterator[tuple[Patch, Policy]]:
    """Each change that can be taken out of the newer one alone, with what is then left."""
    if type(older) is type(newer):
        for switch in sorted(newer.switches - older.switches):
            yield switch, replace(newer, switches=newer.switches - {switch})
        for bug in sorted(newer.bugs ^ older.bugs, key=lambda bug: bug.value):
            yield bug, replace(newer, bugs=newer.bugs ^ {bug})
    for rework, fields in _FIELDS_OF_RELEASE.items():
        release = replace(newer.release, **{name: getattr(older.release, name) for name in fields})
        if release != newer.release:
            yield rework, replace(newer, release=release)
