"""Hold a policy's decisions against a real compiler's, and find wherever they part."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import NamedTuple

from rematviz_engine.assess import warnings
from rematviz_engine.assess.warnings import LogDifference
from rematviz_engine.findings import Finding
from rematviz_engine.llvm.log import Dialect, LoggedStage
from rematviz_engine.llvm.order import CompilerOutcome, stretches
from rematviz_engine.mir.machine_function import Reg, spelling
from rematviz_engine.record.schema import amount
from rematviz_engine.remat.motives import Dissent
from rematviz_engine.remat.policies.policy import Bug, Policy
from rematviz_engine.remat.policies.replay import hold_against
from rematviz_engine.remat.result import Outcome, StageResult
from rematviz_engine.remat.stage_input import ObjectiveKind, Switch


@dataclass(frozen=True, slots=True, kw_only=True)
class Agreement:
    """Registers are named as the text spells them."""

    outcome: CompilerOutcome
    occupancy: int | None  # the true one of the compiler's output
    moved: Sequence[str]
    only_compiler: Sequence[str]
    only_policy: Sequence[str]

    @property
    def has_same_moves(self) -> bool:
        return not self.only_compiler and not self.only_policy


def compare_moves(outcome: CompilerOutcome, policy: Policy, own: StageResult) -> Agreement:
    """`own` is the policy's run."""
    theirs = spelled(own, outcome.moved)
    ours = spelled(
        own, [move.reg for move in own.moves] if outcome.may_be_rolled_back else own.moved
    )
    invisible = (
        spelled(own, _moves_within_a_stretch(own)) if policy.conventions.copy_keeps_number else []
    )
    moved_by_policy = set(ours)
    accounted_for = {*theirs, *invisible}
    return Agreement(
        outcome=outcome,
        occupancy=own.given.limits.occupancy(outcome.pressures) if outcome.pressures else None,
        moved=theirs,
        only_compiler=[name for name in theirs if name not in moved_by_policy],
        only_policy=[name for name in ours if name not in accounted_for],
    )


def spelled(stage: StageResult, regs: Sequence[Reg]) -> list[str]:
    return [spelling(stage.program.registers.names[reg]) for reg in regs]


def _moves_within_a_stretch(own: StageResult) -> list[Reg]:
    """A def that keeps its number and stays between the same boundaries looks merely rescheduled."""
    places = stretches(own.program.function)
    defs = own.given.program.defs
    return [
        move.reg
        for move in own.moves
        if places[int(defs[move.reg][0].position)] == places[int(move.groups[0][0])]
    ]


def about_disagreement(agreement: Agreement, own: StageResult) -> Iterator[Finding]:
    if not agreement.has_same_moves:
        yield warnings.CompilerDisagrees(agreement.only_compiler, agreement.only_policy)
    theirs = agreement.outcome.recorded_occupancy
    ours = own.recorded_occupancy
    if theirs and ours and theirs != ours:
        yield warnings.CompilerRecordsOther(theirs, ours)


def about_rescheduling(agreement: Agreement, stage: StageResult) -> Iterator[Finding]:
    """`stage` must have the compiler's moves, so that only the order can be to blame."""
    theirs = agreement.outcome.pressures
    spill_budget = stage.given.limits.spill_budget
    if not agreement.occupancy:
        return
    if agreement.occupancy < stage.occupancy:
        budget = stage.given.subtarget.exact_budget_for_waves(stage.occupancy)
    elif spill_budget.worst_excess(theirs) > spill_budget.worst_excess(stage.pressures):
        budget = spill_budget
    else:
        return
    worst = max(
        stage.program.regions.by_index, key=lambda region: budget.excess(theirs[region.index])
    )
    after = amount(theirs[worst.index], budget)
    before = amount(stage.pressures[worst.place], budget, like=theirs[worst.index])
    yield warnings.RescheduleWorse(
        worst.index, before.used, after.used, after.unit, agreement.occupancy
    )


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
    has_nothing_to_do = logged.dialect is Dialect.STRATEGY and not (
        logged.targets or logged.achieved
    )
    if logged.objective and not has_nothing_to_do and logged.objective != own.objective.kind:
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


# Where the moves in a test's CHECK lines leave those of a policy.


@dataclass(frozen=True, slots=True)
class Departure:
    policy: Policy
    agreement: Agreement
    dissent: Dissent | None  # over the first register that only the CHECK lines move
    is_rolled_back: bool


def find_departure(
    policy: Policy, own: StageResult, agreement: Agreement, moved: Sequence[Reg]
) -> Departure:
    alone = (
        reg
        for reg, name in zip(moved, agreement.moved, strict=True)
        if name in agreement.only_compiler
    )
    first = next(alone, None)
    dissent = None if first is None else hold_against(own, first).dissent
    return Departure(policy, agreement, dissent, own.outcome is Outcome.ROLLED_BACK)


# What each of LLVM's versions does to one function, and what lies between two of them.

_RULES_OF_OCCUPANCY = (
    "processor_table",
    "sgpr_occupancy_from_table",
    "rounds_lds_to_granule",
    "dynamic_vgprs_span_file",
    "reads_dynamic_vgpr_field",
    "entry_has_one_vgpr_block",
)


class Rework(Enum):
    """A change between versions that is neither a switch nor a bug."""

    DESIGN = auto()
    COUNT = auto()
    FREQUENCIES = auto()
    OPCODES = auto()
    OCCUPANCY_RULES = auto()
    UNKNOWN = auto()  # No one change accounts for it.


Patch = Switch | Bug | Rework


class NetEffect(NamedTuple):
    """Two versions do the same to a function if these are equal."""

    moved: frozenset[str]
    occupancy: int
    faults: frozenset[str]

    @staticmethod
    def of(stage: StageResult) -> "NetEffect":
        faults = frozenset(found.fault.code for found in stage.faults)
        return NetEffect(frozenset(spelled(stage, stage.moved)), stage.occupancy, faults)


@dataclass(frozen=True, slots=True)
class VersionRun:
    policy: Policy
    stage: StageResult
    warnings: Sequence[Finding]
    patches: Sequence[
        Patch
    ]  # to which it owes its difference from the version before; none if it has none


def without_each_patch(older: Policy, newer: Policy) -> Iterator[tuple[Patch, Policy]]:
    """Each change that can be taken out of the newer one alone, with what is then left."""
    if type(older) is type(newer):
        for switch in sorted(newer.switches - older.switches):
            yield switch, replace(newer, switches=newer.switches - {switch})
        for bug in sorted(newer.bugs ^ older.bugs, key=lambda bug: bug.value):
            yield bug, replace(newer, bugs=newer.bugs ^ {bug})
    old = older.release
    new = newer.release
    counts = replace(new, reuses_inputs=old.reuses_inputs)
    frequencies = replace(new, walks_irreducible_cycles=old.walks_irreducible_cycles)
    opcodes = replace(
        new,
        opcode_table=old.opcode_table,
        recomputes_with_extra_inputs=old.recomputes_with_extra_inputs,
    )
    rules = replace(new, **{name: getattr(old, name) for name in _RULES_OF_OCCUPANCY})
    releases = {
        Rework.COUNT: counts,
        Rework.FREQUENCIES: frequencies,
        Rework.OPCODES: opcodes,
        Rework.OCCUPANCY_RULES: rules,
    }
    yield from (
        (rework, replace(newer, release=release))
        for rework, release in releases.items()
        if release != new
    )
